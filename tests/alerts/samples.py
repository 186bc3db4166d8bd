"""Synthetic articles and events."""

import datetime

from tests.archive.helpers import run_json_query
from tests.commands import generate_articles


def format_time_ago(**duration):
    timestamp = datetime.datetime.now(datetime.UTC) - datetime.timedelta(**duration)
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ")


def build_article(index, title, **fields):
    """Build an article with `title` and a text that is unique to `index`."""
    (record,) = generate_articles(1, start=10_000 + index)
    link = f"https://news.example/{index}"
    return record | {"title": title, "link": link, "outlet": "The Harbour Post"} | fields


def build_event(headline="Ferry runs aground", **fields):
    return {
        "kind": "breaking",
        "story": 7,
        "documents": 100,
        "headline": headline,
        "label": "ferry",
        "link": "https://news.example/a_b?c=1&d=2",
        "articles": 4,
        "outlets": 2,
        "topic": 1,
        "time": format_time_ago(minutes=5),
        "published": format_time_ago(),
    } | fields


def query_match_events(state, *options):
    return run_json_query("events", state, "--kind", "matched", *options)
