import pickle

import fsspec
import pytest

from nid_stream.errors import NidStreamError
from nid_stream.sources.files.shards import ShardReader, merge_shard_positions, plan_shards

from .helpers import ENCODERS, append_bytes, encode_csv, encode_jsonl, generate_records, read_to_end


def read_shards(shards):
    readers = [ShardReader(pickle.loads(pickle.dumps(shard))) for shard in shards]
    items = [item for reader in readers for batch in reader for item in batch]
    return items, merge_shard_positions(reader.positions for reader in readers)


@pytest.mark.parametrize("shard_count", [1, 4, 13])
@pytest.mark.parametrize("name", ["news.jsonl", "news.csv", "news.tsv", "news.parquet"])
def test_the_shards_of_one_file_cover_it_exactly(tmp_path, name, shard_count):
    records, path = generate_records(4000), tmp_path / name
    path.write_bytes(ENCODERS[name](records))
    shards = plan_shards([path], count=shard_count)
    assert len(shards) == shard_count
    assert max(shard.size for shard in shards) < 1.3 * path.stat().st_size / shard_count
    items, position = read_shards(shards)
    assert items == records
    assert read_to_end(path, position=position)[0] == []


def test_a_csv_file_is_not_split_inside_a_cell_that_looks_like_rows(tmp_path):
    records = [record._replace(text="a,b,c,d,e\n" * 30 + "end") for record in generate_records(900)]
    (tmp_path / "a.csv").write_bytes(encode_csv(records))
    shards = plan_shards([tmp_path], count=7)
    assert len(shards) == 7
    assert read_shards(shards)[0] == records


def test_uci_counts_are_split_between_documents(tmp_path):
    triples = "".join(f"{n // 3 + 1} {n % 3 + 1} 2\n" for n in range(900))
    (tmp_path / "docword.a.txt").write_text(f"300\n3\n900\n{triples}")
    (tmp_path / "vocab.a.txt").write_text("bank\nrate\nstorm\n")
    shards = plan_shards([tmp_path], count=7)
    assert len(shards) == 7
    assert read_shards(shards)[0] == read_to_end(tmp_path)[0]
    (tmp_path / "docword.a.txt").write_text(f"300\n3\n901\n{triples}")
    for shard_count in (1, 7):
        with pytest.raises(NidStreamError, match="900 of the 901 counts"):
            read_shards(plan_shards([tmp_path], count=shard_count))


def test_a_run_resumes_from_the_shards_of_a_mixed_format_directory(tmp_path, monkeypatch):
    for name, encode in ENCODERS.items():
        (tmp_path / name).write_bytes(encode(generate_records(600 if name == "news.jsonl" else 12)))
    expected_items, _ = read_to_end(tmp_path)
    monkeypatch.chdir(tmp_path)
    shards = plan_shards(["."], count=5)
    monkeypatch.chdir("/")
    append_bytes(tmp_path / "news.jsonl", encode_jsonl(generate_records(2, first_index=900)))
    items, position = read_shards(shards)
    assert items == expected_items
    assert read_to_end(tmp_path, position=position)[0] == generate_records(2, first_index=900)


def test_shards_in_remote_storage(tmp_path):
    address = f"memory://{tmp_path.name}/a.jsonl"
    fsspec.filesystem("memory").pipe(address, encode_jsonl(generate_records(8000)))
    items, position = read_shards(plan_shards([address], count=3))
    assert items == generate_records(8000)
    assert read_to_end(address, position=position)[0] == []


def test_a_file_that_changed_since_the_plan_is_an_error(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(encode_jsonl(generate_records(100)))
    shards = plan_shards([tmp_path], count=2)
    (tmp_path / "a.jsonl").write_bytes(encode_jsonl(generate_records(200, seed=1)))
    with pytest.raises(NidStreamError, match="changed"):
        read_shards(shards)
