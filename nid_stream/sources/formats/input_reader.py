"""Read one input in any supported format."""

import contextlib
import functools
import io
import logging
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from nid_stream.config.reading import ReadOptions
from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.records.fields.mapping import FieldMapper, parse_partition_fields
from nid_stream.records.fields.times import DateOrderDetector, TimeReader
from nid_stream.records.record import RejectedRecord
from nid_stream.sources.base import Item
from nid_stream.sources.files.listing import open_file
from nid_stream.sources.formats import (
    archives,
    bag_of_words,
    date_order,
    delimited,
    json_document,
    json_lines,
    parquet,
    plain_text,
    syndication,
    workbook,
)
from nid_stream.sources.formats.chunks import (
    EMPTY_CHUNK,
    Chunk,
    Cursor,
    batch_items,
    iter_indexed_chunks,
)
from nid_stream.sources.formats.detection import detect_format
from nid_stream.sources.formats.exports import reader as exports
from nid_stream.sources.formats.input_stream import (
    READ_BLOCK_BYTES,
    READ_ERRORS,
    InputStream,
    StorageError,
    translate_read_error,
)
from nid_stream.utils.input_log import log
from nid_stream.utils.log_deduplicator import LogDeduplicator

BYTE_OFFSET_FORMATS = frozenset(("jsonl", "csv", "lines", "text", "uci", "ldac"))
"""Formats whose cursor offsets count bytes. In other formats they count records."""

_READERS: dict[str, Callable[[InputStream, FieldMapper, Cursor], Iterator[Chunk]]] = {
    "jsonl": json_lines.read_json_lines,
    "json": json_document.read_json,
    "csv": delimited.read_delimited,
    "parquet": parquet.read_parquet,
    "feed": syndication.read_feed,
    "export": exports.read_export,
    "lines": plain_text.read_lines,
    "text": plain_text.read_document,
}
_BAG_OF_WORDS_READERS = {"uci": bag_of_words.read_uci, "ldac": bag_of_words.read_ldac}
_TEXT_FORMAT_MESSAGES = {
    "lines": "one document a line (--format text reads one a file)",
    "text": "one document a file (--format lines reads one a line)",
}
_FORMATS_WITHOUT_FIELD_NAMES = ("feed", "lines", "text", "export", "uci", "ldac")
_DOCX_TEXT_PATH = "word/document.xml"
_MAX_INITIAL_REJECTIONS = 1000


