import itertools
import random

import pytest

from nid_stream.text import Encoder


def to_count_dicts(bags, words):
    """Return each document as {word: count}."""
    return [
        {
            words[slot]: count
            for slot, count in zip(bags.words[start:stop], bags.counts[start:stop], strict=True)
        }
        for start, stop in itertools.pairwise(bags.indptr)
    ]


def learn_texts(encoder, texts, titles=None):
    bags, _ = encoder.encode_texts(texts, titles or [None] * len(texts))
    return to_count_dicts(bags, encoder.words)


def encode_texts(lexicon, texts):
    return to_count_dicts(lexicon.encode_texts(texts, [None] * len(texts)), lexicon.words)


def extract_words(text, **settings):
    return list(learn_texts(Encoder(1000, **settings), [text])[0])


class ArticleGenerator:
    """Generates articles on twenty subjects from random pseudo-words."""

    def __init__(self):
        self.random = random.Random(0)
        self.subjects = [[self.generate_word() for _ in range(60)] for _ in range(20)]

    def generate_word(self):
        return "".join(self.random.choices("bcdfgklmnprstvz", k=7))

    def generate_sentence(self, subject):
        words = self.random.choices(self.subjects[subject], k=8)
        return "The {} {} of {} {} was {} {} in {} {}.".format(*words)

    def generate_article(self, subject=None, sentence_count=8):
        subject = self.random.randrange(20) if subject is None else subject
        return " ".join(self.generate_sentence(subject) for _ in range(sentence_count))


@pytest.fixture
def article_generator():
    return ArticleGenerator()
