"""Compute how a shard decays the preceding shards, by the rules of a live run's clock."""

import collections
import math
from typing import Any

import numpy as np

from nid_stream.config.parsers import parse_duration
from nid_stream.model.forgetting import Forgetting
from nid_stream.topics.clock import Clock, DocumentAges

_CLOCK_RUN_LENGTH = 64
"""This many consecutive equal timestamps move the clock to that time."""
_READING_INTERVAL_HALF_LIVES, _MAX_READINGS = 0.25, 256
"""Spacing and limit of the clock readings. Anything older has decayed to a negligible weight."""


class Timeline:
    """A bounded sample of a shard's clock readings, which can be replayed on another clock."""

    def __init__(self, half_life: Any) -> None:
        self.clock = Clock()
        self._half_life_seconds = (
            parse_duration(half_life) if isinstance(half_life, str) else math.inf
        )
        self._half_life_documents = None if isinstance(half_life, str) else half_life
        self._readings: collections.deque[float] = collections.deque(maxlen=_MAX_READINGS)
        self._ages = DocumentAges()

    def add_times(self, times: np.ndarray) -> None:
        """Add document timestamps, with NaN for missing ones."""
        if not math.isfinite(self._half_life_seconds):
            _, dates, clock = self.clock.observe_times(times)
            if self._half_life_documents:
                self._ages.advance(dates, np.ones(len(dates)), clock[0], self._half_life_documents)
            return
        for start in range(0, len(times), _CLOCK_RUN_LENGTH):
            self.clock.advance(times[start : start + _CLOCK_RUN_LENGTH], self._half_life_seconds)
            now, readings = self.clock.now, self._readings
            interval = _READING_INTERVAL_HALF_LIVES * self._half_life_seconds
            if now is not None and (not readings or abs(now - readings[-1]) >= interval):
                readings.append(now)

    def replay(self, forgetting: Forgetting) -> tuple[float, float]:
        """Advance `forgetting` past the shard.

        Return the shard's weight and the decay factor for all earlier shards.
        """
        clock, weight, decay_factor = forgetting.clock, 1.0, 1.0
        if self._half_life_documents and len(self._ages.dates):
            now = -math.inf if clock.now is None else clock.now
            dates = np.where(np.isfinite(self._ages.dates), self._ages.dates, now)
            weights, decay_factor = forgetting.ages.advance(
                dates, self._ages.sizes, now, self._half_life_documents
            )
            weight = float(weights[-1])
        # A shard with too few timestamps to start its own clock still has an age.
        last_time = self.clock.now
        if last_time is None and len(self.clock.recent_times):
            last_time = float(np.median(self.clock.recent_times))
        if last_time is not None:
            run_length = (
                _CLOCK_RUN_LENGTH if self.clock.now is not None else len(self.clock.recent_times)
            )
            weights, clock_decay_factor = clock.advance(
                np.repeat([*self._readings, last_time], run_length), self._half_life_seconds
            )
            weight, decay_factor = weight * float(weights[-1]), decay_factor * clock_decay_factor
        return weight, decay_factor
