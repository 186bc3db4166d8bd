import math
import zipfile

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nid_stream import Archive, TopicModel
from nid_stream.cli import main
from nid_stream.persistence import storage
from nid_stream.snapshot.metadata import DocumentMetadata
from tests.commands import generate_articles, get_subject_words, write_lines


def test_a_tree_round_trips_through_a_standard_npz_file(tmp_path):
    arrays = {
        "large": np.arange(700_000.0),
        "strided": np.arange(12).reshape(3, 4).T[::2],
        "empty": np.zeros((0, 3), np.float32),
        "single": np.array(7),
        "records": np.ones(2, [("key", "i8"), ("tags", "u2", 3)]),
    }
    lists = {"words": ["süß", '"'], "halves": ["\ud83d"], "none": []}
    tree = {"arrays": arrays, "lists": {k: storage.LongList(v) for k, v in lists.items()}}
    storage.write_tree(tmp_path / "it", "tree", tree | {"big": 2**100, "never": -math.inf})
    _, loaded_tree = storage.read_versioned_tree(tmp_path / "it", "tree")
    assert (loaded_tree["lists"], loaded_tree["big"], loaded_tree["never"]) == (
        lists,
        2**100,
        -math.inf,
    )
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded_tree["arrays"][name], array, strict=True)
    with zipfile.ZipFile(tmp_path / "it") as file, np.load(tmp_path / "it") as loaded:
        assert file.testzip() is None
        assert loaded["0"].tolist() == arrays["large"].tolist()


@pytest.mark.parametrize("title", ["Whole", "Half \ud83d"])
def test_a_missing_metadata_time_round_trips(title, tmp_path):
    metadata = storage.LongList([DocumentMetadata(title, None, None, math.nan, 3)])
    storage.write_tree(tmp_path / "it", "tree", {"notes": metadata})
    (entry,) = map(
        DocumentMetadata.from_state,
        storage.read_versioned_tree(tmp_path / "it", "tree")[1]["notes"],
    )
    assert (entry.title, entry.serial, math.isnan(entry.time)) == (title, 3, True)


MARKERS = ["$array", "$list"]
KEYS = st.sampled_from([*MARKERS, "$$array", "$$list", "name"]) | st.text(max_size=3)
LEAVES = st.sampled_from(["0.npy", "0.json", "0.literal.json", "index.json", "\ud83d", None, 1])
TREES = st.recursive(
    LEAVES,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=2),
)


@given(TREES)
@example({"$array": "0.npy"})
@example([[{"$list": "0.json"}]])
@example({"$list": {"$list": "0.literal.json"}})
def test_no_key_collides_with_a_marker(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "markers.npz"
    tree = {
        "long": storage.LongList([value]),
        "value": value,
        "arrays": [{marker: np.arange(3)} for marker in MARKERS],
    }
    storage.write_tree(path, "tree", tree)
    np.testing.assert_equal(storage.read_versioned_tree(path, "tree")[1], tree)
    assert storage.read_versioned_tree(path, "tree", load_arrays=False)[1]["value"] == value


@pytest.mark.parametrize("marker", MARKERS)
def test_a_state_resumes_with_a_marker_as_every_name(marker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subject = f"{marker}={','.join(get_subject_words(0)[:3])}"
    assert not main(["watch", "state", marker, get_subject_words(0)[0]])
    for start in (0, 100):
        articles = [article | {"outlet": marker} for article in generate_articles(100, start)]
        write_lines(marker, articles, "a")
        assert not main(["run", marker, "--state", "state", "--subject", subject])
    model = TopicModel.load("state")
    assert (model.documents["read"], model.documents["learned"]) == (200, 200)
    assert marker in [topic.name for topic in model.snapshot.topics]
    assert {row["watch"] for row in Archive("state").event_rows(kind="matched")} == {marker}
