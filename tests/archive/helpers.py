"""Synthetic articles with times and outlets, and state directories with predefined stories."""

import contextlib
import json
import sqlite3

import numpy as np

from nid_stream.archive.schema import ARCHIVE_FILENAME, format_iso_time, parse_iso_time
from nid_stream.archive.writing.deduplication import compute_digests
from nid_stream.config.model import ModelSettings
from nid_stream.daemon.ingestor import Ingestor
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.records.record import Record, RecordBatch
from nid_stream.snapshot.story import Story
from nid_stream.snapshot.updates import Assignments, ModelUpdate
from nid_stream.state.contents import State
from nid_stream.state.directory import StateDirectory
from tests.commands import generate_articles, run_command

START_TIMESTAMP = parse_iso_time("2024-01-01T00:00:00Z")
SECONDS_PER_DAY = 86_400
OUTLETS = ["Harbour Post", "Le Quotidien Régional", "Valley Wire"]


def generate_dated_articles(count, start=0):
    """Generate ten articles a day. The first outlet has all of subject 0, and nothing else."""
    return [
        article
        | {
            "time": format_iso_time(START_TIMESTAMP + index * SECONDS_PER_DAY // 10),
            "outlet": OUTLETS[index % 4 and 1 + index // 4 % 2],
            "link": f"https://news.example/{index}",
        }
        for index, article in enumerate(generate_articles(count, start), start)
    ]


def convert_to_records(articles):
    return [
        Record(
            row["text"],
            row["title"],
            1.0 * parse_iso_time(row["time"]),
            row["id"],
            row["link"],
            row["outlet"],
        )
        for row in articles
    ]


def run_json_query(*arguments):
    """Return the objects that a query prints, with no limit."""
    result = run_command(*arguments, "--json", "--limit", 0)
    assert result.status == 0, result.log
    return [json.loads(line) for line in result.output.splitlines()]


def create_state(**settings):
    return State(ModelPipeline(ModelSettings.from_raw_values(**settings)))


def ingest_records(state_directory, state, records, watcher=None):
    """Learn and archive `records`, and return the ingestor."""
    ingestor = Ingestor(state, state_directory.archive, watcher)
    ingestor.ingest(RecordBatch.from_records(records))
    ingestor.assign_stories()
    return ingestor


@contextlib.contextmanager
def resume_state(path, **settings):
    """Yield a locked state directory and its state. Exiting without a save simulates a crash."""
    with StateDirectory(path) as state_directory:
        state = state_directory.load_state() or create_state(**settings)
        state_directory.resume_archive(state)
        yield state_directory, state


def add_story_articles(state_directory, state, records, story_ids):
    """Archive `records` with the given `story_ids`, bypassing the model."""
    serials = state.model.next_serial + np.arange(len(records))
    state.model.count_skipped(len(records))
    batch = RecordBatch.from_records(records)
    state_directory.archive.add_digests(compute_digests(batch))
    state_directory.archive.add_articles(serials.tolist(), batch)
    assignments = Assignments(serials, np.zeros(len(records), int), np.array(story_ids))
    state_directory.archive.apply_update(ModelUpdate([assignments]))


def merge_stories(state_directory, story_id, successor_id):
    empty = np.zeros(0, int)
    assignments = Assignments(empty, empty, empty, [(story_id, successor_id)])
    state_directory.archive.apply_update(ModelUpdate([assignments]))


def write_stories(state_directory, stories):
    state_directory.archive.apply_update(ModelUpdate(stories=stories))


def build_story(story_id, records, topic=None):
    times = [format_iso_time(int(record.time)) for record in records]
    outlet_count = len({record.outlet for record in records} - {None})
    fields = records[0].title, None, f"label{story_id}", len(records), outlet_count
    return Story(story_id, *fields, min(times), max(times), topic, False, ())


def check_integrity(state):
    """Check the SQLite file, and that the index, `texts` and `articles` have the same keys."""
    with contextlib.closing(sqlite3.connect(state / ARCHIVE_FILENAME)) as database:
        assert database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        database.execute("CREATE VIRTUAL TABLE temp.t USING fts5vocab(main, text_search, instance)")
        keys = [
            {key for (key,) in database.execute(f"SELECT {column} FROM {table}")}
            for column, table in (("DISTINCT doc", "t"), ("key", "texts"), ("key", "articles"))
        ]
    assert keys[0] == keys[1] == keys[2]
