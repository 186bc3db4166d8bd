"""The three kernels that take most of the time on AllSides at k=50, each on one core, best of five.
Operations count the padded width. The sparse kernels fetch a row of 256 bytes from a different
address for each 128 or 256 operations, so they are cache-bound rather than compute-bound.
The baselines ("Yardstick") are NumPy's float32 matrix product and a sum over an array of 1 GB.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.peers import time_call
from benchmarks.systems import MAIN_CASE
from benchmarks.tables import format_table
from nid_stream.compute import simd
from nid_stream.compute.sparse import Documents
from nid_stream.compute.threads import limit_blas_threads, limit_to_one_thread
from nid_stream.spectral.terms import sum_outer_products
from nid_stream.topics.em.refinement import create_uniform_mixtures, fit_mixtures

CORPUS_NAME, TOPIC_COUNT = MAIN_CASE


def run(corpora_directory: Path) -> str:
    counts = datasets.split_corpus(corpora_directory, CORPUS_NAME).training.counts[:8000]
    rng = np.random.default_rng(0)
    documents, width = Documents.from_matrix(counts), simd.compute_padded_width(TOPIC_COUNT)
    topics = simd.pad_matrix(rng.random((counts.shape[1], width)))
    mixtures, element_count = create_uniform_mixtures(documents, TOPIC_COUNT), counts.nnz * width
    square_matrix, large_array = rng.random((2000, 2000), np.float32), np.ones(2**28, np.int32)
    kernels: list[tuple[str, Callable[[], object], float, float]] = [
        (
            "EM step",
            lambda: fit_mixtures(documents, mixtures, topics, np.ones(TOPIC_COUNT), 1),
            4,
            4,
        ),
        ("Sparse product", lambda: documents.multiply(topics), 2, 4),
    ]
    kernels = [
        (name, function, flops * element_count, bytes_read * element_count)
        for name, function, flops, bytes_read in kernels
    ]
    third_moment_flops = len(topics) * width**2 * (width + 1)
    kernels += [
        ("Third moment", lambda: sum_outer_products(topics, topics, width), third_moment_flops, 0),
        (
            "Yardstick: matrix product",
            lambda: square_matrix @ square_matrix,
            2 * len(square_matrix) ** 3,
            0,
        ),
        ("Yardstick: main memory", lambda: large_array.sum(dtype=np.int32), 0, large_array.nbytes),
    ]
    rows = []
    with limit_to_one_thread(), limit_blas_threads():
        for name, function, operations, bytes_read in kernels:
            seconds = min(time_call(function)[0] for _ in range(5))
            rows.append(
                (name, operations / seconds / 1e9 or None, bytes_read / seconds / 1e9 or None)
            )
    return format_table(("Kernel", "GFLOP/s", "GB/s read"), rows)
