"""Read a state directory, caching values derived from the latest snapshot until it changes."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nid_stream.archive.reader import Archive
from nid_stream.snapshot.paths import LATEST_FILE, get_snapshot_path
from nid_stream.state.reader import StateReader, parse_snapshot
from nid_stream.web.word_lookup import WordLookup

if TYPE_CHECKING:
    from nid_stream.snapshot.result import Snapshot


class _RevisionCache[Value]:
    """A thread-safe cache of one value, which is computed once per revision."""

    def __init__(
        self, get_revision: Callable[[], str | None], compute_value: Callable[[], Value]
    ) -> None:
        self._get_revision = get_revision
        self._compute_value = compute_value
        self._lock = threading.Lock()
        self._entry: tuple[str | None, Value] | None = None

    def __call__(self) -> Value:
        with self._lock:
            revision = self._get_revision()
            if self._entry is None or self._entry[0] != revision:
                self._entry = revision, self._compute_value()
            return self._entry[1]


class ParsedSnapshot(NamedTuple):
    """A snapshot's JSON bytes and their successfully parsed content."""

    encoded: bytes
    content: dict[str, Any]


def _parse_if_present(encoded: bytes | None, path: Path) -> ParsedSnapshot | None:
    return None if encoded is None else ParsedSnapshot(encoded, parse_snapshot(encoded, path))


class CachedStateReader(StateReader):
    """A `StateReader` with caches that concurrent requests share."""

    def __init__(self, state_directory: str | os.PathLike[str]) -> None:
        super().__init__(state_directory)
        self.get_parsed_latest = _RevisionCache(
            self.get_revision,
            lambda: _parse_if_present(self.read_latest(), self.directory / LATEST_FILE),
        )
        self.get_model_snapshot = _RevisionCache(self.get_revision, self._load_model_snapshot)
        self.get_word_lookup = _RevisionCache(self.get_revision, self._build_word_lookup)

    @property
    def archive(self) -> Archive:
        """The state directory's archive."""
        return Archive(self.directory)

    def read_parsed_snapshot(self, version: int) -> ParsedSnapshot | None:
        """Return snapshot `version`, or None if it is not retained."""
        path = get_snapshot_path(self.directory, version, ".json")
        return _parse_if_present(self.read_snapshot(version), path)

    def get_revision(self) -> str | None:
        """Return a string that changes with each publication; None before the first."""
        try:
            file_stat = (self.directory / LATEST_FILE).stat()
        except FileNotFoundError:
            return None
        return f"{file_stat.st_ino:x}-{file_stat.st_mtime_ns:x}-{file_stat.st_size:x}"

    def _load_model_snapshot(self) -> Snapshot | None:
        from nid_stream.snapshot.result import Snapshot

        return Snapshot.load(self.directory) if self.get_parsed_latest() else None

    def _build_word_lookup(self) -> WordLookup | None:
        snapshot = self.get_model_snapshot()
        return WordLookup(snapshot) if snapshot and snapshot.topics else None
