"""The interface between a source of records and the ingestion loop."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, Self

from nid_stream.records.record import Record, RejectedRecord

MAX_RAW_LENGTH = 2000
"""Maximum number of characters (or bytes) of a rejected record that `RejectedRecord.raw` stores."""
MAX_POLL_BYTES = 8 << 20
"""A poll stops reading input once its items have this size, even with fewer than `limit`."""

Item = Record | RejectedRecord


def create_rejected(location: str, reason: str, raw: bytes | str = "") -> RejectedRecord:
    """Create a `RejectedRecord` with `raw` truncated to `MAX_RAW_LENGTH` and decoded as UTF-8."""
    prefix = raw[:MAX_RAW_LENGTH]
    text = prefix if isinstance(prefix, str) else prefix.decode("utf-8", "backslashreplace")
    return RejectedRecord(location, reason, text)


class Source(abc.ABC):
    """A resumable stream of records. A single thread calls its methods, in this order:

    1. `seek(position)`, if a position was saved under this source's `key`.
    2. `poll(limit)`, repeatedly. Each record in the input is returned exactly once, as a
       `Record` (with empty text if it has none) or as a `RejectedRecord`.
    3. `unread(count)`, optionally, directly after a poll, to stop before a rejected record.
    4. `get_position()`, between polls. A new source that seeks to it yields exactly the records
       that this one has not yet returned, so saving it with the model counts each record once.
    5. `acknowledge_position(position)`, once that position is durably saved.
    6. `close()`.

    The source retries after a transient error, such as an outage, and sets `error_message`. An
    error that the user must fix raises `NidStreamError` from `poll`. That poll consumes no items,
    and the position stays valid. No name, position or message contains a secret.
    """

    key: str
    """Key of the source's position in a checkpoint. Stable across runs."""
    name: str
    """Display name."""
    is_live: bool = False
    """Whether the source waits for more records at the end of its input."""
    is_finished: bool = False
    """Whether all items have been returned. A live run continues after that."""
    error_message: str | None = None
    """One-line description of the current read error, or None."""

    @property
    def lag(self) -> int | None:
        """Estimated number of unread records, or None if unknown."""
        return None

    @property
    def blocked_count(self) -> int:
        """Number of records in `lag` that are not yet readable, as behind an open transaction."""
        return 0

    @property
    def input_errors(self) -> Mapping[str, str | None]:
        """Error message or None, by name, for each independent feed, file or directory.

        Each appears in the status and the metrics. Only `error_message` fails the health check.
        """
        return {}

    @abc.abstractmethod
    def poll(self, limit: int) -> list[Item]:
        """Return up to `limit` items without waiting for input. The caller sleeps when idle."""

    @abc.abstractmethod
    def unread(self, count: int) -> None:
        """Push back the last `count` items of the last poll, and rewind the position."""

    @abc.abstractmethod
    def get_position(self) -> Any:
        """Return the resume position as new JSON data, equal between calls if nothing is read."""

    @abc.abstractmethod
    def seek(self, position: Any) -> None:
        """Resume from a saved position. Call it before the first poll."""

    def pause_input(self, rejects: Sequence[RejectedRecord], position: Any) -> bool:
        """Rewind to `position` and pause the input that produced `rejects`.

        Return False, and change nothing, if that input cannot be paused separately.
        """
        return False

    def acknowledge_position(self, position: Any) -> None:  # noqa: B027
        """Notify the source that `position` has been saved."""

    def close(self) -> None:  # noqa: B027
        """Release files, sockets and threads, promptly."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
