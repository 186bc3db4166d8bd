"""Topics of corpora drawn from the model."""

import numpy as np
import pytest

from nid_stream import TopicModel, priors
from nid_stream.evaluation import aligned
from tests.feeds import compute_corpus_error


@pytest.mark.parametrize("prior", [priors.Dirichlet(1), priors.Stable(0.5)], ids=repr)
def test_the_papers_estimator_converges_as_one_over_root_n(prior):
    corpus = priors.draw_corpus(prior, 160_000, n_topics=10, n_words=2000, length=60)
    model, errors = TopicModel(10, prior=prior, refine=False, damping=False), []
    for start, stop in [(0, 10_000), (10_000, 40_000), (40_000, 160_000)]:
        model.learn_counts(corpus.counts[start:stop], corpus.words)
        errors.append(compute_corpus_error(corpus, model.refresh()))
    assert errors[-1] < 0.05
    assert np.allclose(np.divide(errors[:-1], errors[1:]), 2, atol=0.35)


def test_refinement_removes_the_bias_of_damping():
    corpus = priors.draw_corpus(priors.Dirichlet(1), 40_000)
    errors = []
    for refine in (False, True):
        model = TopicModel(10, refine=refine)
        model.learn_counts(corpus.counts, corpus.words)
        errors.append(compute_corpus_error(corpus, model.refresh()))
    assert errors[1] < min(0.06, 0.7 * errors[0])


@pytest.mark.parametrize("k", [5, 20, 50])
def test_auto_finds_the_number_of_topics(k):
    mean = np.random.default_rng(k).dirichlet(np.full(k, 5.0))
    corpus = priors.draw_corpus(priors.Dirichlet(1), 10_000, k, 3000, 80, mean=mean)
    model = TopicModel("auto")
    model.learn_counts(corpus.counts, corpus.words)
    assert abs(len(model.refresh().topics) - k) <= 0.1 * k


@pytest.mark.parametrize("first_limit", [90, 30])
def test_more_topics_than_the_tensor_has_axes_are_found_at_once_or_later(first_limit):
    corpus = priors.draw_corpus(priors.Dirichlet(0.3), 20_000, 90, 3000, 80)
    model = TopicModel(first_limit, refresh_every=2000)
    model.learn_counts(corpus.counts[:6000], corpus.words)
    model.configure(n_topics=90)
    model.learn_counts(corpus.counts[6000:], corpus.words)
    topic_word = aligned(model.refresh(), corpus.words)
    errors = [np.abs(topic_word - topic).sum(axis=1).min() for topic in corpus.topic_word]
    assert np.count_nonzero(np.less(errors, 0.5)) >= 80


def test_topics_that_the_data_does_not_support_are_not_published():
    corpus = priors.draw_corpus(priors.InverseGaussian(1, 1), 20_000, n_topics=5)
    model = TopicModel(20)
    model.learn_counts(corpus.counts, corpus.words)
    assert len(model.refresh().topics) == 5


def test_correlations_are_measured_and_can_be_positive():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(500, 0.05), 6)
    weights = rng.gamma(0.5, size=(4000, 6))
    weights[:, :2] *= 8 * (rng.random((4000, 1)) < 0.2)  # the first two co-occur
    X = rng.multinomial(100, weights / weights.sum(axis=1, keepdims=True) @ topics)
    model = TopicModel(6)
    model.learn_counts(X, [f"w{n:03}" for n in range(500)])
    snapshot = model.refresh()
    similarities = snapshot.topic_word @ topics[:, [int(word[1:]) for word in snapshot.words]].T
    first, second, third = similarities.argmax(axis=0)[:3]
    assert snapshot.correlations[first, second] > 0.1 > 0 > snapshot.correlations[first, third]
    assert snapshot.topics[first].related[0].id == snapshot.topic_ids[second]
