"""Keep the story, time and outlet of articles that are not kept, to count stories by period."""

import sqlite3

from nid_stream.archive import schema


def store_deleted_articles(database: sqlite3.Connection, last_key: int) -> None:
    """Record the articles up to `last_key`. Call it before they are deleted."""
    database.execute(
        "INSERT OR IGNORE INTO dropped_articles SELECT story, key, a.outlet, t.generation"
        " FROM articles a CROSS JOIN texts t USING (key) WHERE key <= ? AND story NOTNULL",
        [last_key],
    )


def upgrade_archive(database: sqlite3.Connection) -> None:
    """Add `dropped_articles` if it is missing, and extend the stories' spans to their articles."""
    if not schema.get_column_names(database, "dropped_articles"):
        database.execute(schema.DROPPED_ARTICLES_SQL)
        database.execute(
            "UPDATE stories SET start = min(start, first), stop = max(stop, last) FROM"
            f" (SELECT story AS id, min(key) >> {schema.SERIAL_BITS} AS first,"
            f" max(key) >> {schema.SERIAL_BITS} AS last FROM articles GROUP BY story)"
            " WHERE story = id AND (first < start OR last > stop)"
        )
