import numpy as np
import pytest
from scipy import sparse

from nid_stream.compute import simd
from nid_stream.compute.sparse import Documents
from nid_stream.topics.em.refinement import PSEUDO_TOKENS, Refinement


@pytest.mark.parametrize("k", [3, 20, 40, 50, 300])
def test_a_sweep_equals_dense_em_at_every_width_and_row_length(k):
    rng = np.random.default_rng(k)
    X, weights, smoothing = np.tril(rng.random((40, 30)), -1), rng.random(40), rng.random(30)
    mixtures, counts, base = rng.random((40, k)), rng.random((30, k)), rng.random((30, k))
    refinement = Refinement(
        Documents.from_matrix(sparse.csr_array(X)),
        weights,
        simd.pad_matrix(mixtures),
        simd.pad_matrix(counts),
        counts.sum(axis=0),
        simd.pad_matrix(base),
        smoothing.astype(np.float32),
        shrink=0.0,
    )
    refinement.run_sweeps(1, steps=2)

    topics = counts / counts.sum(axis=0)
    for _ in range(2):
        mixtures = mixtures * (X / (mixtures @ topics.T) @ topics) + PSEUDO_TOKENS / k
    ratios = weights[:, None] * X / (mixtures @ topics.T)
    counts = topics * (ratios.T @ mixtures) + base + smoothing[:, None]
    assert np.allclose(refinement.mixtures[:, :k], mixtures, rtol=1e-4)
    assert np.allclose(refinement.counts[:, :k], counts, rtol=1e-4)
    assert np.allclose(refinement.mass, counts.sum(axis=0), rtol=1e-4)
