"""Read what a run has published in its state directory, without a lock or NumPy."""

import datetime
import os
import time
from pathlib import Path
from typing import Any

import orjson

from nid_stream.errors import DamagedFileError
from nid_stream.snapshot.paths import (
    LATEST_FILE,
    SNAPSHOTS_DIRECTORY,
    get_snapshot_path,
    read_if_present,
)

STATUS_FILENAME = "status.json"
COUNTERS_FILENAME = "counters.json"

STATUS_TTL_SECONDS = 30.0
"""A run rewrites its status more often than this, so an older status means it has died."""


def format_current_time() -> str:
    """Return the current UTC time in ISO 8601 format, to the second."""
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_snapshot(snapshot_json: bytes, path: Path) -> dict[str, Any]:
    """Parse `snapshot_json`. Raise a `DamagedFileError` that names `path` if it is invalid."""
    try:
        snapshot: dict[str, Any] = orjson.loads(snapshot_json)
        if {"version", "documents", "topics"} <= snapshot.keys():
            return snapshot
    except ValueError, AttributeError:
        pass
    hint = ": the next `nid-stream run` replaces it" if path.name == LATEST_FILE else ""
    raise DamagedFileError(f"{path} is damaged{hint}")


class StateReader:
    """A read-only view of a state directory, which may not exist yet or may be changing."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory)

    def read_latest(self) -> bytes | None:
        """Return the latest snapshot's JSON, or None if there is none."""
        return read_if_present(self.directory / LATEST_FILE)

    def list_versions(self) -> list[int]:
        """Return the retained versions, oldest first."""
        paths = (self.directory / SNAPSHOTS_DIRECTORY).glob("*.json")
        return sorted(int(path.stem) for path in paths if path.stem.isdecimal())

    def read_snapshot(self, version: int) -> bytes | None:
        """Return the JSON of `version`, or None if it is not retained."""
        if not 0 <= version < 2**63:
            return None
        return read_if_present(get_snapshot_path(self.directory, version, ".json"))

    def read_status(self) -> dict[str, Any] | None:
        """Return the status of the run that writes here, or None after a clean exit."""
        content = read_if_present(self.directory / STATUS_FILENAME)
        if not content:
            return None
        status: dict[str, Any] = orjson.loads(content)
        update_time = datetime.datetime.fromisoformat(status["updated"]).timestamp()
        if time.time() - update_time > STATUS_TTL_SECONDS:
            errors = ["the run has stopped without warning"]
            status.update(running=False, healthy=False, problems=errors, documents_per_second=0)
        return status
