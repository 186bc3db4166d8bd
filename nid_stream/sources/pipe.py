"""Standard input and named pipes, read on a thread so that a poll does not block on the writer."""

import functools
import queue
import select
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any

from nid_stream.config.reading import DEFAULT_READ_OPTIONS, ReadOptions
from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.records.record import estimate_bytes
from nid_stream.sources.base import MAX_POLL_BYTES, Item, Source
from nid_stream.sources.formats.chunks import Cursor
from nid_stream.sources.formats.input_reader import InputReader
from nid_stream.sources.formats.input_stream import translate_read_error
from nid_stream.utils.log_deduplicator import LogDeduplicator

_FORMAT_DETECTION_SECONDS = 0.5
"""Time after the first line during which more input is buffered for format detection."""
_POLL_TIMEOUT_SECONDS = 0.05
"""Time that a poll waits for its first item, so that a busy writer does not appear idle."""
_MAX_QUEUED_CHUNKS = 32
_LARGE_CHUNK_BYTES = 2 << 20
"""After queuing a chunk of this size, the thread reads no more until the queue is empty."""


class PipeSource(Source):
    """A source that reads a stream to its end. A stream is not seekable, so it has no position."""

    key = "stdin"

    def __init__(self, address: str = "-", options: ReadOptions = DEFAULT_READ_OPTIONS) -> None:
        self.name = "standard input" if address == "-" else sanitize_text(address, 500)
        self._address = address
        self._options = options
        self._queue: queue.Queue[list[Item] | Exception | None] = queue.Queue(_MAX_QUEUED_CHUNKS)
        self._thread = threading.Thread(
            target=self._run_reader, name="nid-stream-pipe", daemon=True
        )
        self._close_event = threading.Event()
        self._pending_items: list[Item] = []
        self._last_batch: list[Item] = []
        self._has_ended = False
        self._error: Exception | None = None

    def seek(self, position: Any) -> None:
        pass

    def get_position(self) -> None:
        return None

    def poll(self, limit: int) -> list[Item]:
        if self._thread.ident is None:
            self._thread.start()
        byte_count = estimate_bytes(self._pending_items)
        while (
            len(self._pending_items) < limit and byte_count < MAX_POLL_BYTES and not self._has_ended
        ):
            try:
                message = self._queue.get(
                    block=not self._pending_items, timeout=_POLL_TIMEOUT_SECONDS
                )
            except queue.Empty:
                break
            if isinstance(message, list):
                self._pending_items += message
                byte_count += estimate_bytes(message)
            else:
                self._has_ended, self._error = True, message
        self._last_batch = self._pending_items[:limit]
        self._pending_items = self._pending_items[limit:]
        if self._error and not self._last_batch:
            raise self._error
        self.is_finished = self._has_ended and not (self._pending_items or self._error)
        return list(self._last_batch)

    def unread(self, count: int) -> None:
        if count:
            self._pending_items[:0] = self._last_batch[-count:]
            del self._last_batch[-count:]
            self.is_finished = False

    def close(self) -> None:
        self._close_event.set()
        while not self._queue.empty():
            self._queue.get()

    def _run_reader(self) -> None:
        try:
            if self._address == "-":
                # A thread blocked in the buffered stream would abort the interpreter at exit.
                self._read_stream(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))
            else:
                with Path(self._address).open("rb", buffering=0) as file:
                    self._read_stream(file)
            self._queue.put(None)
        except OSError as error:
            self._queue.put(translate_read_error(self.name, error))
        except Exception as error:  # `poll` re-raises it.
            self._queue.put(error)

    def _enqueue_items(self, items: list[Item]) -> None:
        self._queue.put(items)
        if estimate_bytes(items) >= _LARGE_CHUNK_BYTES:
            while not (self._queue.empty() or self._close_event.is_set()):
                self._close_event.wait(0.005)

    def _read_stream(self, file: IO[bytes]) -> None:
        get_deadline = functools.cache(lambda: time.monotonic() + _FORMAT_DETECTION_SECONDS)

        def wait_for_input() -> bool:
            try:
                remaining_seconds = get_deadline() - time.monotonic()
                if remaining_seconds <= 0:
                    return False
                return bool(select.select([file], [], [], remaining_seconds)[0])
            except OSError, ValueError:  # `file` is not a pipe, or the platform is Windows.
                return True

        reader = InputReader(
            file, self.name, self._options, LogDeduplicator(), is_ready=wait_for_input
        )
        is_empty = True
        for chunk in reader.iter_validated_chunks(Cursor()):
            if self._close_event.is_set():
                return
            if chunk.items:
                is_empty = False
                self._enqueue_items(chunk.items)
        if is_empty:
            raise NidStreamError(f"{self.name} holds no records")
