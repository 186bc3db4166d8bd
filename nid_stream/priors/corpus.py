"""Synthetic corpora drawn from the model, with ground-truth topics."""

import dataclasses
import itertools
import string
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from nid_stream.errors import NidStreamError
from nid_stream.priors.base import Prior

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BATCH_TOKENS = 4_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class DrawnCorpus:
    """Synthetic documents and their ground truth, as returned by `draw_corpus`.

    Attributes
    ----------
    counts : scipy.sparse.csr_array of shape (n_documents, n_words)
        The int32 word counts of each document.
    words : list of str, of length n_words
        The word of each column.
    topic_word : ndarray of shape (n_topics, n_words)
        The word probabilities of each topic. Rows sum to 1.
    proportions : ndarray of shape (n_documents, n_topics)
        The topic proportions of each document. Rows sum to 1.
    mean : ndarray of shape (n_topics,)
        The expected topic proportions.
    """

    counts: csr_array
    words: list[str]
    topic_word: np.ndarray
    proportions: np.ndarray
    mean: np.ndarray

    def texts(self) -> list[str]:
        """Return each document as space-separated words, in vocabulary order.

        Examples
        --------
        >>> from nid_stream.priors import SingleTopic
        >>> draw_corpus(SingleTopic(), 2, length=3, topic_word=[[0, 1]]).texts()
        ['zqab zqab zqab', 'zqab zqab zqab']
        """
        words, counts = np.array(self.words, object), self.counts
        return [
            " ".join(words[counts.indices[start:stop]].repeat(counts.data[start:stop]))
            for start, stop in itertools.pairwise(counts.indptr)
        ]


def draw_corpus(
    prior: Prior,
    n_documents: int,
    n_topics: int = 10,
    n_words: int = 2000,
    length: int = 60,
    seed: int = 0,
    *,
    topic_word: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    concentration: float = 0.05,
) -> DrawnCorpus:
    """Draw a synthetic corpus from the topic model.

    To draw more documents from the same topics, pass a corpus's `topic_word` and `mean` with
    another seed.

    Parameters
    ----------
    prior : Prior
        The distribution of topic proportions. A `LaplaceExponent` cannot be sampled.
    n_documents, n_topics, n_words : int
        The numbers of documents, topics and vocabulary words, each at least 1.
    length : int
        The number of tokens in each document.
    seed : int
        The random seed.
    topic_word : array-like of shape (n_topics, n_words), optional
        The topics, whose rows are normalised to sum to 1. Overrides `n_topics` and `n_words`.
    mean : array-like of shape (n_topics,), optional
        The expected proportions. By default they fall linearly, the first being twice the last.
    concentration : float
        The parameter of the symmetric Dirichlet from which topics are drawn if `topic_word` is
        None. A smaller value gives sparser topics.

    Returns
    -------
    DrawnCorpus

    Examples
    --------
    >>> from nid_stream.priors import Stable
    >>> corpus = draw_corpus(Stable(0.5), 100, n_topics=3, n_words=50, length=20)
    >>> corpus.counts.shape, corpus.topic_word.shape, corpus.proportions.shape
    ((100, 50), (3, 50), (100, 3))
    """
    from scipy import sparse

    if not isinstance(prior, Prior):
        raise NidStreamError(f"prior must be an object such as Dirichlet(1), not {prior!r}")
    sizes = (n_documents, n_topics, n_words, length)
    if not all(isinstance(size, int | np.integer) and size >= 1 for size in sizes):
        raise NidStreamError("n_documents, n_topics, n_words and length must be integers >= 1")
    rng = np.random.default_rng(seed)
    if topic_word is None:
        topic_word = rng.dirichlet(np.full(n_words, concentration), n_topics)
    topics = np.array(topic_word, np.float64, ndmin=2)
    shares = np.linspace(2, 1, len(topics)) if mean is None else np.asarray(mean, np.float64)
    if len(shares) != len(topics) or not ((topics >= 0).all() and topics.any(axis=1).all()):
        raise NidStreamError("topic_word must have a row of probabilities for each entry of mean")
    topics /= topics.sum(axis=1, keepdims=True)
    proportions = prior.sample(shares, n_documents, rng)
    batch_size = max(1, _BATCH_TOKENS // length)
    batches = [
        _draw_words(rng.multinomial(length, proportions[start : start + batch_size]), topics, rng)
        for start in range(0, n_documents, batch_size)
    ]
    counts = sparse.vstack(batches, format="csr")
    return DrawnCorpus(
        counts, _generate_words(topics.shape[1]), topics, proportions, shares / shares.sum()
    )


def _draw_words(
    topic_counts: np.ndarray, topics: np.ndarray, rng: np.random.Generator
) -> csr_array:
    """Draw word counts from `topic_counts`, the token counts by document and topic."""
    from scipy import sparse

    n_documents, n_words = len(topic_counts), topics.shape[1]
    row_offsets = np.arange(n_documents + 1) * n_words
    flat_indices = []
    for token_counts, topic in zip(topic_counts.T, topics, strict=True):
        words = np.arange(n_words).repeat(rng.multinomial(token_counts.sum(), topic))
        rng.shuffle(words)
        flat_indices.append(row_offsets[:-1].repeat(token_counts) + words)
    nonzero_indices, counts = np.unique(np.concatenate(flat_indices), return_counts=True)
    arrays = counts, nonzero_indices % n_words, np.searchsorted(nonzero_indices, row_offsets)
    return sparse.csr_array(
        tuple(array.astype(np.int32) for array in arrays), shape=(n_documents, n_words)
    )


def _generate_words(n_words: int) -> list[str]:
    """Return `n_words` sorted alphabetic words that are in no stop list."""
    width = next(width for width in itertools.count(2) if 26**width >= n_words)
    suffixes = itertools.product(string.ascii_lowercase, repeat=width)
    return ["zq" + "".join(suffix) for suffix in itertools.islice(suffixes, n_words)]
