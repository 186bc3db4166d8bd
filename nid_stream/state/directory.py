"""Lock a state directory, and load, save and publish its state as the only writer."""

import contextlib
import dataclasses
import logging
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import filelock
import orjson

from nid_stream.archive.schema import ARCHIVE_FILENAME
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.errors import DamagedFileError, NidStreamError
from nid_stream.model.validation import validate_checkpoint
from nid_stream.persistence import checkpoints, storage
from nid_stream.snapshot.paths import (
    EVENTS_FILE,
    HISTORY_FILE,
    LATEST_FILE,
    SNAPSHOTS_DIRECTORY,
    TOPIC_NAMES_FILE,
    WATCHES_FILE,
    get_snapshot_path,
)
from nid_stream.state import event_log, outbox, topic_names
from nid_stream.state.contents import State
from nid_stream.state.dead_letters import DEAD_LETTERS_FILENAME
from nid_stream.state.identity import IDENTITY_FILENAME, Identity
from nid_stream.state.reader import STATUS_FILENAME
from nid_stream.state.writer import SnapshotWriter
from nid_stream.utils import atomic

logger = logging.getLogger(__name__)

_LOCK_FILENAME = "writer.lock"
_SUBDIRECTORIES = (checkpoints.CHECKPOINTS_DIRECTORY, SNAPSHOTS_DIRECTORY, *outbox.SUBDIRECTORIES)
_RESERVED_NAMES = (
    *_SUBDIRECTORIES,
    LATEST_FILE,
    HISTORY_FILE,
    EVENTS_FILE,
    STATUS_FILENAME,
    DEAD_LETTERS_FILENAME,
    TOPIC_NAMES_FILE,
    ARCHIVE_FILENAME,
)


class StateLockedError(NidStreamError):
    """Another process holds the state directory's writer lock."""


