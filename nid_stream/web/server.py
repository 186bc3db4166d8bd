"""Start and supervise the web server for a state directory.

The server is a subprocess (`worker.py`): as a thread it would share the GIL with the model, and
heavy request load would delay learning. The two processes exchange JSON lines over the worker's
stdin and stdout. The worker exits at EOF on stdin, so it never outlives its parent.
"""

import contextlib
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

import orjson

from nid_stream.errors import NidStreamError

_RESTART_DELAY_SECONDS = 2.0

logger = logging.getLogger(__name__)


class Server:
    """A server subprocess that is restarted if it exits."""

    port: int
    url: str

    def __init__(self, options: dict[str, Any], callbacks: dict[str, Callable[[], Any]]) -> None:
        self._options = {**options, "questions": list(callbacks)}
        self._callbacks = callbacks
        self._stop_event = threading.Event()
        self._process_lock = threading.Lock()
        self._start_worker()
        self._thread = threading.Thread(target=self._supervise_worker, name="web", daemon=True)
        self._thread.start()

    @property
    def pid(self) -> int:
        """The worker's process id."""
        return self._process.pid

    def stop(self) -> None:
        """Kill the worker and release the port."""
        with self._process_lock:
            self._stop_event.set()
            self._process.kill()
        self._thread.join()

    def _start_worker(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "nid_stream.web.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Only the parent receives Ctrl-C: it may have to checkpoint.
        )
        self._send_message(self._options)
        reply = self._receive_message() or {"error": "the server process exited during startup"}
        if "error" in reply:
            self._process.communicate()
            raise NidStreamError(reply["error"])
        self.port = self._options["port"] = reply["port"]
        self.url = reply["url"]

    def _send_message(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # A dead worker is detected by EOF on its stdout.
            self._process.stdin.write(orjson.dumps(message) + b"\n")
            self._process.stdin.flush()

    def _receive_message(self) -> dict[str, Any] | None:
        assert self._process.stdout
        line = self._process.stdout.readline()
        return orjson.loads(line) if line.endswith(b"\n") else None

    def _run_callback(self, callback_name: str) -> Any:
        try:
            return self._callbacks[callback_name]()
        except Exception:
            logger.exception("the server's %s callback failed", callback_name)
            return None

    def _supervise_worker(self) -> None:
        while True:
            while message := self._receive_message():
                if "log" in message:
                    logger.log(message["level"], "%s", message["log"])
                else:
                    result = self._run_callback(message["question"])
                    self._send_message({"id": message["id"], "answer": result})
            self._process.communicate()
            if not self._restart_worker():
                return

    def _restart_worker(self) -> bool:
        while not self._stop_event.wait(_RESTART_DELAY_SECONDS):
            with self._process_lock:
                if self._stop_event.is_set():
                    break
                logger.warning("the server process exited; restarting it")
                try:
                    self._start_worker()
                    return True
                except (NidStreamError, OSError) as error:
                    logger.error("%s", error)
        return False


def start_server(
    state_directory: str | os.PathLike[str],
    host: str,
    port: int,
    token: str | None = None,
    healthy: Callable[[], bool] | None = None,
    metrics: Callable[[], bytes] | None = None,
) -> Server:
    """Serve the dashboard and API for `state_directory`, which need not exist yet.

    Return once the port is open. The `healthy` and `metrics` callbacks back /healthz and /metrics,
    and run on a thread of this process.
    """
    callbacks: dict[str, Callable[[], Any]] = {}
    if healthy:
        callbacks["healthy"] = lambda: bool(healthy())
    if metrics:
        callbacks["metrics"] = lambda: metrics().decode()
    options = {"folder": os.fspath(state_directory), "host": host, "port": port, "token": token}
    return Server(options, callbacks)
