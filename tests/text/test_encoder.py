import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nid_stream import NidStreamError
from nid_stream.persistence import storage
from nid_stream.text import Encoder, Lexicon, reader
from tests.text.conftest import encode_texts, learn_texts


@pytest.fixture
def feed(article_generator):
    texts = []
    for index in range(600):
        text = article_generator.generate_article()
        texts.append(
            [
                f"<p>{text}</p> Click here to subscribe.",
                f"Die {article_generator.generate_word()} ist nicht auf der Straße, "
                "und das war North Korea",
                f"{texts[index // 2] if texts else ''} Updated.",
                f"Man in {article_generator.generate_word()} war",
                "",
            ][index % 5]
        )
    return texts


def save_and_load(instance, path, tokenizer=None):
    storage.write_tree(path, "text", instance.get_state())
    return type(instance).from_state(storage.read_versioned_tree(path, "text")[1], tokenizer)


def test_batches_threads_and_saving_change_nothing(feed, article_generator, tmp_path, monkeypatch):
    reference_encoder = Encoder(9)
    expected = learn_texts(reference_encoder, feed)
    storage.write_tree(tmp_path / "whole", "text", reference_encoder.get_state())

    monkeypatch.setattr(reader, "_CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr(reader, "get_thread_count", lambda: 3)
    encoder, rows = Encoder(9), []
    while len(rows) < len(feed):
        size = article_generator.random.choice([0, 1, 2, 30, 100])
        rows += learn_texts(encoder, feed[len(rows) : len(rows) + size])
        encoder = save_and_load(encoder, tmp_path / "parts")
    assert rows == expected
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()


def test_counted_words_are_not_normalized_and_share_slots_with_text():
    encoder = Encoder(9)
    learn_texts(encoder, ["Gold Straße"])
    words = ["the", "gold", "Gold", "", "strasse", "a\nb\0", "the", "straße"]
    assert encoder.assign_slots(words).tolist() == [2, 0, 3, 4, 5, 6, 2, 1]
    assert encoder.assign_slots(["tin"]).tolist() == [7]
    assert learn_texts(encoder, ["the tin STRASSE"]) == [{"tin": 1, "straße": 1}]
    assert encoder.freeze().find_slots(["Gold", "zinc"]).tolist() == [3, -1]


def test_trim_renumbers_and_a_dropped_word_can_return():
    encoder = Encoder(9)
    learn_texts(encoder, ["gold tin zinc lead"])
    encoder.assign_slots(["zinc"])
    encoder.trim(np.array([False, True, False, True]))
    learn_texts(encoder, ["lead gold"])
    assert encoder.words == ["tin", "lead", "gold"]
    assert encoder.assign_slots(["zinc", "gold"]).tolist() == [3, 2]


def test_state_size_is_bounded_under_continual_new_words():
    encoder, sizes = Encoder(1000), []
    for block in range(40):
        indices = range(block * 10_000, (block + 1) * 10_000)
        learn_texts(encoder, [f"alpha{index} beta{index} gamma{index}" for index in indices])
        encoder.trim(np.arange(len(encoder)) >= len(encoder) - 1000)
        sizes.append(len(pickle.dumps(encoder)))
    assert sizes[-1] < 1.1 * sizes[20]


@pytest.mark.parametrize("tokenizer", [None, str.split])
def test_new_stop_words_exclude_only_words_from_text(tokenizer):
    encoder = Encoder(9, tokenizer=tokenizer)
    learn_texts(encoder, ["Gold tin zinc"])
    encoder.assign_slots(["tin", "the"])
    assert not encoder.compute_ignored_mask().any()
    encoder.configure(["gold", "TIN"], deduplicate=True)
    assert copy.deepcopy(encoder).compute_ignored_mask().tolist() == [True, False, False, False]
    assert learn_texts(encoder, ["Gold zinc"]) == [{"zinc": 1}]


def test_a_lexicon_never_changes(feed, tmp_path):
    encoder = Encoder(9)
    learn_texts(encoder, feed[:300])
    lexicon = encoder.freeze()
    words, expected = list(encoder.words), encode_texts(lexicon, feed)
    learn_texts(encoder, feed[300:])
    encoder.trim(np.arange(len(encoder)) % 2 == 0)
    copies = [pickle.loads(pickle.dumps(lexicon)), save_and_load(lexicon, tmp_path / "file")]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(encode_texts, [lexicon] * 4 + copies, [feed] * 6, timeout=300))
    assert results == [expected] * 6
    assert [encode_texts(lexicon, [text])[0] for text in feed] == expected
    assert list(lexicon.words) == words


def test_an_empty_encoder_is_small_and_has_no_words():
    assert len(pickle.dumps(Encoder(100_000))) < 3000
    assert encode_texts(Encoder(9).freeze(), ["gold", ""]) == [{}, {}]
    assert encode_texts(Encoder(9).freeze(), []) == []


@pytest.mark.parametrize("cls", [Encoder, Lexicon])
def test_loading_requires_a_matching_tokenizer(cls):
    def build_state(tokenizer):
        encoder = Encoder(9, tokenizer=tokenizer)
        learn_texts(encoder, ["C++"])
        return (encoder if cls is Encoder else encoder.freeze()).get_state()

    assert list(cls.from_state(build_state(str.split), str.split).words) == ["C++"]
    with pytest.raises(NidStreamError, match="custom tokenizer"):
        cls.from_state(build_state(str.split))
    with pytest.raises(NidStreamError, match="built-in tokenizer"):
        cls.from_state(build_state(None), str.split)
