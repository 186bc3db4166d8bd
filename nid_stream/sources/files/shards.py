"""Split files into shards that separate workers read, with the same readers as a run."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from nid_stream.config.reading import DEFAULT_READ_OPTIONS, ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.sources.base import Item
from nid_stream.sources.files.file_reader import FileOverwrittenError, FileReader
from nid_stream.sources.files.listing import FileInfo, FileLister, open_file
from nid_stream.sources.files.positions import FilePosition, read_at
from nid_stream.sources.files.remote import is_remote
from nid_stream.sources.formats.bag_of_words import check_uci_length
from nid_stream.sources.formats.chunks import Cursor
from nid_stream.sources.formats.delimited import TableDialect
from nid_stream.sources.formats.input_stream import (
    READ_BLOCK_BYTES,
    InputStream,
    translate_read_error,
)
from nid_stream.sources.formats.parquet import compute_row_group_offsets, open_parquet
from nid_stream.sources.opening import Address, classify_address, expand_addresses
from nid_stream.utils.log_deduplicator import LogDeduplicator
from nid_stream.utils.redaction import redact_urls

_MIN_ROWS_BEFORE_SPLIT = 50
"""A CSV file is split only after this many consecutive rows of the header's width."""


class FileSegment(NamedTuple):
    """A whole file, or its range from the position `start` to the offset `stop`."""

    file_info: FileInfo
    has_multiple_files: bool
    size: int
    start: FilePosition | None = None
    stop: int | None = None


class ShardSegments(NamedTuple):
    """The consecutive file segments of one shard. Picklable."""

    segments: tuple[FileSegment, ...]
    options: ReadOptions

    @property
    def size(self) -> int:
        """Approximate total size in storage, in bytes."""
        return sum(segment.size for segment in self.segments)


def plan_shards(
    addresses: Iterable[Address],
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    count: int,
    exclude: Iterable[Address] = (),
) -> list[ShardSegments]:
    """Split files into at most `count` shards of similar size, in a run's reading order.

    Uncompressed JSON Lines, CSV, lines of text, UCI counts and Parquet are split within a file.
    """
    expanded_addresses = expand_addresses(addresses)
    for address in expanded_addresses:
        if classify_address(address) != "files":
            raise NidStreamError(f"{redact_urls(address)} is not a file, so it cannot be sharded")
    log_deduplicator = LogDeduplicator()
    lister = FileLister(expanded_addresses, exclude, log_deduplicator)
    lister.validate_addresses(allow_empty=False)
    files = lister.list_files()
    target_size = max(1.0, sum(file_info.size for file_info in files) / count)
    shards: dict[int, list[FileSegment]] = {}
    assigned_bytes = 0
    for file_info in files:
        whole_file = FileSegment(_make_path_absolute(file_info), len(files) > 1, file_info.size)
        segment_count = round(file_info.size / target_size)
        segments = [whole_file]
        if segment_count > 1:
            segments = _split_file(whole_file, segment_count, options, log_deduplicator)
        for segment in segments:
            shard_index = min(count - 1, int((assigned_bytes + segment.size / 2) / target_size))
            shards.setdefault(shard_index, []).append(segment)
            assigned_bytes += segment.size
    return [ShardSegments(tuple(segments), options) for segments in shards.values()]


class ShardReader:
    """Iterates over a shard's items, in batches. Each iteration starts from the beginning."""

    def __init__(
        self, shard: ShardSegments, log_deduplicator: LogDeduplicator | None = None
    ) -> None:
        self.positions: list[list[Any]] = []
        """After iteration, the end positions of the files that end in this shard."""
        self._shard, self._log_deduplicator = shard, log_deduplicator or LogDeduplicator()

    def __iter__(self) -> Iterator[list[Item]]:
        self.positions = []
        for segment in self._shard.segments:
            with _translate_file_errors(segment.file_info.name):
                yield from self._read_segment(segment)

    def _read_segment(self, segment: FileSegment) -> Iterator[list[Item]]:
        file_info, options = segment.file_info, self._shard.options
        with open_file(file_info.path) as file:
            reader = FileReader(
                file,
                file_info,
                segment.start,
                options,
                self._log_deduplicator,
                segment.has_multiple_files,
            )
            if segment.stop is not None:
                stream = reader.input_reader.stream
                stream.stop_offset = segment.stop
                stream.has_next_shard = True
                stream.may_grow = False
            yield from (chunk.items for chunk in reader.iter_chunks() if chunk.items)
            if segment.stop is None and (position := reader.compute_end_position(is_finished=True)):
                extended = () if is_remote(file_info.path) else position.extend_checksum(file)
                self.positions.append(list([position, *extended][-1]))
            elif segment.stop is None and file_info.is_explicit:
                raise NidStreamError(f"{file_info.name} holds no records")


def merge_shard_positions(positions: Iterable[list[list[Any]]]) -> list[list[Any]]:
    """Return the position of the source "files" from the `positions` of each shard."""
    return list(itertools.chain.from_iterable(positions))


