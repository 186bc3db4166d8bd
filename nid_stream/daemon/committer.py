"""Write checkpoints and publish snapshots, in an order that is safe against a crash."""

import logging
import time

from nid_stream.daemon.monitor import Monitor
from nid_stream.daemon.outputs import Outputs
from nid_stream.daemon.source_set import SourceSet
from nid_stream.state.contents import State
from nid_stream.state.directory import StateDirectory
from nid_stream.utils.retry import Retry

logger = logging.getLogger(__name__)

_CHECKPOINT_RECORD_THRESHOLD = 10_000
"""Records read since the last checkpoint, at which the next commit writes a checkpoint."""


class Committer:
    """Saves and publishes a run's state.

    Call `commit` only when every record that the sources have returned has been ingested.
    """

    def __init__(
        self,
        state_directory: StateDirectory,
        state: State,
        source_set: SourceSet,
        outputs: Outputs,
        monitor: Monitor,
    ) -> None:
        self._state_directory, self._state, self._source_set = state_directory, state, source_set
        self._outputs, self._monitor = outputs, monitor
        self.retry = Retry(f"save to {state_directory.path}")
        self.has_unsaved_changes = False
        """Whether the state differs from its checkpoint, apart from the sources' positions."""
        self.is_urgent = state.is_unpublished
        """Whether to publish without waiting for `refresh_interval`."""
        self.has_published = False
        self.saved_at = self.published_at = time.monotonic()
        self._saved_read_count = self._published_read_count = self._read_count
        self._max_saved_story_id = -1
        """The checkpoint has issued every story id up to and including this one."""

    @property
    def _read_count(self) -> int:
        return self._state.model.documents["read"]

    @property
    def _max_story_id(self) -> int:
        snapshot = self._state.model.snapshot
        return max((story.id for story in snapshot.stories), default=-1) if snapshot else -1

    @property
    def unpublished_record_count(self) -> int:
        """The number of records read since the last publication."""
        return self._read_count - self._published_read_count

    def commit(self, should_publish: bool, should_save: bool) -> None:
        """Publish a snapshot, write a checkpoint, or both.

        An `OSError` is recorded in `retry`, and leaves the published data unchanged.
        """
        state = self._state
        try:
            self.has_unsaved_changes |= self._outputs.prepare_commit()
            # Without a checkpoint first, a crash could undo published events or names.
            should_save |= bool(state.events or state.story_events or state.matches)
            should_save |= self.is_urgent or not self.has_published
            # A published story id must not be reassigned if records are replayed in another order.
            should_save |= self._max_story_id > self._max_saved_story_id
            should_save |= not self._source_set.is_replayable
            unsaved_count = self._read_count - self._saved_read_count
            if should_save or unsaved_count >= _CHECKPOINT_RECORD_THRESHOLD:
                self._save_checkpoint()
            if should_publish and self._state_directory.needs_publication(self._state):
                self._publish_snapshot()
        except OSError as error:
            self.is_urgent |= should_publish
            self.retry.record_failure(error)
        else:
            self.is_urgent &= not should_publish
            self.retry.record_success()

    def _save_checkpoint(self) -> None:
        self.has_unsaved_changes |= self._source_set.record_positions(self._state)
        if self.has_unsaved_changes:
            self._outputs.dead_letters.flush()
            with self._monitor.time_step("checkpoint"):
                self._state_directory.save_checkpoint(self._state)
            self._source_set.acknowledge_positions(self._state)
        self.has_unsaved_changes = False
        self.saved_at, self._saved_read_count = time.monotonic(), self._read_count
        self._max_saved_story_id = max(self._max_saved_story_id, self._max_story_id)

    def _publish_snapshot(self) -> None:
        with self._monitor.time_step("publication"):
            self._state_directory.publish_snapshot(self._state)
        self.has_published = True
        self.published_at, self._published_read_count = time.monotonic(), self._read_count
        self._monitor.latest_snapshot = latest = self._state_directory.writer.latest_snapshot or {}
        if self._read_count >= self._monitor.failed_read_count:
            self._monitor.learning_retry.record_success()
        self._outputs.notify_publication()
        fields = {"version": latest["version"], "documents": latest["documents"]}
        message = "published version %d with %d topics"
        logger.debug(message, latest["version"], len(latest["topics"]), extra={"fields": fields})
