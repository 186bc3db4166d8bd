"""Fetch a topic on a background thread, and reconnect after outages and stalls."""

import collections
import contextlib
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from kafka import errors

from nid_stream.broker.client import is_configuration_error
from nid_stream.config.addresses import Address
from nid_stream.errors import NidStreamError
from nid_stream.sources.kafka.position import TopicPosition
from nid_stream.sources.kafka.registry import SchemaRegistry
from nid_stream.sources.kafka.session import ConsumerSession
from nid_stream.utils.retry import Retry

BOUNDS_REFRESH_INTERVAL_SECONDS = 2.0
"""Interval between requests for the partitions and their offsets, which also detect outages."""
STALL_TIMEOUT_SECONDS = 30.0
"""Maximum total duration of empty fetches while a partition has unread records and returns none."""
OPEN_TRANSACTION_TIMEOUT_SECONDS = 960.0
"""Maximum time blocked by one open transaction. Brokers abort one after 15 minutes by default."""

_SLOW_FETCH_THRESHOLD_SECONDS = 1.0
_MAX_CHUNK_MESSAGES = 1000
_MAX_PREFETCHED_CHUNKS = 3
_IDLE_POLL_INTERVAL_SECONDS = 0.2


class MessageChunk(NamedTuple):
    """Fetched messages, and the position after the last of them."""

    messages: list[Any]
    end_position: TopicPosition


