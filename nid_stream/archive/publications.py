"""Store published snapshots in the archive: topics, their history, and events.

A publication is irrevocable, so these rows are never rolled back.
"""

import collections
import heapq
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from nid_stream.archive import schema
from nid_stream.archive.database import encode_json, execute_with_rows
from nid_stream.archive.full_text import fold_text
from nid_stream.snapshot.paths import (
    EVENTS_FILE,
    HISTORY_FILE,
    LATEST_FILE,
    TOPIC_NAMES_FILE,
    read_if_present,
)
from nid_stream.utils import journal

Json = dict[str, Any]

_BIRTH_KINDS, _END_KINDS = ("born", "split"), ("retired", "merged")


def get_publication_stamp(snapshot: Json) -> Json:
    """Return the fields that identify the publication of an event or a history point."""
    return {"version": snapshot["version"], "published": snapshot["published"]}


def collect_events(snapshot: Json) -> list[Json]:
    """Return a snapshot's topic, story and watch events, stamped and in document order."""
    event_lists = (snapshot.get(name, ()) for name in ("events", "story_events", "matches"))
    events = heapq.merge(*event_lists, key=lambda event: event["documents"])
    return [event | get_publication_stamp(snapshot) for event in events]


def collect_history_points(snapshot: Json, after: int) -> list[Json]:
    """Return the topic shares at each history point with more than `after` documents."""
    shares, times = collections.defaultdict(list), {}
    for topic in snapshot["topics"]:
        for point in topic["history"]:
            if point["documents"] > after:
                shares[point["documents"]].append([topic["id"], topic["label"], point["share"]])
                times[point["documents"]] = point["time"]
    return [
        {
            **get_publication_stamp(snapshot),
            "documents": count,
            "time": times[count],
            "topics": shares[count],
        }
        for count in sorted(shares)
    ]


def store_snapshot(database: sqlite3.Connection, snapshot: Json) -> None:
    """Store a published snapshot, unless the archive already has its version."""
    if snapshot["version"] <= schema.get_metadata(database, "version"):
        return
    (last_document_count,) = database.execute(
        "SELECT coalesce(max(documents), 0) FROM history"
    ).fetchone()
    _add_history_points(database, collect_history_points(snapshot, last_document_count))
    add_events(database, collect_events(snapshot))
    _store_current_topics(database, snapshot["topics"])
    schema.set_metadata(database, "version", snapshot["version"])


def import_journals(database: sqlite3.Connection, state_directory: Path) -> None:
    """Populate a new archive from a state directory that has published without one."""
    points = journal.read_entries(state_directory / HISTORY_FILE)
    events = journal.read_entries(state_directory / EVENTS_FILE)
    _add_history_points(database, points)
    add_events(database, events)
    _estimate_coverage(database, points)
    for snapshot in journal.read_entries(state_directory / LATEST_FILE):
        _store_current_topics(database, snapshot["topics"])
    latest_version = max((entry["version"] for entry in points + events), default=0)
    schema.set_metadata(database, "version", latest_version)
    names = orjson.loads(read_if_present(state_directory / TOPIC_NAMES_FILE) or "{}")
    store_topic_names(database, names)


def store_topic_names(database: sqlite3.Connection, names: Mapping[str, Json]) -> None:
    """Store user-assigned names and hidden flags, which persist after a topic ends."""
    database.executemany(
        "UPDATE topics SET name = ?, is_hidden = ? WHERE topic = ?",
        [
            (entry.get("name"), entry.get("hidden", False), int(topic))
            for topic, entry in names.items()
        ],
    )


def add_events(database: sqlite3.Connection, events: Iterable[Json]) -> None:
    """Add events, each with its `kind`, `time`, `version` and `published`."""
    rows, keeps_text = [], schema.get_metadata(database, "keeps_articles", True)
    for event in events:
        if "words" in event:
            _apply_topic_event(database, event)
            event = event if keeps_text else event | {"headlines": []}
        elif not keeps_text:
            event = event | {"headline": event["label"], "link": None, "headlines": []}
        elif event["kind"] in ("merged", "ended"):  # The archive has these stories' articles.
            event = event | {"link": None, "headlines": []}
        seconds = schema.parse_iso_time(event["time"] or event["published"])
        fields = [event.get(name) for name in ("version", "kind", "topic", "story", "other")]
        rows.append((None, seconds, *fields, encode_json(event)))
    execute_with_rows(database, "INSERT INTO events VALUES {}", rows)


