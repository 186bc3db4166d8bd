"""Fit the parameters of a prior family by moment matching."""

import math
from collections.abc import Callable

from nid_stream.errors import NidStreamError
from nid_stream.priors import integrals
from nid_stream.priors.base import Prior
from nid_stream.priors.families import (
    Dirichlet,
    GeneralizedGamma,
    InverseGaussian,
    SingleTopic,
    Stable,
)

_MIN_C2, _MAX_C2 = 0.005, 0.995
_MIN_GAMMA = 0.01  # a smaller gamma is rounded to 0, the Dirichlet
_TOLERANCE = 1e-6


def fit(family: str, c2: float, c3: float) -> Prior:
    """Return the member of `family` whose `diagonals` are nearest to (c2, c3).

    c2 has priority, because its estimate is more accurate. Only the generalised Gamma has a second
    parameter to match c3, within the range from the Dirichlet to the stable prior.

    Parameters
    ----------
    family : str
        "single-topic", "dirichlet", "stable", "inverse-gaussian" or "generalized-gamma".
    c2 : float
        The diagonal of M2 divided by the mean proportions, clipped to [0.005, 0.995]. It is near 1
        when each document has one topic, and near 0 when documents mix many.
    c3 : float
        The diagonal of M3 divided by the mean proportions.

    Examples
    --------
    >>> fit("dirichlet", 0.25, 0.1)
    Dirichlet(alpha0=3.0)
    """
    if not (math.isfinite(c2) and math.isfinite(c3)):
        raise NidStreamError(f"cannot fit a prior to the moments ({c2}, {c3})")
    c2 = min(max(c2, _MIN_C2), _MAX_C2)
    match family:
        case "single-topic":
            return SingleTopic()
        case "dirichlet":
            return Dirichlet(1 / c2 - 1)
        case "stable":
            return Stable(1 - c2)
        case "inverse-gaussian":
            mass = _solve_mass(0.5, c2)
            return InverseGaussian(2 * mass, 1) if mass else InverseGaussian(1, 0)
        case "generalized-gamma":
            gamma = _find_root(
                lambda g: _compute_diagonals(g, _solve_mass(g, c2))[1] - c3, 0, 1 - c2
            )
            gamma = gamma if gamma >= _MIN_GAMMA else 0
            mass = _solve_mass(gamma, c2)
            return GeneralizedGamma(mass, gamma, 1) if mass else GeneralizedGamma(1, gamma, 0)
    raise NidStreamError(f"unknown prior family {family!r}")


def _compute_diagonals(gamma: float, mass: float) -> tuple[float, float]:
    exponent = integrals.tabulate_generalized_gamma(gamma, mass)
    return integrals.compute_diagonals(integrals.compute_weights(exponent))


def _solve_mass(gamma: float, c2: float) -> float:
    """Return the mass at which `gamma` yields `c2`, or 0 if `c2` >= 1 - `gamma`."""
    # c2 lies between (1 - gamma)/(1 + mass + gamma) and (1 - gamma)/(1 + mass).
    max_mass = (1 - gamma) / c2 - 1
    if max_mass < _TOLERANCE:
        return 0.0
    if gamma == 0:
        return max_mass
    return _find_root(
        lambda mass: 1 - _compute_diagonals(gamma, mass)[0] / c2, max(max_mass - gamma, 0), max_mass
    )


def _find_root(function: Callable[[float], float], low: float, high: float) -> float:
    """Find the root of an increasing `function` by the Illinois method, clamped to the bounds."""
    if (low_value := function(low)) >= -_TOLERANCE:
        return low
    if (high_value := function(high)) <= _TOLERANCE:
        return high
    endpoint, endpoint_value = low, low_value
    current, current_value = high, high_value
    for _ in range(60):
        estimate = current - current_value * (current - endpoint) / (current_value - endpoint_value)
        estimate_value = function(estimate)
        if abs(estimate_value) < _TOLERANCE:
            break
        if estimate_value * current_value < 0:
            endpoint, endpoint_value = current, current_value
        else:
            endpoint_value /= 2
        current, current_value = estimate, estimate_value
    return estimate
