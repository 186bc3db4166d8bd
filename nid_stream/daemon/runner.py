"""Set up a run on a state directory, and restart it from its checkpoint if the model fails."""

import contextlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nid_stream.config.kafka import validate_distinct_topics
from nid_stream.config.reading import ReadOptions
from nid_stream.config.run import RunConfig
from nid_stream.daemon import resume
from nid_stream.daemon.loop import IngestionLoop, LearningError
from nid_stream.daemon.monitor import Monitor
from nid_stream.daemon.outputs import Outputs
from nid_stream.daemon.signals import StopSignal
from nid_stream.daemon.source_set import SourceSet
from nid_stream.errors import NidStreamError
from nid_stream.sources import open_sources
from nid_stream.sources.base import Source
from nid_stream.sources.files.listing import FileLister
from nid_stream.sources.opening import classify_address, expand_addresses
from nid_stream.state import outbox
from nid_stream.state.contents import State
from nid_stream.state.dead_letters import DEAD_LETTERS_FILENAME
from nid_stream.state.directory import StateDirectory
from nid_stream.state.reader import StateReader

logger = logging.getLogger(__name__)

_OUTCOMES = ("learned", "duplicate", "empty", "rejected")


class Runner:
    """One run. The overrides in `config` take precedence over the state's saved options.

    `make_sources`, unless it is None, is called instead of opening `addresses`.
    """

    def __init__(
        self,
        path: Path,
        addresses: Sequence[str],
        config: RunConfig,
        connection: Mapping[str, Any],
        stop_signal: StopSignal,
        make_sources: Callable[[ReadOptions], list[Source]] | None = None,
    ) -> None:
        self._state_directory = StateDirectory(path)
        self._addresses, self._config, self._connection = addresses, config, connection
        self._stop_signal, self._make_sources = stop_signal, make_sources
        self._settings = config.run
        self._monitor = Monitor(path, self._settings.stuck_time)
        self._initial_counts: dict[str, int] | None = None
        self._start_time = time.monotonic()

    def run(self) -> bool:
        """Run until the input ends or a signal arrives.

        Return False if a signal stopped a finite input before its end.
        """
        # Check before initializing the state directory: if it is also a source directory, the
        # state's files would be added to the source.
        if self._state_directory.path.is_dir():
            addresses = expand_addresses(self._addresses)
            files = [address for address in addresses if classify_address(address) == "files"]
            FileLister(files, [self._state_directory.path]).validate_addresses(allow_empty=True)
        with self._state_directory, self._monitor, self._start_server():
            while True:
                with contextlib.ExitStack() as stack:
                    state, source_set, loop = self._build_loop(stack)
                    try:
                        loop.run()
                        break
                    except LearningError as error:
                        self._handle_learning_error(error, source_set)
        if self._state_directory.writer.latest_snapshot:
            self._log_summary(state, is_complete=source_set.error is None)
        if source_set.error:
            raise source_set.error
        return source_set.is_live or source_set.is_finished or self._settings.follow

    def _start_server(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        if address := self._settings.serve:
            from nid_stream.daemon.metrics import MetricsCollector
            from nid_stream.web.server import start_server

            host, port = address
            monitor, token = self._monitor, self._settings.token
            metrics = MetricsCollector(monitor)
            server = start_server(
                self._state_directory.path, host, port, token, monitor.is_healthy, metrics.render
            )
            stack.callback(server.stop)
            logger.info("serving the dashboard at %s", server.url)
        return stack

    def _build_loop(self, stack: contextlib.ExitStack) -> tuple[State, SourceSet, IngestionLoop]:
        state_directory = self._state_directory
        saved_state = state_directory.load_state()
        previous_settings = resume.get_comparable_settings(saved_state) if saved_state else None
        previous_publish = saved_state.options.output.publish if saved_state else None
        state = resume.apply_config(saved_state, self._config, self._addresses)
        settings = self._settings
        sources = [stack.enter_context(source) for source in self._open_sources(state)]
        source_set = SourceSet(sources, state, settings.skip_unusable)
        if self._initial_counts is None:
            self._initial_counts = dict(state.model.documents)
            if saved_state:
                logger.info(
                    "resuming %s after %s records",
                    state_directory.path,
                    f"{self._initial_counts['read']:,}",
                )
        if source_set.is_live or settings.follow:
            resume.configure_live_run(state)
        state_directory.resume_archive(state)
        state_directory.finish_publishing(state)
        has_new_destination = state.options.output.publish not in (None, previous_publish)
        if has_new_destination and (latest_json := StateReader(state_directory.path).read_latest()):
            outbox.SNAPSHOT_QUEUE.add_entry(
                state_directory.path, state_directory.writer.version, latest_json
            )
        self._monitor.is_live = state_directory.archive.key_allocator.is_live = source_set.is_live
        outputs = Outputs(state_directory, state, self._connection, settings)
        stack.callback(outputs.close)
        has_changed = resume.get_comparable_settings(state) != previous_settings
        loop = IngestionLoop(
            state_directory,
            state,
            source_set,
            outputs,
            self._monitor,
            self._stop_signal,
            settings,
            has_changed,
        )
        return state, source_set, loop

    def _open_sources(self, state: State) -> list[Source]:
        if self._make_sources:
            return self._make_sources(resume.build_read_options(state))
        settings, output = self._settings, state.options.output
        destinations = list(filter(None, (output.publish, output.shares, output.events)))
        validate_distinct_topics(self._addresses, destinations)
        return open_sources(
            self._addresses,
            resume.build_read_options(state),
            follow=settings.follow,
            stop_at_end=settings.stop_at_end,
            skip_unusable=settings.skip_unusable,
            exclude=[
                self._state_directory.path,
                *(Path(destination) for destination in destinations if "://" not in destination),
            ],
            kafka={
                "connection": self._connection,
                "group": output.group or f"nid-stream-{self._state_directory.id}",
                "retry_timeout": settings.retry_time,
            },
        )

    def _handle_learning_error(self, error: LearningError, source_set: SourceSet) -> None:
        """Sleep for the retry delay, or raise `NidStreamError` if the run cannot be retried."""
        retry = self._monitor.learning_retry
        logger.debug("the model failed", exc_info=error.__cause__)
        self._monitor.failed_read_count = error.read_count
        retry.record_failure(error)
        has_timed_out = not source_set.is_live and retry.has_failed_for(self._settings.retry_time)
        if not has_timed_out and source_set.is_replayable:
            self._stop_signal.sleep(retry.delay)
        if has_timed_out or not source_set.is_replayable or self._stop_signal.signal_number:
            raise NidStreamError(
                f"{retry.error_message}; the last checkpoint and snapshot are kept"
            )

    def _log_summary(self, state: State, is_complete: bool) -> None:
        total_counts, initial_counts = state.model.documents, self._initial_counts or {}
        new_counts = {
            outcome: count - initial_counts[outcome] for outcome, count in total_counts.items()
        }
        if new_counts["read"] > 0:
            seconds = time.monotonic() - self._start_time
            logger.info(
                "read %s (%.1f s)",
                format_outcome_counts(new_counts),
                seconds,
                extra={"fields": new_counts},
            )
        elif is_complete:
            logger.info("nothing new to read")
        if initial_counts["read"]:
            logger.info("in all, the state has read %s", format_outcome_counts(total_counts))
        if new_counts["rejected"] > 0:
            logger.warning(
                "the rejected records are in %s", self._state_directory.path / DEAD_LETTERS_FILENAME
            )
        if is_complete and (missing_count := state.model.missing_document_count):
            missing_text = (
                "1 more document is"
                if missing_count == 1
                else f"{missing_count:,} more documents are"
            )
            logger.info("no topics yet: about %s needed", missing_text)


def format_outcome_counts(counts: Mapping[str, int]) -> str:
    """Format the read count and the count of each outcome for the log."""
    outcomes = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in _OUTCOMES)
    return f"{counts['read']:,} record{'s' * (counts['read'] != 1)}: {outcomes}"
