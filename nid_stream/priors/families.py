"""The named prior families, each a generalised Gamma or a limit of one.

Topic i has an independent z_i with Laplace exponent alpha_i·Ψ(u), and a document's proportions are
z / sum(z).
"""

import dataclasses
import functools
from typing import Any

from nid_stream.priors.base import Prior
from nid_stream.priors.integrals import Weights


@dataclasses.dataclass(frozen=True)
class Dirichlet(Prior):
    """The prior of LDA: Ψ(u) = log(1 + u).

    Parameters
    ----------
    alpha0 : float
        The sum of the topics' alphas. Positive. A larger value mixes more topics in a document.

    Examples
    --------
    >>> [round(weight, 6) for weight in Dirichlet(3).weights]
    [-0.75, -0.6, 0.9]
    """

    alpha0: float
    family = "dirichlet"

    def __post_init__(self) -> None:
        self._validate_field("alpha0")

    @property
    def shape(self) -> tuple[float, float]:
        return 0.0, self.alpha0

    @property
    def parameters(self) -> dict[str, float]:
        return {"alpha0": self.alpha0}

    def _get_saved_fields(self) -> dict[str, Any]:
        return {"alpha0": self.alpha0}

    @classmethod
    def _from_saved_fields(cls, tree: dict[str, Any]) -> Prior:
        return cls(alpha0=tree["alpha0"])


@dataclasses.dataclass(frozen=True)
class Stable(Prior):
    """The normalised stable prior, Ψ(u) = u^gamma: a dominant topic and a long tail of others.

    Parameters
    ----------
    gamma : float
        The stability index, in (0, 1). A larger value mixes more topics in a document.

    Examples
    --------
    >>> [round(weight, 6) for weight in Stable(0.5).weights]
    [-0.5, -0.25, 0.125]
    """

    gamma: float
    family = "stable"

    def __post_init__(self) -> None:
        self._validate_field("gamma", upper_bound=1)

    @property
    def shape(self) -> tuple[float, float]:
        return self.gamma, 0.0

    @property
    def parameters(self) -> dict[str, float]:
        return {"gamma": self.gamma}

    def _get_saved_fields(self) -> dict[str, Any]:
        return {"gamma": self.gamma}

    @classmethod
    def _from_saved_fields(cls, tree: dict[str, Any]) -> Prior:
        return cls(gamma=tree["gamma"])


@dataclasses.dataclass(frozen=True)
class InverseGaussian(Prior):
    """The normalised inverse Gaussian prior: Ψ(u) = √(2u + lam²) - lam.

    The proportions depend only on the product alpha0·lam.

    Parameters
    ----------
    alpha0 : float
        The sum of the topics' alphas. Positive.
    lam : float
        The tilting parameter λ, at least 0. At 0 the prior is equivalent to Stable(0.5).

    Examples
    --------
    >>> InverseGaussian(2, 3).parameters
    {'alpha0_lam': 6.0}
    """

    alpha0: float
    lam: float
    family = "inverse-gaussian"

    def __post_init__(self) -> None:
        self._validate_field("alpha0")
        self._validate_field("lam", allow_zero=True)

    @property
    def shape(self) -> tuple[float, float]:
        return 0.5, self.alpha0 * self.lam / 2

    @property
    def parameters(self) -> dict[str, float]:
        return {"alpha0_lam": self.alpha0 * self.lam}

    def _get_saved_fields(self) -> dict[str, Any]:
        return {"alpha0": self.alpha0, "lam": self.lam}

    @classmethod
    def _from_saved_fields(cls, tree: dict[str, Any]) -> Prior:
        return cls(alpha0=tree["alpha0"], lam=tree["lam"])


@dataclasses.dataclass(frozen=True)
class GeneralizedGamma(Prior):
    """The normalised generalised Gamma prior: Ψ(u) = ((u + lam)^gamma - lam^gamma) / gamma.

    The proportions depend only on gamma and the mass, alpha0·lam^gamma.

    Parameters
    ----------
    alpha0 : float
        The sum of the topics' alphas. Positive.
    gamma : float
        The stability index, in [0, 1). At 0 the prior is equivalent to Dirichlet(alpha0).
    lam : float
        The tilting parameter λ, at least 0, and positive if gamma is 0. At 0 the prior is
        equivalent to Stable(gamma).

    Examples
    --------
    >>> GeneralizedGamma(3, 0.5, 4).parameters
    {'gamma': 0.5, 'mass': 6.0}
    """

    alpha0: float
    gamma: float
    lam: float
    family = "generalized-gamma"

    def __post_init__(self) -> None:
        self._validate_field("alpha0")
        self._validate_field("gamma", allow_zero=True, upper_bound=1)
        self._validate_field("lam", allow_zero=self.gamma > 0)

    @property
    def shape(self) -> tuple[float, float]:
        return self.gamma, self.alpha0 * self.lam**self.gamma

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(("gamma", "mass"), self.shape, strict=True))

    def _get_saved_fields(self) -> dict[str, Any]:
        return {"alpha0": self.alpha0, "gamma": self.gamma, "lam": self.lam}

    @classmethod
    def _from_saved_fields(cls, tree: dict[str, Any]) -> Prior:
        return cls(alpha0=tree["alpha0"], gamma=tree["gamma"], lam=tree["lam"])


@dataclasses.dataclass(frozen=True)
class SingleTopic(Prior):
    """One topic for each document: the limit of the Dirichlet as alpha0 tends to 0.

    Examples
    --------
    >>> SingleTopic().sample([0.5, 0.5], 3, rng=0).max(axis=1).tolist()
    [1.0, 1.0, 1.0]
    """

    family = "single-topic"

    @property
    def shape(self) -> tuple[float, float]:
        return 0.0, 0.0

    @property
    def parameters(self) -> dict[str, float]:
        return {}

    @functools.cached_property
    def weights(self) -> Weights:
        return 0.0, 0.0, 0.0

    def _get_saved_fields(self) -> dict[str, Any]:
        return {}

    @classmethod
    def _from_saved_fields(cls, tree: dict[str, Any]) -> Prior:
        return cls()