class InputReader:
    """Makes one pass over an open file. `path` is None if the file cannot be reopened."""

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        options: ReadOptions,
        log_deduplicator: LogDeduplicator,
        *,
        path: str | None = None,
        is_in_collection: bool = False,
        format_name: str | None = None,
        is_ready: Callable[[], bool] | None = None,
    ) -> None:
        self._options = options
        self.stream = InputStream(file, name, options.encoding, path is not None, is_ready)
        # With a cycle, the content of every file would stay in memory until a garbage collection.
        find_date_order = functools.partial(InputReader._find_date_order, weakref.proxy(self))
        time_reader = TimeReader(options, name, log_deduplicator, find_date_order)
        self.field_mapper = FieldMapper(options, name, log_deduplicator, time_reader)
        self.field_mapper.encoding = self.stream.declared_encoding or "utf-8"
        self.field_mapper.partition_fields = parse_partition_fields(path or name)
        self.format_name = format_name or detect_format(
            self.stream, self.field_mapper, is_in_collection, options.format
        )
        self._path = path
        self._inside_archive = False

    def iter_chunks(self, start: Cursor) -> Iterator[Chunk]:
        """Yield the chunks from `start`. Read errors are raised as `NidStreamError`."""
        stream, field_mapper = self.stream, self.field_mapper
        if field_mapper.options.id_is_label and self.format_name in _FORMATS_WITHOUT_FIELD_NAMES:
            raise NidStreamError(f"{stream.name} has no named fields to take labels from")
        if self.format_name in _TEXT_FORMAT_MESSAGES:
            field_mapper.log_deduplicator.log_once(
                stream.name, _TEXT_FORMAT_MESSAGES[self.format_name]
            )
        elif len(stream.head) < READ_BLOCK_BYTES and not stream.head.strip(b"\xef\xbb\xbf \t\r\n"):
            return
        try:
            if self.format_name in _BAG_OF_WORDS_READERS:
                vocabulary = self._load_vocabulary()
                yield from _BAG_OF_WORDS_READERS[self.format_name](stream, vocabulary, start)
            elif self.format_name == "zip":
                yield from iter_indexed_chunks(self._iter_zip_batches(), start)
            elif self.format_name == "tar":
                members = archives.iter_tar_members(stream)
                yield from iter_indexed_chunks(self._iter_member_batches(members), start)
            else:
                yield from _READERS[self.format_name](stream, field_mapper, start)
        except READ_ERRORS as error:
            raise translate_read_error(stream.name, error) from None

    def iter_validated_chunks(self, start: Cursor, max_rejections: int = 0) -> Iterator[Chunk]:
        """Yield like `iter_chunks`, but raise first if the input starts with no valid record.

        The input can then be read again with corrected options. Up to `max_rejections` rejected
        items with no valid record are accepted, for an input that may still grow.
        """
        chunks = self.iter_chunks(start)
        buffered_chunks: list[Chunk] = []
        item_count = 0
        has_valid_record = start.offset > 0
        while (
            not has_valid_record
            and item_count < _MAX_INITIAL_REJECTIONS
            and (chunk := next(chunks, None)) is not None
        ):
            if chunk.items:
                buffered_chunks.append(chunk)
                item_count += len(chunk.items)
                has_valid_record = any(type(item) is not RejectedRecord for item in chunk.items)
            else:
                yield EMPTY_CHUNK
        if buffered_chunks and has_valid_record and self.format_name in ("jsonl", "json"):
            self.field_mapper.check_explicit_fields()
        if item_count > max_rejections and not has_valid_record:
            first_location, reason = buffered_chunks[0].items[0][:2]
            raise NidStreamError(f"nothing could be read from {first_location}: {reason}")
        while buffered_chunks:
            yield buffered_chunks.pop(0)
        yield from chunks
        if location := self.stream.partial_record_location:
            message = "the file ends in the middle of this record"
            if not (has_valid_record or item_count):
                raise NidStreamError(f"nothing could be read from {location}: {message}")
            log.warning(
                "%s: %s, which is deferred until it is complete and ends in a line break",
                location,
                message,
            )

    def _iter_zip_batches(self) -> Iterator[list[Item]]:
        name = self.stream.name
        with self.stream.open_seekable() as file, archives.open_zip(file, name) as archive:
            if "xl/workbook.xml" in archive.namelist():
                yield from batch_items(workbook.iter_workbook_items(file, self.field_mapper))
            elif _DOCX_TEXT_PATH in archive.namelist():
                with archives.open_zip_member(archive, _DOCX_TEXT_PATH, name) as xml:
                    yield from batch_items(exports.iter_docx_items(xml, self.field_mapper))
            else:
                yield from self._iter_member_batches(archives.iter_zip_members(archive, name))

    def _iter_member_batches(
        self, members: Iterable[archives.ArchiveMember]
    ) -> Iterator[list[Item]]:
        field_mapper = self.field_mapper
        if self._inside_archive:
            raise NidStreamError(f"{field_mapper.name} is an archive inside an archive: unpack it")
        errors: list[NidStreamError] = []
        for member_name, file in members:
            name = f"{field_mapper.name}/{sanitize_text(member_name, 200)}"
            try:
                member_reader = InputReader(
                    file, name, self._options, field_mapper.log_deduplicator, is_in_collection=True
                )
                member_reader._inside_archive = True
                member_reader.field_mapper.time_reader = field_mapper.time_reader
                yield from (chunk.items for chunk in member_reader.iter_validated_chunks(Cursor()))
            except StorageError:
                raise
            # As in a directory, read the other files before raising.
            except NidStreamError as error:
                errors.append(error)
        for member_error in errors[1:]:
            field_mapper.log_deduplicator.log_once(
                field_mapper.name, str(member_error), logging.ERROR
            )
        if errors:
            raise errors[0]

    def _load_vocabulary(self) -> list[str]:
        for path in bag_of_words.list_vocabulary_paths(self._path) if self._path else ():
            with contextlib.suppress(FileNotFoundError), open_file(path) as file:
                name = f"the vocabulary of {self.stream.name}"
                stream = InputStream(file, name, self.field_mapper.options.encoding)
                if words := bag_of_words.read_vocabulary(stream, self.field_mapper):
                    return words
        requirement = (
            "docword.NAME.txt must be a file with vocab.NAME.txt"
            if self.format_name == "uci"
            else "an LDA-C file needs vocab.txt or NAME.vocab"
        )
        raise NidStreamError(f"{self.stream.name} has counts but no words: {requirement} beside it")

    def _find_date_order(self) -> str | None:
        if self._path is None:
            return self._search_date_order(io.BytesIO(self.stream.head), None, Cursor())[0]
        return date_order.find_date_order(self._path, self._options, self._search_date_order)

    def _search_date_order(
        self, file: IO[bytes], path: str | None, start: Cursor
    ) -> date_order.SearchResult:
        options, name, silent_log = self._options, self.stream.name, LogDeduplicator(silent=True)
        order_detector, end = DateOrderDetector(options, name, silent_log), start
        with contextlib.suppress(NidStreamError):
            reader = InputReader(
                file, name, options, silent_log, path=path, format_name=self.format_name
            )
            reader.field_mapper.time_reader = order_detector
            for items, get_cursor_after in reader.iter_chunks(start):
                if order_detector.date_order:
                    break
                if items and self.format_name in BYTE_OFFSET_FORMATS:
                    end = get_cursor_after(len(items) - 1)
        return order_detector.date_order, end
