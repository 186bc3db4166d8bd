"""Track a run's health, progress and step timings, and write status.json."""

import collections
import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from nid_stream.errors import make_encodable
from nid_stream.state.reader import STATUS_FILENAME, format_current_time
from nid_stream.utils import atomic
from nid_stream.utils.retry import Retry

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.5
_STATUS_INTERVAL_SECONDS = 5.0
_RATE_WINDOW_SECONDS = 10.0


class Monitor:
    """A run's status. The loop replaces attribute values atomically; other threads only read."""

    def __init__(self, state_directory: Path, stuck_time: float) -> None:
        self.outcome_counts: Mapping[str, int] = {}
        self.source_statuses: list[dict[str, Any]] = []
        self.errors: list[str] = []
        self.receiver_statuses: list[dict[str, Any]] = []
        self.latest_snapshot: Mapping[str, Any] | None = None
        self.is_live = False
        self.records_per_second = 0.0
        self.timings = {"refresh": (0, 0.0), "checkpoint": (0, 0.0), "publication": (0, 0.0)}
        """The call count and total seconds of each step."""
        self.learning_retry = Retry("refresh the topics", max_delay=60.0)
        """Stored here because a model failure ends the loop that observed it."""
        self.failed_read_count = 0
        """The read count that a publication must reach to clear the error in `learning_retry`."""
        self.state_directory = state_directory
        self._status_path, self._stuck_time = state_directory / STATUS_FILENAME, stuck_time
        self._heartbeat_time = time.monotonic()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(
            target=self._run_report_loop, name="nid-stream-monitor", daemon=True
        )

    def __enter__(self) -> Monitor:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._status_path.unlink(missing_ok=True)

    def record_heartbeat(self) -> None:
        """Record that the loop is making progress."""
        self._heartbeat_time = time.monotonic()

    @contextlib.contextmanager
    def time_step(self, step: str) -> Iterator[None]:
        """Add the duration of the `with` block to the timings of `step`."""
        start_time = time.perf_counter()
        yield
        self.add_timing(step, 1, time.perf_counter() - start_time)

    def add_timing(self, step: str, count: int, seconds: float) -> None:
        """Add `count` calls that took `seconds` in total to the timings of `step`."""
        total_count, total_seconds = self.timings[step]
        self.timings[step] = (total_count + count, total_seconds + seconds)

    def get_errors(self) -> list[str]:
        """Return the messages of all current errors."""
        is_stuck = time.monotonic() - self._heartbeat_time > self._stuck_time
        monitor_errors = [
            self.learning_retry.error_message,
            is_stuck and f"stuck for over {self._stuck_time:g} s",
        ]
        return self.errors + [message for message in monitor_errors if isinstance(message, str)]

    def is_healthy(self) -> bool:
        """Return whether there is no current error."""
        return not self.get_errors()

    def _run_report_loop(self) -> None:
        samples: collections.deque[tuple[float, int]] = collections.deque()
        last_write_time, last_log_time = 0.0, time.monotonic()
        last_error_state, last_read_count = None, None
        while not self._stop_event.wait(_POLL_INTERVAL_SECONDS):
            now = time.monotonic()
            read_count, errors = self.outcome_counts.get("read"), self.get_errors()
            if read_count is not None:
                samples.append((now, read_count))
                while now - samples[0][0] > _RATE_WINDOW_SECONDS:
                    samples.popleft()
                start_time, start_count = samples[0]
                elapsed_seconds = max(now - start_time, _POLL_INTERVAL_SECONDS)
                self.records_per_second = max(read_count - start_count, 0) / elapsed_seconds
            source_problems = [source["problem"] for source in self.source_statuses]
            error_state = errors, source_problems, self.receiver_statuses
            if error_state != last_error_state or now - last_write_time >= _STATUS_INTERVAL_SECONDS:
                self._write_status(errors)
                last_write_time, last_error_state = now, error_state
            log_interval = 60 if self.is_live else 5
            if sys.stderr.isatty():
                log_interval = 0
            if (
                self.records_per_second
                and read_count != last_read_count
                and now - last_log_time >= log_interval
            ):
                self._log_progress()
                last_log_time, last_read_count = now, read_count

    def _write_status(self, errors: list[str]) -> None:
        status = {
            "running": True,
            "healthy": not errors,
            "problems": list(map(make_encodable, errors)),
            "sources": self.source_statuses,
            "receivers": self.receiver_statuses,
            "documents_per_second": round(self.records_per_second, 1),
            "updated": format_current_time(),
        }
        # The loop reports a full disk, and the run does not depend on this file.
        with contextlib.suppress(OSError):
            atomic.write_bytes(self._status_path, orjson.dumps(status))

    def _log_progress(self) -> None:
        lag = sum(source["lag"] or 0 for source in self.source_statuses)
        rate = self.records_per_second
        logger.info(
            "%s records read, %s a second%s",
            f"{self.outcome_counts['read']:,}",
            f"{rate:,.0f}" if rate >= 10 else f"{rate:.1f}",
            f", about {lag:,} waiting" if lag else "",
            extra={"progress": True},
        )
