"""Match files to their positions as they appear, grow, and are renamed or rotated."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from nid_stream.errors import NidStreamError
from nid_stream.sources.files.listing import FileInfo, FileLister, apply_file_stat, open_file
from nid_stream.sources.files.positions import (
    HEAD_BYTES,
    PositionEntry,
    PositionIndex,
    PositionTable,
    RecordDigest,
    compute_path_checksum,
    read_at,
)
from nid_stream.sources.files.remote import is_remote
from nid_stream.sources.formats.file_names import strip_compression_suffix
from nid_stream.sources.formats.input_stream import InputStream, StorageError, translate_read_error
from nid_stream.sources.rejects import RejectCounter
from nid_stream.utils.log_deduplicator import LogDeduplicator

DEBOUNCE_SECONDS = 1.0
"""Time without a change after which a file that is written in one pass is assumed complete."""
_IDLE_SECONDS = 30.0
"""A file that grows after this long without a change is a log, not a copy in progress."""


class FollowedFile:
    """A file, its entry in the position table, and its read schedule."""

    def __init__(self, file_info: FileInfo, is_listed: bool = True) -> None:
        self.file_info = file_info
        self.is_remote = is_remote(file_info.path)
        self.is_listed = is_listed
        """Whether it is among the sources, and has not been rotated or moved away."""
        self.last_change_time = time.monotonic() - max(0.0, time.time() - file_info.mtime)
        """Time of the last change, on the monotonic clock."""
        self.change_count = 0
        self.idle_offset: int | None = None
        """The offset from which it last grew after `_IDLE_SECONDS`, or after an earlier run."""
        self.head = b""
        self.entry: PositionEntry | None = None
        self.is_verified = False
        """Whether its entry has been checked against it since it last changed."""
        self.predecessor_digest: RecordDigest | None = None
        """Digest of the records read from the previous file at this path, a possible prefix."""
        self.next_read_time: float | None = 0.0
        """Monotonic time of the next read, or None if no read is scheduled."""
        self.next_checksum_time = 0.0
        """Monotonic time from which the part already read may be checksummed again."""
        self.file: IO[bytes] | None = None
        """Kept open while it may grow, so that its end can be read even if it is moved away."""
        self.error_message: str | None = None
        self.reject_counter = RejectCounter()

    @property
    def seconds_since_change(self) -> float:
        return time.monotonic() - self.last_change_time

    @property
    def unread_bytes(self) -> int:
        """Approximate number of bytes that remain to be read."""
        position = self.entry and self.entry.position
        if not position:
            return self.file_info.size
        uses_byte_offsets = position.offset == position.extent
        return self.file_info.size - (position.finished_size or uses_byte_offsets * position.offset)

    def update_file_info(self, file_info: FileInfo) -> None:
        """Store `file_info`, and schedule a read if the size or modification time changed."""
        if (file_info.size, file_info.mtime) != (self.file_info.size, self.file_info.mtime):
            if self.seconds_since_change > _IDLE_SECONDS:
                self.idle_offset = self.file_info.size
            self.last_change_time = time.monotonic()
            self.next_read_time = 0.0
            self.is_verified = False
            self.change_count += 1
        self.file_info = file_info

    def acquire_entry(self, entry: PositionEntry) -> None:
        """Become the owner of `entry`, releasing it from any previous owner."""
        if entry.owner:
            entry.owner.release_entry()
        self.entry, entry.owner = entry, self

    def release_entry(self) -> None:
        """Release the entry, so that another file can claim it."""
        if self.entry:
            self.entry.owner = None
        self.entry = self.predecessor_digest = self.idle_offset = None


def has_compression_suffix(path: str) -> bool:
    """Return whether `path` ends in the suffix of a compression format."""
    return strip_compression_suffix(path) != path


def find_unread_generations(
    path: str,
    siblings: Sequence[FileInfo],
    read_generations: Sequence[FileInfo],
    first_read_mtime: float,
) -> list[FileInfo]:
    """Return the unread `siblings` that were rotated from `path` since it was first read.

    `read_generations` have been read at least in part. A generation has the name of one of them,
    apart from digits, or the name of `path` with a numeric suffix. It is in the directory of one of
    them or of `path`. Other siblings are not inputs.
    """
    min_mtime = min([first_read_mtime, *(file_info.mtime for file_info in read_generations)])
    name = Path(strip_compression_suffix(path)).name
    patterns = {_compute_name_pattern(file_info.path) for file_info in read_generations} | {
        _compute_name_pattern(name + separator + "1") for separator in ".-_"
    }
    sibling_paths = {file_info.path for file_info in siblings}
    directories = {
        Path(file_path).parent
        for file_path in (path, *(file_info.path for file_info in read_generations))
    }
    return [
        file_info
        for file_info in siblings
        if file_info.size and file_info not in read_generations and file_info.mtime >= min_mtime
        if _compute_name_pattern(file_info.path) in patterns
        and Path(file_info.path).parent in directories
        # While a generation is being compressed, both files exist.
        if not (
            has_compression_suffix(file_info.path)
            and strip_compression_suffix(file_info.path) in sibling_paths
        )
    ]


def _compute_name_pattern(path: str) -> str:
    return re.sub(r"\d(?:[\d_T:-]*\d)?", "0", Path(strip_compression_suffix(path)).name)


class FileWatcher:
    """Assigns each file an entry in the position table. An entry has one owner at a time."""

    def __init__(
        self,
        lister: FileLister,
        table: PositionTable,
        log_deduplicator: LogDeduplicator,
        is_live: bool,
    ) -> None:
        self.table = table
        self.files: dict[object, FollowedFile] = {}
        self.listing_errors: dict[str, str] = {}
        """Error message, by name, for each address that the last scan could not list."""
        self.index = PositionIndex(())
        self._lister = lister
        self._log_deduplicator = log_deduplicator
        self._is_live = is_live

    def scan_files(self) -> None:
        """Update `files` from a new listing. Files that were moved away are ordered first."""
        self.listing_errors = {}
        listed_files = {
            file_info.identity: file_info
            for file_info in self._lister.list_files(errors=self.listing_errors)
        }
        files = {}
        for identity, followed_file in self.files.items():
            if identity in listed_files:
                continue
            if followed_file.file and not followed_file.is_remote:
                if followed_file.is_listed:
                    followed_file.last_change_time = time.monotonic()
                followed_file.update_file_info(
                    apply_file_stat(followed_file.file_info, os.fstat(followed_file.file.fileno()))
                )
            elif followed_file.is_listed or followed_file.next_read_time is None:
                followed_file.release_entry()
                continue
            followed_file.is_listed = False
            files[identity] = followed_file
        for identity, file_info in listed_files.items():
            followed_file = files[identity] = self.files.get(identity) or FollowedFile(file_info)
            followed_file.update_file_info(file_info)
            followed_file.is_listed = True
        self.files = files

    def assign_entries(self) -> Iterator[None]:
        """Match changed and new files to entries, yielding after each file.

        An unreadable file gets an error message and stays unmatched. Treating it as new would read
        it again from offset 0.
        """
        unverified_files = [
            candidate
            for candidate in self.files.values()
            if candidate.is_listed and not candidate.is_verified
        ]
        for followed_file in unverified_files:
            followed_file.error_message = None
            if followed_file.entry:
                with (
                    _record_storage_errors(followed_file),
                    open_file(followed_file.file_info.path) as file,
                ):
                    position = followed_file.entry.position
                    followed_file.is_verified = position is not None and position.matches_file(file)
                if not (followed_file.is_verified or followed_file.error_message):
                    followed_file.release_entry()
            yield
        unverified_files = [
            candidate
            for candidate in unverified_files
            if not (candidate.is_verified or candidate.error_message)
        ]
        if not unverified_files:
            return
        self.index = PositionIndex(self.table.entries)
        for followed_file in unverified_files if self.index.positions_by_path else ():
            self._claim_entry(followed_file, compute_path_checksum(followed_file.file_info.path))
            yield
        for followed_file in unverified_files if self.index.positions_by_path else ():
            is_unmatched = not (followed_file.entry or followed_file.error_message)
            if is_unmatched and self._claim_entry(followed_file, None, try_decompression=True):
                self._log_deduplicator.log_once(
                    followed_file.file_info.name, "was read before, under another name"
                )
            yield
        for followed_file in unverified_files:
            if not (followed_file.entry or followed_file.error_message):
                self._add_new_file(followed_file)
            followed_file.is_verified = followed_file.entry is not None
        self.table.prune_entries()

    def _add_new_file(self, followed_file: FollowedFile) -> None:
        """Create an entry for a file with new content, and add its rotated predecessors."""
        previous_positions = self.index.positions_by_path.get(
            compute_path_checksum(followed_file.file_info.path), []
        )
        if previous_positions and not followed_file.is_remote:
            self._add_rotated_files(
                followed_file, min(position.mtime for position in previous_positions)
            )
        if not self._may_be_partial_copy(followed_file):
            followed_file.acquire_entry(self.table.add_entry())
            followed_file.predecessor_digest = (
                previous_positions[-1].digest if previous_positions else None
            )

    def _add_rotated_files(self, current_file: FollowedFile, first_read_mtime: float) -> None:
        """Add the rotated generations of `current_file`, which may have unread records."""
        path = current_file.file_info.path
        sibling_infos = self._lister.iter_siblings(path, first_read_mtime)
        siblings = [FollowedFile(file_info, is_listed=False) for file_info in sibling_infos]
        read_generations = []
        for sibling in siblings:
            if followed_file := self.files.get(sibling.file_info.identity):
                read_generations += [] if followed_file.is_listed else [sibling.file_info]
            elif self._claim_entry(sibling, compute_path_checksum(path), try_decompression=True):
                read_generations.append(sibling.file_info)
        unread_files = find_unread_generations(
            path,
            [candidate.file_info for candidate in siblings],
            read_generations,
            first_read_mtime,
        )
        for sibling in siblings:
            if sibling.file_info in unread_files and sibling.file_info.identity not in self.files:
                sibling.acquire_entry(self.table.add_entry())
        siblings.sort(
            key=lambda sibling: (sibling.file_info in unread_files, sibling.file_info.mtime)
        )
        rotated_files = {
            sibling.file_info.identity: sibling for sibling in siblings if sibling.entry
        }
        self.files = rotated_files | self.files

    def _claim_entry(
        self,
        followed_file: FollowedFile,
        path_checksum: int | None,
        try_decompression: bool = False,
    ) -> bool:
        """Assign the file a free entry that matches it, and return whether there was one.

        With `try_decompression`, also match entries against the file's decompressed content.
        """
        file_info = followed_file.file_info
        with _record_storage_errors(followed_file), open_file(file_info.path) as file:
            followed_file.head = read_at(file, 0, HEAD_BYTES)
            for position, entry in self.index.iter_candidates(followed_file.head, path_checksum):
                # A document that has another document as its prefix is still a separate document.
                is_longer_document = (
                    position.format_name == "text"
                    and path_checksum is None
                    and file_info.size > position.extent
                )
                if entry.is_free and not is_longer_document and position.matches_file(file):
                    followed_file.acquire_entry(entry)
                    return True
            if not try_decompression:
                return False
            stream = InputStream(file, file_info.name, seekable=True)
            if stream.has_file_offsets:
                return False
            for position, entry in self.index.iter_candidates(stream.head, path_checksum):
                file.seek(0)
                if entry.is_free and (
                    translated_position := position.translate_to_compressed(file, file_info.size)
                ):
                    entry.value = translated_position
                    followed_file.acquire_entry(entry)
                    return True
        return False

    def _may_be_partial_copy(self, followed_file: FollowedFile) -> bool:
        """Return whether a file may be an incomplete copy of one that has a position."""
        if not self._is_live or followed_file.seconds_since_change >= 2 * DEBOUNCE_SECONDS:
            return False
        sizes = (
            max(position.extent, entry.owner.file_info.size if entry.owner else 0)
            for position, entry in self.index.iter_candidates(followed_file.head, None)
        )
        file_info = followed_file.file_info
        return has_compression_suffix(file_info.path) or any(
            size >= file_info.size for size in sizes
        )


@contextlib.contextmanager
def _record_storage_errors(followed_file: FollowedFile) -> Iterator[None]:
    """Record a storage error. Suppress content errors and missing files, which match nothing."""
    try:
        yield
    except StorageError as error:
        followed_file.error_message = str(error)
    except NidStreamError, FileNotFoundError:
        pass
    except OSError as error:
        followed_file.error_message = str(translate_read_error(followed_file.file_info.name, error))
