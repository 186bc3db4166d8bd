import datetime

import numpy as np
import pandas
import pyarrow
import pytest
from scipy import sparse

from nid_stream import TopicModel
from nid_stream.errors import NidStreamError
from nid_stream.records.record import Record

COUNTS = np.array([[5, 1, 0], [4, 2, 1]] * 10)
WORDS = ["oil", "gas", "coal"]
TOTALS = {"oil": 90, "gas": 30, "coal": 10}
TEXTS = ["oil gas oil", "goal match goal"] * 10
EVENT_TIME = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)


def compute_word_totals(model):
    snapshot = model.refresh()
    return dict(zip(snapshot.words, snapshot.word_counts.round(), strict=True))


@pytest.mark.parametrize(
    "words", [{"coal": 2, "oil": 0, "gas": 1}, {2: "coal", 0: "oil", 1: "gas"}, iter(WORDS)]
)
def test_a_vocabulary_names_the_columns_by_index(words):
    model = TopicModel(1)
    model.learn_counts(sparse.csr_array(COUNTS), words)
    assert compute_word_totals(model) == TOTALS


@pytest.mark.parametrize("words", [set(WORDS), dict.fromkeys(WORDS, 7), "oil", None])
def test_unordered_words_are_rejected(words):
    with pytest.raises(NidStreamError, match="in order"):
        TopicModel().learn_counts(COUNTS, words)


@pytest.mark.parametrize("fill_value", [0, 1, np.nan])
def test_a_sparse_frame_may_have_any_fill_value(fill_value):
    model = TopicModel(1)
    model.learn_many(
        pandas.DataFrame(COUNTS, columns=WORDS).astype(pandas.SparseDtype(float, fill_value))
    )
    assert compute_word_totals(model) == TOTALS


@pytest.mark.parametrize("t", [pyarrow.array([EVENT_TIME] * 20), np.array(EVENT_TIME.timestamp())])
@pytest.mark.parametrize("container_type", [pyarrow.array, pandas.Index])
def test_arrow_columns_and_indexes_are_sequences(container_type, t):
    model = TopicModel(2, deduplicate=False)
    model.learn_many(container_type(TEXTS), t)
    assert model.refresh().time == EVENT_TIME.timestamp()
    assert model.transform_many(container_type(TEXTS)) == model.transform_many(TEXTS) != [{}] * 20


def test_records_are_checked_as_single_documents_are():
    model = TopicModel(2, deduplicate=False)
    with pytest.raises(NidStreamError, match="not a time"):
        model.learn_records([Record("oil gas"), Record("oil coal", time="soon")])
    model.learn_records(Record(text, np.nan, EVENT_TIME, 7) for text in TEXTS)
    snapshot = model.refresh()
    assert (snapshot.n_documents, snapshot.time) == (20, EVENT_TIME.timestamp())
    assert snapshot.topics[0].headlines[0].id == "7"


def test_a_name_is_text_and_a_blank_one_is_none():
    model = TopicModel(1, deduplicate=False)
    model.learn_many(TEXTS)
    topic = model.refresh().topics[0]
    model.name_topic(topic.id, 2024)
    assert model.snapshot.topics[0].label == "2024"
    model.name_topic(topic.id, " ")
    assert model.snapshot.topics[0] == topic


def test_a_tokenizer_must_be_a_function():
    with pytest.raises(NidStreamError, match="function"):
        TopicModel(tokenizer="english")
