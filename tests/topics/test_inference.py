import numpy as np
import pytest
from scipy import sparse

from nid_stream import priors
from nid_stream.compute import simd
from nid_stream.compute.sparse import Documents
from nid_stream.priors import (
    Dirichlet,
    GeneralizedGamma,
    InverseGaussian,
    LaplaceExponent,
    SingleTopic,
    Stable,
    draw_corpus,
)
from nid_stream.topics.prior.inference import Inference

PRIORS = [
    Dirichlet(1),
    Stable(0.5),
    Stable(0.8),
    InverseGaussian(1, 1),
    GeneralizedGamma(1, 0.25, 1),
    SingleTopic(),
]


def infer_proportions(prior, topic_word, mean, counts, **options):
    documents = Documents.from_matrix(sparse.csr_array(counts))
    word_topic = simd.pad_matrix(np.transpose(topic_word))
    return Inference(word_topic, mean, prior, **options).infer_proportions(documents)


def compute_monte_carlo_error(corpus, true_prior, prior, **options):
    draws = true_prior.sample(corpus.mean, 40_000, rng=1)
    log_likelihoods = corpus.counts @ np.log(draws @ corpus.topic_word + 1e-300).T
    weights = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    expected = weights @ draws / weights.sum(axis=1, keepdims=True)
    actual = infer_proportions(prior, corpus.topic_word, corpus.mean, corpus.counts, **options)
    return np.abs(actual - expected).sum(axis=1).mean()


@pytest.mark.parametrize(("length", "tolerance"), [(1, 0.03), (8, 0.07), (40, 0.035)])
@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_proportions_are_near_the_monte_carlo_posterior_mean(prior, length, tolerance):
    corpus = draw_corpus(prior, 60, n_topics=4, n_words=60, length=length, concentration=0.2)
    assert compute_monte_carlo_error(corpus, prior, prior) < tolerance


@pytest.mark.parametrize("prior", [Stable(0.5), InverseGaussian(1, 1)], ids=repr)
def test_the_true_family_beats_a_dirichlet_of_the_same_variance_and_that_beats_em(prior):
    corpus = draw_corpus(prior, 100, n_topics=4, n_words=60, length=12, concentration=0.2)
    dirichlet = priors.fit("dirichlet", *prior.diagonals)
    dirichlet_error = compute_monte_carlo_error(corpus, prior, dirichlet)
    assert 2 * compute_monte_carlo_error(corpus, prior, prior) < dirichlet_error
    assert dirichlet_error < compute_monte_carlo_error(corpus, prior, dirichlet, collapsed=False)


def test_a_custom_exponent_matches_the_equivalent_family():
    corpus = draw_corpus(Stable(0.4), 20, n_topics=4, n_words=60, length=10)
    custom, builtin = (
        infer_proportions(prior, corpus.topic_word, corpus.mean, corpus.counts)
        for prior in (LaplaceExponent(lambda u: u**0.4, 1), Stable(0.4))
    )
    assert custom == pytest.approx(builtin, abs=0.01)


@pytest.mark.parametrize("prior", PRIORS[:-1], ids=repr)
def test_inference_recovers_the_proportions_of_a_long_document(prior):
    corpus = draw_corpus(prior, 10, n_topics=20, n_words=2000, length=100_000)
    actual = infer_proportions(prior, corpus.topic_word, corpus.mean, corpus.counts)
    assert actual == pytest.approx(corpus.proportions, abs=0.01)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_degenerate_documents_get_valid_shares(prior):
    topics = [[0.9, 0.1, 0, 0], [0, 0.1, 0.9, 0]]
    counts = [[0, 0, 0, 0], [0, 0, 0, 5], [1e9, 1, 1, 0], [3e38, 3e38, 0, 0], [0, 0, 0.5, 0]]
    empty, impossible, huge, largest, fraction = infer_proportions(
        prior, topics, [0.7, 0.3], counts
    )
    assert empty == pytest.approx([0.7, 0.3])
    assert impossible == pytest.approx([0.7, 0.3])
    assert huge == pytest.approx([1, 0], abs=1e-3)
    assert largest[0] > 0.95
    assert fraction[1] > 0.35


def test_shares_sum_to_one_whatever_the_prior_and_counts():
    rng = np.random.default_rng(0)
    for _ in range(200):
        k, gamma = rng.choice([1, 2, 16, 17, 70]), rng.choice([0, 0.01, 0.5, 0.995])
        prior = GeneralizedGamma(10 ** rng.uniform(-4, 5), gamma, rng.choice([not gamma, 1.0]))
        counts = 10 ** rng.uniform(-30, 30) * rng.pareto(0.5, (5, 30)) * (rng.random((5, 30)) < 0.2)
        topics, mean = rng.dirichlet(np.full(30, 0.02), k), rng.dirichlet(np.full(k, 0.1))
        shares = infer_proportions(prior, topics, mean, counts.clip(0, 1e38))
        assert (shares >= 0).all()
        assert shares.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_document_gets_the_same_shares_alone_and_in_a_threaded_batch():
    prior = InverseGaussian(1, 2)
    corpus = draw_corpus(prior, 500, n_topics=20)
    batch_shares = infer_proportions(prior, corpus.topic_word, corpus.mean, corpus.counts)
    for row in (0, 1, 250, 499):
        single_shares = infer_proportions(
            prior, corpus.topic_word, corpus.mean, corpus.counts[[row]]
        )
        assert np.array_equal(single_shares[0], batch_shares[row])
