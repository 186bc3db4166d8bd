"""Query the largest stories of a period, and the details of one story."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nid_stream.archive import full_text, schema
from nid_stream.archive.queries.selection import (
    SEARCH_SAMPLE_SIZE,
    Row,
    Selection,
    collapse_whitespace,
    get_headline_prefix,
    parse_integer,
    parse_limit,
)

COLUMNS = (
    *("id", "headline", "label", "link", "articles", "outlets", "total_articles"),
    *("first", "last", "topic", "announced", "matched"),
)

_MIN_MATCH_FRACTION = 0.1
"""The fraction of a story's articles that must match, if its headline and label do not."""
_SECONDS_PER_HOUR, _MAX_HOURLY_SPAN_SECONDS = 3600, 3 * schema.SECONDS_PER_DAY

# `dropped_articles` is not updated by merges, so this includes the stories that merged into ?1.
_SELECT_DROPPED_SQL = """
SELECT key, outlet FROM dropped_articles WHERE story IN (
    WITH RECURSIVE merged(id) AS (
        VALUES (?1) UNION SELECT story FROM merged CROSS JOIN stories ON successor = id)
    SELECT id FROM merged)
"""


def rank_stories(selection: Selection, limit: Any, offset: Any) -> list[tuple[int, Row]]:
    """Return the selected stories, by their number of articles in the period.

    Each is an id, and the columns that depend on the filters. Pass them to `build_story_rows`.
    """
    start = max(parse_integer(offset, "offset") or 0, 0)
    stop = None if parse_limit(limit) < 0 else start + parse_limit(limit)
    sample = selection.group_sample("story") if selection.query or selection.outlet else {}
    largest_stories = _find_largest_stories(selection, sample, stop)
    all_stories = itertools.chain(largest_stories, _iter_single_article_stories(selection))
    ranked_stories = list(itertools.islice(all_stories, start, stop))
    if selection.query:
        for index, (story, columns) in enumerate(ranked_stories):
            if story in sample:
                headline = selection.get_headline(sample[story][1])
                ranked_stories[index] = story, columns | {"matched": headline}
    return ranked_stories


def build_story_rows(selection: Selection, ranked_stories: Sequence[tuple[int, Row]]) -> list[Row]:
    """Return the rows of `ranked_stories`, except those merged or deleted since the ranking."""
    id_list = ",".join(str(story) for story, _ in ranked_stories)
    merged_sql = f"SELECT story FROM stories WHERE story IN ({id_list}) AND +successor NOTNULL"
    merged_ids = {story for (story,) in selection.execute(merged_sql)}
    return [
        row | {"matched": row["headline"] if selection.query else None} | columns
        for story, columns in ranked_stories
        if story not in merged_ids and (row := _build_story_row(selection, story))
    ]


def query_story_sizes(selection: Selection, stories: Iterable[int]) -> dict[int, int]:
    """Return the article count of each of `stories` that has a row in the `stories` table."""
    id_list = ",".join(str(int(story)) for story in stories)
    statement = (
        f"SELECT story, articles FROM stories WHERE story IN ({id_list}) AND articles NOTNULL"
    )
    return dict(selection.execute(statement))


def build_match_condition(
    selection: Selection, sample: dict[int | None, tuple[int, int]]
) -> tuple[str, list]:
    """Build the SQL condition and parameters that filter `story` by query and outlet.

    `sample` is the result of `selection.group_sample("story")`. If few stories match, the condition
    lists their ids, so that SQLite drives the query from that list.
    """
    conditions, parameters = ["1"], []
    sample_id_list = ",".join(str(story) for story in sample if story is not None)
    if selection.query:
        search_sql = "SELECT rowid FROM story_search(?)"
        parameters.append(full_text.build_match_expression(selection.query))
        (count,) = selection.execute(
            f"SELECT count(*) FROM ({search_sql} LIMIT {SEARCH_SAMPLE_SIZE})", *parameters
        ).fetchone()
        sizes = selection.execute(
            f"SELECT story, articles FROM stories WHERE story IN ({sample_id_list})"
        )
        matching_ids = [
            story for story, size in sizes if sample[story][0] >= _MIN_MATCH_FRACTION * (size or 0)
        ]
        candidates_sql = f"{search_sql} UNION ALL SELECT value FROM json_each('{matching_ids}')"
        conditions.append(f"{'+' * (count == SEARCH_SAMPLE_SIZE)}story IN ({candidates_sql})")
    if selection.outlet:
        if not selection.query and sum(count for count, _ in sample.values()) < SEARCH_SAMPLE_SIZE:
            conditions.append(f"story IN ({sample_id_list})")
        low, high = selection.period.key_range
        conditions.append(
            "EXISTS(SELECT 1 FROM articles a WHERE a.story = s.story"
            f" AND a.outlet = {selection.outlet_key} AND a.key BETWEEN {low} AND {high})"
        )
    return " AND ".join(conditions), parameters


