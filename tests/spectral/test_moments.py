import functools
import itertools

import numpy as np
import pytest
from scipy import sparse

from nid_stream import priors
from nid_stream.compute.sparse import Documents
from nid_stream.spectral.decomposition import (
    compute_whitener,
    contract_tensor,
    run_power_iteration,
    symmetrize_tensor,
    transform_tensor,
)
from nid_stream.spectral.moments import Moments
from nid_stream.spectral.recovery import recover_components
from tests.feeds import compute_l1_error

N_WORDS = 5


def draw_repetitive_counts(n_documents, seed):
    """Draw documents that repeat their words, so that the second moment has full rank."""
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(N_WORDS, 0.15), n_documents)
    return rng.multinomial(rng.integers(1, 8, n_documents), probabilities)


def compute_brute_force_moments(X, weights, damping=False):
    """Average over each document's ordered tuples of distinct tokens, weighted by its length."""
    moments = []
    for order in (1, 2, 3):
        total, mass = np.zeros((N_WORDS,) * order), 0.0
        for row, weight in zip(X, weights, strict=True):
            tokens = np.flatnonzero(row) if damping else np.repeat(np.arange(N_WORDS), row)
            sizes = np.sqrt(row) if damping else np.ones(N_WORDS)
            document_moment = np.zeros_like(total)
            for token_tuple in itertools.permutations(tokens, order):
                document_moment[token_tuple] += sizes[list(token_tuple)].prod()
            if document_moment.any():
                total += weight * sizes[tokens].sum() * document_moment / document_moment.sum()
                mass += weight * sizes[tokens].sum()
        moments.append(total / mass)
    return moments


def accumulate_moments(blocks, decay_factor=1.0, damping=False):
    moments, rng = Moments(N_WORDS, N_WORDS, damping), np.random.default_rng(0)
    for X in blocks:
        moments.decay(decay_factor)
        moments.update(Documents.from_matrix(sparse.csr_array(X)), np.ones(len(X)), N_WORDS, rng)
    return moments


def assert_moments_equal(moments, expected):
    first, second, third = expected
    order = np.argsort(moments.words)
    factor = moments.factor[order]
    assert np.allclose(moments.mean[order], first)
    assert np.allclose(factor @ factor.T, second, atol=1e-5)
    assert np.allclose(transform_tensor(moments.tensor, factor.T), third, atol=1e-5)


@pytest.mark.parametrize("decay_factor", [1.0, 0.5])
def test_streamed_moments_equal_brute_force_word_triples(decay_factor):
    blocks = [draw_repetitive_counts(150, seed) for seed in range(4)]
    weights = np.repeat(decay_factor ** np.arange(4)[::-1], 150)
    assert_moments_equal(
        accumulate_moments(blocks, decay_factor),
        compute_brute_force_moments(np.vstack(blocks), weights),
    )


def test_damped_moments_exclude_pairs_of_the_same_word():
    X = np.random.default_rng(0).poisson(1.0, (200, N_WORDS))
    moments = accumulate_moments([X], damping=True)
    _, second, third = compute_brute_force_moments(X, np.ones(len(X)), damping=True)
    whitener = moments.whitener[np.argsort(moments.words)]
    assert np.allclose(whitener.T @ second @ whitener, np.eye(whitener.shape[1]), atol=1e-4)
    assert np.allclose(moments.tensor, transform_tensor(third, whitener), rtol=1e-4)


@pytest.mark.parametrize("damping", [False, True])
def test_rank_one_terms_and_leading_axes_match_the_full_tensor(damping):
    corpus, rng = priors.draw_corpus(priors.Dirichlet(1), 1500, 8, 700), np.random.default_rng(0)
    arguments = Documents.from_matrix(corpus.counts), rng.random(1500), 700
    full_moments, truncated_moments = Moments(20, 700, damping), Moments(20, 700, damping)
    full_moments.update(*arguments, np.random.default_rng(1))
    truncated_moments.update(*arguments, np.random.default_rng(1), max_axes=6)
    assert np.allclose(truncated_moments.tensor, full_moments.tensor[:6, :6, :6], atol=1e-3)
    basis, vectors = rng.random((len(full_moments.tensor), 5)) - 0.5, rng.random((5, 3))
    result = truncated_moments.compute_terms(*arguments).contract_in_basis(basis, vectors)
    expected = contract_tensor(transform_tensor(full_moments.tensor, basis), vectors)
    assert np.allclose(result, expected, rtol=1e-3, atol=1e-3)


