"""Store the most recent rejected records, each with its position and the reason."""

import collections
import logging
from collections.abc import Sequence
from pathlib import Path

from nid_stream.errors import make_encodable
from nid_stream.records.record import RejectedRecord
from nid_stream.state.reader import format_current_time
from nid_stream.utils import journal

logger = logging.getLogger(__name__)

DEAD_LETTERS_FILENAME = "dead-letters.jsonl"
ROTATED_DEAD_LETTERS_FILENAME = "dead-letters.1.jsonl"
MAX_FILE_BYTES = 4 * 2**20
"""The size limit of the current file, and of the rotated file."""

_MAX_LOGGED_REJECTS = 3


class DeadLetterLog:
    """Buffers the newest `MAX_FILE_BYTES` of entries in memory until `flush` succeeds."""

    def __init__(self, state_directory: Path) -> None:
        self.path = state_directory / DEAD_LETTERS_FILENAME
        self._lines: collections.deque[bytes] = collections.deque()
        self._buffered_bytes = self._logged_count = 0

    def add_rejects(self, rejects: Sequence[RejectedRecord]) -> None:
        """Buffer `rejects`. Log the first `_MAX_LOGGED_REJECTS`, without their content."""
        for reject in rejects:
            if self._logged_count < _MAX_LOGGED_REJECTS:
                logger.warning("rejected %s: %s", reject.location, reject.reason)
                self._logged_count += 1
            entry = {
                "time": format_current_time(),
                "where": make_encodable(reject.location),
                "reason": make_encodable(reject.reason),
                "raw": make_encodable(reject.raw),
            }
            self._lines.append(journal.encode_lines([entry]))
            self._buffered_bytes += len(self._lines[-1])
            while self._buffered_bytes > MAX_FILE_BYTES:
                self._buffered_bytes -= len(self._lines.popleft())

    def flush(self) -> None:
        """Append the buffered entries. Rotate the file first if it would exceed its limit."""
        if not self._lines:
            return
        if self.path.exists() and self.path.stat().st_size + self._buffered_bytes > MAX_FILE_BYTES:
            self.path.replace(self.path.with_name(ROTATED_DEAD_LETTERS_FILENAME))
        journal.append_lines(self.path, b"".join(self._lines))
        self._lines.clear()
        self._buffered_bytes = 0
