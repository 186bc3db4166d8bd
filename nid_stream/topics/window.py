"""The window of recent documents, whose topic assignments EM can still revise."""

import dataclasses
from typing import Self

import numpy as np

from nid_stream.compute import dense, simd
from nid_stream.compute.sparse import Documents, invert_indices
from nid_stream.topics import constants
from nid_stream.topics.em.refinement import (
    compute_expected_counts,
    create_padded_row,
    create_uniform_mixtures,
    fit_mixtures,
    rescale_matrix,
)


@dataclasses.dataclass(eq=False)
class Window:
    """Documents, oldest first, with their decayed weights and tokens by topic (padded)."""

    documents: Documents
    weights: np.ndarray
    mixtures: np.ndarray

    @classmethod
    def create_empty(cls) -> Self:
        """Return a window with no documents."""
        return cls.create_unfitted(Documents.create_empty(), np.zeros(0), 0)

    @classmethod
    def create_unfitted(cls, documents: Documents, weights: np.ndarray, n_topics: int) -> Self:
        """Return a window of `documents` with uniform mixtures."""
        return cls(documents, weights, create_uniform_mixtures(documents, n_topics))

    def __len__(self) -> int:
        return len(self.documents)

    def find_suffix_start(self, max_documents: int, max_entries: int) -> int:
        """Return the first row of the longest suffix within `max_documents` and `max_entries`."""
        indptr = self.documents.indptr
        entry_limit_start = int(np.searchsorted(indptr, indptr[-1] - max_entries))
        return max(0, len(self) - max_documents, min(entry_limit_start, len(self) - 1))

    def select_top_weighted(self, max_documents: int, max_entries: int) -> np.ndarray:
        """Return the highest-weighted rows within both limits, sorted. Ties prefer later rows.

        Rows below `MIN_WINDOW_WEIGHT_RATIO` of the largest weight are excluded.
        """
        rows = np.argsort(self.weights, kind="stable")[::-1][:max_documents]
        min_weight = constants.MIN_WINDOW_WEIGHT_RATIO * self.weights.max(initial=0)
        rows = rows[self.weights[rows] >= min_weight]
        row_count = np.searchsorted(np.cumsum(self.documents.sizes[rows]), max_entries, "right")
        return np.sort(rows[: max(row_count, 1)])

    def take(self, rows: np.ndarray) -> Window:
        """Return the documents in `rows`: a view for a suffix of at least half, or else a copy."""
        start = len(self) - len(rows)
        if start <= len(rows) and np.array_equal(rows, np.arange(start, len(self))):
            return self.slice_from(start)
        mixtures = simd.pad_matrix(self.mixtures[rows])
        return Window(self.documents.take(rows), self.weights[rows], mixtures)

    def slice_from(self, start: int) -> Window:
        """Return a view of the documents from `start` on."""
        documents = self.documents.slice_rows(start, len(self))
        return Window(documents, self.weights[start:], self.mixtures[start:])

    def slice_to(self, stop: int) -> Window:
        """Return a view of the documents before `stop`."""
        return Window(self.documents.slice_rows(0, stop), self.weights[:stop], self.mixtures[:stop])

    def with_block(
        self, decay_factor: float, block: Documents, weights: np.ndarray, n_topics: int
    ) -> Window:
        """Return a new window: these documents decayed by `decay_factor`, followed by `block`."""
        mixtures = simd.allocate_matrix(len(self) + len(block), n_topics)
        mixtures[: len(self)], mixtures[len(self) :] = self.mixtures, create_padded_row(1, n_topics)
        documents = Documents.concatenate([self.documents, block])
        return Window(documents, np.concatenate([self.weights * decay_factor, weights]), mixtures)

    def fit_mixtures(self, counts: np.ndarray, mass: np.ndarray, steps: int) -> None:
        """Improve the mixtures in place, under the topics `counts / mass`."""
        fit_mixtures(self.documents, self.mixtures, counts, 1 / mass, steps)

    def keep_topics(self, retained_columns: np.ndarray, n_topics: int, n_old: int) -> None:
        """Keep `retained_columns` of the mixtures, and smooth them over all `n_topics`.

        The first `n_old` documents are down-weighted by their share in the removed topics, or they
        would dominate a new topic.
        """
        lengths = self.compute_lengths()
        self.mixtures = dense.select_columns(self.mixtures, retained_columns, n_topics)
        self.weights[:n_old] *= (self.slice_to(n_old).compute_lengths() / lengths[:n_old]) ** 2
        ones = np.ones(n_topics)
        self.mixtures = rescale_matrix(self.mixtures, ones, lengths, 0.2 / n_topics, self.mixtures)

    def compute_lengths(self) -> np.ndarray:
        """Return the row sums of `mixtures`, in tokens."""
        return dense.sum_rows(self.mixtures)

    def compute_usage(self, n_topics: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return how many weighted documents each topic accounts for, among `rows`."""
        weights = (self.weights / self.compute_lengths()).astype(np.float32)
        return (weights[rows] @ self.mixtures[rows])[:n_topics].astype(float)

    def compute_expected_counts(
        self, counts: np.ndarray, mass: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the window's distinct words and their expected counts under `counts / mass`."""
        words = np.unique(self.documents.words)
        documents = self.documents.renumber(invert_indices(words, len(counts)))
        return words, compute_expected_counts(
            documents, self.weights, self.mixtures, counts[words], mass
        )

    def compute_proportions(self, n_topics: int) -> np.ndarray:
        """Return each document's shares of the topics."""
        return np.asarray(self.mixtures[:, :n_topics] / self.compute_lengths()[:, None])
