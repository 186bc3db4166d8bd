"""Held-out scores that judge any topic model by its topic-word matrix alone."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import kernel
from nid_stream.compute.sparse import Documents, invert_indices
from nid_stream.errors import NidStreamError
from nid_stream.persistence.storage import StateTree
from nid_stream.priors import Dirichlet, Prior
from nid_stream.topics.prior.inference import Inference, compute_word_probabilities

Array = np.ndarray

SMOOTHING_WEIGHTS = (0.01, 0.05)
PSEUDO_COUNTS = (0.5, 2.0)
_TOLERANCE = 5e-4


@dataclasses.dataclass(frozen=True)
class Scores:
    """The result of `Scorer.score`. Lower is better for `perplexity`, and higher for the rest.

    Attributes
    ----------
    perplexity : per token, of half of each held-out document given the other half
    pmi, npmi : the mean coherence of each topic's top 10 words in the training documents
    diversity : the fraction of distinct words among all topics' top 25
    nmi : the agreement of leading topics with labels, from 0 to 1, or None without labels
    """

    perplexity: float
    pmi: float
    npmi: float
    diversity: float
    nmi: float | None

    def to_dict(self) -> StateTree:
        """Return the JSON object that `evaluate --json` prints."""
        return {
            "perplexity": self.perplexity,
            "pmi": self.pmi,
            "npmi": self.npmi,
            "diversity": self.diversity,
            "nmi": self.nmi,
        }


class Scorer:
    """Scores topic-word matrices on held-out documents.

    Parameters
    ----------
    training : (documents, words) sparse counts, for word frequencies and co-occurrences
    held_out : (held-out documents, words) sparse counts, with the columns of `training`
    labels : a label for each held-out document, or None where it is unknown
    seed : seeds the split of each held-out document into `observed` and `hidden` tokens

    Examples
    --------
    >>> from nid_stream.priors import Dirichlet, draw_corpus
    >>> corpus = draw_corpus(Dirichlet(0.5), 300, n_topics=3, n_words=100)
    >>> scorer = Scorer(training=corpus.counts[100:], held_out=corpus.counts[:100])
    >>> scorer.score(corpus.topic_word).perplexity < 100
    True
    """

    def __init__(
        self, training: Any, held_out: Any, labels: Sequence[Any] | None = None, seed: int = 0
    ) -> None:
        self._n_words = training.shape[1]
        self._validate_shape(held_out, "the held-out counts")
        self._training = Documents.from_matrix(training)
        self._held_out = Documents.from_matrix(held_out)
        self._labels = labels
        counts = np.bincount(self._training.words, self._training.counts, training.shape[1]) + 0.5
        self._frequencies = (counts / counts.sum()).astype(np.float32)
        self.observed, self.hidden = split_tokens(held_out, np.random.default_rng(seed))
        """Each held-out document's two halves, as sparse matrices."""
        self._observed, self._hidden = map(Documents.from_matrix, (self.observed, self.hidden))
        if not self._hidden.counts.any():
            raise NidStreamError("the held-out documents have too few known words to score")

    def score(self, topic_word: Array) -> Scores:
        """Score `topic_word`, shape (topics, words). Its rows need not sum to 1."""
        self._validate_shape(topic_word, "the topics")
        top_slots = find_top_words(topic_word, 25)
        pmi, npmi = compute_coherence(top_slots[:, :10], self._training, topic_word.shape[1])
        return Scores(
            self.compute_perplexity(topic_word),
            float(pmi.mean()),
            float(npmi.mean()),
            len(np.unique(top_slots)) / top_slots.size,
            self.compute_label_agreement(topic_word),
        )

    def compute_perplexity(
        self, topic_word: Array, prior: Prior | None = None, mean: Array | None = None
    ) -> float:
        """Return the lowest document-completion perplexity over `SMOOTHING_WEIGHTS`.

        Proportions are fitted on `observed` and scored on `hidden`. The fit is inference under
        `prior` and `mean` if both are set, and otherwise EM with each of `PSEUDO_COUNTS`.
        """
        perplexities = []
        for word_topic in self._smooth_topics(topic_word):
            if prior is None or mean is None:
                inferences = [
                    _create_em_inference(word_topic, len(topic_word), pseudo_count)
                    for pseudo_count in PSEUDO_COUNTS
                ]
            else:
                inferences = [Inference(word_topic, mean, prior)]
            perplexities += [
                self._compute_completion_perplexity(
                    word_topic, inference.infer_proportions(self._observed)
                )
                for inference in inferences
            ]
        return min(perplexities)

    def score_proportions(self, topic_word: Array, proportions: Array) -> float:
        """Return the perplexity of `proportions` that another system inferred from `observed`."""
        shares = _normalize_rows(proportions)
        return min(
            self._compute_completion_perplexity(word_topic, shares)
            for word_topic in self._smooth_topics(topic_word)
        )

    def infer_proportions(self, topic_word: Array) -> Array:
        """Fit the topic shares of each whole held-out document."""
        word_topic = self._smooth_topics(topic_word)[0]
        inference = _create_em_inference(word_topic, len(topic_word), PSEUDO_COUNTS[0])
        return inference.infer_proportions(self._held_out)

    def compute_label_agreement(self, topic_word: Array) -> float | None:
        """Return the NMI between each labelled document's largest topic and its label."""
        labels = () if self._labels is None else self._labels
        labeled_rows = [row for row, label in enumerate(labels) if label is not None]
        if not labeled_rows:
            return None
        leading_topics = self.infer_proportions(topic_word).argmax(axis=1)
        return compute_nmi(leading_topics[labeled_rows], [str(labels[row]) for row in labeled_rows])

    def _validate_shape(self, matrix: Any, name: str) -> None:
        if np.shape(matrix)[1:] != (self._n_words,):
            raise NidStreamError(
                f"{name} have shape {np.shape(matrix)}, but need a column for each of the "
                f"{self._n_words} words of the training counts"
            )

    def _smooth_topics(self, topic_word: Array) -> list[Array]:
        self._validate_shape(topic_word, "the topics")
        topics, frequencies = _normalize_rows(topic_word).T, self._frequencies[:, None]
        return [
            simd.pad_matrix(topics * (1 - weight) + frequencies * weight)
            for weight in SMOOTHING_WEIGHTS
        ]

    def _compute_completion_perplexity(self, word_topic: Array, proportions: Array) -> float:
        probabilities = compute_word_probabilities(word_topic, proportions, self._hidden)
        log_probabilities = np.log(probabilities, dtype=np.float64)
        return float(np.exp(-np.average(log_probabilities, weights=self._hidden.counts)))


