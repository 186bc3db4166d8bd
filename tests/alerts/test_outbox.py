"""The outbox's limits, damaged entries and event keys."""

import orjson
import pytest

from nid_stream.config.run import OutputSettings, SavedOptions
from nid_stream.state import outbox
from tests.alerts.samples import build_event

QUEUES_AND_CONTENTS = [
    (outbox.SNAPSHOT_QUEUE, b'{"topics": []}'),
    (outbox.EVENT_QUEUE, b'[{"kind": "born"}]'),
    (outbox.ALERT_QUEUE, orjson.dumps([build_event()])),
]
QUEUE_NAMES = [queue.content_name for queue, _ in QUEUES_AND_CONTENTS]


@pytest.mark.parametrize(("queue", "content"), QUEUES_AND_CONTENTS, ids=QUEUE_NAMES)
def test_damaged_entries_are_named_and_set_aside(tmp_path, caplog, queue, content):
    damaged_contents = [content[:-3], b"", b"\0" * 20, b"[1]"]
    for version, entry in enumerate([*damaged_contents, content], 1):
        queue.add_entry(tmp_path, version, entry)
    (queue.get_directory(tmp_path) / "1 copy.json").touch()
    assert list(queue.iter_entries(tmp_path)) == [(5, content)]
    assert f"{queue.get_directory(tmp_path) / '00000001.json'} is damaged" in caplog.text
    damaged_paths = sorted((tmp_path / outbox.DAMAGED_DIRECTORY).iterdir())
    assert [path.read_bytes() for path in damaged_paths] == damaged_contents
    assert queue.list_versions(tmp_path) == [5]


@pytest.mark.parametrize("fields", [{"time": "2026-13-45"}, {"kind": "matched"}])
def test_an_alert_with_an_invalid_field_is_damaged(tmp_path, fields):
    outbox.ALERT_QUEUE.add_entry(tmp_path, 1, orjson.dumps([build_event(**fields)]))
    assert list(outbox.ALERT_QUEUE.iter_entries(tmp_path)) == []


def test_a_queue_drops_its_oldest_entries_beyond_max_bytes(tmp_path, caplog):
    queue = outbox.EVENT_QUEUE._replace(max_bytes=250)
    for version in range(1, 5):
        queue.add_entry(tmp_path, version, b" " * 100)
    assert queue.list_versions(tmp_path) == [3, 4]
    assert "version 2's events will not be sent" in caplog.text
    queue.add_entry(tmp_path, 5, b" " * 300)
    assert queue.list_versions(tmp_path) == [5]


def test_an_event_key_depends_on_the_event_and_its_publication(tmp_path):
    def compute_key(headline, published):
        events = [{"kind": "born", "documents": 1, "headline": headline}]
        snapshot = {"version": 3, "published": published, "events": events}
        options = SavedOptions(output=OutputSettings(events="events.jsonl"))
        outbox.enqueue_publication(tmp_path, snapshot, b"", options)
        (entry,) = outbox.EVENT_QUEUE.iter_entries(tmp_path)
        ((key, value),) = outbox.build_event_messages(*entry)
        assert orjson.loads(value)["key"] == key.decode()
        return key

    key = compute_key("Ferry", "2026-01-01T00:00:00Z")
    assert key.startswith(b"3-0-")
    assert key == compute_key("Ferry", "2026-01-01T00:00:00Z")
    assert key != compute_key("Tanker", "2026-01-01T00:00:00Z")
    assert key != compute_key("Ferry", "2026-01-02T00:00:00Z")


def test_an_entry_of_the_release_keeps_its_keys():
    messages = outbox.build_event_messages(3, b'[{"kind": "born"}, {"kind": "ended"}]')
    assert [key for key, _ in messages] == [b"3-0", b"3-1"]