def _find_largest_stories(
    selection: Selection, sample: dict[int | None, tuple[int, int]], max_count: int | None
) -> list[tuple[int, Row]]:
    """Scan stories by descending total size, until none can enter the top `max_count`."""
    period = selection.period
    match_condition, parameters = build_match_condition(selection, sample)
    for column, value in (("topic", selection.topic), ("story", selection.resolved_story)):
        # Prepended, since SQLite evaluates conditions in order and this one is cheap.
        if value is not None:
            match_condition = f"{column} = {value} AND {match_condition}"
    candidates = selection.execute(
        "SELECT story, articles, start, stop FROM stories s WHERE successor IS NULL"
        f" AND stop >= {period.start} AND start <= {period.stop}"
        f" AND {selection.build_visibility_condition('topic')}"
        f" AND {match_condition} ORDER BY articles DESC, stop DESC",
        *parameters,
    )
    heap: list[tuple[int, int, int, Row]] = []
    for rank, (story, size, start, stop) in enumerate(candidates):
        if len(heap) == max_count and size <= heap[0][0]:
            break
        counts = {"articles": size}
        if start < period.start or stop > period.stop:
            counts = _count_in_period(selection, story, size, start)
        if counts["articles"]:
            push = heapq.heappushpop if len(heap) == max_count else heapq.heappush
            push(heap, (counts["articles"], -rank, story, counts))
    return [(story, counts) for *_, story, counts in sorted(heap, reverse=True)]


def _count_in_period(selection: Selection, story: int, size: int, start: int) -> Row:
    """Count the articles and outlets in the period of a story with `size` articles from `start`."""
    rows_sql = "SELECT key, outlet FROM articles INDEXED BY articles_by_story WHERE story = ?1"
    if selection.has_dropped_articles_table:
        rows_sql += f" UNION ALL {_SELECT_DROPPED_SQL}"
    articles, outlets, recorded_count = selection.execute(
        "SELECT count(*) FILTER (WHERE key BETWEEN ?2 AND ?3),"
        " count(DISTINCT nullif(outlet, 0)) FILTER (WHERE key BETWEEN ?2 AND ?3), count(*)"
        f" FROM ({rows_sql})",
        *(story, *selection.period.key_range),
    ).fetchone()
    if recorded_count < size and max(start, selection.period.start) < selection.retention_start:
        # Release 0.2.0 kept no times of dropped articles, so any of them may be in the period.
        return {"articles": articles + size - recorded_count}
    return {"articles": articles, "outlets": outlets}


def _iter_single_article_stories(selection: Selection) -> Iterator[tuple[int, Row]]:
    """Yield, newest first, the stories that have no row of their own."""
    no_row_condition = "a.story NOTNULL AND NOT EXISTS(SELECT 1 FROM stories WHERE story = a.story)"
    statement, parameters = selection.build_article_sql("a.story", extra_condition=no_row_condition)
    seen_ids = set()
    no_columns: Row = {}  # Shared, since there can be millions of these stories.
    for (story,) in selection.execute(statement, *parameters):
        if story not in seen_ids:
            seen_ids.add(story)
            yield story, no_columns


def _build_story_row(selection: Selection, story: int | None) -> Row:
    """Build a story's result from its row, or else from its articles. Return {} if unknown."""
    row = (
        selection.execute(
            "SELECT coalesce(headline, label), label, link, articles, outlets, start, stop,"
            " is_dated, topic, is_announced FROM stories WHERE story = ?",
            story,
        ).fetchone()
        or selection.execute(
            "SELECT coalesce(title, lead), coalesce(title, lead), link, size, carried,"
            f" first >> {schema.SERIAL_BITS}, last >> {schema.SERIAL_BITS}, is_dated, topic, 0"
            " FROM (SELECT count(*) AS size, count(DISTINCT nullif(outlet, 0)) AS carried,"
            " min(key) AS first, max(key) AS last FROM articles WHERE story = ?)"
            " CROSS JOIN articles ON articles.key = first CROSS JOIN texts USING (key)",
            story,
        ).fetchone()
    )
    if not row:
        return {}
    headline, label, link, size, outlets, start, stop, is_dated, topic, is_announced = row
    if get_headline_prefix(headline) in selection.find_hidden_prefixes(story):
        headline, link = label, None
    times = [schema.format_iso_time(seconds) if is_dated else None for seconds in (start, stop)]
    texts = collapse_whitespace(headline) or "", collapse_whitespace(label) or "", link
    values = story, *texts, size, outlets, size, *times, topic, bool(is_announced), None
    return dict(zip(COLUMNS, values, strict=True))


def query_story_detail(selection: Selection) -> Row | None:
    """Return `selection.resolved_story` with `growth` and `by_outlet`, or None."""
    story = selection.resolved_story
    row = _build_story_row(selection, story)
    if not row or row["topic"] in selection.excluded_topics:
        return None
    articles_sql = f"FROM articles WHERE story = {story}"
    seconds_sql = f"(key >> {schema.SERIAL_BITS})"
    (span,) = selection.execute(
        f"SELECT max({seconds_sql}) - min({seconds_sql}) {articles_sql}"
    ).fetchone()
    step = _SECONDS_PER_HOUR if (span or 0) <= _MAX_HOURLY_SPAN_SECONDS else schema.SECONDS_PER_DAY
    growth = selection.execute(
        f"SELECT {seconds_sql} - ({seconds_sql} % {step} + {step}) % {step}, count(*)"
        f" {articles_sql} GROUP BY 1 ORDER BY 1"
    )
    outlets = selection.execute(
        "SELECT name, size, first FROM (SELECT outlet, count(*) AS size,"
        f" min({seconds_sql}) AS first"
        f" {articles_sql} GROUP BY outlet) JOIN outlets USING (outlet) ORDER BY size DESC, first"
    )
    return row | {
        "growth": [
            {"time": schema.format_iso_time(time), "articles": count} for time, count in growth
        ],
        "by_outlet": [
            {
                "outlet": name,
                "articles": count,
                "first": row["first"] and schema.format_iso_time(first),
            }
            for name, count, first in outlets
        ],
    }