def test_moments_merge_across_vocabularies():
    first_counts, second_counts = draw_repetitive_counts(200, 0), draw_repetitive_counts(300, 1)
    permutation = np.array([3, 0, 4, 1, 2])
    merged = accumulate_moments([first_counts])
    other = accumulate_moments([second_counts[:, permutation]])
    other.renumber(permutation, N_WORDS)
    merged.merge(other, np.random.default_rng(0))
    assert_moments_equal(
        merged, compute_brute_force_moments(np.vstack([first_counts, second_counts]), np.ones(500))
    )


PRIORS = [
    priors.Dirichlet(1.0),
    priors.Dirichlet(0.2),
    priors.Stable(0.5),
    priors.InverseGaussian(1.0, 4.0),
    priors.GeneralizedGamma(1.0, 0.3, 1.0),
    priors.LaplaceExponent(np.log1p, 2.0),
    priors.SingleTopic(),
]


def compute_population_moments(prior, topics, p):
    """Compute exact moments from the probabilities that 2 and 3 tokens share a prior's jump."""
    c2, c3 = prior.diagonals
    pairs = c2 * np.diag(p) + (1 - c2) * np.outer(p, p)
    triples = (c2 - c3) * symmetrize_tensor(np.diag(p)[:, :, None] * p)
    triples += (1 - 3 * c2 + 2 * c3) * np.einsum("i,j,k", p, p, p)
    triples[np.diag_indices(len(p), 3)] += c3 * p
    whitener, factor = compute_whitener(topics.T @ pairs @ topics, len(p))
    n_words = topics.shape[1]
    return Moments(
        rank=len(p),
        max_words=n_words,
        damping=False,
        first_moment=p @ topics,
        words=np.arange(n_words),
        factor=factor.astype(np.float32),
        whitener=whitener.astype(np.float32),
        tensor=transform_tensor(triples, topics @ whitener),
        total_weights=np.ones(3),
    )


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_population_moments_recover_the_topics(prior):
    rng = np.random.default_rng(0)
    topics, p = rng.dirichlet(np.full(40, 0.3), 6), rng.dirichlet(np.full(6, 5.0))
    moments = compute_population_moments(prior, topics, p)
    result = recover_components(moments, 6, prior.weights, rng)
    assert compute_l1_error(result.word_topic.T, topics) < 2e-3
    assert np.allclose(np.sort(result.shares), np.sort(p), atol=1e-3)

    wrong_prior = priors.Dirichlet(20.0 if prior.weights[0] > -0.6 else 0.05)
    biased_result = recover_components(moments, 6, wrong_prior.weights, rng)
    assert compute_l1_error(biased_result.word_topic.T, topics) > 0.02


def test_a_warm_start_takes_fewer_steps_than_a_cold_one():
    rng = np.random.default_rng(0)
    vectors, values = np.linalg.qr(rng.standard_normal((12, 12)))[0], rng.uniform(1, 3, 12)
    tensor = np.einsum("k,ak,bk,ck->abc", values, vectors, vectors, vectors)
    contract = functools.partial(contract_tensor, tensor)
    cold_values, _, cold_steps = run_power_iteration(contract, rng.standard_normal((12, 12)))
    warm_values, _, warm_steps = run_power_iteration(contract, vectors + 0.02)
    assert np.allclose(warm_values, values, rtol=1e-3)
    assert np.allclose(np.sort(cold_values), np.sort(values), rtol=1e-2)
    assert warm_steps < cold_steps
