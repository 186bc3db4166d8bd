"""Query events, and the published history of topic shares."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from nid_stream.archive import full_text
from nid_stream.archive.queries import stories
from nid_stream.archive.queries.selection import (
    Row,
    Selection,
    get_headline_prefix,
    parse_integer,
    parse_limit,
)
from nid_stream.errors import NidStreamError

COLUMNS = (
    *("kind", "time", "topic", "story", "other", "label", "headline", "link", "articles"),
    *("outlets", "headlines", "documents", "version", "published"),
)

_ABOUT_CONDITIONS = {
    None: "1",
    "topics": "story IS NULL AND +kind != 'matched'",
    "stories": "+story NOTNULL",
}
_MERGED_STORIES_SQL = """
WITH RECURSIVE parts(part) AS (
    VALUES ({}) UNION SELECT story FROM parts JOIN stories ON successor = part)
SELECT part FROM parts
"""
"""Selects a story and all the stories that have merged into it, recursively."""


def query_event_numbers(
    selection: Selection,
    kind: str | Iterable[str] | None,
    about: str | None,
    after_version: Any,
    limit: Any,
) -> list[int]:
    """Return the row numbers of the last `limit` of the selected events, oldest first."""
    if about not in _ABOUT_CONDITIONS:
        raise NidStreamError(f"about must be 'topics' or 'stories', not {about!r}")
    conditions = [_ABOUT_CONDITIONS[about], selection.build_visibility_condition("topic")]
    parameters: list[Any] = [kind] if isinstance(kind, str) else list(kind or ())
    if parameters:
        conditions.append(f"kind IN ({','.join('?' * len(parameters))})")
    if selection.excluded_topics:
        related_topic_sql = (
            "iif(story ISNULL, other, (SELECT topic FROM stories WHERE story = s.story))"
        )
        conditions.append(selection.build_visibility_condition(related_topic_sql))
    if selection.topic is not None:
        conditions.append(f"topic = {selection.topic}")
    if selection.story is not None:
        conditions.append(f"story IN ({_MERGED_STORIES_SQL.format(selection.resolved_story)})")
    if selection.query or selection.outlet:
        match_condition, match_parameters = stories.build_match_condition(
            selection, selection.group_sample("story")
        )
        if selection.query and not selection.outlet:
            match_condition += " OR story ISNULL AND topic IN (SELECT rowid FROM topic_search(?))"
            match_parameters.append(full_text.build_match_expression(selection.query))
        conditions.append(f"({match_condition})")
        parameters += match_parameters
    if selection.since or selection.until:
        conditions.append("seconds BETWEEN {} AND {}".format(*selection.period))
    order = "seconds DESC, number DESC"
    if after_version is not None:
        conditions.append(f"version > {parse_integer(after_version, 'after_version')}")
        order = "version DESC, number DESC"
    rows = selection.execute(
        f"SELECT number FROM events s WHERE {' AND '.join(conditions)}"
        f" ORDER BY {order} LIMIT {parse_limit(limit)}",
        *parameters,
    )
    return [number for (number,) in rows][::-1]


def query_last_event_version(selection: Selection) -> int:
    """Return the highest version of any event, or 0."""
    ((version,),) = selection.execute("SELECT coalesce(max(version), 0) FROM events")
    return int(version)


def query_events(selection: Selection, numbers: Sequence[int]) -> list[Row]:
    """Return the events with the row `numbers`, in that order, except those since deleted."""
    rows = selection.execute(
        "SELECT body FROM json_each(?) AS n CROSS JOIN events ON number = n.value ORDER BY n.key",
        orjson.dumps(numbers).decode(),
    )
    return [_redact_hidden_headlines(selection, orjson.loads(body)) for (body,) in rows]


def query_match_times(
    database: sqlite3.Connection, max_age_seconds: float, story: int, start: int, stop: int
) -> list[tuple[str, int, bool]]:
    """Return the matches of `story` from timestamp `start` to `stop` that are not repeats.

    A row has a watch, its last timestamp in one hour, and whether that match was published within
    `max_age_seconds`.
    """
    return database.execute(
        "SELECT json_extract(body, '$.watch') AS watch, max(seconds),"
        " strftime('%s', json_extract(body, '$.published')) - seconds <= ? AS was_recent"
        " FROM events INDEXED BY events_by_story"
        f" WHERE story IN ({_MERGED_STORIES_SQL.format(story)}) AND seconds BETWEEN ? AND ?"
        " AND kind = 'matched' AND NOT json_extract(body, '$.repeat')"
        " GROUP BY watch, seconds / 3600, was_recent",
        [max_age_seconds, start, stop],
    ).fetchall()


def _redact_hidden_headlines(selection: Selection, event: Row) -> Row:
    story = event.get("story")
    if story is None or not (hidden_prefixes := selection.find_hidden_prefixes(story)):
        return event
    event["headlines"] = [
        headline
        for headline in event["headlines"]
        if get_headline_prefix(headline["title"]) not in hidden_prefixes
    ]
    if get_headline_prefix(event["headline"]) in hidden_prefixes:
        event.update(headline=event["label"], link=None)
    return event


def query_history_points(selection: Selection, max_points: int | None) -> list[int]:
    """Return the document counts of at most `max_points` history points.

    The points are evenly spaced and include the last one.
    """
    range_condition = "1"
    if selection.topic is not None:
        range_condition = (
            f"documents BETWEEN (SELECT first_moment FROM topics WHERE topic = {selection.topic})"
            f" AND (SELECT last_moment FROM topics WHERE topic = {selection.topic})"
        )
    points_sql = (
        f"SELECT documents FROM history INDEXED BY moments WHERE {range_condition} ORDER BY 1"
    )
    points = [count for (count,) in selection.execute(points_sql)]
    if max_points is not None and len(points) > max_points:
        last_index, interval_count = len(points) - 1, max(max_points - 1, 1)
        points = [
            points[last_index - last_index * steps_from_end // interval_count]
            for steps_from_end in range(max_points)
        ]
    return points


def query_history(selection: Selection, points: list[int]) -> list[Row]:
    """Return a row per topic at each of `points`, which are document counts."""
    rows = selection.execute(
        "SELECT version, published, documents, time, topics FROM history"
        f" WHERE documents IN (SELECT value FROM json_each('{points}')) ORDER BY documents"
    )
    column_names = ("version", "published", "documents", "time", "topic", "label", "share")
    return [
        dict(zip(column_names, (*point_fields, *entry), strict=True))
        for *point_fields, topics in rows
        for entry in orjson.loads(topics)
        if selection.topic in (None, entry[0]) and entry[0] not in selection.excluded_topics
    ]
