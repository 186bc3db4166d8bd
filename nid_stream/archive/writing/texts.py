"""Store, index and delete the text fields of articles."""

import sqlite3
from typing import Any

from nid_stream.archive import schema
from nid_stream.archive.database import execute_with_rows
from nid_stream.archive.full_text import fold_text
from nid_stream.records.record import RecordBatch
from nid_stream.text.tokens.markup import strip_markup

MAX_LEAD_BYTES, MAX_TITLE_BYTES = 360, 400
MAX_FIELD_LENGTH = 2000
"""The maximum number of characters in an id, a link or an outlet name."""
_MAX_MARKUP_LENGTH = 8000
_INDEX_BATCH_SIZE, _DELETE_BATCH_SIZE = 6000, 10_000

Columns = list[list[Any]]


def find_articles(batch: RecordBatch) -> list[bool]:
    """Return, for each record, whether it has a title or text for the archive to keep."""
    return [bool(text or title) for text, title in zip(batch.texts, batch.titles, strict=True)]


def build_excerpts(batch: RecordBatch) -> Columns:
    """Return the columns that the archive keeps of `batch`: id, title, lead and link."""
    return [
        [record_id and record_id[:MAX_FIELD_LENGTH] for record_id in batch.ids],
        [_truncate_text(title, MAX_TITLE_BYTES) if title else None for title in batch.titles],
        [
            _truncate_text(text, MAX_LEAD_BYTES) if isinstance(text, str) else None
            for text in batch.texts
        ],
        [link if link and len(link) <= MAX_FIELD_LENGTH else None for link in batch.links],
    ]


def _truncate_text(text: str, max_bytes: int) -> str:
    """Return at most `max_bytes` of plain text, truncated at a word boundary if possible."""
    prefix = text[: max_bytes + 1]
    if "<" in prefix or "&" in prefix:
        prefix = strip_markup(text[:_MAX_MARKUP_LENGTH])[: max_bytes + 1]
    if 4 * len(prefix) <= max_bytes or len(encoded := prefix.encode(errors="replace")) <= max_bytes:
        return prefix
    space_index = encoded.rfind(b" ", max_bytes - 40, max_bytes - 2)
    end_index = space_index if space_index > 0 else max_bytes - 3
    return encoded[:end_index].decode(errors="ignore") + "…"


def _build_index_entry(
    key: int, outlet: int, title: str | None, lead: str | None
) -> tuple[int, str]:
    words = fold_text(f"{title or ''} {(lead or '').removesuffix('…')}")
    return key, f"{words} {schema.format_outlet_token(outlet)}" if outlet else words


def store_texts(database: sqlite3.Connection, columns: Columns) -> None:
    """Insert `columns` into `texts`. `flush_index` must be called before the commit."""
    rows = list(zip(*columns, strict=True))
    execute_with_rows(database, "INSERT INTO texts VALUES {}", rows)
    entries = [_build_index_entry(row[0], row[3], row[5], row[6]) for row in rows]
    execute_with_rows(database, "INSERT INTO unindexed VALUES {}", entries)
    if database.execute("SELECT count(*) FROM unindexed").fetchall()[0][0] >= _INDEX_BATCH_SIZE:
        flush_index(database)


def flush_index(database: sqlite3.Connection) -> None:
    """Index the stored texts. FTS5 starts a segment per statement and per decrease of the key."""
    database.execute("INSERT INTO text_search(rowid, words) SELECT * FROM unindexed ORDER BY key")
    database.execute("DELETE FROM unindexed")


def delete_texts(database: sqlite3.Connection, condition: str, value: int) -> None:
    """Delete the texts that meet a condition with one parameter, and their index entries."""
    flush_index(database)  # Deleting an entry that is not indexed would corrupt the index.
    cursor = database.execute(
        f"SELECT key, outlet, title, lead FROM texts WHERE {condition} ORDER BY key", [value]
    )
    while rows := cursor.fetchmany(_DELETE_BATCH_SIZE):
        entries = [("delete", *_build_index_entry(*row)) for row in rows]
        execute_with_rows(
            database, "INSERT INTO text_search(text_search, rowid, words) VALUES {}", entries
        )
    database.execute(f"DELETE FROM texts WHERE {condition}", [value])
