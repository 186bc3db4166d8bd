"""Exact sampling of topic proportions, in log space because a small alpha underflows."""

import math

import numpy as np

_BATCH_SIZE = 1 << 20


def sample_proportions(
    gamma: float, mass: float, mean: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw an (n, len(mean)) array from the normalised generalised Gamma distribution."""
    size = (n, len(mean))
    if gamma == 0 and mass == 0:
        return rng.multinomial(1, mean, n).astype(np.float64)
    if gamma == 0:
        alphas = mass * mean
        log_z = np.log(rng.gamma(alphas + 1, size=size)) - rng.exponential(size=size) / alphas
    elif mass == 0:
        log_z = np.log(mean) / gamma + _sample_log_stable(gamma, size, rng)
    else:
        scales = mass * mean / gamma
        log_z = np.column_stack(
            [_sample_log_tilted_stable(gamma, scale, n, rng) for scale in scales]
        )
    z = np.exp(log_z - log_z.max(axis=1, keepdims=True))
    return z / z.sum(axis=1, keepdims=True)


def _sample_log_stable(
    gamma: float, size: int | tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Draw log z for the Laplace exponent u^gamma, by Kanter's representation."""
    angle = np.pi * (1 - rng.random(size))
    ratio = np.sin((1 - gamma) * angle) / rng.exponential(size=size)
    return (
        np.log(np.sin(gamma * angle))
        + ((1 - gamma) * np.log(ratio) - np.log(np.sin(angle))) / gamma
    )


def _sample_log_tilted_stable(
    gamma: float, scale: float, n: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw log z for the Laplace exponent scale·((1 + u)^gamma - 1), by rejection sampling.

    A stable draw z is accepted with probability exp(-z), which is exp(-scale) on average. So z is
    drawn as a sum of independent terms, each with a scale of at most 1.
    """
    term_count = math.ceil(scale)
    log_scale = math.log(scale / term_count) / gamma
    total = np.full(n, -np.inf)
    batch_terms = max(1, _BATCH_SIZE // max(n, 1))
    for term_offset in range(0, term_count, batch_terms):
        samples = np.empty((min(batch_terms, term_count - term_offset), n))
        pending_indices = np.arange(samples.size)
        while pending_indices.size:
            proposals = log_scale + _sample_log_stable(gamma, pending_indices.size, rng)
            samples.flat[pending_indices] = proposals
            is_rejected = proposals > np.log(rng.exponential(size=pending_indices.size))
            pending_indices = pending_indices[is_rejected]
        total = np.logaddexp(total, np.logaddexp.reduce(samples))
    return total
