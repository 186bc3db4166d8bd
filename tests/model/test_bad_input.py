import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from nid_stream import NidStreamError, TopicModel
from tests import feeds

SUBJECTS = ["bank", "goal", "vote"]


def assert_valid_snapshot(snapshot):
    json.dumps(snapshot.to_dict(), allow_nan=False)
    assert np.allclose(snapshot.topic_word.sum(axis=1), 1)
    assert (snapshot.topic_word >= 0).all()
    assert np.isfinite(snapshot.correlations).all()
    for word in snapshot.words[:2] if snapshot.topics else ():
        assert sum(snapshot.transform_one({word: 1}).values()) == pytest.approx(1)


def test_queries_before_any_learning_are_empty():
    model = TopicModel()
    assert model.snapshot is None
    assert model.transform_one("rates rise") == {}
    assert model.transform_many(["rates", {"rise": 1}]) == [{}, {}]
    assert model.transform_many(pd.DataFrame({"rates": [1, 2]})).shape == (2, 0)
    assert model.refresh().topics == ()
    assert model._pipeline.missing_document_count > 0


STREAMS = {
    "empty": ["", {}, None, "the of and", {"zero": 0}] * 100,
    "one word each": [{f"w{n % 7}": 1} for n in range(700)],
    "one word": [{"only": 5}] * 700,
    "one bag": [{"a": 1, "b": 2, "c": 3}] * 1000,
    "one text": ["Central bank raises interest rates again"] * 1000,
    "no word twice": [{f"a{n}": 1, f"b{n}": 1, f"c{n}": 1} for n in range(700)],
    "pairs": [{f"a{n % 3}": 1, f"b{n % 3}": 1} for n in range(700)],
    "tiny counts": [
        {w: n * 1e-11 for w, n in bag.items()} for bag in feeds.generate_bags(SUBJECTS, 700)
    ],
    "huge counts": [
        {w: n * 1e300 for w, n in bag.items()} for bag in feeds.generate_bags(SUBJECTS, 700)
    ],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"refine": False, "damping": False}, {"half_life": 1}])
