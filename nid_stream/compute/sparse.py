"""CSR word counts, and the multithreaded products used by the moments and refinement."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import inlined, kernel
from nid_stream.compute.simd import (
    LANES,
    allocate_scratch,
    load,
    load_four,
    load_quarters,
    prefetch,
    splat,
    splat_quarters,
    store,
)
from nid_stream.compute.threads import map_ranges


@dataclasses.dataclass(frozen=True, eq=False)
class Documents:
    """Word counts in CSR format: int64 `indptr` from 0, int32 `words`, float32 `counts`.

    The transpose has the same type, with a row for each word and documents in place of words.
    """

    indptr: np.ndarray
    words: np.ndarray
    counts: np.ndarray

    @classmethod
    def create_empty(cls) -> Self:
        """Return a matrix with no rows."""
        return cls(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    @classmethod
    def from_matrix(cls, matrix: Any) -> Self:
        """Convert a SciPy sparse matrix of shape (documents, words)."""
        rows = matrix.tocsr()
        return cls(
            rows.indptr.astype(np.int64),
            rows.indices.astype(np.int32),
            rows.data.astype(np.float32),
        )

    @classmethod
    def from_dense(cls, matrix: np.ndarray, threshold: float) -> Self:
        """Convert the entries of a contiguous float32 matrix that exceed `threshold`."""
        row_count, width = matrix.shape
        flat_indices = np.flatnonzero(matrix > threshold)
        indptr = np.searchsorted(flat_indices, np.arange(row_count + 1) * width)
        return cls(indptr, (flat_indices % width).astype(np.int32), matrix.take(flat_indices))

    @classmethod
    def concatenate(cls, batches: Sequence[Documents]) -> Documents:
        """Return the documents of all `batches`, in order."""
        batches = [batch for batch in batches if len(batch)] or [cls.create_empty()]
        if len(batches) == 1:
            return batches[0]
        return cls(
            _build_indptr(np.concatenate([batch.sizes for batch in batches])),
            np.concatenate([batch.words for batch in batches]),
            np.concatenate([batch.counts for batch in batches]),
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def sizes(self) -> np.ndarray:
        """The number of distinct words in each document."""
        return self.indptr[1:] - self.indptr[:-1]

    def sum_rows(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sum each document's counts, or float32 `values` with the same layout."""
        result = np.empty(len(self))
        _sum_rows(self.indptr, self.counts if values is None else values, result)
        return result

    def sum_by_word(self, n_words: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's count and document frequency, weighted by document."""
        counts, document_frequencies = np.zeros(n_words), np.zeros(n_words)
        _sum_columns(*self.arrays, weights.astype(float), counts, document_frequencies)
        return counts, document_frequencies

    def count_document_frequencies(self, n_words: int) -> np.ndarray:
        """Return the number of documents that contain each word."""
        frequencies = np.zeros(n_words, np.int64)
        _count_occurrences(self.words, frequencies)
        return frequencies

    def find_first_occurrences(self, word_mask: np.ndarray) -> np.ndarray:
        """Return the words in `word_mask` that occur, in order of first occurrence."""
        ordered_words = np.empty(len(word_mask) + 1, np.int64)
        word_count = _find_first_occurrences(self.words, word_mask.astype(np.uint8), ordered_words)
        return ordered_words[:word_count]

    def with_counts(self, counts: np.ndarray) -> Documents:
        """Return the same words with other counts."""
        return Documents(self.indptr, self.words, counts.astype(np.float32, copy=False))

    def slice_rows(self, start: int, stop: int) -> Documents:
        """Return the documents from `start` to `stop`, as views of `words` and `counts`."""
        indptr = self.indptr[start : stop + 1]
        span = slice(indptr[0], indptr[-1])
        return Documents(indptr - indptr[0], self.words[span], self.counts[span])

    def take(self, indices: np.ndarray) -> Documents:
        """Return a copy of the documents at `indices`."""
        indptr = _build_indptr(self.sizes[indices])
        result = Documents(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
        _copy_rows(self.indptr[:-1][indices], self.words, self.counts, *result.arrays)
        return result

    def renumber(self, mapping: np.ndarray) -> Documents:
        """Replace each word by `mapping[word]`, leaving out those that map to -1."""
        indptr = np.zeros_like(self.indptr)
        words, counts = np.empty_like(self.words), np.empty_like(self.counts)
        _renumber(*self.arrays, mapping.astype(np.int32, copy=False), indptr, words, counts)
        return Documents(indptr, words[: indptr[-1]], counts[: indptr[-1]])

    def transpose(self, n_words: int) -> Documents:
        """Return a row for each word, listing its documents in order."""
        range_frequencies = map_ranges(
            lambda low, high: (low, self.slice_rows(low, high).count_document_frequencies(n_words)),
            self.indptr,
        )
        row_sizes = np.sum([frequencies for _, frequencies in range_frequencies], axis=0)
        indptr = _build_indptr(row_sizes)
        cursors, cursor = {}, indptr[:-1].copy()
        for start, frequencies in range_frequencies:
            cursors[start], cursor = cursor, cursor + frequencies
        result = Documents(indptr, np.empty_like(self.words), np.empty_like(self.counts))
        map_ranges(
            lambda start, stop: _scatter_transposed(
                *self.arrays, start, stop, cursors[start], result.words, result.counts
            ),
            self.indptr,
        )
        return result

    def multiply(
        self,
        matrix: np.ndarray,
        scales: np.ndarray | None = None,
        addend: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Multiply by a padded float32 `matrix` of shape (words, width).

        Result row `i` is multiplied by `scales[i]`. If `addend` is `(factors, addend_matrix)`, then
        `factors[i] * addend_matrix[i]` is added to it. `addend_matrix` must be padded too.
        """
        simd.validate_width(matrix)
        result = simd.allocate_matrix(len(self), matrix.shape[1])
        scales = np.ones(len(self), np.float32) if scales is None else scales.astype(np.float32)
        factors, addend_matrix = addend or (scales[:0], matrix)
        arrays = (*self.arrays, matrix, scales, factors.astype(np.float32), addend_matrix, result)
        map_ranges(
            lambda start, stop: _multiply_rows(arrays, start, stop),
            self.indptr,
            compute_entry_grain(matrix),
        )
        return result

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The three arrays, as kernels and the constructor take them."""
        return self.indptr, self.words, self.counts


def invert_indices(indices: np.ndarray, size: int) -> np.ndarray:
    """Return each of `size` items' position in `indices`, or -1: a mapping for `renumber`."""
    mapping = np.full(size, -1, np.int32)
    mapping[indices] = np.arange(len(indices), dtype=np.int32)
    return mapping


def compute_index_mapping(keep_mask: np.ndarray) -> np.ndarray:
    """Return each item's index after filtering by `keep_mask`, or -1 if it is dropped."""
    return invert_indices(np.flatnonzero(keep_mask), len(keep_mask))


def compute_entry_grain(matrix: np.ndarray) -> int:
    """Return the minimum entries per thread, if each entry reads one row of `matrix`."""
    return int(3_000_000 // (matrix.shape[1] + LANES))


def _build_indptr(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


Array = np.ndarray

_PREFETCH_DISTANCE = 16


@kernel
def _sum_rows(indptr: Array, values: Array, result: Array) -> None:
    for row in range(len(result)):
        row_values = values[indptr[row] : indptr[row + 1]]
        row_sum = 0.0
        for entry in range(len(row_values)):
            row_sum += row_values[entry]
        result[row] = row_sum


@kernel
def _sum_columns(
    indptr: Array,
    words: Array,
    counts: Array,
    weights: Array,
    sums: Array,
    document_frequencies: Array,
) -> None:
    for row in range(len(weights)):
        weight = weights[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            word = np.uint32(words[entry])
            sums[word] += weight * counts[entry]
            document_frequencies[word] += weight


@kernel
def _find_first_occurrences(words: Array, is_unseen: Array, ordered_words: Array) -> int:
    count = 0
    for entry in range(len(words)):
        word = np.uint32(words[entry])
        if is_unseen[word]:
            ordered_words[count], is_unseen[word] = word, 0
            count += 1
    return count


@kernel
def _copy_rows(
    starts: Array, words: Array, counts: Array, indptr: Array, new_words: Array, new_counts: Array
) -> None:
    for row in range(len(starts)):
        source, target = np.uint64(starts[row]), np.uint64(indptr[row])
        for step in range(np.uint64(indptr[row + 1] - indptr[row])):
            new_words[target + step] = words[source + step]
            new_counts[target + step] = counts[source + step]


@kernel
def _renumber(
    indptr: Array,
    words: Array,
    counts: Array,
    mapping: Array,
    new_indptr: Array,
    new_words: Array,
    new_counts: Array,
) -> None:
    entry_count = np.uint64(0)
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            word = mapping[np.uint32(words[entry])]
            new_words[entry_count] = word
            new_counts[entry_count] = counts[entry]
            entry_count += np.uint64(word >= 0)
        new_indptr[row + 1] = entry_count


@kernel
def _count_occurrences(words: Array, frequencies: Array) -> None:
    for entry in range(len(words)):
        frequencies[np.uint32(words[entry])] += 1


@kernel
def _scatter_transposed(
    indptr: Array,
    words: Array,
    counts: Array,
    start: int,
    stop: int,
    cursor: Array,
    rows: Array,
    new_counts: Array,
) -> None:
    for row in range(start, stop):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if entry + _PREFETCH_DISTANCE < len(words):
                prefetch_index = cursor[np.uint32(words[entry + np.uint64(_PREFETCH_DISTANCE)])]
                prefetch(rows, prefetch_index)
                prefetch(new_counts, prefetch_index)
            word = np.uint32(words[entry])
            destination = np.uint64(cursor[word])
            cursor[word] += 1
            rows[destination] = row
            new_counts[destination] = counts[entry]


@kernel
def _multiply_rows(arrays: Any, start: int, stop: int) -> None:
    width = arrays[-1].shape[1]
    if width == 32:
        _multiply_rows_at_width(32, arrays, start, stop)
    elif width == 48:
        _multiply_rows_at_width(48, arrays, start, stop)
    elif width == 64:
        _multiply_rows_at_width(64, arrays, start, stop)
    elif width == 80:
        _multiply_rows_at_width(80, arrays, start, stop)
    else:
        _multiply_rows_at_width(width, arrays, start, stop)


@inlined
def _multiply_rows_at_width(width: int, arrays: Any, start: int, stop: int) -> None:
    indptr, words, counts, matrix, scales, factors, addend_matrix, result = arrays
    sums = allocate_scratch()
    for row in range(start, stop):
        for lane in range(0, width, LANES):
            store(sums, lane, splat(0.0))
        entry, end = indptr[row], indptr[row + 1]
        while entry + 4 <= end:
            row_offsets = compute_row_offsets(width, matrix, words, entry, 4)
            row_weights = splat_quarters(load_quarters(counts, entry, 4))
            add_scaled_rows(width, matrix, row_offsets, row_weights, sums)
            entry += 4
        if entry < end:
            row_offsets = compute_row_offsets(width, matrix, words, entry, end - entry)
            row_weights = splat_quarters(load_quarters(counts, entry, end - entry))
            add_scaled_rows(width, matrix, row_offsets, row_weights, sums)
        for lane in range(0, width, LANES):
            value = load(sums, lane) * splat(scales[row])
            if len(factors):
                value = value + splat(factors[row]) * load(addend_matrix, row * width + lane)
            store(result, row * width + lane, value)


@inlined
def compute_row_offsets(width: int, matrix: Array, words: Array, entry: int, size: int) -> Any:
    """Return the flat offsets in `matrix` for up to four entries, and prefetch later rows."""
    if width > LANES and entry + _PREFETCH_DISTANCE + 4 <= len(words):
        e, f, g, h = load_four(words, entry + _PREFETCH_DISTANCE, 4)
        for lane in range(0, width, LANES):
            prefetch(matrix, e * width + lane)
            prefetch(matrix, f * width + lane)
            prefetch(matrix, g * width + lane)
            prefetch(matrix, h * width + lane)
    a, b, c, d = load_four(words, entry, size)
    return a * width, b * width, c * width, d * width


@inlined
def add_scaled_rows(width: int, matrix: Array, row_offsets: Any, factors: Any, sums: Any) -> None:
    """Add the four rows at `row_offsets`, each multiplied by its factor, to `sums`."""
    (a, b, c, d), (xa, xb, xc, xd) = row_offsets, factors
    for lane in range(0, width, LANES):
        partial_sum = load(matrix, a + lane) * xa + load(matrix, b + lane) * xb
        partial_sum = partial_sum + load(matrix, c + lane) * xc + load(matrix, d + lane) * xd
        store(sums, lane, load(sums, lane) + partial_sum)
