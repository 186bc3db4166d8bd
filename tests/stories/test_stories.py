import collections
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream import Snapshot, TopicModel
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.model.validation import validate_model
from nid_stream.persistence import migrations, storage
from nid_stream.stories import constants
from nid_stream.topics.learner import Learner
from tests.stories.synthetic import (
    DAY,
    START,
    Replay,
    generate_background,
    generate_event,
    generate_words,
    merge_by_time,
)

QUAKE = generate_event("quake", 30, 12)
FEED = merge_by_time(generate_background(33), QUAKE)


def test_an_event_is_announced_once_early_and_forms_one_story():
    replay = Replay(FEED)
    [breaking], [story] = replay.get_events(), replay.model.snapshot.stories[:1]
    assert breaking.articles <= 5
    assert [h.id for h in breaking.headlines] == [a.id for a in QUAKE[: breaking.articles]]
    assert breaking.time == breaking.headlines[-1].time
    assert replay.get_story_ids(QUAKE) == {story.id} == {breaking.story}
    assert (story.articles, story.outlets, story.announced) == (12, 12, True)
    assert (story.first, story.last) == ("2017-08-13T02:40:00Z", "2017-08-13T13:40:00Z")
    assert (story.headline, story.link) in [(a.title, a.link) for a in QUAKE]
    assert [h.id for h in story.headlines] == [a.id for a in QUAKE[-5:]]
    assert story.label.startswith("quake")
    assert story.topic in replay.model.snapshot.topic_ids


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record._replace(time=None),
        lambda record: record._replace(time=record.time // DAY * DAY),
        lambda record: record._replace(title=None),
        lambda record: record._replace(text=""),
    ],
    ids=["no times", "dates alone", "no titles", "headlines alone"],
)
def test_detection_needs_neither_times_nor_titles_nor_bodies(change):
    replay = Replay([change(record) for record in FEED])
    [breaking] = replay.get_events()
    assert replay.get_story_ids(QUAKE) == {replay.resolve_story_id(breaking.story)}


def test_detection_works_without_spaces_between_words():
    titles = [
        "四川发生强烈地震 救援队赶往灾区",
        "四川地震已致多人遇难 救援继续",
        "救援物资运抵四川地震灾区",
        "四川地震灾区余震不断 救援受阻",
        "总理赴四川地震灾区指导救援",
    ]
    event_records = [
        a._replace(title=title, text="") for a, title in zip(QUAKE, titles, strict=False)
    ]
    replay = Replay(merge_by_time(generate_background(33), event_records))
    [breaking] = replay.get_events()
    assert replay.get_story_ids(event_records) == {breaking.story}
    assert "地震" in breaking.label


def test_a_daily_report_is_not_announced():
    reports = [
        article for day in range(40) for article in generate_event("markets", day, 5, hours=0.1)
    ]
    announcements = Replay(merge_by_time(generate_background(40), reports)).get_events()
    assert not [event for event in announcements if event.documents > 100]


def test_wire_copies_are_counted_in_the_story_and_learned_once():
    copies = [QUAKE[0]._replace(id=f"copy{n}", outlet=f"Radio {n % 2}") for n in range(3)]
    replay = Replay(FEED + copies)
    story = replay.model.snapshot.stories[0]
    assert replay.get_story_ids(copies) == {story.id}
    assert (story.articles, story.outlets, replay.model.documents["duplicate"]) == (15, 14, 3)


def test_stories_merge_when_their_centroids_converge():
    rng = np.random.default_rng(1)
    ferry_words, storm_words = generate_words(rng, 12, "hjq"), generate_words(rng, 12, "wxy")
    first = generate_event("ferry", 30, 8, 0.2, vocabulary=ferry_words)
    second = generate_event("storm", 30, 5, 0.2, 1, storm_words)
    mixed_records = generate_event(
        "ferry", 30.2, 40, 0.1, 2, [*ferry_words, *storm_words, "Storm", "Storm"]
    )
    mixed_records = [article._replace(id=f"both{n}") for n, article in enumerate(mixed_records)]
    replay = Replay(merge_by_time(generate_background(30), first, second))
    [larger_id], [smaller_id] = replay.get_story_ids(first), replay.get_story_ids(second)
    replay.learn_records(mixed_records)
    assert replay.get_story_ids(first + second + mixed_records) == {larger_id} != {smaller_id}
    assert [(event.story, event.other) for event in replay.get_events("merged")] == [
        (smaller_id, larger_id)
    ]
    assert replay.model.snapshot.stories[0].articles == 53


def test_an_idle_story_ends_and_its_id_is_not_reused():
    replay, later_records = Replay(FEED), generate_event("quake", 60, 8, seed=1)
    [first] = replay.get_story_ids(QUAKE)
    replay.learn_records(generate_background(25, first_day=33))
    assert [event.story for event in replay.get_events("ended")] == [first]
    assert first not in [story.id for story in replay.model.snapshot.stories]
    replay.learn_records(merge_by_time(generate_background(4, first_day=58), later_records))
    assert min(replay.get_story_ids(later_records)) > first


def test_a_late_article_finds_its_story_and_old_news_is_not_announced():
    late_record, old_records = QUAKE[-1], generate_event("flood", 10, 40)
    replay = Replay(
        [r for r in FEED if r is not late_record]
        + generate_background(5, first_day=33)
        + [late_record, *old_records]
    )
    assert len(replay.get_story_ids(QUAKE)) == len(replay.get_story_ids(old_records)) == 1
    assert len(replay.get_events()) == 1


