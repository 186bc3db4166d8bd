"""The spans of stories whose articles have been dropped."""

import contextlib

from nid_stream.archive import schema
from nid_stream.archive.database import open_for_writing
from nid_stream.archive.writing import articles


def test_a_span_includes_the_dropped_articles_of_merged_stories(tmp_path):
    with contextlib.closing(open_for_writing(tmp_path / schema.ARCHIVE_FILENAME)) as database:
        database.execute(
            "INSERT INTO stories(story, generation, start, stop) VALUES (3, 1, 50, 60)"
        )
        rows = [(story, seconds << schema.SERIAL_BITS) for story, seconds in ((1, 90), (2, 10))]
        database.executemany("INSERT INTO dropped_articles VALUES (?, ?, 0, 1)", rows)
        articles.merge_stories(database, [(1, 2)], 1)
        articles.merge_stories(database, [(2, 3)], 1)
        span = database.execute("SELECT start, stop FROM stories WHERE story = 3").fetchone()
    assert span == (10, 90)
