import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from nid_stream.errors import NidStreamError

from .helpers import (
    ENCODERS,
    await_items,
    encode_jsonl,
    generate_records,
    poll_across_scans,
    read_to_end,
)


class StorageClientError(Exception):
    """An exception that, like botocore's, is not an `OSError`."""


class FlakyFile(fsspec.spec.AbstractBufferedFile):
    def _fetch_range(self, start, end):
        self.fs.remaining_reads -= 1
        if self.fs.remaining_reads < 0:
            raise StorageClientError("the connection was closed")
        return self.fs.cat_file(self.path, start, end)


class FlakyFileSystem(MemoryFileSystem):
    protocol = "flaky"
    remaining_reads = 1e9
    may_list = True

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def _open(self, path, mode="rb", **kwargs):
        return FlakyFile(self, path, mode, block_size=1 << 20)

    def ls(self, path, detail=True, **kwargs):
        if not self.may_list:
            raise StorageClientError("listing is not allowed")
        return super().ls(path, detail, **kwargs)

    def find(self, path, **kwargs):
        self.ls("/")
        return super().find(path, **kwargs)


@pytest.fixture
def flaky_storage(tmp_path):
    fsspec.register_implementation("flaky", FlakyFileSystem, clobber=True)
    storage = fsspec.filesystem("flaky")
    storage.remaining_reads = 1e9
    storage.may_list = True
    storage.directory = f"flaky://{tmp_path.name}"
    storage.add = lambda name, data: MemoryFileSystem().pipe(f"/{tmp_path.name}/{name}", data)
    return storage


def test_remote_storage_is_read_and_resumed(tmp_path):
    storage, directory = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    storage.pipe(f"{directory}/a/news.parquet", ENCODERS["news.parquet"](generate_records(20)))
    storage.pipe(f"{directory}/_SUCCESS", b"done")
    items, position = read_to_end(directory)
    assert items == generate_records(20)
    storage.pipe(f"{directory}/b.jsonl", encode_jsonl(generate_records(2, first_index=20)))
    items, _ = read_to_end(f"{directory}/**/*.*", position=position)
    assert items == generate_records(2, first_index=20)


@pytest.mark.parametrize("pattern", ["*", "**/*", "*/*"])
def test_a_glob_skips_spark_metadata_files(flaky_storage, pattern):
    subdirectory = "" if pattern == "*" else "day/"
    flaky_storage.add(f"{subdirectory}part-0.jsonl", encode_jsonl(generate_records(2)))
    for name in (f"{subdirectory}_committed_42", f"{subdirectory}.part-0.crc", "_delta_log/0.json"):
        flaky_storage.add(name, b'{"text": "no news"}')
    assert read_to_end(f"{flaky_storage.directory}/{pattern}")[0] == generate_records(2)


def test_an_explicit_object_is_read_without_list_permission(flaky_storage):
    flaky_storage.add("a.jsonl", encode_jsonl(generate_records(2)))
    flaky_storage.may_list = False
    assert read_to_end(f"{flaky_storage.directory}/a.jsonl")[0] == generate_records(2)
    with pytest.raises(NidStreamError, match=r"cannot list .*not allowed"):
        read_to_end(flaky_storage.directory)


@pytest.mark.parametrize("reads_before_outage", range(0, 9, 2))
@pytest.mark.parametrize("name", ["news.jsonl.gz", "news.parquet", "news.zip", "news.jsonl"])
def test_an_outage_at_any_read_loses_and_repeats_nothing(
    flaky_storage, open_live_source, name, reads_before_outage
):
    records = generate_records(7000 if name == "news.jsonl" else 40)
    flaky_storage.add(name, ENCODERS[name](records[:-10]))
    _, position = read_to_end(flaky_storage.directory)
    flaky_storage.add(name, ENCODERS[name](records))
    flaky_storage.remaining_reads = reads_before_outage
    source = open_live_source(flaky_storage.directory, position)
    items = poll_across_scans(source, 0.05)
    if flaky_storage.remaining_reads < 0 and not items:
        assert (
            "the connection was closed" in source.input_errors[f"{flaky_storage.directory}/{name}"]
        )
    source.get_position()
    flaky_storage.remaining_reads = 1e9
    items += await_items(source, 10 - len(items)) + poll_across_scans(source, 0.03)
    assert items == records[-10:]
    assert source.error_message is None
