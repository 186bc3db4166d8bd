import collections
import contextlib
import csv
import datetime
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nid_stream import Archive, NidStreamError
from nid_stream.archive import schema
from nid_stream.archive.queries.period import Period
from tests.archive.helpers import OUTLETS, generate_dated_articles, run_json_query
from tests.commands import get_subject_words, read_latest_snapshot, run_command, write_lines

ARTICLES = generate_dated_articles(1200)


def get_ids(rows):
    return [row["id"] for row in rows]


def test_articles_come_newest_first_with_all_their_fields(learned_state):
    rows = run_json_query("articles", learned_state)
    names = ("id", "title", "time", "link", "outlet")
    expected = [[article[name] for name in names] for article in reversed(ARTICLES)]
    assert [[row[name] for name in names] for row in rows] == expected
    assert rows[0]["lead"] == ARTICLES[-1]["text"]
    assert not any(row["duplicate"] for row in rows)


def test_the_first_articles_have_the_topics_that_were_published_later(learned_state):
    topics = collections.defaultdict(set)
    for row in Archive(learned_state).article_rows():
        topics[int(row["id"][1:]) % 4].add(row["topic"])
        assert row["topics"][str(row["topic"])] == max(row["topics"].values())
    assert sorted(map(sorted, topics.values())) == [
        [t["id"]] for t in read_latest_snapshot(learned_state)["topics"]
    ]


@given(
    first=st.integers(0, 125),
    length=st.integers(0, 70),
    outlet=st.sampled_from([None, *OUTLETS]),
    word=st.sampled_from([None, get_subject_words(0)[0], get_subject_words(1)[40]]),
    has_topic=st.booleans(),
)
def test_filters_agree_with_a_linear_scan(learned_state, first, length, outlet, word, has_topic):
    archive = Archive(learned_state)
    since = datetime.date(2024, 1, 1) + datetime.timedelta(first)
    until = since + datetime.timedelta(length)
    topic = archive.article_rows(limit=3)[2]["topic"] if has_topic else None
    filters = {"since": since, "until": until, "outlet": outlet, "topic": topic}
    expected = [
        article
        for index, article in enumerate(ARTICLES)
        if first <= index // 10 <= first + length
        and outlet in (None, article["outlet"])
        and (not has_topic or index % 4 == 1)
    ]
    for step in ("day", "week", "month"):
        rows = archive.timeline_rows(step=step, **filters)
        assert sum(row["articles"] for row in rows) == len(expected)
    assert sum(row["articles"] for row in archive.topic_rows(**filters)) == len(expected)
    expected = [a for a in expected if not word or word in f"{a['title']} {a['text']}".split()]
    assert get_ids(archive.article_rows(word, oldest_first=True, **filters)) == get_ids(expected)


@given(first=st.integers(-800, 800), length=st.integers(0, 800))
def test_split_ranges_covers_each_day_of_a_period_once(first, length):
    period = Period(first * schema.SECONDS_PER_DAY, (first + length) * schema.SECONDS_PER_DAY)
    day_ranges = period.split_ranges()
    days = [day for _, low, high in day_ranges for day in range(low, high + 1)]
    assert days == list(range(first, first + length + 1))
    for unit, low, high in day_ranges:
        if unit == schema.MONTH_UNIT:
            assert schema.get_month_start(low) == low
            assert schema.get_month_start(high + 1) == high + 1
        else:
            assert schema.get_month_start(low) == schema.get_month_start(high)


@pytest.mark.parametrize("oldest_first", [False, True])
def test_pages_follow_each_other_without_a_gap(learned_state, oldest_first):
    archive, paged_rows, after = Archive(learned_state), [], None
    options = {"outlet": "le quotidien regional", "oldest_first": oldest_first}
    while page := archive.article_rows(limit=97, after=after, **options):
        paged_rows, after = paged_rows + page, page[-1]["cursor"]
    assert paged_rows == archive.article_rows(**options)
    assert len(paged_rows) == 450


