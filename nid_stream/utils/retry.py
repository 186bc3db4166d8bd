"""Log transient errors, and schedule retries with exponential backoff."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

logger = logging.getLogger(__name__)

_INITIAL_DELAY_SECONDS = 0.25
_LOG_INTERVAL_SECONDS = 60.0


class Retry:
    """The error and backoff state of one task.

    `task` is a verb phrase that follows "cannot" in messages, such as "write a checkpoint". `delay`
    doubles after each failure, up to `max_delay` seconds.
    """

    def __init__(self, task: str, max_delay: float = 10.0) -> None:
        self.task = task
        self.error_message: str | None = None
        self.delay = 0.0
        self._max_delay = max_delay
        self._first_failure_time = self._last_failure_time = self._last_log_time = 0.0

    @property
    def is_due(self) -> bool:
        """Whether `delay` seconds have elapsed since the last failure."""
        return time.monotonic() >= self._last_failure_time + self.delay

    def has_failed_for(self, seconds: float) -> bool:
        """Return whether the task has been failing continuously for at least `seconds`."""
        return (
            self.error_message is not None
            and time.monotonic() - self._first_failure_time >= seconds
        )

    def record_failure(self, cause: BaseException | str) -> None:
        """Record a failed attempt and increase `delay`. Log a repeated error once a minute."""
        message = f"cannot {self.task}: {getattr(cause, 'strerror', None) or cause}"
        self._last_failure_time = now = time.monotonic()
        if self.error_message is None:
            self._first_failure_time = now
        if message != self.error_message or now - self._last_log_time >= _LOG_INTERVAL_SECONDS:
            logger.warning("%s; trying again", message)
            self._last_log_time = now
        self.error_message = message
        self.delay = min(max(2 * self.delay, _INITIAL_DELAY_SECONDS), self._max_delay)

    def record_success(self) -> None:
        """Clear the error, and reset `delay`."""
        if self.error_message is not None:
            logger.info("able to %s again", self.task)
        self.error_message, self.delay = None, 0.0


class BackgroundTask(Retry):
    """A task whose attempts run one at a time on a daemon thread, so they never block exit."""

    _attempt: Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        """Whether an attempt has been started and not collected."""
        return self._attempt is not None

    def start(self, function: Callable[[], None]) -> None:
        """Call `function` on a new thread."""
        attempt: Future[None] = Future()
        self._attempt = attempt

        def run_attempt() -> None:
            try:
                function()
            except Exception as error:
                attempt.set_exception(error)
            else:
                attempt.set_result(None)

        threading.Thread(target=run_attempt, name="nid-stream-background", daemon=True).start()

    def collect_result(self, timeout: float = 0.0) -> bool:
        """Wait up to `timeout` seconds for the attempt, and record its result.

        Return True if it succeeded, and False if it failed, is still running or was not started.
        """
        if self._attempt is None:
            return False
        try:
            error = self._attempt.exception(timeout)
        except TimeoutError:
            return False
        self._attempt = None
        if error is None:
            self.record_success()
        else:
            self.record_failure(error)
        return error is None
