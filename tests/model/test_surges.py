import json

import numpy as np
import pytest

from nid_stream import Record, TopicModel
from nid_stream.compute.sparse import Documents
from nid_stream.topics.description.surges import SurgeExplainer
from nid_stream.topics.window import Window
from tests import feeds

BASELINE_SUBJECTS = ["bank", "goal", "vote"] * 3 + ["quake"]


def generate_quake_records(count, seed):
    """Return `count` shuffled records: half baseline, and half about one earthquake."""
    baseline_records = [
        Record(bag, "As usual") for bag in feeds.generate_bags(BASELINE_SUBJECTS, count // 2, seed)
    ]
    quake_records = [
        Record(bag | {"lisbon": 3, "tsunami": 1}, f"Lisbon shakes {seed}-{index}", id=str(index))
        for index, bag in enumerate(feeds.generate_bags(["quake"], count // 2, seed))
    ]
    records = baseline_records + quake_records
    return [records[index] for index in np.random.default_rng(seed).permutation(count)]


def learn_and_collect_surges(model, records):
    snapshots = [*model.learn_records(records), model.refresh()]
    events = [event for s in {s.version: s for s in snapshots}.values() for event in s.events]
    return [event for event in events if event.kind == "surging"]


def get_surging_ids(model):
    return [topic.id for topic in model.snapshot.topics if topic.surging]


@pytest.mark.parametrize("refresh_every", [20, 400])
def test_a_surge_reports_rising_words_and_stays_set_until_it_ends(refresh_every, tmp_path):
    model = TopicModel(4, half_life=3000)
    assert not learn_and_collect_surges(
        model, [Record(bag) for bag in feeds.generate_bags(BASELINE_SUBJECTS, 5500)]
    )
    quake = feeds.get_subject_topic_ids(model.snapshot)["quake"]
    model.configure(refresh_every=refresh_every)

    [surge] = learn_and_collect_surges(model, generate_quake_records(400, 1))
    assert (surge.topic, surge.rising[0], surge.initial) == (quake, "lisbon", False)
    assert "tsunami" in surge.rising
    assert [headline.title[:13] for headline in surge.headlines] == ["Lisbon shakes"] * 5
    assert json.loads(json.dumps(surge.to_dict()))["headlines"][0]["id"].isdecimal()
    model.save(tmp_path / "model")
    model = TopicModel.load(tmp_path / "model")
    assert get_surging_ids(model) == [quake]

    assert not learn_and_collect_surges(
        model, [Record(bag) for bag in feeds.generate_bags(BASELINE_SUBJECTS, 400, 2)]
    )
    assert get_surging_ids(model) == []
    assert not learn_and_collect_surges(
        model, [Record(bag) for bag in feeds.generate_bags(BASELINE_SUBJECTS, 1200, 3)]
    )
    surges = learn_and_collect_surges(model, generate_quake_records(200, 4))
    assert [event.topic for event in surges] == [quake]


def test_only_the_first_births_are_initial():
    model = TopicModel(3, refresh_every=1000)
    assert not model.refresh().events
    model.learn_many(feeds.generate_bags(["bank", "goal"], 300))
    assert {(e.kind, e.initial) for e in model.refresh().events} == {("born", True)}
    model.learn_many(feeds.generate_bags(["bank", "goal", "vote"], 600))
    later_events = model.refresh().events
    assert "born" in [event.kind for event in later_events]
    assert not any(event.initial for event in later_events)


def test_a_topic_that_is_born_in_the_block_of_its_surge_reports_it():
    baseline_records = [Record(bag) for bag in feeds.generate_bags(BASELINE_SUBJECTS, 1200)]
    model = TopicModel(4, refresh_every=2000)
    [surge] = learn_and_collect_surges(
        model, baseline_records[:900] + generate_quake_records(200, 1) + baseline_records[900:]
    )
    assert (surge.rising[0], surge.documents) == ("lisbon", 1000)
    assert get_surging_ids(model) == []


def test_an_explanation_does_not_depend_on_earlier_calls():
    rng, n_words = np.random.default_rng(0), 300
    words = np.concatenate([rng.choice(n_words, 5, replace=False) for _ in range(4000)])
    counts = rng.integers(1, 9, len(words)).astype(np.float32)
    documents = Documents(np.arange(0, len(words) + 1, 5), words.astype(np.int32), counts)
    window = Window.create_unfitted(documents, np.ones(len(documents)), 2)
    reused_explainer = SurgeExplainer(window, n_words)
    for start in (0, 300, 300, 1200, 2100, 2400, 3700, 600):
        rows = range(start, start + 300)
        actual = reused_explainer.explain_surge(rows, 0)
        expected = SurgeExplainer(window, n_words).explain_surge(rows, 0)
        assert len(actual[0]) == 12
        assert [array.tolist() for array in actual] == [array.tolist() for array in expected]
