"""Small synthetic feeds with known subjects, and helpers that compare topics with them."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from nid_stream.evaluation import aligned

_WORD_PROBABILITIES = 1 / np.arange(2, 42)
_WORD_PROBABILITIES /= _WORD_PROBABILITIES.sum()


def make_word(subject, rank):
    return f"{subject}{chr(97 + rank // 26)}{chr(97 + rank % 26)}"


def generate_bags(subjects, count, seed=0, length=30):
    """Return `count` bags of words, each sampled from the 40 words of one subject."""
    rng = np.random.default_rng(seed)
    samples = zip(
        rng.choice(subjects, count),
        rng.multinomial(length, _WORD_PROBABILITIES, count),
        strict=True,
    )
    return [{make_word(s, r): int(n) for r, n in enumerate(counts) if n} for s, counts in samples]


def generate_texts(subjects, count, seed=0):
    rng = np.random.default_rng(seed)
    words = (
        [w for w, n in bag.items() for _ in range(n)]
        for bag in generate_bags(subjects, count, seed)
    )
    return [" ".join(rng.permutation(tokens)) for tokens in words]


def get_subject_topic_ids(snapshot):
    """Map the subject of each topic's top word to the topic's id."""
    return {topic.words[0].word[:-2]: topic.id for topic in snapshot.topics}


def compute_subject_share(snapshot, subject):
    return sum(t.share for t in snapshot.topics if t.words[0].word.startswith(subject))


def compute_l1_error(actual, expected):
    """Return the mean L1 distance between topics, under their best one-to-one matching."""
    assert actual.shape == expected.shape
    distances = np.abs(actual[:, None] - expected[None]).sum(axis=2)
    return distances[linear_sum_assignment(distances)].mean()


def compute_corpus_error(corpus, snapshot):
    return compute_l1_error(aligned(snapshot, corpus.words), corpus.topic_word)
