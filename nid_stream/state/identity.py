"""Read and write identity.json, and detect that a state directory is a copy.

The file records the inode and ctime of an empty marker file, which no copying tool can preserve.
Each write creates a marker under a new name, so that restoring into the original directory is
detected even by a tool that skips unchanged files.
"""

import dataclasses
import json
import time
import uuid
from pathlib import Path
from typing import Self

from nid_stream.archive.pairing import PublishedState
from nid_stream.errors import DamagedFileError
from nid_stream.state.writer import SnapshotWriter
from nid_stream.utils import atomic

IDENTITY_FILENAME = "identity.json"

_MARKER_PATTERN = "identity.*.marker"
_STORY_ID_EPOCH_MICROSECONDS = 1_767_225_600 * 10**6
"""2026-01-01, which keeps story ids within the 15 digits that a spreadsheet preserves."""
_MAX_SKIPPED_RANGES = 100
"""Exceeded only by ranges above `Identity.version`, which determine the next version."""


def _compute_fingerprint(marker_path: Path) -> str:
    status = marker_path.stat()
    return f"{marker_path.name}:{status.st_ino}:{status.st_ctime_ns}"


@dataclasses.dataclass
class Identity:
    """A state's id, and the bounds of the ids and versions that it has issued."""

    id: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex[:16])
    next_topic_id: int = 0
    next_story_id: int = 0
    version: int = 0
    skipped_versions: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    """Ascending half-open ranges of the versions that another copy may have issued."""
    marker: str | None = None
    """The marker file's fingerprint, or None in a state that has never had one."""

    @classmethod
    def read_file(cls, state_directory: Path) -> Self:
        """Read the identity of `state_directory`."""
        path = state_directory / IDENTITY_FILENAME
        try:
            content = json.loads(path.read_bytes())
            return cls(
                content["id"],
                int(content["next_topic_id"]),
                int(content.get("next_story_id", 0)),
                int(content["version"]),
                [(int(start), int(stop)) for start, stop in content.get("skipped_versions", ())],
                content.get("marker"),
            )
        except ValueError, KeyError, TypeError:
            raise DamagedFileError(f"{path} is damaged: restore it from a backup") from None

    def write_original(self, state_directory: Path) -> None:
        """Write the identity with a new marker, so that `is_copy` is false in `state_directory`."""
        marker_path = state_directory / _MARKER_PATTERN.replace("*", uuid.uuid4().hex[:16])
        marker_path.touch(0o600)
        self._write_file(state_directory, _compute_fingerprint(marker_path))
        for path in state_directory.glob(_MARKER_PATTERN):
            if path != marker_path:
                path.unlink()

    def write_copy(self, state_directory: Path) -> None:
        """Write the identity so that `is_copy` is true in `state_directory`."""
        self._write_file(state_directory, "backup")

    def _write_file(self, state_directory: Path, marker: str) -> None:
        content = {
            "id": self.id,
            "next_topic_id": self.next_topic_id,
            "next_story_id": self.next_story_id,
            "version": self.version,
            "skipped_versions": self.skipped_versions,
            "marker": marker,
        }
        atomic.write_bytes(state_directory / IDENTITY_FILENAME, json.dumps(content).encode())
        self.marker = marker

    def is_copy(self, state_directory: Path) -> bool:
        """Return whether `state_directory` is not where `write_original` wrote this identity."""
        fingerprints = map(_compute_fingerprint, state_directory.glob(_MARKER_PATTERN))
        return self.marker is not None and self.marker not in fingerprints

    def skip_to_clock(self) -> None:
        """Skip every version and story id that another copy can have issued until now.

        A run issues less than one version per millisecond, and one story id per microsecond.
        """
        microseconds, start = time.time_ns() // 1000, self.translate_version(self.version + 1)
        self.skipped_versions.append((start, max(microseconds // 1000, start + 1)))
        passed_count = sum(stop <= self.version for _, stop in self.skipped_versions)
        excess_count = max(len(self.skipped_versions) - _MAX_SKIPPED_RANGES, 0)
        del self.skipped_versions[: min(passed_count, excess_count)]
        self.next_story_id = max(self.next_story_id, microseconds - _STORY_ID_EPOCH_MICROSECONDS)

    def translate_version(self, version: int) -> int:
        """Return `version`, or the version that replaces it if it is in a skipped range."""
        for start, stop in self.skipped_versions:
            if start <= version < stop:
                version += stop - start
        return version

    def count_versions(self, after: int, until: int) -> int:
        """Return the number of versions issued in the range `after < version <= until`."""
        skipped_count = sum(
            stop - start for start, stop in self.skipped_versions if after < start and stop <= until
        )
        return until - after - skipped_count

    def describe_publications(self, writer: SnapshotWriter) -> PublishedState:
        """Return what the archive of this state, whose snapshots `writer` has read, must match."""
        announced_version = writer.latest_snapshot["version"] if writer.latest_snapshot else 0
        stored_version = max(self.version, writer.version)
        return PublishedState(
            self.id, writer.read_journal_version(), announced_version, stored_version
        )
