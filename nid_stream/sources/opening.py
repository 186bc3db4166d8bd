"""Create sources from the SOURCE arguments of a command."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from nid_stream.config.reading import DEFAULT_READ_OPTIONS, ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.sources.base import Item, Source
from nid_stream.sources.feeds.opml import is_opml, read_feed_urls
from nid_stream.sources.files.listing import FileInfo, FileLister, open_file
from nid_stream.sources.files.remote import is_remote
from nid_stream.sources.files.source import FileSource
from nid_stream.sources.formats.chunks import MAX_CHUNK_ITEMS, Cursor
from nid_stream.sources.formats.input_reader import InputReader
from nid_stream.sources.formats.input_stream import translate_read_error
from nid_stream.sources.pipe import PipeSource
from nid_stream.utils.input_log import log
from nid_stream.utils.log_deduplicator import LogDeduplicator

Address = str | os.PathLike[str]


def classify_address(address: str) -> str:
    """Return the type of `address`: "kafka", "feed", "opml", "pipe" or "files"."""
    scheme = address.partition("://")[0].lower() if is_remote(address) else None
    if scheme:
        return {"kafka": "kafka", "http": "feed", "https": "feed"}.get(scheme, "files")
    path = Path(address)
    try:
        if address in ("-", "/dev/stdin") or path.is_fifo() or path.is_char_device():
            return "pipe"
        return "opml" if path.is_file() and is_opml(path) else "files"
    except OSError as error:
        raise translate_read_error(address, error) from None


def expand_addresses(addresses: Iterable[Address]) -> list[str]:
    """Return `addresses` as strings, with `~` expanded. Raise if one is empty."""
    expanded_addresses = [os.path.expanduser(address) for address in addresses]  # noqa: PTH111
    if not all(expanded_addresses):
        raise NidStreamError("a source's address is empty")
    return expanded_addresses


def open_sources(
    addresses: Iterable[Address],
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    follow: bool = False,
    stop_at_end: bool = False,
    skip_unusable: bool = False,
    exclude: Iterable[Address] = (),
    kafka: Mapping[str, Any] | None = None,
) -> list[Source]:
    """Return one source for all files, one for all feeds, and one for each other address.

    `exclude` lists the run's output paths. `kafka` holds keyword arguments for `KafkaSource`.
    """
    addresses_by_type: dict[str, list[str]] = {"files": [], "feed": [], "pipe": [], "kafka": []}
    for address in dict.fromkeys(expand_addresses(addresses)):
        if (address_type := classify_address(address)) == "opml":
            addresses_by_type["feed"] += read_feed_urls(Path(address))
        else:
            addresses_by_type[address_type].append(address)
    sources: list[Source] = []
    try:
        if addresses_by_type["files"]:
            is_live = follow and not stop_at_end
            count_rejects = is_live and not skip_unusable
            sources.append(
                FileSource(addresses_by_type["files"], options, is_live, exclude, count_rejects)
            )
        if addresses_by_type["feed"]:
            from nid_stream.sources.feeds.source import FeedSource

            sources.append(FeedSource(addresses_by_type["feed"], options, stop_at_end))
        sources += [PipeSource(address, options) for address in addresses_by_type["pipe"]]
        for address in addresses_by_type["kafka"]:
            from nid_stream.sources.kafka.source import KafkaSource

            sources.append(KafkaSource(address, options, stop_at_end=stop_at_end, **(kafka or {})))
    except BaseException:
        for source in sources:
            source.close()
        raise
    return sources


def read_batches(
    addresses: Iterable[Address],
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    kafka: Mapping[str, Any] | None = None,
) -> Iterator[list[Item]]:
    """Yield the current items of `addresses` in batches, in order, without saving a position."""
    expanded_addresses, log_deduplicator = expand_addresses(addresses), LogDeduplicator()
    listers = {
        address: FileLister([address], (), log_deduplicator)
        for address in expanded_addresses
        if classify_address(address) == "files"
    }
    for lister in listers.values():
        lister.validate_addresses(allow_empty=False)
    all_files = FileLister(list(listers), (), log_deduplicator).list_files(allow_duplicates=True)
    selected_paths = {file_info.path for file_info in all_files}
    for address in expanded_addresses:
        if address in listers:
            for file_info in listers[address].list_files():
                if file_info.path in selected_paths:
                    yield from _read_file_batches(
                        file_info, options, log_deduplicator, len(selected_paths) > 1
                    )
            continue
        with open_sources([address], options, stop_at_end=True, kafka=kafka)[0] as source:
            while not source.is_finished:
                if items := source.poll(MAX_CHUNK_ITEMS):
                    yield items
                elif not source.is_finished:
                    time.sleep(0.02)


def read_records(
    addresses: Iterable[Address], options: ReadOptions = DEFAULT_READ_OPTIONS, **kwargs: Any
) -> Iterator[Item]:
    """Yield the items of `read_batches` one at a time."""
    for items in read_batches(addresses, options, **kwargs):
        yield from items


def _read_file_batches(
    file_info: FileInfo,
    options: ReadOptions,
    log_deduplicator: LogDeduplicator,
    has_multiple_files: bool,
) -> Iterator[list[Item]]:
    is_empty = True
    try:
        with open_file(file_info.path) as file:
            reader = InputReader(
                file,
                file_info.name,
                options,
                log_deduplicator,
                path=file_info.path,
                is_in_collection=has_multiple_files,
            )
            for chunk in reader.iter_validated_chunks(Cursor()):
                if chunk.items:
                    is_empty = False
                    yield chunk.items
    except OSError as error:
        raise translate_read_error(file_info.name, error) from None
    if is_empty and (file_info.is_explicit or not has_multiple_files):
        raise NidStreamError(f"{file_info.name} holds no records")
    if is_empty:
        log.warning("%s holds no records", file_info.name)
