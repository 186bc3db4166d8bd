"""Find the header row of a table, which may follow a title or export metadata."""

from collections.abc import Sequence
from typing import NamedTuple

from nid_stream.records.fields.mapping import FieldMapper
from nid_stream.records.fields.names import select_fields

MAX_HEADER_SEARCH_ROWS = 30


class Header(NamedTuple):
    """A candidate header row. Candidates compare as tuples, and the greatest is the most likely."""

    role_count: int
    """How many of the roles text, title, time, id and link have a column."""
    is_mostly_filled: bool
    column_count: int
    negated_row_index: int
    """The negated index of the row, so that earlier rows rank higher. 1 if there is no header."""
    names: list[str]

    @property
    def data_start_row(self) -> int:
        """The index of the first data row."""
        return 1 - self.negated_row_index


def find_header(rows: Sequence[Sequence[object]], field_mapper: FieldMapper) -> Header:
    """Return the most likely header among the first `MAX_HEADER_SEARCH_ROWS` rows.

    Explicit fields may be 1-based column numbers, unless the header has that number as a name. A
    table without conventional names is then headerless, unless its first row numbers the columns.
    """
    explicit_fields = field_mapper.options.explicit_fields
    column_numbers = (
        set(explicit_fields.values())
        if all(map(str.isdecimal, explicit_fields.values()))
        else set()
    )
    candidates = [Header(0, False, 0, 0, [])]
    for row_index, row in enumerate(rows[:MAX_HEADER_SEARCH_ROWS]):
        names = ["" if cell is None else str(cell).strip() for cell in row]
        selection = (
            select_fields(names, {}) if column_numbers else field_mapper.select_fields(names)
        )
        # Ignore the outlet role: metadata above a table often has a "Source" cell.
        role_count = sum(bool(indices) for role, indices in selection.items() if role != "outlet")
        is_mostly_filled = 2 * sum(map(bool, names)) > len(names) > 1
        candidates.append(Header(role_count, is_mostly_filled, len(names), -row_index, names))
    best_header = max(candidates)
    if not (column_numbers or best_header.role_count):
        column_numbers = set(filter(str.isdecimal, field_mapper.preferred_fields.values()))
    # pandas labels unnamed columns 0, 1 and so on, after an unnamed index.
    cells = list(filter(None, best_header.names))
    is_header = best_header.role_count or cells == list(map(str, range(len(cells))))
    if is_header:
        column_numbers -= set(best_header.names)
    if not column_numbers:
        return best_header
    names = [
        str(column_number) if str(column_number) in column_numbers or not is_header else name
        for column_number, name in enumerate(best_header.names, 1)
    ]
    return best_header._replace(
        negated_row_index=best_header.negated_row_index if is_header else 1, names=names
    )
