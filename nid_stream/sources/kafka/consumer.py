"""Extensions of kafka-python's consumer for resuming from saved offsets."""

from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import OffsetForLeaderEpochRequest


class _PartitionRecords(Fetcher.PartitionRecords):
    def _contains_abort_marker(self, batch: Any) -> bool:
        try:
            return bool(super()._contains_abort_marker(batch))
        except StopIteration:  # Compaction removed the marker but retained its batch.
            return False


class Consumer(KafkaConsumer):
    """A consumer that skips empty control batches and can query a leader epoch's end offset."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._fetcher.PartitionRecords = _PartitionRecords
        self.cluster = self._cluster

    def set_fetch_wait(self, wait_ms: int) -> None:
        """Set `fetch_max_wait_ms` for subsequent fetch requests."""
        self._fetcher.config["fetch_max_wait_ms"] = wait_ms

    def fetch_epoch_end_offset(
        self, topic_partition: TopicPartition, epoch: int, timeout_ms: int
    ) -> int | None:
        """Return the end offset of leader epoch `epoch` in the current log, or None if unknown."""
        topic_class = OffsetForLeaderEpochRequest.OffsetForLeaderTopic
        partition_request = topic_class.OffsetForLeaderPartition(
            partition=topic_partition.partition,
            current_leader_epoch=self.cluster.leader_epoch_for_partition(topic_partition),
            leader_epoch=epoch,
        )
        # Before version 3 (Kafka 2.3), only brokers could send this request.
        request = OffsetForLeaderEpochRequest(
            replica_id=-1,
            topics=[topic_class(topic=topic_partition.topic, partitions=[partition_request])],
            min_version=3,
        )

        async def send_request() -> Any:
            future = self._manager.send(request, self.cluster.leader_for_partition(topic_partition))
            return await self._manager.wait_for(future, timeout_ms)

        try:
            response = self._manager.run(send_request).topics[0].partitions[0]
        except errors.IncompatibleBrokerVersion:
            return None
        if response.error_code:
            raise errors.for_code(response.error_code)()
        return int(response.end_offset) if response.end_offset >= 0 else None
