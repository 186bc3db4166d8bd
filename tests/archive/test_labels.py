"""The labels of topics in past periods."""

import contextlib
import shutil
import sqlite3

import pytest

from nid_stream import Archive
from nid_stream.archive import schema
from nid_stream.archive.queries.period import Period
from nid_stream.archive.queries.selection import Selection
from nid_stream.archive.queries.topics import query_topics
from nid_stream.archive.writing import retention
from tests.archive.helpers import generate_dated_articles
from tests.commands import run_command, write_lines

WORD_BY_MONTH = {"2024-01": "avalanche", "2024-02": "blizzard"}


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """The first outlet's subject has another frequent word in each month of `WORD_BY_MONTH`."""
    directory = tmp_path_factory.mktemp("labels")
    articles = generate_dated_articles(600)
    for article in articles[::4]:
        word = WORD_BY_MONTH[article["time"][:7]]
        words = article["text"].split()
        words[::3] = [word] * len(words[::3])
        article["text"] = " ".join(words)
    feed = write_lines(directory / "news.jsonl", articles)
    assert run_command("run", feed, "--state", directory / "state", "--topics", 4).status == 0
    return directory / "state"


@pytest.fixture
def database(state, tmp_path):
    """A writable copy of the archive of `state`."""
    path = shutil.copytree(state, tmp_path / "state") / schema.ARCHIVE_FILENAME
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TEMP TABLE unindexed(key, words)")
        yield connection


def find_month_words(rows):
    return {word for word in WORD_BY_MONTH.values() if any(word in row["label"] for row in rows)}


def query_january(database):
    return query_topics(Selection(database, since="2024-01", until="2024-01"))


@pytest.mark.parametrize(("month", "word"), WORD_BY_MONTH.items())
def test_labels_have_only_the_words_of_their_period(state, month, word):
    archive = Archive(state)
    assert find_month_words(archive.topic_rows()) == set(WORD_BY_MONTH.values())
    topics = archive.topic_rows(since=month, until=month)
    assert find_month_words(topics) == {word}
    assert find_month_words(archive.coverage_rows(periods=[month])) == {word}
    for step in ("day", "month"):
        rows = [row for row in archive.timeline_rows(step=step) if row["time"].startswith(month)]
        assert find_month_words(rows) == {word}
    for topic in topics:
        assert archive.topic_row(topic["id"], since=month, until=month)["label"] == topic["label"]


def test_compare_prints_the_label_of_each_period(state):
    output = run_command("compare", state, "--period", "2024-01", "--period", "2024-02").output
    (line,) = (line for line in output.splitlines() if "avalanche" in line)
    assert line.index("avalanche") < line.index(" / ") < line.index("blizzard")


def test_a_name_is_the_label_in_a_period(database):
    database.execute("UPDATE topics SET name = 'Weather'")
    assert {row["label"] for row in query_january(database)} == {"Weather"}


def test_a_large_topic_is_sampled_within_the_period(database, monkeypatch):
    monkeypatch.setattr("nid_stream.archive.queries.labels._MAX_SCANNED_KEYS", 10)
    assert find_month_words(query_january(database)) == {"avalanche"}


def test_a_topic_that_leads_no_article_has_words_of_the_period(database):
    database.execute("UPDATE articles SET topic = NULL")
    assert find_month_words(query_january(database)) == {"avalanche"}


def test_story_labels_replace_dropped_articles(database):
    (topic,) = (row["id"] for row in query_january(database) if "avalanche" in row["label"])
    retention.trim_articles(database, 10)
    database.execute("DELETE FROM stories")
    for month, label in (("2024-01", "ski resort, closed"), ("2024-02", "road salt")):
        database.execute(
            "INSERT INTO stories(articles, start, stop, topic, label) VALUES (2, ?, ?, ?, ?)",
            [*Period.from_bounds(month, month), topic, label],
        )
    labels = {row["id"]: row["label"] for row in query_january(database)}
    assert labels[topic] == "ski resort, closed"
