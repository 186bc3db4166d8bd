"""Copy a state directory consistently, without taking a lock that a run needs.

A run can resume from its files as they are at any instant, as it does after a crash. A backup
captures one instant: it opens the files that depend on each other, starts a read transaction on
the archive, and checks that none of those files has changed meanwhile. The descriptors and the
transaction then stay valid whatever the run replaces or deletes.
"""

import contextlib
import os
import sqlite3
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nid_stream.archive import pairing
from nid_stream.archive.database import open_for_reading, translate_sqlite_errors
from nid_stream.archive.schema import ARCHIVE_FILENAME
from nid_stream.errors import NidStreamError
from nid_stream.persistence import checkpoints
from nid_stream.snapshot import paths
from nid_stream.state import outbox
from nid_stream.state.dead_letters import DEAD_LETTERS_FILENAME
from nid_stream.state.identity import IDENTITY_FILENAME, Identity
from nid_stream.state.reader import COUNTERS_FILENAME, StateReader, parse_snapshot
from nid_stream.state.writer import SnapshotWriter
from nid_stream.utils import atomic

_PINNED_PATTERNS = (
    IDENTITY_FILENAME,
    paths.LATEST_FILE,
    paths.HISTORY_FILE,
    paths.EVENTS_FILE,
    paths.TOPIC_NAMES_FILE,
    paths.WATCHES_FILE,
    DEAD_LETTERS_FILENAME.replace(".", "*."),
    f"{checkpoints.CHECKPOINTS_DIRECTORY}/[0-9]*.npz",
    f"{paths.SNAPSHOTS_DIRECTORY}/[0-9]*.npz",
)
_UNPINNED_PATTERNS = (
    f"{outbox.SNAPSHOT_QUEUE.subdirectory}/**/*",
    f"{paths.SNAPSHOTS_DIRECTORY}/[0-9]*.json",
    COUNTERS_FILENAME,
)
"""Files that may be too many to hold open. One that disappears was delivered or has expired."""
_LISTED_DIRECTORIES = (
    ".",
    checkpoints.CHECKPOINTS_DIRECTORY,
    paths.SNAPSHOTS_DIRECTORY,
    *outbox.SUBDIRECTORIES,
    outbox.DAMAGED_DIRECTORY,
)
_PIN_TIMEOUT_SECONDS, _PIN_RETRY_SECONDS = 60.0, 0.01
_CHUNK_BYTES, _CHUNK_PAGES = 2**24, 2**11
"""The copy is synced in chunks, since one large sync would delay those of the run."""


class _PinnedState(NamedTuple):
    files: Mapping[Path, tuple[BinaryIO, int]]
    """Each open file, with its size at the captured instant."""
    database: sqlite3.Connection | None
    unlocked_archive_time: int | None
    """The archive's mtime in nanoseconds, if the connection holds no lock against a new run."""


def write_backup(state_directory: Path, destination: Path) -> None:
    """Copy `state_directory` to `destination`, which must be absent or an empty directory."""
    destination = destination.resolve()
    _validate_paths(state_directory, destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        atomic.PARTIAL_SUFFIX, f".{destination.name}.", destination.parent
    ) as temporary_name:
        partial_directory = Path(temporary_name)
        with contextlib.ExitStack() as stack:
            pinned_state = _pin_state(state_directory, stack)
            _copy_files(state_directory, pinned_state, partial_directory)
            _copy_archive(state_directory, pinned_state, partial_directory)
        _validate_copy(state_directory, partial_directory)
        Identity.read_file(partial_directory).write_copy(partial_directory)
        for directory, _, _ in partial_directory.walk():
            directory.chmod(0o700)
            atomic.sync_directory(directory)
        partial_directory.replace(destination)
    atomic.sync_directory(destination.parent)


def _validate_paths(state_directory: Path, destination: Path) -> None:
    for name in _LISTED_DIRECTORIES:
        # `glob` and `exists` ignore a missing permission, which would leave files out of the copy.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.scandir(state_directory / name).close()
    if not (state_directory / IDENTITY_FILENAME).exists():
        raise NidStreamError(
            f"{state_directory} is not a state directory: it has no {IDENTITY_FILENAME}"
        )
    if destination.is_relative_to(state_directory.resolve()):
        raise NidStreamError(f"{destination} is inside {state_directory}: choose another path")
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        raise NidStreamError(f"{destination} exists and is not an empty directory")
    if destination.is_mount():
        raise NidStreamError(f"{destination} is a mount point: choose a directory inside it")


def _list_pinned_paths(state_directory: Path) -> set[Path]:
    reader = StateReader(state_directory)
    latest_json, latest_path = reader.read_latest(), state_directory / paths.LATEST_FILE
    latest_version = parse_snapshot(latest_json, latest_path)["version"] if latest_json else 0
    return {path for pattern in _PINNED_PATTERNS for path in state_directory.glob(pattern)} | {
        paths.get_snapshot_path(state_directory, version, ".json")
        for version in reader.list_versions()
        if version >= latest_version
    }


