"""A Kafka topic as a source: every partition, committed records only, from the earliest offset."""

from collections.abc import Mapping
from typing import Any

from nid_stream.config.addresses import parse_address
from nid_stream.config.reading import ReadOptions
from nid_stream.records.fields.mapping import InvalidRecordError
from nid_stream.records.record import Record
from nid_stream.sources.base import Item, Source, create_rejected
from nid_stream.sources.kafka.fetcher import Fetcher, MessageChunk
from nid_stream.sources.kafka.group import GroupMirror
from nid_stream.sources.kafka.messages import ValueParser
from nid_stream.sources.kafka.position import TopicPosition
from nid_stream.sources.kafka.registry import SchemaRegistry


class KafkaSource(Source):
    """Reads a topic from the position saved in the checkpoint, which `group` only mirrors.

    `connection` holds values of `CONNECTION_SETTINGS`. With `stop_at_end`, the source finishes at
    the first end offsets that it sees. `ranges` restricts it to the given partitions and their
    half-open (start, stop) offset ranges. With either, `poll` raises once a failure has lasted
    `retry_timeout` seconds.
    """

    def __init__(
        self,
        address: str,
        options: ReadOptions,
        *,
        stop_at_end: bool = False,
        connection: Mapping[str, Any] | None = None,
        group: str | None = None,
        ranges: Mapping[int, tuple[int, int]] | None = None,
        retry_timeout: float = 30.0,
    ) -> None:
        self._address = parse_address(address)
        # The key omits the bootstrap servers, so that changing them does not reread the topic.
        self.key = f"kafka:{self._address.topic}"
        self.name = str(self._address)
        self.is_live = not stop_at_end and ranges is None
        self._connection = connection or {}
        self._retry_timeout = None if self.is_live else retry_timeout
        self._stop_offsets = (
            None if ranges is None else {partition: stop for partition, (_, stop) in ranges.items()}
        )
        self._value_parser = ValueParser(options, self.name)
        self._registry = SchemaRegistry(self._connection)
        self._may_be_framed = not (options.encoding or "").startswith(("utf-16", "utf-32"))
        self._group_mirror = GroupMirror(self._address, self._connection, group) if group else None
        self._fetcher: Fetcher | None = None
        self._chunk_start_position = TopicPosition(
            {partition: start for partition, (start, _) in (ranges or {}).items()}
        )
        self._chunk = MessageChunk([], self._chunk_start_position)
        self._consumed_count = 0
        self.polled_partitions: list[int] = []
        """The partition of each item returned by the last `poll`."""

    @property
    def lag(self) -> int | None:
        if self._fetcher is None or (end_offsets := self._fetcher.end_offsets) is None:
            return None
        offsets = self._chunk.end_position.offsets
        unfetched_count = sum(
            max(end - offsets.get(partition, end), 0) for partition, end in end_offsets.items()
        )
        buffered_count = len(self._chunk.messages) - self._consumed_count
        return unfetched_count + self.blocked_count + buffered_count

    @property
    def blocked_count(self) -> int:
        if self._fetcher is None or (end_offsets := self._fetcher.end_offsets) is None:
            return 0
        offsets, high_watermarks = self._chunk.end_position.offsets, self._fetcher.high_watermarks
        return sum(
            max(high_watermarks.get(partition, 0) - max(end, offsets.get(partition, 0)), 0)
            for partition, end in end_offsets.items()
        )

    def poll(self, limit: int) -> list[Item]:
        if self._fetcher is None:
            self._fetcher = Fetcher(
                self._address,
                self._connection,
                self._registry,
                self._chunk_start_position,
                self._retry_timeout,
                self._stop_offsets,
            )
            self._fetcher.start()
        if self._group_mirror:
            self._group_mirror.poll_commit()
        fetcher, has_exited = self._fetcher, not self._fetcher.is_alive()
        self.error_message = fetcher.retry.error_message
        while self._consumed_count == len(self._chunk.messages) and fetcher.chunks:
            self._chunk_start_position = self._chunk.end_position
            self._chunk = fetcher.pop_chunk()
            self._consumed_count = 0
        messages = self._chunk.messages[self._consumed_count : self._consumed_count + limit]
        if has_exited and not messages:
            if fetcher.error:
                raise fetcher.error
            self.is_finished = True
        items = [self._parse_message(message) for message in messages]
        self._consumed_count += len(messages)
        self.polled_partitions = [message.partition for message in messages]
        return items

    def _parse_message(self, message: Any) -> Item:
        location = f"{self.name} partition {message.partition} offset {message.offset}"
        value = message.value
        try:
            if self._may_be_framed:
                value = self._registry.decode_value(value, message.headers)
        except InvalidRecordError as error:
            return create_rejected(location, str(error), message.value)
        item = self._value_parser.parse_value(value, location)
        if isinstance(item, Record):
            if item.time is None and message.timestamp >= 0:
                item = item._replace(time=message.timestamp / 1000)
            if item.id is None:
                item = item._replace(id=f"{message.topic}:{message.partition}:{message.offset}")
        return item

    def unread(self, count: int) -> None:
        self._consumed_count -= count

    def get_position(self) -> Any:
        messages, topic_position = self._chunk
        if self._consumed_count < len(messages):
            topic_position = self._chunk_start_position.advance_past(
                messages[: self._consumed_count]
            )
        return topic_position.to_json()

    def seek(self, position: Any) -> None:
        self._chunk_start_position = TopicPosition.from_json(position)
        self._chunk = MessageChunk([], self._chunk_start_position)

    def acknowledge_position(self, position: Any) -> None:
        if self._group_mirror:
            self._group_mirror.schedule_commit(
                {int(partition): offset for partition, offset in position["offsets"].items()}
            )

    def close(self) -> None:
        if self._fetcher:
            self._fetcher.close()
        if self._group_mirror and not self.error_message:
            self._group_mirror.close()
