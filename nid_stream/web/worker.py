"""The server subprocess. `server.py` starts it and documents the protocol."""

import concurrent.futures
import functools
import itertools
import logging
import os
import socket
import sys
import threading
import time
from typing import Any

import orjson

from nid_stream.errors import NidStreamError
from nid_stream.web import listener

_CALL_TIMEOUT_SECONDS = 5.0
_CACHE_TTL_SECONDS = 0.1
_NICENESS = 5


class _ParentConnection(logging.Handler):
    """The pipes to the parent process, which carry callback requests and log records."""

    def __init__(self) -> None:
        super().__init__()
        self._output = sys.stdout.buffer
        self._write_lock = threading.Lock()
        self._call_lock = threading.Lock()
        self._result_cache: dict[str, tuple[float, Any]] = {}
        self._request_ids = itertools.count()
        self._pending_calls: dict[int, concurrent.futures.Future[Any]] = {}

    def send_message(self, **message: Any) -> None:
        with self._write_lock:
            self._output.write(orjson.dumps(message) + b"\n")
            self._output.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.send_message(level=record.levelno, log=self.format(record))

    def call_cached(self, callback_name: str) -> Any:
        """Return the result of the parent's callback, or None if it fails or times out.

        Results are cached for `_CACHE_TTL_SECONDS`, which bounds the load on the parent.
        """
        with self._call_lock:
            expiry, result = self._result_cache.get(callback_name, (0.0, None))
            if time.monotonic() >= expiry:
                result = self._call_parent(callback_name)
                self._result_cache[callback_name] = time.monotonic() + _CACHE_TTL_SECONDS, result
            return result

    def _call_parent(self, callback_name: str) -> Any:
        request_id = next(self._request_ids)
        future = self._pending_calls[request_id] = concurrent.futures.Future()
        try:
            self.send_message(id=request_id, question=callback_name)
            return future.result(_CALL_TIMEOUT_SECONDS)
        except TimeoutError:
            return None
        finally:
            del self._pending_calls[request_id]

    def receive_results(self) -> None:
        """Resolve pending calls from stdin, and exit the process at EOF."""
        try:
            for line in sys.stdin.buffer:
                message = orjson.loads(line)
                if future := self._pending_calls.get(message["id"]):
                    future.set_result(message["answer"])
        finally:
            os._exit(0)


def _serve_app(
    parent: _ParentConnection, server_socket: socket.socket, options: dict[str, Any]
) -> None:
    import uvicorn

    from nid_stream.web.app import create_app

    app = create_app(
        options["folder"],
        listener.get_allowed_hosts(server_socket, options["host"]),
        options["token"],
        **{name: functools.partial(parent.call_cached, name) for name in options["questions"]},
    )
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        server_header=False,
    )
    uvicorn.Server(config).run([server_socket])


def main() -> None:
    """Open the port and report it to the parent before the slow import of FastAPI."""
    parent = _ParentConnection()
    sys.stdout = sys.stderr
    options = orjson.loads(sys.stdin.buffer.readline())
    try:
        server_socket = listener.open_listener(options["host"], options["port"], options["token"])
    except NidStreamError as error:
        parent.send_message(error=str(error))
        return
    parent.send_message(port=server_socket.getsockname()[1], url=listener.get_url(server_socket))
    logging.getLogger().addHandler(parent)
    logging.getLogger("nid_stream").setLevel(logging.INFO)
    if os.name == "posix":
        os.nice(_NICENESS)
    threading.Thread(target=parent.receive_results, daemon=True).start()
    try:
        _serve_app(parent, server_socket, options)
    except Exception:
        logging.getLogger().exception("the server failed")
    os._exit(1)  # A normal exit would wait for the thread that reads stdin.


if __name__ == "__main__":
    main()
