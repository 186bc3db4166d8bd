"""Topic recovery from moments: apply the prior's weights, whiten, decompose and unwhiten."""

import functools
from typing import NamedTuple

import numpy as np

from nid_stream.compute import dense
from nid_stream.spectral.decomposition import (
    compute_whitener,
    contract_tensor,
    run_power_iteration,
    transform_tensor,
)
from nid_stream.spectral.moments import MIN_EIGENVALUE_RATIO, Moments
from nid_stream.spectral.terms import RankOneTerms


class Components(NamedTuple):
    """Topics over the moments' words, (words, k), with their mean proportions, (k,).

    Columns sum to 1.
    """

    word_topic: np.ndarray
    shares: np.ndarray


def recover_components(
    moments: Moments,
    n_topics: int,
    prior_weights: tuple[float, float, float],
    rng: np.random.Generator,
    initial_topics: np.ndarray | None = None,
    terms: RankOneTerms | None = None,
) -> Components:
    """Return up to `n_topics` components under `prior_weights`, which are (v, v1, v2).

    `initial_topics`, shape (words, any), warm-starts the power iteration; the other initial vectors
    are random. `terms` replaces `moments.tensor`, which may cover too few axes.
    """
    rank = terms.rank if terms else len(moments.tensor)
    factor, sketch = moments.factor[:, :rank], moments.whitener[:, :rank]
    if not (rank and n_topics and factor.any()):
        return Components(np.zeros((len(moments.words), 0), np.float32), np.zeros(0))
    v, v1, v2 = prior_weights
    # In the sketch's basis E[x1⊗x2] is the identity, and the norm of the mean is at most 1.
    mean = moments.mean.astype(np.float32) @ sketch
    mean /= max(1.0, np.linalg.norm(mean))
    second_moment = np.eye(rank) + v * np.outer(mean, mean)

    # Rank directions by their magnitude over the scaled words, not in the whitened basis.
    inverse_root, root = compute_whitener(
        moments.compute_gram_matrix(rank), rank, MIN_EIGENVALUE_RATIO
    )
    whitener, unwhitener = compute_whitener(root.T @ second_moment @ root, n_topics)
    whitener, unwhitener = root @ whitener, inverse_root @ unwhitener
    n_components = whitener.shape[1]

    whitened_mean = mean @ whitener
    pair_correction = v1 * whitener.T @ whitener + v2 / 3 * np.outer(whitened_mean, whitened_mean)
    if terms:
        contract_raw_moment = functools.partial(terms.contract_in_basis, whitener)
    else:
        contract_raw_moment = functools.partial(
            contract_tensor, transform_tensor(moments.tensor, whitener)
        )

    def contract(vectors: np.ndarray) -> np.ndarray:
        pair_products = pair_correction @ vectors
        quadratic_forms = np.sum(pair_products * vectors, axis=0)
        return np.asarray(
            contract_raw_moment(vectors)
            + 2 * pair_products * (whitened_mean @ vectors)
            + np.outer(whitened_mean, quadratic_forms)
        )

    initial_vectors = rng.standard_normal((n_components, n_components))
    if initial_topics is not None and initial_topics.size:
        warm_vectors = whitener.T @ dense.compute_inner_products(
            sketch, initial_topics[:, :n_components]
        )
        initial_vectors *= 1e-3
        norms = np.maximum(np.linalg.norm(warm_vectors, axis=0), 1e-30)
        initial_vectors[:, : warm_vectors.shape[1]] += warm_vectors / norms
    _, vectors, _ = run_power_iteration(contract, initial_vectors)

    topics = dense.multiply_matrices(factor, unwhitener @ vectors)
    ones = np.ones(len(factor), np.float32)
    topics *= np.where(ones @ topics < 0, -1, 1).astype(np.float32)
    np.maximum(topics, 0, out=topics)
    # Column i is now sqrt(κ_i) times its topic, and κ_i is proportional to the topic's share.
    column_sums = (ones @ topics).astype(float)
    is_nonzero = column_sums > 1e-6 * column_sums.max()
    shares = column_sums[is_nonzero] ** 2
    word_topic = topics.compress(is_nonzero, axis=1) / column_sums[is_nonzero].astype(np.float32)
    return Components(word_topic, shares / shares.sum())
