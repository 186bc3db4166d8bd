"""Multithreaded products of tall matrices, for use while BLAS is limited to one thread."""

from collections.abc import Callable

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import kernel
from nid_stream.compute.threads import map_ranges

_MIN_FLOPS_PER_THREAD = 20_000_000
_MIN_CELLS_PER_THREAD = 300_000
_MAX_FLOAT32_SUM_ROWS = 2048  # Bounds the float32 rounding error.


def _compute_product_grain(left_width: int, right_width: int) -> int:
    return max(1, _MIN_FLOPS_PER_THREAD // max(1, 2 * left_width * right_width))


def compute_copy_grain(matrix: np.ndarray) -> int:
    """Return the minimum rows per thread for a pass that writes each element once."""
    return int(_MIN_CELLS_PER_THREAD // matrix.shape[1])


def sum_rows(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix.sum(axis=1)`, at least 1e-30. Faster than NumPy for short rows."""
    return np.maximum(matrix @ np.ones(matrix.shape[1], np.float32), 1e-30)


def sum_columns(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix.sum(axis=0)` in float64. Faster than NumPy for short rows."""
    ones, sums = np.ones(_MAX_FLOAT32_SUM_ROWS, np.float32), np.zeros(matrix.shape[1])
    for start in range(0, len(matrix), _MAX_FLOAT32_SUM_ROWS):
        rows = matrix[start : start + _MAX_FLOAT32_SUM_ROWS]
        sums += ones[: len(rows)] @ rows
    return sums


def compute_inner_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left.T @ right` in float64, for two tall matrices with equal row counts."""
    partial_products = map_ranges(
        lambda start, stop: left[start:stop].T @ right[start:stop],
        len(left),
        _compute_product_grain(left.shape[1], right.shape[1]),
    )
    return np.asarray(sum(partial_products[1:], partial_products[0].astype(np.float64)))


def compute_cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the cosine between each column of `left` and each column of `right`."""
    norm_products = np.sqrt(np.outer(sum_columns(left * left), sum_columns(right * right)))
    return compute_inner_products(left, right) / np.maximum(norm_products, 1e-30)


def sum_over_tiles(
    function: Callable[[slice], np.ndarray], row_count: int, tile_size: int
) -> np.ndarray:
    """Sum `function` over slices of at most `tile_size` rows, which fit in the CPU cache."""

    def sum_range(start: int, stop: int) -> np.ndarray:
        tile_starts = range(start, max(stop, start + 1), tile_size)
        tiles = (slice(offset, min(offset + tile_size, stop)) for offset in tile_starts)
        return np.asarray(sum(map(function, tiles)))

    return np.asarray(sum(map_ranges(sum_range, row_count, tile_size)))


def select_columns(
    matrix: np.ndarray, column_indices: np.ndarray, min_columns: int = 0, overwrite: bool = False
) -> np.ndarray:
    """Return the columns at `column_indices` of a padded matrix, zero-padded to `min_columns`.

    The result is padded too. With `overwrite`, it reuses the memory of `matrix` if the widths
    match.
    """
    simd.validate_width(matrix)
    shape = len(matrix), max(min_columns, len(column_indices))
    column_indices = column_indices.astype(np.uint32)
    result = simd.reuse_or_allocate(matrix, *shape) if overwrite else simd.allocate_matrix(*shape)
    map_ranges(
        lambda start, stop: _gather_columns(matrix[start:stop], column_indices, result[start:stop]),
        len(matrix),
        compute_copy_grain(result),
    )
    return result


@kernel
def _gather_columns(matrix: np.ndarray, column_indices: np.ndarray, result: np.ndarray) -> None:
    source_row, width, new_width = simd.allocate_scratch(), matrix.shape[1], result.shape[1]
    for row in range(len(matrix)):
        for lane in range(0, width, simd.LANES):
            simd.store(source_row, lane, simd.load(matrix, row * width + lane))
        for lane in range(0, new_width, simd.LANES):
            simd.store(result, row * new_width + lane, simd.splat(0.0))
        for column in range(len(column_indices)):
            result[row, column] = source_row[column_indices[column]]


def multiply_matrices(
    tall_matrix: np.ndarray, small_matrix: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """Return `tall_matrix @ small_matrix` in float32."""
    small_matrix = small_matrix.astype(np.float32, copy=False)
    result = np.empty((len(tall_matrix), small_matrix.shape[1]), np.float32) if out is None else out
    map_ranges(
        lambda start, stop: np.matmul(
            tall_matrix[start:stop], small_matrix, out=result[start:stop]
        ),
        len(tall_matrix),
        _compute_product_grain(*small_matrix.shape),
    )
    return result
