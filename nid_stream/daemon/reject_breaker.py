"""A circuit breaker that passes isolated rejects, and pauses a mostly unusable source."""

import time
from typing import Any

from nid_stream.errors import NidStreamError
from nid_stream.records.record import RejectedRecord, estimate_bytes
from nid_stream.sources.base import Item, Source
from nid_stream.sources.rejects import (
    RejectCounter,
    format_most_common_reason,
    format_pause_message,
    is_usable,
)

HOLD_TIMEOUT_SECONDS = 1.0
"""Time without a new record after which the buffered records are released."""

_MAX_BUFFERED_RECORDS, _MAX_BUFFERED_BYTES = 5000, 64 << 20


class RejectBreaker:
    """Buffers records from an unusable one onwards, until usable ones offset the unusable ones.

    While records are buffered, `get_position` returns the position before the first. Unusable
    records that arrive one at a time are released. If the source then pauses with no other record
    in between, they are retracted: the position moves back before them.
    """

    def __init__(
        self, source: Source, saved_state: dict[str, Any] | None, enabled: bool = True
    ) -> None:
        self.source = source
        self.pause_reason: str | None = None
        self.retracted_count = 0
        """The number of returned rejects that will be read again. The caller resets it."""
        saved_state = saved_state or {"excess": 0, "proven": False, "streak": None}
        self._is_enabled = enabled
        self._is_streaming = source.is_live or source.get_position() is None
        self._reject_counter = RejectCounter(saved_state["excess"] if enabled else 0)
        self._has_usable_record: bool = saved_state["proven"]
        self._reject_streak: dict[str, Any] | None = saved_state["streak"] if enabled else None
        self._buffer: list[Item] = []
        self._buffer_start: dict[str, Any] | None = None
        self._last_arrival_time = 0.0
        self._unusable_message: str | None = None

    @property
    def is_finished(self) -> bool:
        """Whether `poll` will return no more records."""
        return self.pause_reason is not None or (
            self.source.is_finished and self._buffer_start is None
        )

    @property
    def error_message(self) -> str | None:
        """The source's current error as one line, or None."""
        return self.pause_reason or self.source.error_message or self._unusable_message

    def get_position(self) -> Any:
        """Return the position after the last record that `poll` returned."""
        return self._buffer_start["position"] if self._buffer_start else self.source.get_position()

    def get_state(self) -> dict[str, Any]:
        """Return the `saved_state` with which a new breaker resumes from `get_position()`."""
        return {
            "excess": self._reject_counter.excess,
            "proven": self._has_usable_record,
            "streak": self._reject_streak,
        }

    def poll(self, limit: int) -> list[Item]:
        """Poll the source for up to `limit` items, and return those that need no buffering."""
        if self.is_finished:
            return []
        try:
            items = self.source.poll(limit)
        except NidStreamError:
            if not any(map(is_usable, self._buffer)):
                raise
            # The source has failed, and the next poll raises again.
            return self._release_items(self._buffer)
        if not self._is_enabled:
            return items
        if items:
            self._last_arrival_time = time.monotonic()
        pending_items = self._buffer + items
        reject_counter = RejectCounter(self._reject_counter.excess)
        start_index = reject_counter.add_items(pending_items)
        if start_index is None:
            return self._release_items(pending_items)
        if start_index > 0 or self._buffer_start is None:
            # Unread the items from `start_index` on, to get the position before them.
            self.source.unread(len(pending_items) - start_index)
            released_items = self._release_items(pending_items[:start_index])
            self._buffer_start = {"position": self.source.get_position()}
            return released_items
        self._buffer = pending_items
        rejects = reject_counter.examples
        is_all_unusable = not self._has_usable_record and not any(map(is_usable, pending_items))
        idle_seconds = time.monotonic() - self._last_arrival_time
        if reject_counter.should_pause or (is_all_unusable and self.source.is_finished):
            self._pause_source(rejects)
        elif (
            self.source.is_finished
            or len(pending_items) > _MAX_BUFFERED_RECORDS
            or estimate_bytes(pending_items) > _MAX_BUFFERED_BYTES
            or (self._is_streaming and idle_seconds > HOLD_TIMEOUT_SECONDS)
        ):
            reason = format_most_common_reason(rejects)
            message = f"no record of {self.source.name} has been usable: {reason}"
            released_items = self._release_items(pending_items)
            self._unusable_message = message if is_all_unusable else None
            return released_items
        return []

    def _release_items(self, items: list[Item]) -> list[Item]:
        self._reject_counter.add_items(items)
        if any(map(is_usable, items)):
            self._has_usable_record, self._unusable_message = True, None
        if not all(isinstance(item, RejectedRecord) for item in items):
            self._reject_streak = None
        elif items and self._buffer_start:
            streak = self._reject_streak or {**self._buffer_start, "count": 0}
            self._reject_streak = {**streak, "count": streak["count"] + len(items)}
        self._buffer, self._buffer_start = [], None
        return items

    def _pause_source(self, rejects: list[RejectedRecord]) -> None:
        if self._reject_streak:
            self._buffer_start = {"position": self._reject_streak["position"]}
            self.retracted_count = self._reject_streak["count"]
            excess = max(self._reject_counter.excess - self.retracted_count, 0)
            self._reject_counter = RejectCounter(excess)
        self._buffer, self._reject_streak = [], None
        if self.source.pause_input(rejects, self.get_position()):
            self._buffer_start = self._unusable_message = None
            self._reject_counter = RejectCounter()
        else:
            self.pause_reason = format_pause_message(self.source.name, rejects)
