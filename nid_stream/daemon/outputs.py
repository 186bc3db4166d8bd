"""A run's outputs besides its state: rejected records, shares, snapshots, events and alerts."""

import functools
from collections.abc import Mapping
from typing import Any

from nid_stream.alerts.delivery import Notifier
from nid_stream.alerts.watcher import Watcher
from nid_stream.config.run import RunSettings
from nid_stream.daemon.source_set import SourceBatch
from nid_stream.errors import NidStreamError
from nid_stream.sinks.base import FileSink, Sink
from nid_stream.sinks.shares import ShareQueue
from nid_stream.state import outbox
from nid_stream.state.contents import State
from nid_stream.state.dead_letters import DeadLetterLog
from nid_stream.state.directory import StateDirectory
from nid_stream.utils.retry import Retry


class Outputs:
    """Opens and drives the sinks that `state.options.output` configures."""

    def __init__(
        self,
        state_directory: StateDirectory,
        state: State,
        connection: Mapping[str, Any],
        settings: RunSettings,
    ) -> None:
        self._state_directory, self._state, self._connection = state_directory, state, connection
        self._sinks: list[Sink] = []
        output = state.options.output
        destinations = filter(None, (output.events, output.shares))
        file_paths = [destination for destination in destinations if "://" not in destination]
        state_directory.validate_output_paths(file_paths)
        if len(set(file_paths)) < len(file_paths):
            raise NidStreamError("--events and --shares must be different files")
        self.dead_letters = DeadLetterLog(state_directory.path)
        self.watcher = Watcher(state_directory, state, settings.notify_age)
        self.notifier = Notifier(
            state_directory.path, settings.notify, state_directory.id, settings.notify_age
        )
        self.alert_retries = [self.watcher.retry, *self.notifier.background_tasks]
        """Unlike `retries`, these never end a run."""
        self._forwarders = [
            outbox.Forwarder(
                state_directory.path, queue, to_messages, self._open_sink(destination, ordered=True)
            )
            for destination, queue, to_messages in (
                (output.publish, outbox.SNAPSHOT_QUEUE, outbox.build_snapshot_messages),
                (output.events, outbox.EVENT_QUEUE, outbox.build_event_messages),
            )
            if destination
        ]
        self.share_queue: ShareQueue | None = None
        self._write_retry = Retry(f"write to {state_directory.path}")
        self.retries: list[Retry] = [
            self._write_retry,
            *(forwarder.background_task for forwarder in self._forwarders),
        ]
        if destination := output.shares:
            self.share_queue = ShareQueue(
                self._open_sink(destination, ordered=False), state.pending_shares
            )
            self.retries.append(self.share_queue.background_task)

    def _open_sink(self, destination: str, ordered: bool) -> Sink:
        if "://" not in destination:
            self._sinks.append(FileSink(destination))
        else:
            from nid_stream.sinks.kafka import KafkaSink

            self._sinks.append(KafkaSink(destination, self._connection, ordered))
        return self._sinks[-1]

    def close(self) -> None:
        """Close the sinks."""
        for sink in self._sinks:
            sink.close()

    @property
    def is_full(self) -> bool:
        """Whether reading must pause, because the archive, watcher or share queue is full."""
        return (
            self._state_directory.archive.is_full
            or self.watcher.is_full
            or (self.share_queue is not None and self.share_queue.is_full)
        )

    @property
    def needs_publication(self) -> bool:
        """Whether so many matches or shares are queued that a publication is needed early."""
        return self.watcher.is_full or bool(
            self.share_queue
            and self._state.is_unpublished
            and (self._has_untagged_backlog or self.share_queue.is_full)
        )

    @property
    def _has_untagged_backlog(self) -> bool:
        model = self._state.model
        return self.share_queue is not None and self.share_queue.has_untagged_backlog(
            model.unrefreshed_count, has_topics=bool(model.snapshot and model.snapshot.topics)
        )

    @property
    def is_delivered(self) -> bool:
        """Whether all snapshots, events and tagged documents have been delivered."""
        has_shares = self.share_queue is not None and not self.share_queue.is_empty
        return not has_shares and all(forwarder.is_delivered for forwarder in self._forwarders)

    def add_rejects(self, batch: SourceBatch) -> None:
        """Queue the rejected records of an ingested batch as dead letters."""
        self.dead_letters.add_rejects(batch.rejects)

    def prepare_commit(self) -> bool:
        """Copy the share queue into the state, and match watches. Return whether any matched."""
        if self.share_queue:
            self.share_queue.assign_versions(
                functools.partial(self._state_directory.compute_published_version, self._state)
            )
        self._state.pending_shares = self.share_queue.get_state() if self.share_queue else None
        return self.watcher.emit_matches()

    def notify_publication(self) -> None:
        """Signal to the senders that the outbox may have new entries."""
        self.notifier.scan_outbox()
        for forwarder in self._forwarders:
            forwarder.notify_publication()

    def advance(self, is_prompt: bool) -> bool:
        """Advance every output while the model is idle. Return whether the state changed.

        With `is_prompt`, shares do not wait for the model's next refresh, and alerts do not wait
        for a digest.
        """
        self.notifier.advance_delivery(is_prompt)
        for forwarder in self._forwarders:
            forwarder.advance()
        if self._write_retry.is_due:
            try:
                self.dead_letters.flush()
                self.notifier.save_states()
                self._write_retry.record_success()
            except OSError as error:
                self._write_retry.record_failure(error)
        snapshot, writer = self._state.model.snapshot, self._state_directory.writer
        latest_snapshot = writer.latest_snapshot
        if not (self.share_queue and snapshot and latest_snapshot):
            return False
        is_published = not (self._state.is_unpublished or writer.has_unannounced_version)
        if is_published and (self._has_untagged_backlog or (is_prompt and snapshot.topics)):
            self.share_queue.infer_shares(snapshot, latest_snapshot["version"])
        return self.share_queue.advance(latest_snapshot)
