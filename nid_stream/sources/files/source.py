"""Files, directories and globs, as one source."""

import collections
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nid_stream.config.reading import DEFAULT_READ_OPTIONS, ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.records.record import RejectedRecord, estimate_bytes
from nid_stream.sources.base import MAX_POLL_BYTES, Item, Source
from nid_stream.sources.files.listing import FileInfo, FileLister, format_address
from nid_stream.sources.files.positions import LazyPosition, PositionEntry
from nid_stream.sources.files.reading_loop import (
    BUSY_MARKER,
    MAX_OPEN_FILES,
    PendingChunk,
    ReadingLoop,
)
from nid_stream.sources.rejects import format_pause_message
from nid_stream.utils.log_deduplicator import LogDeduplicator

_MAX_POLL_SECONDS = 0.25
_MAX_PAUSED_FILES = 20
"""Above this count the whole source pauses, because each pause lists all files again."""


class FileSource(Source):
    """A source that reads each file once, in order, and with `follow` any later additions.

    An unreadable file does not block the others. A live source reports it in `error_message` until
    it changes; any other source raises after reading the rest. With `count_rejects`, rejects are
    also counted per file, so that a file pauses even if its rejects are interleaved with other
    files' usable records.
    """

    key = "files"

    def __init__(
        self,
        addresses: Sequence[str],
        options: ReadOptions = DEFAULT_READ_OPTIONS,
        follow: bool = False,
        exclude: Iterable[str | os.PathLike[str]] = (),
        count_rejects: bool = False,
    ) -> None:
        name_suffix = f" and {len(addresses) - 1} more" if len(addresses) > 1 else ""
        self.name = format_address(addresses[0]) + name_suffix
        self.is_live = follow
        log_deduplicator = LogDeduplicator()
        lister = FileLister(addresses, exclude, log_deduplicator)
        lister.validate_addresses(allow_empty=follow)
        self._loop = ReadingLoop(lister, options, log_deduplicator, follow, count_rejects)
        self.seek(None)

    @property
    def lag(self) -> int:
        return (
            sum(len(chunk.items) - chunk.start_index for chunk in self._pending_chunks)
            + self._loop.lag
        )

    @property
    def input_errors(self) -> Mapping[str, str | None]:
        return self._loop.input_errors

    def seek(self, position: Any) -> None:
        self._chunk_iterator = self._loop.start_reading(position)
        self._pending_chunks: collections.deque[PendingChunk] = collections.deque()
        self._last_batch: list[tuple[PendingChunk, int, LazyPosition]] = []
        self._advanced_entries: set[PositionEntry] = set()
        self.is_finished = False

    def get_position(self) -> Any:
        return self._loop.watcher.table.to_json()

    def poll(self, limit: int) -> list[Item]:
        self._last_batch = []
        files_to_close = self._loop.files_to_close
        if not self._pending_chunks:
            self._close_files()
        items: list[Item] = []
        byte_count, deadline = 0, time.monotonic() + _MAX_POLL_SECONDS
        while len(items) < limit or (self._pending_chunks and not self._pending_chunks[0].items):
            if not self._pending_chunks:
                if len(files_to_close) >= MAX_OPEN_FILES and not items:
                    self._close_files()
                should_return = (
                    len(files_to_close) >= MAX_OPEN_FILES
                    or byte_count >= MAX_POLL_BYTES
                    or time.monotonic() > deadline
                )
                if should_return or (next_chunk := next(self._chunk_iterator, None)) is None:
                    break
                self._pending_chunks.append(next_chunk)
            chunk = self._pending_chunks.popleft()
            stop_index = min(len(chunk.items), chunk.start_index + limit - len(items))
            if chunk is not BUSY_MARKER:
                self._last_batch.append((chunk, stop_index - chunk.start_index, chunk.entry.value))
                chunk.entry.value = chunk.get_position_after(stop_index - 1)
                self._advanced_entries.add(chunk.entry)
                new_items = chunk.items[chunk.start_index : stop_index]
                items += new_items
                byte_count += estimate_bytes(new_items)
            if stop_index < len(chunk.items):
                self._pending_chunks.appendleft(chunk._replace(start_index=stop_index))
        self.error_message = self._loop.error_message
        if self._loop.has_ended and not self._pending_chunks:
            if self.error_message and not items:
                raise NidStreamError(self.error_message)
            self.is_finished = not self.error_message
        return items

    def unread(self, count: int) -> None:
        while count > 0:
            chunk, returned_count, previous_position = self._last_batch.pop()
            if self._pending_chunks and self._pending_chunks[0].items is chunk.items:
                self._pending_chunks.popleft()
            retained_count = max(0, returned_count - count)
            chunk.entry.value = (
                chunk.get_position_after(chunk.start_index + retained_count - 1)
                if retained_count
                else previous_position
            )
            self._pending_chunks.appendleft(
                chunk._replace(start_index=chunk.start_index + retained_count)
            )
            if retained_count:
                self._last_batch.append((chunk, retained_count, previous_position))
            count -= returned_count
            self.is_finished = False

    def pause_input(self, rejects: Sequence[RejectedRecord], position: Any) -> bool:
        def is_from_file(file_info: FileInfo, item: RejectedRecord) -> bool:
            return f"{item.location},".startswith((f"{file_info.name},", f"{file_info.name}/"))

        files = [followed_file.file_info for followed_file in self._loop.watcher.files.values()]
        pause_messages = self._loop.pause_messages
        middle_index = len(rejects) // 2
        matching_files = (info for info in files if is_from_file(info, rejects[middle_index]))
        file_info = next(matching_files, None)
        if (
            not file_info
            or (file_info.is_explicit and len(files) == 1)
            or len(pause_messages) >= _MAX_PAUSED_FILES
        ):
            return False
        file_rejects = [item for item in rejects if is_from_file(file_info, item)]
        pause_messages[file_info.identity] = format_pause_message(file_info.name, file_rejects)
        self.close()
        self.seek(position)
        return True

    def close(self) -> None:
        for followed_file in self._loop.watcher.files.values():
            self._loop.schedule_close(followed_file)
        self._close_files()

    def _close_files(self) -> None:
        """Evaluate lazy positions, which need their files open, then close `files_to_close`."""
        if files_to_close := self._loop.files_to_close:
            for entry in self._advanced_entries:
                entry.value = entry.position
            for file in files_to_close:
                file.close()
            files_to_close.clear()
            self._advanced_entries = set()
