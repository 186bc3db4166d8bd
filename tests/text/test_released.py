"""Compatibility with released models of Chinese, Japanese, Korean, Turkish, Arabic and Hindi.

The archive has a model and a snapshot of synthetic texts, and the release's results for others.
"""

import json
import tarfile
from pathlib import Path

import pytest

from nid_stream import Snapshot, TopicModel

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"


def extract_member(archive, name, directory):
    with tarfile.open(RELEASED_DIRECTORY / archive) as tar:
        (directory / name).write_bytes(tar.extractfile(name).read())
    return directory / name


@pytest.fixture
def extract_released_file(tmp_path):
    return lambda name: extract_member("format2_scripts.tar.xz", name, tmp_path)


def test_a_released_snapshot_reproduces_its_results(extract_released_file, tmp_path):
    snapshot = Snapshot.load(extract_released_file("snapshot"))
    snapshot.save(tmp_path / "again")
    shares_by_text = json.loads(extract_released_file("answers.json").read_text("utf-8"))
    for text, expected_shares in shares_by_text.items():
        for instance in (snapshot, Snapshot.load(tmp_path / "again")):
            shares = list(instance.transform_one(text).values())
            assert shares == pytest.approx(expected_shares, abs=0.01)


def test_a_released_model_retains_its_tokenization(extract_released_file, tmp_path):
    TopicModel.load(extract_released_file("model")).save(tmp_path / "again")
    model = TopicModel.load(tmp_path / "again")
    before = model.snapshot
    model.learn_many(list(json.loads(extract_released_file("answers.json").read_text("utf-8"))))
    after = model.refresh()
    assert after.n_documents > before.n_documents
    assert {"気象", "정부는", "türkiye'nin", "الأسعار", "उन्होंने"} <= set(before.words)
    assert (after.words, after.topic_ids) == (before.words, before.topic_ids)


def test_a_released_english_model_migrates_to_the_current_edition(tmp_path):
    model = TopicModel.load(extract_member("format2.tar.xz", "model", tmp_path))
    model.learn_many(["気象庁の説明", "Ferries wait. Ann Lee/Getty Images"])
    words = set(model.refresh().words)
    assert "気象庁" in words and "ferries" in words and "getty" not in words