def test_a_month_or_a_year_is_a_period_too(learned_state):
    february = "--since", "2024-02", "--until", "2024-02"
    assert len(run_json_query("articles", learned_state, *february)) == 290
    assert len(run_json_query("articles", learned_state, "--until", "2024")) == 1200
    assert len(run_json_query("articles", learned_state, "--until", "2024-01-01T14:00+02:00")) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--since 03/04/2024", "is not a date"),
        ("--since 2024-02-30", "is not a date"),
        ("--since 2024-03 --until 2024-02", "before it begins"),
        ("--limit -1", "0 or more"),
        (f"--topic {2**70}", "whole number"),
        ("x" * 600, "at most 500"),
    ],
)
@pytest.mark.parametrize("subcommand", ["articles", "stories", "events"])
def test_an_invalid_filter_fails_with_an_error_message(learned_state, subcommand, options, message):
    result = run_command(subcommand, learned_state, *options.split())
    assert (result.status, result.output) == (1, "")
    assert message in result.log


def test_an_unknown_outlet_suggests_the_closest_name(learned_state):
    result = run_command("articles", learned_state, "--outlet", "harbour")
    assert "did you mean Harbour Post?" in result.log
    assert result.output == "Nothing in the archive matches.\n"


def test_coverage_distinguishes_outlets(learned_state):
    rows = run_json_query("compare", learned_state, "--outlet", OUTLETS[0], "--outlet", OUTLETS[2])
    shares = {outlet: [r["share"] for r in rows if r["outlet"] == outlet] for outlet in OUTLETS}
    assert shares[OUTLETS[0]][0] > 0.95
    assert shares[OUTLETS[2]][:3] == pytest.approx([1 / 3] * 3, abs=0.02)
    table = run_command(
        "compare", learned_state, "--period", "2024-01", "--period", "2024-02-01..2024-03"
    )
    assert [line.count("%") for line in table.output.splitlines()] == [0, 2, 2, 2, 2]


def test_a_topic_is_found_by_its_articles_with_the_headline_that_matched(learned_state):
    article = ARTICLES[-1]
    (topic,) = Archive(learned_state).topic_rows(article["title"].upper())
    assert topic["matched"] == article["title"]
    assert topic["id"] == Archive(learned_state).article_rows(limit=1)[0]["topic"]


def test_nothing_of_a_hidden_topic_is_shown_even_after_it_has_ended(learned_state, tmp_path):
    state = shutil.copytree(learned_state, tmp_path / "state")
    archive, topic = Archive(state), Archive(state).article_rows(limit=1)[0]["topic"]
    run_command("name", state, topic, "Private matter")
    run_command("hide", state, topic)
    topic_articles = archive.article_rows(topic=topic, hidden=True)
    stories = get_ids(archive.story_rows(topic=topic, hidden=True))
    assert archive.topic_row(topic, hidden=True)["label"] == "Private matter"
    run_command("name", state, topic, "")  # A topic never ends while it has a name.
    new_articles = [
        article
        for index, article in enumerate(generate_dated_articles(3000, 1200))
        if index % 4 < 2
    ]
    feed = write_lines(tmp_path / "more.jsonl", new_articles)
    run_command("run", feed, "--state", state, "--topics", 2, "--half-life", 1000)
    ended_topic = archive.topic_row(topic, hidden=True)
    assert (ended_topic["current"], ended_topic["hidden"]) == (False, True)
    assert archive.topic_row(topic) is None
    queries = [archive.event_rows, archive.timeline_rows, archive.history_rows, archive.topic_rows]
    for query_rows in queries:
        assert "Private matter" not in str(query_rows())
    assert not any(topic in (e["topic"], e["other"]) for e in archive.event_rows(about="topics"))
    assert archive.article_rows(topic=topic) == archive.topic_rows("private") == []
    unfiltered_rows = run_json_query("articles", state, "--topic", topic, "--all")
    assert set(get_ids(unfiltered_rows)) >= set(get_ids(topic_articles))
    assert not set(get_ids(topic_articles)) & set(get_ids(archive.article_rows()))
    assert not set(stories) & set(get_ids(archive.story_rows()))


