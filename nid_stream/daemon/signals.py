"""Convert SIGTERM and SIGINT into a stop request that the loop checks between batches."""

import signal
import time
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopSignal:
    """A context manager that records the first SIGINT or SIGTERM. Enter it on the main thread.

    A second signal terminates the process immediately. One within `grace_seconds` of the first is
    ignored, since wrappers such as `make` and `timeout` forward a signal that the process also
    received.
    """

    def __init__(self, grace_seconds: float = 1.0) -> None:
        self.signal_number: int | None = None
        self._grace_seconds, self._signal_time = grace_seconds, 0.0

    def __enter__(self) -> Self:
        self._previous_handlers = [
            signal.signal(signal_number, self._handle_signal) for signal_number in _SIGNALS
        ]
        return self

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in zip(_SIGNALS, self._previous_handlers, strict=True):
            signal.signal(signal_number, handler)

    def _handle_signal(self, signal_number: int, _: Any) -> None:
        if self.signal_number is None:
            self.signal_number, self._signal_time = signal_number, time.monotonic()
        elif time.monotonic() - self._signal_time > self._grace_seconds:
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`, or until at most 0.2 s after a signal.

        This polls because a signal handler cannot safely set a `threading.Event`.
        """
        deadline = time.monotonic() + seconds
        while self.signal_number is None and (remaining_seconds := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining_seconds, 0.2))
