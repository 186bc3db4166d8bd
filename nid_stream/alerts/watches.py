"""Saved searches. The `watch` command writes them to a file, which a run rereads periodically."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from nid_stream.archive import full_text
from nid_stream.errors import DamagedFileError, NidStreamError, sanitize_text
from nid_stream.snapshot.paths import WATCHES_FILE, read_if_present
from nid_stream.utils import atomic

MAX_WATCHES = 1000
MAX_NAME_LENGTH = 100


def read_watches(state_directory: Path) -> dict[str, str]:
    """Return each watch's query, by its name."""
    path = state_directory / WATCHES_FILE
    with contextlib.suppress(ValueError, AttributeError):
        watches: dict[str, str] = json.loads(read_if_present(path) or "{}")
        for name, query in watches.items():
            _validate_watch(name, query)
        return watches
    raise DamagedFileError(f"{path} is damaged: fix or delete it")


def add_watch(state_directory: Path, name: str, query: str) -> None:
    """Add or replace the watch `name`, creating `state_directory` if necessary."""
    _validate_watch(name, query)
    state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _edit_watches(state_directory) as watches:
        watches[name] = query
        if len(watches) > MAX_WATCHES:
            raise NidStreamError(f"a state can have at most {MAX_WATCHES:,} watches")


def remove_watch(state_directory: Path, name: str) -> None:
    """Delete a watch, if there is one of that name."""
    with _edit_watches(state_directory) as watches:
        watches.pop(name, None)


def _validate_watch(name: str, query: str) -> None:
    if (
        not name.strip()
        or len(name) > MAX_NAME_LENGTH
        or name.encode(errors="ignore").decode() != name
    ):
        raise NidStreamError(f"a watch's name must be text of 1 to {MAX_NAME_LENGTH} characters")
    if full_text.build_match_expression(query.strip()) == full_text.build_match_expression(""):
        raise NidStreamError(f"the search '{sanitize_text(query)}' has no word to look for")


@contextlib.contextmanager
def _edit_watches(state_directory: Path) -> Iterator[dict[str, str]]:
    from filelock import FileLock

    with FileLock(state_directory / "watches.lock", mode=0o600):
        watches = read_watches(state_directory)
        yield watches
        atomic.write_bytes(state_directory / WATCHES_FILE, json.dumps(watches, indent=1).encode())
