"""Date a topic event, so that it does not precede the documents that caused it."""

import datetime
import time
from collections.abc import Iterable

import numpy as np

from nid_stream.snapshot.summary import Headline

_SECONDS_PER_DAY = 86400.0
_OUTLIER_RANGE_FACTOR, _OUTLIER_MARGIN_SECONDS = 3, 7 * _SECONDS_PER_DAY
"""An outlier exceeds the upper quartile by this many interquartile ranges, plus this margin."""


def compute_event_time(
    times: np.ndarray, headlines: Iterable[Headline], min_time: float | None
) -> float | None:
    """Return the latest of `times`, the times of `headlines` and `min_time`, or None without any.

    `times` are in order of arrival, and NaN where missing. An outlier among them is ignored as
    misdated, unless it arrived last, as it does when a stream resumes after a gap. A time after
    tomorrow is ignored unless `min_time` is after tomorrow too.
    """
    min_time = np.nan if min_time is None else min_time
    tomorrow = time.time() + _SECONDS_PER_DAY
    max_time = np.inf if min_time > tomorrow else tomorrow
    candidates = [
        datetime.datetime.fromisoformat(headline.time).timestamp()
        for headline in headlines
        if headline.time
    ]
    if len(times := times[times <= max_time]):
        lower, upper = np.quantile(times, [0.25, 0.75])
        threshold = upper + _OUTLIER_RANGE_FACTOR * (upper - lower) + _OUTLIER_MARGIN_SECONDS
        candidates += [times[times <= threshold].max(), times[-1]]
    return max(
        (float(value) for value in (*candidates, min_time) if value <= max_time), default=None
    )
