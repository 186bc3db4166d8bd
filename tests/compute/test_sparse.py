import numpy as np
import pytest
from scipy import sparse

from nid_stream.compute import simd
from nid_stream.compute.dense import select_columns
from nid_stream.compute.sparse import Documents
from nid_stream.compute.threads import limit_to_one_thread, map_ranges


def to_dense(documents, n_words):
    indptr, words, counts = documents.arrays
    return sparse.csr_array((counts, words, indptr), (len(documents), n_words)).toarray()


@pytest.mark.parametrize(
    ("row_count", "column_count", "width"), [(1, 1, 1), (30, 9, 17), (900, 400, 40)]
)
def test_every_operation_equals_its_dense_form(row_count, column_count, width):
    rng = np.random.default_rng(row_count)
    shape = row_count, column_count
    X = (rng.random(shape) * (rng.random(shape) < 0.3)).astype(np.float32)
    documents = Documents.from_matrix(sparse.csr_array(X))
    matrix, row_indices = rng.random((column_count, width)), rng.integers(row_count, size=5)
    keep_mask = rng.random(column_count) < 0.7
    mapping = np.where(keep_mask, np.cumsum(keep_mask) - 1, -1)

    product = documents.multiply(simd.pad_matrix(matrix))[:, :width]
    assert np.allclose(product, X @ matrix, rtol=1e-4)
    assert np.array_equal(to_dense(documents.transpose(column_count), row_count), X.T)
    assert np.array_equal(to_dense(documents.take(row_indices), column_count), X[row_indices])
    assert np.array_equal(to_dense(documents.renumber(mapping), keep_mask.sum()), X[:, keep_mask])
    halves = [
        documents.slice_rows(0, row_count // 2),
        documents.slice_rows(row_count // 2, row_count),
    ]
    assert np.array_equal(to_dense(Documents.concatenate(halves), column_count), X)
    weights = np.arange(row_count)
    assert np.allclose(documents.sum_by_word(column_count, weights)[0], weights @ X)


@pytest.mark.parametrize("width", [16, 32, 48, 64, 80, 304])
def test_a_product_is_correct_at_every_width_and_row_length(width):
    rng = np.random.default_rng(width)
    X = np.tril(rng.random((40, 30)), -1)
    documents, scales = Documents.from_matrix(sparse.csr_array(X)), rng.random(40)
    matrix = simd.pad_matrix(rng.random((30, width)))
    addend_matrix = simd.pad_matrix(rng.random((40, width)))
    actual = documents.multiply(matrix, scales, addend=(2 * scales, addend_matrix))
    assert np.allclose(actual, scales[:, None] * (X @ matrix + 2 * addend_matrix), rtol=1e-4)
    column_indices = rng.permutation(width)[:5]
    expected = simd.pad_matrix(matrix[:, column_indices], 20)
    assert np.array_equal(select_columns(matrix, column_indices, 20), expected)


def test_rows_too_wide_for_the_kernels_are_rejected():
    with pytest.raises(ValueError, match="at most"):
        Documents.create_empty().multiply(simd.allocate_matrix(1, simd.MAX_WIDTH + 1))


def test_map_ranges_covers_each_item_once_with_uneven_sizes():
    cumulative_sizes = np.cumsum([0, 1, 90_000, 1, 0, 40_000])
    chunks = map_ranges(lambda start, stop: list(range(start, stop)), cumulative_sizes)
    assert [item for chunk in chunks for item in chunk] == [0, 1, 2, 3, 4]
    with limit_to_one_thread():
        assert map_ranges(lambda *bounds: bounds, cumulative_sizes) == [(0, 5)]
