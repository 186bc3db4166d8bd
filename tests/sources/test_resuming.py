import csv
import gzip
import json
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream.errors import NidStreamError
from nid_stream.persistence import migrations
from nid_stream.sources import open_sources, read_records
from nid_stream.sources.files import positions

from .helpers import (
    ENCODERS,
    append_bytes,
    build_tar,
    build_zip,
    encode_csv,
    encode_jsonl,
    generate_records,
    read_to_end,
    to_rows,
)


def read_with_crashes(path, rng, max_batch_size=20, position=None):
    """Read `path` with random polls, `unread` calls and restarts from the saved position."""
    items = []
    while True:
        with open_sources([path])[0] as source:
            source.seek(json.loads(json.dumps(position)))
            for _ in range(rng.randint(1, 3)):
                batch = source.poll(rng.randint(1, max_batch_size))
                source.get_position()
                retained_count = rng.choice([len(batch), rng.randint(0, len(batch))])
                source.unread(len(batch) - retained_count)
                items += batch[:retained_count]
            position = source.get_position()
            if source.is_finished:
                return items


@pytest.mark.parametrize("name", ENCODERS)
def test_reading_resumes_after_any_batch(tmp_path, name):
    (tmp_path / name).write_bytes(ENCODERS[name](generate_records(70)))
    assert read_with_crashes(tmp_path / name, random.Random(name)) == generate_records(70)


@pytest.mark.parametrize("seed", range(4))
def test_resuming_in_a_directory_of_edge_case_files(tmp_path, small_reads, seed):
    (tmp_path / "a.jsonl").write_bytes(
        b"\xef\xbb\xbf" + encode_jsonl(generate_records(9)) + b'\r\n{\r{"text": "z"}'
    )
    (tmp_path / "b.csv").write_bytes(
        encode_csv(generate_records(9))
        + b'"open,1\n'
        + encode_csv(generate_records(4), header=False)
    )
    (tmp_path / "docword.c.txt").write_text(
        "9\n2\n18\n" + "".join(f"{n} 1 2\n{n} 2 1\n" for n in range(9))
    )
    (tmp_path / "vocab.c.txt").write_text("bank\nrate\n")
    for index in range(12):
        (tmp_path / f"text{index}.txt").write_text("Story" + " again" * (index % 4))
    expected_items, _ = read_to_end(tmp_path)
    assert len(expected_items) == 11 + 14 + 9 + 12
    assert read_with_crashes(tmp_path, random.Random(seed), max_batch_size=6) == expected_items


def test_resuming_in_a_file_too_large_to_checksum_whole(tmp_path):
    records = generate_records(12_000)
    (tmp_path / "a.csv").write_bytes(encode_csv(records))
    assert read_with_crashes(tmp_path / "a.csv", random.Random(0), max_batch_size=3000) == records


@pytest.mark.parametrize("name", ENCODERS)
def test_a_renamed_file_is_not_read_again_but_an_overwritten_one_is(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(ENCODERS[name](generate_records(20)))
    _, position = read_to_end(path)
    path.touch()
    assert read_to_end(path, position=position) == ([], position)
    path = path.rename(tmp_path / f"old-{name}")
    assert read_to_end(path, position=position) == ([], position)
    path.write_bytes(ENCODERS[name](generate_records(30, seed=1)))
    assert read_to_end(path, position=position)[0] == generate_records(30, seed=1)


@pytest.mark.parametrize("count", [1000, 12_000])
@pytest.mark.parametrize("name", ["news.jsonl", "array.json"])
def test_a_same_length_edit_is_detected_and_a_touch_is_ignored(tmp_path, name, count):
    path, position = tmp_path / name, None
    for size in (count - 100, count):
        path.write_bytes(ENCODERS[name](generate_records(size)))
        _, position = read_to_end(path, position=position)
    os.utime(path, (1, 1))
    items, position = read_to_end(path, position=position)
    assert items == []
    assert read_to_end(path, position=position) == ([], position)
    path.write_bytes(path.read_bytes().replace(b'Headline 500"', b'Deadline 500"'))
    items, position = read_to_end(path, position=position)
    assert (len(items), items[500].title) == (count, "Deadline 500")
    path.touch()
    assert read_to_end(path, position=position)[0] == []


@pytest.mark.parametrize("field_count", [9, 12])
def test_a_position_in_an_earlier_format_resumes(tmp_path, field_count):
    path = tmp_path / "a.jsonl"
    path.write_bytes(encode_jsonl(generate_records(8000)))
    position = [row[:field_count] for row in read_to_end(path)[1]]
    migrations._migrate_positions({"positions": {"files": position}, "guards": {}})
    assert read_to_end(path, position=position)[0] == []
    append_bytes(path, encode_jsonl(generate_records(2, first_index=8000)))
    assert read_to_end(path, position=position)[0] == generate_records(2, first_index=8000)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.jsonl", lambda old_records, new_records: encode_jsonl(old_records + new_records)),
        (
            "b.jsonl",
            lambda old_records, new_records: encode_jsonl(old_records + new_records).rstrip(),
        ),
        ("a.csv", lambda old_records, new_records: encode_csv(old_records + new_records).rstrip()),
        (
            "a.json",
            lambda old_records, new_records: json.dumps(
                to_rows(old_records + new_records), indent=1
            ).encode(),
        ),
        (
            "a.gz",
            lambda old_records, new_records: b"".join(
                gzip.compress(encode_jsonl(records), mtime=0)
                for records in (old_records, new_records)
                if records
            ),
        ),
    ],
)
def test_only_what_was_appended_is_read(tmp_path, name, encode):
    path = tmp_path / name
    old_records, new_records = generate_records(5), generate_records(3, first_index=5)
    path.write_bytes(encode(old_records, []))
    _, position = read_to_end(path)
    path.write_bytes(encode(old_records, new_records))
    assert read_to_end(path, position=position)[0] == new_records


