import json
import math
import pickle

import numpy as np
import pytest

from nid_stream import NidStreamError, priors
from nid_stream.priors import (
    Dirichlet,
    GeneralizedGamma,
    InverseGaussian,
    LaplaceExponent,
    SingleTopic,
    Stable,
)


@pytest.mark.parametrize("a", [1e-4, 0.01, 0.3, 1, 7, 500, 1e6])
def test_dirichlet_weights_equal_their_closed_form(a):
    expected = (-a / (a + 1), -a / (a + 2), 2 * a**2 / ((a + 1) * (a + 2)))
    assert Dirichlet(a).weights == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("gamma", [0.001, 0.1, 0.5, 0.75, 0.999])
def test_stable_weights_equal_their_closed_form(gamma):
    assert Stable(gamma).weights == pytest.approx((-gamma, -gamma / 2, gamma**2 / 2), rel=1e-8)


@pytest.mark.parametrize(
    ("alpha0", "lam", "expected"),
    [
        (1, 1, (-0.7018263188, -0.4634375141, 0.5503013539)),
        (0.1, 10, (-0.7018263188, -0.4634375141, 0.5503013539)),
        (2, 2, (-0.8492348008, -0.6708961972, 1.0623059919)),
        (1, 0, (-0.5, -0.25, 0.125)),
    ],
)
def test_inverse_gaussian_weights_depend_on_the_product_alone(alpha0, lam, expected):
    assert InverseGaussian(alpha0, lam).weights == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("general", "special"),
    [
        (GeneralizedGamma(2, 1e-9, 5), Dirichlet(2)),
        (GeneralizedGamma(2, 0.7, 1e-9), Stable(0.7)),
        (GeneralizedGamma(1, 0.5, 4), InverseGaussian(2, 2)),
        (Dirichlet(1e-5), SingleTopic()),
    ],
)
def test_families_coincide_at_their_limits(general, special):
    assert general.weights == pytest.approx(special.weights, abs=2e-5)


@pytest.mark.parametrize(
    ("psi", "alpha0", "expected_prior"),
    [
        (math.log1p, 0.005, Dirichlet(0.005)),
        (lambda u: np.log(1 + u / 10), 40, Dirichlet(40)),
        (lambda u: 3 * u**0.1, 1, Stable(0.1)),
        (lambda u: u**0.9, 5, Stable(0.9)),
        (lambda u: math.sqrt(2 * u + 16) - 4, 1, InverseGaussian(1, 4)),
        (lambda u: ((u + 2) ** 0.3 - 2**0.3) / 0.3, 1.5, GeneralizedGamma(1.5, 0.3, 2)),
    ],
)
def test_a_custom_exponent_has_the_weights_of_the_equivalent_family(psi, alpha0, expected_prior):
    custom_prior = LaplaceExponent(psi, alpha0)
    assert custom_prior.weights == pytest.approx(expected_prior.weights, abs=1e-6)
    assert custom_prior.shape == pytest.approx(expected_prior.shape, rel=0.02, abs=1e-3)


@pytest.mark.parametrize(
    ("psi", "message"),
    [
        (lambda u: u * u, "concave"),
        (lambda u: -math.log1p(u), "increasing"),
        (lambda u: 1 + u, "tend to 0"),
        (lambda u: math.nan, "finite"),
        (lambda u: u / (1 + u), "without bound"),
        (lambda u: 2 * u, "linear"),
    ],
)
def test_an_invalid_laplace_exponent_is_rejected(psi, message):
    with pytest.raises(NidStreamError, match=message):
        LaplaceExponent(psi, 1)


@pytest.mark.parametrize(
    "create_prior",
    [
        lambda: Dirichlet(0),
        lambda: Dirichlet(math.nan),
        lambda: Dirichlet("1"),
        lambda: Stable(1),
        lambda: InverseGaussian(1, -1),
        lambda: InverseGaussian(math.inf, 1),
        lambda: GeneralizedGamma(1, 0, 0),
        lambda: LaplaceExponent(math.log1p, -1),
    ],
)
def test_parameters_out_of_range_are_rejected(create_prior):
    with pytest.raises(NidStreamError, match="must be"):
        create_prior()


@pytest.mark.parametrize(
    "prior",
    [
        Dirichlet(2),
        Stable(np.float32(0.4)),
        InverseGaussian(1, 3),
        GeneralizedGamma(1, 0.2, 3),
        SingleTopic(),
        LaplaceExponent(lambda u: u**0.5 + math.log1p(u), 1),
    ],
)
def test_a_prior_round_trips_through_json_and_pickle(prior):
    restored_prior = priors.from_state(json.loads(json.dumps(prior.get_state())))
    for copy in (restored_prior, pickle.loads(pickle.dumps(prior))):
        assert (copy, hash(copy), copy.weights) == (prior, hash(prior), prior.weights)
    assert restored_prior != Dirichlet(0.4)


def test_fit_recovers_a_prior_from_its_diagonals():
    rng = np.random.default_rng(0)
    for gamma, mass in zip(rng.uniform(0.05, 0.9, 30), np.exp(rng.uniform(-4, 2, 30)), strict=True):
        for prior in (
            Dirichlet(mass),
            Stable(gamma),
            InverseGaussian(mass, 2),
            GeneralizedGamma(mass, gamma, 1),
        ):
            fitted_prior = priors.fit(prior.family, *prior.diagonals)
            assert fitted_prior.parameters == pytest.approx(prior.parameters, rel=0.01)


def test_moments_outside_the_feasible_region_are_projected_onto_it():
    assert priors.fit("generalized-gamma", 0.5, 0.1).weights == pytest.approx(Dirichlet(1).weights)
    assert priors.fit("generalized-gamma", 0.5, 0.9).weights == pytest.approx(Stable(0.5).weights)
    for family in ("dirichlet", "stable", "inverse-gaussian", "generalized-gamma"):
        for c2, c3 in np.random.default_rng(1).uniform(-0.5, 1.5, (30, 2)):
            assert 0 < priors.fit(family, c2, c3).diagonals[1] < 1
