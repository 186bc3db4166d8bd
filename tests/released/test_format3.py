"""Files of release 0.2.0 load completely, and the current code writes the same keys."""

import dataclasses
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from nid_stream import Archive, Snapshot, TopicModel
from nid_stream.persistence import storage
from tests.commands import read_lines
from tests.released import generate
from tests.webhook import Webhook


@pytest.fixture
def directory(tmp_path):
    with tarfile.open(Path(__file__).with_name("format3.tar.xz")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def assert_trees_equal(actual, expected, path=""):
    assert type(actual) is type(expected), path
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key in expected:
            assert_trees_equal(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_trees_equal(*pair, f"{path}.{index}")
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_array_equal(actual, expected, path, strict=True)
    else:
        assert actual == expected, path


def test_queries_return_the_recorded_answers(directory):
    expected = json.loads((directory / "answers.json").read_text())
    actual = generate.query_files(directory)
    # Inference uses float32 kernels, whose rounding depends on the processor.
    assert actual.pop("shares") == [pytest.approx(row, abs=1e-4) for row in expected.pop("shares")]
    for name in ("snapshot", "published_snapshot", "model_snapshot"):
        prior, expected_prior = actual[name].pop("prior"), expected[name].pop("prior")
        assert prior.pop("parameters") == pytest.approx(expected_prior.pop("parameters"))
        assert prior == pytest.approx(expected_prior)
    # The release returned the stored labels, and a timeline now builds its own.
    stored_rows = Archive(directory / "state").timeline_rows(step="week", with_labels=False)
    for row, stored_row in zip(actual["timeline_rows"], stored_rows, strict=True):
        assert row["label"]
        row["label"] = stored_row["label"]
    assert_trees_equal(actual, expected)


@pytest.mark.parametrize(
    ("loader_type", "source", "expected"),
    [
        (TopicModel, "model.npz", "model.npz"),
        (TopicModel, "state", "model.npz"),
        (Snapshot, "snapshot.npz", "snapshot.npz"),
        (Snapshot, "state", "snapshot.npz"),
    ],
)
def test_saving_again_writes_the_same_keys_and_arrays(directory, loader_type, source, expected):
    loader_type.load(directory / source).save(directory / "copy.npz")
    trees = [generate.read_saved_file(directory / name) for name in ("copy.npz", expected)]
    assert_trees_equal(trees[0], trees[1] | {"format": storage.FORMAT_VERSION})


def test_a_model_refreshes_its_open_block(directory):
    model = TopicModel.load(directory / "model.npz")
    before = model.snapshot
    assert model.documents["learned"] - before.n_documents == 72
    after = model.refresh()
    assert after.n_documents == model.documents["learned"]
    assert any(story.headline.startswith("Glacier") for story in after.stories)


def test_a_run_resumes_and_empties_the_outbox(directory):
    state, before = directory / "state", Snapshot.load(directory / "state")
    record_count = len((directory / "news.jsonl").read_text().splitlines())
    dead_letters = read_lines(state / "dead-letters.jsonl")
    queued_events = [
        e for path in state.glob("outbox/events/*.json") for e in json.loads(path.read_text())
    ]
    assert "breaking" in {event["kind"] for event in queued_events}

    with Webhook() as webhook:
        options = ["--notify", webhook.url, "--notify-age", "36500d"]
        record_count += generate.resume_state(directory, *options)

    after, archive = Snapshot.load(state), Archive(state)
    counts = {"learned": record_count - 5, "duplicate": 4, "empty": 0, "rejected": 1}
    assert after.documents == {"read": record_count, **counts}
    assert after.version > before.version
    names = [{t.name: t.id for t in s.topics if t.name} for s in (before, after)]
    assert names[0] == names[1]
    assert names[1].keys() == {"Energy", "Harbour news"}
    assert sum(topic.hidden for topic in after.topics) == 1
    assert len(dead_letters) == 1
    assert read_lines(state / "dead-letters.jsonl") == dead_letters

    article_ids = [row["id"] for row in archive.article_rows(hidden=True)]
    assert len(article_ids) == len(set(article_ids)) == record_count - 1
    assert {row["id"] for row in read_lines(directory / "shares.jsonl")} == set(article_ids)
    delivered_events = [event | {"key": None} for event in read_lines(directory / "events.jsonl")]
    assert all(event | {"key": None} in delivered_events for event in queued_events)
    assert "energy" in webhook.text
    assert not list(state.glob("outbox/*/[0-9]*.json"))


def test_saved_files_and_public_json_have_the_released_keys(tmp_path):
    generate.write_files(tmp_path)
    assert generate.collect_key_paths(tmp_path) == generate.KEYS_PATH.read_text().splitlines()


def test_snapshot_objects_have_the_fields_of_their_json(directory):
    """The manual promises this, and the OpenAPI schemas are derived from these fields."""
    snapshot = TopicModel.load(directory / "model.npz").refresh()
    new_model = TopicModel(n_topics=2)
    new_model.learn_many([article["text"] for article in generate.make_articles(0, 3, "ferry")])
    items = [snapshot.topics[0], snapshot.stories[0], snapshot.story_events[0]]
    for item in (*items, new_model.refresh().events[0]):
        assert [field.name for field in dataclasses.fields(item)] == list(item.to_dict())
    topic = snapshot.topics[0]
    for name in ("words", "headlines", "history"):
        assert getattr(topic, name)[0]._asdict() == topic.to_dict()[name][0]