class Fetcher(threading.Thread):
    """A thread that prefetches up to `_MAX_PREFETCHED_CHUNKS` chunks into `chunks`.

    With a `retry_timeout`, in seconds, it stops at `stop_offsets`, or else at the first end offsets
    that it sees, and sets `error` if a failure lasts that long. With None, it runs until `close`.
    """

    def __init__(
        self,
        address: Address,
        connection: Mapping[str, Any],
        registry: SchemaRegistry,
        position: TopicPosition,
        retry_timeout: float | None,
        stop_offsets: Mapping[int, int] | None,
    ) -> None:
        super().__init__(name="nid-stream-kafka", daemon=True)
        self.chunks: collections.deque[MessageChunk] = collections.deque()
        self.end_offsets: dict[int, int] | None = None
        self.high_watermarks: dict[int, int] = {}
        self.error: NidStreamError | None = None
        self.retry = Retry(f"read {address}", max_delay=5.0)
        self._address, self._connection, self._position = address, connection, position
        self._registry, self._retry_timeout = registry, retry_timeout
        self._blocked_since: dict[tuple[int, int], float] = {}
        """By (partition, offset): the monotonic time at which an open transaction blocked it."""
        self._requested_stop_offsets = stop_offsets
        self._stop_offsets = dict(stop_offsets or {})
        self._leaderless_partitions: set[int] = set()
        self._stalled_partitions: set[int] = set()
        self._is_closed = self._was_idle = self._has_read = False
        self._wake_event = threading.Event()

    def pop_chunk(self) -> MessageChunk:
        """Remove and return the oldest chunk, and wake the thread."""
        chunk = self.chunks.popleft()
        self._wake_event.set()
        return chunk

    def close(self) -> None:
        """Signal the thread to exit, without joining it."""
        self._is_closed = True
        self._wake_event.set()

    def run(self) -> None:
        while not self._is_closed:
            try:
                session = ConsumerSession(self._address, self._connection)
                with contextlib.closing(session):
                    return self._run_fetch_loop(session)
            except Exception as error:  # After most errors, kafka-python's consumer is unusable.
                if not self._has_read and is_configuration_error(error):
                    self.error = NidStreamError(f"cannot read {self._address}: {error}")
                    return
                # Reconnecting is not recovery: the error clears only when these partitions advance.
                self._stalled_partitions = set(self._find_lagging_partitions())
                self.retry.record_failure(error)
                if self._has_retry_timed_out():
                    self.error = NidStreamError(self.retry.error_message)
                    return
                self._wait_for_wakeup(self.retry.delay)

    def _has_retry_timed_out(self) -> bool:
        return self._retry_timeout is not None and self.retry.has_failed_for(self._retry_timeout)

    def _run_fetch_loop(self, session: ConsumerSession) -> None:
        last_refresh_time = -BOUNDS_REFRESH_INTERVAL_SECONDS
        wait_seconds: dict[int, float] = {}
        while not self._is_closed:
            if time.monotonic() - last_refresh_time >= BOUNDS_REFRESH_INTERVAL_SECONDS:
                self._refresh_bounds(session)
                last_refresh_time = time.monotonic()
            lagging_partitions = self._find_lagging_partitions()
            previous_offsets = self._position.offsets
            self._stalled_partitions.intersection_update(lagging_partitions)
            self._update_retry_status()
            is_caught_up = not lagging_partitions and not self._leaderless_partitions
            if self._retry_timeout is not None and is_caught_up:
                return
            if len(self.chunks) >= _MAX_PREFETCHED_CHUNKS:
                self._was_idle |= not self._wait_for_wakeup(BOUNDS_REFRESH_INTERVAL_SECONDS)
                continue
            use_long_wait = max(wait_seconds.values(), default=0) > _SLOW_FETCH_THRESHOLD_SECONDS
            start_time = time.monotonic()
            try:
                advanced_partitions = self._fetch_chunk(session, lagging_partitions, use_long_wait)
            except errors.OffsetOutOfRangeError, errors.LogTruncationError:
                self._refresh_bounds(session)
                if self._position.offsets == previous_offsets:
                    raise
                continue
            if not advanced_partitions:
                self._wait_for_wakeup(0.02 if lagging_partitions else _IDLE_POLL_INTERVAL_SECONDS)
            self._stalled_partitions -= advanced_partitions
            elapsed_seconds = 0.0 if advanced_partitions else time.monotonic() - start_time
            wait_seconds = {
                partition: wait_seconds.get(partition, 0.0) + elapsed_seconds
                for partition in lagging_partitions
                if partition not in advanced_partitions
            }
            stalled_partitions = [
                partition
                for partition, seconds in wait_seconds.items()
                if seconds > STALL_TIMEOUT_SECONDS
            ]
            if stalled_partitions:
                raise TimeoutError(f"partition {min(stalled_partitions)} has stalled")

    def _find_lagging_partitions(self) -> list[int]:
        offsets = self._position.offsets
        return [
            partition
            for partition, end in (self.end_offsets or {}).items()
            if offsets.get(partition, end) < end
        ]

    def _refresh_bounds(self, session: ConsumerSession) -> None:
        bounds = session.fetch_bounds(is_busy=bool(self._find_lagging_partitions()))
        position = session.resolve_position(self._position, bounds)
        if position != self._position:
            self._enqueue_chunk([], position)
        end_offsets = {partition: end for partition, (_, end) in bounds.items()}
        self._leaderless_partitions = session.leaderless_partitions
        if self._requested_stop_offsets is not None:
            end_offsets = {
                partition: end
                for partition, end in end_offsets.items()
                if partition in self._requested_stop_offsets
            }
            self._leaderless_partitions = (
                session.leaderless_partitions & self._requested_stop_offsets.keys()
            )
        if self._retry_timeout is not None:
            end_offsets = {
                partition: min(end, self._stop_offsets.setdefault(partition, end))
                for partition, end in end_offsets.items()
            }
        self.end_offsets = end_offsets

    def _update_retry_status(self) -> None:
        if cause := self._find_blocking_cause():
            if self._has_retry_timed_out():
                raise TimeoutError(cause)
            if self.retry.is_due:
                self.retry.record_failure(cause)
        elif not self._stalled_partitions:
            self.retry.record_success()

    def _find_blocking_cause(self) -> str | None:
        if self._leaderless_partitions:
            return f"partition {min(self._leaderless_partitions)} has no leader"
        now = time.monotonic()
        offsets = self._position.offsets
        lagging_partitions = self._find_lagging_partitions()
        blocked_offsets = [
            (partition, offsets[partition])
            for partition, end in self.high_watermarks.items()
            if partition not in lagging_partitions and offsets.get(partition, end) < end
        ]
        self._blocked_since = {key: self._blocked_since.get(key, now) for key in blocked_offsets}
        for (partition, offset), start_time in self._blocked_since.items():
            if now - start_time > OPEN_TRANSACTION_TIMEOUT_SECONDS:
                return f"partition {partition} has an open transaction at offset {offset}"
        return None

    def _fetch_chunk(
        self, session: ConsumerSession, lagging_partitions: list[int], use_long_wait: bool
    ) -> set[int]:
        """Fetch and enqueue one chunk, and return the partitions whose offsets advanced."""
        previous_offsets, end_offsets = self._position.offsets, self.end_offsets or {}
        partitions = end_offsets if self._retry_timeout is None else lagging_partitions
        session.assign_offsets({partition: previous_offsets[partition] for partition in partitions})
        messages = session.fetch_messages(
            _MAX_CHUNK_MESSAGES, bool(lagging_partitions), use_long_wait
        )
        offsets, high_watermarks = session.get_offsets(), session.get_high_watermarks()
        if (rewound_position := session.rewind_if_truncated(self._position)) != self._position:
            self._enqueue_chunk([], rewound_position)
            return set()
        # The topic may have been recreated and refilled while the fetcher was idle.
        if (
            messages
            and self._was_idle
            and not session.is_same_topic(self._position, messages[0].partition)
        ):
            self._refresh_bounds(session)
            return set()
        self._was_idle = not messages and (self._was_idle or not lagging_partitions)
        if self._retry_timeout is not None:
            messages = [
                message for message in messages if message.offset < end_offsets[message.partition]
            ]
            offsets = {
                partition: min(offset, end_offsets[partition])
                for partition, offset in offsets.items()
            }
        else:
            self.high_watermarks = high_watermarks
        self._registry.load_schemas(messages)
        self._has_read |= bool(high_watermarks)
        position = self._position.advance_past(messages).replace_offsets(offsets)
        advanced_partitions = {
            partition
            for partition in partitions
            if position.offsets[partition] != previous_offsets[partition]
        }
        if advanced_partitions:
            self._enqueue_chunk(messages, position)
        return advanced_partitions

    def _enqueue_chunk(self, messages: list[Any], position: TopicPosition) -> None:
        self._position = position
        self.chunks.append(MessageChunk(messages, position))

    def _wait_for_wakeup(self, seconds: float) -> bool:
        """Wait up to `seconds`, and return whether `pop_chunk` or `close` ended the wait."""
        was_woken = self._wake_event.wait(seconds)
        self._wake_event.clear()
        return was_woken
