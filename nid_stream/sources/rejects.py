"""The rule that pauses an input with too many rejected records."""

import collections
from collections.abc import Sequence

from nid_stream.records.record import RejectedRecord
from nid_stream.sources.base import Item

PAUSE_THRESHOLD = 100
"""An input pauses when `RejectCounter.excess` reaches this value."""


def is_usable(item: Item) -> bool:
    """Return whether `item` has text or a title. An empty record is not usable, nor rejected."""
    return not isinstance(item, RejectedRecord) and bool(item.text or item.title)


class RejectCounter:
    """Excess of rejected over usable records, clamped at zero after each record."""

    def __init__(self, excess: int = 0) -> None:
        self.excess = excess
        self.examples: list[RejectedRecord] = []
        """The first `PAUSE_THRESHOLD` rejects since `excess` was last zero."""

    @property
    def should_pause(self) -> bool:
        """Whether `excess` has reached `PAUSE_THRESHOLD`. Later items are not counted."""
        return self.excess >= PAUSE_THRESHOLD

    def add_items(self, items: Sequence[Item]) -> int | None:
        """Count `items`. Return the index of the first reject since `excess` was 0, or None."""
        first_reject_index = None
        for index, item in enumerate(() if self.should_pause else items):
            if isinstance(item, RejectedRecord):
                self.excess += 1
                if len(self.examples) < PAUSE_THRESHOLD:
                    self.examples.append(item)
                first_reject_index = index if first_reject_index is None else first_reject_index
                if self.should_pause:
                    break
            elif self.excess and is_usable(item):
                self.excess -= 1
                if not self.excess:
                    first_reject_index, self.examples = None, []
        return first_reject_index


def format_most_common_reason(rejects: Sequence[RejectedRecord]) -> str:
    """Return the most common reason in `rejects`, with the location of its first occurrence."""
    [(reason, _)] = collections.Counter(item.reason for item in rejects).most_common(1)
    return f"{reason} (as at {next(item.location for item in rejects if item.reason == reason)})"


def format_pause_message(name: str, rejects: Sequence[RejectedRecord]) -> str:
    """Return the error message for the input `name`, paused because of `rejects`."""
    return (
        f"{name} is paused at a run of mostly unusable records: "
        f"{format_most_common_reason(rejects)}. "
        "Run again with the right options, without that input, or with --skip-unusable"
    )
