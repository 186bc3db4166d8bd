"""Write articles' stories and topics, and the stories themselves."""

import sqlite3
from collections.abc import Sequence

import numpy as np

from nid_stream.archive import schema
from nid_stream.archive.database import encode_json, execute_with_rows
from nid_stream.archive.full_text import fold_text
from nid_stream.archive.writing import tags
from nid_stream.records.record import DUPLICATE
from nid_stream.snapshot.story import Story


def _convert_to_nullable(ids: np.ndarray) -> list[int | None]:
    return [None if value < 0 else value for value in ids.tolist()]


def _build_tag_columns(articles: np.ndarray, generation: int) -> list[list]:
    topics = _convert_to_nullable(tags.get_leading_topics(articles["tags"]))
    shares = tags.pack_tags(articles["tags"])
    return [articles["key"].tolist(), [generation] * len(articles), topics, shares]


def insert_articles(database: sqlite3.Connection, articles: np.ndarray, generation: int) -> None:
    """Add a row for each article."""
    columns = [
        *_build_tag_columns(articles, generation),
        articles["outlet"].tolist(),
        _convert_to_nullable(articles["story"]),
        (articles["outcome"] == DUPLICATE).astype(int).tolist(),
    ]
    execute_with_rows(
        database,
        "INSERT INTO articles(key, generation, topic, shares, outlet, story, is_duplicate)"
        " VALUES {}",
        list(zip(*columns, strict=True)),
    )
    schema.set_metadata(database, "size", schema.get_metadata(database, "size") + len(articles))
    _extend_spans_to_duplicates(database, articles, generation)


def insert_unkept_articles(
    database: sqlite3.Connection, articles: np.ndarray, generation: int
) -> None:
    """Add only the story, key and outlet of each article, in an archive that keeps no articles."""
    execute_with_rows(
        database,
        f"INSERT OR IGNORE INTO dropped_articles SELECT *, {generation} FROM (VALUES {{}})",
        articles[articles["story"] >= 0][["story", "key", "outlet"]].tolist(),
    )
    _extend_spans_to_duplicates(database, articles, generation)


def _extend_spans_to_duplicates(
    database: sqlite3.Connection, articles: np.ndarray, generation: int
) -> None:
    stories = np.unique(articles["story"][articles["outcome"] == DUPLICATE])
    _extend_story_spans(database, stories.tolist(), generation)


def _extend_story_spans(database: sqlite3.Connection, stories: list[int], generation: int) -> None:
    """Extend `start` and `stop` to all articles of `stories`, as period queries require.

    The model's span of a story omits late copies. Merges do not update `dropped_articles`, so
    the stories that merged into `stories` are included.
    """
    if not stories:
        return
    keys_sql = " UNION ALL ".join(
        f"SELECT id, key FROM members CROSS JOIN {table} ON story = member"
        for table in ("articles", "dropped_articles")
    )
    database.execute(
        "UPDATE stories SET generation = ?1, start = min(start, first), stop = max(stop, last)"
        " FROM (WITH RECURSIVE members(id, member) AS (SELECT value, value FROM json_each(?2)"
        " UNION SELECT id, story FROM members CROSS JOIN stories ON successor = member)"
        f" SELECT id, min(key) >> {schema.SERIAL_BITS} AS first,"
        f" max(key) >> {schema.SERIAL_BITS} AS last FROM ({keys_sql}) GROUP BY id)"
        " WHERE story = id AND (first < start OR last > stop)",
        [generation, encode_json(stories)],
    )


def retag_articles(database: sqlite3.Connection, articles: np.ndarray, generation: int) -> None:
    """Update the tags of `articles`, skipping those that have been deleted."""
    execute_with_rows(
        database,
        "UPDATE articles SET generation = column2, topic = column3, shares = column4"
        " FROM (VALUES {}) WHERE key = column1",
        list(zip(*_build_tag_columns(articles, generation), strict=True)),
    )


def retag_stories(database: sqlite3.Connection, topics: tuple[int, ...], generation: int) -> None:
    """Set the topic of each story outside `topics` to its articles' most common leading topic."""
    database.execute(
        "UPDATE stories SET generation = ?, topic = coalesce((SELECT topic FROM articles"
        " WHERE story = stories.story AND +topic NOTNULL GROUP BY +topic ORDER BY count(*) DESC),"
        f" topic) WHERE successor ISNULL AND (topic IN ({','.join(map(str, topics))})) IS NOT 1",
        [generation],
    )


def merge_stories(
    database: sqlite3.Connection, merges: Sequence[tuple[int, int]], generation: int
) -> None:
    """Reassign articles by `merges`: (story, successor) pairs in chronological order."""
    final_successors: dict[int, int] = {}
    for story, successor in reversed(merges):
        final_successors[story] = final_successors.get(successor, successor)
    rows = [(story, generation, successor) for story, successor in final_successors.items()]
    execute_with_rows(
        database,
        "UPDATE articles SET generation = column2, story = column3"
        " FROM (VALUES {}) WHERE story = column1",
        rows,
    )
    execute_with_rows(
        database,
        "INSERT INTO stories(story, generation, successor) VALUES {} ON CONFLICT(story) DO UPDATE"
        " SET generation = excluded.generation, successor = excluded.successor,"
        " label = NULL, headline = NULL, link = NULL",
        rows,
    )
    _extend_story_spans(database, list(final_successors.values()), generation)


def upsert_stories(
    database: sqlite3.Connection,
    stories: Sequence[Story],
    generation: int,
    now: int,
    pinned_topics: tuple[int, ...],
) -> None:
    """Insert or update `stories`. Missing times default to `now`, in seconds since the epoch.

    A story whose stored topic is in `pinned_topics` keeps that topic.
    """
    keeps_text = schema.get_metadata(database, "keeps_articles")
    rows, search_rows = [], []
    for story in sorted(stories, key=lambda story: story.id):
        label = story.label
        headline, link = (story.headline, story.link) if keeps_text else (None, None)
        span = [schema.parse_iso_time(time) if time else now for time in (story.first, story.last)]
        counts = story.articles, story.outlets, *span, int(story.first is not None)
        rows.append(
            (story.id, generation, *counts, story.topic, story.announced, label, headline, link)
        )
        search_rows.append((story.id, fold_text(f"{label} {headline or ''}")))
    columns = [name for name in schema.get_column_names(database, "stories") if name != "successor"]
    assignments = {name: f"excluded.{name}" for name in columns[1:]} | {
        "start": "iif(excluded.is_dated, excluded.start, start)",
        "topic": f"iif(topic IN ({','.join(map(str, pinned_topics))}), topic, excluded.topic)",
    }
    execute_with_rows(
        database,
        f"INSERT INTO stories({', '.join(columns)}) VALUES {{}} ON CONFLICT(story) DO UPDATE"
        f" SET {', '.join(f'{name} = {value}' for name, value in assignments.items())}",
        rows,
    )
    execute_with_rows(database, "REPLACE INTO story_search(rowid, words) VALUES {}", search_rows)
    _extend_story_spans(database, [story.id for story in stories], generation)
