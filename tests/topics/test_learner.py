import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream.topics.plan import RefreshOptions
from tests.topics import synthetic
from tests.topics.synthetic import N_WORDS


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([3, 150, 250]))
def test_renumbering_the_words_changes_no_topic(seed, n_documents):
    """The sizes give a fold-in and two refinements, which draw no random numbers by word."""
    permutation = np.random.default_rng(seed).permutation(N_WORDS)
    block = synthetic.draw_documents([0, 1, 2], n_documents, seed)
    options = RefreshOptions(4, has_half_life=True, named_ids={0})
    reference, permuted = (
        synthetic.train_learner([0, 1, 2], 600, has_half_life=True) for _ in range(2)
    )
    for learner in (reference, permuted):
        learner.learn(
            synthetic.draw_documents([0, 1, 2], 140, 1), np.ones(140), 0.6, N_WORDS, options
        )
    permuted.renumber(permutation, N_WORDS)
    reference.learn(block, np.ones(n_documents), 0.9, N_WORDS, options)
    permuted.learn(block.renumber(permutation), np.ones(n_documents), 0.9, N_WORDS, options)
    assert permuted.topics.ids.tolist() == reference.topics.ids.tolist() == [0, 1, 2]
    assert np.allclose(
        permuted.topics.counts[permutation], reference.topics.counts, rtol=1e-3, atol=1e-3
    )
    assert np.allclose(
        permuted.statistics.token_counts[permutation], reference.statistics.token_counts
    )
    assert np.array_equal(
        permuted.identities.initial_words, permutation[reference.identities.initial_words]
    )
    assert np.array_equal(permuted.anchors[0].words, permutation[reference.anchors[0].words])


@settings(max_examples=15)
@given(st.lists(st.booleans(), min_size=N_WORDS, max_size=N_WORDS))
def test_dropping_any_words_keeps_the_counts_of_the_others(keep_mask):
    learner, keep_mask = synthetic.train_learner([0, 1, 2], 300), np.array(keep_mask)
    keep_mask[::3] = True
    counts, token_counts = learner.topics.counts, learner.statistics.token_counts
    n_words = int(keep_mask.sum())
    mapping = np.where(keep_mask, np.cumsum(keep_mask) - 1, -1)
    learner.renumber(mapping, n_words)
    assert np.array_equal(learner.topics.counts, counts[keep_mask])
    assert np.array_equal(learner.statistics.token_counts, token_counts[keep_mask])
    block = synthetic.draw_documents([0, 1, 2], 100).renumber(mapping)
    learner.learn(block, np.ones(100), 1.0, n_words, RefreshOptions(4, False))
    assert learner.topics.mass.sum() == pytest.approx(
        learner.statistics.token_counts.sum(), rel=0.02
    )


def test_folding_documents_in_leads_to_the_same_topics_as_one_block():
    single_block, incremental = (synthetic.train_learner([0, 1, 2], 1400) for _ in range(2))
    block, options = synthetic.draw_documents([0, 1, 2], 200, 1), RefreshOptions(4, True)
    single_block.learn(block, np.ones(200), 1.0, N_WORDS, options)
    for start in range(0, 200, 5):
        incremental.learn(block.slice_rows(start, start + 5), np.ones(5), 1.0, N_WORDS, options)
        assert incremental.topics.mass.sum() == pytest.approx(30 * (1405 + start), rel=0.01)
    assert np.allclose(incremental.topics.counts, single_block.topics.counts, rtol=0.01, atol=0.1)


def test_drift_is_zero_for_a_stationary_stream_and_a_quarter_for_two_languages():
    drifts = []
    for later_subjects in ([0, 1], [2, 3]):
        statistics = synthetic.train_learner([0, 1], 500).statistics
        statistics.count_block(
            synthetic.draw_documents(later_subjects, 500, 1), np.ones(500), 1.0, N_WORDS
        )
        drifts.append(statistics.compute_drift())
    assert drifts == pytest.approx([0, 0.25], abs=0.004)
