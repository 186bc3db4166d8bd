"""The base class of all priors."""

import dataclasses
import functools
import math
import numbers
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nid_stream.errors import NidStreamError
from nid_stream.priors import integrals, sampling


@dataclasses.dataclass(frozen=True)
class Prior:
    """A distribution of topic proportions, up to their mean. Immutable, and compared by value.

    Attributes
    ----------
    family : str
        The name of the family, such as "dirichlet".

    Examples
    --------
    >>> from nid_stream.priors import Dirichlet
    >>> prior = Dirichlet(3)
    >>> prior.family, prior.parameters, prior == Dirichlet(3.0)
    ('dirichlet', {'alpha0': 3.0}, True)
    >>> [round(weight, 6) for weight in prior.weights]
    [-0.75, -0.6, 0.9]
    >>> [round(diagonal, 6) for diagonal in prior.diagonals]
    [0.25, 0.1]
    """

    family: ClassVar[str]

    @property
    def shape(self) -> tuple[float, float]:
        """(gamma, mass) of the equal or nearest generalised Gamma; mass is alpha0·lam^gamma."""
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, float]:
        """The parameters that are identifiable from documents, by name."""
        raise NotImplementedError

    @functools.cached_property
    def weights(self) -> integrals.Weights:
        """(v, v1, v2), which make the second and third moments of the proportions diagonal."""
        return integrals.compute_weights(integrals.tabulate_generalized_gamma(*self.shape))

    @property
    def diagonals(self) -> tuple[float, float]:
        """(c2, c3): the diagonals of M2 and M3 are these times the mean proportions."""
        return integrals.compute_diagonals(self.weights)

    def alphas(self, mean: ArrayLike) -> np.ndarray:
        """Return each topic's alpha, alpha0·mean. A family without alpha0 uses 1.

        Parameters
        ----------
        mean : array-like of shape (n_topics,)
            The mean topic proportions. They are not normalised.

        Returns
        -------
        ndarray of shape (n_topics,)

        Examples
        --------
        >>> from nid_stream.priors import Dirichlet
        >>> Dirichlet(2).alphas([0.75, 0.25]).tolist()
        [1.5, 0.5]
        """
        return getattr(self, "alpha0", 1.0) * np.asarray(mean, np.float64)

    def sample(
        self, mean: ArrayLike, n: int, rng: np.random.Generator | int | None = None
    ) -> np.ndarray:
        """Draw topic proportions exactly.

        Parameters
        ----------
        mean : array-like of shape (n_topics,)
            The expected proportions. They must be positive, and are normalised to sum to 1.
        n : int
            The number of draws.
        rng : numpy.random.Generator, int or None
            A generator or a seed. None uses entropy from the operating system.

        Returns
        -------
        ndarray of shape (n, n_topics)
            Each row sums to 1.

        Examples
        --------
        >>> from nid_stream.priors import Stable
        >>> proportions = Stable(0.5).sample([3, 1], 100_000, rng=0)
        >>> proportions.shape, proportions.mean(axis=0).round(2).tolist()
        ((100000, 2), [0.75, 0.25])
        """
        shares = np.asarray(mean, np.float64)
        if shares.ndim != 1 or not shares.size or not (np.isfinite(shares) & (shares > 0)).all():
            raise NidStreamError("mean must be a 1-D array with a positive number for each topic")
        generator = np.random.default_rng(rng)
        return sampling.sample_proportions(*self.shape, shares / shares.sum(), n, generator)

    def get_state(self) -> dict[str, Any]:
        """Return a JSON-serialisable dict, from which `from_state` builds an equal prior."""
        return {"family": self.family, **self._get_saved_fields()}

    def _get_saved_fields(self) -> dict[str, Any]:
        """Return the fields under their saved keys."""
        raise NotImplementedError

    @classmethod
    def _from_saved_fields(cls, tree: dict[str, Any]) -> Prior:
        """Build an instance from the result of `_get_saved_fields`."""
        raise NotImplementedError

    def _validate_field(
        self, name: str, *, allow_zero: bool = False, upper_bound: float = math.inf
    ) -> None:
        """Convert the field `name` to a float in (0, `upper_bound`), or 0 if `allow_zero`."""
        value = getattr(self, name)
        if not isinstance(value, numbers.Real) or not (
            0 < float(value) < upper_bound or (allow_zero and value == 0)
        ):
            bounds = "at least 0" if allow_zero else "above 0"
            bounds += " and finite" if upper_bound == math.inf else f" and below {upper_bound:g}"
            raise NidStreamError(f"{type(self).__name__}: {name} must be {bounds}, not {value!r}")
        object.__setattr__(self, name, float(value))


def from_state(tree: dict[str, Any]) -> Prior:
    """Rebuild a prior from its saved state.

    Parameters
    ----------
    tree : dict
        The result of `Prior.get_state`: "family", and that family's fields.

    Examples
    --------
    >>> from_state({"family": "stable", "gamma": 0.5})
    Stable(gamma=0.5)
    """
    family = tree["family"]
    for subclass in Prior.__subclasses__():
        if subclass.family == family:
            return subclass._from_saved_fields(tree)
    raise NidStreamError(f"unknown prior family {family!r}")
