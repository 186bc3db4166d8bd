"""Topic ids, events and descriptions."""

import numpy as np
import pytest

from nid_stream import Record, TopicModel
from tests import feeds

SUBJECTS = ["bank", "goal", "rain", "vote"]


def create_settled_model(n_topics, subjects=SUBJECTS, half_life=3000):
    model = TopicModel(n_topics, half_life)
    model.learn_many(feeds.generate_bags(subjects, 5500))
    model.refresh()
    return model


def learn_and_collect_events(model, documents):
    snapshots = [*model.learn_records([Record(bag) for bag in documents]), model.refresh()]
    return [event for snapshot in dict.fromkeys(snapshots) for event in snapshot.events]


def test_a_steady_feed_keeps_every_id_and_has_no_events():
    model = create_settled_model(6)
    ids = feeds.get_subject_topic_ids(model.snapshot)
    for seed in range(1, 9):
        assert learn_and_collect_events(model, feeds.generate_bags(SUBJECTS, 400, seed)) == []
    assert feeds.get_subject_topic_ids(model.snapshot) == ids


def test_a_new_subject_gets_a_new_topic_below_the_limit():
    model = create_settled_model(6)
    ids, next_id = feeds.get_subject_topic_ids(model.snapshot), model._pipeline.next_topic_id
    [event] = learn_and_collect_events(
        model, feeds.generate_bags([*SUBJECTS * 3, "quake"], 500, seed=1)
    )
    assert (event.kind, event.topic, event.words[0][:5]) == ("born", next_id, "quake")
    assert feeds.get_subject_topic_ids(model.snapshot) == {**ids, "quake": next_id}


def test_at_the_limit_a_new_subject_retires_the_inactive_topic():
    model = create_settled_model(4, half_life=1000)
    ids = feeds.get_subject_topic_ids(model.snapshot)
    model.learn_many(feeds.generate_bags(SUBJECTS[1:], 2000, seed=1))
    events = learn_and_collect_events(
        model, feeds.generate_bags([*SUBJECTS[1:], "quake"], 600, seed=2)
    )
    assert [(e.kind, e.words[0][:-2]) for e in events] == [("retired", "bank"), ("born", "quake")]
    assert events[0].topic == ids["bank"]
    assert events[1].topic > max(ids.values())


def test_a_topic_splits_on_a_second_subject_and_merges_at_a_lower_limit():
    def generate_overlapping_bags(subjects, count, seed):
        shared_bags = feeds.generate_bags(["sport"], count, seed + 50, length=40)
        return [
            {**bag, **extra} if next(iter(bag))[:-2] in ("goal", "puck") else bag
            for bag, extra in zip(
                feeds.generate_bags(subjects, count, seed), shared_bags, strict=True
            )
        ]

    model = TopicModel(5, half_life=3000)
    model.learn_many(generate_overlapping_bags(SUBJECTS, 5500, 0))
    sport = feeds.get_subject_topic_ids(model.refresh())["sport"]
    [split] = learn_and_collect_events(
        model, generate_overlapping_bags([*SUBJECTS, "puck"], 700, 1)
    )
    assert (split.kind, split.other) == ("split", sport)
    model.configure(n_topics=4)
    [merged] = model.refresh().events
    assert (merged.kind, {merged.topic, merged.other}) == ("merged", {sport, split.topic})


def test_a_surge_is_reported_once():
    subjects = [*SUBJECTS * 3, "quake"]
    model = create_settled_model(5, subjects)
    quake, events = feeds.get_subject_topic_ids(model.snapshot)["quake"], []
    for seed in range(1, 4):
        events += learn_and_collect_events(
            model, feeds.generate_bags([*subjects, *["quake"] * 6], 200, seed)
        )
    assert [(event.kind, event.topic) for event in events] == [("surging", quake)]
    topic = model.snapshot.topics[model.snapshot.topic_ids.index(quake)]
    assert topic.recent_share > 3 * topic.history[0].share


def test_the_number_of_topics_can_change_without_rereading():
    subjects = [f"s{letter}" for letter in "abcdefgh"]
    model = create_settled_model(4, subjects, half_life=None)
    model.configure(n_topics=12)
    model.refresh()
    model.learn_many(feeds.generate_bags(subjects, 600, seed=1))
    assert feeds.get_subject_topic_ids(model.refresh()).keys() == set(subjects)
    assert len(model.snapshot.topics) < 12
    model.configure(n_topics=3)
    assert len(model.refresh().topics) == 3


def test_names_and_hiding_survive_refreshes_and_restarts(tmp_path):
    model = create_settled_model(4)
    ids = feeds.get_subject_topic_ids(model.snapshot)
    model.name_topic(ids["bank"], "Money")
    model.hide_topic(ids["goal"])
    model.save(tmp_path / "model")
    model = TopicModel.load(tmp_path / "model")
    model.learn_many(feeds.generate_bags(SUBJECTS, 500, seed=1))
    topics = {topic.id: topic for topic in model.refresh().topics}
    assert topics[ids["bank"]].label == "Money"
    assert [topic_id for topic_id, topic in topics.items() if topic.hidden] == [ids["goal"]]


def test_a_topic_description_matches_its_subject():
    model = TopicModel(4)
    for index, text in enumerate(feeds.generate_texts(SUBJECTS, 900)):
        title, link = f"<b>{text[:13]}</b> {index}", f"https://example.org/{index}"
        model.learn_one(f"{text} common", 1.7e9 + index, id=index, title=title, link=link)
    snapshot = model.refresh()
    assert snapshot.shares.sum() == pytest.approx(1)
    for topic in snapshot.topics:
        subject = topic.words[0].word[:-2]
        assert topic.label.startswith(subject)
        assert "common" in [word.word for word in topic.words]
        assert all(word.word.startswith(subject) for word in topic.distinctive)
        assert topic.coherence > 0.3
        assert np.mean([point.share for point in topic.history]) == pytest.approx(0.25, abs=0.06)
        assert len(topic.headlines) == 5
        for headline in topic.headlines:
            assert headline.title.startswith(subject)
            assert headline.link == f"https://example.org/{headline.id}"


def test_the_first_refresh_is_automatic_after_300_documents():
    model = TopicModel(4)
    for bag in feeds.generate_bags(SUBJECTS, 300):
        assert model.snapshot is None
        model.learn_one(bag)
    assert {event.kind for event in model.snapshot.events} == {"born"}
    assert feeds.get_subject_topic_ids(model.snapshot).keys() == set(SUBJECTS)


def test_a_stop_word_added_later_leaves_the_topics():
    model = TopicModel(4)
    model.learn_many(feeds.generate_texts(SUBJECTS, 600))
    ids = feeds.get_subject_topic_ids(model.snapshot)
    model.configure(stop_words=["BankAA"])
    assert "bankaa" not in model.refresh().words
    assert feeds.get_subject_topic_ids(model.snapshot) == ids


def test_a_headline_with_damaged_characters_is_not_preferred():
    model = TopicModel(4)
    for index, text in enumerate(feeds.generate_texts(SUBJECTS, 300)):
        model.learn_one(text, title=f"{index}" + "\ufffd" * (index % 2))
    titles = [headline.title for topic in model.snapshot.topics for headline in topic.headlines]
    assert len(titles) == 20
    assert all(title.isdecimal() for title in titles)
