"""Mirror saved offsets to a consumer group, so that standard lag monitoring tools work."""

import functools
from collections.abc import Mapping
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from nid_stream.broker.client import TIMEOUT_MS, connect_consumer
from nid_stream.config.addresses import Address
from nid_stream.utils.retry import BackgroundTask

_CLOSE_TIMEOUT_SECONDS = 2.0


class GroupMirror:
    """Commits offsets to `group` in the background.

    The offsets are never read back, so a failed commit does not stop the source.
    """

    def __init__(self, address: Address, connection: Mapping[str, Any], group: str) -> None:
        self._address, self._connection, self._group = address, connection, group
        self._background_task = BackgroundTask(
            f"commit offsets to the group {group}", max_delay=300.0
        )
        self._target_offsets: Mapping[int, int] = {}
        self._in_flight_offsets: Mapping[int, int] = {}
        self._committed_offsets: Mapping[int, int] = {}

    def schedule_commit(self, offsets: Mapping[int, int]) -> None:
        """Schedule an asynchronous commit of `offsets`, the next offset by partition."""
        self._target_offsets = offsets
        self.poll_commit()

    def poll_commit(self, timeout: float = 0.0) -> None:
        """Wait up to `timeout` seconds for the running commit, and start another if needed."""
        if self._background_task.collect_result(timeout):
            self._committed_offsets = self._in_flight_offsets
        if (
            self._target_offsets != self._committed_offsets
            and not self._background_task.is_busy
            and self._background_task.is_due
        ):
            self._in_flight_offsets = self._target_offsets
            self._background_task.start(
                functools.partial(self._commit_offsets, self._in_flight_offsets)
            )

    def close(self) -> None:
        """Wait up to `_CLOSE_TIMEOUT_SECONDS` for the running commit and the next one."""
        self.poll_commit(_CLOSE_TIMEOUT_SECONDS / 2)
        self._background_task.collect_result(_CLOSE_TIMEOUT_SECONDS / 2)

    def _commit_offsets(self, offsets: Mapping[int, int]) -> None:
        with connect_consumer(
            KafkaConsumer, self._address, self._connection, group_id=self._group
        ) as consumer:
            entries = {
                TopicPartition(self._address.topic, partition): OffsetAndMetadata(offset, "", -1)
                for partition, offset in offsets.items()
            }
            consumer.commit(entries, TIMEOUT_MS)
