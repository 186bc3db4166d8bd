"""The running statistics of a stream that do not depend on the topics, and outlier capping."""

import dataclasses
from typing import Self

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import StateTree
from nid_stream.spectral.moments import Moments, scatter_rows
from nid_stream.topics import constants


def cap_outliers(
    documents: Documents, typical_length: float, effective_count: float, strict: bool = False
) -> Documents:
    """Scale down any document that could outweigh `effective_count` typical documents.

    A very long document is capped in length. One with an implausibly large count is scaled by the
    inverse square of the excess, down to `typical_length`. Set `strict` under a half-life, where a
    new topic is small enough for one document to dominate it.
    """
    if not len(documents):
        return documents
    max_count_ratio = 2 if strict else np.clip(0.02 * effective_count, 2, 200)
    max_plausible_count = typical_length * max_count_ratio
    max_length = max(max_plausible_count, typical_length * (10 if strict else 30))
    max_counts = np.maximum.reduceat(documents.counts, documents.indptr[:-1]).astype(float)
    lengths = documents.sum_rows()
    scales = np.maximum((max_plausible_count / max_counts) ** 2, typical_length / lengths)
    scales = np.minimum(scales, max_length / lengths)
    if scales.min() >= 1:
        return documents
    return documents.with_counts(documents.counts * np.repeat(scales.clip(0, 1), documents.sizes))


@dataclasses.dataclass(eq=False)
class StreamStatistics:
    """Decayed sums over documents. Those of two streams can be merged.

    Attributes
    ----------
    token_counts : (words,) each word's decayed count
    document_frequencies : (words, 2) decayed, before and after the last restart
    recent_lengths : the token count of each of the latest documents
    document_count : the total number of documents
    effective_count : the sum of their decayed weights
    """

    moments: Moments
    token_counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    recent_lengths: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    document_frequencies: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 2)))
    document_count: int = 0
    effective_count: float = 0.0

    @property
    def typical_length(self) -> float:
        """The median number of tokens in the latest documents."""
        return float(np.median(self.recent_lengths)) if len(self.recent_lengths) else 0.0

    def compute_drift(self) -> float:
        """Return how far the documents since the last restart differ from those before it.

        This is the variance of "came after the restart" that a word explains, less what chance
        would explain. It is 0 for a stationary stream, and 1/4 for halves in different languages.
        """
        before, after = self.document_frequencies.T
        frequencies = before + after
        if not before.any():
            return 0.0
        after_fraction, is_frequent = after.sum() / frequencies.sum(), frequencies >= 5
        residuals = (after - after_fraction * frequencies)[is_frequent]
        chance_variance = after_fraction * (1 - after_fraction)
        explained_variance = residuals**2 / frequencies[is_frequent] - chance_variance
        return float(explained_variance.sum() / frequencies.sum())

    def mark_restart(self) -> None:
        """Reset the reference point of `compute_drift` to the current document."""
        self.document_frequencies = self.document_frequencies @ np.array([[1.0, 0], [1, 0]])

    def count_block(
        self, block: Documents, weights: np.ndarray, decay_factor: float, n_words: int
    ) -> Documents:
        """Decay by `decay_factor` and count `block`. Return it with its outliers scaled down.

        The moments are decayed too, but the caller must add the block to them.
        """
        self.document_count += len(block)
        self.effective_count = self.effective_count * decay_factor + weights.sum()
        self._decay(decay_factor, n_words)
        self._record_lengths(block.sum_rows())
        block = self.cap_documents(block, has_half_life=decay_factor < 1)
        token_counts, document_frequencies = block.sum_by_word(n_words, weights)
        self.token_counts += token_counts
        self.document_frequencies[:, 1] += document_frequencies
        return block

    def cap_documents(self, documents: Documents, has_half_life: bool) -> Documents:
        """Apply `cap_outliers` with the stream's typical length and effective count."""
        return cap_outliers(
            documents, self.typical_length, self.effective_count, strict=has_half_life
        )

    def merge(
        self, other: Self, weight: float, decay_factor: float, rng: np.random.Generator
    ) -> None:
        """Decay by `decay_factor`, and add `weight` times `other`, a later stream.

        Both must use the same vocabulary. The moments of `other` are scaled in place.
        """
        self.document_count += other.document_count
        self.effective_count = self.effective_count * decay_factor + other.effective_count * weight
        self._decay(decay_factor, len(other.token_counts))
        self.token_counts += other.token_counts * weight
        self.document_frequencies += other.document_frequencies * weight
        self._record_lengths(other.recent_lengths)
        other.moments.decay(weight)
        self.moments.merge(other.moments, rng)

    def _decay(self, decay_factor: float, n_words: int) -> None:
        padding = (0, n_words - len(self.token_counts))
        self.token_counts = np.pad(self.token_counts * decay_factor, padding)
        self.document_frequencies = np.pad(
            self.document_frequencies * decay_factor, (padding, (0, 0))
        )
        self.moments.decay(decay_factor)

    def _record_lengths(self, lengths: np.ndarray) -> None:
        all_lengths = np.concatenate([self.recent_lengths, lengths])
        self.recent_lengths = all_lengths[-constants.LENGTH_WINDOW_SIZE :]

    def compute_smoothing(self, refine: bool) -> np.ndarray:
        """Return each word's pseudo-count in every topic, shape (words,).

        Without `refine` it is only large enough to keep probabilities nonzero.
        """
        # Weights such as TF-IDF can add up to far less than a count would.
        scale = min(1.0, self.typical_length / 5) * (1 if refine else 1e-6)
        return np.full(len(self.token_counts), scale * constants.SMOOTHING_COUNT, np.float32)

    def renumber(self, mapping: np.ndarray, n_words: int) -> None:
        """Remap each slot to `mapping[slot]` in a vocabulary of `n_words`. -1 drops the slot."""
        self.moments.renumber(mapping, n_words)
        destinations = mapping[: len(self.token_counts)]
        self.token_counts = scatter_rows(self.token_counts, destinations, n_words)
        self.document_frequencies = scatter_rows(self.document_frequencies, destinations, n_words)

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "moments": self.moments.get_state(),
            "tokens": self.token_counts,
            "lengths": self.recent_lengths,
            "document_counts": self.document_frequencies,
            "seen": self.document_count,
            "memory": self.effective_count,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            moments=Moments.from_state(tree["moments"]),
            token_counts=tree["tokens"],
            recent_lengths=tree["lengths"],
            document_frequencies=tree["document_counts"],
            document_count=tree["seen"],
            effective_count=tree["memory"],
        )
