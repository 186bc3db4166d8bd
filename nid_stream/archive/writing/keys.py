"""Assign each article a time-ordered key."""

import time
from collections.abc import Sequence

import numpy as np

from nid_stream.archive.schema import MAX_TIMESTAMP, MIN_TIMESTAMP, SERIAL_BITS
from nid_stream.snapshot.summary import TIME_TOLERANCE_SECONDS

_SERIAL_MASK = 2**SERIAL_BITS - 1


class KeyAllocator:
    """An undated article gets the current time if `is_live`, or else `last_timestamp`."""

    def __init__(self) -> None:
        self.is_live = False
        self.last_timestamp: float | None = None
        """The time of the last dated article. None before the first, and in a live run."""

    @property
    def now(self) -> float:
        """The timestamp that the next article gets if it is undated."""
        return time.time() if self.is_live or self.last_timestamp is None else self.last_timestamp

    def assign_keys(
        self, serials: Sequence[int], times: Sequence[float | None]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each article's key, and a mask of the articles whose own time is in the key."""
        timestamps = np.array([self.now, *times], float)
        is_dated = (timestamps > MIN_TIMESTAMP) & (timestamps < MAX_TIMESTAMP)
        source_indices = np.arange(len(timestamps)) * is_dated
        if not self.is_live:
            source_indices = np.maximum.accumulate(source_indices)
        timestamps = timestamps[source_indices]
        if self.is_live:
            self.last_timestamp = None
        elif is_dated[1:].any():
            self.last_timestamp = float(timestamps[-1])
        seconds = np.floor(timestamps[1:] + TIME_TOLERANCE_SECONDS).astype(np.int64)
        return seconds << SERIAL_BITS | np.array(serials, np.int64) & _SERIAL_MASK, is_dated[1:]
