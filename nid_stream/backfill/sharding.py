"""Split sources into shards, and merge the shards' end positions into source positions."""

import collections
import contextlib
import dataclasses
import heapq
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nid_stream.config.addresses import parse_address
from nid_stream.config.kafka import validate_distinct_topics
from nid_stream.errors import NidStreamError
from nid_stream.sources import Item, ReadOptions, RejectedRecord
from nid_stream.sources.files.shards import (
    ShardReader,
    ShardSegments,
    merge_shard_positions,
    plan_shards,
)
from nid_stream.sources.formats.chunks import MAX_CHUNK_ITEMS
from nid_stream.sources.opening import classify_address, expand_addresses
from nid_stream.utils.log_deduplicator import LogDeduplicator
from nid_stream.utils.redaction import redact_urls

TARGET_SHARD_BYTES, TARGET_SHARD_MESSAGES = 256 * 2**20, 100_000
"""Approximate default limits on a shard's size, which bound the cost of a lost worker."""
TARGET_PART_MESSAGES = 20_000
"""The approximate number of Kafka messages held in memory to be merged by time."""


@dataclasses.dataclass(frozen=True)
class FileShard:
    """A shard of whole files or file ranges."""

    files: ShardSegments
    log_deduplicator: LogDeduplicator | None = None
    key = "files"

    def split_into_parts(self) -> list[FileShard]:
        """Return a shard for each file."""
        files, log_deduplicator = self.files, LogDeduplicator()
        return [
            FileShard(files._replace(segments=(part,)), log_deduplicator) for part in files.segments
        ]

    def read_batches(self, end_positions: list[Any]) -> Iterator[list[Item]]:
        """Yield the items in batches, then append the end position to `end_positions`."""
        reader = ShardReader(self.files, self.log_deduplicator)
        yield from reader
        end_positions.append(reader.positions)


@dataclasses.dataclass(frozen=True)
class KafkaShard:
    """An offset range in each partition of a topic. `source_kwargs` go to `KafkaSource`."""

    key: str
    address: str
    options: ReadOptions
    ranges: Mapping[int, tuple[int, int]]
    source_kwargs: Mapping[str, Any] = dataclasses.field(repr=False)

    @property
    def max_message_count(self) -> int:
        """The total length of the offset ranges."""
        return sum(stop - start for start, stop in self.ranges.values())

    def split(self, slice_count: int) -> list[KafkaShard]:
        """Split every partition into `slice_count` slices, and return the nonempty shards.

        Each shard covers roughly one time interval.
        """
        shards = []
        for slice_index in range(slice_count):
            ranges = {
                partition: _slice_offset_range(*offsets, slice_index, slice_count)
                for partition, offsets in self.ranges.items()
            }
            ranges = {key: (start, stop) for key, (start, stop) in ranges.items() if start < stop}
            if ranges:
                shards.append(dataclasses.replace(self, ranges=ranges))
        return shards

    def split_into_parts(self) -> list[KafkaShard]:
        """Return shards that are small enough to sort in memory."""
        return self.split(math.ceil(self.max_message_count / TARGET_PART_MESSAGES))

    def read_batches(self, end_positions: list[Any]) -> Iterator[list[Item]]:
        """Yield the items in batches, and append the end position to `end_positions`.

        The partitions are merged by time, so the order does not depend on how they were fetched.
        """
        from nid_stream.sources.kafka.source import KafkaSource

        partitions: dict[int, list[Item]] = {partition: [] for partition in sorted(self.ranges)}
        with KafkaSource(
            self.address, self.options, ranges=self.ranges, **self.source_kwargs
        ) as source:
            while not source.is_finished:
                if items := source.poll(MAX_CHUNK_ITEMS):
                    for partition, item in zip(source.polled_partitions, items, strict=True):
                        partitions[partition].append(item)
                else:
                    time.sleep(0.005)
            end_positions.append(source.get_position())
        merged_items = list(heapq.merge(*partitions.values(), key=_get_sort_time))
        yield from (
            merged_items[start : start + MAX_CHUNK_ITEMS]
            for start in range(0, len(merged_items), MAX_CHUNK_ITEMS)
        )


Shard = FileShard | KafkaShard


