"""Read every visible sheet of an Excel workbook that has a text or title column."""

import datetime
import itertools
import warnings
from collections.abc import Iterator
from typing import IO, Any

from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError
from nid_stream.records.fields.names import has_text_or_title
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.header import MAX_HEADER_SEARCH_ROWS, find_header
from nid_stream.sources.formats.input_stream import translate_read_error
from nid_stream.utils.optional_imports import import_optional


def iter_workbook_items(file: IO[bytes], field_mapper: FieldMapper) -> Iterator[Item]:
    """Yield a record for each row that is not empty."""
    openpyxl = import_optional("openpyxl", field_mapper.name)
    field_mapper.time_reader.is_spreadsheet = True
    try:
        with warnings.catch_warnings(action="ignore"):  # The warnings concern styles.
            workbook = openpyxl.load_workbook(
                file, read_only=True, data_only=True, keep_links=False
            )
        yield from _iter_sheet_items(workbook, field_mapper)
    except NidStreamError:
        raise
    except Exception as error:  # openpyxl has no common exception type for corrupt files.
        raise translate_read_error(field_mapper.name, error) from None


def _iter_sheet_items(workbook: Any, field_mapper: FieldMapper) -> Iterator[Item]:
    tables = []
    for sheet in workbook.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some writers declare incorrect dimensions.
            first_rows = list(
                itertools.islice(sheet.iter_rows(values_only=True), MAX_HEADER_SEARCH_ROWS)
            )
            tables.append((find_header(first_rows, field_mapper), sheet))
    best_header = max((header for header, _ in tables), default=None)
    if best_header is None or not best_header.column_count:
        return
    field_mapper.build_table_converter(best_header.names)
    for header, sheet in tables:
        # A notes sheet may have a "Title" cell, but rarely matches a second role.
        has_too_few_roles = header.role_count < min(2, best_header.role_count)
        sheet_label = f"sheet '{sanitize_text(sheet.title)}'"
        if has_too_few_roles or not has_text_or_title(field_mapper.select_fields(header.names)):
            field_mapper.log_deduplicator.log_once(field_mapper.name, f"{sheet_label} has no news")
            continue
        convert_row = field_mapper.build_table_converter(header.names)
        rows = sheet.iter_rows(
            min_row=header.data_start_row + 1, max_col=header.column_count, values_only=True
        )
        for row_number, row in enumerate(rows, header.data_start_row + 1):
            if any(cell is not None and cell != "" for cell in row):
                try:
                    yield convert_row([_format_cell(cell) for cell in row])
                except InvalidRecordError as error:
                    location = f"{field_mapper.name}, {sheet_label}, row {row_number}"
                    yield create_rejected(location, str(error))


def _format_cell(value: Any) -> str | None:
    """Format a cell value as in a CSV file."""
    if isinstance(value, str) and "_x" in value:
        from openpyxl.utils.escape import unescape

        return str(unescape(value)).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value is None else str(value)
