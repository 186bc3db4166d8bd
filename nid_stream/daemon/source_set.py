"""Read several sources round-robin, and track their positions."""

import collections
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from nid_stream.daemon.reject_breaker import RejectBreaker
from nid_stream.errors import NidStreamError, make_encodable
from nid_stream.records.record import RecordBatch, RejectedRecord, estimate_bytes
from nid_stream.sources.base import MAX_POLL_BYTES, Item, Source
from nid_stream.state.contents import State

logger = logging.getLogger(__name__)

BATCH_SIZE = 1000


class SourceBatch(NamedTuple):
    """The items from one round of polling the sources."""

    records: RecordBatch
    rejects: list[RejectedRecord]
    retracted_count: int
    """The number of earlier rejects to subtract, because their source has rewound before them."""


def _build_status_row(
    name: str, state: str, error_message: str | None, lag: int | None, part_of: str | None
) -> dict[str, Any]:
    return {
        "name": make_encodable(name),
        "state": "failing" if error_message and state != "paused" else state,
        "problem": error_message and make_encodable(error_message),
        "lag": lag,
        "part_of": part_of and make_encodable(part_of),
    }


class SourceSet:
    """The sources of a run, resumed from the positions in `state`."""

    def __init__(self, sources: Sequence[Source], state: State, skip_unusable: bool) -> None:
        self.is_live = any(source.is_live for source in sources)
        self.error: NidStreamError | None = None
        """An error that the user must fix. The records read before it are valid."""
        self.breakers: dict[str, RejectBreaker] = {}
        self._batch_was_full = False
        key_counts = collections.Counter(source.key for source in sources)
        for source in sources:
            # Same-named Kafka topics on two clusters share a key, so use their source names.
            is_keyed_by_name = source.key != source.name and (
                key_counts[source.key] > 1 or source.name in state.positions
            )
            key = source.name if is_keyed_by_name else source.key
            saved_key = key if key in state.positions else source.key
            if state.positions.get(saved_key) is not None:
                source.seek(state.positions[saved_key])
                source.acknowledge_position(state.positions[saved_key])
            self.breakers[key] = RejectBreaker(
                source, state.breaker_states.get(saved_key), not skip_unusable
            )
        self.is_replayable = all(source.get_position() is not None for source in sources)
        """Whether all records since the last checkpoint can be read again. False for a pipe."""

    @property
    def is_finished(self) -> bool:
        """Whether the run should end. A live run continues even if every source is paused."""
        are_all_finished = all(breaker.is_finished for breaker in self.breakers.values())
        return self.error is not None or (are_all_finished and not self.is_live)

    @property
    def is_backlogged(self) -> bool:
        """Whether enough records are waiting to trigger the model's automatic refresh."""
        return self._batch_was_full or any(
            (breaker.source.lag or 0) - breaker.source.blocked_count >= BATCH_SIZE
            and not breaker.error_message
            for breaker in self.breakers.values()
        )

    def get_errors(self) -> list[str | None]:
        """Return the error message of each source, or None for a source without one."""
        return [breaker.error_message for breaker in self.breakers.values()]

    def get_statuses(self) -> list[dict[str, Any]]:
        """Return a status.json row for each source and for each of its parts."""
        rows = []
        for breaker in self.breakers.values():
            source = breaker.source
            source_state = "finished" if source.is_finished else "reading"
            if breaker.pause_reason:
                source_state = "paused"
            part_errors = dict(source.input_errors)
            # A source with one feed or directory has that part's name, and shares its row.
            same_name_error = part_errors.pop(source.name, None)
            error = breaker.error_message or same_name_error
            rows.append(_build_status_row(source.name, source_state, error, source.lag, None))
            rows += [
                _build_status_row(name, source_state, error_message, None, source.name)
                for name, error_message in part_errors.items()
            ]
        return rows

    def read_batch(self) -> SourceBatch | None:
        """Return up to about `BATCH_SIZE` items or `MAX_POLL_BYTES` from each source.

        Return None if no item is available.
        """
        items: list[Item] = []
        retracted_count = 0
        self._batch_was_full = False
        for breaker in self.breakers.values():
            if breaker.is_finished:
                continue
            target_count, byte_count, is_full = len(items) + BATCH_SIZE, 0, False
            try:
                while not is_full and (new_items := breaker.poll(target_count - len(items))):
                    items += new_items
                    byte_count += estimate_bytes(new_items)
                    is_full = len(items) >= target_count or byte_count >= MAX_POLL_BYTES
            except NidStreamError as error:
                self.error = error
                break
            self._batch_was_full |= is_full
            retracted_count += breaker.retracted_count
            breaker.retracted_count = 0
            if breaker.pause_reason and self.is_live:
                logger.error("%s", breaker.pause_reason)
        if not (items or retracted_count):
            return None
        records = [item for item in items if not isinstance(item, RejectedRecord)]
        rejects = [item for item in items if isinstance(item, RejectedRecord)]
        return SourceBatch(RecordBatch.from_records(records), rejects, retracted_count)

    def record_positions(self, state: State) -> bool:
        """Store the current positions in `state`, and return whether any has changed."""
        positions = {key: breaker.get_position() for key, breaker in self.breakers.items()}
        has_changed = any(
            state.positions.get(key) != position for key, position in positions.items()
        )
        state.positions.update(positions)
        state.breaker_states.update(
            {key: breaker.get_state() for key, breaker in self.breakers.items()}
        )
        return has_changed

    def acknowledge_positions(self, state: State) -> None:
        """Notify the sources that the positions in `state` have been saved."""
        for key, breaker in self.breakers.items():
            breaker.source.acknowledge_position(state.positions[key])

    def record_pause_error(self) -> None:
        """Set `error` if it is unset, the run is not live and a source is paused."""
        for breaker in self.breakers.values():
            if breaker.pause_reason and not self.is_live and not self.error:
                self.error = NidStreamError(breaker.pause_reason)
