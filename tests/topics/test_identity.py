"""Topic id assignment and anchors."""

import numpy as np

from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.anchors import add_anchor_counts, update_anchors
from nid_stream.topics.tracking.identity import TopicIdTracker
from tests.topics.synthetic import (
    WORDS_PER_SUBJECT,
    build_distribution,
    build_topic_set,
    get_leading_subjects,
)


def create_tracker(*distributions):
    tracker, topics = TopicIdTracker(), build_topic_set(distributions)
    tracker.assign_ids(TopicSet.create_empty(), topics, {})
    return tracker, topics


def roll_distribution(steps):
    """Return the distribution of subject 0, rolled by `steps` slots."""
    return np.roll(build_distribution(0), steps)


def test_restarted_topics_inherit_their_ids_in_any_order():
    tracker, before = create_tracker(
        build_distribution(0), build_distribution(1), build_distribution(2)
    )
    after = build_topic_set([build_distribution(2), build_distribution(3), build_distribution(0)])
    assert tracker.assign_ids(before, after, {}) == [("retired", 1, None), ("born", 3, None)]
    assert after.ids.tolist() == [2, 3, 0]


def test_related_topics_split_and_merge():
    tracker, before = create_tracker(build_distribution(0), build_distribution(1))
    after = build_topic_set(
        [build_distribution(0), build_distribution(1), build_distribution(1, 1, 2)], [0, 1, -1]
    )
    assert tracker.assign_ids(before, after, {}) == [("split", 2, 1)]
    assert tracker.assign_ids(after, before, {}) == [("merged", 2, 1)]


def test_cumulative_drift_retires_an_id_and_links_its_successor():
    tracker, before = create_tracker(roll_distribution(0), build_distribution(5))
    anchors, changes = update_anchors({}, before, (), False), []
    for step in range(1, 9):
        after = build_topic_set([roll_distribution(step), build_distribution(5)], before.ids)
        if step_changes := tracker.assign_ids(before, after, anchors):
            changes.append((step, step_changes))
            break
        before = after
    assert changes == [(7, [("retired", 0, 2), ("born", 2, 0)])]


def test_an_id_does_not_drift_across_successive_restarts():
    tracker, before = create_tracker(build_distribution(0))
    for subjects in ([0, 0, 0, 1], [0, 1], [0, 1, 1, 1], [0, *[1] * 9]):
        after = build_topic_set([build_distribution(*subjects)])
        tracker.assign_ids(before, after, {})
        before = after
    assert before.ids.tolist() == [1]


def test_reordering_tied_words_keeps_the_id():
    uniform = (np.arange(320) < 100) / 100
    noise = np.random.default_rng(0).normal(1, 0.03, (2, 320))
    tracker, before = create_tracker(uniform * noise[0])
    after = build_topic_set([uniform * noise[1]], [0])
    assert tracker.assign_ids(before, after, update_anchors({}, before, (), False)) == []


def test_a_pinned_id_is_never_retired():
    tracker, before = create_tracker(build_distribution(0))
    after = build_topic_set([build_distribution(1)], [0])
    anchors = update_anchors({}, before, {0}, only_pinned=True)
    assert tracker.assign_ids(before, after, anchors) == []


def test_a_topic_decays_towards_its_anchor():
    anchors = update_anchors({}, build_topic_set([build_distribution(0)], [0]), (), False)
    topics = build_topic_set([build_distribution(1)], [0])
    for _ in range(5):
        topics = topics.with_decay(0.5, np.full(320, 0.02, np.float32))
        add_anchor_counts(topics, anchors, 500)
    assert get_leading_subjects(topics.counts[:, :1]) == [0]
    assert np.allclose(topics.mass, topics.counts[:, 0].sum(), rtol=1e-4)


def test_a_match_that_fails_the_initial_words_becomes_the_successor():
    tracker, before = create_tracker(build_distribution(0))
    tracker.initial_words = tracker.initial_words + WORDS_PER_SUBJECT
    after = build_topic_set([build_distribution(2), build_distribution(0)])
    assert tracker.assign_ids(before, after, {}) == [
        ("retired", 0, 2),
        ("born", 1, None),
        ("born", 2, 0),
    ]


def test_an_identical_topic_keeps_its_id_at_a_warmup_restart_and_at_later_restarts():
    tracker, before = create_tracker(build_distribution(0))
    tracker.initial_words = tracker.initial_words + WORDS_PER_SUBJECT
    for is_warmup_restart in (True, False):
        after = build_topic_set([build_distribution(0)])
        assert tracker.assign_ids(before, after, {}, is_warmup_restart) == []
        before = after


def test_two_topics_that_restart_as_one_both_link_to_it():
    tracker, before = create_tracker(build_distribution(0), build_distribution(1))
    tracker.initial_words = tracker.initial_words + 2 * WORDS_PER_SUBJECT
    after = build_topic_set([build_distribution(0, 0, 0, 1, 1)])
    assert tracker.assign_ids(before, after, {}) == [
        ("retired", 0, 2),
        ("merged", 1, 2),
        ("born", 2, 0),
    ]


def test_an_unrelated_topic_in_the_same_column_is_not_the_successor():
    tracker, before = create_tracker(build_distribution(0))
    after = build_topic_set([build_distribution(1)], [0])
    changes = tracker.assign_ids(before, after, update_anchors({}, before, (), False))
    assert changes == [("retired", 0, None), ("born", 1, None)]


def test_a_word_that_leads_every_topic_does_not_link_them():
    distributions = [0.85 * build_distribution(subject) for subject in range(7)]
    for distribution in distributions:
        distribution[-1] = 0.2
    tracker, before = create_tracker(*distributions)
    after = build_topic_set(distributions[1:], before.ids[1:])
    assert tracker.assign_ids(before, after, {}) == [("retired", 0, None)]
