"""One consumer's connection to a topic. The fetcher replaces the session after any error."""

import dataclasses
import logging
import time
from collections.abc import Mapping
from typing import Any

from kafka import TopicPartition, errors

from nid_stream.broker.client import (
    TIMEOUT_MS,
    TRANSFER_TIMEOUT_MS,
    connect_consumer,
    find_partitions,
    update_metadata,
)
from nid_stream.config.addresses import Address
from nid_stream.errors import NidStreamError
from nid_stream.sources.kafka.consumer import Consumer
from nid_stream.sources.kafka.position import TopicPosition, compute_fingerprint

logger = logging.getLogger(__name__)

OffsetBounds = dict[int, tuple[int, int]]
"""By partition: the first offset and the exclusive end offset."""

_MIB = 2**20
_FETCH_WAIT_MS, _SLOW_FETCH_WAIT_MS = 500, 4000
"""Values of `fetch_max_wait_ms`. Other requests queue behind a pending fetch, so the default is
short. Kafka 3.6 and 3.7 also use it as the timeout for tiered storage, so empty fetches raise it.
"""


class ConsumerSession:
    """Reads assigned partitions from explicit offsets, without joining a consumer group."""

    def __init__(self, address: Address, connection: Mapping[str, Any]) -> None:
        self._address = address
        self._consumer = connect_consumer(
            Consumer,
            address,
            connection,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_partition_fetch_bytes=2 * _MIB,
            fetch_max_bytes=8 * _MIB,
            # Those two are soft limits, and some brokers return all that they hold.
            receive_message_max_bytes=1024 * _MIB,
            request_timeout_ms=TRANSFER_TIMEOUT_MS,
        )
        self._cluster = self._consumer.cluster
        self._is_topic_verified = self._are_fingerprints_checked = False
        self._epoch_end_offsets: dict[int, tuple[tuple[int, int], int | None]] = {}
        """By partition: the last (read epoch, leader epoch) queried, and the read epoch's end."""
        self._bounds: OffsetBounds = {}
        self.leaderless_partitions: set[int] = set()

    def fetch_bounds(self, is_busy: bool) -> OffsetBounds:
        """Return the bounds of the committed records in each partition that has a leader.

        `is_busy` selects the longer timeout, since the requests may queue behind a fetch.
        """
        topic, cluster = self._address.topic, self._cluster
        timeout_ms = TRANSFER_TIMEOUT_MS if is_busy else TIMEOUT_MS
        partitions = find_partitions(cluster, topic, timeout_ms, self._is_topic_verified)
        self._is_topic_verified = True
        available_partitions = cluster.available_partitions_for_topic(topic) or set()
        self.leaderless_partitions = partitions - available_partitions
        topic_partitions = [
            self._make_topic_partition(partition) for partition in sorted(available_partitions)
        ]
        first_offsets = self._consumer.beginning_offsets(topic_partitions, timeout_ms)
        end_offsets = self._consumer.end_offsets(topic_partitions, timeout_ms)
        return {key.partition: (first_offsets[key], end_offsets[key]) for key in topic_partitions}

    def resolve_position(self, position: TopicPosition, bounds: OffsetBounds) -> TopicPosition:
        """Return `position` adjusted to `bounds`, or the start if the topic was recreated."""
        topic_id, self._bounds = self._get_topic_id(), bounds
        if position.topic_id in (None, topic_id):
            position = self.rewind_if_truncated(position)
        if topic_id and position.topic_id:
            is_recreated = topic_id != position.topic_id
        else:
            is_recreated = (
                bool(position.offsets.keys() - bounds.keys() - self.leaderless_partitions)
                or any(
                    position.offsets.get(partition, 0) > end
                    for partition, (_, end) in bounds.items()
                )
                or (
                    not self._are_fingerprints_checked
                    and self._is_log_rewritten(position.last_read)
                )
            )
            self._are_fingerprints_checked = True
        if is_recreated:
            logger.warning(
                "%s was recreated: the old topic was read to offset %d and the new one ends at %d "
                "(summed over partitions); reading it from the start",
                self._address,
                sum(position.offsets.values()),
                sum(end for _, end in bounds.values()),
            )
            position = TopicPosition()
        position = dataclasses.replace(position, topic_id=topic_id)
        return position.clamp_to_bounds(bounds, str(self._address))

    def rewind_if_truncated(self, position: TopicPosition) -> TopicPosition:
        """Return `position` rewound to where a new leader's log diverges (KIP-320)."""
        for partition, (epoch, read_end_offset) in position.epochs.items():
            topic_partition = self._make_topic_partition(partition)
            leader_epoch = self._cluster.leader_epoch_for_partition(topic_partition)
            if partition not in self._bounds or leader_epoch is None or leader_epoch <= epoch:
                continue
            queried_epochs, end_offset = self._epoch_end_offsets.get(partition, (None, None))
            if is_new_query := queried_epochs != (epoch, leader_epoch):
                end_offset = self._consumer.fetch_epoch_end_offset(
                    topic_partition, epoch, TRANSFER_TIMEOUT_MS
                )
                self._epoch_end_offsets[partition] = (epoch, leader_epoch), end_offset
            if end_offset is None:
                continue
            if end_offset < read_end_offset:
                position = position.rewind_partition(partition, end_offset, str(self._address))
            elif (
                is_new_query
                and self._bounds[partition][0] <= end_offset < position.offsets[partition]
            ):
                # Only markers and aborted records were skipped after end_offset, but new records
                # may now have those offsets.
                position = position.replace_offsets({partition: end_offset})
        return position

    def is_same_topic(self, position: TopicPosition, partition: int) -> bool:
        """Compare the topic id, or one partition's fingerprint, with that of `position`.

        After a mismatch, `resolve_position` repeats the check on all partitions.
        """
        if position.topic_id:
            update_metadata(self._cluster, TRANSFER_TIMEOUT_MS)
            return self._get_topic_id() == position.topic_id
        last_read = position.last_read
        probe_partition = partition if partition in last_read else min(last_read, default=None)
        is_rewritten = probe_partition is not None and self._is_log_rewritten(
            {probe_partition: last_read[probe_partition]}
        )
        self._are_fingerprints_checked = not is_rewritten
        return not is_rewritten

    def _get_topic_id(self) -> str | None:
        topic_id = self._cluster.topic_id(self._address.topic)
        return str(topic_id) if topic_id else None

    def _is_log_rewritten(self, last_read: Mapping[int, tuple[int, int]]) -> bool:
        """Return whether a different message now has the offset of any `last_read` fingerprint."""
        fingerprints = {
            partition: fingerprint
            for partition, fingerprint in last_read.items()
            if partition in self._bounds and self._bounds[partition][0] <= fingerprint[0]
        }
        deadline = time.monotonic() + TRANSFER_TIMEOUT_MS / 1000
        while fingerprints:
            self.assign_offsets(
                {partition: offset for partition, (offset, _) in fingerprints.items()}
            )
            for message in self.fetch_messages(1, should_wait=True, use_long_wait=True):
                actual, expected = compute_fingerprint(message), fingerprints.pop(message.partition)
                if actual[0] == expected[0] and actual != expected:
                    return True
            # Compaction may have removed the message to compare.
            offsets = self.get_offsets()
            fingerprints = {
                partition: fingerprint
                for partition, fingerprint in fingerprints.items()
                if offsets.get(partition, fingerprint[0]) == fingerprint[0]
            }
            if time.monotonic() > deadline:
                raise errors.KafkaConnectionError("timed out fetching the last messages read")
        return False

    def assign_offsets(self, offsets: Mapping[int, int]) -> None:
        """Assign exactly the partitions in `offsets`, and seek each to its offset."""
        current_offsets = self.get_offsets()
        if current_offsets.keys() != offsets.keys():
            self._consumer.assign([self._make_topic_partition(partition) for partition in offsets])
            current_offsets = {}
        for partition, offset in offsets.items():
            if current_offsets.get(partition) != offset:
                self._consumer.seek(self._make_topic_partition(partition), offset)

    def fetch_messages(
        self, limit: int, should_wait: bool, use_long_wait: bool = False
    ) -> list[Any]:
        """Return up to `limit` messages. With `should_wait`, block for up to 200 ms."""
        self._consumer.set_fetch_wait(_SLOW_FETCH_WAIT_MS if use_long_wait else _FETCH_WAIT_MS)
        try:
            batches = self._consumer.poll(200 if should_wait else 0, limit)
        except errors.TopicAuthorizationFailedError:
            raise NidStreamError(f"this user needs an ACL to Read {self._address.topic}") from None
        return [message for messages in batches.values() for message in messages]

    def get_high_watermarks(self) -> dict[int, int]:
        """Return the high watermarks reported by fetches, which include open transactions."""
        watermarks = {key: self._consumer.highwater(key) for key in self._consumer.assignment()}
        return {key.partition: offset for key, offset in watermarks.items() if offset is not None}

    def get_offsets(self) -> dict[int, int]:
        """Return each partition's next offset, past markers and aborted or compacted records."""
        positions = {key: self._consumer.position(key, 0) for key in self._consumer.assignment()}
        return {key.partition: offset for key, offset in positions.items() if offset is not None}

    def close(self) -> None:
        """Close the sockets and stop the client's network thread."""
        self._consumer.close(autocommit=False, timeout_ms=TIMEOUT_MS)

    def _make_topic_partition(self, partition: int) -> TopicPartition:
        return TopicPartition(self._address.topic, partition)
