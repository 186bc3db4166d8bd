"""Topic updates: EM sweeps over the window, or a single fold-in step for a few documents."""

import dataclasses

import numpy as np

from nid_stream.topics import constants
from nid_stream.topics.em.refinement import Refinement, rescale_matrix
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.anchors import PinConstraint
from nid_stream.topics.window import Window


def run_sweeps(
    topics: TopicSet,
    window: Window,
    token_counts: np.ndarray,
    smoothing: np.ndarray,
    *,
    n_sweeps: int,
    new_fraction: float,
    n_settled: int,
    c2: float,
    pin_constraint: PinConstraint | None = None,
) -> None:
    """Refine `topics` in place, and settle the first `n_settled` documents of `window`.

    `token_counts` is each word's decayed count, and `new_fraction` the fraction of the window that
    is new. `c2` comes from the prior: the larger it is, the fewer topics a document has.
    """
    # Smooth rare words over all topics, so that the first sweep assigns them by their documents
    # more than by their old counts.
    rare_word_smoothing = (
        token_counts
        * 4
        / (1 + (token_counts / constants.RARE_WORD_TOKENS) ** 2)
        * min(1.0, 2 * new_fraction)
    )
    shares = topics.mass / topics.mass.sum()
    topics.counts = rescale_matrix(
        topics.counts,
        np.ones(len(topics)),
        rare_word_smoothing.astype(np.float32),
        shares,
        topics.counts,
    )
    refinement = Refinement(
        window.documents,
        window.weights,
        window.mixtures,
        topics.counts,
        topics.mass,
        topics.settled,
        smoothing,
        shrink=float(np.clip(3 * (c2 - 0.3), 0, 1)),
    )
    for sweep in range(n_sweeps):
        if sweep:
            refinement.fit_documents()
        is_last = sweep == n_sweeps - 1
        refinement.fit_topics(n_settled if is_last else 0)
        if pin_constraint:
            pin_constraint.restore_frozen(
                topics.counts, refinement.mass, topics.settled if is_last else None
            )
    topics.mass = refinement.mass


def fold_in(
    topics: TopicSet, new_window: Window, smoothing: np.ndarray, frozen_columns: np.ndarray
) -> TopicSet:
    """Fit the mixtures of `new_window`, and return `topics` with its expected counts added.

    `frozen_columns` receive none. The next sweeps recount the whole window, so the result only has
    to be accurate until then.
    """
    new_word_smoothing = smoothing * (np.arange(len(smoothing)) >= len(topics.counts))
    counts = rescale_matrix(topics.counts, np.ones(len(topics)), new_word_smoothing)
    mass = topics.mass + new_word_smoothing.sum(dtype=float)
    new_window.fit_mixtures(counts, mass, constants.INITIAL_FIT_STEPS)
    words, expected_counts = new_window.compute_expected_counts(counts, mass)
    expected_counts[:, frozen_columns] = 0
    counts[words] += expected_counts
    mass += expected_counts[:, : len(topics)].sum(axis=0, dtype=float)
    return dataclasses.replace(topics, counts=counts, mass=mass)
