"""The exact moments of one block of documents, as implicit operators on matrices."""

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import kernel
from nid_stream.compute.sparse import Documents
from nid_stream.compute.threads import map_ranges
from nid_stream.spectral.terms import RankOneTerms

Array = np.ndarray

MIN_RELATIVE_WEIGHT = 1e-15
"""A weight below this fraction of the largest is set to 0, before it can underflow."""
_MAX_DOCUMENT_TOKENS = 500.0
"""A document's weight is proportional to its length, up to this many (damped) tokens."""


class BlockMoments:
    """Sums over documents of x1, x1⊗x2 and x1⊗x2⊗x3, for distinct tokens x1, x2 and x3.

    With `damping`, counts are replaced by their square roots and pairs of the same word are
    excluded. Without it, only pairs of the same token are. A document that is too short for an
    order is excluded from that order.

    `total_weights`, shape (3,), is the total weight of each order. Call `restrict_words` before
    `apply_second_moment` or `compute_third_moment`.
    """

    def __init__(
        self, documents: Documents, weights: np.ndarray, n_words: int, damping: bool
    ) -> None:
        self._damping = damping
        self._rows = documents.with_counts(np.sqrt(documents.counts)) if damping else documents
        tuple_counts = np.zeros((3, len(documents)))
        _count_tuples(self._rows.indptr, self._rows.counts, damping, tuple_counts)
        order_weights = np.where(
            tuple_counts > 0, weights * np.minimum(tuple_counts[0], _MAX_DOCUMENT_TOKENS), 0
        )
        order_weights[order_weights < MIN_RELATIVE_WEIGHT * order_weights.max(initial=0)] = 0
        self._weights = order_weights / np.where(tuple_counts > 0, tuple_counts, 1)
        self.total_weights = order_weights.sum(axis=1)
        self.first_moment = self._rows.sum_by_word(n_words, self._weights[0])[0]

    def restrict_words(self, mapping: np.ndarray, n_words: int) -> None:
        """Keep the `n_words` words for which `mapping[slot]` is not -1."""
        self._rows = self._rows.renumber(mapping)
        self._columns = columns = self._rows.transpose(n_words)
        self._repeats = columns.with_counts(np.empty_like(columns.counts))
        self._diagonals = np.zeros((2, n_words), np.float32)
        arrays = (*columns.arrays, self._weights, self._damping)
        map_ranges(
            lambda start, stop: _compute_repeat_weights(
                *arrays, start, stop, self._repeats.counts, self._diagonals
            ),
            columns.indptr,
        )

    def apply_second_moment(self, matrix: np.ndarray) -> np.ndarray:
        """Apply the sum of x1⊗x2 to a padded matrix."""
        projected = self._rows.multiply(matrix, self._weights[1])
        return self._columns.multiply(projected, addend=(-self._diagonals[0], matrix))

    def compute_third_moment(self, whitener: np.ndarray, scale: float) -> RankOneTerms:
        """Return `scale` times the sum of x1⊗x2⊗x3, with `whitener` applied along each axis."""
        rank, whitener = whitener.shape[1], simd.pad_matrix(whitener)
        projected = self._rows.multiply(whitener)
        weights = (self._weights[2] * scale).astype(np.float32)
        # Inclusion-exclusion: all triples, minus those with two identical tokens, plus twice those
        # with three.
        triple_repeats = self._diagonals[1] * (2 / 3 * scale)
        corrections = self._repeats.multiply(
            projected * -weights[:, None], addend=(triple_repeats, whitener)
        )
        used_words = np.flatnonzero(self._columns.sizes)
        if len(used_words) < 0.9 * len(whitener):
            whitener, corrections = whitener[used_words], corrections[used_words]
        return RankOneTerms(rank, projected, weights, whitener, corrections)


@kernel
def _count_tuples(indptr: Array, counts: Array, damping: bool, tuple_counts: Array) -> None:
    """Count each document's tokens, and its ordered pairs and triples of distinct ones."""
    max_token_weight = np.inf if damping else 1.0
    for row in range(len(indptr) - 1):
        row_counts = counts[indptr[row] : indptr[row + 1]]
        length = squares = cubes = 0.0
        for entry in range(len(row_counts)):
            count = np.float64(row_counts[entry])
            token_weight = count if count < max_token_weight else max_token_weight
            length += count
            squares += count * token_weight
            cubes += count * token_weight * token_weight
        pairs = length**2 - squares
        triples = length**3 - 3 * squares * length + 2 * cubes
        tuple_counts[0, row] = length
        # If one word is nearly the whole document, `pairs` and `triples` are rounding error.
        tuple_counts[1, row] = pairs if pairs > 1e-2 * length**2 else 0.0
        tuple_counts[2, row] = triples if triples > 1e-2 * length**3 else 0.0


@kernel
def _compute_repeat_weights(
    indptr: Array,
    documents: Array,
    counts: Array,
    weights: Array,
    damping: bool,
    start: int,
    stop: int,
    repeats: Array,
    diagonals: Array,
) -> None:
    """For each word, compute the weight of the pairs and triples that repeat a single token."""
    max_token_weight = np.float32(np.inf if damping else 1.0)
    for word in range(start, stop):
        pairs = triples = 0.0
        for entry in range(np.uint64(indptr[word]), np.uint64(indptr[word + 1])):
            document = np.uint32(documents[entry])
            token_weight = min(counts[entry], max_token_weight)
            repeats[entry] = repeat = counts[entry] * token_weight
            pairs += weights[1, document] * repeat
            triples += weights[2, document] * repeat * token_weight
        diagonals[0, word] = pairs
        diagonals[1, word] = triples
