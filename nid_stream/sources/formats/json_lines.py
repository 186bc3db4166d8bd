"""Read JSON Lines: one record per line."""

import io
import itertools
from collections.abc import Iterator

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.fields.mapping import (
    FieldMapper,
    InvalidRecordError,
    describe_decode_error,
    parse_lenient_json,
)
from nid_stream.records.record import RejectedRecord
from nid_stream.sources.base import Item
from nid_stream.sources.formats.chunks import Chunk, Cursor
from nid_stream.sources.formats.input_stream import InputStream
from nid_stream.sources.formats.lines import (
    LINE_BREAKS,
    LineBlock,
    defer_partial_record,
    is_last_line_pending,
    iter_line_blocks,
)


def read_json_lines(
    stream: InputStream, field_mapper: FieldMapper, start: Cursor
) -> Iterator[Chunk]:
    """Yield chunks of records from `start`. An invalid line is rejected, and reading continues."""
    convert_json, encoding = field_mapper.convert_json, field_mapper.encoding
    for block in iter_line_blocks(stream, start):
        if isinstance(block, Chunk):
            yield block
            continue
        items: list[Item] = []
        end_lines = []
        for line_number, line in enumerate(block.lines, 1):
            if line.isspace():
                continue
            try:
                if len(line) > MAX_RECORD_BYTES:
                    raise InvalidRecordError(TOO_LARGE_MESSAGE)
                items.append(convert_json(line))
            except InvalidRecordError as error:
                is_decode_error = str(error) == describe_decode_error(encoding)
                if is_decode_error and _is_wrong_encoding(line, block, stream, encoding):
                    location = block.format_location(line_number - 1)
                    raise NidStreamError(f"{location}: {error}") from None
                items.append(block.reject_line(line_number - 1, error))
            end_lines.append(line_number)
        # A last line that parses is complete, with or without a line break.
        if (
            end_lines[-1:] == [len(block.lines)]
            and isinstance(items[-1], RejectedRecord)
            and _is_last_line_truncated(block, stream)
            and defer_partial_record(block, end_lines[-1] - 1, stream)
        ):
            items.pop()
        yield block.build_chunk(items, end_lines)


def _is_last_line_truncated(block: LineBlock, stream: InputStream) -> bool:
    """Return whether the last line of `block` may be an incomplete JSON value."""
    line = block.lines[-1]
    if line.endswith(LINE_BREAKS) or not line.lstrip(b"\x1e \t").startswith((b"{", b'"')):
        return is_last_line_pending(block, stream)
    try:
        parse_lenient_json(line.decode(errors="replace"))
    except InvalidRecordError:
        return True
    return False


def _is_wrong_encoding(line: bytes, block: LineBlock, stream: InputStream, encoding: str) -> bool:
    """Return whether the undecodable `line` shows that the whole file has another encoding.

    The line is only corrupt if it is truncated, or if other non-ASCII lines decode. A pipe or a
    live log cannot be read again with another encoding, so its line is also only rejected.
    """
    if stream.is_pipe or not stream.is_complete or not line.rstrip().endswith(b"}"):
        return False
    sample_lines = itertools.chain(block.lines, io.BytesIO(stream.head))
    return all(
        sample_line.isascii() or "\ufffd" in sample_line.decode(encoding, "replace")
        for sample_line in sample_lines
    )
