import random
import shutil

import pytest

from nid_stream.records.record import Record
from nid_stream.sources.files import reading_loop, watcher

from .helpers import (
    ENCODERS,
    append_bytes,
    await_items,
    encode_csv,
    encode_jsonl,
    generate_records,
    poll_across_scans,
    poll_full_scan,
    read_to_end,
)


@pytest.mark.parametrize("name", ["news.jsonl", "news.csv", "news.tsv"])
@pytest.mark.parametrize("seed", range(3))
def test_a_file_written_a_few_bytes_at_a_time_with_restarts(tmp_path, open_live_source, name, seed):
    rng, path, data = random.Random(seed), tmp_path / name, ENCODERS[name](generate_records(15))
    path.touch()
    source, items = open_live_source(path), []
    while data:
        size = rng.randint(1, 40)
        append_bytes(path, data[:size])
        data = data[size:]
        items += source.poll(3) + source.poll(3)
        if rng.random() < 0.2:
            source = open_live_source(path, source.get_position())
    items += await_items(source, 15 - len(items)) + poll_across_scans(source, 0.02)
    assert items == generate_records(15)
    assert source.error_message is None
    assert not source.is_finished


def test_an_unterminated_last_line_is_read_after_the_writer_timeout(
    tmp_path, open_live_source, monkeypatch
):
    monkeypatch.setattr(reading_loop, "WRITER_TIMEOUT_SECONDS", 0.5)
    (tmp_path / "a.txt").write_text("One\nTw")
    source = open_live_source(tmp_path / "a.txt")
    assert source.poll(10) == [Record("One")]
    append_bytes(tmp_path / "a.txt", b"o")
    assert await_items(source, 1) == [Record("Two")]


