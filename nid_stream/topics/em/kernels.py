"""EM kernels. Documents and words are symmetric, so one kernel serves both halves of a sweep."""

from typing import Any

import numpy as np

from nid_stream.compute.jit import inlined, kernel
from nid_stream.compute.simd import (
    LANES,
    allocate_scratch,
    load,
    load_quarters,
    splat,
    splat_quarters,
    store,
    sum_lanes_of_four,
)
from nid_stream.compute.sparse import add_scaled_rows, compute_row_offsets

Array = np.ndarray

_EPSILON = np.float32(1e-30)


@kernel
def compute_expectations(
    starts: Array,
    stops: Array,
    columns: Array,
    counts: Array,
    row_factors: Array,
    column_factors: Array,
    scale: Array,
    base: Array,
    smoothing: Array,
    pattern: Array,
    iterations: int,
    shrink: float,
    out: Array,
    sums: Array,
) -> None:
    """Split each count over the topics by `row_factors[row] * column_factors[column] * scale`.

    Each row of `out` is set to its expected counts, plus `base[row]` if `base` has rows, plus
    `smoothing[row] * pattern`. `out` may alias `row_factors`, and must if `iterations` > 1. With
    `shrink`, each result x becomes x²/(x + shrink): large values decrease by about `shrink`, and
    small ones to almost 0. The column sums of `out` are added to `sums`.
    """
    entries = (starts, stops, columns, counts)
    operands = (row_factors, column_factors, scale, base, smoothing, pattern)
    width = row_factors.shape[1]
    if width == 16:
        _compute_expectations(16, entries, operands, iterations, shrink, out, sums)
    elif width == 32:
        _compute_expectations(32, entries, operands, iterations, shrink, out, sums)
    elif width == 64:
        _compute_expectations(64, entries, operands, iterations, shrink, out, sums)
    else:
        _compute_expectations(width, entries, operands, iterations, shrink, out, sums)


@inlined
def _compute_expectations(
    width: int, entries: Any, operands: Any, iterations: int, shrink: float, out: Array, sums: Array
) -> None:
    starts, stops = entries[:2]
    row_factors, column_factors, scale, base, smoothing, pattern = operands
    weights, accumulator = allocate_scratch(), allocate_scratch()
    for row in range(len(starts)):
        offset, stop, row_smoothing = row * width, stops[row], splat(smoothing[row])
        for _ in range(iterations):
            for lane in range(0, width, LANES):
                store(weights, lane, load(row_factors, offset + lane) * load(scale, lane))
                store(accumulator, lane, splat(0.0))
            entry = starts[row]
            while entry + 4 <= stop:
                _accumulate_entries(width, entries, entry, 4, column_factors, weights, accumulator)
                entry += 4
            if entry < stop:
                _accumulate_entries(
                    width, entries, entry, stop - entry, column_factors, weights, accumulator
                )
            for lane in range(0, width, LANES):
                expected_counts = load(weights, lane) * load(accumulator, lane)
                value = expected_counts + row_smoothing * load(pattern, lane)
                if len(base):
                    value = value + load(base, offset + lane)
                store(out, offset + lane, value)
        for lane in range(0, width, LANES):
            value = load(out, offset + lane)
            if shrink:
                value = value * value / (value + splat(shrink))
                store(out, offset + lane, value)
            store(sums, lane, load(sums, lane) + value)


@inlined
def _accumulate_entries(
    width: int,
    entries: Any,
    entry: int,
    n_entries: int,
    column_factors: Array,
    weights: Any,
    accumulator: Any,
) -> None:
    """Accumulate `count * f / (weights · f)`, f = `column_factors[column]`, for 1 to 4 entries."""
    columns, counts = entries[2:]
    a, b, c, d = rows = compute_row_offsets(width, column_factors, columns, entry, n_entries)
    dot_a = dot_b = dot_c = dot_d = splat(_EPSILON)
    for lane in range(0, width, LANES):
        lane_weights = load(weights, lane)
        dot_a = dot_a + lane_weights * load(column_factors, a + lane)
        dot_b = dot_b + lane_weights * load(column_factors, b + lane)
        dot_c = dot_c + lane_weights * load(column_factors, c + lane)
        dot_d = dot_d + lane_weights * load(column_factors, d + lane)
    ratios = load_quarters(counts, entry, n_entries) / sum_lanes_of_four(dot_a, dot_b, dot_c, dot_d)
    add_scaled_rows(width, column_factors, rows, splat_quarters(ratios), accumulator)


@kernel
def rescale_rows(matrix: Array, scale: Array, smoothing: Array, pattern: Array, out: Array) -> None:
    """Set `out = matrix * scale + smoothing[:, None] * pattern`. Missing rows are zeros."""
    width = out.shape[1]
    for row in range(len(out)):
        row_smoothing = splat(smoothing[row])
        for lane in range(0, width, LANES):
            value = row_smoothing * load(pattern, lane)
            if row < len(matrix):
                value = value + load(matrix, row * width + lane) * load(scale, lane)
            # Adding and subtracting 1e-20 flushes tiny decayed values to zero before they become
            # subnormal, which is slow to compute with.
            store(out, row * width + lane, value + splat(1e-20) - splat(1e-20))
