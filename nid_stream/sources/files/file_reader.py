"""One pass over one file, from its saved position to its current end."""

import contextlib
import functools
import io
import os
from collections.abc import Callable, Generator, Iterator
from typing import IO, NamedTuple

from nid_stream.config.reading import ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.sources.base import Item
from nid_stream.sources.files.listing import FileInfo
from nid_stream.sources.files.positions import (
    HEAD_BYTES,
    FilePosition,
    LazyPosition,
    PositionEntry,
    RecordDigest,
    compute_fingerprint,
    compute_head_checksum,
    compute_path_checksum,
    read_at,
)
from nid_stream.sources.files.remote import is_remote
from nid_stream.sources.formats.chunks import Chunk, Cursor
from nid_stream.sources.formats.input_reader import BYTE_OFFSET_FORMATS, InputReader
from nid_stream.sources.formats.input_stream import READ_BLOCK_BYTES, StorageError
from nid_stream.utils.log_deduplicator import LogDeduplicator


class FileOverwrittenError(Exception):
    """The file's content was replaced while it was being read."""


class FileChunk(NamedTuple):
    """Items of a file. `get_position_after(index)` is the position after `items[index]`."""

    items: list[Item]
    get_position_after: Callable[[int], LazyPosition]


class FileReader:
    """Reads an open file and computes positions in it. Lazy positions need the file open."""

    def __init__(
        self,
        file: IO[bytes],
        file_info: FileInfo,
        start_position: FilePosition | None,
        options: ReadOptions,
        log_deduplicator: LogDeduplicator,
        has_multiple_files: bool,
    ) -> None:
        file.seek(0)
        # Read a small file in one call, so that it cannot change during parsing.
        self._file = (
            io.BytesIO(file.read(file_info.size)) if file_info.size <= READ_BLOCK_BYTES else file
        )
        self._checks_for_changes = self._file is file and not is_remote(file_info.path)
        self._file_info = file_info
        self._size_and_mtime = (file_info.size, file_info.mtime)
        self._file_fingerprint = compute_fingerprint(self._file, file_info.size)
        self._head = read_at(self._file, 0, HEAD_BYTES)
        if self._file_fingerprint is None or (
            start_position and not start_position.matches_file(self._file)
        ):
            raise FileOverwrittenError
        self._path_checksum = compute_path_checksum(file_info.rotated_from or file_info.path)
        self._checksum_state = (
            (start_position.checksummed_bytes, start_position.full_checksum)
            if start_position
            else (0, 0)
        )
        self.cursor = start_position.cursor if start_position else Cursor()
        """The cursor after the last yielded item."""
        # A "text" file that has been appended to is treated as a log, with one record per line.
        format_name = start_position.format_name if start_position else None
        if format_name == "text":
            format_name = options.format or "lines"
        self.input_reader = InputReader(
            self._file,
            file_info.name,
            options,
            log_deduplicator,
            path=file_info.path,
            is_in_collection=has_multiple_files,
            format_name=format_name,
        )
        stream, format_name = self.input_reader.stream, self.input_reader.format_name
        self._uses_byte_offsets = stream.has_file_offsets and format_name in BYTE_OFFSET_FORMATS
        if self._uses_byte_offsets:
            stream.stop_offset = file_info.size
        self._trailer_size = 0
        """Number of trailing bytes that close a JSON array. Appending records moves them."""
        if format_name == "json" and stream.has_file_offsets:
            tail_size = min(file_info.size, HEAD_BYTES)
            tail = read_at(self._file, file_info.size - tail_size, tail_size)
            self._trailer_size = min(file_info.size - 1, len(tail) - len(tail.rstrip(b"]} \t\r\n")))
        start_digest = start_position.digest if start_position else RecordDigest()
        self._digest = None if self._uses_byte_offsets else start_digest
        stream.may_grow = format_name in BYTE_OFFSET_FORMATS and format_name != "text"
        self.is_appendable = stream.may_grow and stream.has_file_offsets
        """Whether the file can be read while it is being written."""

    @property
    def bytes_read(self) -> int:
        """Approximate number of bytes of the file that have been read."""
        return self.input_reader.stream.offset if self._uses_byte_offsets else self._file.tell()

    def iter_chunks(self, tolerated_reject_count: int = 0) -> Iterator[FileChunk]:
        """Yield the file's new items. Raise `FileOverwrittenError` if its content is replaced."""
        last_chunk = None
        for chunk in self.input_reader.iter_validated_chunks(self.cursor, tolerated_reject_count):
            if not self._is_intact():
                raise FileOverwrittenError
            last_chunk = chunk if chunk.items else last_chunk
            yield FileChunk(
                chunk.items, functools.partial(self._build_lazy_position, chunk, self._digest)
            )
            self._digest = self._digest and self._digest.with_items(chunk.items)
        if last_chunk:
            self.cursor = last_chunk.get_cursor_after(len(last_chunk.items) - 1)

    def find_position_after[T](
        self, expected_digest: RecordDigest, busy_marker: T
    ) -> Generator[T, None, FilePosition | None]:
        """Return the position after the records of `expected_digest`, or None if they differ.

        Yield `busy_marker` after each chunk, so that the caller can interrupt the search.
        """
        remaining_count = expected_digest.record_count
        try:
            for chunk in self.iter_chunks() if self._digest else ():
                if len(chunk.items) >= remaining_count > 0:
                    position = PositionEntry(chunk.get_position_after(remaining_count - 1)).position
                    return position if position and position.digest == expected_digest else None
                remaining_count -= len(chunk.items)
                yield busy_marker
        except StorageError:
            raise
        # The normal read raises it again, after the records that precede it.
        except NidStreamError:
            pass
        return None

    def compute_end_position(self, is_finished: bool) -> FilePosition | None:
        """Return the position after the last yielded item, or None if nothing was read."""
        return self.compute_position(self.cursor, self._digest, is_finished)

    def compute_position(
        self, cursor: Cursor, digest: RecordDigest | None = None, is_finished: bool = False
    ) -> FilePosition | None:
        """Return the position of `cursor`, or None if it is at the start of the file."""
        if not cursor.offset or self._file_fingerprint is None:
            return None
        size = self._file_info.size
        extent = cursor.offset if self._uses_byte_offsets else size - self._trailer_size
        fingerprint = (
            self._file_fingerprint if extent == size else self._try_compute_fingerprint(extent)
        )
        if fingerprint is None:
            extent, fingerprint = size, self._file_fingerprint
        return FilePosition(
            self._path_checksum,
            compute_head_checksum(self._head, extent),
            extent,
            fingerprint,
            self.input_reader.format_name,
            *cursor,
            size if is_finished else None,
            *self._checksum_state,
            max(0.0, self._file_info.mtime),
            *(digest or (None, 0)),
        )

    def _build_lazy_position(
        self, chunk: Chunk, previous_digest: RecordDigest | None, index: int
    ) -> LazyPosition:
        items = chunk.items
        return lambda: self.compute_position(
            chunk.get_cursor_after(index),
            previous_digest and previous_digest.with_items(items[: index + 1]),
        )

    def _try_compute_fingerprint(self, extent: int) -> int | None:
        """Return None if the file changed or is unreadable: computing a position must not raise."""
        with contextlib.suppress(OSError):
            fingerprint = compute_fingerprint(self._file, extent)
            return fingerprint if self._is_intact() else None
        return None

    def _is_intact(self) -> bool:
        if self._checks_for_changes:
            file_stat = os.fstat(self._file.fileno())
            if (file_stat.st_size, file_stat.st_mtime) != self._size_and_mtime:
                if compute_fingerprint(self._file, self._file_info.size) != self._file_fingerprint:
                    return False
                self._size_and_mtime = (file_stat.st_size, file_stat.st_mtime)
        return True
