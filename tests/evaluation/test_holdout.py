import tracemalloc

import numpy as np
import pandas as pd
import pytest

from nid_stream import NidStreamError, Record
from nid_stream.evaluation import hold_out
from nid_stream.priors import Dirichlet, draw_corpus


@pytest.fixture(scope="module")
def texts():
    return draw_corpus(Dirichlet(5), 500, n_words=3000, length=20, concentration=1).texts()


def test_a_duplicate_text_is_never_in_both_splits(texts):
    data = hold_out(texts * 3)
    assert (data.read, data.training.shape[0], data.held_out.shape[0]) == (1500, 450, 50)


def test_labels_stay_with_their_documents_among_texts_counts_and_blanks():
    rng, words = np.random.default_rng(0), ["apple", "bread", "cheese"]
    labels = rng.choice(words, 300).tolist()
    document_builders = [
        lambda word, n: {word: 2.5},
        lambda word, n: Record(f"{word} " * n, word),
        lambda word, n: "",
    ]
    data = hold_out([document_builders[n % 3](label, n) for n, label in enumerate(labels)], labels)
    assert len(data.labels) >= 10
    assert [data.words[column] for column in data.held_out.argmax(axis=1)] == data.labels


def test_a_long_stream_is_sampled_uniformly_in_bounded_memory():
    def generate_documents():
        return ({f"quarter{index // 25_000}": 1.0} for index in range(100_000))

    hold_out([{"word": 1}] * 60)
    tracemalloc.start()
    data = hold_out(generate_documents(), max_documents=1000)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (data.read, data.training.shape) == (100_000, (900, 4))
    assert data.training.sum(axis=0) == pytest.approx(225, abs=50)
    assert peak_bytes < 20e6


def test_very_long_documents_make_the_sample_smaller(monkeypatch):
    monkeypatch.setattr("nid_stream.evaluation.holdout._MIN_BUDGET_BYTES", 0)
    bag = {f"word{index}": 1 for index in range(1000)}
    assert hold_out([bag] * 2000, max_documents=1000).training.shape[0] == 90


@pytest.mark.parametrize(
    ("documents", "expected_message"),
    [([], "has 0"), (["one text again and again"] * 99, "has 1"), ([{"a": -1}] * 99, "negative")],
)
def test_unusable_input_is_rejected(documents, expected_message):
    with pytest.raises(NidStreamError, match=expected_message):
        hold_out(documents)


def test_settings_are_parsed_like_model_settings(texts):
    first_word, second_word, *other_words = hold_out(texts, seed=1).words
    stop_words = f"{first_word}, {second_word}"
    assert hold_out(texts, stop_words=stop_words, seed=np.int64(1)).words == other_words
    with pytest.raises(NidStreamError, match="seed"):
        hold_out(texts, seed=-1)


@pytest.mark.parametrize("missing_label", [None, np.nan, pd.NA])
def test_a_missing_label_becomes_none(texts, missing_label):
    assert set(hold_out(texts, [0, missing_label] * 250).labels) == {0, None}


@pytest.mark.parametrize("label_count", [499, 501])
def test_label_count_must_equal_document_count(texts, label_count):
    with pytest.raises(NidStreamError, match="one label for each"):
        hold_out(texts, ["label"] * label_count)


def test_a_string_mapping_or_data_frame_is_rejected_as_documents(texts):
    for documents in (texts[0], dict.fromkeys(texts, 1), pd.DataFrame(columns=texts)):
        with pytest.raises(NidStreamError, match="a sequence of documents"):
            hold_out(documents)
