import datetime
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nid_stream import NidStreamError, Record, TopicModel
from nid_stream.records.inputs import coerce_time
from nid_stream.topics.clock import Clock, DocumentAges
from tests import feeds

DAY, START = 86400.0, 1.7e9
OLD_SUBJECTS, NEW_SUBJECTS = ["bank", "goal"], ["rain", "vote"]


def make_hourly_times(count, start=START):
    return start + 3600.0 * np.arange(count)


def compute_word_count_share(snapshot, subjects):
    is_subject_word = [word[:-2] in subjects for word in snapshot.words]
    return snapshot.word_counts[is_subject_word].sum() / snapshot.word_counts.sum()


@pytest.mark.parametrize(("half_life", "old_share"), [(None, 0.5), (1000, 0.2), ("1000h", 0.2)])
def test_shares_follow_the_half_life(half_life, old_share):
    model = TopicModel(4, half_life)
    model.learn_many(
        feeds.generate_bags(OLD_SUBJECTS, 2000) + feeds.generate_bags(NEW_SUBJECTS, 2000),
        make_hourly_times(4000),
    )
    snapshot = model.refresh()
    actual_share = sum(feeds.compute_subject_share(snapshot, subject) for subject in OLD_SUBJECTS)
    assert actual_share == pytest.approx(old_share, abs=0.03)


@pytest.mark.parametrize("half_life", [datetime.timedelta(days=10), 240], ids=str)
@pytest.mark.parametrize("file_count", [13, 6500], ids="{} files".format)
def test_a_newest_first_export_remembers_the_newest(half_life, file_count, caplog):
    times = np.concatenate(np.split(make_hourly_times(6500), file_count)[::-1])
    model = TopicModel(4, half_life)
    model.learn_many(
        feeds.generate_bags(NEW_SUBJECTS, 1500) + feeds.generate_bags(OLD_SUBJECTS, 5000), times
    )
    snapshot = model.refresh()
    assert sum(feeds.compute_subject_share(snapshot, subject) for subject in NEW_SUBJECTS) > 0.95
    assert snapshot.n_documents == 6500
    assert caplog.text.count("shape no topic") == 1


def test_a_newest_first_export_shows_its_newest_headlines():
    model, times = TopicModel(2, half_life=1000), make_hourly_times(1000)[::-1]
    bags = feeds.generate_bags(NEW_SUBJECTS, 1000)
    model.learn_records(map(Record, bags, map(str, range(1000)), times, strict=True))
    indices = [
        int(headline.title) for topic in model.refresh().topics for headline in topic.headlines
    ]
    assert np.median(indices) < 200


@given(st.permutations(range(8)), st.integers(20, 400))
def test_a_document_is_as_old_as_the_number_dated_after_it(order, half_life):
    ages = DocumentAges()
    for batch_count, file in enumerate(order, 1):
        weights, _ = ages.advance(50.0 * file + np.arange(50), np.ones(50), np.inf, half_life)
        later_count = sum(50 for other in order[: order.index(file)] if other > file)
        # Each batch rebins the dates, which can move an age by one bin: 1/32 of a half-life.
        assert -np.log2(weights[-1]) == pytest.approx(later_count / half_life, abs=batch_count / 32)
    assert len(ages.dates) <= 400 * 32 / half_life + 1


@pytest.mark.parametrize("half_life", ["7d", 700])
@pytest.mark.parametrize("years_ago", [0, 5])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_future_dated_documents_do_not_advance_the_clock(half_life, years_ago, is_sorted):
    today, model = time.time() - 365 * DAY * years_ago, TopicModel(4, half_life, refresh_every=700)
    future_times = today + DAY * np.linspace(0, 180, 100)
    if not is_sorted:
        np.random.default_rng(0).shuffle(future_times)
    model.learn_many(
        feeds.generate_bags(OLD_SUBJECTS, 1000), today + DAY * np.linspace(-20, -10, 1000)
    )
    model.learn_many(feeds.generate_bags(OLD_SUBJECTS, 100, 1), future_times)
    if not years_ago:  # Future dates are harmless even in a refresh of their own.
        model.refresh()
    model.learn_many(
        feeds.generate_bags(NEW_SUBJECTS, 1000), today + DAY * np.linspace(-10, 0, 1000)
    )
    snapshot = model.refresh()
    assert snapshot.time == pytest.approx(today, abs=DAY)
    assert compute_word_count_share(snapshot, OLD_SUBJECTS) == pytest.approx(0.29, abs=0.05)
    assert set(NEW_SUBJECTS) <= set(feeds.get_subject_topic_ids(snapshot))


@pytest.mark.parametrize("partition_count", [2, 12])
def test_interleaved_partitions_apply_decay_once(partition_count):
    clock, times, half_lives = Clock(), make_hourly_times(2000 * partition_count, 1.5e9), 0
    for chunk in np.split(times, 4):
        for partition in range(partition_count):
            half_lives -= np.log2(clock.advance(chunk[partition::partition_count], 40 * DAY)[1])
    assert half_lives == pytest.approx(len(times) / 960, rel=0.04)


@pytest.mark.parametrize("days_ahead", [0, 400])
def test_a_simulation_of_the_future_is_followed(days_ahead):
    clock, times = Clock(), make_hourly_times(2000, time.time() + days_ahead * DAY)
    weights, _ = clock.advance(times, 7 * DAY)
    assert clock.now == times[-32]
    assert weights[-800] == pytest.approx(0.5 ** ((800 - 32) / 168), rel=0.01)


