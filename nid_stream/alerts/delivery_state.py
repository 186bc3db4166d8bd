"""The files in the alert queue that record what became of each alert, for each receiver."""

import collections
import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from nid_stream.archive.publications import Json
from nid_stream.snapshot.paths import read_if_present
from nid_stream.state.outbox import ALERT_QUEUE
from nid_stream.utils import atomic, journal

logger = logging.getLogger(__name__)

STATES_FILE, REJECTED_FILE, DEFERRED_FILE = "sent.json", "rejected.jsonl", "deferred.json"
MAX_REJECTED_BYTES = 4 * 2**20

type AlertId = tuple[int, int]
"""The version of a queue entry, and an alert's index in that entry."""


class ReceiverState(NamedTuple):
    """One receiver's progress. An alert is settled once it is accepted, rejected or filtered out.

    It is immutable, so the main thread can save it while the receiver's thread replaces it.
    """

    settled_version: int = 0
    """Every alert up to this version is settled."""
    settled_ids: frozenset[AlertId] = frozenset()
    """The settled alerts of later versions."""
    retry_at: float = 0.0
    """The Unix time before which the receiver asked for no request, or 0."""
    rejected_count: int = 0
    last_rejection: str | None = None

    def to_json(self) -> Json:
        """Return the saved form."""
        indices_by_version = collections.defaultdict(list)
        for version, index in sorted(self.settled_ids):
            indices_by_version[str(version)].append(index)
        return self._asdict() | {"settled_ids": indices_by_version}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        """Parse the saved form. Release 0.2.0 saved only `settled_version`."""
        if isinstance(saved, int):
            return cls(saved)
        settled_ids = frozenset(
            (int(version), int(index))
            for version, indices in saved["settled_ids"].items()
            for index in indices
        )
        return cls(
            int(saved["settled_version"]),
            settled_ids,
            float(saved["retry_at"]),
            int(saved["rejected_count"]),
            saved["last_rejection"],
        )


def read_states(state_directory: Path) -> dict[str, ReceiverState]:
    """Return the saved state of each receiver key, or nothing if the file is damaged."""
    path = ALERT_QUEUE.get_directory(state_directory) / STATES_FILE
    try:
        saved = orjson.loads(read_if_present(path) or b"{}")
        return {key: ReceiverState.from_json(state) for key, state in saved.items()}
    except ValueError, TypeError, KeyError, AttributeError:
        logger.warning("%s is damaged, so some alerts may be sent twice", path)
        return {}


def write_states(state_directory: Path, states: Mapping[str, ReceiverState]) -> None:
    """Replace the saved states."""
    content = orjson.dumps({key: state.to_json() for key, state in states.items()})
    atomic.write_bytes(ALERT_QUEUE.get_directory(state_directory) / STATES_FILE, content)


def append_rejections(state_directory: Path, rejections: Sequence[Json]) -> None:
    """Append to `REJECTED_FILE`, and drop its older half beyond `MAX_REJECTED_BYTES`."""
    path = ALERT_QUEUE.get_directory(state_directory) / REJECTED_FILE
    if journal.append_lines(path, journal.encode_lines(rejections)) > MAX_REJECTED_BYTES:
        newest_bytes = path.read_bytes()[-MAX_REJECTED_BYTES // 2 :]
        atomic.write_bytes(path, newest_bytes.partition(b"\n")[2])


class DeferredEntries:
    """The queue entries of runs without receivers, which expire after `max_age_seconds`."""

    def __init__(self, state_directory: Path, max_age_seconds: float) -> None:
        self._state_directory, self._max_age_seconds = state_directory, max_age_seconds
        self._path = ALERT_QUEUE.get_directory(state_directory) / DEFERRED_FILE
        try:
            saved = orjson.loads(read_if_present(self._path) or b"{}")
            self._queued_at = {int(version): float(moment) for version, moment in saved.items()}
        except ValueError, TypeError, AttributeError:
            self._queued_at = {}  # At worst, expired alerts are sent.

    def add_versions(self, versions: Iterable[int]) -> None:
        """Start the expiry period of `versions`, and delete the entries that have expired."""
        self._queued_at |= dict.fromkeys(versions, time.time())
        self._remove_expired_entries()
        atomic.write_bytes(
            self._path, orjson.dumps(self._queued_at, option=orjson.OPT_NON_STR_KEYS)
        )

    def release_entries(self) -> None:
        """Delete the entries that have expired. The others no longer expire."""
        self._remove_expired_entries()
        self._path.unlink(missing_ok=True)

    def _remove_expired_entries(self) -> None:
        cutoff = time.time() - self._max_age_seconds
        expired_versions = [version for version, at in self._queued_at.items() if at < cutoff]
        for version in expired_versions:
            ALERT_QUEUE.remove_entry(self._state_directory, version)
            del self._queued_at[version]
        if expired_versions:
            logger.warning(
                "the alerts of %d publications will not be sent: they waited longer than "
                "--notify-age for a run with --notify",
                len(expired_versions),
            )
