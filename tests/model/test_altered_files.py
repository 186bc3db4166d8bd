"""A modified file with valid checksums is either rejected or safe to use."""

import contextlib
import io
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nid_stream
from nid_stream import NidStreamError, Snapshot, TopicModel
from nid_stream.errors import DamagedFileError
from nid_stream.model.validation import validate_model
from nid_stream.persistence import checkpoints, storage
from nid_stream.persistence.validation import StateNode
from nid_stream.snapshot.validation import validate_snapshot
from tests import feeds

TEXTS = [
    f"It was the {text}. Sign up for our letter"
    for text in feeds.generate_texts(["bank", "goal"], 330)
]
TEXTS += [
    f"Lisbon Tagus Belem quake tsunami rescue {feeds.make_word('more', n)}" for n in range(20)
]
TEXTS += feeds.generate_texts(["rain", "bank"], 70, seed=1)
TIMES = 1.7e9 + 60.0 * np.arange(len(TEXTS))


@pytest.fixture(scope="module")
def saved_directory(tmp_path_factory):
    """Save a model that uses every feature and has an open block, and its snapshot."""
    directory = tmp_path_factory.mktemp("saved")
    subjects = {"Sport": ["goalaa"]}
    model = TopicModel(3, half_life=500, max_words=130, refresh_every=150, subjects=subjects)
    model.learn_many(TEXTS[:200], TIMES[:200])
    model.name_topic(model.snapshot.topic_ids[0], "Named")
    model.learn_many(TEXTS[200:350], TIMES[200:350])
    model.learn_one({"counted": 2, "words": 1})
    model.save(directory / "model")
    model.snapshot.save(directory / "snapshot")
    return directory


