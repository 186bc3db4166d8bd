"""The stream's event time, and document weights under a half-life in seconds or in documents."""

import bisect
import dataclasses
import time
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nid_stream.persistence.storage import StateTree

_MEDIAN_WINDOW_SIZE = 63
"""The clock uses the median of this many most recent timestamps."""
_MIN_TIMESTAMPS = 9
_MEDIAN_STRIDE = 8
"""Timestamps between two computations of the median."""
_MAX_READINGS = 2000
"""A sequence of misdated documents is detected only if it is shorter than this."""
_ROLLBACK_RATE_RATIO = 10
"""The clock rolls back if it advanced this many times as fast as before and the median returns."""
_MAX_IGNORED_FUTURE_TIMES = 1000
"""Future timestamps are accepted after this many consecutive ones, as in a simulation."""
_MAX_CLOCK_HALF_LIVES = 60.0
_SECONDS_PER_DAY = 86400.0

_BINS_PER_HALF_LIFE = 32
"""Resolution of `DocumentAges.dates`. The width of one bin changes a weight by 2%."""
_MAX_AGE_HALF_LIVES = 30
"""Older documents have negligible weight, so `DocumentAges` drops their dates."""


class ClockReadings(NamedTuple):
    """The clock's values for a batch of documents. They are -inf until the clock has started.

    Attributes
    ----------
    times : (documents,) the documents' timestamps, NaN where missing or rejected
    medians : (documents,) the median of the times around each, or the clock if it has no time
    clock : (1 + documents,) the clock before the batch, and then at each document
    """

    times: np.ndarray
    medians: np.ndarray
    clock: np.ndarray


@dataclasses.dataclass(eq=False)
class Clock:
    """Event time: the running maximum of the median of recent timestamps.

    It rolls back only after misdated documents, such as a calendar of upcoming events.

    Attributes
    ----------
    recent_times : the most recent timestamps
    readings, medians : the clock and the median at each of the latest documents that had a time
    future_count : the current number of consecutive future timestamps
    """

    recent_times: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    readings: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    medians: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    future_count: int = _MAX_IGNORED_FUTURE_TIMES

    @property
    def now(self) -> float | None:
        """Seconds since the epoch, or None until enough documents have had a time."""
        return float(self.readings[-1]) if len(self.readings) else None

    def advance(self, times: np.ndarray, half_life: float) -> tuple[np.ndarray, float]:
        """Advance over `times` in seconds, NaN where missing. Return (weights, decay_factor).

        `decay_factor` applies to all earlier documents. One gap ages them by at most one
        `half_life`. A missing time is replaced by the clock's value.
        """
        times, _, clock = self.observe_times(times, min(half_life, 7 * _SECONDS_PER_DAY))
        if self.now is None:
            return np.ones(len(times)), 1.0
        elapsed_half_lives = np.cumsum(np.minimum(np.diff(clock, prepend=clock[0]) / half_life, 1))
        offsets = np.nan_to_num((times - clock[1:]) / half_life, nan=0.0)
        ages = elapsed_half_lives[-1] - elapsed_half_lives[1:] - np.minimum(offsets, 1)
        decay_factor = 0.5 ** min(elapsed_half_lives[-1], _MAX_CLOCK_HALF_LIVES)
        return 0.5 ** np.clip(ages, 0, _MAX_CLOCK_HALF_LIVES), float(decay_factor)

    def observe_times(
        self, times: np.ndarray, max_lag: float = 7 * _SECONDS_PER_DAY
    ) -> ClockReadings:
        """Advance over `times`. A median at most `max_lag` seconds behind the clock is normal."""
        tomorrow = time.time() + _SECONDS_PER_DAY
        times = self._mask_future_times(times, tomorrow)
        dated_rows = np.flatnonzero(np.isfinite(times))
        readings, medians = self.readings.tolist(), self.medians.tolist()
        n_earlier = len(readings)
        for median, stride_length in self._update_medians(times[dated_rows]):
            now = readings[-1] if readings else median
            if median <= tomorrow < now or (
                median < now - max_lag and _should_roll_back(readings, medians, median)
            ):
                rollback_index, now = bisect.bisect_right(readings, median), median
                replacement = [median] * (len(readings) - rollback_index)
                readings[rollback_index:] = medians[rollback_index:] = replacement
            readings += [max(now, median)] * stride_length
            medians += [median] * stride_length
        self.readings = np.array(readings[-_MAX_READINGS:])
        self.medians = np.array(medians[-_MAX_READINGS:])
        if not readings:
            return ClockReadings(
                times, np.full(len(times), -np.inf), np.full(len(times) + 1, -np.inf)
            )
        reading_indices = n_earlier + np.searchsorted(dated_rows, np.arange(len(times)))
        clock = np.take(readings, np.append(n_earlier - 1, reading_indices), mode="clip")
        local_medians = clock[1:].copy()
        local_medians[dated_rows] = medians[n_earlier:]
        return ClockReadings(times, local_medians, clock)

    def _mask_future_times(self, times: np.ndarray, tomorrow: float) -> np.ndarray:
        """Replace times after `tomorrow` with NaN, unless the whole stream is in the future."""
        is_future = times > tomorrow
        cumulative_counts = self.future_count + np.cumsum(is_future)
        reset_counts = np.maximum.accumulate(np.where(times <= tomorrow, cumulative_counts, 0))
        consecutive_counts = cumulative_counts - reset_counts
        if len(consecutive_counts):
            self.future_count = int(consecutive_counts[-1])
        is_ignored = is_future & (consecutive_counts <= _MAX_IGNORED_FUTURE_TIMES)
        return np.where(is_ignored, np.nan, times)

    def _update_medians(self, times: np.ndarray) -> list[tuple[float, int]]:
        """Append `times` to `recent_times`. Return (median, timestamp count) for each stride."""
        series = np.concatenate([self.recent_times, times])
        n_earlier, self.recent_times = len(self.recent_times), series[-_MEDIAN_WINDOW_SIZE:].copy()
        if not len(times) or (len(series) < _MIN_TIMESTAMPS and self.now is None):
            return []
        window_size = min(_MEDIAN_WINDOW_SIZE, len(series))
        stride_ends = np.append(np.arange(_MEDIAN_STRIDE, len(times), _MEDIAN_STRIDE), len(times))
        window_starts = np.maximum(stride_ends + n_earlier - window_size, 0)
        windows = sliding_window_view(series, window_size)[window_starts]
        medians = np.partition(windows, window_size // 2, axis=1)[:, window_size // 2]
        return list(zip(medians.tolist(), np.diff(stride_ends, prepend=0).tolist(), strict=True))

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "recent": self.recent_times,
            "readings": self.readings,
            "medians": self.medians,
            "future_run": self.future_count,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            recent_times=tree["recent"],
            readings=tree["readings"],
            medians=tree["medians"],
            future_count=tree["future_run"],
        )


