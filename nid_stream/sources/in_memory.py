"""Sources over an in-memory sequence of items: a resumable batch, or a rate-limited replay."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

from xxhash import xxh3_64_intdigest

from nid_stream.sources.base import Item, Source
from nid_stream.utils.input_log import log


class InMemorySource(Source):
    """A source that resumes at the saved index if the items before it are unchanged, else at 0."""

    key = "memory"
    name = "the data"

    def __init__(self, items: Sequence[Item]) -> None:
        self._items, self._next_index = items, 0
        self._prefix_digests = list(itertools.accumulate(items, _extend_digest, initial=0))
        """Element `i` is the digest of `items[:i]`."""

    def poll(self, limit: int) -> list[Item]:
        items = list(self._items[self._next_index : self._next_index + limit])
        self._next_index += len(items)
        self.is_finished = not items
        return items

    def unread(self, count: int) -> None:
        self._next_index -= count

    def get_position(self) -> Any:
        return {"records": self._next_index, "digest": self._prefix_digests[self._next_index]}

    def seek(self, position: Any) -> None:
        count = position["records"]
        is_prefix_unchanged = self._prefix_digests[count : count + 1] == [position["digest"]]
        self._next_index = count if is_prefix_unchanged else 0


def _extend_digest(previous_digest: int, item: Item) -> int:
    return xxh3_64_intdigest(
        "\0".join(map(str, item)).encode("utf-8", "surrogatepass"), previous_digest
    )


class ReplaySource(Source):
    """A source that returns `initial_count` items immediately, then `rate` items per second.

    It is live, so the run continues after the last item.
    """

    key = "replay"
    is_live = True

    def __init__(self, name: str, items: Sequence[Item], rate: float, initial_count: int) -> None:
        self.name = name
        self._items, self._rate, self._initial_count = items, rate, initial_count
        self._next_index = 0
        self._start_time: float | None = None

    def poll(self, limit: int) -> list[Item]:
        self._start_time = self._start_time or time.monotonic()
        due_count = self._initial_count + int((time.monotonic() - self._start_time) * self._rate)
        items = list(self._items[self._next_index : min(due_count, self._next_index + limit)])
        self._next_index += len(items)
        if not (items or self.is_finished) and self._next_index >= len(self._items):
            self.is_finished = True
            log.info("the replay has ended; the dashboard stays up until Ctrl-C")
        return items

    def unread(self, count: int) -> None:
        self._next_index -= count

    def get_position(self) -> Any:
        return self._next_index

    def seek(self, position: Any) -> None:
        self._next_index = position
        self._initial_count = max(self._initial_count, position)