@pytest.mark.parametrize("name", ENCODERS)
def test_an_export_with_appended_rows_yields_only_those(tmp_path, name):
    path, records, position, read_count = tmp_path / name, generate_records(60), None, 0
    for count in (20, 20, 41, 60):
        path.write_bytes(ENCODERS[name](records[:count]))
        items, position = read_to_end(path, position=position)
        assert items == records[read_count:count]
        read_count = count


@pytest.mark.parametrize("name", ["news.jsonl.gz", "news.parquet", "news.xlsx", "reply.json"])
def test_an_export_with_a_changed_or_deleted_row_is_read_in_full(tmp_path, name):
    path, records, position = tmp_path / name, generate_records(30), None
    edited_records = [*records[:9], records[9]._replace(title="Deadline 9"), *records[10:]]
    for export in (records[:20], edited_records, edited_records[:25]):
        path.write_bytes(ENCODERS[name](export))
        items, position = read_to_end(path, position=position)
        assert items == export


@settings(max_examples=60)
@given(st.sampled_from(sorted(ENCODERS)), st.integers(1, 30), st.integers(0, 10))
def test_a_file_resumes_after_any_record_even_if_it_has_grown(
    tmp_path_factory, name, stop_index, appended_count
):
    path, records = tmp_path_factory.mktemp("resume") / name, generate_records(30 + appended_count)
    path.write_bytes(ENCODERS[name](records[:30]))
    with open_sources([path])[0] as source:
        items = []
        while len(items) < stop_index:
            items += source.poll(stop_index - len(items))
        position = source.get_position()
    path.write_bytes(ENCODERS[name](records))
    assert items + read_to_end(path, position=position)[0] == records


def encode_quoted_csv(records):
    return encode_csv(records, quoting=csv.QUOTE_ALL)


@settings(max_examples=200)
@given(
    st.sampled_from(
        [("a.jsonl", encode_jsonl), ("a.csv", encode_csv), ("b.csv", encode_quoted_csv)]
    ),
    st.data(),
)
def test_a_partial_record_is_read_when_complete(tmp_path_factory, file_format, data):
    (name, encode), records = file_format, generate_records(8)
    path, full_data = tmp_path_factory.mktemp("half") / name, encode(records)
    split_offset = data.draw(st.integers(len(encode(records[:3])), len(full_data)))
    path.write_bytes(full_data[:split_offset])
    first_items, position = read_to_end(path)
    append_bytes(path, full_data[split_offset:])
    second_items = read_to_end(path, position=position)[0]
    if second_items and first_items[-1].id == second_items[0].id:
        # A row truncated in its last cell is indistinguishable from an unterminated complete row.
        assert name != "a.jsonl"
        assert first_items.pop()[:5] == second_items[0][:5]
    assert first_items + second_items == records


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_a_log_line_truncated_in_its_last_cell_is_read_once(tmp_path, name):
    path, items, position = tmp_path / name, [], None
    header, start = (b"id,text\n", b"1,") if name == "a.csv" else (b"", b"")
    for chunk in header + start + b"One\n", start + b"Two and", b" a", b" half\n" + start + b"Th":
        append_bytes(path, chunk)
        new_records, position = read_to_end(path, position=position)
        items += new_records
    assert [item.text for item in items] == ["One", "Two and a half"]