def _pin_state(state_directory: Path, stack: contextlib.ExitStack) -> _PinnedState:
    """Capture one instant of `state_directory`. `stack` closes the files and the connection."""
    deadline = time.monotonic() + _PIN_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.ExitStack() as attempt_stack, contextlib.suppress(FileNotFoundError):
            if pinned_state := _try_pin_state(state_directory, attempt_stack):
                stack.push(attempt_stack.pop_all())
                return pinned_state
        time.sleep(_PIN_RETRY_SECONDS)
    raise NidStreamError(
        f"{state_directory} changed during every attempt to open its files for "
        f"{_PIN_TIMEOUT_SECONDS:.0f} s: try again, or raise the run's --refresh-interval"
    )


def _try_pin_state(state_directory: Path, stack: contextlib.ExitStack) -> _PinnedState | None:
    files = {
        path: stack.enter_context(path.open("rb")) for path in _list_pinned_paths(state_directory)
    }
    statuses = {path: os.fstat(file.fileno()) for path, file in files.items()}
    archive_path, unlocked_archive_time = state_directory / ARCHIVE_FILENAME, None
    with translate_sqlite_errors(archive_path):
        database = open_for_reading(archive_path)
    if database:
        stack.callback(database.close)
        if not Path(f"{archive_path}-shm").exists():
            unlocked_archive_time = archive_path.stat().st_mtime_ns
    if _list_pinned_paths(state_directory) != files.keys():
        return None
    for path, status in statuses.items():
        current_status = path.stat()
        if not os.path.samestat(status, current_status) or status.st_size != current_status.st_size:
            return None
    sized_files = {path: (file, statuses[path].st_size) for path, file in files.items()}
    return _PinnedState(sized_files, database, unlocked_archive_time)


def _copy_files(state_directory: Path, pinned_state: _PinnedState, destination: Path) -> None:
    for path, (file, size) in pinned_state.files.items():
        _copy_file(file, size, destination / path.relative_to(state_directory))
    max_version = max(StateReader(destination).list_versions(), default=0)
    for pattern in _UNPINNED_PATTERNS:
        for path in sorted(state_directory.glob(pattern)):
            is_newer = path.stem.isdecimal() and int(path.stem) > max_version
            is_partial = path.suffix == atomic.PARTIAL_SUFFIX
            if not (path.is_dir() or is_newer or is_partial or path in pinned_state.files):
                with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                    size = os.fstat(file.fileno()).st_size
                    _copy_file(file, size, destination / path.relative_to(state_directory))


def _copy_file(source: BinaryIO, size: int, target_path: Path) -> None:
    target_path.parent.mkdir(parents=True, exist_ok=True)
    target_path.touch(0o600)
    with target_path.open("wb") as target:
        for offset in range(0, size, _CHUNK_BYTES):
            target.write(source.read(min(_CHUNK_BYTES, size - offset)))
            target.flush()
            os.fsync(target.fileno())


def _copy_archive(state_directory: Path, pinned_state: _PinnedState, destination: Path) -> None:
    if pinned_state.database is None:
        return
    source_path, target_path = state_directory / ARCHIVE_FILENAME, destination / ARCHIVE_FILENAME
    target_path.touch(0o600)
    with (
        target_path.open("r+b") as file,
        translate_sqlite_errors(target_path),
        contextlib.closing(sqlite3.connect(target_path)) as target,
    ):
        target.execute("PRAGMA journal_mode = OFF")
        pinned_state.database.backup(
            target, pages=_CHUNK_PAGES, progress=lambda *_: os.fsync(file.fileno())
        )
    if pinned_state.unlocked_archive_time not in (None, source_path.stat().st_mtime_ns):
        raise NidStreamError(f"a run on {state_directory} started during the backup: try again")


def _validate_copy(state_directory: Path, copy_directory: Path) -> None:
    """Raise `NidStreamError` if a run would refuse `copy_directory`."""
    checkpoint = checkpoints.read_checkpoint(copy_directory, lambda _: None, is_writer=False)
    if checkpoint is None:
        raise NidStreamError(f"{state_directory} has no checkpoint yet, so nothing can be copied")
    source_path = state_directory / ARCHIVE_FILENAME
    if not source_path.exists():
        return
    published = Identity.read_file(copy_directory).describe_publications(
        SnapshotWriter(copy_directory)
    )
    with contextlib.ExitStack() as stack:
        database, copy_path = None, copy_directory / ARCHIVE_FILENAME
        if copy_path.exists():
            database = stack.enter_context(contextlib.closing(sqlite3.connect(copy_path)))
        pairing.validate_pair(database, source_path, checkpoint["state"]["archive"], published)
