import pytest

from nid_stream.topics.plan import (
    RefreshAction,
    RefreshOptions,
    RefreshProgress,
    StreamStatus,
    compute_block_size,
    plan_refresh,
)

NO_HALF_LIFE = RefreshOptions(20, has_half_life=False)
WITH_HALF_LIFE = RefreshOptions(20, has_half_life=True)
AFTER_WARMUP = StreamStatus(
    document_count=20_000, effective_count=7000, window_size=4096, topic_count=20, rank=34
)


def plan_action(
    options=WITH_HALF_LIFE, status=AFTER_WARMUP, refine=True, unselected_count=0, unrefined_count=0
):
    progress = RefreshProgress(
        restarted_at=4500, unselected_count=unselected_count, unrefined_count=unrefined_count
    )
    return plan_refresh(options, refine, status, progress).action


def test_expensive_steps_require_more_documents():
    actions = [
        plan_action(unselected_count=count, unrefined_count=count) for count in (5, 250, 500)
    ]
    assert actions == [RefreshAction.FOLD_IN, RefreshAction.FOLD_IN, RefreshAction.SELECT]


def test_a_small_effective_count_triggers_refinement_sooner():
    status = AFTER_WARMUP._replace(effective_count=100)
    assert plan_action(status=status, unrefined_count=120) is RefreshAction.REFINE


def test_warmup_restarts_from_new_moments_when_the_stream_has_grown_by_half():
    warmup_status = StreamStatus(
        document_count=900, effective_count=900, window_size=900, topic_count=20, rank=34
    )
    plan = plan_refresh(NO_HALF_LIFE, True, warmup_status, RefreshProgress(restarted_at=600))
    assert plan == (RefreshAction.RESTART, 20, True, True)
    plan = plan_refresh(NO_HALF_LIFE, True, warmup_status, RefreshProgress(restarted_at=700))
    assert plan.action is not RefreshAction.RESTART


def test_drift_triggers_a_restart_only_without_a_half_life():
    drifted_status = AFTER_WARMUP._replace(drift=0.05)
    assert plan_action(NO_HALF_LIFE, drifted_status, unselected_count=500) is RefreshAction.RESTART
    assert plan_action(WITH_HALF_LIFE, drifted_status, unselected_count=500) is RefreshAction.SELECT
    assert plan_action(NO_HALF_LIFE, AFTER_WARMUP, unselected_count=500) is RefreshAction.SELECT


def test_a_lower_limit_and_a_new_subject_apply_immediately():
    assert plan_action(RefreshOptions(10, True)) is RefreshAction.SELECT
    assert plan_action(status=AFTER_WARMUP._replace(new_subject_count=1)) is RefreshAction.REFINE


def test_pinned_topics_override_the_limit():
    status = AFTER_WARMUP._replace(pinned_count=5)
    assert plan_refresh(RefreshOptions(2, True), True, status, RefreshProgress()).topic_limit == 5


def test_too_few_documents_wait_and_the_papers_estimator_always_restarts():
    assert plan_action(status=StreamStatus(9, 9, 9, 0)) is RefreshAction.WAIT
    assert plan_action(refine=False) is RefreshAction.RESTART


@pytest.mark.parametrize(
    ("effective_count", "has_half_life", "expected_size"),
    [(50, True, 300), (480, True, 960), (6000, True, 3000), (20_000, False, 20_000)],
)
def test_block_size_depends_on_the_effective_count(effective_count, has_half_life, expected_size):
    assert compute_block_size(20_000, effective_count, has_half_life) == expected_size
