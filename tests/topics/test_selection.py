"""Proposals from the moments, and their selection on held-out documents."""

import numpy as np
import pytest

from nid_stream.topics.plan import RefreshProgress
from nid_stream.topics.selection.held_out import HeldOutEvaluator
from nid_stream.topics.selection.proposals import Proposer, estimate_support
from nid_stream.topics.selection.selection import SelectionCriteria, choose_columns, select_topics
from nid_stream.topics.window import Window
from tests.topics import synthetic
from tests.topics.synthetic import build_distribution, build_topic_set, get_leading_subjects


def create_proposer(learner, current_topics, topic_limit):
    window = Window.create_unfitted(
        learner.window.documents, learner.window.weights, len(current_topics)
    )
    prior = learner.prior_fit.prior
    return Proposer(
        learner.statistics, window, current_topics, topic_limit, False, prior, learner.rng
    )


def create_evaluator(distributions, subjects):
    topics, documents = build_topic_set(distributions), synthetic.draw_documents(subjects, 400)
    return HeldOutEvaluator(documents, np.ones(400), topics.counts, 1 / topics.mass, 1.0)


def choose_retained_columns(
    distributions, subjects, shares, topic_limit, hysteresis=1.0, pinned_columns=()
):
    k = len(shares)
    is_pinned = np.isin(np.arange(k), pinned_columns)
    criteria = SelectionCriteria(
        topic_limit=topic_limit,
        shares=np.array(shares),
        gain_per_token=np.zeros(k),
        hysteresis=hysteresis,
        recency_weight=0.0,
        supported_count=topic_limit,
        is_auto=False,
        is_pinned=is_pinned,
        max_replaced=1,
    )
    keep_mask, _ = choose_columns(create_evaluator(distributions, subjects), criteria)
    return np.flatnonzero(keep_mask).tolist()


def test_an_eigengap_gives_the_count_and_a_smooth_spectrum_gives_the_limit():
    gap_spectrum, smooth_spectrum = np.array([9, 8, 7, 6, 5, *[1.0] * 10]), 1 / np.arange(1, 41)
    assert estimate_support(gap_spectrum, 10, is_auto=False) == (5, True)
    assert estimate_support(smooth_spectrum, 25, is_auto=False) == (25, False)
    assert estimate_support(smooth_spectrum, 25, is_auto=True) == (15, False)


def test_the_moments_propose_every_subject_or_the_missing_one():
    learner = synthetic.train_learner([0, 1, 2, 3], 800)
    current_topics = build_topic_set([build_distribution(subject) for subject in (0, 1, 3)])
    proposer = create_proposer(learner, current_topics, topic_limit=6)
    [missing] = proposer.propose_candidates().word_topic.T
    topics = proposer.propose_topics(learner.compute_smoothing(), blend=True)
    assert sorted(get_leading_subjects(topics.counts[:, :4])) == [0, 1, 2, 3]
    assert learner.statistics.moments.words[missing.argmax()] // synthetic.WORDS_PER_SUBJECT == 2


def test_removal_loss_is_proportional_to_topic_usage():
    evaluator = create_evaluator(
        [build_distribution(0), build_distribution(1), build_distribution(2)], [0, 0, 0, 1]
    )
    large, small, unused = (evaluator.compute_loss(topic, is_new=False) for topic in range(3))
    assert large.log_likelihood / small.log_likelihood == pytest.approx(3, rel=0.3)
    assert (large.document_count, unused.log_likelihood) == (pytest.approx(300, rel=0.1), 0)


def test_batched_ablations_match_individual_ones():
    overlapping = build_distribution(0) + build_distribution(2)
    case = [build_distribution(0), build_distribution(1), overlapping], [0, 0, 1, 2]
    individual, batched = create_evaluator(*case), create_evaluator(*case)
    batched.compute_ablations(range(3))
    for topic in range(3):
        assert batched.compute_loss(topic, is_new=False) == pytest.approx(
            individual.compute_loss(topic, is_new=False)
        )
        assert batched.compute_loss(topic, is_new=False).log_likelihood > 0


def test_a_candidate_with_half_of_a_topics_words_is_redundant():
    is_even = np.arange(synthetic.N_WORDS) % 2 == 0
    halves = [build_distribution(0) * is_even, build_distribution(0) * ~is_even]
    evaluator = create_evaluator([build_distribution(1), *halves], [0, 1])
    assert (
        evaluator.compute_loss(2, is_new=True).log_likelihood
        < 0.1 * evaluator.compute_loss(2, is_new=False).log_likelihood
    )


def test_a_candidate_fills_unused_capacity_only_if_documents_use_it():
    distributions = [build_distribution(subject) for subject in range(4)]
    assert choose_retained_columns(distributions, [0, 1, 2], [0.5, 0.5], topic_limit=4) == [0, 1, 2]


def test_at_the_limit_the_weakest_topic_is_removed_unless_hysteresis_or_a_pin_applies():
    distributions = [build_distribution(subject) for subject in range(3)]
    case = distributions, [0, 0, 0, 1, 2, 2], [0.85, 0.15], 2
    assert choose_retained_columns(*case) == [0, 2]
    assert choose_retained_columns(*case, hysteresis=5.0) == [0, 1]
    assert choose_retained_columns(*case, pinned_columns=[1]) == [0, 1]


def test_a_selection_admits_the_missing_subject_and_keeps_the_ids():
    learner = synthetic.train_learner([0, 1, 2], 800)
    current_topics = build_topic_set([build_distribution(0), build_distribution(2)], ids=[4, 7])
    proposer = create_proposer(learner, current_topics, topic_limit=5)
    topics = select_topics(
        proposer, 0, learner.compute_smoothing(), np.zeros(2, bool), False, RefreshProgress()
    )
    assert get_leading_subjects(topics.counts[:, :3]) == [0, 2, 1]
    assert topics.ids.tolist() == [4, 7, -1]
