"""The archive's tables, and the keys of articles and outlets.

An article's key is its time in seconds, followed by the low bits of its serial number. Every table
and index of articles, including the full-text index, is therefore in time order: a period is a key
range, and the newest matches are found without sorting.

A `generation` column identifies the first checkpoint that covers the row's current values. When a
row of an earlier generation is updated, a trigger saves its old values, so that the archive can be
rolled back to a checkpoint after a crash.
"""

import datetime
import functools
import sqlite3
import struct
from typing import Any

import xxhash

from nid_stream.archive.full_text import fold_text

ARCHIVE_FILENAME = "archive.sqlite"
VERSION = 1

SERIAL_BITS = 29
MIN_TIMESTAMP, MAX_TIMESTAMP = -(2 ** (63 - SERIAL_BITS)), 2 ** (63 - SERIAL_BITS) - 1
"""The range of a key's time, in seconds since the epoch: the years 1425 to 2514."""
SECONDS_PER_DAY = 86_400
SHARE_SCALE = 2**16 - 1
ALL_OUTLETS, ALL_TOPICS = 0, -1
"""In `coverage`, the outlet of the rows and the topic of the entries that hold totals."""
DAY_UNIT, MONTH_UNIT = 0, 1
"""The units of `coverage`."""
COVERAGE_ENTRY = struct.Struct("<iid")
"""A topic, the number of articles that it leads, and its total share of all articles."""
OUTLET_SHIFT = 20
"""The number of low bits of a `coverage` key that hold the unit and the day."""
COVERAGE_PERIOD = f"key & {2**OUTLET_SHIFT - 1}"

_MAX_OUTLET_KEY = 2 ** (63 - OUTLET_SHIFT) - 1
_EPOCH = datetime.datetime(1970, 1, 1)
TOKENIZER = "tokenize=\"unicode61 remove_diacritics 2 categories 'L* N* M*'\""

DROPPED_ARTICLES_SQL = """
CREATE TABLE dropped_articles(
    story INTEGER, key INTEGER, outlet, generation, PRIMARY KEY(story, key)) WITHOUT ROWID;
"""

_SCHEMA_SQL = f"""{DROPPED_ARTICLES_SQL}
CREATE TABLE facts(name TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE texts(
    key INTEGER PRIMARY KEY, generation, is_dated, outlet, id, title, lead, link);
CREATE VIRTUAL TABLE text_search USING fts5(words, content='', columnsize=0, {TOKENIZER});
-- 'hashsize', which only SQLite's source describes, is the maximum bytes buffered per segment.
INSERT INTO text_search(text_search, rank)
    VALUES ('automerge', 8), ('crisismerge', 24), ('hashsize', {2**23});

-- `shares` holds the leading topics, as pairs of a 32-bit id and a 16-bit fraction.
CREATE TABLE articles(
    key INTEGER PRIMARY KEY, generation, outlet, story INTEGER, is_duplicate, topic INTEGER,
    shares);
CREATE INDEX articles_by_story ON articles(story, outlet);
CREATE INDEX articles_by_topic ON articles(topic);

CREATE TABLE outlets(outlet INTEGER PRIMARY KEY, name);

-- A story of one article has no row. One that has merged has only its `successor`.
CREATE TABLE stories(
    story INTEGER PRIMARY KEY, generation, successor INTEGER, articles INTEGER, outlets,
    start INTEGER, stop INTEGER, is_dated, topic INTEGER, is_announced, label, headline, link);
CREATE INDEX stories_by_size ON stories(articles, stop, start, topic) WHERE successor IS NULL;
CREATE INDEX stories_by_successor ON stories(successor) WHERE successor NOTNULL;
CREATE VIRTUAL TABLE story_search USING fts5(words, columnsize=0, {TOKENIZER});

CREATE TABLE topics(
    topic INTEGER PRIMARY KEY, label, words, name, is_hidden DEFAULT 0, born, ended,
    is_current, successor, first_moment, last_moment);
CREATE VIRTUAL TABLE topic_search USING fts5(words, columnsize=0, {TOKENIZER});
CREATE TABLE labels(topic INTEGER, day INTEGER, label, PRIMARY KEY(topic, day)) WITHOUT ROWID;

-- An outlet's day or month, keyed by `compute_coverage_key`, with COVERAGE_ENTRYs in topic order.
CREATE TABLE coverage(key INTEGER PRIMARY KEY, generation, articles, entries);
CREATE INDEX coverage_by_period ON coverage({COVERAGE_PERIOD}, articles);

CREATE TABLE history(documents INTEGER PRIMARY KEY, time, version, published, topics);
CREATE INDEX moments ON history(documents);
CREATE TABLE events(
    number INTEGER PRIMARY KEY, seconds INTEGER, version INTEGER, kind, topic INTEGER,
    story INTEGER, other INTEGER, body);
CREATE INDEX events_by_time ON events(seconds);
CREATE INDEX events_by_version ON events(version);
CREATE INDEX events_by_kind ON events(kind, seconds);
CREATE INDEX events_by_topic ON events(topic, seconds);
CREATE INDEX events_by_story ON events(story, seconds);

-- Hashes of each record's title and text, and of its other fields. They outlive the article.
CREATE TABLE digests(
    content INTEGER, identity INTEGER, number, PRIMARY KEY(content, identity)) WITHOUT ROWID;
"""

