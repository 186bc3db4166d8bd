import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score

from nid_stream import NidStreamError
from nid_stream.compute.sparse import Documents
from nid_stream.priors import Dirichlet, SingleTopic, draw_corpus
from nid_stream.topics import scores
from nid_stream.topics.scores import Scorer


def test_perplexity_matches_a_dense_reference():
    corpus = draw_corpus(Dirichlet(1), 400, n_topics=5, n_words=80, length=30)
    training = corpus.counts[100:]
    scorer = Scorer(training, corpus.counts[:100])
    observed, hidden = scorer.observed.toarray(), scorer.hidden.toarray()
    frequencies = (training.sum(axis=0) + 0.5) / (training.sum() + 40)
    perplexities = []
    for smoothing_weight, pseudo_count in itertools.product((0.01, 0.05), (0.5, 2)):
        topics = (1 - smoothing_weight) * corpus.topic_word + smoothing_weight * frequencies
        shares = np.full((100, 5), 0.2)
        for _ in range(300):
            shares = shares * (observed / (shares @ topics) @ topics.T) + pseudo_count / 5
            shares /= shares.sum(axis=1, keepdims=True)
        perplexities.append(np.exp(-np.sum(hidden * np.log(shares @ topics)) / hidden.sum()))
    assert np.array_equal(observed + hidden, corpus.counts[:100].toarray())
    assert scorer.compute_perplexity(7 * corpus.topic_word) == pytest.approx(
        min(perplexities), rel=1e-3
    )


def test_true_topics_score_well_and_damaged_ones_worse():
    corpus = draw_corpus(SingleTopic(), 1000, n_topics=5, n_words=2000)
    labels = [*corpus.proportions[:199].argmax(axis=1), None]
    scorer = Scorer(corpus.counts[200:], corpus.counts[:200], labels)
    true_scores = scorer.score(corpus.topic_word)
    repeated_scores = scorer.score(corpus.topic_word[[0] * 5])
    assert true_scores.nmi == pytest.approx(1)
    assert (repeated_scores.nmi, repeated_scores.diversity) == pytest.approx((0, 0.2))
    assert true_scores.diversity > 0.9
    masked_topics = corpus.topic_word * (np.arange(2000) % 2)
    assert 2 * true_scores.perplexity < scorer.compute_perplexity(masked_topics) < np.inf


def test_coherence_equals_counting_pair_by_pair():
    rng = np.random.default_rng(0)
    is_present = rng.random((150, 12)) < np.linspace(0, 0.5, 12)
    top_slots = np.array([rng.permutation(12)[:5] for _ in range(6)])
    pmi, npmi = scores.compute_coherence(
        top_slots, Documents.from_matrix(sparse.csr_array(is_present)), 12
    )
    for topic, words in enumerate(top_slots):
        pairs = []
        for a, b in itertools.combinations(is_present.T[words], 2):
            joint = np.mean(a & b)
            value = np.log(joint / a.mean() / b.mean()) if joint else -np.log(150)
            pairs.append((value, value / -np.log(joint) if joint else -1))
        assert (pmi[topic], npmi[topic]) == pytest.approx(np.mean(pairs, axis=0))


def test_nmi_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    for n_groups in (1, 2, 9):
        first = rng.integers(n_groups, size=200)
        second = first // 2 + rng.integers(2, size=200)
        assert scores.compute_nmi(first, second) == pytest.approx(
            normalized_mutual_info_score(first, second), abs=1e-9
        )


def test_split_tokens_preserves_fractional_and_huge_counts():
    counts = sparse.csr_array([[0.25, 2.5, 1e9, 1e30]] * 50)
    first, second = scores.split_tokens(counts, np.random.default_rng(0))
    assert (first + second).toarray() == pytest.approx(counts.toarray())
    assert (first.sum(axis=0) / counts.sum(axis=0)) == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("n_columns", [10, 100])
def test_matrices_with_the_wrong_column_count_are_rejected(n_columns):
    counts = draw_corpus(Dirichlet(1), 100, n_topics=3, n_words=80).counts
    scorer, mismatched_matrix = Scorer(counts, counts), np.ones((3, n_columns))
    for method in (scorer.score, scorer.compute_perplexity, scorer.infer_proportions):
        with pytest.raises(NidStreamError, match="each of the 80 words"):
            method(mismatched_matrix)
    with pytest.raises(NidStreamError, match="held-out"):
        Scorer(counts, sparse.csr_array(mismatched_matrix))
