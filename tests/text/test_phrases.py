import numpy as np

from nid_stream.text import Encoder
from tests.text.conftest import learn_texts


def train_encoder(article_generator, *phrases, encoder=None, repeat_count=30):
    encoder = Encoder(9) if encoder is None else encoder
    texts = [
        f"{article_generator.generate_word()} and {phrase} in {article_generator.generate_word()}"
        for phrase in phrases * repeat_count
    ]
    learn_texts(encoder, texts)
    return encoder


def build_phrases(encoder, words):
    return encoder.build_phrases(encoder.assign_slots(words))


def test_a_phrase_takes_the_rank_of_its_highest_ranked_word(article_generator):
    encoder = train_encoder(
        article_generator, "North Korea", "Kim Jong Un", "Bank of England", "missile, test"
    )
    ranked_words = [
        "korea",
        "missile",
        "jong",
        "england",
        "north",
        "test",
        "un",
        "kim",
        "bank",
        "Zz",
    ]
    expected = ["north korea", "missile", "kim jong un", "bank of england", "test", "Zz"]
    assert build_phrases(encoder, ranked_words) == expected
    assert build_phrases(encoder, []) == []


def test_overlapping_bigrams_are_not_a_trigram(article_generator):
    encoder = train_encoder(article_generator, "white house", "white house", "house speaker")
    assert build_phrases(encoder, ["speaker", "house", "white"]) == ["speaker", "white house"]


def test_randomly_adjacent_words_are_not_a_phrase(article_generator):
    encoder = Encoder(9)
    learn_texts(encoder, [article_generator.generate_article(0) for _ in range(500)])
    assert build_phrases(encoder, article_generator.subjects[0]) == article_generator.subjects[0]


def test_phrase_counts_decay_and_are_preserved_by_trim(article_generator):
    encoder = train_encoder(
        article_generator, "north korea", "korea south", encoder=Encoder(9, deduplicate=False)
    )
    learn_texts(encoder, ["gold, " * 100_000] * 50)
    train_encoder(article_generator, "south korea", encoder=encoder, repeat_count=6)
    encoder.trim(np.isin(encoder.words, ["north", "south", "korea"]))
    assert build_phrases(encoder, ["north", "korea", "south"]) == ["north", "south korea"]


def test_a_word_that_mostly_occurs_alone_is_not_joined(article_generator):
    encoder = train_encoder(article_generator, "China Daily", *["China"] * 30, "Rio de Janeiro")
    phrases = build_phrases(encoder, ["china", "rio", "daily", "janeiro"])
    assert phrases == ["china", "rio de janeiro", "daily"]


def test_chinese_phrases_have_no_spaces(article_generator):
    encoder = train_encoder(article_generator, "经济政策")
    assert build_phrases(encoder, ["政策", "经济"]) == ["经济政策"]
