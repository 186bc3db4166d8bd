"""The current topics and their per-topic state."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from nid_stream.compute import dense, simd
from nid_stream.compute.sparse import Documents, invert_indices
from nid_stream.persistence.storage import StateTree
from nid_stream.spectral.moments import scatter_rows
from nid_stream.topics.em.refinement import (
    compute_expected_counts,
    create_uniform_mixtures,
    fit_mixtures,
    rescale_matrix,
)

_MIN_SETTLED_COUNT = 0.01


class SettledCounts(NamedTuple):
    """The settled counts of some topics, each as one long document, and their usage."""

    documents: Documents
    usage: np.ndarray


@dataclasses.dataclass(eq=False)
class TopicSet:
    """Topic j is `counts[:, j] / mass[j]`. Snapshots share `counts`: `with_decay` copies it.

    Attributes
    ----------
    counts : (words, padded topics) smoothed, decayed tokens
    settled : the part of them from documents that have left the window; may lack the last words
    mass : (topics,) the column sums of `counts`
    usage : (topics,) decayed documents, among those that have left the window
    gain_per_token : (topics,) log-likelihood gain when last measured; 0 if never
    ids : (topics,) -1 for a new topic, until the end of the refresh
    """

    counts: np.ndarray
    settled: np.ndarray
    mass: np.ndarray
    usage: np.ndarray
    gain_per_token: np.ndarray
    ids: np.ndarray

    @classmethod
    def create_empty(cls) -> Self:
        """Return a set with no topics."""
        return cls.create(np.zeros((0, 0), np.float32))

    @classmethod
    def create(cls, counts: np.ndarray) -> Self:
        """Create topics from `counts`, shape (words, topics), with no settled counts."""
        return cls.from_padded(simd.pad_matrix(counts), dense.sum_columns(counts))

    @classmethod
    def from_padded(
        cls, counts: np.ndarray, mass: np.ndarray, buffer: np.ndarray | None = None
    ) -> Self:
        """Create topics from padded `counts` and their column sums. May overwrite `buffer`."""
        k, shape = len(mass), counts.shape
        settled = (
            simd.allocate_matrix(*shape)
            if buffer is None
            else simd.reuse_or_allocate(buffer, *shape)
        )
        settled[:] = 0
        return cls(counts, settled, mass, np.zeros(k), np.zeros(k), np.full(k, -1))

    def __len__(self) -> int:
        return len(self.mass)

    def get_probabilities(self, words: np.ndarray) -> np.ndarray:
        """Return the probabilities of some words, (words, topics)."""
        return self.counts.take(words, axis=0)[:, : len(self)] / self.mass.astype(np.float32)

    def with_decay(self, decay_factor: float, smoothing: np.ndarray) -> TopicSet:
        """Return a copy decayed by `decay_factor`, with a row for each entry of `smoothing`."""
        is_old_word = np.arange(len(smoothing)) < len(self.counts)
        increments = (smoothing * np.where(is_old_word, 1 - decay_factor, 1)).astype(np.float32)
        decay = np.full(len(self), decay_factor)
        return dataclasses.replace(
            self,
            counts=rescale_matrix(self.counts, decay, increments),
            settled=rescale_matrix(self.settled, decay, np.zeros_like(smoothing)),
            mass=self.mass * decay_factor + increments.sum(dtype=float),
        )

    def extract_settled(self, columns: np.ndarray) -> SettledCounts:
        """Return the settled counts and usage of those topics in `columns` that have any usage."""
        columns = columns[self.usage[columns] > 0]
        if not len(columns):
            return SettledCounts(Documents.create_empty(), np.zeros(0))
        by_word = Documents.from_dense(self.settled, _MIN_SETTLED_COUNT)
        by_word = by_word.renumber(invert_indices(columns, self.settled.shape[1]))
        return SettledCounts(by_word.transpose(len(columns)), self.usage[columns])

    def redistribute_settled(self, settled_counts: SettledCounts) -> None:
        """Distribute the settled counts of removed topics among these topics, in place."""
        documents, weights = settled_counts.documents, np.ones(len(settled_counts.usage))
        if len(documents):
            mixtures = create_uniform_mixtures(documents, len(self))
            fit_mixtures(documents, mixtures, self.counts, 1 / self.mass, 10)
            compute_expected_counts(
                documents, weights, mixtures, self.counts, self.mass, self.settled
            )
            shares = mixtures[:, : len(self)] / dense.sum_rows(mixtures)[:, None]
            self.usage = self.usage + settled_counts.usage @ shares

    def select_columns(
        self, columns: np.ndarray, new_topics: TopicSet | None = None, overwrite: bool = False
    ) -> TopicSet:
        """Return the topics in `columns`, followed by any `new_topics`.

        With `overwrite` the result may reuse this set's buffers, which invalidates this set.
        """
        fields, n_new = {}, len(new_topics) if new_topics else 0
        for name, values in vars(self).items():
            new_values = getattr(new_topics, name)[..., :n_new] if new_topics else values[..., :0]
            if values.ndim == 1:
                fields[name] = np.append(values[columns], new_values)
            else:
                fields[name] = dense.select_columns(
                    values, columns, len(columns) + n_new, overwrite
                )
                fields[name][:, len(columns) : len(columns) + n_new] = new_values
        return TopicSet(**fields)

    def renumber(self, mapping: np.ndarray, n_words: int) -> TopicSet:
        """Return a copy with each slot remapped to `mapping[slot]`. -1 drops the slot."""
        counts, settled = (
            scatter_rows(matrix, mapping[: len(matrix)], n_words)
            for matrix in (self.counts, self.settled)
        )
        mass = np.maximum(dense.sum_columns(counts)[: len(self)], 1e-9)
        return dataclasses.replace(self, counts=counts, settled=settled, mass=mass)

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "counts": self.counts,
            "settled": self.settled,
            "mass": self.mass,
            "usage": self.usage,
            "worth": self.gain_per_token,
            "ids": self.ids,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            counts=tree["counts"],
            settled=tree["settled"],
            mass=tree["mass"],
            usage=tree["usage"],
            gain_per_token=tree["worth"],
            ids=tree["ids"],
        )
