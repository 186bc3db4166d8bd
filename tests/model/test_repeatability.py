"""The same documents give the same topics, however they arrive and wherever they are saved."""

import gc
import itertools
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

from nid_stream import NidStreamError, Snapshot, TopicModel, priors
from nid_stream.compute.garbage_collection import pause_garbage_collection
from nid_stream.errors import DamagedFileError
from nid_stream.persistence import storage
from nid_stream.topics.learner import Learner
from tests import feeds

CORPUS = priors.draw_corpus(priors.Dirichlet(0.5), 6500, n_topics=6, n_words=700, length=30)
TEXTS, TIMES = CORPUS.texts(), 1.7e9 + 600.0 * np.arange(6500)
SETTINGS = [
    {},
    {"half_life": "5d", "max_words": 300},
    {"half_life": 900, "refine": False, "prior": priors.LaplaceExponent(np.log1p, 0.5)},
]


def assert_snapshots_equal(expected, actual):
    assert expected.topics
    assert expected.words == actual.words
    assert np.array_equal(expected.topic_word, actual.topic_word)
    assert expected.to_dict() == actual.to_dict()


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_batching_and_saving_change_nothing(settings, tmp_path):
    reference_model, batched_model = TopicModel(6, **settings), TopicModel(6, **settings)
    reference_model.learn_many(TEXTS, TIMES)
    split_points = np.sort(np.random.default_rng(0).integers(len(TEXTS), size=7))
    for batch_index, (start, stop) in enumerate(
        itertools.pairwise([0, 3, *split_points, len(TEXTS)])
    ):
        if batch_index % 2:
            batched_model.learn_many(TEXTS[start:stop], TIMES[start:stop])
        else:
            for text, time in zip(TEXTS[start:stop], TIMES[start:stop], strict=True):
                batched_model.learn_one(text, time)
        unrefreshed_count = batched_model._pipeline.unrefreshed_count
        batched_model.transform_one("words never seen " + TEXTS[0])
        batched_model.save(tmp_path / "model")
        batched_model = TopicModel.load(tmp_path / "model")
        assert batched_model._pipeline.unrefreshed_count == unrefreshed_count
    assert_snapshots_equal(reference_model.refresh(), batched_model.refresh())


def test_every_form_of_counts_gives_the_same_topics():
    X, words = CORPUS.counts[:800], np.array(CORPUS.words)
    order = np.random.default_rng(0).permutation(len(words))
    models = [TopicModel(6) for _ in range(4)]
    models[0].learn_counts(X, words)
    models[1].learn_counts(X[:, order].tocsc(), words[order])
    models[2].learn_many(pd.DataFrame(X.toarray(), columns=words))
    for row in X.toarray():
        models[3].learn_one({words[column]: row[column] for column in order if row[column]})
    for model in models[1:]:
        assert_snapshots_equal(models[0].refresh(), model.refresh())


@pytest.mark.parametrize("settings", [{"max_words": 300}, {"n_topics": 70}], ids=str)
def test_one_matrix_equals_its_batches_across_trims_and_with_many_topics(settings, tmp_path):
    reference_model, batched_model = TopicModel(**settings), TopicModel(**settings)
    corpus = priors.draw_corpus(priors.Dirichlet(0.5), 9000, n_topics=70, n_words=700, length=30)
    reference_model.learn_counts(corpus.counts, corpus.words)
    for start in range(0, 9000, 700):
        batched_model.learn_counts(corpus.counts[start : start + 700], corpus.words)
        batched_model.save(tmp_path / "model")
        batched_model = TopicModel.load(tmp_path / "model")
    assert_snapshots_equal(reference_model.refresh(), batched_model.refresh())


