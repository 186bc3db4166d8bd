"""Whitening, and the orthogonal decomposition of a symmetric tensor."""

from collections.abc import Callable

import numpy as np

from nid_stream.compute import dense


def compute_whitener(
    second_moment: np.ndarray, rank: int, min_eigenvalue_ratio: float = 1e-5
) -> tuple[np.ndarray, np.ndarray]:
    """Return W with `W.T @ second_moment @ W = I`, and the unwhitener B with `B.T @ W = I`.

    Both span at most `rank` leading eigenvectors. Eigenvalues up to `min_eigenvalue_ratio` times
    the largest are dropped, because an estimated second moment can be indefinite.

    >>> whitener, unwhitener = compute_whitener(np.diag([4.0, 1.0, -1.0]), 3)
    >>> np.abs(whitener).tolist()
    [[0.5, 0.0], [0.0, 1.0], [0.0, 0.0]]
    """
    eigenvalues, eigenvectors = np.linalg.eigh((second_moment + second_moment.T) / 2)
    min_eigenvalue = min_eigenvalue_ratio * eigenvalues.max(initial=0)
    indices = np.flatnonzero(eigenvalues > min_eigenvalue)[::-1][:rank]
    roots = np.sqrt(eigenvalues[indices])
    return eigenvectors[:, indices] / roots, eigenvectors[:, indices] * roots


def transform_tensor(tensor: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return T(M, M, M) in float32: `matrix` applied along each axis."""
    size, new_size = matrix.shape
    result = tensor.astype(np.float32, copy=False)
    for column_count in (size * size, size * new_size, new_size * new_size):
        result = dense.multiply_matrices(result.reshape(size, column_count).T, matrix)
    return result.reshape(new_size, new_size, new_size)


def symmetrize_tensor(tensor: np.ndarray) -> np.ndarray:
    """Sum the three cyclic permutations of a tensor that is symmetric in two of its axes."""
    return tensor + tensor.transpose(1, 2, 0) + tensor.transpose(2, 0, 1)


def contract_tensor(tensor: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return T(I, u, u) for each column u."""
    size, vectors = len(tensor), vectors.astype(np.float32)
    slices = dense.multiply_matrices(tensor.reshape(size * size, size), vectors)
    return np.asarray(np.einsum("ijk,jk->ik", slices.reshape(size, size, -1), vectors))


def run_power_iteration(
    contract: Callable[[np.ndarray], np.ndarray],
    initial_vectors: np.ndarray,
    max_steps: int = 40,
    tolerance: float = 3e-3,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Fit T = Σ value_i u_i⊗u_i⊗u_i with orthonormal u_i, starting from `initial_vectors`.

    `contract` returns T(I, u, u) for each column u, like `contract_tensor`. Each step replaces all
    vectors by the polar factor of value_i T(I, u_i, u_i), which increases the sum of squared
    values. Iteration stops after `max_steps`, or when the relative change in that sum is at most
    `tolerance`.

    Return the non-negative values, the vectors as columns, and the step count.
    """
    vectors, objective, step_count = _compute_polar_factor(initial_vectors), 0.0, 0
    while True:
        contractions = contract(vectors)
        values = np.sum(contractions * vectors, axis=0)
        previous_objective, objective = objective, values @ values
        if step_count == max_steps or abs(objective - previous_objective) <= tolerance * objective:
            return np.abs(values), vectors * np.where(values < 0, -1, 1), step_count
        vectors, step_count = _compute_polar_factor(contractions * values), step_count + 1


def _compute_polar_factor(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
