"""Read JSON arrays, saved API responses and JSON Feed. Large documents are streamed by element.

Streaming parsers such as ijson reject what real exports contain: NaN, unescaped tabs, lone
surrogates and trailing commas. So `json` parses each element.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import (
    MAX_JSON_OBJECT_CHARS,
    MAX_NESTING_DEPTH,
    MAX_RECORD_BYTES,
    TOO_DEEP_MESSAGE,
    TOO_LARGE_MESSAGE,
)
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, describe_decode_error
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.chunks import Chunk, Cursor, batch_items, iter_indexed_chunks
from nid_stream.sources.formats.envelopes import is_record, unwrap_records
from nid_stream.sources.formats.input_stream import READ_BLOCK_BYTES, InputStream

_SEPARATORS = re.compile(r"[\s,:\ufeff\x1e]*")
_STRING_CONTENT = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)
_UNPARSED = object()
_OVERSIZED = object()


def read_json(stream: InputStream, field_mapper: FieldMapper, start: Cursor) -> Iterator[Chunk]:
    """Yield chunks of records from `start`."""
    return iter_indexed_chunks(batch_items(_iter_items(stream, field_mapper)), start)


def _iter_items(stream: InputStream, field_mapper: FieldMapper) -> Iterator[Item]:
    for record_number, value in enumerate(_JsonScanner(stream, field_mapper).iter_records(), 1):
        try:
            if value is _OVERSIZED:
                raise InvalidRecordError(TOO_LARGE_MESSAGE)
            yield field_mapper.convert_lenient_value(value)
        except InvalidRecordError as error:
            raw_text = (
                "" if str(error) in (TOO_DEEP_MESSAGE, TOO_LARGE_MESSAGE) else json.dumps(value)
            )
            yield create_rejected(f"{stream.name}, record {record_number}", str(error), raw_text)


class _JsonScanner:
    """Scans the outer arrays and objects, and delegates each inner value to `json`."""

    def __init__(self, stream: InputStream, field_mapper: FieldMapper) -> None:
        self._stream = stream
        self._field_mapper = field_mapper
        self._decoder = codecs.getincrementaldecoder(field_mapper.encoding)()
        self._buffer = ""
        self._position = 0
        self._consumed_line_count = 0
        self._document_count = 0

    def iter_records(self) -> Iterator[Any]:
        """Yield each record value. The input may contain concatenated documents."""
        while self._peek_token():
            self._document_count += 1
            yield from self._walk_value(0, True)

    def _walk_value(self, depth: int, expects_record: bool) -> Iterator[Any]:
        """Yield the records in the next value. Other data is skipped unless `expects_record`."""
        if depth > MAX_NESTING_DEPTH:
            raise self._build_error(TOO_DEEP_MESSAGE)
        first_character = self._peek_token()
        should_stream = first_character == "[" and not (expects_record and depth)
        max_length = MAX_RECORD_BYTES if depth else MAX_JSON_OBJECT_CHARS
        value = _UNPARSED if should_stream else self._parse_value(max_length)
        if value is not _UNPARSED:
            is_only_value = self._document_count == 1 and not depth and not self._peek_token()
            nested_records = unwrap_records(value, self._field_mapper, is_only_value)
            if nested_records is not None:
                yield from nested_records
            elif expects_record or is_record(value, self._field_mapper):
                yield value
            return
        if first_character not in "[{":
            self._skip_string()
            yield _OVERSIZED
            return
        self._position += 1
        has_records = False
        while self._peek_token() != ("]" if first_character == "[" else "}"):
            if first_character == "{" and not isinstance(self._parse_value(READ_BLOCK_BYTES), str):
                raise self._build_error("it is not valid JSON (a key must be a string)")
            expects_nested_record = first_character == "[" and (expects_record or has_records)
            for record in self._walk_value(depth + 1, expects_nested_record):
                has_records = True
                yield record
        self._position += 1
        if expects_record and first_character == "{" and not has_records:
            if not depth:
                raise self._build_error(
                    f"an object of over {MAX_JSON_OBJECT_CHARS >> 20} MiB lists no records"
                )
            yield _OVERSIZED

    def _skip_string(self) -> None:
        self._position += 1
        while match := _STRING_CONTENT.match(self._buffer, self._position):
            self._position = match.end()
            if self._buffer.startswith('"', self._position):
                break
            if not self._fill_buffer(1):
                raise self._build_error("it is truncated")
        self._position += 1

    def _peek_token(self) -> str:
        """Skip separators and return the next character, or "" at end of input."""
        while True:
            match = _SEPARATORS.match(self._buffer, self._position)
            self._position = match.end() if match else self._position
            if self._position < len(self._buffer) or not self._fill_buffer(1):
                return self._buffer[self._position : self._position + 1]

    def _parse_value(self, max_length: int) -> Any:
        """Parse the next value, or return `_UNPARSED` if it is incomplete after `max_length`."""
        while True:
            buffered_length = len(self._buffer) - self._position
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except RecursionError:
                raise self._build_error(TOO_DEEP_MESSAGE) from None
            except json.JSONDecodeError as error:
                # An error near the end of the buffer may only mean that more input is needed.
                is_near_end = error.pos > len(self._buffer) - 12
                is_truncated = is_near_end or error.msg.startswith("Unterminated")
                if is_truncated and buffered_length > max_length:
                    return _UNPARSED
                fill_size = min(4 * buffered_length, max_length + 1 - buffered_length)
                if is_truncated and self._fill_buffer(fill_size):
                    continue
                reason = f"it is not valid JSON ({error.msg})"
                if is_truncated and not self._buffer[error.pos :].strip().startswith(("]", "}")):
                    reason = "it is truncated"
                raise self._build_error(reason, error.pos) from None
            except ValueError:
                raise self._build_error("it has a number with thousands of digits") from None
            # A number at the end of the buffer may continue in the next block.
            if type(value) in (int, float) and end > len(self._buffer) - 3 and self._fill_buffer(1):
                continue
            self._position = end
            return value

    def _fill_buffer(self, byte_count: int) -> bool:
        """Buffer at least `byte_count` more bytes, if available. Return whether any were read."""
        decoded_blocks = []
        while byte_count > 0 and (data := self._stream.read()):
            byte_count -= len(data)
            try:
                decoded_blocks.append(self._decoder.decode(data))
            except UnicodeError:
                reason = describe_decode_error(self._field_mapper.encoding)
                raise NidStreamError(f"{self._stream.name}: {reason}") from None
        if decoded_blocks:
            self._consumed_line_count += self._buffer.count("\n", 0, self._position)
            self._buffer = "".join([self._buffer[self._position :], *decoded_blocks])
            self._position = 0
        return bool(decoded_blocks)

    def _build_error(self, reason: str, position: int | None = None) -> NidStreamError:
        buffered_line_count = self._buffer.count("\n", 0, position or self._position)
        line = self._consumed_line_count + buffered_line_count + 1
        return NidStreamError(f"{self._stream.name}, line {line}: {reason}")
