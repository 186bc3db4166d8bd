"""The paths of the published files in a state directory."""

from pathlib import Path

LATEST_FILE = "latest.json"
SNAPSHOTS_DIRECTORY = "snapshots"
HISTORY_FILE = "history.jsonl"
EVENTS_FILE = "events.jsonl"
TOPIC_NAMES_FILE = "names.json"
WATCHES_FILE = "watches.json"


def get_snapshot_path(state_directory: Path, version: int, suffix: str) -> Path:
    """Return the path of snapshot `version`. `suffix` is ".json" or ".npz"."""
    return state_directory / SNAPSHOTS_DIRECTORY / f"{version:08d}{suffix}"


def read_if_present(path: Path) -> bytes | None:
    """Return the content of `path`, or None if it does not exist."""
    try:
        return path.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None
