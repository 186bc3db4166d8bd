"""Query topic shares and article counts by period and outlet."""

import bisect
import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from nid_stream.archive import schema
from nid_stream.archive.queries.labels import PeriodLabeler
from nid_stream.archive.queries.period import Period
from nid_stream.archive.queries.selection import Row, Selection, parse_limit
from nid_stream.errors import NidStreamError

TIMELINE_COLUMNS = ("time", "topic", "label", "share", "articles")

_ENTRY = schema.COVERAGE_ENTRY
_STEP_START_FUNCTIONS: dict[str, Callable[[int], int]] = {
    "day": lambda day: day,
    "week": lambda day: day - (day + 3) % 7,  # The epoch was a Thursday.
    "month": schema.get_month_start,
}
_STEPS = (*_STEP_START_FUNCTIONS, "auto")
_MAX_AUTO_DAYS, _MAX_AUTO_WEEKS = 120, 104
_WEIGHT_EPSILON = 1e-6
"""Weights up to this are rounding residue from articles that were retagged."""


class _CoverageRow(NamedTuple):
    """A row of `coverage`, for a day or a month."""

    first_day: int
    entries: bytes


def format_day(day: int) -> str:
    """Format a number of days since the epoch as an ISO 8601 date."""
    return schema.format_iso_time(day * schema.SECONDS_PER_DAY)[:10]


def find_covered_period(selection: Selection) -> Period | None:
    """Return the period from the first to the last selected day with tagged articles, or None."""
    range_sql = _build_range_sql(selection, schema.DAY_UNIT, *selection.period.day_range)
    bounds_sql = f"SELECT (SELECT min(key) {range_sql}), (SELECT max(key) {range_sql})"
    keys = selection.execute(bounds_sql).fetchone()
    origin = _compute_key(selection, schema.DAY_UNIT, 0)
    if keys[0] is None:
        return None
    first_day, last_day = (key - origin for key in keys)
    return Period(first_day * schema.SECONDS_PER_DAY, (last_day + 1) * schema.SECONDS_PER_DAY - 1)


def _compute_key(selection: Selection, unit: int, day: int) -> int:
    return int(schema.compute_coverage_key(selection.outlet_key, unit, day))


def _build_range_sql(selection: Selection, unit: int, first_day: int, last_day: int) -> str:
    """Build the FROM and WHERE clauses for a range of `coverage` rows."""
    low, high = _compute_key(selection, unit, first_day), _compute_key(selection, unit, last_day)
    return f"FROM coverage WHERE key BETWEEN {low} AND {high}"


def _iter_coverage_rows(
    selection: Selection, day_ranges: Iterable[tuple[int, int, int]]
) -> Iterator[_CoverageRow]:
    """Yield the selected entries of each day or month in the (unit, first, last) `day_ranges`."""
    for unit, first_day, last_day in day_ranges:
        range_sql = _build_range_sql(selection, unit, first_day, last_day)
        origin = _compute_key(selection, unit, 0)
        rows = selection.execute(f"SELECT key - {origin}, entries {range_sql} ORDER BY key")
        for day, entries in rows:
            if selection.topic is not None:
                entries = entries[: _ENTRY.size] + _find_topic_entry(selection.topic, entries)
            yield _CoverageRow(day, entries)


def _find_topic_entry(topic: int, entries: bytes) -> bytes:
    """Return the packed entry of `topic`, or empty bytes if it has none."""
    topics = memoryview(entries).cast("i")[:: _ENTRY.size // 4]
    index = bisect.bisect_left(topics, topic, lo=1)
    is_present = index < len(topics) and topics[index] == topic
    return entries[index * _ENTRY.size : (index + 1) * _ENTRY.size] if is_present else b""


def _aggregate_shares(coverage_rows: Iterable[_CoverageRow]) -> dict[int, Row]:
    articles: dict[int, int] = collections.defaultdict(int)
    weights: dict[int, float] = collections.defaultdict(float)
    for topic, count, weight in _ENTRY.iter_unpack(b"".join(row.entries for row in coverage_rows)):
        articles[topic] += count
        weights[topic] += weight
    total = weights.pop(schema.ALL_TOPICS, 0)
    return {
        topic: {"share": round(weight / total, 6), "articles": articles[topic]}
        for topic, weight in sorted(weights.items())
        if weight > _WEIGHT_EPSILON
    }


def query_shares(selection: Selection) -> dict[int, Row]:
    """Return each topic's `share` of the period, and the number of `articles` that it leads."""
    return _aggregate_shares(_iter_coverage_rows(selection, selection.period.split_ranges()))


def _choose_step(day_count: int) -> str:
    if day_count <= _MAX_AUTO_DAYS:
        return "day"
    return "week" if day_count <= 7 * _MAX_AUTO_WEEKS else "month"


def query_timeline(selection: Selection, step: str) -> list[Row]:
    """Return each topic's share of each day, week or month, under its label in that month."""
    if step not in _STEPS:
        raise NidStreamError(f"step must be one of {', '.join(_STEPS)}, not {step!r}")
    if not (period := find_covered_period(selection)):
        return []
    first_day, last_day = period.day_range
    if step == "auto":
        step = _choose_step(last_day - first_day + 1)
    day_ranges = (
        period.split_ranges() if step == "month" else [(schema.DAY_UNIT, first_day, last_day)]
    )
    rows = _iter_coverage_rows(selection, day_ranges)
    get_step_start = _STEP_START_FUNCTIONS[step]
    visibility_sql = selection.build_visibility_condition("topic")
    topic_rows = selection.execute(f"SELECT topic FROM topics WHERE {visibility_sql}")
    visible_topics = {topic for (topic,) in topic_rows}
    build_label = functools.cache(PeriodLabeler(selection).build_label)
    timeline = []
    for start, group in itertools.groupby(rows, lambda row: get_step_start(row.first_day)):
        coverage_rows, time = list(group), format_day(start)
        month = _clip_month(coverage_rows[-1].first_day, selection.period)
        timeline += [
            {"time": time, "topic": topic, "label": label, **shares}
            for topic, shares in _aggregate_shares(coverage_rows).items()
            if topic in visible_topics and (label := build_label(topic, month)) is not None
        ]
    return timeline


def _clip_month(day: int, period: Period) -> Period:
    """Return the part of `period` that is in the calendar month of `day`."""
    first_day = schema.get_month_start(day)
    end_day = schema.get_month_start(first_day + 31)
    return Period(
        max(first_day * schema.SECONDS_PER_DAY, period.start),
        min(end_day * schema.SECONDS_PER_DAY - 1, period.stop),
    )


def query_outlets(selection: Selection, limit: Any) -> list[Row]:
    """Return the outlets of a period, by their number of tagged articles."""
    counts: collections.Counter[int] = collections.Counter()
    for unit, *days in selection.period.split_ranges():
        rows = selection.execute(
            f"SELECT key >> {schema.OUTLET_SHIFT}, sum(articles) FROM coverage INDEXED BY"
            f" coverage_by_period WHERE {schema.COVERAGE_PERIOD} BETWEEN ? AND ? GROUP BY 1",
            *(schema.compute_coverage_key(schema.ALL_OUTLETS, unit, day) for day in days),
        )
        counts.update(dict(rows))
    del counts[schema.ALL_OUTLETS]
    max_count = parse_limit(limit)
    name_sql = "SELECT name FROM outlets WHERE outlet = ?"
    return [
        {"outlet": selection.execute(name_sql, outlet).fetchone()[0], "articles": count}
        for outlet, count in counts.most_common(max_count if max_count > 0 else None)
    ]
