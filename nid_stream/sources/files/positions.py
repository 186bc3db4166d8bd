"""Read positions of files, and their table and index. A file is identified by content, not name."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson
from isal.isal_zlib import crc32

from nid_stream.errors import NidStreamError
from nid_stream.records.record import Record
from nid_stream.sources.base import Item
from nid_stream.sources.files.remote import is_remote
from nid_stream.sources.formats.chunks import Cursor
from nid_stream.sources.formats.input_stream import READ_BLOCK_BYTES, InputStream
from nid_stream.utils.redaction import redact_urls

MAX_ABSENT_FILES = 10_000
"""Maximum number of positions retained for files that are deleted or not sources of this run."""
HEAD_BYTES = 4096
_MAX_UNSAMPLED_BYTES = 1 << 20
_SAMPLE_INTERVAL_COUNT = 16
_SAMPLE_BYTES = 1 << 14


class RecordDigest(NamedTuple):
    """The count and checksum of a file's first records.

    A compressed or structured file that is rewritten with more rows shares no bytes with its
    previous version, but starts with the same records.
    """

    record_count: int = 0
    checksum: int = 0

    def with_items(self, items: Sequence[Item]) -> RecordDigest:
        """Return the digest extended by `items`. The result does not depend on batching."""
        rows = [tuple(item) if type(item) is Record else None for item in items]
        data = memoryview(orjson.dumps([*rows, 0]))[1:-2]  # A comma ends each row.
        return RecordDigest(self.record_count + len(items), crc32(data, self.checksum))


class FilePosition(NamedTuple):
    """A position in any file whose first `extent` bytes have this `fingerprint`.

    Checkpoints store it as a list, so the order of the fields is part of the saved format.
    """

    path_checksum: int
    """Checksum of the path. It only breaks ties between files with the same content."""
    head_checksum: int
    """Checksum of the first bytes: the lookup key in `PositionIndex`."""
    extent: int
    fingerprint: int
    format_name: str
    offset: int
    line: int | None
    open_record: int
    finished_size: int | None
    """The size of the file, if it was read to its end."""
    checksummed_bytes: int
    full_checksum: int
    """Checksum of all the first `checksummed_bytes`, which `fingerprint` only samples."""
    mtime: float
    """Modification time of a local file when it was read."""
    record_count: int | None
    records_checksum: int
    """With `record_count`, the `RecordDigest` of the records read, if one is computed."""

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.offset, self.line, self.open_record)

    @property
    def digest(self) -> RecordDigest | None:
        if self.record_count is None:
            return None
        return RecordDigest(self.record_count, self.records_checksum)

    def matches_file(self, file: IO[bytes]) -> bool:
        """Return whether the first `extent` bytes of `file` have this `fingerprint`."""
        return compute_fingerprint(file, self.extent) == self.fingerprint

    def extend_checksum(self, file: IO[bytes]) -> Iterator[FilePosition]:
        """Extend `full_checksum` to `extent`, yielding the updated position after each block."""
        if self.extent <= _MAX_UNSAMPLED_BYTES:
            return
        start = self.checksummed_bytes
        for end, checksum in iter_checksums(file, start, self.extent, self.full_checksum):
            yield self._replace(checksummed_bytes=end, full_checksum=checksum)

    def translate_to_compressed(self, file: IO[bytes], size: int) -> FilePosition | None:
        """Return this position in `file` if that is the original file compressed, else None."""
        stream = InputStream(file, "")

        def read_range(offset: int, count: int) -> bytes:
            collections.deque(stream.advance_to(offset), 0)
            return b"".join(iter(lambda: stream.read(offset + count - stream.offset), b""))

        if (
            self.extent != self.offset
            or _compute_sampled_checksum(read_range, self.extent) != self.fingerprint
        ):
            return None
        return self._replace(
            head_checksum=compute_head_checksum(read_at(file, 0, HEAD_BYTES), size),
            extent=size,
            fingerprint=compute_fingerprint(file, size) or 0,
            finished_size=None,
            checksummed_bytes=0,
            full_checksum=0,
        )


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    """Read up to `size` bytes at `offset`, and restore the file's current offset."""
    original_offset = file.tell()
    file.seek(offset)
    data = file.read(size)
    file.seek(original_offset)
    return data


def iter_checksums(
    file: IO[bytes], start: int, stop: int, checksum: int = 0
) -> Iterator[tuple[int, int]]:
    """Extend `checksum` from `start` to `stop`. Yield the offset and checksum after each block."""
    for offset in range(start, stop, READ_BLOCK_BYTES):
        end = min(offset + READ_BLOCK_BYTES, stop)
        checksum = crc32(read_at(file, offset, end - offset), checksum)
        yield end, checksum