def _apply_topic_event(database: sqlite3.Connection, event: Json) -> None:
    topic, time = event["topic"], event["time"] or event["published"]
    _upsert_topic(database, topic, event["label"], event["words"])
    if event["kind"] in _BIRTH_KINDS:
        database.execute("UPDATE topics SET born = ? WHERE topic = ?", [time, topic])
    elif event["kind"] in _END_KINDS:
        parameters = [time, event["other"], topic]
        database.execute("UPDATE topics SET ended = ?, successor = ? WHERE topic = ?", parameters)


def _store_current_topics(database: sqlite3.Connection, topics: Sequence[Json]) -> None:
    database.execute("UPDATE topics SET is_current = 0 WHERE is_current")
    for topic in topics:
        words = [word["word"] for word in topic["words"]]
        _upsert_topic(database, topic["id"], ", ".join(topic["phrases"][:3]), words)
        database.execute(
            "UPDATE topics SET is_current = 1, name = ?, is_hidden = ? WHERE topic = ?",
            [topic["name"], topic["hidden"], topic["id"]],
        )
        if topic["name"]:
            _index_topic(database, topic["id"], [topic["name"], *topic["phrases"], *words])


def _upsert_topic(database: sqlite3.Connection, topic: int, label: str, words: list[str]) -> None:
    cursor = database.execute(
        "INSERT INTO topics(topic, label, words) VALUES (?1, ?2, ?3) ON CONFLICT(topic) DO UPDATE"
        " SET label = ?2, words = ?3 WHERE label IS NOT ?2 OR words IS NOT ?3",
        [topic, label, encode_json(words)],
    )
    if cursor.rowcount:
        _index_topic(database, topic, [label, *words])


def _index_topic(database: sqlite3.Connection, topic: int, words: list[str]) -> None:
    row = [topic, fold_text(" ".join(words))]
    database.execute("REPLACE INTO topic_search(rowid, words) VALUES (?, ?)", row)


def _add_history_points(database: sqlite3.Connection, points: Sequence[Json]) -> None:
    rows = [
        (
            point["documents"],
            point["time"],
            point["version"],
            point["published"],
            encode_json(point["topics"]),
        )
        for point in points
    ]
    execute_with_rows(database, "INSERT OR IGNORE INTO history VALUES {}", rows)
    spans: dict[int, tuple[int, str, int, int]] = {}
    for point in points:
        for topic, label, _ in point["topics"]:
            first = spans[topic][2] if topic in spans else point["documents"]
            spans[topic] = topic, label, first, point["documents"]
    execute_with_rows(
        database,
        "INSERT INTO topics(topic, label, first_moment, last_moment) VALUES {}"
        " ON CONFLICT(topic) DO UPDATE SET last_moment = excluded.last_moment,"
        " first_moment = coalesce(first_moment, excluded.first_moment)",
        list(spans.values()),
    )


def _estimate_coverage(database: sqlite3.Connection, points: Sequence[Json]) -> None:
    """Fill `coverage` without articles, assigning each history bucket to its midpoint's day."""
    counts: dict[int, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    labels, previous_documents = {}, 0
    for point in points:
        day = schema.parse_iso_time(point["time"] or point["published"]) // schema.SECONDS_PER_DAY
        document_count = point["documents"] - previous_documents
        previous_documents = point["documents"]
        periods = (schema.DAY_UNIT, day), (schema.MONTH_UNIT, schema.get_month_start(day))
        for topic, label, share in [*point["topics"], (schema.ALL_TOPICS, None, 1)]:
            labels[topic, day] = label
            for period in periods:
                key = schema.compute_coverage_key(schema.ALL_OUTLETS, *period)
                counts[key][topic] += document_count * share
    rows = []
    for key, sums in counts.items():
        entries = (
            schema.COVERAGE_ENTRY.pack(topic, round(weight), weight)
            for topic, weight in sorted(sums.items())
        )
        rows.append((key, 0, sums[schema.ALL_TOPICS], b"".join(entries)))
    execute_with_rows(database, "INSERT INTO coverage VALUES {}", rows)
    label_rows = [(*key, label) for key, label in labels.items() if label]
    execute_with_rows(database, "INSERT INTO labels VALUES {}", label_rows)
