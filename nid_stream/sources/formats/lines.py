"""Split a stream into blocks of complete lines, with LF, CRLF or CR line endings."""

import codecs
import io
from collections.abc import Iterator, Sequence

from nid_stream.records.fields.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.record import RejectedRecord
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.chunks import EMPTY_CHUNK, Chunk, Cursor
from nid_stream.sources.formats.input_stream import InputStream

LINE_BREAKS = (b"\n", b"\r")


class LineBlock:
    """Lines with their line breaks, and the byte and line offsets of the first line."""

    def __init__(self, name: str, lines: list[bytes], offset: int, line_offset: int | None) -> None:
        self.lines = lines
        self.offset = offset
        self.line_offset = line_offset
        self.is_last = False
        """Whether no more data is currently available."""
        self.unconsumed_count = 0
        """The number of trailing lines to carry over to the next block. Set by the reader."""
        self._name = name

    def compute_cursor(self, line_count: int, record_start: int = 0) -> Cursor:
        """Return the cursor after `line_count` lines, the last record being at `record_start`."""
        offset = self.offset + sum(map(len, self.lines[:line_count]))
        lacks_line_break = line_count > 0 and not self.lines[line_count - 1].endswith(LINE_BREAKS)
        line_offset = (
            None
            if self.line_offset is None
            else self.line_offset + (record_start if lacks_line_break else line_count)
        )
        open_record = sum(map(len, self.lines[record_start:line_count])) if lacks_line_break else 0
        return Cursor(offset, line_offset, open_record)

    def format_location(self, index: int) -> str:
        """Format the location of line `index` for a message."""
        if self.line_offset is None:
            return f"{self._name}, byte {self.compute_cursor(index).offset}"
        return f"{self._name}, line {self.line_offset + index + 1}"

    def reject_line(self, index: int, reason: object) -> RejectedRecord:
        """Return a `RejectedRecord` for the record that starts at line `index`."""
        return create_rejected(
            self.format_location(index), str(reason), self.lines[index].rstrip(b"\r\n")
        )

    def build_chunk(self, items: list[Item], end_lines: Sequence[int]) -> Chunk:
        """Build a chunk in which `items[i]` ends after `end_lines[i]` lines of this block."""
        return Chunk(
            items,
            lambda index: self.compute_cursor(end_lines[index], index and end_lines[index - 1]),
        )


def iter_line_blocks(stream: InputStream, start: Cursor) -> Iterator[LineBlock | Chunk]:
    """Yield line blocks from `start`, and chunks for the caller to pass through.

    A chunk is either `EMPTY_CHUNK` or the rejection of an oversized line. Only the last block may
    end in an unterminated line, which the caller may parse or defer.
    """
    offset, line_offset = start.offset - start.open_record, start.line
    if offset == 0 and stream.head.startswith(codecs.BOM_UTF8):
        offset = len(codecs.BOM_UTF8)
    for _ in stream.advance_to(offset):
        yield EMPTY_CHUNK
    carried_lines: list[bytes] = []
    remainder = b""
    # A record that was read without its line break is read again only if it has grown.
    if start.open_record:
        while offset + len(remainder) <= start.offset and (data := stream.read()):
            remainder += data
        if remainder[start.open_record :].lstrip(b" \t")[:1] in (b"", *LINE_BREAKS):
            if line_offset is not None:
                line_offset += remainder.count(b"\n", 0, start.open_record)
            offset, remainder = start.offset, remainder[start.open_record :]
    data, remainder = remainder or stream.read(), b""
    while True:
        if len(data) > 1000 and data.isspace() and not (carried_lines or remainder):
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
            if line_offset is not None:
                line_offset += data.count(b"\n") or data.count(b"\r")
            offset, data = offset + end, data[end:] or stream.read()
            if end:
                yield EMPTY_CHUNK
                continue
        lines = _split_lines(data) or [b""]
        # A CR at the end of a read may be the first byte of a CRLF.
        if remainder.endswith(b"\r") and lines[0] != b"\n":
            lines.insert(0, b"")
        lines[0] = remainder + lines[0]
        remainder = lines.pop() if data and not lines[-1].endswith(b"\n") else b""
        if not data:
            lines = list(filter(None, lines))
        block = LineBlock(stream.name, carried_lines + lines, offset, line_offset)
        block.is_last = not data
        yield block
        if block.is_last:
            return
        consumed_count = len(block.lines) - block.unconsumed_count
        carried_lines = block.lines[consumed_count:]
        offset, line_offset, _ = block.compute_cursor(consumed_count)
        data = b""
        if len(remainder) > MAX_RECORD_BYTES:
            oversized_block = LineBlock(
                stream.name, [*carried_lines, remainder], offset, line_offset
            )
            while (data := stream.read()) and b"\n" not in data and b"\r" not in data:
                yield EMPTY_CHUNK
            if not (data or stream.is_complete):
                return
            data = data[len(data.splitlines(keepends=True)[0]) :] if data else b""
            offset = stream.offset - len(data)
            line_offset = None if line_offset is None else line_offset + len(oversized_block.lines)
            yield _build_single_item_chunk(
                oversized_block.reject_line(0, TOO_LARGE_MESSAGE), Cursor(offset, line_offset)
            )
            carried_lines, remainder = [], b""
        data = data or stream.read()


def _split_lines(data: bytes) -> list[bytes]:
    """Split `data` after each line break. `readlines` is much faster, but handles only LF."""
    return data.splitlines(keepends=True) if b"\r" in data else io.BytesIO(data).readlines()


def _build_single_item_chunk(item: Item, cursor: Cursor) -> Chunk:
    return Chunk([item], lambda _: cursor)


def is_unterminated(block: LineBlock) -> bool:
    """Return whether the last line of `block` has no line break."""
    return bool(block.lines) and not block.lines[-1].endswith(LINE_BREAKS)


def is_last_line_pending(block: LineBlock, stream: InputStream) -> bool:
    """Return whether the block's last line may still be being written."""
    return not stream.is_complete and is_unterminated(block)


def defer_partial_record(block: LineBlock, index: int, stream: InputStream) -> bool:
    """Return whether the truncated record at line `index` can be deferred until it is complete.

    If a later run must read it, set `stream.partial_record_location`.
    """
    if stream.may_grow and stream.is_complete:
        stream.partial_record_location = block.format_location(index)
    return stream.may_grow or not stream.is_complete
