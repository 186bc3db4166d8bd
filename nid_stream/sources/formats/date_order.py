"""Detect whether a file's dates are day-first or month-first, from the file or its siblings."""

import contextlib
import dataclasses
import functools
import glob
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO

from nid_stream.config.reading import ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.sources.files.listing import FileLister, open_file
from nid_stream.sources.formats.chunks import Cursor

SearchResult = tuple[str | None, Cursor]
"""The detected date order, if any, and the cursor from which the search can resume."""
SearchFunction = Callable[[IO[bytes], str, Cursor], SearchResult]

_FINGERPRINT_BYTES = 4096
_MAX_SIBLINGS_SEARCHED, _MAX_ORDERS_COMPARED = 40, 5
"""Limits on the sibling files that are searched, and on those whose date orders are compared."""
_NUMBER = re.compile(r"\d+")


@dataclasses.dataclass
class _SearchState:
    size: int = 0
    result: SearchResult = (None, Cursor())


@functools.lru_cache(10_000)
def _get_search_state(path: str, head_hash: int, options: ReadOptions) -> _SearchState:
    """Return the cached search state of a file, so that a growing log is searched incrementally."""
    return _SearchState()


def find_date_order(path: str, options: ReadOptions, search_from: SearchFunction) -> str | None:
    """Return the date order of `path`, or else the order on which its sibling files agree."""
    if date_order := _search_file(path, options, search_from):
        return date_order
    sibling_orders = (
        _search_file(sibling_path, options, search_from)
        for sibling_path in _iter_sibling_paths(path)
    )
    orders = set(itertools.islice(filter(None, sibling_orders), _MAX_ORDERS_COMPARED))
    return orders.pop() if len(orders) == 1 else None


def _search_file(path: str, options: ReadOptions, search_from: SearchFunction) -> str | None:
    """Return the order of the first unambiguous date in `path`."""
    with contextlib.suppress(NidStreamError, OSError), open_file(path) as file:
        search_state = _get_search_state(path, hash(file.read(_FINGERPRINT_BYTES)), options)
        date_order, cursor = search_state.result
        if not date_order and (size := file.seek(0, io.SEEK_END)) != search_state.size:
            file.seek(0)
            start = cursor if size > search_state.size else Cursor()
            search_state.result = search_from(file, path, start)
            search_state.size = size
        return search_state.result[0]
    return None


def _iter_sibling_paths(path: str) -> Iterator[str]:
    """Yield a sample of the files in the same directory whose names differ only in digits.

    With one file per day, the files for the first twelve days of a month are ambiguous.
    """
    directory, slash, name = path.rpartition("/")
    if not _NUMBER.search(name):
        return
    pattern = glob.escape(directory) + slash + _NUMBER.sub("[0-9]*", glob.escape(name))
    with contextlib.suppress(NidStreamError):
        sibling_paths = [
            entry.path
            for entry in FileLister([pattern]).list_files()
            if _NUMBER.sub("0", entry.path.rpartition("/")[2]) == _NUMBER.sub("0", name)
        ]
        yield from sibling_paths[:: 1 + len(sibling_paths) // _MAX_SIBLINGS_SEARCHED]