def test_a_row_is_read_once_if_the_writer_stalls_in_its_last_cell(
    tmp_path, open_live_source, monkeypatch
):
    monkeypatch.setattr(reading_loop, "WRITER_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(watcher, "_IDLE_SECONDS", 0.05)
    (path := tmp_path / "a.csv").write_text("id,text\n1,One\n")
    source = open_live_source(path)
    assert len(await_items(source, 1) + poll_across_scans(source)) == 1
    append_bytes(path, b"2,Two and")
    assert poll_across_scans(source, 0.4) == []
    append_bytes(path, b" a half\n")
    assert await_items(source, 1) + poll_across_scans(source) == [Record("Two and a half", id="2")]


@pytest.mark.parametrize("was_run_before", [False, True])
def test_the_last_row_is_read_if_the_writer_omits_final_line_breaks(
    tmp_path, open_live_source, monkeypatch, was_run_before
):
    monkeypatch.setattr(reading_loop, "WRITER_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(watcher, "_IDLE_SECONDS", 0.05)
    (path := tmp_path / "a.csv").write_text("id,text\n1,One")
    if was_run_before:
        position = read_to_end(path)[1]
        append_bytes(path, b"\n2,Two\n3,Three")
        source = open_live_source(path, position)
    else:
        source = open_live_source(path)
        await_items(source, 1)
        append_bytes(path, b"\n2,Two\n3,Three")
    assert [item.text for item in await_items(source, 2)] == ["Two", "Three"]


@pytest.mark.parametrize("follow_directory", [False, True])
@pytest.mark.parametrize("method", ["rename", "move away", "copy and truncate", "delete"])
def test_rotation_loses_and_repeats_nothing(tmp_path, open_live_source, method, follow_directory):
    (tmp_path / "in").mkdir()
    path, records = tmp_path / "in" / "a.jsonl", generate_records(9)
    path.write_bytes(encode_jsonl(records[:3]))
    address = path.parent if follow_directory else path
    source = open_live_source(address)
    assert await_items(source, 3) == records[:3]
    append_bytes(path, encode_jsonl(records[3:6]))
    if method == "copy and truncate":
        shutil.copy(path, f"{path}.1")
    elif method == "delete":
        path.unlink()
    else:
        path.rename(f"{path}.1" if method == "rename" else tmp_path / "archive")
    path.write_bytes(encode_jsonl(records[6:]))
    items = await_items(source, 6) + poll_across_scans(source)
    assert sorted(items, key=lambda record: record.time) == records[3:]
    assert read_to_end(address, position=source.get_position())[0] == []


def test_a_copy_acquires_the_position_of_a_deleted_open_file(tmp_path, open_live_source):
    path, records = tmp_path / "a.jsonl", generate_records(5)
    path.write_bytes(encode_jsonl(records[:3]))
    source = open_live_source(tmp_path)
    assert await_items(source, 3) + poll_full_scan(source) == records[:3]
    (tmp_path / "b.jsonl").write_bytes(encode_jsonl(records))
    path.unlink()
    assert await_items(source, 2) + poll_across_scans(source) == records[3:]


def test_appends_to_a_rotated_file_are_read(tmp_path, open_live_source):
    path = tmp_path / "a.jsonl"
    path.write_bytes(encode_jsonl(generate_records(1)))
    source = open_live_source(path)
    await_items(source, 1)
    path.rename(tmp_path / "old")
    assert poll_across_scans(source) == []
    append_bytes(tmp_path / "old", encode_jsonl(generate_records(1, first_index=1)))
    assert await_items(source, 1) == generate_records(1, first_index=1)


@pytest.mark.parametrize("method", ["replace", "rewrite"])
def test_a_longer_export_at_the_same_path_yields_only_new_rows(tmp_path, open_live_source, method):
    path, data = tmp_path / "a.csv", encode_csv(generate_records(30))
    path.write_bytes(encode_csv(generate_records(20)))
    source = open_live_source(path)
    await_items(source, 20)
    if method == "replace":
        (tmp_path / "next").write_bytes(data)
        (tmp_path / "next").rename(path)
    else:
        path.write_bytes(data[:2500])
        assert poll_full_scan(source) == []
        append_bytes(path, data[2500:])
    assert await_items(source, 10) + poll_across_scans(source) == generate_records(30)[20:]


@pytest.mark.parametrize("name", ["news.jsonl.gz", "array.json", "news.parquet", "news.rss"])
def test_a_new_file_that_arrives_slowly_is_read_once(tmp_path, open_live_source, name):
    source, data = open_live_source(tmp_path), ENCODERS[name](generate_records(60))
    assert source.poll(10) == []
    (tmp_path / name).write_bytes(data[: len(data) // 2])
    items = poll_across_scans(source, 0.3)
    append_bytes(tmp_path / name, data[len(data) // 2 :])
    items += await_items(source, 60 - len(items)) + poll_across_scans(source)
    assert items == generate_records(60)
    assert source.error_message is None


def test_an_invalid_file_is_an_error_until_fixed_and_blocks_no_other(tmp_path, open_live_source):
    (tmp_path / "a.csv").write_text("who,what\n1,2\n")
    (tmp_path / "b.jsonl").write_bytes(encode_jsonl(generate_records(2)))
    source = open_live_source(tmp_path)
    assert await_items(source, 2) + poll_across_scans(source) == generate_records(2)
    assert "a.csv: no text field" in source.error_message
    assert source.input_errors[str(tmp_path / "a.csv")] == source.error_message
    (tmp_path / "a.csv").write_text("id,text\n1,2\n")
    assert await_items(source, 1) + poll_across_scans(source) == [Record("2", id="1")]
    assert source.error_message is None


def test_a_large_file_that_is_edited_in_place_is_read_again(tmp_path, open_live_source):
    path, data = tmp_path / "a.jsonl", encode_jsonl(generate_records(12_000))
    path.write_bytes(data)
    source = open_live_source(path)
    await_items(source, 12_000)
    path.touch()
    assert poll_across_scans(source, 0.3) == []
    with path.open("r+b") as file:
        file.seek(data.index(b'Headline 500"'))
        file.write(b"D")
    assert await_items(source, 12_000)[500].title == "Deadline 500"


def test_a_text_file_that_grows_in_a_directory_is_read_by_lines(tmp_path, open_live_source):
    (tmp_path / "a.txt").write_text("One\n")
    source = open_live_source(tmp_path)
    await_items(source, 1)
    append_bytes(tmp_path / "a.txt", b"Two\nThree\n")
    assert await_items(source, 2) == [Record("Two"), Record("Three")]


def test_lag_estimates_the_unread_record_count(tmp_path, open_live_source):
    (tmp_path / "a.jsonl").write_bytes(encode_jsonl(generate_records(20_000)))
    source = open_live_source(tmp_path)
    remaining_count = 20_000 - len(await_items(source, 1000))
    assert source.lag == pytest.approx(remaining_count, rel=0.1)
    await_items(source, remaining_count)
    poll_across_scans(source, 0.02)
    assert source.lag == 0


@pytest.mark.parametrize("relative_address", ["", "*.jsonl", "a.jsonl"])
def test_a_missing_directory_is_reported_by_name_until_restored(
    tmp_path, open_live_source, relative_address
):
    directory = tmp_path / "in"
    directory.mkdir()
    (directory / "a.jsonl").write_bytes(encode_jsonl(generate_records(2)))
    source, name = open_live_source(directory / relative_address), str(directory / relative_address)
    await_items(source, 2)
    assert source.input_errors == {name: None}
    directory.rename(tmp_path / "away")
    assert poll_across_scans(source, 0.4) == []
    assert source.input_errors[name] == source.error_message == f"{name} is missing or not readable"
    (tmp_path / "away").rename(directory)
    assert poll_across_scans(source) == []
    assert (source.error_message, source.input_errors) == (None, {name: None})


def test_an_empty_directory_is_not_an_error(tmp_path, open_live_source):
    source = open_live_source(tmp_path)
    poll_across_scans(source, 0.3)
    assert source.error_message is None
