"""Search the full text of new articles for watches, and build the `matched` events."""

import contextlib
import functools
import itertools
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nid_stream.alerts.repeats import RepeatDetector
from nid_stream.archive import full_text, schema
from nid_stream.archive.database import execute_with_rows, open_for_reading, translate_sqlite_errors
from nid_stream.archive.publications import Json
from nid_stream.archive.queries.articles import query_articles
from nid_stream.archive.queries.selection import Row, Selection
from nid_stream.archive.queries.stories import query_story_detail
from nid_stream.archive.reader import Archive
from nid_stream.records.record import RecordBatch
from nid_stream.state.contents import State
from nid_stream.text.tokens.markup import strip_markup, strip_title_markup

type ArticleMatches = Json
"""One article's matches: `event`, the fields that its events share; `watches`, the names of the
watches; and `repeats`, the names of those for which it is a repeat."""

_ARTICLES_PER_QUERY = 1000


def build_article_matches(
    state_directory: Path,
    watches_by_key: Mapping[int, list[str]],
    state: State,
    max_age_seconds: float,
) -> list[ArticleMatches]:
    """Build an entry for each article key in `watches_by_key`, oldest first."""
    path = state_directory / schema.ARCHIVE_FILENAME
    with translate_sqlite_errors(path):
        if (database := open_for_reading(path)) is None:
            raise FileNotFoundError(f"{path} has been deleted")
        with contextlib.closing(database):
            detector = RepeatDetector(database, time.time(), max_age_seconds)
            backlog_events = itertools.chain.from_iterable(
                map(iter_match_events, state.match_backlog)
            )
            for event in itertools.chain(state.matches, backlog_events):
                if not event["repeat"]:
                    detector.add_matches(event, [event["watch"]])
            entries, document_count = [], state.model.documents["read"]
            for article, story in _iter_articles(database, sorted(watches_by_key)):
                names = watches_by_key[int(article["cursor"])]
                event = _build_shared_fields(article, story) | {"documents": document_count}
                repeats = detector.find_repeats(event, names) if article["duplicate"] else set()
                detector.add_matches(event, [name for name in names if name not in repeats])
                entries.append({"event": event, "watches": names, "repeats": sorted(repeats)})
            return entries


def iter_match_events(entry: ArticleMatches) -> Iterator[Json]:
    """Yield a `matched` event for each watch of `entry`."""
    repeats = set(entry["repeats"])
    for name in entry["watches"]:
        yield {
            "kind": "matched",
            "watch": name,
            "label": name,
            **entry["event"],
            "repeat": name in repeats,
        }


def _iter_articles(database: sqlite3.Connection, keys: Sequence[int]) -> Iterator[tuple[Row, Row]]:
    """Yield the article of each of the ascending `keys`, and its story's row or {}."""

    @functools.lru_cache(_ARTICLES_PER_QUERY)
    def query_story(story: int) -> Row:
        return query_story_detail(Selection(database, story=story, hidden=True)) or {}

    for page_keys in itertools.batched(keys, _ARTICLES_PER_QUERY, strict=False):
        selection = Selection(database, keys=page_keys, hidden=True)
        for article in query_articles(selection, limit=None, oldest_first=True, after=None):
            yield article, {} if article["story"] is None else query_story(article["story"])


def get_story_row(archive: Archive, story: int | None) -> Row:
    """Return the row of `story`, even if it is hidden, or {} if there is none."""
    return {} if story is None else archive.story_row(story, hidden=True) or {}


def _build_shared_fields(article: Row, story: Row) -> Json:
    headline = article["title"] or article["lead"]
    return {
        "story": article["story"],
        "other": None,
        "headline": headline,
        "link": article["link"],
        "outlet": article["outlet"],
        "articles": story.get("articles", 1),
        "outlets": story.get("outlets", int(article["outlet"] is not None)),
        "topic": story.get("topic") if article["topic"] is None else article["topic"],
        "time": article["time"],
        "headlines": [{"title": headline, **{key: article[key] for key in ("id", "link", "time")}}],
    }


def search_full_text(
    queries: Mapping[str, str], keys: Sequence[int], articles: RecordBatch
) -> Iterator[tuple[str, list[int]]]:
    """Yield the name of each query that matches `articles`, and the `keys` of its matches.

    The rules are those of the archive's search.
    """
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            f"CREATE VIRTUAL TABLE new USING fts5(words, content='', {schema.TOKENIZER})"
        )
        contents = map(_build_search_text, articles.texts, articles.titles, strict=True)
        rows = sorted(zip(keys, contents, strict=True))
        execute_with_rows(database, "INSERT INTO new(rowid, words) VALUES {}", rows)
        for name, query in queries.items():
            expression = full_text.build_match_expression(query)
            cursor = database.execute("SELECT rowid FROM new(?)", [expression])
            if matched_keys := [key for (key,) in cursor]:
                yield name, matched_keys


def _build_search_text(text: object, title: str | None) -> str:
    body = strip_markup(text) if isinstance(text, str) else ""
    return full_text.fold_text(f"{strip_title_markup(title or '')}\n{body}")
