"""Repeats, stories and the archive, each compared with the output of `run` on the same files."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream import Archive, Snapshot
from nid_stream.archive.writing import writer
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.backfill import reading, rounds, story_replay
from nid_stream.backfill.sharding import ShardPlanner
from nid_stream.backfill.spool import PageFile
from nid_stream.config.model import ModelSettings
from nid_stream.config.run import OutputSettings, SavedOptions
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.sources import ReadOptions
from nid_stream.state.contents import State
from nid_stream.state.directory import StateDirectory
from tests.backfill.helpers import (
    SerialExecutor,
    generate_articles_with_stories,
    generate_dated_articles,
    identify_subject,
    read_document_counts,
)
from tests.commands import generate_articles, run_command, write_lines


def run_serial_backfill(
    state_path, sources, shard_count, max_articles=10**6, publishes=True, **overrides
):
    """Run the steps of the `backfill` command without Dask."""
    state = State(
        ModelPipeline(ModelSettings.from_raw_values(n_topics=4, **overrides)),
        options=SavedOptions(output=OutputSettings(keep_articles=max_articles)),
    )
    shards = ShardPlanner([str(source) for source in sources], ReadOptions()).plan_shards(
        1, shard_count
    )
    with StateDirectory(state_path) as state_directory:
        executor = SerialExecutor(state_path / ".spools.partial")
        with contextlib.closing(ArchiveWriter(executor.directory)) as archive:
            rounds.learn_shards(state, shards, executor, archive, lambda rejects: None)
        state_directory.replace_archive(executor.directory)
        if publishes:
            state_directory.resume_archive(state)
            state_directory.save_checkpoint(state)
            state_directory.publish_snapshot(state)
    return Archive(state_path)


def run_single_process(path, *sources):
    assert run_command("run", *sources, "--state", path, "--topics", 4).status == 0
    return Archive(path)


def select_fields(rows, *names):
    return sorted(tuple(row[name] for name in names) for row in rows)


def list_articles(archive):
    names = "id", "title", "time", "outlet", "story", "duplicate"
    return select_fields(archive.article_rows(limit=0), *names)


def list_stories(archive):
    names = "id", "headline", "articles", "outlets", "first", "last"
    return select_fields(archive.story_rows(limit=0), *names)


def list_breaking_events(archive):
    return select_fields(archive.event_rows(kind="breaking", limit=0), "story", "time", "label")


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("replayed")
    source = write_lines(directory / "news.jsonl", generate_articles_with_stories(1800))
    return source, run_single_process(directory / "state", source)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(rounds, "MAX_BLOCK_DOCUMENTS", 170)
    monkeypatch.setattr(reading, "DIGESTS_PER_PAGE", 100)
    monkeypatch.setattr(writer, "MAX_UNCOMMITTED_RECORDS", 300)


@pytest.mark.parametrize("shard_count", [1, 7])
def test_articles_stories_and_announcements_match_a_run(
    tmp_path, reference_run, small_pages, shard_count
):
    source, expected = reference_run
    actual = run_serial_backfill(tmp_path / "state", [source], shard_count)
    assert actual.snapshot.documents == expected.snapshot.documents
    assert actual.snapshot.documents["duplicate"] > 5 and len(list_breaking_events(expected)) > 5
    assert list_articles(actual) == list_articles(expected)
    assert list_stories(actual) == list_stories(expected)
    assert list_breaking_events(actual) == list_breaking_events(expected)


@pytest.mark.parametrize("extra_vocabularies", [0, 3])
def test_stories_keep_their_labels_when_the_topics_have_dropped_their_words(
    tmp_path, reference_run, small_pages, monkeypatch, extra_vocabularies
):
    monkeypatch.setattr(story_replay, "MAX_EXTRA_VOCABULARIES", extra_vocabularies)
    source, expected = reference_run
    actual = run_serial_backfill(tmp_path / "state", [source], 6, half_life="2d", max_words=1000)
    *_, first_label = list_breaking_events(expected)[0]
    assert first_label.split(",")[0].split()[0] not in actual.snapshot.words
    assert list_breaking_events(actual) == list_breaking_events(expected)


def test_a_run_resumes_the_live_stories(tmp_path, reference_run):
    source, expected = reference_run
    lines = source.read_text().splitlines()
    # The split is inside a story, and before the copies of its articles.
    first_source = write_lines(tmp_path / "early.jsonl", lines[:1512])
    run_serial_backfill(tmp_path / "state", [first_source], 3)
    actual = run_single_process(
        tmp_path / "state", first_source, write_lines(tmp_path / "late.jsonl", lines[1512:])
    )
    assert list_articles(actual) == list_articles(expected)
    assert list_stories(actual) == list_stories(expected)
    assert list_breaking_events(actual) == list_breaking_events(expected)


def test_overlapping_exports_are_deduplicated_in_the_backfill_and_later_runs(tmp_path, small_pages):
    articles, state_directory = generate_dated_articles(3000), tmp_path / "state"
    exports = [
        write_lines(tmp_path / "a.jsonl", articles[:2000]),
        write_lines(tmp_path / "b.jsonl", articles[1000:]),
    ]
    archive = run_serial_backfill(state_directory, exports, 5)
    assert read_document_counts(state_directory) == [4000, 3000, 1000, 0, 0]
    subjects = {topic.id: identify_subject(topic) for topic in archive.snapshot.topics}
    article_subjects = sorted(
        (int(row["id"][1:]), subjects[row["topic"]]) for row in archive.article_rows(limit=0)
    )
    assert article_subjects == [(index, index % 4) for index in range(3000)]
    assert archive.timeline()["articles"].sum() == 3000

    run_single_process(
        state_directory, write_lines(tmp_path / "c.jsonl", generate_dated_articles(3100)[::-1])
    )
    assert read_document_counts(state_directory) == [7100, 3100, 4000, 0, 0]
    assert archive.summary()["articles"] == 3100


def test_deduplication_stories_and_article_storage_can_be_disabled(tmp_path):
    exports = [
        write_lines(tmp_path / name, generate_dated_articles(400))
        for name in ("a.jsonl", "b.jsonl")
    ]
    without_stories = run_serial_backfill(
        tmp_path / "plain", exports, 2, deduplicate=False, stories=False
    )
    assert without_stories.snapshot.n_documents == 800 and not without_stories.snapshot.stories
    assert [article["story"] for article in without_stories.article_rows(limit=0)] == [None] * 800
    without_articles = run_serial_backfill(tmp_path / "bare", exports, 2, max_articles=0)
    assert not list(without_articles.article_rows())
    assert without_articles.timeline()["articles"].sum() == 400
    title = generate_dated_articles(1)[0]["title"].encode()
    assert title not in (without_articles.folder / "archive.sqlite").read_bytes()


def test_a_kill_just_before_the_checkpoint_leaves_no_partial_data(
    tmp_path, reference_run, small_pages
):
    state_directory = tmp_path / "state"
    run_serial_backfill(state_directory, [reference_run[0]], 2, publishes=False)
    archive = run_single_process(
        state_directory, write_lines(tmp_path / "other.jsonl", generate_articles(50, 9000))
    )
    assert archive.summary()["articles"] == Snapshot.load(state_directory).n_documents == 50
    assert not list_breaking_events(archive) and not list(state_directory.glob(".*"))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(pages=st.lists(st.binary() | st.lists(st.integers()) | st.none()))
def test_pages_round_trip(tmp_path_factory, pages):
    file = PageFile(tmp_path_factory.mktemp("pages") / "spool", "any")
    with file.open_writer() as write_page:
        for page in pages:
            write_page(page)
    assert list(file) == pages and list(file.path.parent.iterdir()) == [file.path]
