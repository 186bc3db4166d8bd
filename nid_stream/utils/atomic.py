"""Replace a file so that a crash leaves either the old content or the new."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".partial"


@contextlib.contextmanager
def open_replacement(
    path: str | os.PathLike[str], before_replace: Callable[[], None] = lambda: None
) -> Iterator[BinaryIO]:
    """Yield a temporary file (mode 0600) that durably replaces `path` if the block succeeds.

    `before_replace` is called once the file is synced. If it raises, `path` is unchanged.
    """
    target = Path(path)
    descriptor, temporary_name = tempfile.mkstemp(PARTIAL_SUFFIX, f".{target.name}.", target.parent)
    temporary_path = Path(temporary_name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        before_replace()
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_directory(target.parent)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace the content of `path` atomically and durably."""
    with open_replacement(path) as file:
        file.write(content)


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable. Skipped on Windows, which cannot open one."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
