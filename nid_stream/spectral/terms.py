"""A third moment as a list of rank-one terms, which is cheaper than r³ entries at a high rank."""

from typing import NamedTuple

import numpy as np

from nid_stream.compute import dense
from nid_stream.compute.jit import kernel
from nid_stream.compute.threads import map_ranges
from nid_stream.spectral.decomposition import symmetrize_tensor

Array = np.ndarray

_TILE_ROWS = 256


class RankOneTerms(NamedTuple):
    """Σ weight y⊗y⊗y over `documents`, plus symmetrised Σ p⊗p⊗c over `words` and `corrections`.

    All are float32, with a row for each term. Columns past `rank` are padding.
    """

    rank: int
    documents: Array
    weights: Array
    words: Array
    corrections: Array

    def to_tensor(self) -> Array:
        """Sum the terms into a dense tensor of shape (rank, rank, rank)."""
        weighted_documents = self.documents * (self.weights[:, None] / 3)
        document_tensor = sum_outer_products(self.documents, weighted_documents, self.rank)
        word_tensor = sum_outer_products(self.words, self.corrections, self.rank)
        return symmetrize_tensor(document_tensor + word_tensor)

    def contract_in_basis(self, basis: Array, vectors: Array) -> Array:
        """Return T(B, Bu, Bu) for the `basis` B and each column u."""
        rank, vectors = self.rank, (basis @ vectors).astype(np.float32)

        def contract_documents(rows: slice) -> Array:
            documents = self.documents[rows, :rank]
            projections = documents @ vectors
            projections *= projections
            projections *= self.weights[rows, None]
            return np.asarray(documents.T @ projections)

        def contract_words(rows: slice) -> Array:
            words, corrections = self.words[rows, :rank], self.corrections[rows, :rank]
            projections, cross_terms = words @ vectors, corrections @ (2 * vectors)
            cross_terms *= projections
            projections *= projections
            return np.asarray(words.T @ cross_terms + corrections.T @ projections)

        result = dense.sum_over_tiles(contract_documents, len(self.documents), 4 * _TILE_ROWS)
        result += dense.sum_over_tiles(contract_words, len(self.words), 2 * _TILE_ROWS)
        return np.asarray(basis.T @ result)


def sum_outer_products(squared: Array, linear: Array, rank: int) -> Array:
    """Return Σ a⊗a⊗b over the rows a of `squared` and b of `linear`."""
    rows, columns = np.triu_indices(rank)

    # Not `dense.sum_over_tiles`: at a high rank, allocating these buffers for each tile is slow.
    def sum_range(start: int, stop: int) -> Array:
        result = np.zeros((len(rows), rank), np.float32)
        pairs = np.empty((len(rows), _TILE_ROWS), np.float32)
        for tile_start in range(start, stop, _TILE_ROWS):
            tile_stop = min(stop, tile_start + _TILE_ROWS)
            _compute_pair_products(
                np.ascontiguousarray(squared[tile_start:tile_stop, :rank].T), pairs
            )
            result += pairs[:, : tile_stop - tile_start] @ linear[tile_start:tile_stop, :rank]
        return result

    tensor = np.empty((rank, rank, rank), np.float32)
    partial_sums = map_ranges(sum_range, len(squared), _TILE_ROWS)
    tensor[rows, columns] = tensor[columns, rows] = sum(partial_sums)
    return tensor


@kernel
def _compute_pair_products(columns: Array, pairs: Array) -> None:
    rank, n_rows = columns.shape
    pair_index = 0
    for i in range(rank):
        for j in range(i, rank):
            for row in range(n_rows):
                pairs[pair_index, row] = columns[i, row] * columns[j, row]
            pair_index += 1