def test_frames_have_typed_columns_even_without_rows(learned_state):
    archive = Archive(learned_state)
    articles = archive.articles(since="2024-02-01", until="2024-02-01")
    assert (len(articles), articles["time"].dt.day.unique().tolist()) == (10, [1])
    by_day = archive.timeline().groupby("time")["share"].sum()
    assert by_day.tolist() == pytest.approx([1] * 120, abs=1e-4)
    for empty in (archive.articles("absent"), archive.stories("absent"), archive.events("absent")):
        assert (len(empty), str(empty["topic"].dtype)) == (0, "Int64")
    assert archive.snapshot.version == read_latest_snapshot(learned_state)["version"]
    with pytest.raises(NidStreamError, match="not by word"):
        archive.timeline(query="word")


def test_export_writes_the_articles_of_a_period(learned_state, tmp_path):
    options = ["--table", "articles", "--table", "timeline", "--since", "2024-04"]
    assert run_command("export", learned_state, "-o", tmp_path, *options).status == 0
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["articles", "timeline"]
    with (tmp_path / "articles.csv").open(encoding="utf-8-sig") as file:
        assert get_ids(csv.DictReader(file)) == get_ids(ARTICLES[910:])


def test_queries_load_no_numerical_library(learned_state):
    script = (
        "import sys; from nid_stream.cli import main\n"
        "for verb in 'articles stories events compare'.split():\n"
        "    assert not main([verb, sys.argv[1]])\n"
        "assert not {'numpy', 'numba', 'pandas'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, learned_state], check=True, capture_output=True, timeout=120
    )


def test_a_read_only_directory_can_be_queried(learned_state):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        state = Path(name, "odd ?#% name")
        shutil.copytree(learned_state, state, ignore=shutil.ignore_patterns("*-wal", "*-shm"))
        (state / schema.ARCHIVE_FILENAME).chmod(0o444)
        state.chmod(0o555)
        initial_paths, user_id = sorted(state.iterdir()), os.geteuid()
        os.seteuid(user_id or 65534)  # Root bypasses file permissions.
        try:
            assert len(Archive(state).article_rows()) == 1200
        finally:
            os.seteuid(user_id)
            state.chmod(0o700)
        assert sorted(state.iterdir()) == initial_paths


def test_an_open_read_cursor_does_not_block_a_run(learned_state, tmp_path):
    state = shutil.copytree(learned_state, tmp_path / "state")
    with contextlib.closing(sqlite3.connect(state / schema.ARCHIVE_FILENAME)) as reader:
        rows = reader.execute("SELECT key FROM articles")
        rows.fetchone()
        feed = write_lines(tmp_path / "more.jsonl", generate_dated_articles(50, 1200))
        assert run_command("run", feed, "--state", state, "--retry-time", 0.1).status == 0
        assert len(rows.fetchall()) == 1199
    assert Archive(state).summary()["articles"] == 1250


def test_a_corrupt_archive_is_reported_and_can_be_deleted(learned_state, tmp_path):
    state = shutil.copytree(
        learned_state, tmp_path / "state", ignore=shutil.ignore_patterns("*-wal")
    )
    (state / schema.ARCHIVE_FILENAME).write_bytes(b"not a database" * 100)
    feed = write_lines(tmp_path / "more.jsonl", generate_dated_articles(5, 1200))
    run_arguments = ["run", feed, "--state", state]
    for arguments in (["articles", state], run_arguments):
        assert "archive.sqlite is damaged" in run_command(*arguments).log
    (state / schema.ARCHIVE_FILENAME).unlink()
    assert run_command(*run_arguments).status == 0
    assert len(run_json_query("articles", state)) == 5
    expected_events = run_json_query("events", learned_state, "--kind", "born")
    assert run_json_query("events", state, "--kind", "born") == expected_events


def test_at_one_moment_is_isolated_from_concurrent_writes(learned_state, tmp_path):
    state = shutil.copytree(learned_state, tmp_path / "state")
    feed = write_lines(tmp_path / "more.jsonl", generate_dated_articles(5, 1200))
    with Archive(state).at_one_moment() as pinned_archive:
        initial_count = pinned_archive.summary()["articles"]
        assert run_command("run", feed, "--state", state).status == 0
        assert pinned_archive.summary()["articles"] == initial_count
    assert Archive(state).summary()["articles"] == initial_count + 5
