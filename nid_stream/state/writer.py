"""Publish snapshots in a state directory, for `StateReader` and `Snapshot.load` to read."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from nid_stream.archive.publications import Json, collect_history_points, get_publication_stamp
from nid_stream.config.run import SavedOptions
from nid_stream.snapshot.paths import (
    EVENTS_FILE,
    HISTORY_FILE,
    LATEST_FILE,
    SNAPSHOTS_DIRECTORY,
    get_snapshot_path,
)
from nid_stream.state import outbox
from nid_stream.state.reader import StateReader, format_current_time
from nid_stream.utils import atomic, journal

if TYPE_CHECKING:
    from nid_stream.snapshot.result import Snapshot

MAX_JOURNAL_BYTES = 4 * 2**20
"""Above this size, the history is downsampled, or the oldest events are dropped."""
MAX_ARRAY_FILES = 3
"""The number of versions that retain their arrays, which are far larger than their JSON."""


class SnapshotWriter:
    """Publishes in two phases: `store_snapshot`, then the idempotent `announce_versions`.

    A version exists once its JSON is in `snapshots/`. `on_announce` is called with the new
    snapshots before the journals, the outbox and latest.json are updated.
    """

    def __init__(
        self, state_directory: Path, on_announce: Callable[[list[Json]], None] = lambda _: None
    ) -> None:
        self._state_directory, self._on_announce = state_directory, on_announce
        self._reader = StateReader(state_directory)
        self._last_history_count = self._read_max_value(HISTORY_FILE, "documents")
        self._last_event_version = self._read_max_value(EVENTS_FILE, "version")
        self.latest_snapshot: Json | None = _parse_publication(self._reader.read_latest())
        """The content of latest.json."""
        self._announced_version: int = (
            self.latest_snapshot["version"] if self.latest_snapshot else 0
        )
        self.version = max([self._announced_version, *self._reader.list_versions()])
        """The highest version ever issued."""
        self.has_unannounced_version = self.version > self._announced_version
        """Whether a version has been stored and not announced."""

    def _read_max_value(self, filename: str, field: str) -> int:
        entries = journal.read_entries(self._state_directory / filename)
        return max((entry[field] for entry in entries), default=0)

    def read_journal_version(self) -> int:
        """Return the highest version in the history and the events journal, or 0."""
        return max(self._read_max_value(HISTORY_FILE, "version"), self._last_event_version)

    def store_snapshot(self, snapshot: Snapshot, matches: Sequence[Json] = ()) -> None:
        """Write a snapshot with a new highest version. Call `announce_versions` next."""
        (self._state_directory / SNAPSHOTS_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
        snapshot.save(get_snapshot_path(self._state_directory, snapshot.version, ".npz"))
        self.store_json(snapshot.to_dict() | ({"matches": matches} if matches else {}))

    def store_json(self, content: Json) -> None:
        """Write a version without its arrays. It is announced, but never becomes the latest."""
        (self._state_directory / SNAPSHOTS_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
        snapshot_json = journal.encode_lines([{**content, "published": format_current_time()}])
        atomic.write_bytes(
            get_snapshot_path(self._state_directory, content["version"], ".json"), snapshot_json
        )
        self.version, self.has_unannounced_version = content["version"], True

    def announce_versions(self, max_snapshots: int, options: SavedOptions) -> None:
        """Append the new versions to the journals, update latest.json, and prune old versions.

        The newest `max_snapshots` versions are retained. `options` selects what is queued in the
        outbox.
        """
        versions = [
            version for version in self._reader.list_versions() if version > self._announced_version
        ]
        stored_json = (self._reader.read_snapshot(version) or b"" for version in versions)
        publications = [
            (snapshot_json, content)
            for snapshot_json in stored_json
            if (content := _parse_publication(snapshot_json))
        ]
        contents = [content for _, content in publications]
        self._on_announce(contents)
        self._extend_history(contents)
        self._extend_events(contents)
        for snapshot_json, content in publications:
            outbox.enqueue_publication(self._state_directory, content, snapshot_json, options)
            if get_snapshot_path(self._state_directory, content["version"], ".npz").exists():
                atomic.write_bytes(self._state_directory / LATEST_FILE, snapshot_json)
                self.latest_snapshot = content
        self._announced_version, self.has_unannounced_version = self.version, False
        for suffix, count in (
            (".json", max_snapshots),
            (".npz", min(max_snapshots, MAX_ARRAY_FILES)),
        ):
            paths = (self._state_directory / SNAPSHOTS_DIRECTORY).glob(f"[0-9]*{suffix}")
            for path in sorted(paths, key=lambda path: (len(path.name), path.name))[:-count]:
                path.unlink()

    def _extend_history(self, contents: list[Json]) -> None:
        history_points: list[Json] = []
        last_count = self._last_history_count
        for content in contents:
            history_points += collect_history_points(content, last_count)
            if history_points:
                last_count = history_points[-1]["documents"]
        if not history_points:
            return
        path = self._state_directory / HISTORY_FILE
        size = journal.append_lines(path, journal.encode_lines(history_points))
        self._last_history_count = history_points[-1]["documents"]
        if size > MAX_JOURNAL_BYTES:
            retained_points = _downsample_history(journal.read_entries(path))
            atomic.write_bytes(path, journal.encode_lines(retained_points))

    def _extend_events(self, contents: list[Json]) -> None:
        new_contents = [
            content for content in contents if content["version"] > self._last_event_version
        ]
        events = [
            event | get_publication_stamp(content)
            for content in new_contents
            for event in content["events"]
        ]
        if not events:
            return
        path = self._state_directory / EVENTS_FILE
        size = journal.append_lines(path, journal.encode_lines(events))
        self._last_event_version = events[-1]["version"]
        if size > MAX_JOURNAL_BYTES:
            events = journal.read_entries(path)
            atomic.write_bytes(path, journal.encode_lines(events[len(events) // 4 :]))


def _parse_publication(snapshot_json: bytes | None) -> Json | None:
    try:
        content = orjson.loads(snapshot_json or b"")
    except orjson.JSONDecodeError:
        return None
    return content if isinstance(content, dict) and "published" in content else None


def _downsample_history(history_points: list[Json]) -> list[Json]:
    """Keep the newest quarter of the points, and half of the rest, evenly spaced in documents."""
    split_index = len(history_points) - max(len(history_points) // 4, 1)
    bucket_width = history_points[split_index]["documents"] / max(split_index // 2, 1)
    point_by_bucket: dict[int, Json] = {}
    for point in history_points[:split_index]:
        point_by_bucket.setdefault(int(point["documents"] / bucket_width), point)
    return [*point_by_bucket.values(), *history_points[split_index:]]