@pytest.mark.parametrize("duration", ["3M", "1.5 M"])
def test_a_capital_m_is_rejected_as_ambiguous(duration):
    with pytest.raises(NidStreamError, match="minutes, months"):
        TopicModel(half_life=duration)
    assert TopicModel(half_life=duration.lower()).half_life in ("3m", "90s")


@pytest.mark.parametrize("half_life", [7 * DAY, np.inf])
@pytest.mark.parametrize(
    "initial_times",
    [[7e9] * 100, [*make_hourly_times(100), *[7e9] * 100, *[7.1e9] * 100]],
    ids=["first", "twice"],
)
def test_the_clock_returns_from_the_future(initial_times, half_life):
    clock, times = Clock(), make_hourly_times(300, START + 5 * DAY)
    clock.advance(np.array(initial_times), half_life)
    weights, _ = clock.advance(times, half_life)
    assert times[-40] < clock.now < times[-1]
    assert weights[-30:].min() > 0.9


@pytest.mark.parametrize("wrong_time", [0.0, 4.07e9, np.nan])
@pytest.mark.parametrize("index", [0, 250, 499])
def test_one_wrong_or_missing_time_changes_no_other_weight(wrong_time, index):
    times = make_hourly_times(500)
    expected, expected_decay = Clock().advance(times, 7 * DAY)
    times[index] = wrong_time
    weights, decay_factor = Clock().advance(times, 7 * DAY)
    assert decay_factor == pytest.approx(expected_decay, rel=0.02)
    assert np.allclose(np.delete(weights, index), np.delete(expected, index), rtol=0.02)


def test_a_long_gap_decays_by_one_half_life():
    clock = Clock()
    clock.advance(np.full(100, START), DAY)
    weights, decay_factor = clock.advance(np.full(100, START + 30 * DAY), DAY)
    assert decay_factor == 0.5
    assert (weights == 1).all()


def test_late_documents_are_weighted_by_their_age():
    times = np.full(100, START)
    times[[50, 70]] -= [DAY, 3 * DAY]
    weights, _ = Clock().advance(times, DAY)
    assert weights[[49, 50, 70]].tolist() == [1, 0.5, 0.125]


def test_the_clock_returns_after_a_run_of_misdated_documents():
    clock = Clock()
    clock.advance(np.concatenate([make_hourly_times(200), np.full(150, 4.07e9)]), 30 * DAY)
    weights, _ = clock.advance(make_hourly_times(200, START + 200 * 3600), 30 * DAY)
    assert clock.now < START + 20 * DAY
    assert weights[-150:].min() > 0.8


def test_times_without_a_zone_are_utc():
    spellings = [
        datetime.datetime(2024, 3, 1),
        datetime.date(2024, 3, 1),
        np.datetime64("2024-03-01"),
        "2024-03-01T01:00:00+01:00",
        1709251200,
        1709251200000,
    ]
    assert {coerce_time(value) for value in spellings} == {1709251200.0}


def test_an_inactive_topic_keeps_its_id_and_words():
    model = TopicModel(3, half_life=300)
    model.learn_many(feeds.generate_bags([*OLD_SUBJECTS, "rain"], 5200))
    before = model.refresh()
    rain_id = feeds.get_subject_topic_ids(before)["rain"]
    model.learn_many(feeds.generate_bags(OLD_SUBJECTS, 9000, seed=1))
    after = model.refresh()
    old_topic, new_topic = (s.topics[s.topic_ids.index(rain_id)] for s in (before, after))
    assert new_topic.share < 0.01
    assert len({w.word for w in old_topic.words[:10]} & {w.word for w in new_topic.words[:10]}) >= 8


def test_the_vocabulary_is_capped_and_accepts_new_words():
    model = TopicModel(3, half_life=1000, max_words=500)
    for batch_index in range(12):
        documents = feeds.generate_bags(OLD_SUBJECTS, 500, batch_index)
        model.learn_many([{**bag, f"once{batch_index}x{n}": 1} for n, bag in enumerate(documents)])
        assert len(model.refresh().words) <= 500
    assert "once0x0" not in model.snapshot.words
    model.learn_many(feeds.generate_bags([*OLD_SUBJECTS, "zelda"], 400))
    assert "zelda" in feeds.get_subject_topic_ids(model.refresh())


def test_decayed_words_are_dropped_below_max_words():
    model = TopicModel(2, half_life=100)
    model.learn_many(
        [{**bag, f"once{n}": 1} for n, bag in enumerate(feeds.generate_bags(OLD_SUBJECTS, 3000))]
    )
    words = model.refresh().words
    assert "once0" not in words
    assert "once2999" in words


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("damping", [True, False])
@pytest.mark.parametrize("tiny_document", [{"ping": 1}, {"ping": 1, "pong": 1}], ids=len)
def test_a_model_recovers_after_a_thousand_half_lives_of_tiny_documents(
    refine, damping, tiny_document
):
    model = TopicModel(2, half_life=3, refine=refine, damping=damping, refresh_every=150)
    model.learn_many([*feeds.generate_bags(OLD_SUBJECTS, 150), *[tiny_document] * 4500])
    assert np.isfinite(model.refresh().topic_word).all()
    model.configure(half_life=300)
    model.learn_many(feeds.generate_bags(NEW_SUBJECTS, 1500))
    assert set(feeds.get_subject_topic_ids(model.refresh())) == set(NEW_SUBJECTS)
