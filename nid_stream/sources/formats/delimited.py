"""Read CSV and TSV, delimited by commas, semicolons, tabs or pipes."""

import codecs
import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, describe_decode_error
from nid_stream.sources.base import Item
from nid_stream.sources.formats.chunks import Chunk, Cursor
from nid_stream.sources.formats.header import MAX_HEADER_SEARCH_ROWS, Header, find_header
from nid_stream.sources.formats.input_stream import InputStream
from nid_stream.sources.formats.lines import LineBlock, defer_partial_record, iter_line_blocks
from nid_stream.sources.formats.plain_text import decode_lines

_SEPARATORS = ",\t;|"
_SAMPLE_BYTES = 1 << 17
_QUOTE_LOOKAHEAD_LINES = 200
_BACKSLASH_ESCAPE = re.compile(rb'\\["\r\n]')


class TableDialect:
    """The separator, escape character and header of a delimited file, inferred from `head`."""

    def __init__(self, head: bytes, field_mapper: FieldMapper) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
        head_without_bom = head.removeprefix(codecs.BOM_UTF8)
        raw_lines = head_without_bom[:_SAMPLE_BYTES].splitlines(keepends=True)
        lines = [line.decode(field_mapper.encoding, "replace") for line in raw_lines]
        self._escape_character: str | None = None
        candidates = [
            self._try_separator(separator, lines, field_mapper) for separator in _SEPARATORS
        ]
        self.header, self.separator, header_line_count, rows = max(
            candidates, key=lambda candidate: candidate[0][:4]
        )
        self._sample_lines = lines[header_line_count:]
        self._has_quotes = head_without_bom.startswith(b'"') or any(
            self.separator in cell or "\n" in cell for row in rows for cell in row
        )
        self.is_ragged = any(
            len(row) < self.header.column_count or (self.separator == "\t" and not row[-1])
            for row in rows
        )
        """Whether a complete row may lack trailing cells, or lose them when it is stripped."""
        self.data_start = Cursor(
            len(head) - len(head_without_bom) + sum(map(len, raw_lines[:header_line_count])),
            header_line_count,
        )
        """The cursor at the first data row."""
        # Spark and MySQL put a backslash before a quotation mark or a line break in a cell.
        if _BACKSLASH_ESCAPE.search(head_without_bom, 0, _SAMPLE_BYTES) and (
            malformed_count := len(self._find_malformed_rows())
        ):
            self._escape_character = "\\"
            if 2 * len(self._find_malformed_rows()) >= malformed_count:
                self._escape_character = None

    def create_reader(
        self, lines: Iterable[str], strict: bool = True, force_escapes: bool = False
    ) -> Any:
        """Create a `csv.reader` over `lines`. `force_escapes` turns backslash escapes on."""
        return csv.reader(
            lines,
            delimiter=self.separator,
            escapechar="\\" if force_escapes else self._escape_character,
            skipinitialspace=True,
            strict=strict,
        )

    def has_unexpected_escapes(self, lines: list[str]) -> bool:
        """Return whether `lines` seem to have backslash escapes, although the sample had none."""
        return self._escape_character is None and any(
            f"\\{character}" in line for line in lines for character in f'"\r\n{self.separator}'
        )

    def is_quoted(self) -> bool:
        """Return whether the writer quotes cells, so that unbalanced quotes are not expected."""
        # The sample may end in a truncated row.
        return self._has_quotes and self._find_malformed_rows() in ([], [len(self._sample_lines)])

    def _find_malformed_rows(self) -> list[int]:
        """Return the end line of each sample row that is malformed or has the wrong cell count."""
        reader, end_lines = self.create_reader(self._sample_lines), []
        while reader.line_num < len(self._sample_lines):
            with contextlib.suppress(csv.Error):
                if len(next(reader)) in (0, self.header.column_count):
                    continue
            end_lines.append(reader.line_num)
        return end_lines

    def _try_separator(
        self, separator: str, lines: list[str], field_mapper: FieldMapper
    ) -> tuple[Header, str, int, list[list[str]]]:
        self.separator = separator
        reader = self.create_reader(lines, strict=False)
        rows, end_lines = [], [0]
        for row in itertools.islice(reader, MAX_HEADER_SEARCH_ROWS):
            rows.append(row)
            end_lines.append(reader.line_num)
        header = find_header(rows, field_mapper)
        return (
            header,
            separator,
            end_lines[min(header.data_start_row, len(rows))],
            list(filter(None, rows[header.data_start_row : -1])),
        )


