import collections
import contextlib
import dataclasses
import itertools
import random
import sqlite3
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream import Archive, Record
from nid_stream.archive.schema import ARCHIVE_FILENAME, format_iso_time
from tests.archive.helpers import (
    OUTLETS,
    SECONDS_PER_DAY,
    START_TIMESTAMP,
    add_story_articles,
    build_story,
    check_integrity,
    convert_to_records,
    generate_dated_articles,
    ingest_records,
    merge_stories,
    resume_state,
    run_json_query,
    write_stories,
)
from tests.commands import get_subject_words, run_command, write_lines


def build_records(name, days):
    return [
        Record(
            f"{name} report {n}",
            f"{name} {n}",
            START_TIMESTAMP + day * SECONDS_PER_DAY + n,
            f"{name}{n}",
            None,
            outlet,
        )
        for n, (day, outlet) in enumerate(zip(days, OUTLETS * 10, strict=False))
    ]


STORIES = {
    1: build_records("strike", [0, 0, 0, 1, 5, 9]),
    2: build_records("flood", [5, 5, 5]),
    3: build_records("bridge", [9]),
    4: build_records("deluge", [5]),
    5: build_records("rain", [6]),
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Story 5 has merged into 4, and later 4 into 2."""
    path = tmp_path_factory.mktemp("stories")
    with resume_state(path) as (state_directory, state):
        for story_id, records in STORIES.items():
            add_story_articles(state_directory, state, records, [story_id] * len(records))
        for merged_id, successor in ((5, 4), (4, 2)):
            merge_stories(state_directory, merged_id, successor)
            state_directory.save_checkpoint(state)
        flood = build_story(2, STORIES[2] + STORIES[4] + STORIES[5])
        write_stories(state_directory, [build_story(1, STORIES[1]), flood])
        state_directory.save_checkpoint(state)
    return Archive(path)


def get_story_sizes(rows):
    return [(row["id"], row["articles"]) for row in rows]


def test_stories_are_ranked_by_their_articles_in_the_period(archive):
    assert get_story_sizes(archive.story_rows()) == [(1, 6), (2, 5), (3, 1)]
    assert get_story_sizes(archive.story_rows(limit=1, offset=2)) == [(3, 1)]
    day = {"since": "2024-01-06", "until": "2024-01-06"}
    assert get_story_sizes(archive.story_rows(**day)) == [(2, 4), (1, 1)]
    assert get_story_sizes(archive.story_rows(limit=1, **day)) == [(2, 4)]
    assert archive.story_rows(since="2024-01-03", until="2024-01-04") == []


def test_a_merged_id_resolves_to_its_successor(archive):
    assert {row["story"] for row in archive.article_rows(story=5)} == {2}
    row = archive.story_row(5)
    assert (row["id"], row["headline"], row["outlets"]) == (2, "flood 0", 3)
    assert sum(point["articles"] for point in row["growth"]) == 5
    assert row["by_outlet"][0].items() >= {"outlet": OUTLETS[0], "articles": 3}.items()
    assert archive.story_row(99) is None


def test_a_story_of_one_article_is_described_by_it(archive):
    row = archive.story_row(3)
    assert (row["headline"], row["first"]) == ("bridge 0", "2024-01-10T00:00:00Z")


def test_stories_are_found_by_words_and_by_outlet(archive):
    assert [(r["id"], r["matched"]) for r in archive.story_rows("deluge")] == [(2, "deluge 0")]
    assert [(r["id"], r["matched"]) for r in archive.story_rows("label1")] == [(1, "strike 0")]
    assert get_story_sizes(archive.story_rows("bridge")) == [(3, 1)]
    assert get_story_sizes(archive.story_rows(outlet=OUTLETS[1])) == [(1, 6), (2, 5)]


def read_archive_contents(path):
    archive = Archive(path)
    story_details = [archive.story_row(story_id) for story_id in range(30)]
    return archive.article_rows(), archive.story_rows(), story_details, archive.summary()


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), saves=st.lists(st.booleans(), min_size=1, max_size=5))
def test_a_crash_rolls_the_archive_back_to_its_checkpoint(seed, saves):
    generator, members = random.Random(seed), {story_id: [] for story_id in range(30)}
    with tempfile.TemporaryDirectory() as name:
        with resume_state(name) as (state_directory, state):
            saved_contents = read_archive_contents(name)
            for step, is_saved in enumerate(saves):
                records = build_records(f"step{step}", generator.choices(range(9), k=20))
                stories = generator.choices(list(members), k=20)
                add_story_articles(state_directory, state, records, stories)
                for story_id, record in zip(stories, records, strict=True):
                    members[story_id].append(record)
                merged_id, successor = generator.sample(sorted(n for n in members if members[n]), 2)
                members[successor] += members.pop(merged_id)
                merge_stories(state_directory, merged_id, successor)
                story_descriptions = [
                    build_story(n, story_records)
                    for n, story_records in members.items()
                    if len(story_records) > 1
                ]
                write_stories(state_directory, story_descriptions)
                state_directory.archive.commit()
                if is_saved:
                    state_directory.save_checkpoint(state)
                    saved_contents = read_archive_contents(name)
            assert len(read_archive_contents(name)[0]) == 20 * len(saves)
        with resume_state(name):
            assert read_archive_contents(name) == saved_contents
        check_integrity(Path(name))


def test_a_run_leaves_every_story_with_its_articles_and_a_topic_that_they_have(tmp_path):
    records = sorted(generate_dated_articles(1500), key=lambda record: int(record["id"][1:]) % 4)
    for index, record in enumerate(records):
        names = " ".join(
            f"{word}{get_subject_words(9)[index // 5]}" for word in ("Mc", "Van", "Del")
        )
        record.update(
            title=names,
            text=f"{names} {record['text']}",
            time=format_iso_time(START_TIMESTAMP + index * SECONDS_PER_DAY // 5),
        )
    state = tmp_path / "state"
    run_command(
        "run", write_lines(tmp_path / "news.jsonl", records), "--state", state, "--topics", 4
    )
    topics = collections.defaultdict(list)
    for article in run_json_query("articles", state):
        topics[article["story"]].append(article["topic"])
    stories = run_json_query("stories", state)
    assert dict(get_story_sizes(stories)) == {
        story_id: len(article_topics) for story_id, article_topics in topics.items()
    }
    assert sum(story["articles"] > 1 for story in stories) > 10
    assert [story for story in stories if story["topic"] not in topics[story["id"]]] == []


def test_a_story_that_ended_before_the_topics_settled_takes_its_articles_topic(tmp_path):
    early_records, *later_records = (
        convert_to_records(generate_dated_articles(400))[start::4] for start in range(4)
    )
    with resume_state(tmp_path, n_topics=4) as (state_directory, state):
        add_story_articles(state_directory, state, early_records[:3], [10**6] * 3)
        write_stories(state_directory, [build_story(10**6, early_records[:3], topic=99)])
        remaining_records = [*early_records[3:], *itertools.chain(*later_records)]
        ingest_records(state_directory, state, remaining_records).refresh()
        state_directory.save_checkpoint(state)
        state_directory.publish_snapshot(state)
    archive = Archive(tmp_path)
    assert archive.story_row(10**6)["topic"] == archive.article_rows(story=10**6)[0]["topic"] < 99


def test_a_storys_events_include_those_of_the_stories_that_merged_into_it(tmp_path):
    stamp = {"time": None, "version": 1, "published": format_iso_time(START_TIMESTAMP)}
    with resume_state(tmp_path) as (state_directory, state):
        for story_id, records in STORIES.items():
            add_story_articles(state_directory, state, records, [story_id] * len(records))
        state_directory.archive.add_events(
            [{"kind": "breaking", "story": n, **stamp} for n in STORIES]
        )
        for merged_id, successor in ((5, 4), (4, 2)):
            merge_stories(state_directory, merged_id, successor)
            state_directory.save_checkpoint(state)
    for story_id in (2, 4, 5):
        assert [row["story"] for row in Archive(tmp_path).event_rows(story=story_id)] == [2, 4, 5]


def count_by_day(path, days):
    dates = (format_iso_time(START_TIMESTAMP + day * SECONDS_PER_DAY)[:10] for day in days)
    rows_by_day = (Archive(path).story_rows(since=date, until=date) for date in dates)
    return [sum(row["articles"] for row in rows) for rows in rows_by_day]


@pytest.mark.parametrize("max_articles", [100, 2, 0])
def test_late_merged_and_dropped_articles_count_in_their_own_period(tmp_path, max_articles):
    records = build_records("ferry", [0, 0, 1, 1, 1, 90])
    with resume_state(tmp_path) as (state_directory, state):
        state_directory.archive.resume(None, max_articles)
        add_story_articles(state_directory, state, records, [1, 2, 1, 1, 1, 1])
        state_directory.save_checkpoint(state)
        merge_stories(state_directory, 2, 1)
        # As in the model, the span omits the late copy, and the size includes it.
        story = dataclasses.replace(build_story(1, records[:-1]), articles=len(records))
        write_stories(state_directory, [story])
        state_directory.save_checkpoint(state)
    assert count_by_day(tmp_path, [0, 1, 2, 90]) == [2, 3, 0, 1]


def test_a_run_extends_the_story_spans_of_an_older_archive(tmp_path):
    records = build_records("ferry", [0, 0, 90])
    with resume_state(tmp_path) as (state_directory, state):
        add_story_articles(state_directory, state, records, [1, 1, 1])
        write_stories(state_directory, [build_story(1, records)])
        state_directory.save_checkpoint(state)
    with contextlib.closing(sqlite3.connect(tmp_path / ARCHIVE_FILENAME)) as database:
        database.executescript("DROP TABLE dropped_articles; UPDATE stories SET stop = start + 1")
    assert count_by_day(tmp_path, [90]) == [0]
    with resume_state(tmp_path):
        assert count_by_day(tmp_path, [0, 90]) == [2, 1]