@pytest.mark.parametrize("stream", STREAMS)
def test_degenerate_streams_give_valid_snapshots_and_the_model_recovers(stream, settings):
    model = TopicModel(**settings)
    model.learn_many(STREAMS[stream])
    assert_valid_snapshot(model.refresh())
    assert model.documents["read"] == len(STREAMS[stream])
    model.learn_many(feeds.generate_bags(SUBJECTS, 1500))
    assert_valid_snapshot(model.refresh())
    if not settings and stream != "huge counts":
        assert feeds.get_subject_topic_ids(model.snapshot).keys() >= set(SUBJECTS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_random_calls_preserve_snapshot_invariants(seed, monkeypatch):
    monkeypatch.setattr("nid_stream.topics.constants.WARMUP_DOCUMENT_COUNT", 200)
    rng = np.random.default_rng(seed)

    def choose_value(*choices):
        return choices[rng.integers(len(choices))]

    model = TopicModel(
        choose_value(1, 2, 16, 17, "auto"),
        choose_value(None, 3, 200, "1h"),
        choose_value("auto", "stable", "single-topic"),
        refine=choose_value(True, True, False),
        damping=choose_value(True, False),
        max_words=choose_value(2, 30, 1000),
        refresh_every=choose_value(None, 40),
    )
    retired_ids, ids = set(), set()
    for step in range(25):
        subjects = [f"s{n}" for n in rng.integers(9, size=rng.integers(1, 6))]
        documents = feeds.generate_bags(
            subjects, choose_value(0, 1, 30, 280), step, choose_value(1, 2, 25)
        )
        model.learn_many(
            documents, choose_value(None, step * 1000, rng.uniform(0, 4e9, len(documents)))
        )
        if rng.random() < 0.3:
            model.configure(
                n_topics=choose_value(1, 3, 18), half_life=choose_value(None, 100, "1h")
            )
        snapshot = model.refresh()
        assert_valid_snapshot(snapshot)
        assert len(snapshot.words) <= model.max_words
        assert len(snapshot.topics) <= (100 if model.n_topics == "auto" else model.n_topics)
        assert not retired_ids & set(snapshot.topic_ids)
        retired_ids, ids = retired_ids | (ids - set(snapshot.topic_ids)), set(snapshot.topic_ids)


@pytest.mark.parametrize("invalid_count", [np.nan, np.inf, -1, "two", None])
def test_invalid_counts_are_rejected_and_leave_the_model_unchanged(invalid_count):
    model, valid_documents = TopicModel(), feeds.generate_bags(SUBJECTS, 400)
    with pytest.raises(NidStreamError, match="counts"):
        model.learn_one({"fine": 1, "bad": invalid_count})
    with pytest.raises(NidStreamError, match="counts"):
        model.learn_many([*valid_documents, {"bad": invalid_count}])
    if isinstance(invalid_count, int | float):
        X = np.ones((400, 2))
        X[-1, -1] = invalid_count
        with pytest.raises(NidStreamError, match="counts"):
            model.learn_counts(sparse.csr_array(X), ["a", "b"])
    assert (model.documents["read"], model.refresh().words) == (0, ())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TopicModel(0), "n_topics must be from 1 to"),
        (lambda: TopicModel(10**6), "n_topics must be from 1 to"),
        (lambda: TopicModel(half_life="soon"), "half_life must be"),
        (lambda: TopicModel(half_life=-5), "half_life must be"),
        (lambda: TopicModel(prior="normal"), "prior must be one of"),
        (lambda: TopicModel().learn_many("one text"), "sequence of documents"),
        (lambda: TopicModel().learn_one(["a", "b"]), "text or"),
        (lambda: TopicModel().learn_one("text", t="whenever"), "not a time"),
        (lambda: TopicModel().learn_many(["a", "b"], t=[1]), "2 documents, but 1 times"),
        (lambda: TopicModel().learn_counts(sparse.eye(3), ["a"]), "1 column names"),
        (lambda: TopicModel().configure(seed=1), "seed is 0"),
        (lambda: TopicModel().name_topic(4, "x"), "no topic 4"),
    ],
)
def test_error_messages_name_their_cause(call, message):
    with pytest.raises(NidStreamError, match=message):
        call()


def test_unseen_words_are_ignored():
    model = TopicModel(3)
    model.learn_many(feeds.generate_bags(SUBJECTS, 300))
    assert model.transform_one({"never": 3}) == {}
    assert model.transform_one({"never": 3, "bankaa": 1}) == model.transform_one({"bankaa": 1})


@pytest.mark.parametrize("scale", [0.5, 0.01])
def test_fractional_counts_give_topics(scale):
    model = TopicModel(3)
    model.learn_many(
        [{w: n * scale for w, n in b.items()} for b in feeds.generate_bags(SUBJECTS, 700)]
    )
    snapshot = model.refresh()
    assert feeds.get_subject_topic_ids(snapshot).keys() == set(SUBJECTS)
    assert all(len({word.word[:-2] for word in t.words[:10]}) == 1 for t in snapshot.topics)


@pytest.mark.parametrize("settings", [{}, {"refine": False, "damping": False}])
@pytest.mark.parametrize("index", [0, 500, 900])
def test_one_huge_count_does_not_dominate_a_topic(settings, index):
    documents = feeds.generate_bags(SUBJECTS, 900)
    documents.insert(index, {"spam": 1e9, "bankaa": 1, "goalab": 2})
    model = TopicModel(3, **settings)
    model.learn_many(documents)
    snapshot = model.refresh()
    assert feeds.get_subject_topic_ids(snapshot).keys() == set(SUBJECTS)
    assert snapshot.topic_word[:, snapshot.words.index("spam")].max() < 0.01


@pytest.mark.filterwarnings("error")
def test_every_word_can_become_a_stop_word():
    model = TopicModel(3)
    model.learn_many(feeds.generate_texts(SUBJECTS, 400))
    model.configure(stop_words=np.array(model.refresh().words))
    json.dumps(model.refresh().to_dict(), allow_nan=False)
    model.learn_many(feeds.generate_texts(["rain", "snow"], 400))
    assert_valid_snapshot(model.refresh())
    assert feeds.get_subject_topic_ids(model.snapshot).keys() >= {"rain", "snow"}