def read_delimited(
    stream: InputStream, field_mapper: FieldMapper, start: Cursor
) -> Iterator[Chunk]:
    """Yield chunks of rows from `start`."""
    dialect = TableDialect(stream.head, field_mapper)
    header_bytes = stream.head[: dialect.data_start.offset or None]
    if not stream.is_complete and not header_bytes.endswith((b"\n", b"\r")):
        return
    if "\ufffd" in "".join(dialect.header.names):
        raise NidStreamError(f"{stream.name}: {describe_decode_error(field_mapper.encoding)}")
    field_mapper.time_reader.is_spreadsheet = True
    parser = _RowParser(dialect, field_mapper)
    for block in iter_line_blocks(stream, start if start.offset else dialect.data_start):
        if isinstance(block, Chunk):
            yield block
        else:
            yield parser.parse_block(block, decode_lines(block, stream, field_mapper), stream)


class _EscapedRow(NamedTuple):
    """A row with backslash escapes. `cells` is None if it continues in the next block."""

    cells: list[str] | None
    end_line: int


class _RowParser:
    def __init__(self, dialect: TableDialect, field_mapper: FieldMapper) -> None:
        self._dialect = dialect
        self._column_names = dialect.header.names
        self._convert_row = field_mapper.build_table_converter(self._column_names)

    def parse_block(self, block: LineBlock, lines: list[str], stream: InputStream) -> Chunk:
        """Parse the rows in `lines`, and carry an incomplete last row over to the next block."""
        items: list[Item] = []
        end_lines: list[int] = []
        consumed_count = 0

        def add_row(row: list[str], end_line: int) -> None:
            try:
                if len(row) != width:
                    row = self._fit_to_header(row)
                if any(map(str.strip, row)) and (row[-1] != last_name or not self._is_header(row)):
                    items.append(convert_row(row))
                    end_lines.append(end_line)
            except InvalidRecordError as error:
                items.append(block.reject_line(consumed_count, error))
                end_lines.append(end_line)

        def defer_row() -> bool:
            return defer_partial_record(block, consumed_count, stream)

        def parse_escaped_row(end_line: int) -> _EscapedRow | None:
            if not self._dialect.has_unexpected_escapes(lines[consumed_count:end_line]):
                return None
            return self._parse_with_escapes(lines, consumed_count, is_final)

        def is_complete_row(line: str) -> bool:
            return line.count("\t") == tab_count

        width, convert_row = len(self._column_names), self._convert_row
        is_final = block.is_last and stream.is_complete and not stream.partial_record_location
        unterminated_line = (
            len(lines) if is_final and lines and not lines[-1].endswith(("\n", "\r")) else 0
        )
        tab_count = width - 1 if self._dialect.separator == "\t" else 0
        last_name = self._column_names[-1] if self._dialect.header.data_start_row else None
        while consumed_count < len(lines):
            start_line = consumed_count
            reader = self._dialect.create_reader(
                map(lines.__getitem__, range(start_line, len(lines)))
            )
            try:
                for row in reader:
                    end_line = start_line + reader.line_num
                    if (
                        tab_count
                        and end_line - consumed_count > 1
                        and all(map(is_complete_row, lines[consumed_count:end_line]))
                    ):
                        raise csv.Error("two unbalanced quotes matched across rows")
                    if (
                        end_line == unterminated_line
                        and self._is_missing_cells(row)
                        and defer_row()
                    ):
                        return block.build_chunk(items, end_lines)
                    if len(row) != width and parse_escaped_row(end_line):
                        raise csv.Error("the row has backslash escapes")
                    add_row(row, end_line)
                    consumed_count = end_line
            except csv.Error as error:
                if escaped_row := parse_escaped_row(start_line + reader.line_num):
                    if escaped_row.cells is None:
                        break
                    add_row(escaped_row.cells, escaped_row.end_line)
                    consumed_count = escaped_row.end_line
                    continue
                is_too_large = (
                    sum(map(len, lines[consumed_count : start_line + reader.line_num]))
                    > 2 * MAX_RECORD_BYTES
                )
                has_open_quote = "end of data" in str(error) and not is_too_large
                if has_open_quote and (
                    not is_final
                    or (not self._is_literal_quote(lines[consumed_count:]) and defer_row())
                ):
                    break
                # The quotes are unbalanced. Parse this line alone, so that later rows are not
                # consumed.
                if row := self._parse_single_line(lines[consumed_count]):
                    add_row(row, consumed_count + 1)
                else:
                    reason = (
                        TOO_LARGE_MESSAGE
                        if is_too_large
                        else "a quotation mark in it is not closed"
                    )
                    items.append(block.reject_line(consumed_count, reason))
                    end_lines.append(consumed_count + 1)
                consumed_count += 1
        block.unconsumed_count = len(block.lines) - consumed_count
        return block.build_chunk(items, end_lines)

    def _parse_with_escapes(
        self, lines: list[str], start_line: int, is_final: bool
    ) -> _EscapedRow | None:
        """Parse the row at `start_line` with backslash escapes. Return None if it is malformed."""
        reader = self._dialect.create_reader(
            map(lines.__getitem__, range(start_line, len(lines))), force_escapes=True
        )
        try:
            cells = next(reader)
        except csv.Error as error:
            is_incomplete = "end of data" in str(error) and not is_final
            return _EscapedRow(None, len(lines)) if is_incomplete else None
        is_valid = len(cells) == len(self._column_names)
        return _EscapedRow(cells, start_line + reader.line_num) if is_valid else None

    def _is_header(self, row: list[str]) -> bool:
        """Return whether `row` repeats the header, as in concatenated files."""
        return [cell.lstrip("\ufeff").strip('" ') for cell in row] == self._column_names

    def _fit_to_header(self, row: list[str]) -> list[str]:
        width = len(self._column_names)
        if width == 1:
            return [self._dialect.separator.join(row).rstrip(self._dialect.separator)]
        is_footer = len(row) == 1 < width - 1 and row[0].strip()  # Such as a total below the table.
        if is_footer or any(map(str.strip, row[width:])):
            raise InvalidRecordError(f"the header has {width} cells, but this row has {len(row)}")
        return row[:width] + [""] * (width - len(row))

    def _is_missing_cells(self, row: list[str]) -> bool:
        is_blank = not "".join(row).strip(" \x1a")
        return len(row) < len(self._column_names) and not (self._dialect.is_ragged or is_blank)

    def _is_literal_quote(self, lines: list[str]) -> bool:
        """Return whether a quote that is still open at end of file is literal text.

        Otherwise it opens a cell that is still being written. Complete rows after it indicate
        literal text. A file with quoted cells needs more than three such rows.
        """
        following_lines = list(filter(str.strip, lines[1:_QUOTE_LOOKAHEAD_LINES])) or lines[:1]
        complete_row_count = sum(
            line.count(self._dialect.separator) + 1 == len(self._column_names)
            for line in following_lines
        )
        if 2 * complete_row_count <= len(following_lines):
            return False
        return complete_row_count > (3 if self._dialect.is_quoted() else 0)

    def _parse_single_line(self, line: str) -> list[str] | None:
        """Parse a line with unbalanced quotes as one row. Return None on a wrong cell count."""
        cells = line.rstrip("\r\n").split(self._dialect.separator)
        if len(cells) == len(self._column_names):
            return cells
        row: list[str] = next(
            self._dialect.create_reader([line.replace('\\"', '""')], strict=False)
        )
        return row if len(row) == len(self._column_names) and not row[-1].endswith("\n") else None
