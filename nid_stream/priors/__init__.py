"""Normalised infinitely divisible (NID) distributions of a document's topic proportions.

>>> [round(weight, 6) for weight in Stable(0.5).weights]
[-0.5, -0.25, 0.125]
"""

from nid_stream.priors.base import Prior, from_state
from nid_stream.priors.corpus import DrawnCorpus, draw_corpus
from nid_stream.priors.custom import LaplaceExponent
from nid_stream.priors.families import (
    Dirichlet,
    GeneralizedGamma,
    InverseGaussian,
    SingleTopic,
    Stable,
)
from nid_stream.priors.fitting import fit

__all__ = [
    "Dirichlet",
    "DrawnCorpus",
    "GeneralizedGamma",
    "InverseGaussian",
    "LaplaceExponent",
    "Prior",
    "SingleTopic",
    "Stable",
    "draw_corpus",
    "fit",
    "from_state",
]