@contextlib.contextmanager
def _translate_file_errors(name: str) -> Iterator[None]:
    """Convert an I/O error or an overwrite of the file `name` to a `NidStreamError`."""
    try:
        yield
    except FileOverwrittenError:
        raise NidStreamError(f"{name} changed while it was read") from None
    except OSError as error:
        raise translate_read_error(name, error) from None


def _make_path_absolute(file_info: FileInfo) -> FileInfo:
    """Make a local path absolute, because a worker has its own working directory."""
    if is_remote(file_info.path):
        return file_info
    return file_info._replace(path=str(Path(file_info.path).absolute()))


def _split_file(
    whole_file: FileSegment,
    segment_count: int,
    options: ReadOptions,
    log_deduplicator: LogDeduplicator,
) -> list[FileSegment]:
    file_info = whole_file.file_info
    with _translate_file_errors(file_info.name), open_file(file_info.path) as file:
        reader = FileReader(
            file, file_info, None, options, log_deduplicator, whole_file.has_multiple_files
        )
        stream, format_name = reader.input_reader.stream, reader.input_reader.format_name
        if format_name == "parquet" and stream.has_file_offsets:
            *group_start_rows, end = compute_row_group_offsets(open_parquet(file, file_info.name))
            target_rows = (end * index / segment_count for index in range(1, segment_count))
            split_offsets = {
                min(group_start_rows or [0], key=lambda row: abs(row - target_row))
                for target_row in target_rows
            }
        elif reader.is_appendable:
            end = file_info.size
            # No single shard can count all the lines.
            if format_name == "uci":
                check_uci_length(stream, _count_lines(stream))
            split_offsets = {
                _find_record_boundary(file, end * index // segment_count, reader)
                for index in range(1, segment_count)
            }
        else:
            return [whole_file]
        interior_offsets = sorted(offset for offset in split_offsets if 0 < offset < end)
        positions = [reader.compute_position(Cursor(offset, None)) for offset in interior_offsets]
    sizes = [
        file_info.size * (stop_offset - start_offset) // max(1, end)
        for start_offset, stop_offset in itertools.pairwise([0, *interior_offsets, end])
    ]
    return [
        whole_file._replace(size=size, start=start, stop=stop)
        for size, start, stop in zip(
            sizes, [None, *positions], [*interior_offsets, None], strict=True
        )
    ]


def _count_lines(stream: InputStream) -> int:
    line_terminator = b"\n" if b"\n" in stream.head else b"\r"
    line_count, data = 0, b""
    for data in iter(stream.read, b""):
        line_count += data.count(line_terminator)
    return line_count + (not data.endswith(line_terminator))


def _find_record_boundary(file: IO[bytes], target_offset: int, reader: FileReader) -> int:
    """Return the offset of a record shortly after `target_offset`, or 0 if none is certain."""
    for window_size in (READ_BLOCK_BYTES // 16, READ_BLOCK_BYTES, 16 * READ_BLOCK_BYTES):
        window = read_at(file, target_offset, window_size)
        partial_line, *lines = window.splitlines(keepends=True) or [b""]
        lines = lines[:-1]
        if reader.input_reader.format_name == "csv":
            index = _find_row_start(lines, reader)
        elif reader.input_reader.format_name == "uci":
            index = _find_document_start(lines)
        else:
            index = 0 if lines else None
        if index is not None:
            return target_offset + len(partial_line) + sum(map(len, lines[:index]))
    return 0


def _find_document_start(lines: list[bytes]) -> int | None:
    triples = (re.match(rb"\s*(\d+)\s+\d+\s+\d", line) for line in lines)
    indexed_ids = ((index, triple[1]) for index, triple in enumerate(triples) if triple)
    pairs = itertools.pairwise(indexed_ids)
    return next(
        (index for (_, previous_id), (index, document_id) in pairs if document_id != previous_id),
        None,
    )


def _find_row_start(raw_lines: list[bytes], reader: FileReader) -> int | None:
    """Return the index of a line that starts a row, or None.

    Parsing from a line inside a quoted cell soon produces a malformed row.
    """
    field_mapper = reader.input_reader.field_mapper
    dialect = TableDialect(reader.input_reader.stream.head, field_mapper)
    lines = [line.decode(field_mapper.encoding, "replace") for line in raw_lines]
    width, index = dialect.header.column_count, 0
    while width > 1 and index < len(lines):
        csv_reader = dialect.create_reader(map(lines.__getitem__, range(index, len(lines))))
        row_ends = []
        with contextlib.suppress(csv.Error):
            for _ in itertools.takewhile(lambda row: len(row) == width, filter(None, csv_reader)):
                row_ends.append(index + csv_reader.line_num)
                if len(row_ends) == _MIN_ROWS_BEFORE_SPLIT:
                    return int(row_ends[-1])
        index = row_ends[-1] if row_ends else index + 1
    return None
