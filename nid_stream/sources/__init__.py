"""Resumable sources of records: files, pipes, feeds and Kafka."""

from typing import TYPE_CHECKING, Any

from nid_stream.config.reading import ReadOptions
from nid_stream.records.record import RejectedRecord
from nid_stream.sources.base import Item

if TYPE_CHECKING:
    from nid_stream.sources.opening import open_sources, read_batches, read_records

__all__ = [
    "Item",
    "ReadOptions",
    "RejectedRecord",
    "open_sources",
    "read_batches",
    "read_records",
]


def __getattr__(name: str) -> Any:
    # Import lazily, so that the command line can declare its options without loading the readers.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nid_stream.sources import opening

    return getattr(opening, name)