def test_the_last_line_is_read_if_the_writer_omits_final_line_breaks(tmp_path):
    path, items, position = tmp_path / "a.csv", [], None
    for chunk in b"id,text\n1,One", b"\n2,Two", b"\r\n3,Three":
        append_bytes(path, chunk)
        new_records, position = read_to_end(path, position=position)
        items += new_records
    assert [item.text for item in items] == ["One", "Two", "Three"]


def test_a_partial_utf_16_row_is_read_when_complete(tmp_path):
    path, records = tmp_path / "a.csv", generate_records(3)
    full_data = encode_quoted_csv(records).decode().encode("utf-16")
    split_offset = len(encode_quoted_csv(records[:2]).decode().encode("utf-16")) + 10
    path.write_bytes(full_data[:split_offset])
    first_items, position = read_to_end(path)
    append_bytes(path, full_data[split_offset:])
    assert first_items + read_to_end(path, position=position)[0] == records


def test_the_location_of_a_deferred_partial_record_is_reported(read_file_items, caplog):
    assert len(read_file_items("a.jsonl", encode_jsonl(generate_records(3))[:-20])) == 2
    assert "a.jsonl, line 3: the file ends in the middle of this record" in caplog.text
    with pytest.raises(NidStreamError, match=r"a\.csv, line 2: the file ends in the middle"):
        read_file_items("a.csv", 'title,text\nRates,"They rose, and\n')


@pytest.mark.parametrize("pack", [build_tar, build_zip])
def test_an_invalid_member_blocks_no_other_and_is_read_with_corrected_options(tmp_path, pack):
    members = {"a.csv": b"text\nOne\n", "b.csv": b"text\ncaf\xe9\n", "c.csv": b"text\nThree\n"}
    path, items = tmp_path / "news", []
    path.write_bytes(pack(members))
    with open_sources([path])[0] as source:
        with pytest.raises(NidStreamError, match=r"news/b\.csv.*--encoding"):
            while True:
                items += source.poll(10)
        position = source.get_position()
    assert [item.text for item in items] == ["One", "Three"]
    items, _ = read_to_end(path, position=position, encoding="cp1252")
    assert "café" in [item.text for item in items]


@pytest.mark.parametrize("oldest_exists", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ("a.jsonl.4", "a.jsonl.3", "a.jsonl.2", "a.jsonl.1"),
        ("a.jsonl.4.gz", "a.jsonl.3.gz", "a.jsonl.2.gz", "a.jsonl.1"),
        ("a.jsonl-20240309", "a.jsonl-20240310", "a.jsonl-20240311", "a.jsonl-20240312"),
    ],
)
def test_every_unread_generation_is_read_in_order(tmp_path, names, oldest_exists):
    def write_generation(name, records, day):
        data = encode_jsonl(records)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        os.utime(tmp_path / name, (86400 * day, 86400 * day))

    path, records = tmp_path / "a.jsonl", generate_records(25)
    write_generation("a.jsonl", records[5:8], 2)
    _, position = read_to_end(path)
    for day, name in enumerate([*names, "a.jsonl"]):
        write_generation(name, records[5 * day : 5 * day + 5], day + 1)
    for unrelated_name in ("a_sport.jsonl", "a-2023.jsonl"):
        write_generation(unrelated_name, generate_records(2, first_index=100), 4)
    if not oldest_exists:
        (tmp_path / names[1]).unlink()
    items = read_with_crashes(path, random.Random(0), max_batch_size=3, position=position)
    assert items == records[8 if oldest_exists else 10 :]


@pytest.mark.parametrize("names", [("a.jsonl.2.gz", "a.jsonl.1"), ("a-0309.jsonl", "a-0310.jsonl")])
def test_generations_moved_to_a_subdirectory_are_read(tmp_path, names):
    path, records = tmp_path / "a.jsonl", generate_records(12)
    path.write_bytes(encode_jsonl(records[:3]))
    _, position = read_to_end(path)
    for directory in "old", "other":
        (tmp_path / directory).mkdir()
    for name, data in zip(names, map(encode_jsonl, (records[:6], records[6:9])), strict=True):
        (tmp_path / "old" / name).write_bytes(gzip.compress(data) if ".gz" in name else data)
    (tmp_path / "other" / names[1]).write_bytes(encode_jsonl(generate_records(2, first_index=100)))
    path.write_bytes(encode_jsonl(records[9:]))
    items, position = read_to_end(path, position=position)
    assert items == records[3:]
    assert read_to_end(path, position=position)[0] == []


