"""Expand an address (a file, directory or glob, local or remote) into files."""

import bisect
import glob
import itertools
import logging
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.sources.files.remote import RemoteFile, is_remote, list_remote_files
from nid_stream.sources.formats.bag_of_words import list_vocabulary_paths
from nid_stream.sources.formats.file_names import (
    get_format_suffix,
    has_supported_suffix,
    is_auxiliary_file,
)
from nid_stream.sources.formats.input_stream import StorageError
from nid_stream.utils.log_deduplicator import LogDeduplicator
from nid_stream.utils.redaction import redact_urls

_TEMPORARY_SUFFIXES = ("tmp", "temp", "part", "partial", "crdownload", "swp")
_MAX_ROTATION_DIRECTORIES = 10
"""Maximum number of subdirectories of a log's directory that are searched for rotated files."""
_COUNT_FILE_PATTERN = re.compile(r"docword|\.(?:ldac|lda-c|dat)\b")


class FileInfo(NamedTuple):
    """A file's metadata at the time of listing."""

    path: str
    identity: tuple[int, int] | str
    """(device, inode), stable across path aliases and renames; or a remote file's URL."""
    size: int
    mtime: float
    is_explicit: bool
    """Whether the address is this file, and not a directory or glob that contains it."""
    rotated_from: str | None = None
    """Path of the log of which this file is a rotated generation."""

    @property
    def name(self) -> str:
        """Display name, with secrets redacted."""
        return format_address(self.path)


class _DirectoryContents(NamedTuple):
    """A directory's sorted entry names, and its (mtime, subdirectory) pairs, newest first."""

    names: list[str]
    subdirectories: list[tuple[float, Path]]


def format_address(address: str) -> str:
    """Return `address` for display: redacted, sanitized and truncated."""
    return sanitize_text(redact_urls(address), 500)


def open_file(path: str) -> IO[bytes]:
    """Open a local or remote file."""
    return cast("IO[bytes]", RemoteFile(path)) if is_remote(path) else Path(path).open("rb", 0)


def apply_file_stat(file_info: FileInfo, file_stat: os.stat_result) -> FileInfo:
    """Return `file_info` with the identity, size and modification time of `file_stat`."""
    identity = (file_stat.st_dev, file_stat.st_ino)
    return file_info._replace(identity=identity, size=file_stat.st_size, mtime=file_stat.st_mtime)


