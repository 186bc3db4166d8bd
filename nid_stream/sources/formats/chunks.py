"""The output of format readers: chunks of items, with a resume cursor after each item."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nid_stream.sources.base import Item

MAX_CHUNK_ITEMS = 2000
"""Maximum items per chunk, for formats without natural blocks."""


class Cursor(NamedTuple):
    """A position between two records."""

    offset: int = 0
    """Byte offset in a line-based format; number of preceding records in any other."""
    line: int | None = 0
    """Number of preceding lines, or None if reading began in the middle of the file."""
    open_record: int = 0
    """Byte length of the preceding record if it has no line break and may still grow, else 0."""


class Chunk(NamedTuple):
    """A list of items, and a function from an item index to the cursor after that item.

    A reader that is making progress without output yields `EMPTY_CHUNK` to bound the poll latency.
    """

    items: list[Item]
    get_cursor_after: Callable[[int], Cursor]


def build_indexed_chunk(items: list[Item], item_offset: int) -> Chunk:
    """Build a chunk whose cursors count records. `item_offset` records precede `items`."""
    return Chunk(items, lambda index: Cursor(item_offset + index + 1))


EMPTY_CHUNK = build_indexed_chunk([], 0)


def iter_indexed_chunks(
    batches: Iterable[list[Item]], start: Cursor, item_offset: int = 0
) -> Iterator[Chunk]:
    """Yield the items from `start`, for a format that resumes by record count."""
    for items in batches:
        skip_count = max(0, start.offset - item_offset)
        yield build_indexed_chunk(items[skip_count:], item_offset + skip_count)
        item_offset += len(items)


def batch_items(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Group `items` into batches of bounded size. On an error, yield the partial batch first."""
    batch: list[Item] = []
    size = 0
    try:
        for item in items:
            batch.append(item)
            size += len(item[0])
            if len(batch) >= MAX_CHUNK_ITEMS or size >= 1 << 20:
                yield batch
                batch, size = [], 0
    except Exception:
        yield batch
        raise
    yield batch
