"""The weights (v, v1, v2) as univariate integrals of a Laplace exponent.

The integrals run over log u. The grid is dense near u = 1 and ever wider away from it, so one
trapezoid rule serves the stable laws, singular at 0, and the Gamma laws, with their heavy tail.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nid_stream.errors import NidStreamError

STEP = 1 / 40
_UNIFORM_GRID = np.arange(-640, 641) * STEP
LOG_U = np.sinh(_UNIFORM_GRID)
WIDTHS = np.cosh(_UNIFORM_GRID) * STEP
"""The quadrature weight of each grid point: the width of its interval of log u."""

_LOG_ONE_PLUS_U = np.logaddexp(0, LOG_U)
_SATURATION = np.exp(LOG_U - _LOG_ONE_PLUS_U)  # u / (1 + u)
_MAX_LOG_POWER = 100.0

Weights = tuple[float, float, float]
Exponent = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Ψ, uΨ' and u²Ψ'' at each of `LOG_U`, all times alpha0."""


def tabulate_generalized_gamma(gamma: float, mass: float) -> Exponent:
    """Tabulate mass·((1 + u)^gamma - 1)/gamma, or the stable law's u^gamma if `mass` is 0."""
    if mass == 0:
        value = np.exp(np.clip(gamma * LOG_U, -_MAX_LOG_POWER, _MAX_LOG_POWER))
        return value, gamma * value, gamma * (gamma - 1) * value
    growth = np.expm1(np.minimum(gamma * _LOG_ONE_PLUS_U, _MAX_LOG_POWER))
    value = mass * (growth / gamma if gamma else _LOG_ONE_PLUS_U)
    slope = mass * (growth + 1) * _SATURATION
    return value, slope, (gamma - 1) * slope * _SATURATION


def compute_weights(exponent: Exponent) -> Weights:
    """Integrate the paper's equations 9 and 10, with their signs corrected."""
    value, slope, curvature = exponent
    measure = WIDTHS * np.exp(-np.minimum(value, 700))
    weighted_slope = measure * slope
    omega_010 = weighted_slope.sum()
    if not abs(omega_010 - 1) < 1e-3:  # it is P(sum of z > 0), which is 1 for every NID law
        raise NidStreamError("this prior is too extreme for its weights to be computed")
    omega_111, omega_120 = weighted_slope @ slope, measure @ curvature
    omega_221, omega_212 = weighted_slope @ curvature, (weighted_slope * slope) @ slope
    v = -omega_111 / omega_010**2
    v1 = -omega_221 / (2 * omega_120 * omega_010)
    v2 = (-omega_212 / 2 - 3 * v1 * omega_111 * omega_010) / omega_010**3
    return float(v), float(v1), float(v2)


def compute_diagonals(weights: Weights) -> tuple[float, float]:
    """Return (c2, c3): the diagonals of M2 and M3 are these times the mean proportions."""
    v, v1, _ = weights
    return 1 + v, (1 + v) * (1 + v1)


def compute_partition_probabilities(
    gamma: float, mass: float, partitions: Sequence[Sequence[int]]
) -> list[float]:
    """Return the probability that the jumps of sum(z) divide tokens into a specific partition.

    Each of `partitions` lists its group sizes. This is the paper's equation 14 for a generalised
    Gamma distribution, one Bell term at a time.
    """
    value, slope, _ = tabulate_generalized_gamma(gamma, mass)
    is_significant = value < 200
    measure, slope = WIDTHS[is_significant] * np.exp(-value[is_significant]), slope[is_significant]
    saturation = _SATURATION[is_significant] if mass else 1.0

    @functools.cache
    def integrate(token_count: int, group_count: int) -> float:
        terms = math.prod(
            [slope] * group_count + [saturation] * (token_count - group_count), start=measure
        )
        return float(np.sum(terms)) / math.factorial(token_count - 1)

    return [
        integrate(sum(sizes), len(sizes))
        * math.prod(rank - gamma for size in sizes for rank in range(1, size))
        for sizes in partitions
    ]