class FileLister:
    """Lists the files of `addresses`, except the `exclude` paths and this process's output."""

    def __init__(
        self,
        addresses: Sequence[str],
        exclude: Iterable[str | os.PathLike[str]] = (),
        log_deduplicator: LogDeduplicator | None = None,
    ) -> None:
        self.addresses = addresses
        self._excluded_paths = [Path(path).expanduser().resolve() for path in exclude]
        self._log_deduplicator = log_deduplicator or LogDeduplicator()
        self._output_identities: set[object] = set()
        self._files_by_address: dict[str, list[FileInfo]] = {}
        self._directory_cache: dict[tuple[Path, int], _DirectoryContents] = {}
        """Contents by (directory, mtime). Thousands of new files may each need the same scan."""

    def validate_addresses(self, allow_empty: bool) -> None:
        """Raise `NidStreamError` for an address that is missing, excluded or has no input files."""
        self._update_output_identities()
        for address in self.addresses:
            name = format_address(address)
            exists = not is_remote(address) and Path(address).exists()
            if exists and self._is_excluded(address):
                raise NidStreamError(f"{name} is this run's own output, or in its state directory")
            if allow_empty and (exists or glob.has_magic(address)):
                continue
            if next(self._expand_address(address), None) is None:
                reason = "no such file or directory" if not exists else "no files to read in"
                raise NidStreamError(f"{reason}: {name}")

    def list_files(
        self, allow_duplicates: bool = False, errors: dict[str, str] | None = None
    ) -> list[FileInfo]:
        """Return the files in address order, then by name; each once unless `allow_duplicates`.

        An address that cannot be listed raises `StorageError`. If `errors` is not None, the message
        is stored there by name instead, and the address's previous listing is reused.
        """
        self._update_output_identities()
        self._directory_cache = {}
        for address in self.addresses:
            try:
                self._files_by_address[address] = list(self._expand_address(address))
            except StorageError as error:
                if errors is None:
                    raise
                errors[format_address(address)] = str(error)
        files = [
            file_info
            for address in self.addresses
            for file_info in self._files_by_address.get(address, ())
        ]
        count_file_paths = (
            file_info.path for file_info in files if _COUNT_FILE_PATTERN.search(file_info.path)
        )
        vocabulary_files = {
            path
            for count_file_path in count_file_paths
            for path in list_vocabulary_paths(count_file_path)
        }
        files = [file_info for file_info in files if file_info.path not in vocabulary_files]
        if allow_duplicates:
            return files
        files_by_identity: dict[object, FileInfo] = {}
        for file_info in files:
            files_by_identity.setdefault(file_info.identity, file_info)
        return list(files_by_identity.values())

    def list_missing_addresses(self) -> list[str]:
        """Return the names of local addresses whose file or directory is missing or unreadable."""
        empty_addresses = (
            candidate
            for candidate in self.addresses
            if not (is_remote(candidate) or self._files_by_address.get(candidate))
        )
        return [
            format_address(address)
            for address in empty_addresses
            if not (
                os.access(address, os.R_OK)
                or os.access(Path(*_get_literal_prefix(address)), os.R_OK)
            )
        ]

    def iter_siblings(self, path: str, min_mtime: float) -> Iterator[FileInfo]:
        """Yield the files that may be rotated generations of the local file `path`.

        Search its directory, and the subdirectories of that modified at or after `min_mtime`.
        """
        file = Path(path)
        modified_directories = [
            directory
            for mtime, directory in self._scan_directory(file.parent).subdirectories
            if mtime >= min_mtime
        ]
        directories = [file.parent, *modified_directories[:_MAX_ROTATION_DIRECTORIES]]
        for directory, separator in itertools.product(directories, "-._"):
            names, prefix = self._scan_directory(directory).names, file.stem + separator
            start_index = bisect.bisect(names, prefix)
            stop_index = bisect.bisect(names, prefix + "\U0010ffff")
            for sibling in map(directory.joinpath, names[start_index:stop_index]):
                if get_format_suffix(sibling.name) == get_format_suffix(path) and sibling.is_file():
                    for file_info in self._iter_local_files(str(sibling), is_explicit=True):
                        yield file_info._replace(rotated_from=path)

    def _scan_directory(self, directory: Path) -> _DirectoryContents:
        try:
            key = directory, directory.stat().st_mtime_ns
            if key not in self._directory_cache:
                with os.scandir(directory) as entry_iterator:
                    entries = list(entry_iterator)
                subdirectories = [
                    (entry.stat().st_mtime, Path(entry)) for entry in entries if entry.is_dir()
                ]
                names = sorted(entry.name for entry in entries)
                self._directory_cache[key] = _DirectoryContents(
                    names, sorted(subdirectories, reverse=True)
                )
        except OSError:
            return _DirectoryContents([], [])
        return self._directory_cache[key]

    def _update_output_identities(self) -> None:
        self._output_identities = set()
        # stdout and stderr may be files too.
        targets: list[int | Path] = [1, 2, *self._excluded_paths]
        for target in targets:
            try:
                file_stat = os.stat(target)  # noqa: PTH116
            except OSError:
                continue
            self._output_identities.add((file_stat.st_dev, file_stat.st_ino))

    def _is_excluded(self, path: str) -> bool:
        return bool(self._excluded_paths) and any(
            map(Path(path).resolve().is_relative_to, self._excluded_paths)
        )

    def _expand_address(self, address: str) -> Iterator[FileInfo]:
        if is_remote(address):
            yield from self._iter_remote_files(address)
        elif Path(address).exists():
            yield from self._iter_local_files(address, is_explicit=True)
        else:
            for path in sorted(glob.glob(address, recursive=True)):  # noqa: PTH207
                if (
                    _is_input_match(address, path)
                    and not any(map(_is_state_directory, Path(path).parents[:2]))
                    and not self._is_excluded(path)
                ):
                    yield from self._iter_local_files(path, is_explicit=False)

    def _iter_local_files(
        self, path: str, is_explicit: bool, ancestor_identities: tuple[object, ...] = ()
    ) -> Iterator[FileInfo]:
        try:
            file_stat = os.stat(path)  # noqa: PTH116
            file_info = apply_file_stat(FileInfo(path, path, 0, 0.0, is_explicit), file_stat)
            if (
                file_info.identity in self._output_identities
                or file_info.identity in ancestor_identities
            ):
                return
            if stat.S_ISREG(file_stat.st_mode):
                yield file_info
            elif stat.S_ISDIR(file_stat.st_mode) and not _is_state_directory(Path(path)):
                with os.scandir(path) as entries:
                    sorted_entries = sorted(entries, key=lambda entry: entry.name)
                for entry in sorted_entries:
                    if entry.is_symlink() and self._is_excluded(entry.path):
                        continue
                    if self._is_input_name(path, entry.name, entry.is_dir()):
                        yield from self._iter_local_files(
                            entry.path, False, (*ancestor_identities, file_info.identity)
                        )
        except FileNotFoundError:
            return
        except OSError as error:
            message = f"cannot be read: {error.strerror}"
            self._log_deduplicator.log_once(
                sanitize_text(path, 500), message, logging.WARNING, path
            )

    def _is_input_name(self, directory: str, name: str, is_directory: bool) -> bool:
        if is_auxiliary_file(name):
            return False
        if is_directory or has_supported_suffix(name):
            return True
        message = f"files ending in .{sanitize_text(get_format_suffix(name))} are skipped"
        self._log_deduplicator.log_once(format_address(directory), message, logging.WARNING)
        return False

    def _iter_remote_files(self, address: str) -> Iterator[FileInfo]:
        try:
            storage_path, remote_files = list_remote_files(address)
        except OSError as error:
            raise StorageError(f"cannot list {format_address(address)}: {error.strerror}") from None
        for url, path, size, version in remote_files:
            if glob.has_magic(storage_path):
                is_input = _is_input_match(storage_path, path)
            else:
                components = PurePosixPath(path).parts[len(PurePosixPath(storage_path).parts) :]
                is_input = all(
                    self._is_input_name(address, component, component != components[-1])
                    for component in components
                )
            if is_input:
                yield FileInfo(url, url, size, version, path == storage_path)


def _get_literal_prefix(pattern: str) -> list[str]:
    """Return the path components of `pattern` before its first wildcard."""
    return list(
        itertools.takewhile(lambda component: not glob.has_magic(component), Path(pattern).parts)
    )


def _is_input_match(pattern: str, path: str) -> bool:
    """Return whether a glob match is an input, unlike, for example, Spark's `_temporary`."""
    *directories, name = Path(path).parts
    if get_format_suffix(name) in _TEMPORARY_SUFFIXES:
        return False
    prefix_length = len(_get_literal_prefix(pattern))
    wildcard_directories = set(directories[prefix_length:]) - set(Path(pattern).parts)
    return not any(map(is_auxiliary_file, (*wildcard_directories, name)))


def _is_state_directory(directory: Path) -> bool:
    return (directory / "latest.json").exists() and (directory / "snapshots").is_dir()
