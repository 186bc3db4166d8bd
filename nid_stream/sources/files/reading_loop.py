"""Schedule and read files, in short steps that a poll can stop between."""

import functools
import itertools
import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import IO, Any, NamedTuple

from nid_stream.config.reading import ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.sources.base import Item
from nid_stream.sources.files.file_reader import FileOverwrittenError, FileReader
from nid_stream.sources.files.listing import FileLister, apply_file_stat, format_address, open_file
from nid_stream.sources.files.positions import (
    FilePosition,
    LazyPosition,
    PositionEntry,
    PositionTable,
    compute_path_checksum,
    iter_checksums,
    read_at,
)
from nid_stream.sources.files.remote import is_remote
from nid_stream.sources.files.watcher import DEBOUNCE_SECONDS, FileWatcher, FollowedFile
from nid_stream.sources.formats.input_stream import StorageError, translate_read_error
from nid_stream.sources.formats.lines import LINE_BREAKS
from nid_stream.sources.rejects import format_pause_message
from nid_stream.utils.input_log import log
from nid_stream.utils.log_deduplicator import LogDeduplicator
from nid_stream.utils.redaction import redact_urls

SCAN_INTERVAL_SECONDS = 0.2
REMOTE_SCAN_INTERVAL_SECONDS = 30.0
SCAN_INTERVAL_FACTOR = 100
"""The scan interval is at least this multiple of a scan's CPU time, which bounds the CPU load."""
WRITER_TIMEOUT_SECONDS = 300.0
"""Idle time after which an unterminated last line is read, and a rotated file is closed."""
RETRY_INTERVAL_SECONDS = 5.0
CHECKSUM_BYTES_PER_SECOND = 10_000_000
"""The maximum average rate at which a growing file is read again to detect edits."""
MAX_OPEN_FILES = 100

_TOLERATED_REJECT_COUNT = 20
_MAX_REPORTED_INPUTS = 100


class PendingChunk(NamedTuple):
    """Items that are ready to return, from `start_index` on.

    `get_position_after(index)` is the value of `entry` once `items[index]` has been returned.
    """

    entry: PositionEntry
    items: list[Item]
    get_position_after: Callable[[int], LazyPosition]
    start_index: int = 0


BUSY_MARKER = PendingChunk(PositionEntry(), [], lambda _: None)
"""Marks a step that produced no items."""


