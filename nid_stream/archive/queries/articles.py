"""Query articles."""

import struct
from typing import Any

from nid_stream.archive import schema
from nid_stream.archive.queries.selection import (
    Row,
    Selection,
    collapse_whitespace,
    parse_integer,
    parse_limit,
)

COLUMNS = (
    *("id", "title", "lead", "link", "time", "outlet"),
    *("topic", "topics", "story", "duplicate", "cursor"),
)


def query_articles(selection: Selection, limit: Any, oldest_first: bool, after: Any) -> list[Row]:
    """Return the selected articles that follow the one whose cursor is `after`."""
    key_sql, parameters = selection.build_article_sql(
        "a.key", oldest_first, parse_integer(after, "after")
    )
    rows = selection.execute(
        "SELECT key, id, title, lead, link, is_dated, name, topic, shares, story, is_duplicate"
        f" FROM ({key_sql} LIMIT {parse_limit(limit)}) CROSS JOIN articles a USING (key)"
        " CROSS JOIN texts USING (key) LEFT JOIN outlets o ON o.outlet = a.outlet"
        f" ORDER BY key {'ASC' if oldest_first else 'DESC'}",
        *parameters,
    )
    # An article can be committed just before the publication that introduces its topic.
    published_topics = {topic for (topic,) in selection.execute("SELECT topic FROM topics")}
    visible_topics = published_topics - selection.excluded_topics
    return [
        {
            "id": id_,
            "title": collapse_whitespace(title),
            "lead": collapse_whitespace(lead),
            "link": link,
            "time": schema.format_iso_time(key >> schema.SERIAL_BITS) if is_dated else None,
            "outlet": outlet,
            "topic": topic if topic in visible_topics else None,
            "topics": {
                str(topic_id): round(share / schema.SHARE_SCALE, 3)
                for topic_id, share in struct.iter_unpack("<iH", shares)
                if topic_id in visible_topics
            },
            "story": story,
            "duplicate": bool(is_copy),
            "cursor": str(key),
        }
        for key, id_, title, lead, link, is_dated, outlet, topic, shares, story, is_copy in rows
    ]
