"""The filters of a query, and the SQL that selects the matching articles."""

import dataclasses
import functools
import sqlite3
from collections.abc import Sequence
from typing import Any

from nid_stream.archive import full_text, schema
from nid_stream.archive.queries.period import Period
from nid_stream.errors import NidStreamError

Row = dict[str, Any]

SEARCH_SAMPLE_SIZE = 3000
"""A search ranks stories and topics by this many of the newest matching articles."""


@dataclasses.dataclass
class Selection:
    """The filters that all queries share, on one consistent view of the archive."""

    database: sqlite3.Connection
    query: str | None = None
    since: Any = None
    until: Any = None
    topic: int | None = None
    story: int | None = None
    outlet: str | None = None
    hidden: bool = False
    keys: Sequence[int] | None = None
    with_labels: bool = True
    """If false, topics have their stored labels, which saves sampling the period's articles."""

    def __post_init__(self) -> None:
        self.period = Period.from_bounds(self.since, self.until)
        self.query = (self.query or "").strip() or None
        self.topic = parse_integer(self.topic, "topic")
        self.story = parse_integer(self.story, "story")

    def execute(self, statement: str, *parameters: Any) -> sqlite3.Cursor:
        """Execute `statement`. Only integers may be interpolated; pass the rest as parameters."""
        return self.database.execute(statement, parameters)

    @functools.cached_property
    def excluded_topics(self) -> frozenset[int]:
        """The ids of the hidden topics, or an empty set if `hidden` is true."""
        if self.hidden:
            return frozenset()
        return frozenset(
            topic for (topic,) in self.execute("SELECT topic FROM topics WHERE is_hidden")
        )

    def build_visibility_condition(self, column: str) -> str:
        """Build an SQL condition that `column` is null or not in `excluded_topics`."""
        if not self.excluded_topics:
            return "1"
        return f"({column} IN ({','.join(map(str, self.excluded_topics))})) IS NOT 1"

    @functools.cached_property
    def resolved_story(self) -> int | None:
        """The id of `story` after following all merges."""
        story = self.story
        successor_sql = "SELECT successor FROM stories WHERE story = ?"
        while row := self.execute(successor_sql, story).fetchone():
            if row[0] is None:
                break
            story = row[0]
        return story

    @functools.cached_property
    def retention_start(self) -> int:
        """The time from which no article has been dropped."""
        if not schema.get_metadata(self.database, "keeps_articles"):
            return schema.MAX_TIMESTAMP
        last_dropped_key = schema.get_metadata(self.database, "dropped_until", None)
        if last_dropped_key is None:
            return schema.MIN_TIMESTAMP
        return int(last_dropped_key >> schema.SERIAL_BITS) + 1

    @functools.cached_property
    def has_dropped_articles_table(self) -> bool:
        """Whether `dropped_articles` exists. A run adds it to an archive of release 0.2.0."""
        return bool(schema.get_column_names(self.database, "dropped_articles"))

    @property
    def outlet_key(self) -> int:
        """The key of `outlet`, or -1 (no match) if its name has no letter or digit."""
        return (schema.compute_outlet_key(self.outlet) or -1) if self.outlet else schema.ALL_OUTLETS

    def build_article_sql(
        self,
        columns: str,
        oldest_first: bool = False,
        after: int | None = None,
        extra_condition: str = "1",
    ) -> tuple[str, list[Any]]:
        """Build the SQL and parameters that select `columns` of the articles in time order.

        The table's alias is `a`. Results start after the key `after`, if it is not None.
        """
        low, high = self.period.key_range
        if after is not None:
            low, high = (max(low, after + 1), high) if oldest_first else (low, min(high, after - 1))
        story_topic_sql = "(SELECT topic FROM stories WHERE story = a.story)"
        conditions = [
            extra_condition,
            self.build_visibility_condition("a.topic"),
            self.build_visibility_condition(story_topic_sql),
        ]
        source = "articles a"
        if self.keys is not None:
            conditions.append(f"a.key IN ({','.join(str(int(key)) for key in self.keys)})")
        for column, value in (("topic", self.topic), ("story", self.resolved_story)):
            if value is not None:
                conditions.append(f"a.{column} = {value}")
                source = f"articles a INDEXED BY articles_by_{column}"
                # Narrow the key range, so that a search reads less of each posting list.
                filter_sql = f"FROM articles WHERE {column} = {value}"
                min_key, max_key = self.execute(
                    f"SELECT (SELECT min(key) {filter_sql}), (SELECT max(key) {filter_sql})"
                ).fetchone()
                low, high = (1, 0) if min_key is None else (max(low, min_key), min(high, max_key))
        match_expressions = [full_text.build_match_expression(self.query)] if self.query else []
        key_column = "a.key"
        if self.outlet and self.story is None:
            match_expressions.append(f'"{schema.format_outlet_token(self.outlet_key)}"')
        if self.outlet:
            conditions.append(f"a.outlet = {self.outlet_key}")
        if match_expressions:
            source = "text_search(?) s CROSS JOIN articles a NOT INDEXED ON a.key = s.rowid"
            key_column = "s.rowid"
        return (
            f"SELECT {columns} FROM {source} WHERE {key_column} BETWEEN ? AND ?"
            f" AND {' AND '.join(conditions)}"
            f" ORDER BY {key_column} {'ASC' if oldest_first else 'DESC'}",
            [" AND ".join(match_expressions)] * bool(match_expressions) + [low, high],
        )

    def group_sample(self, column: str) -> dict[int | None, tuple[int, int]]:
        """Group the newest `SEARCH_SAMPLE_SIZE` articles by `column` into (count, max key)."""
        statement, parameters = self.build_article_sql(f"a.{column} AS value, a.key")
        sample_sql = f"{statement} LIMIT {SEARCH_SAMPLE_SIZE}"
        group_sql = f"SELECT value, count(*), max(key) FROM ({sample_sql}) GROUP BY 1"
        return {value: (count, key) for value, count, key in self.execute(group_sql, *parameters)}

    def find_hidden_prefixes(self, story: int | None) -> set[str]:
        """Return the headline prefixes of the articles of `story` in `excluded_topics`."""
        if not self.excluded_topics:
            return set()
        rows = self.execute(
            "SELECT coalesce(title, lead) FROM articles INDEXED BY articles_by_story"
            " CROSS JOIN texts USING (key)"
            f" WHERE story = ? AND NOT {self.build_visibility_condition('topic')}",
            story,
        )
        return {get_headline_prefix(text) for (text,) in rows}

    def get_headline(self, key: int) -> str:
        """Return an article's title, or else its lead."""
        (text,) = self.execute(
            "SELECT coalesce(title, lead) FROM texts WHERE key = ?", key
        ).fetchone()
        return collapse_whitespace(text) or ""


def collapse_whitespace(text: str | None) -> str | None:
    """Replace each run of whitespace with one space. Return None for blank text."""
    return " ".join((text or "").split()) or None


def get_headline_prefix(headline: str | None) -> str:
    """Return a prefix that identifies a headline, however it has been truncated."""
    return (collapse_whitespace(headline) or "")[:100]


def parse_integer(value: Any, name: str) -> int | None:
    """Convert the parameter `name` to an integer that is safe to interpolate into SQL."""
    if value is None:
        return None
    try:
        integer = int(value)
        if (isinstance(value, str) or integer == value) and abs(integer) < 2**63 - 1:
            return integer
    except TypeError, ValueError, OverflowError:
        pass
    raise NidStreamError(f"{name} must be a whole number, not {value!r}")


def parse_limit(limit: Any) -> int:
    """Validate `limit` and convert it for SQLite: 0 and None become -1, which means no limit."""
    count = parse_integer(limit, "limit") or 0
    if count < 0:
        raise NidStreamError(f"limit must be 0 or more, not {count}")
    return count or -1
