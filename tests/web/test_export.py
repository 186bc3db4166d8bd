import csv
import io
import random
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from nid_stream import TopicModel
from nid_stream.cli import main
from nid_stream.config.run import SavedOptions
from nid_stream.state.export import Table, write_csv
from nid_stream.state.writer import SnapshotWriter

TABLES = ["events", "headlines", "history", "topics", "words"]


def run_export(state_directory, output_directory, *options):
    return main(["export", str(state_directory), "-o", str(output_directory), *options])


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_has_each_topics_top_words_in_order(trained_state, tmp_path):
    state_directory, model = trained_state
    snapshot = model.snapshot
    assert run_export(state_directory, tmp_path, "--words", "7") == 0
    assert {path.stem for path in tmp_path.glob("*.csv")} >= set(TABLES)
    topics = read_csv(tmp_path / "topics.csv")
    assert [int(row["topic"]) for row in topics] == list(snapshot.topic_ids)
    words = read_csv(tmp_path / "words.csv")
    for topic, weights in zip(snapshot.topic_ids, snapshot.topic_word, strict=True):
        rows = [row for row in words if row["topic"] == str(topic)]
        top_slots = np.argsort(-weights, kind="stable")[:7]
        assert [row["word"] for row in rows] == [snapshot.words[slot] for slot in top_slots]
        assert [float(row["weight"]) for row in rows] == pytest.approx(weights[top_slots])


def test_parquet_has_the_same_rows_with_types_and_unescaped_text(trained_state, tmp_path):
    assert run_export(trained_state[0], tmp_path) == 0
    assert run_export(trained_state[0], tmp_path, "--format", "parquet") == 0
    tables = {name: pq.read_table(tmp_path / f"{name}.parquet") for name in TABLES}
    for name, table in tables.items():
        rows = read_csv(tmp_path / f"{name}.csv")
        assert table["topic"].to_pylist() == [int(row["topic"]) for row in rows] != []
    assert tables["history"]["time"][0].as_py().year == 2024
    title = tables["headlines"]["title"][0].as_py()
    assert title.startswith("=1+1 é")
    assert read_csv(tmp_path / "headlines.csv")[0]["title"] == "'" + title


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_text_becomes_a_formula_whatever_the_spreadsheets_delimiter(tmp_path, delimiter):
    rng = random.Random(0)
    texts = ["".join(rng.choices('=+-@;,"\t\r\n a', k=rng.randint(1, 14))) for _ in range(3000)]
    write_csv(Table(("number", "text"), [(1, text) for text in texts]), tmp_path / "table.csv")
    csv_text = (tmp_path / "table.csv").read_bytes().decode("utf-8-sig")
    rows = csv.reader(io.StringIO(csv_text, newline=""), delimiter=delimiter)
    assert [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))] == []
    assert [row["text"].replace("'", "") for row in read_csv(tmp_path / "table.csv")] == texts


def test_negative_numbers_stay_numbers(tmp_path):
    write_csv(Table(("coherence",), [(-0.25,)]), tmp_path / "table.csv")
    assert read_csv(tmp_path / "table.csv") == [{"coherence": "-0.25"}]


def test_pyldavis_arrays_are_distributions_in_topic_id_order(trained_state, tmp_path):
    state_directory, model = trained_state
    assert run_export(state_directory, tmp_path, "--format", "pyldavis") == 0
    arrays = dict(np.load(tmp_path / "pyldavis.npz"))
    weights = arrays["topic_term_dists"]
    assert list(arrays["topic_ids"]) == list(model.snapshot.topic_ids)
    assert not arrays["sort_topics"]
    assert weights.shape[1] == len(arrays["vocab"]) == len(arrays["term_frequency"])
    assert weights.min() > 0
    assert weights.sum(axis=1) == pytest.approx(1)
    assert arrays["doc_topic_dists"][0] == pytest.approx(model.snapshot.shares, abs=1e-5)
    top_words = [topic["words"][0]["word"] for topic in model.snapshot.to_dict()["topics"]]
    assert list(arrays["vocab"][weights.argmax(axis=1)]) == top_words


def test_a_state_without_topics_gives_empty_tables(tmp_path, capsys):
    writer = SnapshotWriter(tmp_path)
    model = TopicModel()
    model.learn_one("too little")
    writer.store_snapshot(model.refresh())
    writer.announce_versions(max_snapshots=100, options=SavedOptions())
    assert run_export(tmp_path, tmp_path / "out", "--format", "parquet") == 0
    words = pq.read_table(tmp_path / "out" / "words.parquet")
    assert (len(words), words.schema.types) == (0, ["int64", "int64", "string", "double"])
    assert run_export(tmp_path, tmp_path / "out", "--format", "pyldavis") == 1
    assert "at least two topics" in capsys.readouterr().err


def test_parquet_without_pyarrow_names_the_extra(trained_state, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert run_export(trained_state[0], tmp_path, "--format", "parquet") == 1
    assert "nid-stream[parquet]" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["export", "report"])
@pytest.mark.parametrize("latest_json", [None, '{"version"'])
def test_a_missing_or_damaged_snapshot_gets_a_one_line_error(
    tmp_path, capsys, command, latest_json
):
    if latest_json:
        (tmp_path / "latest.json").write_text(latest_json)
    assert main([command, str(tmp_path), "-o", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert tmp_path.name in line
    assert not (tmp_path / "out").exists()
