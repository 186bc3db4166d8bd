"""A model takes frames and dicts of articles by the same field names as files."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nid_stream import NidStreamError, Record, TopicModel
from nid_stream.sources import read_records


def learn_snapshot(learn):
    learn(model := TopicModel(4, half_life="10d"))
    return model.refresh().to_dict()


def test_every_form_of_articles_gives_the_topics_of_their_file(frame, tmp_path):
    frame.to_csv(tmp_path / "news.csv", index=False)
    expected = learn_snapshot(
        lambda model: model.learn_records(read_records([tmp_path / "news.csv"]))
    )
    assert expected["time"].startswith("2024-03")
    assert expected["topics"][0]["headlines"][0]["link"].startswith("https://")
    day_first = frame["published_at"].dt.strftime("%d/%m/%Y %H:%M:%S")
    for table in (
        frame,
        frame.convert_dtypes(),
        frame.set_index("published_at").rename_axis(None),
        frame.set_index("id"),
        frame.assign(published_at=day_first),
        pa.Table.from_pandas(frame),
    ):
        assert learn_snapshot(lambda model: model.learn_many(table)) == expected  # noqa: B023
    assert learn_snapshot(lambda model: model.learn_records(frame.to_dict("records"))) == expected
    assert learn_snapshot(lambda model: model.learn_records(frame.itertuples())) == expected
    undated_frame, times = frame.assign(published_at=0), frame["published_at"]
    assert learn_snapshot(lambda model: model.learn_many(undated_frame, times)) == expected


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_missing_cells_are_empty(missing):
    rows = [
        ["Ferry strike", missing, missing],
        [missing, "Harbour closed", "2024-03-01"],
        [missing] * 3,
    ]
    model = TopicModel()
    model.learn_many(pd.DataFrame(rows, columns=["title", "text", "date"], dtype=object))
    assert set(model.refresh().words) == {"ferry", "strike", "harbour", "closed"}
    model.learn_many(pd.DataFrame({"text": [missing], "date": [pd.Timestamp("2024-03-02")]}))
    assert model.documents["empty"] == 2


@pytest.mark.parametrize("dtype", [int, object, "Sparse[int]"])
def test_counts_of_the_words_text_and_title_are_still_counts(dtype):
    model = TopicModel()
    model.learn_many(pd.DataFrame({"text": [1, 0], "title": [2, 1]}).astype(dtype))
    assert set(model.refresh().words) == {"text", "title"}


def test_a_frame_of_articles_is_transformed_under_its_own_index(frame):
    model = TopicModel(4)
    model.learn_many(frame)
    snapshot, rows = model.refresh(), frame[7:10]
    shares = model.transform_many(rows)
    assert shares.index.tolist() == [7, 8, 9]
    records = map(Record, rows["body_text"], rows["Headline"], strict=False)
    assert shares.to_numpy().tolist() == snapshot.transform_records(list(records)).tolist()


def test_a_call_with_an_invalid_row_learns_nothing():
    model = TopicModel()
    with pytest.raises(NidStreamError, match="row 2: its text is a number"):
        model.learn_records([{"text": "Ferry strike"}, {"text": 7}])
    with pytest.raises(NidStreamError, match="fields are: colour"):
        model.learn_many(pd.DataFrame({"colour": ["red"]}))
    with pytest.raises(NidStreamError, match="learn_records"):
        model.learn_many([{"text": "Ferry strike"}])
    with pytest.raises(NidStreamError, match="not one dict"):
        model.learn_records({"text": "Ferry strike"})
    assert model.documents["read"] == 0
