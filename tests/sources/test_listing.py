import os
import subprocess
import sys
import threading

import pytest

from nid_stream.errors import NidStreamError
from nid_stream.sources import open_sources

from .helpers import (
    ENCODERS,
    await_items,
    drain_source,
    encode_jsonl,
    generate_records,
    read_to_end,
)

COUNT_RECORDS_SCRIPT = (
    "from nid_stream.sources import *; print(len(list(read_records([__import__('sys').argv[1]]))))"
)


def write_file(path, data=b"Some words"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def test_a_directory_is_read_in_order_and_non_input_files_are_skipped(tmp_path, caplog):
    write_file(tmp_path / "2024" / "b.JSONL", encode_jsonl(generate_records(2, first_index=2)))
    write_file(tmp_path / "2023" / "a [1].jsonl", encode_jsonl(generate_records(2)))
    for name in (
        ".hidden/a.txt",
        "README.md",
        "_SUCCESS",
        "_temporary/0/a.jsonl",
        "logo.png",
        "c.jsonl.part",
    ):
        write_file(tmp_path / name)
    write_file(tmp_path / "empty.csv", b"")
    expected = generate_records(2) + generate_records(2, first_index=2)
    assert read_to_end(tmp_path)[0] == read_to_end(tmp_path / "**" / "*.[jJ]*")[0] == expected
    assert read_to_end(tmp_path / "2023" / "a [1].jsonl")[0] == generate_records(2)
    assert ".png are skipped" in caplog.text


def test_state_directories_and_output_files_are_never_read(tmp_path):
    write_file(tmp_path / "a.jsonl", encode_jsonl(generate_records(2)))
    output_paths = [
        write_file(tmp_path / "state" / "rejected.jsonl").parent,
        write_file(tmp_path / "shares.jsonl"),
    ]
    write_file(tmp_path / "other" / "latest.json")
    write_file(tmp_path / "other" / "snapshots" / "1.json")
    (tmp_path / "link.jsonl").symlink_to(output_paths[0] / "rejected.jsonl")
    for address in (tmp_path, tmp_path / "**" / "*.json*", tmp_path / "*"):
        assert read_to_end(address, exclude=output_paths)[0] == generate_records(2)
    with pytest.raises(NidStreamError, match="own output"):
        read_to_end(output_paths[1], exclude=output_paths)


def test_redirected_output_is_never_read(tmp_path):
    write_file(tmp_path / "a.jsonl", encode_jsonl(generate_records(2)))
    with write_file(tmp_path / "out.jsonl", encode_jsonl(generate_records(5))).open("ab") as output:
        subprocess.run(
            [sys.executable, "-c", COUNT_RECORDS_SCRIPT, tmp_path],
            stdout=output,
            check=True,
            timeout=120,
        )
    assert (tmp_path / "out.jsonl").read_text().splitlines()[-1] == "2"


@pytest.mark.parametrize("address", ["missing.csv", "*.csv", "."])
def test_an_address_with_no_files_raises_on_open(tmp_path, address):
    with pytest.raises(NidStreamError, match=r"no such file|no files"):
        open_sources([tmp_path / address])


def test_the_number_of_open_files_is_bounded(tmp_path):
    for index in range(1100):
        write_file(tmp_path / f"{index:04}.txt", f"Story {index}".encode())
    initial_descriptor_count = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with open_sources([tmp_path])[0] as source:
        items = source.poll(5000)
        assert len(os.listdir("/dev/fd")) - initial_descriptor_count <= 110  # noqa: PTH208
        items += drain_source(source)
    assert [item.text for item in items] == [f"Story {index}" for index in range(1100)]


@pytest.mark.parametrize("name", ["news.jsonl.gz", "news.csv", "array.json", "news.parquet"])
def test_standard_input(name):
    command = [sys.executable, "-c", COUNT_RECORDS_SCRIPT, "-"]
    result = subprocess.run(
        command,
        input=ENCODERS[name](generate_records(50)),
        capture_output=True,
        check=True,
        timeout=120,
    )
    assert result.stdout.strip() == b"50"


def test_a_pipe_yields_each_line_on_arrival(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    resume_event = threading.Event()

    def write_records():
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            pipe.write(encode_jsonl(generate_records(2)))
            resume_event.wait(30)
            pipe.write(encode_jsonl(generate_records(1, first_index=2)))

    threading.Thread(target=write_records, daemon=True).start()
    with open_sources([tmp_path / "pipe"])[0] as source:
        assert await_items(source, 2) == generate_records(2)
        source.unread(1)
        resume_event.set()
        assert drain_source(source) == generate_records(2)[1:] + generate_records(1, first_index=2)