def test_the_generations_of_a_file_that_a_glob_matches_are_read(tmp_path):
    path, records = tmp_path / "a.jsonl", generate_records(12)
    path.write_bytes(encode_jsonl(records[:3]))
    _, position = read_to_end(tmp_path / "*.jsonl")
    append_bytes(path, encode_jsonl(records[3:6]))
    for name, start_index in (("a.jsonl.2", 6), ("a.jsonl.1", 9)):
        path.rename(tmp_path / name)
        path.write_bytes(encode_jsonl(records[start_index : start_index + 3]))
    assert read_to_end(tmp_path / "*.jsonl", position=position)[0] == records[3:]


def test_an_edit_after_the_position_does_not_restart_the_file(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_bytes(encode_jsonl(generate_records(3)) + b"broken\n")
    with open_sources([path])[0] as source:
        source.poll(10)
        source.unread(1)
        position = source.get_position()
    path.write_bytes(encode_jsonl(generate_records(4)))
    assert read_to_end(path, position=position)[0] == generate_records(4)[3:]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("read_directory", [False, True])
def test_rotation_between_runs_loses_and_repeats_nothing(tmp_path, compress, read_directory):
    path, records = tmp_path / "a.jsonl", generate_records(9000)
    address = tmp_path if read_directory else path
    path.write_bytes(encode_jsonl(records[:8000]))
    _, position = read_to_end(address)
    rotated_data = encode_jsonl(records[:8500])
    name, data = (
        ("a.jsonl.1.gz", gzip.compress(rotated_data, 1))
        if compress
        else ("a.jsonl.1", rotated_data)
    )
    (tmp_path / name).write_bytes(data)
    path.write_bytes(encode_jsonl(records[8500:]))
    items, position = read_to_end(address, position=position)
    assert sorted(items, key=lambda record: record.time) == records[8000:]
    assert read_to_end(address, position=position)[0] == []


def test_one_file_under_many_names_is_read_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.jsonl").write_bytes(encode_jsonl(generate_records(3)))
    (tmp_path / "link.jsonl").symlink_to("a.jsonl")
    (tmp_path / "loop").symlink_to(".")
    items, position = read_to_end("a.jsonl", "./a.jsonl", tmp_path, "*.jsonl")
    assert items == generate_records(3)
    assert read_to_end(f"../{tmp_path.name}/link.jsonl", position=position)[0] == []
    assert list(read_records(["a.jsonl", "a.jsonl"])) == generate_records(3) * 2


def test_the_number_of_positions_of_absent_files_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(positions, "MAX_ABSENT_FILES", 3)
    position = None
    for day in range(8):
        (tmp_path / f"{day}.jsonl").write_bytes(
            encode_jsonl(generate_records(2, first_index=2 * day))
        )
        _, position = read_to_end(tmp_path / f"{day}.jsonl", position=position)
    assert len(position) == 4
    assert read_to_end(tmp_path / "5.jsonl", position=position)[0] == []


def test_a_file_overwritten_while_it_is_read_is_not_mixed_with_its_successor(tmp_path):
    path = tmp_path / "a.jsonl"
    old_records = generate_records(15_000)
    new_records = generate_records(15_000, seed=1, first_index=20_000)
    path.write_bytes(encode_jsonl(old_records))
    with open_sources([path])[0] as source:
        items = source.poll(10)
        path.write_bytes(encode_jsonl(new_records))
        assert read_to_end(path, position=source.get_position())[0] == new_records
        while not source.is_finished:
            items += source.poll(5000)
    assert items == old_records[: len(items) - len(new_records)] + new_records


def test_a_bad_file_is_an_error_only_after_the_others_are_read(tmp_path):
    (tmp_path / "a.csv").write_text("who,what\n1,2\n")
    (tmp_path / "b.jsonl").write_bytes(encode_jsonl(generate_records(3)))
    with open_sources([tmp_path])[0] as source:
        assert source.poll(10) == generate_records(3)
        with pytest.raises(NidStreamError, match=r"a\.csv: no text field"):
            source.poll(10)
        assert not source.is_finished


@pytest.mark.parametrize("name", ["news.jsonl", "news.csv", "array.json"])
def test_a_same_length_edit_is_read_when_rows_are_also_appended(tmp_path, name):
    path, records = tmp_path / name, generate_records(12_010)
    path.write_bytes(ENCODERS[name](records[:12_000]))
    _, position = read_to_end(path)
    path.write_bytes(ENCODERS[name](records))
    assert read_to_end(path, position=position)[0] == records[12_000:]
    records[500] = records[500]._replace(title="Deadline 500")
    path.write_bytes(ENCODERS[name](records))
    assert read_to_end(path, position=position)[0] == records
