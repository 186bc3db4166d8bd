"""Pinned topics: subjects that start from seed words, and named topics."""

import numpy as np

from nid_stream.compute import dense
from nid_stream.topics import constants
from nid_stream.topics.statistics import StreamStatistics
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.anchors import Anchor, Anchors, get_pinned_mask
from nid_stream.topics.window import Window

_SEED_WEIGHT = 0.01
"""About the probability of a topic's leading word."""


def compute_window_anchor(
    seed_words: np.ndarray, window: Window, token_counts: np.ndarray
) -> Anchor | None:
    """Return an anchor of the words that co-occur with `seed_words`, or None if none is present.

    This is a row of the second moment, minus half of the unigram distribution. A document's
    weight is quadratic in its seed mentions, so a single incidental mention has little effect.
    """
    documents, is_seed = window.documents, np.zeros(len(token_counts), np.float32)
    is_seed[seed_words] = 1
    mentions = documents.sum_rows(is_seed.take(documents.words) * np.sqrt(documents.counts))
    weights = window.weights * mentions**2 / documents.sum_rows().clip(1e-30)
    counts = documents.sum_by_word(len(token_counts), weights)[0]
    if not counts.any():
        return None
    probabilities = (counts / counts.sum() - 0.5 * token_counts / token_counts.sum()).clip(0)
    return Anchor.from_probabilities(probabilities, is_pinned=True)


def compute_moment_anchor(seed_words: np.ndarray, statistics: StreamStatistics) -> Anchor:
    """Return an anchor from the running moments, for `seed_words` that are not in the window."""
    moments, probabilities = statistics.moments, np.zeros(len(statistics.token_counts))
    row = (moments.factor @ moments.factor[np.isin(moments.words, seed_words)].sum(axis=0)).clip(0)
    probabilities[moments.words] = 0.5 * row / max(row.sum(), 1e-30)
    probabilities[seed_words] += min(_SEED_WEIGHT, 0.5 / len(seed_words))
    return Anchor.from_probabilities(probabilities, is_pinned=True)


def admit_pinned_topics(
    topics: TopicSet,
    carried_topics: TopicSet,
    anchors: Anchors,
    statistics: StreamStatistics,
    smoothing: np.ndarray,
    topic_limit: int,
) -> tuple[np.ndarray, TopicSet]:
    """Return the retained columns of `topics`, and the pinned topics to append.

    These are a new topic for each pinned anchor that has none, and `carried_topics`.
    """
    present_ids = {*topics.ids.tolist(), *carried_topics.ids.tolist()}
    missing_anchors = {
        topic_id: anchor
        for topic_id, anchor in anchors.items()
        if anchor.is_pinned and topic_id not in present_ids
    }
    new_topics = carried_topics
    if missing_anchors:
        # Document frequencies discount the words that a few long documents repeat.
        background = statistics.document_frequencies.sum(axis=1)
        topic_mass = statistics.token_counts.sum() / topic_limit
        anchor_topics = _create_anchor_topics(missing_anchors, background, topic_mass, smoothing)
        new_topics = anchor_topics.select_columns(np.arange(len(missing_anchors)), carried_topics)
    if not new_topics:
        return np.arange(len(topics)), new_topics
    retained_columns = _select_retained_columns(
        topics, get_pinned_mask(topics, anchors), new_topics, topic_limit, statistics.token_counts
    )
    return retained_columns, new_topics


def _create_anchor_topics(
    anchors: Anchors, background: np.ndarray, topic_mass: float, smoothing: np.ndarray
) -> TopicSet:
    """Return topics of `topic_mass` tokens: each anchor, completed with `background` words."""
    distributions = np.empty((len(background), len(anchors)), np.float32)
    for column, anchor in enumerate(anchors.values()):
        distributions[:, column] = (1 - anchor.weights.sum()) * background / background.sum()
        distributions[anchor.words, column] += anchor.weights
    topics = TopicSet.create(distributions * np.float32(topic_mass) + smoothing[:, None])
    topics.ids = np.array(list(anchors), np.int64)
    return topics


def _select_retained_columns(
    topics: TopicSet,
    is_pinned: np.ndarray,
    new_topics: TopicSet,
    topic_limit: int,
    token_counts: np.ndarray,
) -> np.ndarray:
    """Return the columns of `topics` that are retained when the pinned `new_topics` are added.

    A topic that is similar to one of them is removed, then the smallest, down to `topic_limit`.
    """
    words = np.argsort(-token_counts, kind="stable")[: constants.MAX_MOMENT_WORDS]
    scale = ((token_counts[words] + token_counts.mean()) ** -0.5).astype(np.float32)[:, None]
    similarity = dense.compute_cosines(
        new_topics.get_probabilities(words) * scale, topics.get_probabilities(words) * scale
    )
    keep_mask = np.ones(len(topics), bool)
    for row in similarity * ~is_pinned:
        keep_mask[row.argmax()] &= row.max() < constants.SAME_SUBJECT_SIMILARITY
    mass_order = np.argsort(np.where(keep_mask & ~is_pinned, topics.mass, np.inf), kind="stable")
    keep_mask[mass_order[: max(0, keep_mask.sum() + len(new_topics) - topic_limit)]] = False
    return np.flatnonzero(keep_mask | is_pinned)
