"""A document's goodness of fit to its topics, which shares cannot express as they sum to 1."""

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.sparse import Documents, invert_indices
from nid_stream.topics.prior.inference import compute_word_probabilities
from nid_stream.topics.tracking.ranking import rank_top_words

TYPICAL_WORD_COUNT = 100


class Typicality:
    """Scores documents by their rate of each topic's typical words.

    A typical word is one of a topic's top words that is at least as probable in the topic as in the
    stream. For each topic, a document's rate of these words is divided by the topic's own rate. The
    fit is the mean of those ratios, weighted by the document's shares and capped at 1.
    """

    def __init__(self, counts: np.ndarray, mass: np.ndarray, word_counts: np.ndarray) -> None:
        top_slots = rank_top_words(counts, len(mass), TYPICAL_WORD_COUNT)
        topics = np.arange(len(mass))[:, None]
        probabilities = counts[top_slots, topics] / mass[:, None]
        is_typical = probabilities * word_counts.sum() >= word_counts[top_slots]
        is_typical |= len(mass) == 1  # A single topic equals the stream's distribution.
        rates = np.maximum((probabilities * is_typical).sum(axis=1, keepdims=True), 1e-9)
        unique_words = np.unique(top_slots)
        self._rows = invert_indices(unique_words, len(counts))
        weights = np.zeros((len(unique_words), len(mass)), np.float32)
        weights[self._rows[top_slots], topics] = is_typical / rates
        self._weights = simd.pad_matrix(weights)

    def compute_fits(
        self, documents: Documents, shares: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """Return each document's fit. `lengths` includes out-of-vocabulary tokens."""
        typical_documents = documents.renumber(self._rows)
        entry_weights = compute_word_probabilities(self._weights, shares, typical_documents)
        scores = typical_documents.sum_rows(entry_weights * typical_documents.counts)
        return np.asarray(np.minimum(scores / np.maximum(lengths, 1e-9), 1))
