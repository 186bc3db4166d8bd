"""Read, ingest, save and publish, until the input ends or a signal arrives."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from nid_stream.config.run import RunSettings
from nid_stream.daemon.committer import Committer
from nid_stream.daemon.ingestor import Ingestor
from nid_stream.daemon.monitor import Monitor
from nid_stream.daemon.outputs import Outputs
from nid_stream.daemon.signals import StopSignal
from nid_stream.daemon.source_set import BATCH_SIZE, SourceBatch, SourceSet
from nid_stream.errors import NidStreamError
from nid_stream.state import topic_names
from nid_stream.state.contents import State
from nid_stream.state.directory import StateDirectory
from nid_stream.utils.retry import Retry

logger = logging.getLogger(__name__)

_MIN_POLL_INTERVAL_SECONDS, _MAX_POLL_INTERVAL_SECONDS = 0.002, 0.2
_FIRST_SNAPSHOT_IDLE_SECONDS = 0.3
"""Time without a new record after which a live run publishes its first snapshot."""
_STATUS_CHECK_INTERVAL_SECONDS = 0.25
_SHUTDOWN_TIMEOUT_SECONDS = 2.0
"""How long a stopping run waits for a sink. The next run sends any undelivered output."""


class LearningError(Exception):
    """The model raised during a step, so it is inconsistent and must not be saved or used."""

    def __init__(self, cause: Exception, read_count: int) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.read_count = read_count
        """The number of records that the state would have counted if the step had succeeded."""


class IngestionLoop:
    """Drives one in-memory model. After a `LearningError`, a new loop starts from the checkpoint.

    `has_changed` is True if `state` already differs from its checkpoint.
    """

    def __init__(
        self,
        state_directory: StateDirectory,
        state: State,
        source_set: SourceSet,
        outputs: Outputs,
        monitor: Monitor,
        stop_signal: StopSignal,
        settings: RunSettings,
        has_changed: bool,
    ) -> None:
        self._state_directory, self._state = state_directory, state
        self._source_set, self._outputs = source_set, outputs
        self._monitor, self._stop_signal, self._settings = monitor, stop_signal, settings
        self._ingestor = Ingestor(
            state, state_directory.archive, outputs.watcher, outputs.share_queue
        )
        monitor.outcome_counts = state.model.documents
        self._committer = Committer(state_directory, state, source_set, outputs, monitor)
        self._committer.has_unsaved_changes = has_changed
        self._applied_names: topic_names.TopicNames = {}
        self._topic_names_retry = Retry("apply the topics' names")
        is_snapshot_stale = has_changed and bool(state.model.snapshot)
        self._needs_refresh = state.model.unrefreshed_count > 0 or is_snapshot_stale
        self._last_batch_time, self._last_status_check_time = time.monotonic(), 0.0
        self._is_finishing = False

    def run(self) -> None:
        """Run until the input ends or a signal arrives, then save and publish the state."""
        poll_interval = _MIN_POLL_INTERVAL_SECONDS
        with ThreadPoolExecutor(1, "nid-stream-reader") as read_executor:
            while not self._should_stop():
                batch = None if self._outputs.is_full else self._source_set.read_batch()
                if batch:
                    self._ingest_with_prefetch(batch, read_executor)
                    with self._track_step():
                        self._ingestor.assign_stories()
                self._run_periodic_tasks()
                self._commit_if_due()
                if batch:  # After a larger batch, more records are likely to follow sooner.
                    poll_interval = max(
                        _MIN_POLL_INTERVAL_SECONDS,
                        _MAX_POLL_INTERVAL_SECONDS / (len(batch.records) + 1),
                    )
                elif not (self._should_stop() or self._is_match_publication_due()):
                    self._stop_signal.sleep(poll_interval)
                    poll_interval = min(2 * poll_interval, _MAX_POLL_INTERVAL_SECONDS)
        self._shut_down()

    def _should_stop(self) -> bool:
        return self._stop_signal.signal_number is not None or self._source_set.is_finished

    def _is_match_publication_due(self) -> bool:
        return self._outputs.watcher.is_full and self._committer.retry.is_due

    def _ingest_with_prefetch(
        self, batch: SourceBatch | None, read_executor: ThreadPoolExecutor
    ) -> None:
        """Ingest batches, prefetching the next on `read_executor`, until a commit is due.

        Also return if the run is stopping, the outputs are full or no record is available. On
        return, the source positions are exactly at the end of the ingested records.
        """
        while batch:
            self._last_batch_time = time.monotonic()
            self._run_periodic_tasks()
            should_pause = (
                self._should_stop() or self._outputs.is_full or any(self._get_due_actions())
            )
            prefetch = None if should_pause else read_executor.submit(self._source_set.read_batch)
            rejected_count = len(batch.rejects) - batch.retracted_count
            with self._track_step(len(batch.records) + rejected_count):
                self._ingestor.ingest(batch.records, rejected_count)
            self._outputs.add_rejects(batch)
            self._committer.has_unsaved_changes = self._needs_refresh = True
            if prefetch is None:
                return
            batch = prefetch.result()

    @contextlib.contextmanager
    def _track_step(self, record_count: int = 0, is_timed: bool = True) -> Iterator[None]:
        """Time an ingestor call, update the counts, and wrap model errors in `LearningError`."""
        model, monitor = self._state.model, self._monitor
        version = model.snapshot.version if model.snapshot else 0
        start_time = time.perf_counter()
        try:
            yield
            monitor.outcome_counts = model.documents
        except NidStreamError:
            raise
        except Exception as error:
            raise LearningError(error, monitor.outcome_counts["read"] + record_count) from error
        if is_timed and model.snapshot and (refresh_count := model.snapshot.version - version):
            monitor.add_timing("refresh", refresh_count, time.perf_counter() - start_time)

    def _run_periodic_tasks(self) -> None:
        """Advance the outputs, update the heartbeat and the status, and check retry timeouts.

        No other thread may be using the model or the sources.
        """
        is_prompt = self._is_finishing or self._is_input_slow()
        self._committer.has_unsaved_changes |= self._outputs.advance(is_prompt)
        self._committer.is_urgent |= self._outputs.needs_publication
        self._monitor.record_heartbeat()
        retries = [self._committer.retry, *self._outputs.retries]
        if time.monotonic() - self._last_status_check_time >= _STATUS_CHECK_INTERVAL_SECONDS:
            self._last_status_check_time = time.monotonic()
            self._apply_topic_names()
            nonfatal_retries = self._topic_names_retry, *self._outputs.alert_retries
            errors = self._source_set.get_errors()
            errors += [retry.error_message for retry in (*retries, *nonfatal_retries)]
            # Set `source_statuses` first: a change in `errors` makes the monitor write both.
            self._monitor.source_statuses = self._source_set.get_statuses()
            self._monitor.receiver_statuses = self._outputs.notifier.get_statuses()
            self._monitor.errors = [message for message in errors if message]
            self._monitor.latest_snapshot = self._state_directory.writer.latest_snapshot
        source_set, timeout = self._source_set, self._settings.retry_time
        for retry in retries:
            if not source_set.is_live and retry.has_failed_for(timeout):
                source_set.error = source_set.error or NidStreamError(retry.error_message)

    def _apply_topic_names(self) -> None:
        try:
            names = topic_names.read_names(self._state_directory.path)
            has_changed = topic_names.apply_names(names, self._state.model)
            if names != self._applied_names and not has_changed:
                has_changed = topic_names.has_unarchived_flags(self._state_directory.path, names)
            self._applied_names = names
            if has_changed:
                self._state.is_unpublished = True
                self._committer.has_unsaved_changes = self._committer.is_urgent = True
            self._topic_names_retry.record_success()
        except (NidStreamError, OSError) as error:
            self._topic_names_retry.record_failure(error)

    def _get_due_actions(self) -> tuple[bool, bool]:
        """Return `(should_publish, should_save)`."""
        now, committer = time.monotonic(), self._committer
        if not committer.retry.is_due:
            return False, False
        is_first_snapshot_due = (
            self._source_set.is_live
            and not committer.has_published
            and now - self._last_batch_time >= _FIRST_SNAPSHOT_IDLE_SECONDS
        )
        output = self._state.options.output
        is_refresh_due = now - committer.published_at >= output.refresh_interval
        should_publish = is_first_snapshot_due or committer.is_urgent or is_refresh_due
        return should_publish, now - committer.saved_at >= output.checkpoint_interval

    def _commit_if_due(self) -> None:
        should_publish, should_save = self._get_due_actions()
        if should_publish and self._needs_refresh:
            is_streaming = self._source_set.is_live or not self._source_set.is_replayable
            if self._is_input_slow() and not self._committer.is_urgent:
                self._refresh_model()
            elif self._state.model.snapshot and is_streaming:
                with self._track_step(is_timed=False):
                    self._ingestor.refresh_stories()
        should_publish &= self._state.is_unpublished or self._committer.is_urgent
        if should_publish or should_save:
            self._committer.commit(should_publish, should_save)
            self._run_periodic_tasks()  # Start delivering the publication before the next sleep.

    def _is_input_slow(self) -> bool:
        """Return whether documents arrive too slowly to wait for the model's automatic refresh."""
        if self._source_set.is_live:
            return not self._source_set.is_backlogged
        return (
            not self._source_set.is_replayable
            and self._committer.unpublished_record_count < BATCH_SIZE
        )

    def _refresh_model(self) -> None:
        with self._track_step():
            self._ingestor.refresh()
        self._needs_refresh = False
        if self._state_directory.needs_publication(self._state):
            self._state.is_unpublished = self._committer.has_unsaved_changes = True

    def _shut_down(self) -> None:
        source_set = self._source_set
        source_set.record_pause_error()
        if source_set.error and not self._monitor.outcome_counts["read"]:
            return  # A failed first run saves no settings that could conflict with the next run's.
        self._publish_match_backlog()
        # An interrupted run on files is not refreshed, so that it resumes to the same topics.
        is_interrupted = (
            not source_set.is_finished and source_set.is_replayable and not source_set.is_live
        )
        if not is_interrupted or self._state.model.snapshot is None:
            self._refresh_model()
        self._apply_topic_names()
        self._commit_with_retries()
        self._publish_match_backlog()
        self._is_finishing = True
        self._outputs.notifier.begin_shutdown()
        self._run_periodic_tasks()
        self._wait_until(
            lambda: self._outputs.is_delivered and not self._outputs.notifier.is_sending
        )
        # Save the deliveries, so the next run does not resend shares.
        if self._committer.has_unsaved_changes:
            self._commit_with_retries()
        if self._state.match_backlog or not (
            self._outputs.is_delivered and self._outputs.notifier.is_delivered
        ):
            logger.warning("some output has not been delivered: the next run will send it")

    def _publish_match_backlog(self) -> None:
        """Publish until the watcher is not full. After a signal, the next run does that."""
        while self._outputs.watcher.is_full and self._stop_signal.signal_number is None:
            self._commit_with_retries()
            self._run_periodic_tasks()

    def _commit_with_retries(self) -> None:
        self._committer.commit(should_publish=True, should_save=True)
        self._wait_until(self._retry_commit)
        if message := self._committer.retry.error_message:
            raise NidStreamError(message)

    def _retry_commit(self) -> bool:
        """Repeat a failed commit if its retry is due. Return whether the last commit succeeded."""
        retry = self._committer.retry
        if retry.error_message and retry.is_due:
            self._committer.commit(should_publish=True, should_save=True)
        return retry.error_message is None

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        """Poll `is_done`. Time out `_SHUTDOWN_TIMEOUT_SECONDS` after a signal or `SourceSet.error`.

        If no source is live, that error is also set once a task has failed for `retry_time`
        seconds.
        """
        deadline = float("inf")
        while not is_done() and time.monotonic() < deadline:
            if self._stop_signal.signal_number or self._source_set.error:
                deadline = min(deadline, time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS)
            time.sleep(0.01)
            self._run_periodic_tasks()
