import numpy as np
import pytest

from nid_stream.topics.tracking.trends import MAX_BUCKETS, Trends


@pytest.mark.parametrize("seed", range(3))
def test_merged_buckets_keep_the_exact_mean_of_their_documents(seed):
    rng = np.random.default_rng(seed)
    tokens, columns = rng.random((30_000, 4), np.float32), np.array([2, 0, 3, 1])
    document_numbers, trends = np.arange(1, len(tokens) + 1), Trends(shares=np.zeros((0, 4)))
    split_indices = np.cumsum(rng.choice([1, 30, 120, 3000], 60))
    for rows in np.split(document_numbers - 1, split_indices[split_indices < len(tokens)]):
        trends.extend(document_numbers[rows], rows.astype(float), tokens[rows], columns)
        trends.compact()

    assert len(trends.ends) == MAX_BUCKETS
    assert np.array_equal(np.cumsum(trends.sizes), trends.ends)
    assert np.all((trends.ends - trends.sizes <= trends.times) & (trends.times < trends.ends))
    shares = tokens[:, columns] / tokens.sum(axis=1, keepdims=True)
    expected_means = [
        bucket.mean(axis=0) for bucket in np.split(shares, trends.ends[:-1].astype(int))
    ]
    assert np.allclose(trends.shares, expected_means, atol=1e-5)
    assert trends.sizes[0] > trends.sizes[-1]
