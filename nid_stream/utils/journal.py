"""Read and append to JSON Lines files, tolerating partial writes from a crash or full disk."""

import contextlib
import mmap
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import orjson


def encode_lines(entries: Iterable[Any]) -> bytes:
    """Encode each entry as one line of JSON."""
    return b"".join(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE) for entry in entries)


def read_entries(path: Path) -> list[dict[str, Any]]:
    """Return the entries in `path`, skipping invalid lines such as a partially written one."""
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(orjson.JSONDecodeError):
            entries.append(orjson.loads(line))
    return entries


def append_lines(path: Path, lines: bytes) -> int:
    """Append `lines` durably, and return the file size in bytes. A new file has mode 0600."""
    with open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = _truncate_partial_line(file)
        try:
            remaining_bytes = memoryview(lines)
            while remaining_bytes:
                remaining_bytes = remaining_bytes[file.write(remaining_bytes) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
    return size + len(lines)


def _truncate_partial_line(file: BinaryIO) -> int:
    """Remove an unterminated last line, and return the file size in bytes."""
    size = file.seek(0, os.SEEK_END)
    if not size:
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = content.rfind(b"\n") + 1
    return size if end == size else file.truncate(end)