def iter_leaves(node, path=()):
    """Yield the path, parent and key of each array, and of each integer in a dict."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, np.ndarray) or (type(value) is int and isinstance(node, dict)):
            yield (*path, key), node, key
        elif isinstance(value, dict | list):
            yield from iter_leaves(value, (*path, key))


def find_arrays(tree):
    return [leaf for leaf in iter_leaves(tree) if isinstance(leaf[1][leaf[2]], np.ndarray)]


def validate_tree(kind, tree):
    """Return the paths of the arrays that were validated."""
    root = StateNode(tree)
    {"model": validate_model, "snapshot": validate_snapshot}[kind](root)
    return root.checked_paths


def is_accepted(kind, tree):
    with contextlib.suppress(DamagedFileError), storage.translate_load_errors("it", kind):
        return bool(validate_tree(kind, tree))
    return False


def mutate_value(value, rng):
    """Return a copy of an integer or array with one change that could mislead a kernel."""
    if type(value) is int:
        return int(rng.choice([-1, 0, value + 1, 2**31, 2**62]))
    if not value.size:
        return np.ones([size + 1 for size in value.shape], value.dtype)
    if rng.random() < 0.3:
        axis = rng.integers(value.ndim)
        return np.take(value, range(value.shape[axis] + rng.choice([-1, 1])), axis, mode="wrap")
    if value.dtype.kind == "f":
        invalid_values = [np.nan, np.inf, -1.0, 0.0, 1e30]
    elif value.dtype.kind == "b":
        invalid_values = [False, True]
    else:
        limits = np.iinfo(value.dtype)
        invalid_values = [limits.min, limits.max, -1, 0, int(value.max()) + 1, int(value.flat[0])]
        invalid_values = [
            candidate for candidate in invalid_values if limits.min <= candidate <= limits.max
        ]
    mutated_array = value.copy()
    index = rng.integers(value.size) if rng.random() < 0.5 else slice(None)
    mutated_array.reshape(-1)[index] = invalid_values[rng.integers(len(invalid_values))]
    return mutated_array


def load_and_use(kind, path):
    """Load and use the file. Arithmetic errors are allowed, but `IndexError` is not."""
    with contextlib.suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
        if kind == "snapshot":
            Snapshot.load(path).transform_many(TEXTS[325:355])
        else:
            model = TopicModel.load(path)
            model.learn_many(TEXTS[320:], TIMES[320:] + 9000)
            model.refresh()
            model.transform_many(TEXTS[325:355])


@pytest.mark.parametrize("kind", ["model", "snapshot"])
def test_every_array_has_a_dtype_and_shape_check(kind, saved_directory):
    _, tree = storage.read_versioned_tree(saved_directory / kind, kind)
    assert {path for path, *_ in find_arrays(tree)} == validate_tree(kind, tree)
    for path, parent, key in find_arrays(tree):
        array = parent[key]
        invalid_values = [np.zeros_like(array, np.float16), array[None], array.tolist(), None]
        for parent[key] in invalid_values:
            assert not is_accepted(kind, tree), path
        parent[key] = array


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["model", "snapshot"])
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32))
def test_an_accepted_mutation_causes_no_out_of_bounds_access(kind, seed, saved_directory):
    """Mutate every array and count, and keep some of the mutations that pass validation."""
    rng = np.random.default_rng(seed)
    _, tree = storage.read_versioned_tree(saved_directory / kind, kind)
    for _, parent, key in list(iter_leaves(tree)):
        original_value, parent[key] = parent[key], mutate_value(parent[key], rng)
        if rng.random() < 0.6 or not is_accepted(kind, tree):
            parent[key] = original_value
    storage.write_tree(saved_directory / "altered", kind, tree)
    load_and_use(kind, saved_directory / "altered")


def test_fortran_order_arrays_load_in_c_order(saved_directory, tmp_path):
    _, tree = storage.read_versioned_tree(saved_directory / "snapshot", "snapshot")
    storage.write_tree(
        tmp_path / "it", "snapshot", tree | {"counts": np.asfortranarray(tree["counts"])}
    )
    shares = (
        Snapshot.load(p).transform_one(TEXTS[0])
        for p in (saved_directory / "snapshot", tmp_path / "it")
    )
    assert next(shares) == next(shares) != {}


def test_an_index_out_of_range_is_named(saved_directory, tmp_path):
    _, tree = storage.read_versioned_tree(saved_directory / "model", "model")
    tree["intake"]["documents"][1][0] = len(tree["encoder"]["words"])
    storage.write_tree(tmp_path / "model", "model", tree)
    with pytest.raises(NidStreamError, match=r"intake\.documents\.1 has a value out of range"):
        TopicModel.load(tmp_path / "model")


def test_a_merge_cycle_is_rejected(saved_directory):
    _, tree = storage.read_versioned_tree(saved_directory / "model", "model")
    stories = tree["stories"]["tables"]["stories"]
    stories["successor"][:2] = stories["id"][1::-1]
    stories["successor_place"][:2] = stories["rows"][1::-1]
    with pytest.raises(ValueError, match="cycle"):
        validate_tree("model", tree)


def test_a_missing_key_is_rejected(saved_directory, tmp_path):
    _, tree = storage.read_versioned_tree(saved_directory / "model", "model")
    for name in tree:
        storage.write_tree(
            tmp_path / "model", "model", {k: v for k, v in tree.items() if k != name}
        )
        with pytest.raises(DamagedFileError):
            TopicModel.load(tmp_path / "model")


@pytest.mark.parametrize("error_text", ["claims", "expands"])
def test_a_small_file_cannot_cause_a_large_allocation(error_text, tmp_path):
    header = io.BytesIO()
    shape = (2**55,) if error_text == "claims" else (10**7,)
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(tmp_path / "model", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("index.json", '{"format": 3, "kind": "model", "tree": {"$array": "0.npy"}}')
        file.writestr("0.npy", header.getvalue() + bytes(10**7 * (error_text == "expands")))
    with pytest.raises(DamagedFileError, match=error_text):
        TopicModel.load(tmp_path / "model")


def test_an_invalid_checkpoint_falls_back_to_the_previous_one(tmp_path):
    for count in (100, 200):
        nid_stream.learn(TEXTS[:count], tmp_path, n_topics=2)
    *_, newest = sorted((tmp_path / checkpoints.CHECKPOINTS_DIRECTORY).iterdir())
    _, tree = storage.read_versioned_tree(newest, "checkpoint")
    tree["state"]["model"]["engine"]["learner"]["window"][1][:] = 2**30
    storage.write_tree(newest, "checkpoint", tree)
    assert TopicModel.load(tmp_path).documents["read"] == 100
    assert newest.exists()
    assert nid_stream.learn(TEXTS[:200], tmp_path).snapshot.documents["read"] == 200
    shutil.rmtree(tmp_path / checkpoints.CHECKPOINTS_DIRECTORY)
    with pytest.raises(NidStreamError, match="no checkpoint"):
        TopicModel.load(tmp_path)
