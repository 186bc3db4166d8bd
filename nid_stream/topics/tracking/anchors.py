"""Anchors, which regularise each topic towards its initial word distribution.

Unconstrained EM moves an inactive topic to the nearest active theme. So a topic decays towards its
anchor instead of zero, and a named topic is frozen while the documents assigned to it do not match
its anchor.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

import numpy as np

from nid_stream.spectral.moments import scatter_rows
from nid_stream.topics import constants
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.window import Window


class Anchor(NamedTuple):
    """Words and their probabilities, in descending order. A named topic's anchor `is_pinned`."""

    words: np.ndarray
    weights: np.ndarray
    is_pinned: bool

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, is_pinned: bool) -> Self:
        """Keep the most probable words of a distribution over the whole vocabulary."""
        threshold = min(constants.MIN_ANCHOR_PROBABILITY, probabilities.max(initial=0) / 10)
        words = np.flatnonzero(probabilities > threshold)
        words = words[np.argsort(-probabilities[words], kind="stable")]
        return cls(words, probabilities[words].astype(np.float32), is_pinned)

    def renumber(self, mapping: np.ndarray) -> Anchor:
        """Return a copy with each slot remapped to `mapping[slot]`. -1 drops the slot."""
        words = mapping[self.words].astype(np.int64)
        return Anchor(words[words >= 0], self.weights[words >= 0], self.is_pinned)


Anchors = Mapping[int, Anchor]
"""By topic id."""


def update_anchors(
    anchors: Anchors, topics: TopicSet, pinned_ids: Collection[int], only_pinned: bool
) -> Anchors:
    """Return the topics' anchors. A new or newly pinned topic is anchored at its current counts."""
    result = {}
    for column, topic_id in enumerate(topics.ids.tolist()):
        anchor, is_pinned = anchors.get(topic_id), topic_id in pinned_ids
        if only_pinned and not is_pinned:
            continue
        if anchor is None or (is_pinned and not anchor.is_pinned):
            anchor = Anchor.from_probabilities(
                topics.counts[:, column] / topics.mass[column], is_pinned
            )
        result[topic_id] = anchor._replace(is_pinned=is_pinned)
    return result


def get_pinned_mask(topics: TopicSet, anchors: Anchors) -> np.ndarray:
    """Return a boolean mask of the pinned topics, shape (topics,)."""
    pinned_ids = [topic_id for topic_id, anchor in anchors.items() if anchor.is_pinned]
    return np.isin(topics.ids, pinned_ids)


def compute_anchor_mass(topics: TopicSet, typical_length: float) -> float:
    """Return the mass, in tokens, that remains of a topic once all its documents have decayed."""
    max_mass = constants.MAX_ANCHOR_MASS_RATIO * topics.mass.mean()
    return float(min(constants.ANCHOR_DOCUMENTS * typical_length, max_mass))


def add_anchor_counts(topics: TopicSet, anchors: Anchors, token_count: float) -> None:
    """Add `token_count` tokens of its anchor's words to each topic, in place.

    They are negligible for an active topic and dominate an inactive one. A pinned topic gets more
    if that is needed to maintain `MIN_PINNED_PROBABILITY_RATIO`.
    """
    for column, topic_id in enumerate(topics.ids.tolist()):
        if anchor := anchors.get(topic_id):
            increments = anchor.weights * token_count
            if anchor.is_pinned:
                min_mass = constants.MIN_PINNED_PROBABILITY_RATIO * topics.mass[column]
                deficits = min_mass * anchor.weights - topics.counts[anchor.words, column]
                increments = np.maximum(increments, deficits)
            topics.counts[anchor.words, column] += increments
            topics.settled[anchor.words, column] += increments
            topics.mass[column] += increments.sum()


class PinConstraint:
    """Prevents pinned topics from drifting to another theme during the sweeps of one refresh.

    A topic is frozen if its expected counts in `new_window`, or its counts after a sweep, do not
    match its anchor. It is unfrozen at the next refresh.
    """

    def __init__(self, topics: TopicSet, anchors: Anchors, new_window: Window) -> None:
        self._columns = np.flatnonzero(get_pinned_mask(topics, anchors))
        self._anchors = [anchors[topic_id] for topic_id in topics.ids[self._columns]]
        self._counts, self._mass = topics.counts[:, self._columns], topics.mass[self._columns]
        self._is_frozen = np.zeros(len(self._columns), bool)
        if self._anchors:
            words, expected_counts = new_window.compute_expected_counts(topics.counts, topics.mass)
            assigned_counts = scatter_rows(
                expected_counts[:, self._columns], words, len(topics.counts)
            )
            # A few documents cannot be expected to use every word, so halve the normaliser.
            self._freeze_dissimilar(
                assigned_counts, np.arange(len(self._columns)), assigned_counts.sum(axis=0) / 2
            )

    def restore_frozen(
        self, counts: np.ndarray, mass: np.ndarray, settled: np.ndarray | None
    ) -> None:
        """Undo a sweep for the frozen topics, in place. After the last sweep, pass `settled`."""
        self._freeze_dissimilar(counts, self._columns, mass[self._columns])
        columns, frozen_counts = self._columns[self._is_frozen], self._counts[:, self._is_frozen]
        if settled is not None:  # whatever the window does not account for is settled
            settled[:, columns] = np.maximum(
                settled[:, columns] + frozen_counts - counts[:, columns], 0
            )
        counts[:, columns], mass[columns] = frozen_counts, self._mass[self._is_frozen]

    def _freeze_dissimilar(self, counts: np.ndarray, columns: np.ndarray, mass: np.ndarray) -> None:
        for index, anchor in enumerate(self._anchors):
            words = anchor.words[: constants.PINNED_WORD_COUNT]
            weights = anchor.weights[: constants.PINNED_WORD_COUNT]
            overlap = np.minimum(weights, counts[words, columns[index]] / max(mass[index], 1e-30))
            self._is_frozen[index] |= overlap.sum() < constants.MIN_PINNED_OVERLAP * weights.sum()