class ReadingLoop:
    """Scans the addresses and reads new records: once, or repeatedly if `is_live`."""

    def __init__(
        self,
        lister: FileLister,
        options: ReadOptions,
        log_deduplicator: LogDeduplicator,
        is_live: bool,
        count_rejects: bool,
    ) -> None:
        self._lister, self._options, self._log_deduplicator = lister, options, log_deduplicator
        self._is_live, self._count_rejects = is_live, count_rejects
        self.pause_messages: dict[object, str] = {}
        """The error message of each paused file, by identity."""
        self.files_to_close: list[IO[bytes]] = []
        """Files that the caller closes, once it needs no position in them."""
        self._errors: dict[str, str] = {}
        self._missing_since: dict[str, float] = {}

    @property
    def error_message(self) -> str | None:
        """The first error message, with the number of other errors."""
        error_count = len(self._errors)
        message_suffix = (
            f" (and {error_count - 1} more could not be read)" if error_count > 1 else ""
        )
        return next(iter(self._errors.values())) + message_suffix if error_count else None

    @property
    def input_errors(self) -> dict[str, str | None]:
        """Error message or None, by name, for the first addresses and the first failing inputs."""
        addresses = dict.fromkeys(
            map(format_address, self._lister.addresses[:_MAX_REPORTED_INPUTS])
        )
        return addresses | dict(itertools.islice(self._errors.items(), _MAX_REPORTED_INPUTS))

    @property
    def lag(self) -> int:
        """Estimated number of unread records."""
        return max(0, self._remaining_bytes) * self._items_read // max(1, self._bytes_read)

    def start_reading(self, saved_position: Any) -> Iterator[PendingChunk | None]:
        """Return an iterator of the chunks after `saved_position`. It yields None when idle."""
        self.watcher = FileWatcher(
            self._lister, PositionTable(saved_position), self._log_deduplicator, self._is_live
        )
        self._remaining_bytes = self._bytes_read = self._items_read = 0
        self.has_ended = False
        return self._iter_chunks()

    def schedule_close(self, followed_file: FollowedFile) -> None:
        """Move the file's handle to `files_to_close`."""
        if followed_file.file:
            self.files_to_close.append(followed_file.file)
            followed_file.file = None

    def _iter_chunks(self) -> Iterator[PendingChunk | None]:
        watcher = self.watcher
        has_remote_address = any(map(is_remote, self._lister.addresses))
        while not self.has_ended:
            start_time, start_cpu_time = time.monotonic(), time.thread_time()
            watcher.scan_files()
            self.pause_messages = {
                key: message for key, message in self.pause_messages.items() if key in watcher.files
            }
            interval = REMOTE_SCAN_INTERVAL_SECONDS if has_remote_address else SCAN_INTERVAL_SECONDS
            scan_cpu_seconds = time.thread_time() - start_cpu_time
            next_scan_time = start_time + max(interval, SCAN_INTERVAL_FACTOR * scan_cpu_seconds)
            yield from self._read_due_files(is_listed=False)
            yield from (BUSY_MARKER for _ in watcher.assign_entries())
            yield from self._read_due_files(is_listed=False)
            yield from self._read_due_files(is_listed=True)
            files = watcher.files.values()
            self.has_ended = not self._is_live and all(
                followed_file.next_read_time is None or followed_file.error_message
                for followed_file in files
            )
            self._collect_errors()
            self._limit_open_files()
            while self._is_live:
                yield None
                if time.monotonic() >= next_scan_time:
                    break

    def _collect_errors(self) -> None:
        now, previous_missing_since = time.monotonic(), self._missing_since
        self._missing_since = {
            name: previous_missing_since.get(name, now)
            for name in self._lister.list_missing_addresses()
        }
        errors = self.watcher.listing_errors | {
            name: f"{name} is missing or not readable"
            for name, missing_since in self._missing_since.items()
            # A log is briefly missing during rotation.
            if now - missing_since >= 2 * DEBOUNCE_SECONDS
        }
        errors |= {
            followed_file.file_info.name: followed_file.error_message
            for followed_file in self.watcher.files.values()
            if followed_file.error_message
        }
        for name, error_message in errors.items():
            self._report_error(name, error_message)
        self._errors = errors
        # `FileSource.poll` raises the first.
        for error_message in list(errors.values())[1:] if self.has_ended else ():
            log.error("%s", error_message)

    def _report_error(self, name: str, error_message: str) -> None:
        if self._is_live and self._errors.get(name) != error_message:
            log.error("%s", error_message)
        self._errors[name] = error_message

    def _limit_open_files(self) -> None:
        open_files = [
            followed_file for followed_file in self.watcher.files.values() if followed_file.file
        ]
        open_files.sort(key=lambda followed_file: followed_file.seconds_since_change)
        for rank, followed_file in enumerate(open_files):
            is_stale = not followed_file.is_listed and (
                not followed_file.entry
                or followed_file.seconds_since_change > WRITER_TIMEOUT_SECONDS
            )
            if rank >= MAX_OPEN_FILES or (
                is_stale and (followed_file.next_read_time is None or not followed_file.entry)
            ):
                self.schedule_close(followed_file)

    def _read_due_files(self, is_listed: bool) -> Iterator[PendingChunk]:
        files = list(self.watcher.files.values())
        open_count = sum(followed_file.file is not None for followed_file in files)
        has_multiple_files = sum(followed_file.is_listed for followed_file in files) > 1
        self._remaining_bytes = sum(
            followed_file.unread_bytes
            for followed_file in files
            if followed_file.next_read_time == 0
        )
        for followed_file in files:
            if (
                followed_file.is_listed != is_listed
                or followed_file.next_read_time is None
                or followed_file.next_read_time > time.monotonic()
            ):
                continue
            if not followed_file.entry or (is_listed and not followed_file.is_verified):
                continue
            was_open = followed_file.file is not None
            followed_file.next_read_time = followed_file.error_message = None
            keep_open = False
            try:
                keep_open = yield from self._read_file(
                    followed_file, followed_file.entry, has_multiple_files
                )
            except FileOverwrittenError:
                followed_file.release_entry()
                followed_file.next_read_time = 0.0 if is_listed else None
                followed_file.is_verified = False
            except FileNotFoundError:
                followed_file.next_read_time = 0.0 if is_listed and self._is_live else None
            except (NidStreamError, OSError) as error:
                read_error = (
                    translate_read_error(followed_file.file_info.name, error)
                    if isinstance(error, OSError)
                    else error
                )
                followed_file.error_message = redact_urls(str(read_error))
                self._report_error(followed_file.file_info.name, followed_file.error_message)
                if self._is_live and isinstance(read_error, StorageError):
                    followed_file.next_read_time = time.monotonic() + RETRY_INTERVAL_SECONDS
            has_capacity = open_count < MAX_OPEN_FILES or (
                followed_file.seconds_since_change < WRITER_TIMEOUT_SECONDS
                and open_count < 2 * MAX_OPEN_FILES
            )
            if keep_open and (was_open or has_capacity):
                open_count += not was_open
            else:
                self.schedule_close(followed_file)
            yield BUSY_MARKER
        self._remaining_bytes = 0

    def _read_file(
        self, followed_file: FollowedFile, entry: PositionEntry, has_multiple_files: bool
    ) -> Generator[PendingChunk, None, bool]:
        """Yield a file's new items. Return whether to keep it open."""
        file_info, start_position = followed_file.file_info, entry.position
        is_local = not followed_file.is_remote
        if followed_file.reject_counter.should_pause:
            self.pause_messages[file_info.identity] = format_pause_message(
                file_info.name, followed_file.reject_counter.examples
            )
        if file_info.identity in self.pause_messages:
            raise NidStreamError(self.pause_messages[file_info.identity])
        file = followed_file.file = followed_file.file or open_file(file_info.path)
        if is_local:
            current_info = apply_file_stat(file_info, os.fstat(file.fileno()))
            if current_info.identity != file_info.identity:
                followed_file.next_read_time = 0.0 if followed_file.is_listed else None
                return False
            followed_file.file_info = file_info = current_info
        may_be_edited = bool(is_local and start_position and start_position.checksummed_bytes)
        if start_position and start_position.finished_size == file_info.size:
            if not may_be_edited or start_position.mtime == file_info.mtime:
                return self._is_live and is_local
            # An append updates mtime before size.
            if self._is_live and followed_file.seconds_since_change < DEBOUNCE_SECONDS:
                followed_file.next_read_time = followed_file.last_change_time + DEBOUNCE_SECONDS
                return True
            if (yield from _verify_checksum(start_position, file)):
                touched_position = start_position._replace(mtime=file_info.mtime)
                yield PendingChunk(entry, [], lambda _: touched_position)
                return self._is_live
            start_position = None
        if self._is_live and not file_info.size:
            return is_local
        is_one_of_many = (
            not file_info.is_explicit and followed_file.change_count < 3
            if self._is_live
            else has_multiple_files
        )
        create_reader = functools.partial(
            FileReader,
            file,
            file_info,
            options=self._options,
            log_deduplicator=self._log_deduplicator,
            has_multiple_files=is_one_of_many,
        )
        reader = create_reader(start_position)
        if (
            self._is_live
            and not reader.is_appendable
            and followed_file.seconds_since_change < DEBOUNCE_SECONDS
        ):
            followed_file.next_read_time = followed_file.last_change_time + DEBOUNCE_SECONDS
            return False
        if start_position and may_be_edited:
            if reader.is_appendable and time.monotonic() < followed_file.next_checksum_time:
                # The position stays unfinished until then, so a restart also checks it.
                followed_file.next_read_time = followed_file.next_checksum_time
            elif not (yield from _check_growing_file(followed_file, start_position, file)):
                start_position, reader = None, create_reader(None)
        previous_digest = followed_file.predecessor_digest
        if start_position:
            # With other options, a member of an archive that failed may now have records.
            is_archive = start_position.format_name in ("zip", "tar")
            previous_digest = start_position.digest if is_archive else None
        if previous_digest and not reader.is_appendable:
            start_position = yield from create_reader(None).find_position_after(
                previous_digest, BUSY_MARKER
            )
            reader = create_reader(start_position)
        if start_position and reader.is_appendable:
            if start_position.finished_size is not None and not followed_file.change_count:
                followed_file.idle_offset = start_position.offset
            if followed_file.idle_offset:
                # A writer that omits the final line break starts its next write with one.
                next_byte = read_at(file, followed_file.idle_offset, 1)
                stream = reader.input_reader.stream
                stream.expects_line_breaks = next_byte not in (b"", *LINE_BREAKS)
        yield from self._read_to_end(followed_file, entry, reader)
        end_position = reader.compute_end_position(is_finished=followed_file.next_read_time is None)
        if end_position is None and not self._is_live:
            self._report_empty_file(followed_file)
        if end_position and is_local:
            end_position = yield from _complete_checksum(end_position, file)
        yield PendingChunk(entry, [], lambda _: end_position)
        return self._is_live and is_local and reader.is_appendable

    def _read_to_end(
        self, followed_file: FollowedFile, entry: PositionEntry, reader: FileReader
    ) -> Iterator[PendingChunk]:
        is_final = (
            not (self._is_live and reader.is_appendable)
            or followed_file.seconds_since_change > WRITER_TIMEOUT_SECONDS
        )
        reader.input_reader.stream.is_complete = is_final
        counted_bytes = followed_file.file_info.size - followed_file.unread_bytes
        tolerated_reject_count = _TOLERATED_REJECT_COUNT if self._is_live else 0
        for items, get_position_after in reader.iter_chunks(tolerated_reject_count):
            if items:
                new_bytes = max(0, reader.bytes_read - counted_bytes)
                counted_bytes += new_bytes
                self._remaining_bytes -= new_bytes
                self._bytes_read += new_bytes
                self._items_read += len(items)
                followed_file.reject_counter.add_items(items if self._count_rejects else ())
            yield PendingChunk(entry, items, get_position_after) if items else BUSY_MARKER
        if not is_final and reader.cursor.offset < followed_file.file_info.size:
            followed_file.next_read_time = min(
                followed_file.next_read_time or math.inf,
                followed_file.last_change_time + 1.01 * WRITER_TIMEOUT_SECONDS,
            )

    def _report_empty_file(self, followed_file: FollowedFile) -> None:
        """Raise if the file is explicit and new, or all files are empty. Otherwise warn."""
        file_info, watcher = followed_file.file_info, self.watcher
        message = f"{file_info.name} holds no records"
        is_last = followed_file is next(reversed(watcher.files.values()))
        all_empty = is_last and not any(entry.position for entry in watcher.table.entries)
        is_new = (
            compute_path_checksum(file_info.rotated_from or file_info.path)
            not in watcher.index.positions_by_path
        )
        if all_empty or (file_info.is_explicit and is_new):
            raise NidStreamError(message)
        log.warning("%s", message)


def _verify_checksum(
    position: FilePosition, file: IO[bytes]
) -> Generator[PendingChunk, None, bool]:
    """Return whether the first `checksummed_bytes` of `file` still have `full_checksum`."""
    checksum = 0
    for _, checksum in iter_checksums(file, 0, position.checksummed_bytes):  # noqa: B007
        yield BUSY_MARKER
    return checksum == position.full_checksum


def _check_growing_file(
    followed_file: FollowedFile, position: FilePosition, file: IO[bytes]
) -> Generator[PendingChunk, None, bool]:
    """Run `_verify_checksum`, and set the earliest time of the next check."""
    is_unchanged = yield from _verify_checksum(position, file)
    interval = position.checksummed_bytes / CHECKSUM_BYTES_PER_SECOND
    followed_file.next_checksum_time = time.monotonic() + interval
    return is_unchanged


def _complete_checksum(
    position: FilePosition, file: IO[bytes]
) -> Generator[PendingChunk, None, FilePosition]:
    for extended_position in position.extend_checksum(file):
        position = extended_position
        yield BUSY_MARKER
    return position
