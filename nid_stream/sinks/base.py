"""The `Sink` protocol, and its file implementation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from nid_stream.utils import journal


class Sink(Protocol):
    """A destination for `(key, value)` messages."""

    name: str

    def deliver(self, messages: Sequence[tuple[bytes, bytes]]) -> None:
        """Send `messages`, and return once they are durably stored."""

    def close(self) -> None:
        """Release sockets and threads promptly. A delivery in progress may fail."""


class FileSink:
    """Appends the values to a JSON Lines file. Keys are omitted, since the values contain them."""

    def __init__(self, path: str) -> None:
        self.name = path

    def deliver(self, messages: Sequence[tuple[bytes, bytes]]) -> None:
        journal.append_lines(Path(self.name), b"".join(value + b"\n" for _, value in messages))

    def close(self) -> None:
        pass
