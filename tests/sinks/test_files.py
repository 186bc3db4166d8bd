import json

import pytest

from nid_stream.config.run import OutputSettings, SavedOptions
from nid_stream.state import outbox
from nid_stream.state import writer as writer_module
from nid_stream.state.reader import StateReader
from nid_stream.state.writer import SnapshotWriter
from nid_stream.utils import journal
from tests.commands import generate_articles, read_lines, run_command, write_lines


def test_a_partial_line_is_dropped_before_the_next_append(tmp_path):
    path, line = tmp_path / "journal.jsonl", b'{"words":["one","two"]}'
    for prefix_length in range(len(line) + 1):
        path.write_bytes(b'{"first":1}\n' + line[:prefix_length])
        journal.append_lines(path, b'{"last":1}\n')
        assert read_lines(path) == [{"first": 1}, {"last": 1}]


class StubSnapshot:
    """The subset of `Snapshot` that `SnapshotWriter` uses."""

    def __init__(self, version):
        self.version = version

    def save(self, path):
        path.write_bytes(b"")

    def to_dict(self):
        points = [
            {"documents": 100 * n, "time": None, "share": 0.5} for n in range(1, self.version + 1)
        ]
        topics = [{"id": topic_id, "label": "words", "history": points[-3:]} for topic_id in (1, 2)]
        events = [{"kind": "surging", "topic": 1, "documents": 100 * self.version}]
        return {"version": self.version, "documents": {}, "topics": topics, "events": events}


def test_journals_stay_bounded_and_the_history_spans_all_versions(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_JOURNAL_BYTES", 6000)
    monkeypatch.setattr(outbox, "SNAPSHOT_QUEUE", outbox.SNAPSHOT_QUEUE._replace(max_entries=7))
    monkeypatch.setattr("os.fsync", lambda _: None)
    for version in range(1, 301):
        writer = SnapshotWriter(tmp_path)
        writer.store_snapshot(StubSnapshot(version))
        writer.announce_versions(
            max_snapshots=5,
            options=SavedOptions(output=OutputSettings(publish="kafka://broker:9092/topics")),
        )
    reader = StateReader(tmp_path)
    documents = [point["documents"] for point in read_lines(tmp_path / "history.jsonl")]
    assert documents == sorted(set(documents))
    assert (documents[0], documents[-1]) == (100, 30_000)
    assert len({count // 6000 for count in documents}) == 6
    events = read_lines(tmp_path / "events.jsonl")
    assert [event["version"] for event in events[-3:]] == [298, 299, 300]
    assert all(path.stat().st_size <= 6000 for path in tmp_path.glob("*.jsonl"))
    assert reader.list_versions() == [296, 297, 298, 299, 300]
    assert len(list((tmp_path / "outbox").iterdir())) == 7


def test_a_dead_run_is_not_shown_as_running(tmp_path):
    status = {"running": True, "healthy": True, "updated": "2020-01-01T00:00:00Z"}
    (tmp_path / "status.json").write_text(json.dumps(status))
    reported_status = StateReader(tmp_path).read_status()
    assert reported_status.items() >= {"running": False, "healthy": False}.items()


@pytest.mark.parametrize(("title_length", "event_count"), [(10, 1), (5000, 1), (10, 50_000)])
def test_a_snapshot_fits_in_a_kafka_message(title_length, event_count):
    topic = {
        "words": [{"word": "missile", "weight": 0.0123456789}] * 25,
        "headlines": [{"title": "x" * title_length}] * 5,
        "history": [
            {"documents": n, "time": "2020-01-01T00:00:00Z", "share": 0.1} for n in range(48)
        ],
    }
    snapshot = {"version": 3, "topics": [topic] * 300, "events": [{"kind": "born"}] * event_count}
    message = outbox.abridge_snapshot(json.dumps(snapshot).encode())
    assert len(message) <= outbox.MAX_MESSAGE_BYTES
    abridged_snapshot = json.loads(message)
    assert (abridged_snapshot["abridged"], len(abridged_snapshot["topics"])) == (True, 300)
    assert len(abridged_snapshot["topics"][0]["words"]) >= 10
    assert abridged_snapshot["topics"][0]["history"][-1]["documents"] == 47


@pytest.mark.parametrize(
    ("events", "shares", "expected_message"),
    [
        ("state/events.jsonl", "shares.jsonl", "reserved by the state directory"),
        ("sent.jsonl", "state/dead-letters.jsonl", "reserved by the state directory"),
        ("sent.jsonl", "sent.jsonl", "must be different files"),
    ],
)
def test_an_output_never_shares_its_file(tmp_path, monkeypatch, events, shares, expected_message):
    monkeypatch.chdir(tmp_path)
    feed = write_lines(tmp_path / "news.jsonl", generate_articles(100))
    run_arguments = "run", feed, "--state", "state"
    assert run_command(*run_arguments).status == 0
    result = run_command(*run_arguments, "--events", events, "--shares", shares)
    assert (result.status, expected_message in result.log) == (1, True)
    assert run_command(*run_arguments).status == 0