VERSIONED_TABLES = ("articles", "stories", "coverage")
"""Tables whose old rows are saved in NAME_before, with the generation that replaced them."""


def create_tables(database: sqlite3.Connection) -> None:
    """Create the tables and triggers of an empty database in one transaction."""
    database.executescript(f"BEGIN; {_SCHEMA_SQL}")
    for table in VERSIONED_TABLES:
        columns = get_column_names(database, table)
        old_values = ", ".join(f"old.{column}" for column in columns)
        database.execute(f"CREATE TABLE {table}_before({', '.join(columns)}, replaced)")
        database.execute(
            f"CREATE TRIGGER keep_{table} BEFORE UPDATE ON {table}"
            " WHEN old.generation < new.generation"
            f" BEGIN INSERT INTO {table}_before VALUES ({old_values}, new.generation); END"
        )
    database.execute(f"PRAGMA user_version = {VERSION}")
    database.execute("COMMIT")


def get_column_names(database: sqlite3.Connection, table: str) -> list[str]:
    """Return the names of a table's columns."""
    return [row[1] for row in database.execute(f"PRAGMA table_info({table})")]


def get_metadata(database: sqlite3.Connection, name: str, default: Any = 0) -> Any:
    """Return the archive-wide value `name` from the `facts` table, or `default`."""
    rows = database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchall()
    return rows[0][0] if rows else default


def set_metadata(database: sqlite3.Connection, name: str, value: Any) -> None:
    """Store the archive-wide value `name` in the `facts` table."""
    # An equal value is not rewritten, so that a run with nothing new changes no file.
    database.execute(
        "INSERT INTO facts VALUES (?1, ?2)"
        " ON CONFLICT(name) DO UPDATE SET value = ?2 WHERE value IS NOT ?2",
        [name, value],
    )


@functools.lru_cache(65_536)
def compute_outlet_key(name: str | None) -> int:
    """Hash an outlet name, ignoring case and accents, to a positive key. Return 0 for none."""
    normalized_name = " ".join(fold_text(name or "", fold_all=True).split())
    if not normalized_name:
        return ALL_OUTLETS
    return 1 + xxhash.xxh3_64_intdigest(normalized_name.encode()) % _MAX_OUTLET_KEY


def compute_coverage_key(outlet: Any, unit: int, day: Any) -> Any:
    """Return the key of an outlet's `day`, or of the month that starts on it. Accepts arrays."""
    return outlet << OUTLET_SHIFT | unit << OUTLET_SHIFT - 1 | day + 2 ** (OUTLET_SHIFT - 2)


def format_outlet_token(outlet: int) -> str:
    """Return the token under which the full-text index lists an outlet's articles."""
    return f"outlet{outlet}"


def parse_iso_time(time: str) -> int:
    """Convert a snapshot's ISO 8601 time to whole seconds since the epoch."""
    return int(datetime.datetime.fromisoformat(time).timestamp())


def format_iso_time(seconds: int) -> str:
    """Format seconds since the epoch as ISO 8601 in UTC."""
    return (_EPOCH + datetime.timedelta(seconds=seconds)).isoformat() + "Z"


def get_month_start(day: int) -> int:
    """Return the first day of the month of `day`. Both are in days since the epoch."""
    return day + 1 - (_EPOCH + datetime.timedelta(day)).day
