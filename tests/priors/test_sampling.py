import numpy as np
import pytest

from nid_stream import NidStreamError
from nid_stream.priors import (
    Dirichlet,
    GeneralizedGamma,
    InverseGaussian,
    SingleTopic,
    Stable,
    draw_corpus,
)

MEAN = np.array([0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    "prior",
    [
        Dirichlet(0.002),
        Dirichlet(3),
        Stable(0.01),
        Stable(0.5),
        InverseGaussian(1, 4),
        GeneralizedGamma(1, 0.2, 2),
        SingleTopic(),
    ],
    ids=repr,
)
def test_the_weights_make_sampled_moments_diagonal(prior):
    h = prior.sample(MEAN, 200_000, rng=0)
    (v, v1, v2), (c2, c3) = prior.weights, prior.diagonals
    first_moment, second_moment = h.mean(axis=0), h.T @ h / len(h)
    cross_moment = np.einsum("ij,l->ijl", second_moment, first_moment)
    m3 = np.einsum("ni,nj,nl->ijl", h, h, h) / len(h)
    m3 += v1 * (cross_moment + cross_moment.transpose(0, 2, 1) + cross_moment.transpose(2, 0, 1))
    m3 += v2 * np.einsum("i,j,l->ijl", first_moment, first_moment, first_moment)
    diagonal = np.zeros((3, 3, 3))
    np.fill_diagonal(diagonal, c3 * MEAN)
    assert first_moment == pytest.approx(MEAN, abs=0.004)
    m2 = second_moment + v * np.outer(first_moment, first_moment)
    assert m2 == pytest.approx(np.diag(c2 * MEAN), abs=0.004)
    assert m3 == pytest.approx(diagonal, abs=0.004)
    assert np.abs(m3[diagonal == 0]).max() < 3e-4


def test_drawn_words_follow_each_documents_own_mixture():
    corpus = draw_corpus(Stable(0.5), 5, n_topics=4, n_words=30, length=1_000_000)
    expected = corpus.proportions @ corpus.topic_word
    assert corpus.counts.toarray() / 1_000_000 == pytest.approx(expected, abs=0.002)
    assert (corpus.counts.sum(axis=1) == 1_000_000).all()


def test_a_seed_fixes_the_corpus_and_its_topics_can_be_drawn_from_again():
    corpus, repeated_corpus = (draw_corpus(Dirichlet(1), 50, 3, 700, 9, seed=4) for _ in range(2))
    new_corpus = draw_corpus(
        Dirichlet(1), 50, length=9, topic_word=corpus.topic_word, mean=corpus.mean
    )
    assert corpus.texts() == repeated_corpus.texts() != new_corpus.texts()
    assert new_corpus.topic_word == pytest.approx(corpus.topic_word)
    assert len(set(new_corpus.words)) == 700
    assert {len(text.split()) for text in new_corpus.texts()} == {9}


def test_a_mean_with_a_zero_entry_is_rejected():
    with pytest.raises(NidStreamError, match="positive"):
        Dirichlet(1).sample([1, 0], 3)


@pytest.mark.parametrize(
    ("prior", "n_documents", "message"),
    [("stable", 10, "prior must"), (Dirichlet(1), 1e3, "integers"), (Dirichlet(1), 0, ">= 1")],
)
def test_draw_corpus_requires_a_prior_object_and_positive_integer_sizes(
    prior, n_documents, message
):
    with pytest.raises(NidStreamError, match=message):
        draw_corpus(prior, n_documents)