class ShardPlanner:
    """Splits sources into shards. Construction validates them and fixes Kafka end offsets."""

    def __init__(
        self,
        addresses: Sequence[str],
        options: ReadOptions,
        exclude: Sequence[Path] = (),
        kafka_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        source_kinds = {
            address: classify_address(address) for address in expand_addresses(addresses)
        }
        for address, source_kind in source_kinds.items():
            if source_kind not in ("files", "kafka"):
                raise NidStreamError(
                    f"{redact_urls(address)} cannot be sharded: backfill reads files and Kafka "
                    "topics, and `nid-stream run` reads pipes and feeds"
                )
        validate_distinct_topics(source_kinds)
        self._options, self._exclude, self._kafka_kwargs = options, exclude, kafka_kwargs or {}
        self._file_addresses = [
            address for address, source_kind in source_kinds.items() if source_kind == "files"
        ]
        self._total_bytes = sum(shard.files.size for shard in self._plan_file_shards(1))
        self._topic_ranges = {
            address: _fetch_offset_ranges(address, self._kafka_kwargs.get("connection", {}))
            for address, source_kind in source_kinds.items()
            if source_kind == "kafka"
        }

    def plan_shards(self, worker_count: int, shard_count: int | None = None) -> list[Shard]:
        """Split the files, and each topic, into about `shard_count` shards.

        The default is the smallest multiple of `worker_count` that meets the target shard size.
        """

        def choose_shard_count(min_shard_count: float) -> int:
            return shard_count or worker_count * max(1, math.ceil(min_shard_count / worker_count))

        shards: list[Shard] = [
            *self._plan_file_shards(choose_shard_count(self._total_bytes / TARGET_SHARD_BYTES))
        ]
        topic_name_counts = collections.Counter(
            parse_address(address).topic for address in self._topic_ranges
        )
        for address, offset_ranges in self._topic_ranges.items():
            topic_address = parse_address(address)
            key = (
                f"kafka:{topic_address.topic}"
                if topic_name_counts[topic_address.topic] == 1
                else str(topic_address)
            )
            topic_shard = KafkaShard(key, address, self._options, offset_ranges, self._kafka_kwargs)
            shards += topic_shard.split(
                choose_shard_count(topic_shard.max_message_count / TARGET_SHARD_MESSAGES)
            )
        return shards

    def _plan_file_shards(self, shard_count: int) -> list[FileShard]:
        if not self._file_addresses:
            return []
        file_groups = plan_shards(
            self._file_addresses, self._options, count=shard_count, exclude=self._exclude
        )
        return [FileShard(files) for files in file_groups]


def merge_end_positions(
    shards: Sequence[Shard], end_positions: Sequence[list[Any]]
) -> dict[str, Any]:
    """Return each source's position by key, from the end positions of all shards."""
    positions_by_key: dict[str, list[Any]] = collections.defaultdict(list)
    for shard, shard_positions in zip(shards, end_positions, strict=True):
        positions_by_key[shard.key] += shard_positions
    return {
        key: merge_shard_positions(positions)
        if key == FileShard.key
        else _merge_kafka_positions(positions)
        for key, positions in positions_by_key.items()
    }


def _get_sort_time(item: Item) -> float:
    return -math.inf if isinstance(item, RejectedRecord) or item.time is None else item.time


def _slice_offset_range(
    start: int, stop: int, slice_index: int, slice_count: int
) -> tuple[int, int]:
    size = stop - start
    return start + size * slice_index // slice_count, start + size * (
        slice_index + 1
    ) // slice_count


def _merge_kafka_positions(positions: Sequence[Any]) -> Any:
    from nid_stream.sources.kafka.position import TopicPosition

    offsets: dict[int, int] = {}
    last_read: dict[int, tuple[int, int]] = {}
    epochs: dict[int, tuple[int, int]] = {}
    for position in map(TopicPosition.from_json, positions):
        offsets |= {
            partition: max(offset, offsets.get(partition, 0))
            for partition, offset in position.offsets.items()
        }
        last_read |= position.last_read
        epochs |= position.epochs
    return TopicPosition(offsets, last_read, position.topic_id, epochs).to_json()


def _fetch_offset_ranges(address: str, connection: Mapping[str, Any]) -> dict[int, tuple[int, int]]:
    from kafka.errors import KafkaError

    from nid_stream.sources.kafka.session import ConsumerSession

    topic_address = parse_address(address)
    try:
        with contextlib.closing(ConsumerSession(topic_address, connection)) as session:
            offset_ranges = session.fetch_bounds(is_busy=False)
    except (KafkaError, OSError, NidStreamError) as error:
        raise NidStreamError(f"cannot read {topic_address}: {error}") from None
    if session.leaderless_partitions:
        raise NidStreamError(
            f"partition {min(session.leaderless_partitions)} of {topic_address} has no leader"
        )
    return offset_ranges