class StateDirectory:
    """A context manager that creates and locks the directory.

    A minimal writer is::

        with StateDirectory(path) as directory:
            state = directory.load_state() or State(ModelPipeline(ModelSettings()))
            directory.resume_archive(state)
            ingestor = Ingestor(state, directory.archive)
            ingestor.ingest(batch)
            ingestor.refresh()
            directory.save_checkpoint(state)
            directory.publish_snapshot(state)
    """

    def __init__(self, path: str | os.PathLike[str], lock_timeout: float = 1.0) -> None:
        self.path = Path(path)
        self._lock = filelock.FileLock(self.path / _LOCK_FILENAME, timeout=lock_timeout, mode=0o600)

    def __enter__(self) -> Self:
        self._create_or_validate()
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise StateLockedError(f"{self.path} is in use by another nid-stream process") from None
        try:
            self._remove_partial_files()
            self.writer = SnapshotWriter(self.path, self._archive_snapshots)
            self._read_identity()
            self.archive = ArchiveWriter(self.path)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.archive.close()
        finally:
            self._lock.release()

    def _remove_partial_files(self) -> None:
        """Delete what interrupted atomic writes left, except those under other locks."""
        retained_prefixes = f".{TOPIC_NAMES_FILE}", f".{WATCHES_FILE}"
        for directory in (self.path, *(self.path / name for name in _SUBDIRECTORIES)):
            for partial_path in directory.glob(f".*{atomic.PARTIAL_SUFFIX}"):
                if partial_path.is_dir():
                    shutil.rmtree(partial_path)
                elif not partial_path.name.startswith(retained_prefixes):
                    partial_path.unlink()

    def _archive_snapshots(self, snapshots: list[dict[str, Any]]) -> None:
        names = {}
        with contextlib.suppress(DamagedFileError):  # The loop reports this error and continues.
            topic_names.record_inherited_flags(self.path, snapshots)
            names = topic_names.read_names(self.path)
        self.archive.publish(snapshots, names)
        event_log.log_events(snapshots, topic_names.get_hidden_ids(names))

    def _create_or_validate(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise NidStreamError(f"{self.path} is a file, but the state needs a directory")
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = {path.name for path in self.path.iterdir()}
        if not names:
            with contextlib.suppress(PermissionError):  # Another user may own a mounted volume.
                self.path.chmod(0o700)
        elif IDENTITY_FILENAME not in names and (
            conflicts := sorted(names.intersection(_RESERVED_NAMES))
        ):
            raise NidStreamError(
                f"{self.path} holds {conflicts[0]} but no {IDENTITY_FILENAME}, so it is not a "
                "state directory: choose another path"
            )

    def validate_output_paths(self, output_paths: Iterable[str]) -> None:
        """Raise `NidStreamError` if one of `output_paths` is reserved by the state directory."""
        reserved_paths = {self.path.resolve() / name for name in _RESERVED_NAMES}
        for output_path in output_paths:
            if Path(output_path) in reserved_paths:
                raise NidStreamError(
                    f"{output_path} is reserved by the state directory: choose another path"
                )

    def _read_identity(self) -> None:
        is_new = not (self.path / IDENTITY_FILENAME).exists()
        self._identity = identity = Identity() if is_new else Identity.read_file(self.path)
        self.id = identity.id
        self.writer.version = identity.version = max(self.writer.version, identity.version)
        if is_copy := identity.is_copy(self.path):
            identity.skip_to_clock()
            logger.info("%s is a copy: continuing at version %d", self.path, self._next_version)
        if is_copy or identity.marker is None:
            self._write_identity(identity.next_topic_id)

    def _write_identity(self, next_topic_id: int) -> None:
        identity = dataclasses.replace(
            self._identity, next_topic_id=next_topic_id, version=self.writer.version
        )
        identity.write_original(self.path)
        self._identity = identity

    @property
    def _next_version(self) -> int:
        return self._identity.translate_version(self.writer.version + 1)

    def load_state(self) -> State | None:
        """Return the state of the newest valid checkpoint, or None if the directory is new."""
        tree = checkpoints.read_checkpoint(self.path, validate_checkpoint, is_writer=True)
        if tree is None:
            if self.writer.version:
                raise DamagedFileError(
                    f"{self.path} has published topics but its checkpoints are gone: "
                    "restore them from a backup, or start a new state directory"
                )
            return None
        with storage.translate_load_errors(
            self.path / checkpoints.CHECKPOINTS_DIRECTORY, "checkpoint"
        ):
            state = State.from_tree(tree["state"])
            newer_version_count = self._identity.count_versions(
                tree["published"], self.writer.version
            )
            for group in state.pending_shares["tagged"] if state.pending_shares else ():
                if group["version"]:
                    group["version"] = self._identity.translate_version(group["version"])
        if newer_version_count > len(state.superseded_snapshots):
            state.mark_published()
        del state.superseded_snapshots[: max(newer_version_count, 0)]
        arrays_path = get_snapshot_path(self.path, self.writer.version, ".npz")
        if self.writer.latest_snapshot is None or not arrays_path.exists():
            state.is_unpublished = state.model.snapshot is not None
        # An older checkpoint must not reissue the ids that have been published since.
        state.model.reserve_ids(self._identity.next_topic_id, self._identity.next_story_id)
        self._identity.next_story_id = state.model.next_story_id
        return state

    def resume_archive(self, state: State) -> None:
        """Roll the archive back to the checkpoint of `state`, unless they do not match."""
        published = self._identity.describe_publications(self.writer)
        self.archive.pair_with_state(state.archive, published)
        model, max_articles = state.model, state.options.output.keep_articles
        topic_ids = model.snapshot.topic_ids if model.snapshot else ()
        self.archive.resume(
            state.archive, max_articles, model.next_serial, topic_ids, model.is_settled
        )

    def replace_archive(self, source_directory: Path) -> None:
        """Replace the archive with the closed one in `source_directory`.

        Call `resume_archive` next.
        """
        self.archive.close()
        for name in (f"{ARCHIVE_FILENAME}-shm", f"{ARCHIVE_FILENAME}-wal", ARCHIVE_FILENAME):
            (self.path / name).unlink(missing_ok=True)
        for path in sorted(source_directory.glob(f"{ARCHIVE_FILENAME}*"), reverse=True):
            path.rename(self.path / path.name)
        self.archive = ArchiveWriter(self.path)

    def save_checkpoint(self, state: State) -> None:
        """Write a checkpoint atomically and durably. It takes effect once the archive commits."""
        tree = state.to_tree()
        tree["archive"] = state.archive = self.archive.begin_checkpoint()
        checkpoint = {"state": tree, "published": self.writer.version}
        checkpoints.write_checkpoint(self.path, checkpoint, self.archive.commit)
        self.archive.finish_checkpoint()
        # Only saved ids are reserved, so that a run that is killed finds the same stories again.
        self._identity.next_story_id = state.model.next_story_id

    def needs_publication(self, state: State) -> bool:
        """Return whether `state` differs from the latest publication, or one is incomplete."""
        latest_snapshot = self.writer.latest_snapshot
        published_counts = latest_snapshot["documents"] if latest_snapshot else None
        return (
            state.is_unpublished
            or self.writer.has_unannounced_version
            or published_counts != dict(state.model.documents)
        )

    def compute_published_version(self, state: State, model_version: int) -> int:
        """Return the version under which the topics of `model_version` will be published."""
        earlier_count = sum(version < model_version for version, _ in state.superseded_snapshots)
        return self._next_version + earlier_count

    def publish_snapshot(self, state: State) -> None:
        """Publish the model's snapshot under the next version, with the current counts."""
        self.finish_publishing(state)
        if not self.needs_publication(state):
            return
        snapshot = state.model.snapshot
        if snapshot is None:
            raise ValueError("refresh the state before publishing it")
        if state.model.next_topic_id > self._identity.next_topic_id:
            self._write_identity(state.model.next_topic_id)
        self.archive.commit()
        while state.superseded_snapshots:
            content = orjson.loads(state.superseded_snapshots[0][1])
            self.writer.store_json(content | {"version": self._next_version})
            del state.superseded_snapshots[0]
        self.writer.store_snapshot(
            dataclasses.replace(
                state.attach_events(snapshot),
                version=self._next_version,
                documents=dict(state.model.documents),
            ),
            state.matches,
        )
        state.mark_published()
        self.finish_publishing(state)

    def finish_publishing(self, state: State) -> None:
        """Announce any versions that have been stored but not yet announced."""
        if self.writer.has_unannounced_version:
            self._write_identity(self._identity.next_topic_id)
            max_snapshots = state.options.output.keep_snapshots
            self.writer.announce_versions(max_snapshots, state.options)
