"""Delete archive rows: roll back to a checkpoint, and enforce the article limit."""

import sqlite3

from nid_stream.archive import schema
from nid_stream.archive.database import execute_with_rows
from nid_stream.archive.full_text import fold_text
from nid_stream.archive.writing import dropped_articles, texts


def roll_back_to_checkpoint(
    database: sqlite3.Connection, generation: int, digest_count: int
) -> None:
    """Undo all writes after the checkpoint of `generation`, which had `digest_count` digests."""
    if schema.get_metadata(database, "generation") <= generation:
        return
    texts.delete_texts(database, "generation > ?", generation)
    database.execute("DELETE FROM dropped_articles WHERE generation > ?", [generation])
    database.execute("DELETE FROM digests WHERE number >= ?", [digest_count])
    if not generation:  # A backfill stores events before its first checkpoint and publication.
        database.execute(
            "DELETE FROM events WHERE version > ?", [schema.get_metadata(database, "version")]
        )
    for table in schema.VERSIONED_TABLES:
        columns = ", ".join(schema.get_column_names(database, table))
        database.execute(f"DELETE FROM {table} WHERE generation > ?", [generation])
        database.execute(
            f"INSERT INTO {table} SELECT {columns} FROM {table}_before"
            " WHERE generation <= ?1 AND replaced > ?1",
            [generation],
        )
        database.execute(f"DELETE FROM {table}_before WHERE replaced > ?", [generation])
    database.execute("UPDATE facts SET value = (SELECT count(*) FROM articles) WHERE name = 'size'")
    schema.set_metadata(database, "generation", generation)


def prune_undo_rows(database: sqlite3.Connection, oldest_generation: int) -> None:
    """Delete the undo rows that only a rollback to before `oldest_generation` would need."""
    for table in schema.VERSIONED_TABLES:
        database.execute(f"DELETE FROM {table}_before WHERE replaced <= ?", [oldest_generation])


def drop_texts(database: sqlite3.Connection) -> None:
    """Delete every article, and the headlines and links of stories and events."""
    dropped_articles.store_deleted_articles(database, 2**63 - 1)
    for table in ("texts", "articles", "articles_before", "story_search"):
        database.execute(f"DELETE FROM {table}")
    database.execute("INSERT INTO text_search(text_search) VALUES ('delete-all')")
    for table in ("stories", "stories_before"):
        database.execute(f"UPDATE {table} SET headline = NULL, link = NULL")
    labels = database.execute("SELECT story, label FROM stories WHERE label NOTNULL")
    search_rows = [(story, fold_text(label)) for story, label in labels]
    execute_with_rows(database, "INSERT INTO story_search(rowid, words) VALUES {}", search_rows)
    database.execute("INSERT INTO story_search(story_search) VALUES ('optimize')")
    database.execute(
        "UPDATE events SET body = json_replace(body, '$.headline', json_extract(body, '$.label'),"
        " '$.link', NULL, '$.headlines', json('[]'))"
    )
    schema.set_metadata(database, "size", 0)


def trim_articles(database: sqlite3.Connection, max_articles: int) -> None:
    """Delete the oldest articles beyond `max_articles`, and their `matched` events."""
    excess_count = schema.get_metadata(database, "size") - max_articles
    if excess_count <= 0:
        return
    (last_key,) = database.execute(
        "SELECT key FROM articles ORDER BY key LIMIT 1 OFFSET ?", [excess_count - 1]
    ).fetchone()
    dropped_articles.store_deleted_articles(database, last_key)
    texts.delete_texts(database, "key <= ?", last_key)
    for table in ("articles", "articles_before"):
        database.execute(f"DELETE FROM {table} WHERE key <= ?", [last_key])
    # Strictly older: a retained article can have the same timestamp as a deleted one.
    database.execute(
        "DELETE FROM events WHERE kind = 'matched'"
        f" AND seconds < (SELECT min(key) FROM articles) >> {schema.SERIAL_BITS}"
    )
    schema.set_metadata(database, "size", max_articles)
    last_dropped_key = max(schema.get_metadata(database, "dropped_until", last_key), last_key)
    schema.set_metadata(database, "dropped_until", last_dropped_key)
