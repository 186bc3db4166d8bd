"""No topic event or story event is dated before the articles that caused it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream import Record, TopicModel
from nid_stream.snapshot.summary import Headline, format_timestamp
from nid_stream.topics.description.event_times import compute_event_time
from tests import feeds
from tests.stories.synthetic import (
    DAY,
    START,
    Replay,
    generate_background,
    generate_event,
    generate_words,
    merge_by_time,
)


def generate_sport_bags(subject, count, seed):
    """Return bags that share most of their words with those of any other `subject`."""
    shared_bags = feeds.generate_bags(["sport"], count, seed, length=40)
    subject_bags = feeds.generate_bags([subject], count, seed + 1, length=15)
    return [shared | bag for shared, bag in zip(shared_bags, subject_bags, strict=True)]


@settings(max_examples=5)
@given(
    interval=st.sampled_from([60, 3600, DAY]),
    max_delay=st.sampled_from([0, 30]),
    burst_size=st.integers(40, 90),
    half_life=st.sampled_from([None, 5000]),
)
def test_no_topic_event_precedes_a_learned_document(interval, max_delay, burst_size, half_life):
    rng = np.random.default_rng(burst_size)
    bags = feeds.generate_bags(["bank", "vote"] * 6 + ["quake"], 700)
    bags += generate_sport_bags("goal", 200, 1)
    bags = [*rng.permutation(bags), *feeds.generate_bags(["quake"], burst_size, 2)]
    bags += generate_sport_bags("puck", 500, 3)
    times = 1e9 + interval * (np.arange(len(bags)) - rng.uniform(0, max_delay, len(bags)))
    records = [Record(bag, f"Title {index}", times[index]) for index, bag in enumerate(bags)]
    model = TopicModel(5, half_life, refresh_every=500)
    snapshots = [*model.learn_records(records), model.refresh()]
    for n_topics in (4, 1):
        model.configure(n_topics=n_topics)
        snapshots.append(model.refresh())
    events = [event for snapshot in snapshots for event in snapshot.events]
    assert {event.kind for event in events} == {"born", "split", "merged", "retired", "surging"}
    for event in events:
        assert event.time == format_timestamp(times[: event.documents].max()), event


@settings(max_examples=4)
@given(seed=st.integers(0, 1000), max_delay_hours=st.sampled_from([12, 30]))
def test_no_story_event_precedes_one_of_its_articles(seed, max_delay_hours):
    rng = np.random.default_rng(seed)
    vocabulary = generate_words(np.random.default_rng(1), 24, "hjqwx")
    records = merge_by_time(
        generate_background(32),
        generate_event("ferry", 10, 8, vocabulary=vocabulary[:12]),
        generate_event("harbour", 10.5, 8, vocabulary=vocabulary[12:]),
        generate_event("ferry harbour", 11, 30, vocabulary=vocabulary),
    )
    records.sort(key=lambda record: record.time + rng.uniform(0, 3600 * max_delay_hours))
    events = Replay(records).events
    assert {event.kind for event in events} >= {"breaking", "ended"}
    for event in events:
        assert all(headline.time <= event.time for headline in event.headlines), event


def test_a_merge_is_dated_by_the_latest_article_of_either_story():
    vocabulary = generate_words(np.random.default_rng(1), 24, "hjqwx")
    first_articles = generate_event("ferry", 10, 8, vocabulary=vocabulary[:12])
    second_articles = generate_event("harbour", 10.5, 8, vocabulary=vocabulary[12:])
    late_articles = generate_event("ferry harbour", 10.1, 30, hours=0.1, vocabulary=vocabulary)
    records = [*generate_background(10), *first_articles, *second_articles, *late_articles]
    [merge] = Replay(records).get_events("merged")
    assert merge.time == format_timestamp(second_articles[-1].time)


def test_an_article_dated_1970_does_not_date_a_story_event():
    records = [*generate_background(10), *generate_event("ferry", 10, 10)]
    [expected] = Replay(records).get_events()
    trigger_index = expected.documents - 1
    records[trigger_index] = records[trigger_index]._replace(time=1.0)
    [event] = Replay(records).get_events()
    assert (event.documents, event.time) == (expected.documents, None)


@pytest.mark.parametrize(
    ("days", "headline_day", "expected_day"),
    [
        pytest.param([1, 2, 3, 900, 4, 5, 6, 5], None, 6, id="outlier"),
        pytest.param([1, 2, 3, 900, 4, 5, 6, 5], 900, 900, id="outlier in a headline"),
        pytest.param([1, 2, 3, 4, 5, 6, 7, 900], None, 900, id="gap"),
        pytest.param([1, 2, np.nan, 1e5], 1e5, 2, id="future"),
    ],
)
def test_a_misdated_document_does_not_date_a_topic_event(days, headline_day, expected_day):
    headline_time = headline_day and format_timestamp(START + DAY * headline_day)
    headlines = [Headline("Title", None, None, headline_time)]
    event_time = compute_event_time(START + DAY * np.array(days), headlines, START)
    assert event_time == START + DAY * expected_day
