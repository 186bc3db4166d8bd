"""The stream's event time in days, which determines whether a story is new, late or ended."""

import math
from typing import Any

import numpy as np

from nid_stream.compute.jit import subroutine
from nid_stream.stories.constants import (
    MAX_LATE_ARTICLES,
    MAX_LATENESS_DAYS,
    MEDIAN_WINDOW_SIZE,
    UNDATED_STEP_DAYS,
)


@subroutine
def resolve_time(stream: Any, time: float) -> float:
    """Return `time` or, if it is NaN, a time just far enough ahead to advance the median."""
    if math.isnan(time):
        return float(stream.current_time + (MEDIAN_WINDOW_SIZE // 2 + 1) * UNDATED_STEP_DAYS)
    return time


@subroutine
def advance_clock(stream: Any, times: np.ndarray, time: float) -> float:
    """Add an article's `time`, and return the elapsed days, capped at 1.

    The clock follows the median of `times` forwards. It moves back if the median returns after a
    forward jump, or stays late for more than `MAX_LATE_ARTICLES` articles.
    """
    if stream.article_count == 0:
        stream.current_time = time
        for index in range(MEDIAN_WINDOW_SIZE):
            times[index] = time
    times[stream.article_count % MEDIAN_WINDOW_SIZE] = time
    median, step = _find_median(times, stream.current_time), 0.0
    is_late = median < stream.current_time - MAX_LATENESS_DAYS
    stream.late_count = stream.late_count + 1 if is_late else 0
    if median > stream.current_time:
        if median > stream.current_time + MAX_LATENESS_DAYS:
            stream.time_before_jump = stream.current_time
        step, stream.current_time = min(median - stream.current_time, 1.0), median
    elif stream.late_count > MAX_LATE_ARTICLES or (
        stream.late_count and abs(median - stream.time_before_jump) <= MAX_LATENESS_DAYS
    ):
        stream.current_time, stream.time_before_jump, stream.late_count = median, np.nan, 0
    stream.elapsed_days += step
    return step


@subroutine
def _find_median(times: np.ndarray, guess: float) -> float:
    """Find the median of `times` by stepping from `guess`, which is usually within one value."""
    while True:
        below_count = above_count = 0
        lower, higher = -np.inf, np.inf
        for time in times:
            if time < guess:
                below_count, lower = below_count + 1, max(lower, time)
            elif time > guess:
                above_count, higher = above_count + 1, min(higher, time)
        if max(below_count, above_count) <= MEDIAN_WINDOW_SIZE // 2:
            return guess
        guess = lower if below_count > above_count else higher
