"""Read plain text, with one document per line or per file."""

from collections.abc import Iterator
from pathlib import PurePath

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, describe_decode_error
from nid_stream.records.record import Record
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.chunks import EMPTY_CHUNK, Chunk, Cursor
from nid_stream.sources.formats.input_stream import InputStream
from nid_stream.sources.formats.lines import (
    LINE_BREAKS,
    LineBlock,
    defer_partial_record,
    is_last_line_pending,
    is_unterminated,
    iter_line_blocks,
)


def read_lines(stream: InputStream, field_mapper: FieldMapper, start: Cursor) -> Iterator[Chunk]:
    """Yield a record for each line that is not blank."""
    for block in iter_line_blocks(stream, start):
        if isinstance(block, Chunk):
            yield block
            continue
        items: list[Item] = []
        end_lines = []
        for line_number, line in enumerate(decode_lines(block, stream, field_mapper), 1):
            if text := line.strip():
                if len(block.lines[line_number - 1]) <= MAX_RECORD_BYTES:
                    items.append(Record(text))
                else:
                    items.append(block.reject_line(line_number - 1, TOO_LARGE_MESSAGE))
                end_lines.append(line_number)
        yield block.build_chunk(items, end_lines)


def read_document(stream: InputStream, field_mapper: FieldMapper, start: Cursor) -> Iterator[Chunk]:
    """Yield everything after `start` as one record, with the file name as its id."""
    for _ in stream.advance_to(start.offset):
        yield EMPTY_CHUNK
    buffer = bytearray()
    while data := stream.read():
        if len(buffer) <= MAX_RECORD_BYTES:
            buffer += data
        else:
            yield EMPTY_CHUNK
    if start.offset and not buffer.strip():
        return
    item: Item
    if len(buffer) > MAX_RECORD_BYTES:
        item = create_rejected(
            stream.name, f"{TOO_LARGE_MESSAGE}; try --format lines", bytes(buffer)
        )
    else:
        try:
            text = field_mapper.decode_bytes(bytes(buffer)).removeprefix("\ufeff").strip()
        except InvalidRecordError as error:
            raise NidStreamError(f"{stream.name}: {error}") from None
        item = Record(text, id=PurePath(stream.name).name)
    end = Cursor(stream.offset, None)
    yield Chunk([item], lambda _: end)


def decode_lines(block: LineBlock, stream: InputStream, field_mapper: FieldMapper) -> list[str]:
    """Decode the complete lines of `block`.

    A decoding error fails the whole file, because it indicates a wrong encoding. If only those
    lines were rejected, a second run with the correct encoding would not read them again.
    """
    lines = block.lines
    has_partial_line = is_unterminated(block) and not lines[-1].isspace()
    if is_last_line_pending(block, stream) or (
        has_partial_line
        and stream.expects_line_breaks
        and defer_partial_record(block, len(lines) - 1, stream)
    ):
        lines = lines[:-1]
    encoding = field_mapper.encoding
    try:
        return [line.decode(encoding) for line in lines]
    except UnicodeDecodeError as error:
        index = lines.index(error.object)
        # The file may end inside a multibyte character. Earlier non-ASCII text confirms the
        # encoding.
        is_truncated = error.end == len(error.object) and not error.object.endswith(LINE_BREAKS)
        error_offset = block.compute_cursor(index).offset + error.start
        is_encoding_confirmed = not stream.head[:error_offset].isascii()
        if is_truncated and is_encoding_confirmed and defer_partial_record(block, index, stream):
            return [line.decode(encoding) for line in lines[:index]]
        raise NidStreamError(
            f"{block.format_location(index)}: {describe_decode_error(encoding)}"
        ) from None
