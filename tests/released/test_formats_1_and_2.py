"""Files of formats 1 and 2 load completely. Each archive has 60 texts, a model and a state."""

import json
import tarfile
from pathlib import Path

import pytest

from nid_stream import Snapshot, TopicModel
from nid_stream.cli import main
from nid_stream.model.validation import validate_checkpoint
from nid_stream.persistence import migrations, storage
from nid_stream.sources.kafka.position import TopicPosition
from tests import feeds
from tests.commands import write_lines
from tests.released import generate

SUBJECTS = ["bank", "goal", "vote"]


@pytest.fixture(params=[1, 2])
def release_directory(request, tmp_path):
    with tarfile.open(Path(generate.__file__).with_name(f"format{request.param}.tar.xz")) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(tar.extractfile(member).read())
    return tmp_path


def test_a_model_keeps_its_open_block_and_its_ids(release_directory):
    model = TopicModel.load(release_directory / "model")
    ids = feeds.get_subject_topic_ids(model.snapshot)
    assert (sorted(ids), model._pipeline.unrefreshed_count) == (SUBJECTS, 10)
    model.learn_many(feeds.generate_texts(SUBJECTS, 400, seed=1))
    assert feeds.get_subject_topic_ids(model.refresh()) == ids
    assert model.documents["read"] == 460


def test_a_state_resumes_where_its_file_ended(release_directory):
    state, before = release_directory / "state", Snapshot.load(release_directory / "state")
    published = json.loads((state / "latest.json").read_text())
    assert before.to_dict()["topics"] == [{**t, "surging": False} for t in published["topics"]]
    new_records = [{"text": text} for text in feeds.generate_texts(SUBJECTS, 40, seed=1)]
    write_lines(release_directory / "news.jsonl", new_records, "a")
    assert not main(["run", str(release_directory / "news.jsonl"), "--state", str(state)])
    after = Snapshot.load(state)
    assert after.documents["read"] == 100
    assert feeds.get_subject_topic_ids(after) == feeds.get_subject_topic_ids(before)


@pytest.mark.parametrize("max_words", [5000, 100_000], ids=["mature", "never refreshed"])
def test_a_loaded_model_has_the_moment_word_limit_of_a_new_one(
    release_directory, max_words, monkeypatch
):
    def get_moments(model):
        return model._pipeline.get_state()["engine"]["learner"]["statistics"]["moments"]

    version, tree = storage.read_versioned_tree(release_directory / "model", "model")
    tree["engine"]["learner"]["moments"]["most_words"] = max_words
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", version)
        storage.write_tree(release_directory / "model", "model", tree)
    loaded_model = TopicModel.load(release_directory / "model")
    new_model = loaded_model.clone()
    for model in (loaded_model, new_model):
        model.learn_many(feeds.generate_texts(SUBJECTS, 100, seed=2))
        model.refresh()
    assert (
        get_moments(loaded_model)["most_words"] == get_moments(new_model)["most_words"] != max_words
    )


def test_a_kafka_position_resumes_from_its_offsets(release_directory, monkeypatch):
    path = max((release_directory / "state" / "checkpoints").iterdir())
    version, tree = storage.read_versioned_tree(path, "checkpoint")
    released_position = {"offsets": {"0": 7}, "last_read": {"0": [6, 123]}, "topic_id": None}
    tree["state"]["positions"]["kafka:news"] = released_position
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", version)
        storage.write_tree(path, "checkpoint", tree)
    migrated_tree = migrations.read_tree(path, "checkpoint", validate_checkpoint)
    position = migrated_tree["state"]["positions"]["kafka:news"]
    assert TopicPosition.from_json(position) == TopicPosition({0: 7}, {0: (6, 123)})
