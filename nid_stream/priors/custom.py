"""A prior defined by a custom Laplace exponent."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nid_stream.errors import NidStreamError
from nid_stream.priors import fitting, integrals
from nid_stream.priors.base import Prior

_MAX_LOG_U = 690  # u must fit in a float
_EXPONENT_CUTOFF = 60  # above this alpha0·Ψ, exp(-alpha0·Ψ) is negligible
_STENCIL = np.array([-1 / 280, 4 / 105, -1 / 5, 4 / 5, 0, -4 / 5, 1 / 5, -4 / 105, 1 / 280])
_GRID_START = int(np.searchsorted(integrals.LOG_U, -_MAX_LOG_U))


@dataclasses.dataclass(frozen=True, init=False)
class LaplaceExponent(Prior):
    """The NID prior whose topic i has the Laplace exponent alpha_i·psi(u).

    The moments use this prior's own weights, but inference uses the generalised Gamma with the
    nearest weights. `sample` is not supported.

    Parameters
    ----------
    psi : callable
        Maps one positive float to a float. It must be increasing, concave, unbounded and not
        linear, and tend to 0 at 0. Only the constructor calls it: a table of its values is saved.
    alpha0 : float
        The sum of the topics' alphas. Positive.

    Examples
    --------
    >>> import math
    >>> round(LaplaceExponent(math.log1p, alpha0=3).weights[0], 6)
    -0.75
    """

    alpha0: float
    table: tuple[float, ...] = dataclasses.field(repr=False)
    family = "laplace-exponent"

    def __init__(self, psi: Callable[[float], float], alpha0: float) -> None:
        object.__setattr__(self, "alpha0", alpha0)
        self._validate_field("alpha0")
        object.__setattr__(self, "table", _tabulate(psi, self.alpha0))
        c2, _ = self.diagonals
        if not c2 > 1e-6:
            raise NidStreamError("psi is linear, so every document would have the same topics")

    def _get_saved_fields(self) -> dict[str, Any]:
        return {"alpha0": self.alpha0, "table": self.table}

    @classmethod
    def _from_saved_fields(cls, tree: dict[str, Any]) -> Prior:
        prior = object.__new__(cls)
        vars(prior).update(alpha0=tree["alpha0"], table=tuple(tree["table"]))
        return prior

    @functools.cached_property
    def weights(self) -> integrals.Weights:
        return integrals.compute_weights(_differentiate(self.alpha0 * np.array(self.table)))

    @functools.cached_property
    def shape(self) -> tuple[float, float]:
        return fitting.fit("generalized-gamma", *self.diagonals).shape

    @property
    def parameters(self) -> dict[str, float]:
        return {"alpha0": self.alpha0}

    def sample(
        self, mean: ArrayLike, n: int, rng: np.random.Generator | int | None = None
    ) -> np.ndarray:
        raise NidStreamError("only the named families can be sampled, not a LaplaceExponent")


def _tabulate(psi: Callable[[float], float], alpha0: float) -> tuple[float, ...]:
    """Evaluate `psi` on the grid up to the cutoff, and validate it as a Laplace exponent."""
    u = np.exp(integrals.LOG_U[_GRID_START:-_GRID_START])
    table: list[float] = []
    for point in u.tolist():
        table.append(float(psi(point)))
        if len(table) > 2 and not alpha0 * table[-3] < _EXPONENT_CUTOFF:
            break
    values = alpha0 * np.array(table)
    if not np.isfinite(values).all() or abs(values[0]) > 1e-3:
        raise NidStreamError("psi must be finite for every u > 0, and tend to 0 as u does")
    is_accurate = values > 1e-6  # below this, rounding error dominates log(1 + u)
    log_u = integrals.LOG_U[_GRID_START : _GRID_START + len(values)]
    log_chord_slopes = np.log(values[is_accurate]) - log_u[is_accurate]
    if (np.diff(values) < -1e-9).any() or (np.diff(log_chord_slopes) > 1e-6).any():
        raise NidStreamError("psi must be increasing and concave, as every Laplace exponent is")
    if values[-1] < _EXPONENT_CUTOFF and values[-1] - values[-2] < 1e-9:
        raise NidStreamError("psi must grow without bound, or a document could have no topic")
    return tuple(table)


def _differentiate(values: np.ndarray) -> integrals.Exponent:
    """Extend a table over the whole grid, linearly in log u, and take its derivatives."""
    last_index = _GRID_START + len(values) - 1
    log_u = integrals.LOG_U
    rate = (values[-1] - values[-2]) / (log_u[last_index] - log_u[last_index - 1])
    tail = values[-1] + rate * (log_u[last_index + 1 :] - log_u[last_index])
    value = np.concatenate([np.full(_GRID_START, values[0]), values, tail])

    def differentiate_by_log_u(column: np.ndarray) -> np.ndarray:
        padded = np.pad(column, len(_STENCIL) // 2, mode="edge")
        return np.convolve(padded, _STENCIL, "valid") / integrals.WIDTHS

    slope = differentiate_by_log_u(value)
    return value, slope, differentiate_by_log_u(slope) - slope
