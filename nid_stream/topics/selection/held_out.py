"""The value of each topic: the held-out log-likelihood that is lost without it."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nid_stream.compute import dense
from nid_stream.compute.sparse import Documents
from nid_stream.topics import constants
from nid_stream.topics.em.refinement import (
    compute_log_likelihoods,
    create_uniform_mixtures,
    fit_mixtures,
)

_MIN_USED_SHARE = 0.08
"""A document uses a topic if the topic's share of it exceeds this."""


class RemovalLoss(NamedTuple):
    """The log-likelihood lost without a topic, its standard error, and the topic's usage."""

    log_likelihood: float
    standard_error: float
    token_count: float
    document_count: float


class HeldOutEvaluator:
    """Measures topics on unseen documents: half of each one's words predict the other half.

    `pseudo_tokens` must smooth mixtures as the prior does, or a generic topic gains by doing so.
    """

    def __init__(
        self,
        documents: Documents,
        weights: np.ndarray,
        counts: np.ndarray,
        scale: np.ndarray,
        pseudo_tokens: float,
    ) -> None:
        self._fit_mixtures = functools.partial(fit_mixtures, pseudo_tokens=pseudo_tokens)
        self._observed, self._target = _split_entries(documents)
        self._weights, self._counts, self._scale = weights, counts, scale.copy()
        self._mixtures = create_uniform_mixtures(documents, len(scale))
        self._fit_mixtures(self._observed, self._mixtures, counts, scale, 12)
        self._log_likelihoods = compute_log_likelihoods(self._target, self._mixtures, counts, scale)
        self._lengths = self._target.sum_rows()
        self.token_count = float(self._lengths.sum())
        self._ablations: dict[int, tuple[np.ndarray, ...]] = {}

    def __len__(self) -> int:
        return len(self._scale)

    def compute_loss(self, topic: int, is_new: bool) -> RemovalLoss:
        """Return the loss from removing column `topic`. Set `is_new` if it is a candidate."""
        self.compute_ablations([topic])
        rows, mixtures, log_likelihoods_after, shares = self._ablations[topic]
        losses = (self._log_likelihoods[rows] - log_likelihoods_after) * self._weights[rows]
        if is_new and len(rows):
            # Two topics that split one theme's words each have a large removal loss, so also test
            # merging them.
            token_gains = (mixtures - self._mixtures[rows])[:, : len(self)]
            destination = int((self._weights[rows] @ token_gains).argmax())
            merge_losses = self._compute_merge_losses(topic, destination)
            if merge_losses.sum() < constants.MIN_MERGE_LOSS_RATIO * losses.sum():
                losses = merge_losses
        # One long or repetitive document is no evidence for a new topic.
        if is_new and len(losses) > 1:
            losses = np.minimum(losses, np.partition(losses, -2)[-2])
        weights = shares * self._weights[rows]
        return RemovalLoss(
            losses.sum(),
            float(np.linalg.norm(losses)),
            weights @ self._lengths[rows],
            weights.sum(),
        )

    def _compute_merge_losses(self, topic: int, destination: int) -> np.ndarray:
        """Return the loss from merging two topics, for each document that uses either."""
        pair, scale = [topic, destination], self._scale.copy()
        if not scale[destination] or topic == destination:
            return np.full(1, np.inf)
        shares = self._mixtures[:, pair].sum(axis=1) / dense.sum_rows(self._mixtures)
        rows = np.flatnonzero(shares > _MIN_USED_SHARE)
        original_counts = self._counts[:, destination].copy()
        mixtures = self._mixtures[rows]
        mixtures[:, destination] += mixtures[:, topic]
        scale[pair] = 0, 1 / np.sum(1 / scale[pair])
        self._counts[:, destination] += self._counts[:, topic]
        self._fit_mixtures(self._observed.take(rows), mixtures, self._counts, scale, 2)
        log_likelihoods_after = compute_log_likelihoods(
            self._target.take(rows), mixtures, self._counts, scale
        )
        self._counts[:, destination] = original_counts
        return (self._log_likelihoods[rows] - log_likelihoods_after) * self._weights[rows]

    def remove_topic(self, topic: int) -> None:
        """Remove `topic` from all later evaluations."""
        self.compute_ablations([topic])
        rows, mixtures, log_likelihoods_after, _ = self._ablations[topic]
        self._ablations.clear()
        self._scale[topic] = 0
        self._mixtures[:, topic] = 0
        self._mixtures[rows], self._log_likelihoods[rows] = mixtures, log_likelihoods_after

    def compute_ablations(self, topics: Iterable[int]) -> None:
        """Refit the documents without each of `topics`, in one batch, and cache the results."""
        columns = np.array([topic for topic in topics if topic not in self._ablations], np.intp)
        if not len(columns):
            return
        shares = self._mixtures[:, columns] / dense.sum_rows(self._mixtures)[:, None]
        rows, column_indices = np.nonzero(shares > _MIN_USED_SHARE)
        mixtures, excluded_topics = self._mixtures[rows], columns[column_indices]
        # Spread its tokens uniformly, so that any other topic can absorb them in a few steps.
        mixtures[:, : len(self)] += self._mixtures[rows, excluded_topics, None] / len(self)
        self._fit_mixtures(
            self._observed.take(rows),
            mixtures,
            self._counts,
            self._scale,
            5,
            excluded_topics=excluded_topics,
        )
        log_likelihoods_after = compute_log_likelihoods(
            self._target.take(rows), mixtures, self._counts, self._scale
        )
        results = rows, mixtures, log_likelihoods_after, shares[rows, column_indices]
        for topic in columns.tolist():
            topic_rows = np.flatnonzero(excluded_topics == topic)
            self._ablations[topic] = tuple(values[topic_rows] for values in results)


def _split_entries(documents: Documents) -> tuple[Documents, Documents]:
    """Split the entries into those at even and at odd indices."""
    indptr, words, counts = documents.arrays
    first, second = (
        Documents((indptr + 1 - parity) // 2, words[parity::2].copy(), counts[parity::2].copy())
        for parity in (0, 1)
    )
    return first, second