def compute_fingerprint(file: IO[bytes], extent: int) -> int | None:
    """Return a checksum of the first `extent` bytes of `file`, or None if it is shorter.

    Above 1 MiB it covers both ends and samples between them, so the cost of resuming is independent
    of size. An edit that inserts or deletes even one byte shifts the last sample.
    """
    return _compute_sampled_checksum(functools.partial(read_at, file), extent)


def _compute_sampled_checksum(read_range: Callable[[int, int], bytes], extent: int) -> int | None:
    if extent <= _MAX_UNSAMPLED_BYTES:
        byte_ranges = [(0, extent)]
    else:
        byte_ranges = [
            ((extent - _SAMPLE_BYTES) * index // _SAMPLE_INTERVAL_COUNT, _SAMPLE_BYTES)
            for index in range(_SAMPLE_INTERVAL_COUNT + 1)
        ]
    checksum = 0
    for offset, size in byte_ranges:
        if len(data := read_range(offset, size)) < size:
            return None
        checksum = crc32(data, checksum)
    return checksum


def compute_path_checksum(path: str) -> int:
    """Return a checksum of `path` that is independent of the working directory."""
    return int(crc32(os.fsencode(redact_urls(path) if is_remote(path) else Path(path).absolute())))


def compute_head_checksum(prefix: bytes, extent: int) -> int:
    """Return the checksum of the first 2**k bytes, the most within `extent` and `HEAD_BYTES`."""
    return int(crc32(prefix[: min(HEAD_BYTES, 1 << extent.bit_length() >> 1)]))


def compute_head_checksums(prefix: bytes) -> list[int]:
    """Return every `head_checksum` that a position in a file with this `prefix` could have."""
    return [
        compute_head_checksum(prefix, 1 << power)
        for power in range(len(prefix[:HEAD_BYTES]).bit_length())
    ]


LazyPosition = FilePosition | Callable[[], FilePosition | None] | None


class PositionEntry:
    """One file's position, evaluated lazily because computing it reads the file."""

    def __init__(self, value: LazyPosition = None) -> None:
        self.value = value
        self.owner: Any = None

    @property
    def position(self) -> FilePosition | None:
        if callable(self.value):
            self.value = self.value()
        return self.value

    @property
    def is_free(self) -> bool:
        """Whether no listed file owns this entry."""
        return not (self.owner and self.owner.is_listed)


class PositionTable:
    """The entries of all files, oldest first."""

    def __init__(self, saved_position: Any = None) -> None:
        try:
            self.entries = [PositionEntry(FilePosition(*row)) for row in saved_position or ()]
        except TypeError:
            raise NidStreamError("the saved position of the files is not valid") from None

    def to_json(self) -> list[list[Any]]:
        """Return each position as a list of the `FilePosition` fields, in order."""
        return [list(position) for entry in self.entries if (position := entry.position)]

    def add_entry(self) -> PositionEntry:
        """Append and return an entry with no position, for an unread file."""
        self.entries.append(PositionEntry())
        return self.entries[-1]

    def prune_entries(self) -> None:
        """Remove unowned entries, except the newest `MAX_ABSENT_FILES` that have a position."""
        unowned_entries = [entry for entry in self.entries if entry.owner is None]
        evicted_entries = {entry for entry in unowned_entries if not entry.position}
        evicted_entries.update(
            [entry for entry in unowned_entries if entry.position][:-MAX_ABSENT_FILES]
        )
        self.entries = [entry for entry in self.entries if entry not in evicted_entries]


class PositionIndex:
    """Looks up the entries whose positions may match a file."""

    def __init__(self, entries: Iterable[PositionEntry]) -> None:
        self._candidates_by_key: dict[object, list[tuple[FilePosition, PositionEntry]]]
        self._candidates_by_key = collections.defaultdict(list)
        self.positions_by_path: dict[int, list[FilePosition]] = {}
        """By path checksum, the positions of all files that have had that path, oldest first."""
        for entry in entries:
            if position := entry.position:
                for key in position.head_checksum, (position.head_checksum, position.path_checksum):
                    self._candidates_by_key[key].append((position, entry))
                self.positions_by_path.setdefault(position.path_checksum, []).append(position)

    def iter_candidates(
        self, prefix: bytes, path_checksum: int | None
    ) -> Iterator[tuple[FilePosition, PositionEntry]]:
        """Yield entries that match `prefix` and any `path_checksum`, longest extent first."""
        for head_checksum in reversed(compute_head_checksums(prefix)):
            key = head_checksum if path_checksum is None else (head_checksum, path_checksum)
            candidates = self._candidates_by_key.get(key, ())
            yield from sorted(candidates, key=lambda pair: -pair[0].extent)
