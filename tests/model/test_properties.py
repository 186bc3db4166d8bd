"""The result does not depend on batch boundaries, or on when the model is saved and loaded."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream import Record, Snapshot, TopicModel
from tests import feeds

SETTINGS = st.fixed_dictionaries(
    {
        "n_topics": st.sampled_from([2, 17, "auto"]),
        "half_life": st.sampled_from([None, 40, "1h"]),
        "max_words": st.sampled_from([60, 100_000]),
        "refresh_every": st.sampled_from([11, 70]),
        "refine": st.booleans(),
        "damping": st.booleans(),
    }
)
RECORD_COUNT = 150
SPLIT_POINTS = st.lists(st.integers(0, RECORD_COUNT), min_size=1, max_size=3).map(sorted)
STREAMS = st.tuples(
    st.integers(0, 1000), *map(st.sampled_from, [(0, 20, 600), (60, -60, 0), (0, 0.2, 1)])
)


def generate_records(seed, edge_case_count, step, undated_fraction):
    """Return texts and counts, with copies, empty documents, and missing or unordered times."""
    rng = np.random.default_rng(seed)
    documents = feeds.generate_texts(["bank", "goal", "vote"], RECORD_COUNT, seed)
    edge_cases = [
        "",
        "the of and",
        {},
        {"rainaa": 2.5, "bankaa": 1},
        documents[0],
        "Lisbon quake toll",
    ]
    for index in rng.integers(RECORD_COUNT, size=edge_case_count):
        documents[index] = edge_cases[rng.integers(len(edge_cases))]
    times = 1.7e9 + step * np.arange(RECORD_COUNT)
    times[rng.random(RECORD_COUNT) < undated_fraction] = np.nan
    return [Record(x, None, time) for x, time in zip(documents, times.tolist(), strict=True)]


def extract_results(snapshot):
    return snapshot.to_dict(), snapshot.words, snapshot.topic_word.tobytes()


def learn_in_one_batch(options, records):
    model = TopicModel(**options)
    model.learn_records(records)
    return extract_results(model.refresh())


@settings(max_examples=25)
@given(SETTINGS, STREAMS, SPLIT_POINTS)
def test_batching_changes_nothing(options, stream, split_points):
    records = generate_records(*stream)
    model = TopicModel(**options)
    for batch_index, (start, stop) in enumerate(
        itertools.pairwise([0, *split_points, RECORD_COUNT])
    ):
        batch = records[start:stop]
        if batch_index % 2:
            model.learn_many([record.text for record in batch], [record.time for record in batch])
        else:
            for count, record in enumerate(batch, start + 1):
                model.learn_one(record.text, record.time)
                assert model.documents["read"] == count
    assert extract_results(model.refresh()) == learn_in_one_batch(options, records)


@settings(max_examples=25)
@given(SETTINGS, STREAMS, SPLIT_POINTS)
def test_a_model_resumes_from_any_point(tmp_path_factory, options, stream, split_points):
    records = generate_records(*stream)
    model, path = TopicModel(**options), tmp_path_factory.getbasetemp() / "resumed"
    for start, stop in itertools.pairwise([0, *split_points, RECORD_COUNT]):
        model.learn_records(records[start:stop])
        model.save(path)
        model = TopicModel.load(path)
    snapshot = model.refresh()
    assert extract_results(snapshot) == learn_in_one_batch(options, records)

    snapshot.save(path)
    loaded = Snapshot.load(path)
    assert extract_results(loaded) == extract_results(snapshot)
    assert (
        loaded.transform_records(records).tolist() == snapshot.transform_records(records).tolist()
    )
