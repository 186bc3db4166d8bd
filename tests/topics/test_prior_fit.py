import itertools

import numpy as np
import pytest
from scipy import sparse

from nid_stream import TopicModel
from nid_stream.compute.sparse import Documents
from nid_stream.persistence import storage
from nid_stream.priors import Dirichlet, GeneralizedGamma, InverseGaussian, Stable, draw_corpus
from nid_stream.topics.prior.evidence import compute_prior_log_likelihoods
from nid_stream.topics.prior.fit import PriorFit
from nid_stream.topics.topic_set import TopicSet

PRIORS = [Dirichlet(1), Stable(0.5), InverseGaussian(1, 4), GeneralizedGamma(0.5, 0.25, 1)]


def fit_corpus(fit, corpus, topic_word=None, decay_factor=1.0, block_size=3000):
    topics = TopicSet.create((corpus.topic_word if topic_word is None else topic_word).T)
    documents, rng = Documents.from_matrix(corpus.counts), np.random.default_rng(0)
    for start in range(0, len(documents), block_size):
        block = documents.slice_rows(start, start + block_size)
        fit.score_families(topics, corpus.mean, block, rng)
        fit.update(topics, corpus.mean, block, rng, decay_factor)
    return fit


@pytest.mark.parametrize("length", [3, 6])
def test_the_likelihood_of_a_token_tuple_matches_monte_carlo(length):
    corpus = draw_corpus(Dirichlet(2), 8, n_topics=3, n_words=9, length=length, concentration=2)
    documents, rng = Documents.from_matrix(corpus.counts), np.random.default_rng(0)
    topics = TopicSet.create(corpus.topic_word.T)
    actual = compute_prior_log_likelihoods(topics, corpus.mean, PRIORS, documents, 2, rng)
    for prior, log_ratios in zip(PRIORS, actual.T, strict=True):
        mixtures = prior.sample(corpus.mean, 100_000, rng) @ corpus.topic_word
        lifts = np.log(mixtures / (corpus.mean @ corpus.topic_word))
        assert log_ratios == pytest.approx(
            np.log(np.exp(corpus.counts @ lifts.T).mean(axis=1)), abs=0.02
        )


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_the_true_topics_identify_the_family_and_its_weights(prior):
    fitted_prior = fit_corpus(PriorFit("auto"), draw_corpus(prior, 24_000)).prior
    assert fitted_prior.family == prior.family
    assert fitted_prior.weights[:2] == pytest.approx(prior.weights[:2], abs=0.02)


def test_a_named_family_and_a_fixed_prior_never_change():
    corpus = draw_corpus(Stable(0.7), 6000)
    fitted_prior = fit_corpus(PriorFit("dirichlet"), corpus).prior
    assert fitted_prior.family == "dirichlet"
    assert fitted_prior.weights[0] == pytest.approx(-0.7, abs=0.02)
    assert fit_corpus(PriorFit(Dirichlet(9)), corpus).prior == Dirichlet(9)
    assert fit_corpus(PriorFit("single-topic"), corpus).prior.weights == (0, 0, 0)


def test_evidence_from_poor_early_topics_decays():
    corpus = draw_corpus(Stable(0.5), 24_000)
    early_corpus = draw_corpus(Stable(0.5), 6000, seed=1, topic_word=corpus.topic_word)
    fit = fit_corpus(
        PriorFit("auto"), early_corpus, 0.7 * corpus.topic_word + 0.3 * corpus.topic_word.mean(0)
    )
    assert fit.prior.weights[0] > -0.3
    assert fit_corpus(fit, corpus).prior.weights[:2] == pytest.approx((-0.5, -0.25), abs=0.02)


def test_decay_tracks_a_change_of_family():
    fit = fit_corpus(PriorFit("auto"), draw_corpus(Stable(0.5), 60_000))
    fitted_prior = fit_corpus(fit, draw_corpus(Dirichlet(4), 21_000), decay_factor=0.2).prior
    assert fitted_prior.family == "dirichlet"
    assert fitted_prior.weights[0] == pytest.approx(-0.8, abs=0.02)


@pytest.mark.parametrize("choice", ["auto", "stable", Dirichlet(2)], ids=repr)
def test_a_restored_fit_continues_identically(choice, tmp_path):
    first, second = (draw_corpus(InverseGaussian(1, 1), 6000, seed=seed) for seed in (0, 1))
    fit = fit_corpus(PriorFit(choice), first)
    storage.write_tree(tmp_path / "fit", "fit", fit.get_state())
    restored_fit = PriorFit.from_state(storage.read_versioned_tree(tmp_path / "fit", "fit")[1])
    assert fit_corpus(restored_fit, second).prior == fit_corpus(fit, second).prior


@pytest.mark.filterwarnings("error")
def test_degenerate_topics_and_documents_leave_a_valid_prior():
    rng = np.random.default_rng(0)
    blocks = [
        np.zeros((0, 6)),
        np.zeros((9, 6)),
        np.eye(6),
        np.tile([3, 1, 0, 0, 0, 2], (1000, 1)),
        np.eye(6) * 3e38,
        rng.random((50, 6)) * 1e-3,
    ]
    topics = [np.eye(6)[:1], np.eye(6)[:2], np.full((3, 6), 1 / 6), rng.dirichlet([0.01] * 6, 40)]
    shared_fit = PriorFit("auto")
    for counts, topic_word, is_uniform in itertools.product(blocks, topics, (True, False)):
        k, documents = len(topic_word), Documents.from_matrix(sparse.csr_array(counts))
        mean = np.full(k, 1 / k) if is_uniform else np.eye(k)[0]
        for fit in (shared_fit, PriorFit("auto"), PriorFit("generalized-gamma")):
            fit.score_families(TopicSet.create(topic_word.T), mean, documents, rng)
            fit.update(TopicSet.create(topic_word.T), mean, documents, rng, rng.choice([0.0, 1.0]))
            assert 0 < fit.prior.diagonals[1] < 1


def test_a_family_that_cannot_reach_the_measured_variance_is_not_selected():
    # Blurred topics inflate c2 above 1/2, which the inverse Gaussian cannot reach.
    corpus = draw_corpus(InverseGaussian(1, 0.1), 9000)
    blurred_topics = 0.8 * corpus.topic_word + 0.2 * corpus.topic_word.mean(axis=0)
    auto_fit, dirichlet_fit = (
        fit_corpus(PriorFit(name), corpus, blurred_topics) for name in ("auto", "dirichlet")
    )
    assert dirichlet_fit.prior.weights[0] > -0.4
    assert auto_fit.prior.weights[0] == pytest.approx(dirichlet_fit.prior.weights[0], abs=1e-4)
    assert auto_fit.prior.family != "inverse-gaussian"


@pytest.mark.parametrize(
    "use_paper_estimator", [False, True], ids=["default", "the paper's estimator"]
)
@pytest.mark.parametrize("prior", [Dirichlet(1), Stable(0.5), InverseGaussian(1, 1)], ids=repr)
def test_a_model_finds_the_weights_from_the_stream_alone(prior, use_paper_estimator):
    corpus = draw_corpus(prior, 60_000)
    model = TopicModel(10, refine=not use_paper_estimator, damping=not use_paper_estimator)
    model.learn_counts(corpus.counts, corpus.words)
    fitted_prior = model.refresh().prior
    assert fitted_prior.weights[:2] == pytest.approx(prior.weights[:2], abs=0.04)
    assert fitted_prior.family == prior.family