def split_tokens(counts: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    """Split a sparse matrix in two, assigning each token to either with probability 1/2."""
    matrix = counts.tocsr().astype(np.float64)
    tokens = np.ceil(np.minimum(matrix.data, 1e15)).clip(1).astype(np.int64)
    first, second = matrix.copy(), matrix.copy()
    first.data = matrix.data * (rng.binomial(tokens, 0.5) / tokens)
    second.data = matrix.data - first.data
    first.eliminate_zeros()
    second.eliminate_zeros()
    return first, second


def find_top_words(topic_word: Array, n_top: int) -> Array:
    """Return each topic's `n_top` most probable words, in descending order."""
    n_top = min(n_top, topic_word.shape[1])
    top_slots = np.argpartition(-topic_word, n_top - 1, axis=1)[:, :n_top]
    order = np.argsort(-np.take_along_axis(topic_word, top_slots, axis=1), axis=1, kind="stable")
    return np.take_along_axis(top_slots, order, axis=1)


def compute_coherence(top_slots: Array, documents: Documents, n_words: int) -> tuple[Array, Array]:
    """Return each topic's mean PMI and NPMI over pairs of its `top_slots` (topics by words).

    A pair that shares no document has an NPMI of -1, and a PMI of -log(documents).
    """
    n_documents, pairs = len(documents), list(itertools.combinations(range(top_slots.shape[1]), 2))
    if not (n_documents and pairs):
        return np.zeros(len(top_slots)), np.zeros(len(top_slots))
    unique_words, word_indices = np.unique(top_slots, return_inverse=True)
    bits = np.zeros((-(-n_documents // 64), len(unique_words) + 1), np.uint64)
    _set_bits(documents.indptr, documents.words, invert_indices(unique_words, n_words) + 1, bits)
    bitsets = np.ascontiguousarray(bits.T)[word_indices.reshape(top_slots.shape) + 1]
    left, right = np.transpose(pairs)
    marginals = np.bitwise_count(bitsets).sum(axis=2).clip(1) / n_documents
    joint_counts = np.bitwise_count(bitsets[:, left] & bitsets[:, right]).sum(axis=2)
    log_joint = np.log(joint_counts.clip(1) / n_documents)
    pmi = np.where(
        joint_counts, log_joint - np.log(marginals[:, left] * marginals[:, right]), log_joint
    )
    npmi = np.divide(pmi, -log_joint, out=np.zeros_like(pmi), where=log_joint < 0)
    return pmi.mean(axis=1), npmi.mean(axis=1)


def compute_nmi(first_labels: Sequence[Any] | Array, second_labels: Sequence[Any] | Array) -> float:
    """Return the mutual information of two labellings, over the mean of their entropies.

    >>> round(compute_nmi([0, 0, 1, 1], ["b", "b", "a", "a"]), 6)
    1.0
    """
    left = np.unique(first_labels, return_inverse=True)[1]
    right = np.unique(second_labels, return_inverse=True)[1]
    entropy_sum = _compute_entropy(left) + _compute_entropy(right)
    if not entropy_sum:
        return 1.0
    joint_entropy = _compute_entropy(left * (right.max() + 1) + right)
    return 2 * (1 - joint_entropy / entropy_sum)


def _compute_entropy(labels: Array) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-shares @ np.log(shares))


def _normalize_rows(rows: Array) -> Array:
    """Scale rows to sum to 1. A row of zeros, as NMF can give, becomes uniform."""
    scaled = np.asarray(rows, np.float64) + 1e-300
    return (scaled / scaled.sum(axis=1, keepdims=True)).astype(np.float32)


def _create_em_inference(word_topic: Array, k: int, pseudo_count: float) -> Inference:
    prior = Dirichlet(pseudo_count)
    return Inference(word_topic, np.ones(k), prior, collapsed=False, tolerance=_TOLERANCE)


@kernel
def _set_bits(indptr: Array, words: Array, columns: Array, bits: Array) -> None:
    """Set a bit for each document in each of its words' columns. Column 0 is for the rest."""
    for row in range(len(indptr) - 1):
        bit_row, bit = bits[row // 64], np.uint64(1) << np.uint64(row % 64)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            bit_row[np.uint32(columns[np.uint32(words[entry])])] |= bit
