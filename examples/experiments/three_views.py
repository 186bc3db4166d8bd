"""Recover a mixture from three views that are independent given the hidden component."""

import functools
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment

from nid_stream.spectral.decomposition import compute_whitener, contract_tensor, run_power_iteration


def recover_mixture(
    views: list[np.ndarray], k: int, seed: int = 0
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the components' weights, and their means (features by components) in each view.

    The first two views are mapped so that their means become those of the third. The moments
    then have the symmetric form of the topic model, and decompose in the same way.
    """
    first, second, third = views
    first_as_third = _map_view(first, third, second, k)
    second_as_third = _map_view(second, third, first, k)

    whitener, unwhitener = compute_whitener(
        compute_cross_moment(first_as_third, second_as_third), k
    )
    a, b, c = (view @ whitener for view in (first_as_third, second_as_third, third))
    tensor = np.einsum("ni,nj,nl->ijl", a, b, c) / len(a)
    tensor = np.mean([tensor.transpose(order) for order in permutations(range(3))], axis=0)
    starts = np.random.default_rng(seed).normal(size=(5, k, k))
    contract = functools.partial(contract_tensor, tensor)
    fits = (run_power_iteration(contract, start, max_steps=200, tolerance=1e-7) for start in starts)
    values, vectors, _ = max(fits, key=lambda fit: fit[0] @ fit[0])

    weights, means = 1 / values**2, unwhitener @ vectors * values
    other_means = [
        compute_conditional_means(view, third, means, weights) for view in (first, second)
    ]
    return weights / weights.sum(), [*other_means, means]


def compute_conditional_means(
    features: np.ndarray, view: np.ndarray, means: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each component's mean of any `features`, through a known view independent of them."""
    return compute_cross_moment(features, view) @ np.linalg.pinv(means * weights).T


def compute_cross_moment(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the cross moment E[left ⊗ right] of two arrays of shape (samples, features)."""
    return left.T @ right / len(left)


def match_columns(estimated: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the column permutation of `estimated` with the least L1 distance to `expected`."""
    distances = np.abs(expected[:, :, None] - estimated[:, None, :]).sum(axis=0)
    return linear_sum_assignment(distances)[1]


def _map_view(view: np.ndarray, target: np.ndarray, other: np.ndarray, k: int) -> np.ndarray:
    """Map `view` so that its component means equal those of `target`, using the `other` view."""
    inverse = _compute_truncated_inverse(compute_cross_moment(view, other), k)
    return view @ (compute_cross_moment(target, other) @ inverse).T


def _compute_truncated_inverse(matrix: np.ndarray, rank: int) -> np.ndarray:
    left, values, right = np.linalg.svd(matrix)
    return right[:rank].T / values[:rank] @ left[:, :rank].T
