"""Recover a mixture of axis-aligned Gaussians. Any three groups of its axes are three views."""

import numpy as np
from three_views import compute_conditional_means, match_columns, recover_mixture


def fit_mixture(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weights, shape (k,), and the means and variances, shape (n_dimensions, k)."""
    views = np.array_split(points, 3, axis=1)
    weights, means = recover_mixture(views, k)
    second_moments = [
        compute_conditional_means(views[i] ** 2, views[i - 1], means[i - 1], weights)
        for i in range(3)
    ]
    return weights, np.vstack(means), np.vstack(second_moments) - np.vstack(means) ** 2


def measure_errors(n: int, k: int = 4, n_dimensions: int = 30, seed: int = 0) -> dict[str, float]:
    """Draw `n` points from a random mixture, and return the largest error of each parameter."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(k, 10))
    means, variances = rng.normal(size=(n_dimensions, k)), rng.uniform(0.5, 2, (n_dimensions, k))
    components = rng.choice(k, n, p=weights)
    estimates = fit_mixture(rng.normal(means.T[components], np.sqrt(variances.T[components])), k)
    order = match_columns(estimates[1], means)
    true_parameters = {"weights": weights, "means": means, "variances": variances}
    return {
        name: float(np.abs(estimate[..., order] - expected).max())
        for (name, expected), estimate in zip(true_parameters.items(), estimates, strict=True)
    }


if __name__ == "__main__":
    print("Largest errors from 100,000 points:", measure_errors(100_000))