@pytest.mark.parametrize("wrong_time", [0.0, START - 900 * DAY, START + 900 * DAY, 4e9])
@pytest.mark.parametrize("count", [1, 40])
def test_misdated_articles_do_not_affect_other_stories(wrong_time, count):
    misdated_records = [
        record._replace(time=wrong_time) for record in generate_background(1, count, first_day=99)
    ]
    replay = Replay(FEED[:560] + misdated_records + FEED[560:])
    [breaking], story = replay.get_events(), replay.model.snapshot.stories[0]
    assert (story.id, story.articles, story.first[:10]) == (breaking.story, 12, "2017-08-13")


def test_stories_can_be_switched_off_and_on_again():
    replay = Replay(FEED)
    max_id = max(replay.story_ids)
    replay.model.configure({"stories": False})
    assert replay.model.refresh().snapshot.stories == ()
    replay.model.configure({"stories": True})
    replay.learn_records(flood := generate_event("flood", 34, 3))
    assert min(replay.get_story_ids(flood)) > max_id
    assert set(Replay(FEED, stories=False).story_ids) == {-1}


def test_a_failed_refresh_returns_its_assignments_in_the_next_update(monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    replay = Replay(FEED[:600])
    replay.learn_records(FEED[600:], refresh=False)
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", raise_memory_error)
        with pytest.raises(MemoryError):
            replay.model.refresh()
    replay.learn_records([])
    assert replay.story_ids == Replay(FEED).story_ids


def test_events_need_no_refresh_of_the_topics(tmp_path):
    model = TopicModel(n_topics=3)
    model.learn_records(FEED[:600])
    before = model.refresh()
    model.learn_records(FEED[600:])
    after = model.refresh_stories()
    assert (after.topics, [e.kind for e in after.story_events]) == (before.topics, ["breaking"])
    after.save(tmp_path / "snapshot")
    loaded = Snapshot.load(tmp_path / "snapshot")
    assert (loaded.stories, loaded.story_events) == (after.stories, after.story_events)


def test_a_story_is_described_and_ended_before_its_slot_is_reused():
    rng = np.random.default_rng(0)
    characters = rng.integers(97, 123, (5 * constants.MAX_STORIES, 42), np.uint8)
    characters[:, ::7] = 32
    noise = [QUAKE[-1]._replace(text=row.tobytes().decode(), title=None) for row in characters]
    replay = Replay(FEED + noise, refresh_every=1_000_000, max_words=1000)
    [breaking], [ended] = replay.get_events()[:1], replay.get_events("ended")[:1]
    assert (ended.story, ended.articles) == (breaking.story, 12)
    assert replay.stories[ended.story].articles == 12


MIXED = merge_by_time(
    generate_background(33), QUAKE, generate_event("ferry", 30.2, 9), generate_event("flood", 15, 7)
)
MIXED += [MIXED[610]._replace(id="copy")]


@settings(max_examples=8)
@given(st.lists(st.integers(0, len(MIXED)), max_size=4), st.booleans())
def test_batching_saving_and_refreshing_change_no_story(tmp_path_factory, split_points, refresh):
    reference, resumed = Replay(MIXED), Replay()
    path = tmp_path_factory.mktemp("stories") / "model"
    bounds = [0, *sorted(split_points), len(MIXED)]
    for start, stop in itertools.pairwise(bounds):
        resumed.learn_records(MIXED[start:stop], refresh)
        resumed.apply_update(resumed.model.assign_stories())
        storage.write_tree(path, "model", resumed.model.get_state())
        resumed.model = ModelPipeline.from_state(
            migrations.read_tree(path, "model", validate_model)
        )
    resumed.learn_records([])
    assert (resumed.story_ids, resumed.successors) == (reference.story_ids, reference.successors)
    announcements = [
        [(e.story, e.label, e.headlines) for e in replay.get_events()]
        for replay in (resumed, reference)
    ]
    assert announcements[0] == announcements[1]
    assert len(announcements[0]) == 3
    sizes = collections.Counter(map(resumed.resolve_story_id, resumed.story_ids))
    assert all(sizes[story.id] == story.articles for story in resumed.model.snapshot.stories)


def test_a_pickled_model_is_small_and_resumes_with_the_same_stories():
    reference, resumed = Replay(MIXED), Replay(MIXED[:605])
    pickled = pickle.dumps(resumed.model)
    assert len(pickled) < 20_000_000
    resumed.model = pickle.loads(pickled)
    resumed.learn_records(MIXED[605:])
    assert (resumed.story_ids, resumed.successors) == (reference.story_ids, reference.successors)


def test_a_label_shows_one_form_of_a_word():
    titles = ["Мира в Сирии не будет", "Сирия ждёт мира", "Сирию покинули войска ради мира"] * 2
    event_records = [
        article._replace(title=title, text=f"Сирия, Сирии, Сирию: мир и перемирие, день {n}")
        for n, (article, title) in enumerate(zip(QUAKE, titles, strict=False))
    ]
    [story] = Replay(generate_background(30) + event_records).model.snapshot.stories
    assert story.label.count("сири") == 1


def test_a_name_that_is_in_every_article_of_a_new_feed_soon_makes_no_story():
    records = [
        r._replace(title=f"Mayor Olsen {r.title[:20]}", text="") for r in generate_background(15)
    ]
    assert len(Replay(records).get_story_ids(records[150:])) > 140


def test_a_feed_of_one_event_is_one_story():
    records = generate_event("quake", 0, 40)
    assert len(Replay(records).get_story_ids(records)) == 1
