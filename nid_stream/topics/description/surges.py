"""Explain a surge: find the words whose rate rose, and the documents that contain them."""

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.topics.window import Window

_MAX_RISING_WORDS = 12
_BASELINE_DOCUMENT_COUNT = 2000
"""The number of documents before a surge with which its word counts are compared."""
_MAX_COUNT_PER_DOCUMENT = 5
"""Repeated words count more, up to this limit, so that one article cannot cause a rise."""
_PSEUDOCOUNT = 1.0
"""Added to each expected count, so that it is positive for words not in the baseline."""


class SurgeExplainer:
    """Explains surges in one window. Calls in ascending row order reuse the baseline counts."""

    def __init__(self, window: Window, n_words: int) -> None:
        self._window, self._n_words = window, n_words
        self._baseline_rows, self._baseline_counts = range(0), np.zeros(n_words)

    def explain_surge(self, rows: range, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the slots of the words that rose in `rows`, and the rows with them, best first.

        A word's score is the Poisson deviance of its count from its baseline rate, weighted by the
        share of topic `column` in the documents that contain the word.
        """
        bucket = self._window.slice_to(rows.stop).slice_from(rows.start)
        documents = _clip_counts(bucket.documents)
        shares = bucket.mixtures[:, column] / bucket.compute_lengths()
        counts = self._count_words(rows.start, rows.stop)
        slots = np.flatnonzero(counts > 0)
        counts, topic_counts = counts[slots], documents.sum_by_word(self._n_words, shares)[0][slots]
        self._update_baseline(rows.start)
        baseline_rates = self._baseline_counts[slots] / (len(self._baseline_rows) + 1)
        expected = baseline_rates * len(documents) + _PSEUDOCOUNT
        ratios = np.maximum(counts / expected, 1)
        topic_fractions = topic_counts / counts
        rise_scores = topic_fractions**2 * expected * (ratios * np.log(ratios) - ratios + 1)
        top_indices = _find_largest(rise_scores, _MAX_RISING_WORDS)

        word_scores = np.zeros(self._n_words, np.float32)
        word_scores[slots[top_indices]] = rise_scores[top_indices]
        entry_scores = word_scores.take(documents.words) * documents.counts
        document_scores = shares * documents.sum_rows(entry_scores)
        return slots[top_indices], rows.start + _find_largest(document_scores, len(document_scores))

    def _update_baseline(self, row: int) -> None:
        """Count the words before `row`, incrementally if most baseline rows are unchanged."""
        old_rows, new_rows = self._baseline_rows, range(max(row - _BASELINE_DOCUMENT_COUNT, 0), row)
        if not 0 <= new_rows.stop - old_rows.stop < _BASELINE_DOCUMENT_COUNT // 2:
            self._baseline_counts = self._count_words(new_rows.start, new_rows.stop)
        elif new_rows != old_rows:
            self._baseline_counts += self._count_words(old_rows.stop, new_rows.stop)
            self._baseline_counts -= self._count_words(old_rows.start, new_rows.start)
        self._baseline_rows = new_rows

    def _count_words(self, start: int, stop: int) -> np.ndarray:
        documents = _clip_counts(self._window.documents.slice_rows(start, stop))
        return documents.sum_by_word(self._n_words, np.ones(stop - start))[0]


def _clip_counts(documents: Documents) -> Documents:
    return documents.with_counts(np.minimum(documents.counts, _MAX_COUNT_PER_DOCUMENT))


def _find_largest(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices of up to `max_count` largest positive values, largest first."""
    threshold = np.partition(values, -max_count)[-max_count] if len(values) > max_count else 0
    indices = np.flatnonzero((values > 0) & (values >= threshold))
    return indices[np.argsort(-values[indices], kind="stable")[:max_count]]
