"""On-disk queues of published data. An entry is deleted once it has been delivered."""

import contextlib
import errno
import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from nid_stream.archive.publications import Json, collect_events
from nid_stream.archive.schema import parse_iso_time
from nid_stream.config.run import SavedOptions
from nid_stream.sinks.base import Sink
from nid_stream.snapshot.paths import read_if_present
from nid_stream.utils import atomic
from nid_stream.utils.retry import BackgroundTask

logger = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1_000_000
"""Under both the broker's and the producer's default limit of about 1 MiB."""
MAX_QUEUE_BYTES = 256 * 2**20
DAMAGED_DIRECTORY = "outbox/damaged"
_MAX_DAMAGED_FILES, _MAX_DAMAGED_BYTES = 100, 64 * 2**20
_ALERT_FIELDS = frozenset(
    ("kind", "story", "topic", "headline", "label", "link", "articles", "outlets", "time")
)

Messages = list[tuple[bytes, bytes]]


class OutboxQueue(NamedTuple):
    """One subdirectory of the outbox, with a file for each version that has data to send."""

    content_name: str
    subdirectory: str
    is_valid: Callable[[Any], bool]
    """Whether an entry's parsed JSON has the structure that its consumer needs."""
    max_entries: int
    max_bytes: int = MAX_QUEUE_BYTES
    """Beyond either limit the oldest entries are dropped. The newest is always kept."""

    def get_directory(self, state_directory: Path) -> Path:
        """Return the queue's directory within `state_directory`."""
        return state_directory / self.subdirectory

    def _get_entry_path(self, state_directory: Path, version: int) -> Path:
        return self.get_directory(state_directory) / f"{version:08d}.json"

    def list_versions(self, state_directory: Path) -> list[int]:
        """Return the queued versions, oldest first."""
        paths = self.get_directory(state_directory).glob("[0-9]*.json")
        return sorted(int(path.stem) for path in paths if path.stem.isdecimal())

    def add_entry(self, state_directory: Path, version: int, content: bytes) -> None:
        """Queue `content` under `version`, and drop the oldest entries beyond the limits."""
        for queue in (SNAPSHOT_QUEUE, self):  # The first is the parent directory of the others.
            queue.get_directory(state_directory).mkdir(mode=0o700, exist_ok=True)
        atomic.write_bytes(self._get_entry_path(state_directory, version), content)
        versions = self.list_versions(state_directory)
        paths = [self._get_entry_path(state_directory, version) for version in versions]
        for dropped_version in versions[: _count_excess(paths, self.max_entries, self.max_bytes)]:
            logger.warning(
                "the outbox is full: version %d's %s will not be sent",
                dropped_version,
                self.content_name,
            )
            self.remove_entry(state_directory, dropped_version)

    def iter_entries(
        self, state_directory: Path, after: int = 0, until: float = float("inf")
    ) -> Iterator[tuple[int, bytes]]:
        """Yield `(version, content)` for `after < version <= until`, oldest first.

        A damaged entry is logged and moved to `DAMAGED_DIRECTORY`.
        """
        for version in self.list_versions(state_directory):
            if after < version <= until and (content := self._read_entry(state_directory, version)):
                yield version, content

    def _read_entry(self, state_directory: Path, version: int) -> bytes | None:
        path = self._get_entry_path(state_directory, version)
        try:
            content = read_if_present(path)
            if content is None or self.is_valid(orjson.loads(content)):
                return content
        except ValueError, TypeError, KeyError:
            pass
        except OSError as error:
            if error.errno != errno.EIO:
                raise OSError(f"cannot read {path}: {error.strerror}") from error
        self._set_aside(state_directory, path)
        return None

    def _set_aside(self, state_directory: Path, path: Path) -> None:
        directory = state_directory / DAMAGED_DIRECTORY
        directory.mkdir(mode=0o700, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # Another receiver's thread moved it first.
            target = path.replace(directory / f"{path.stem}.{self.content_name}")
            logger.warning(
                "%s is damaged, so its %s will not be sent. It is set aside as %s",
                path,
                self.content_name,
                target,
            )
        paths = sorted(directory.iterdir())
        for old_path in paths[: _count_excess(paths, _MAX_DAMAGED_FILES, _MAX_DAMAGED_BYTES)]:
            old_path.unlink(missing_ok=True)

    def remove_entry(self, state_directory: Path, version: int) -> None:
        """Delete a version's file."""
        self._get_entry_path(state_directory, version).unlink(missing_ok=True)


def _count_excess(paths: Sequence[Path], max_files: int, max_bytes: int) -> int:
    """Return how many of the first `paths` must be deleted to fit the limits, keeping the last."""
    byte_count = 0
    for retained_count, path in enumerate(reversed(paths)):
        with contextlib.suppress(FileNotFoundError):  # It was delivered meanwhile.
            byte_count += path.stat().st_size
        if retained_count and (retained_count >= max_files or byte_count > max_bytes):
            return len(paths) - retained_count
    return 0


def _is_snapshot(content: Any) -> bool:
    return isinstance(content, dict) and "topics" in content


def _is_event_list(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(event, dict) for event in content)


def _is_alert_list(content: Any) -> bool:
    """Raise `ValueError`, `TypeError` or `KeyError` for an invalid time or a missing watch."""
    return _is_event_list(content) and all(
        event.keys() >= _ALERT_FIELDS
        and (event["kind"] == "breaking" or isinstance(event["watch"], str))
        and all(
            isinstance(parse_iso_time(text), int)
            for text in {event["published"], event["time"] or event["published"]}
        )
        for event in content
    )


SNAPSHOT_QUEUE = OutboxQueue("snapshot", "outbox", _is_snapshot, 1000)
EVENT_QUEUE = OutboxQueue("events", "outbox/events", _is_event_list, 10_000)
ALERT_QUEUE = OutboxQueue("alerts", "outbox/alerts", _is_alert_list, 10_000)
SUBDIRECTORIES = tuple(queue.subdirectory for queue in (SNAPSHOT_QUEUE, EVENT_QUEUE, ALERT_QUEUE))


def enqueue_publication(
    state_directory: Path, snapshot: Json, snapshot_json: bytes, options: SavedOptions
) -> None:
    """Queue a published snapshot, its events and its alerts, as configured in `options`."""
    version, events = snapshot["version"], collect_events(snapshot)
    alerts = [event for event in events if event["kind"] in ("breaking", "matched")]
    if options.output.publish:
        SNAPSHOT_QUEUE.add_entry(state_directory, version, snapshot_json)
    if options.output.events and events:
        EVENT_QUEUE.add_entry(
            state_directory, version, orjson.dumps(_add_event_keys(version, events))
        )
    if options.has_receivers and alerts:
        ALERT_QUEUE.add_entry(state_directory, version, orjson.dumps(alerts))


def _add_event_keys(version: int, events: Sequence[Json]) -> list[Json]:
    """Add a `key` to each event: `version`, the event's index and a digest of the event.

    A disk rollback makes a state reissue versions. The digest, which covers the publication time,
    keeps the keys of its events distinct from those that were already delivered.
    """
    digests = (
        hashlib.blake2b(orjson.dumps(event, option=orjson.OPT_SORT_KEYS), digest_size=6).hexdigest()
        for event in events
    )
    return [
        event | {"key": f"{version}-{index}-{digest}"}
        for index, (event, digest) in enumerate(zip(events, digests, strict=True))
    ]


def build_snapshot_messages(version: int, content: bytes) -> Messages:
    """Return a single message with the snapshot, keyed by `version`."""
    return [(str(version).encode(), abridge_snapshot(content))]


def build_event_messages(version: int, content: bytes) -> Messages:
    """Return a message for each event, under a key that is stable across redeliveries.

    An entry of release 0.2.0 stores no keys, and gets those under which that release sent it.
    """
    messages = []
    for index, event in enumerate(orjson.loads(content)):
        key = str(event.setdefault("key", f"{version}-{index}"))
        messages.append((key.encode(), orjson.dumps(event)))
    return messages


def abridge_snapshot(content: bytes) -> bytes:
    """Return snapshot JSON of at most `MAX_MESSAGE_BYTES`, marked "abridged" if truncated."""
    if len(content) <= MAX_MESSAGE_BYTES:
        return content.rstrip()
    snapshot: dict[str, Any] = orjson.loads(content) | {"abridged": True}
    while len(content) > MAX_MESSAGE_BYTES:
        topics = snapshot["topics"]
        list_fields = [
            name for topic in topics[:1] for name in topic if isinstance(topic[name], list)
        ]
        lists_by_field = {name: [topic[name] for topic in topics] for name in list_fields}
        for name in ("events", "stories", "story_events", "matches"):
            lists_by_field[name] = [snapshot.get(name, [])]
        largest_field = max(
            lists_by_field,
            key=lambda name: len(orjson.dumps(lists_by_field[name])) * any(lists_by_field[name]),
        )
        if not any(lists_by_field[largest_field]):
            largest_field, lists_by_field["topics"] = "topics", [topics]
        for entries in lists_by_field[largest_field]:
            half_length = len(entries) // 2
            is_oldest_first = largest_field in ("history", "events", "story_events", "matches")
            entries[:] = (
                entries[len(entries) - half_length :] if is_oldest_first else entries[:half_length]
            )
        content = orjson.dumps(snapshot)
    return content


class Forwarder:
    """Sends a queue to a sink, in the background and in order."""

    def __init__(
        self,
        state_directory: Path,
        queue: OutboxQueue,
        build_messages: Callable[[int, bytes], Messages],
        sink: Sink,
    ) -> None:
        self._state_directory, self._queue = state_directory, queue
        self._build_messages, self._sink = build_messages, sink
        self.background_task = BackgroundTask(f"publish to {sink.name}")
        self._may_have_entries = True

    @property
    def is_delivered(self) -> bool:
        """Whether the queue is empty and no delivery is in progress."""
        return not self._may_have_entries and not self.background_task.is_busy

    def notify_publication(self) -> None:
        """Record that the queue may have new entries."""
        self._may_have_entries = True

    def advance(self) -> None:
        """Collect the last attempt's result, and start another if entries may be queued."""
        self.background_task.collect_result()
        if self.background_task.is_busy:
            return
        self._may_have_entries |= self.background_task.error_message is not None
        if self._may_have_entries and self.background_task.is_due:
            self._may_have_entries = False
            self.background_task.start(self._send_entries)

    def _send_entries(self) -> None:
        for version, content in self._queue.iter_entries(self._state_directory):
            self._sink.deliver(self._build_messages(version, content))
            self._queue.remove_entry(self._state_directory, version)
