"""Buffers and the write-ahead log are bounded in bytes."""

import contextlib
import sqlite3

import numpy as np
import pytest

import nid_stream
from nid_stream.archive import reader
from nid_stream.archive.schema import ARCHIVE_FILENAME
from nid_stream.archive.writing import tagger, writer
from nid_stream.daemon import reject_breaker
from nid_stream.daemon.source_set import SourceSet
from nid_stream.records.record import Record, RecordBatch, RejectedRecord
from nid_stream.sinks import shares
from nid_stream.sinks.base import FileSink
from nid_stream.sources import pipe
from nid_stream.sources.base import MAX_POLL_BYTES
from nid_stream.sources.files.source import FileSource
from nid_stream.sources.in_memory import ReplaySource
from tests.archive.helpers import add_story_articles, create_state, resume_state
from tests.commands import generate_articles, run_command, wait_until, write_lines


def test_a_batch_of_long_articles_is_bounded_in_bytes(tmp_path):
    records = [{"id": str(index), "text": "ferry " * 100_000} for index in range(50)]
    with FileSource([str(write_lines(tmp_path / "news.jsonl", records))]) as source:
        source_set, ids = SourceSet([source], create_state(), skip_unusable=False), []
        while batch := source_set.read_batch():
            assert sum(map(len, batch.records.texts)) < 2.5 * MAX_POLL_BYTES
            ids += batch.records.ids
    assert ids == [record["id"] for record in records]


def test_a_pipe_reads_no_further_than_one_large_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(pipe, "MAX_POLL_BYTES", 1)
    records = [{"id": str(index), "text": "ferry " * 400_000} for index in range(12)]
    ids, batch_sizes, queue_sizes = [], [], []
    with pipe.PipeSource(str(write_lines(tmp_path / "news.jsonl", records))) as source:
        put_message = source._queue.put

        def record_queue_size(message):
            queue_sizes.append(source._queue.qsize())
            put_message(message)

        def poll_source():
            if items := source.poll(1000):
                ids.extend(item.id for item in items)
                batch_sizes.append(len(items))
            return source.is_finished

        monkeypatch.setattr(source._queue, "put", record_queue_size)
        wait_until(poll_source)
    assert ids == [record["id"] for record in records]
    assert max(batch_sizes) < len(records) / 2
    assert set(queue_sizes) == {0}


@pytest.mark.parametrize(("max_bytes", "expected_count"), [(1 << 20, 0), (10_000, 2)])
def test_the_reject_buffer_is_released_at_its_byte_limit(monkeypatch, max_bytes, expected_count):
    monkeypatch.setattr(reject_breaker, "_MAX_BUFFERED_BYTES", max_bytes)
    monkeypatch.setattr(reject_breaker, "HOLD_TIMEOUT_SECONDS", float("inf"))
    items = [RejectedRecord(str(index), "has no text field", "x" * 6000) for index in range(9)]
    source = ReplaySource("listed", items, rate=0, initial_count=len(items))
    breaker = reject_breaker.RejectBreaker(source, None)
    assert [item for _ in range(3) for item in breaker.poll(1)] == items[:expected_count]


def test_the_tagger_truncates_only_its_longest_texts(monkeypatch):
    monkeypatch.setattr(tagger, "MAX_TEXT_BYTES", 10_000)
    records = [Record("ferry sails", "Ferry"), Record("harbour " * 2000, "Harbour")]
    article_tagger = tagger.Tagger(None, lambda _: [])
    article_tagger.add_articles([0, 1], np.arange(2), [0, 0], RecordBatch.from_records(records))
    short_record, long_record = article_tagger._get_records(np.arange(2))
    assert (short_record, long_record.title) == (records[0], "Harbour")
    assert 5000 < len(long_record.text) < 10_000
    assert records[1].text.startswith(long_record.text)


def test_the_share_queue_reaches_its_byte_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(shares, "MAX_QUEUED_BYTES", 10_000)
    snapshot = nid_stream.learn(generate_articles(30), n_topics=2).snapshot
    with contextlib.closing(FileSink(str(tmp_path / "shares.jsonl"))) as sink:
        queue = shares.ShareQueue(sink, None)
        batch = RecordBatch.from_records([Record("ferry", id="x" * 6000)])
        for is_over_limit in (False, True):
            queue.add_records(batch, [False], 0)
            assert queue.has_untagged_backlog(0, has_topics=True) == is_over_limit
        assert not queue.has_untagged_backlog(1, has_topics=True)
        assert not queue.has_untagged_backlog(0, has_topics=False)
        assert not queue.is_full
        queue.infer_shares(snapshot, 1)
        assert queue.is_full


def test_the_archive_commits_at_its_byte_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_UNCOMMITTED_BYTES", 2000)
    with resume_state(tmp_path / "state") as (state_directory, state):
        for index, is_over_limit in enumerate((False, True)):
            record = Record("ferry sails", link=f"https://news.example/{index}/{'x' * 1200}")
            add_story_articles(state_directory, state, [record], [index])
            assert state_directory.archive.is_full == is_over_limit
        state_directory.archive.commit_if_full()
        assert not state_directory.archive.is_full


def test_paused_event_and_history_iterators_hold_no_transaction(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_EVENT_PAGE_SIZE", 2)
    monkeypatch.setattr(reader, "_HISTORY_PAGE_SIZE", 1)
    state, records = tmp_path / "state", generate_articles(600)
    run_command("watch", state, "port", "ferry")
    archive = nid_stream.learn([*records, *({"text": f"Ferry {n}"} for n in range(5))], state)
    expected_events, expected_history = archive.event_rows(), archive.history_rows()
    assert len(expected_events) >= 5
    assert len({row["documents"] for row in expected_history}) > 1
    with contextlib.closing(sqlite3.connect(state / ARCHIVE_FILENAME, timeout=0)) as database:
        events, history = archive.iter_event_rows(), archive.iter_history_rows()
        first_event, first_history_row = next(events), next(history)
        with database:
            database.execute("INSERT INTO facts VALUES ('test', 1)")
        is_blocked, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    assert not is_blocked
    assert [first_event, *events] == expected_events
    assert [first_history_row, *history] == expected_history


def test_a_paused_story_iterator_holds_no_transaction(tmp_path):
    state = tmp_path / "state"
    archive = nid_stream.learn(generate_articles(30), state)
    with contextlib.closing(sqlite3.connect(state / ARCHIVE_FILENAME, timeout=0)) as database:
        stories = archive.each_story()
        first_story = next(stories)
        with database:
            database.execute("INSERT INTO facts VALUES ('test', 1)")
        is_blocked, *_ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    assert not is_blocked
    assert [first_story, *stories] == archive.story_rows()