def _should_roll_back(readings: list[float], medians: list[float], median: float) -> bool:
    """Return whether the clock passed `median` recently and has since advanced abnormally fast.

    An older file, a slower partition or a newest-first export also lags the clock. In those cases
    the clock reached its value at the stream's baseline rate, or started there.
    """
    oldest_index = max(len(readings) - _MAX_READINGS, 0)
    crossing_index = bisect.bisect_right(readings, median, oldest_index)
    if crossing_index - oldest_index < 2 * _MEDIAN_WINDOW_SIZE:
        return False
    baseline_steps = np.abs(np.diff(medians[oldest_index:crossing_index:_MEDIAN_STRIDE]))
    baseline_rate = float(baseline_steps.mean()) / _MEDIAN_STRIDE
    recent_rate = (readings[-1] - median) / (len(readings) - crossing_index)
    return recent_rate > _ROLLBACK_RATE_RATIO * baseline_rate


@dataclasses.dataclass(eq=False)
class DocumentAges:
    """A document's age is the number of documents with a later date, regardless of arrival order.

    Of two documents with the same date, the one that arrived first is older.

    Attributes
    ----------
    dates, sizes : (bins,) each bin's earliest date, ascending, and its document count
    """

    dates: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    sizes: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))

    def advance(
        self, dates: np.ndarray, sizes: np.ndarray, now: float, half_life: float
    ) -> tuple[np.ndarray, float]:
        """Add bins of documents. Return their weights and the decay factor of earlier documents.

        `now` is the clock before these bins. Stored dates are clamped to it.
        """
        # The empty bin represents documents that were learned under another half-life.
        old_dates, old_sizes = np.append(np.minimum(self.dates, now), now), np.append(self.sizes, 0)
        dates, sizes = np.concatenate([old_dates, dates]), np.concatenate([old_sizes, sizes])
        order, ages = np.argsort(dates, kind="stable"), np.empty(len(dates))
        ages[order] = _count_later_documents(sizes[order]) / half_life
        old_ages = _count_later_documents(old_sizes) / half_life
        age_increments = np.minimum(ages[: len(old_ages)] - old_ages, _MAX_AGE_HALF_LIVES)
        decay_factor = np.average(0.5**age_increments, weights=(old_sizes + 1e-9) * 0.5**old_ages)

        order = order[(ages[order] < _MAX_AGE_HALF_LIVES) & (sizes[order] > 0)]
        bins = (np.cumsum(sizes[order]) - sizes[order]) * _BINS_PER_HALF_LIFE // half_life
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        self.dates, self.sizes = dates[order][starts], np.add.reduceat(sizes[order], starts)
        return 0.5 ** np.minimum(ages[len(old_ages) :], _MAX_AGE_HALF_LIVES), float(decay_factor)

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {"dates": self.dates, "sizes": self.sizes}

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(dates=tree["dates"], sizes=tree["sizes"])


def _count_later_documents(sizes: np.ndarray) -> np.ndarray:
    """Return, for each bin, the total number of documents in the bins after it."""
    return sizes.sum() - np.cumsum(sizes)