def test_an_interrupted_refresh_can_be_repeated(monkeypatch):
    reference_model, interrupted_model = (
        TopicModel(6, half_life=2000, max_words=300) for _ in range(2)
    )
    for model in (reference_model, interrupted_model):
        model.learn_many(TEXTS)
    with monkeypatch.context() as patch:
        learn = Learner.learn

        def learn_then_interrupt(*arguments):
            learn(*arguments)
            raise KeyboardInterrupt

        patch.setattr(Learner, "learn", learn_then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            interrupted_model.refresh()
    assert_snapshots_equal(reference_model.refresh(), interrupted_model.refresh())


@pytest.fixture
def model_path(tmp_path):
    model = TopicModel(3)
    model.learn_many(feeds.generate_texts(["bank", "goal", "vote"], 350))
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_saved_model_has_a_version_and_no_pickle(model_path):
    with zipfile.ZipFile(model_path) as archive:
        assert json.loads(archive.read("index.json"))["format"] == storage.FORMAT_VERSION
        arrays = [name for name in archive.namelist() if not name.endswith(".json")]
        assert {np.load(archive.open(name)).dtype.kind for name in arrays} <= set("biuf")


def test_learning_and_saving_leave_nothing_for_the_garbage_collector(model_path):
    """Collections are rare, and until one a reference cycle would retain large arrays."""
    model = TopicModel.load(model_path)

    def count_garbage(seed):
        gc.collect()
        with pause_garbage_collection():
            model.learn_many(feeds.generate_texts(["bank", "goal", "vote"], 450, seed=seed))
            model.refresh().save(model_path.with_name("snapshot"))
            model.save(model_path)
            return gc.collect()

    count_garbage(1)  # Loading kernels leaves some.
    assert count_garbage(2) == 0


def test_damaged_files_and_newer_formats_are_rejected(model_path, monkeypatch):
    content = model_path.read_bytes()
    flipped_content = bytearray(content)
    flipped_content[200] ^= 1
    for damaged_content in (content[: len(content) // 2], flipped_content, b"", pickle.dumps({})):
        model_path.write_bytes(damaged_content)
        with pytest.raises(DamagedFileError):
            TopicModel.load(model_path)
    model_path.write_bytes(content)
    with pytest.raises(NidStreamError, match="holds a model, not a snapshot"):
        Snapshot.load(model_path)
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(NidStreamError, match="upgrade"):
        TopicModel.load(model_path)


def test_a_custom_tokenizer_must_be_passed_to_load(tmp_path):
    model = TopicModel(2, tokenizer=str.split)
    model.learn_many(feeds.generate_texts(["A+", "B#"], 100))
    snapshot = model.refresh()
    model.save(tmp_path / "model")
    with pytest.raises(NidStreamError, match="tokeni"):
        TopicModel.load(tmp_path / "model")
    loaded = TopicModel.load(tmp_path / "model", tokenizer=str.split)
    assert loaded.transform_one("A+aa A+ab") == snapshot.transform_one("A+aa A+ab") != {}


def test_topics_are_plain_data_and_the_collector_is_left_as_it_was(model_path):
    topic = TopicModel.load(model_path).refresh().topics[0]
    assert gc.isenabled()
    assert json.loads(json.dumps(vars(topic)))["words"][0] == list(topic.words[0])


def test_a_snapshot_never_changes(model_path, tmp_path):
    model = TopicModel.load(model_path)
    snapshot = model.refresh()
    snapshot.save(tmp_path / "snapshot")
    model.learn_many(feeds.generate_texts(["rain"], 700))
    model.name_topic(model.snapshot.topic_ids[0], "renamed")
    assert_snapshots_equal(snapshot, Snapshot.load(tmp_path / "snapshot"))
    assert_snapshots_equal(snapshot, pickle.loads(pickle.dumps(snapshot)))
    with pytest.raises(ValueError, match="read-only"):
        snapshot.topic_word[0, 0] = 1
    with pytest.raises(TypeError):
        snapshot.documents["read"] = 0
    with pytest.raises(AttributeError):
        snapshot.topics = ()
