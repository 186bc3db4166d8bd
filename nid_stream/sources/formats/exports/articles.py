"""Types and parsing helpers shared by the export formats."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_DATE = re.compile(
    r"(?:[^\W\d]+,? )?"  # A weekday.
    r"([^\W\d]+\.? \d\d?,? \d{4}|\d\d?(?:\.|er)? (?:de )?[^\W\d]+\.? (?:de )?\d{4}"
    r"|\d{4} ?[年년-] ?\d\d? ?[月월-] ?\d\d? ?[日일]?)"
    r"(?:[^\n\d]{0,20}(\d\d?:\d\d(?::\d\d)?(?: [AP]M)?(?: [A-Z]{2,4}\b)?))?"
)
_ISSUE_DATE = re.compile(r"[^\W\d]+(?:[-/][^\W\d]+)?,? (?:19|20)\d\d")


class Article(NamedTuple):
    """A row whose columns are named for their roles."""

    text: str
    title: str | None = None
    time: str | None = None
    id: str | None = None
    link: str | None = None
    outlet: str | None = None


class ExportFormat(NamedTuple):
    """The patterns that detect and split one export format, and its article parser."""

    name: str
    signature: re.Pattern[str]
    """Matches in the head of such a file, and in a truncated article."""
    boundary: re.Pattern[str]
    """An article ends where a match ends."""
    parse_article: Callable[[str], Article | None]
    ends_at_boundary: bool = True
    """Whether the last article also ends at a boundary, so that only a footer may follow."""


def extract_leading_date(line: str) -> str | None:
    """Return the date, and any time of day, that a line starts with.

    >>> extract_leading_date("March 11, 2024 Monday 3:05 PM GMT, Late Edition")
    'March 11, 2024 3:05 PM GMT'
    """
    match = _DATE.match(line)
    return " ".join(filter(None, match.groups())) if match else None


def find_date_line(lines: Sequence[str], indices: Iterable[int]) -> tuple[int, str | None]:
    """Return the first of `indices` whose line is a date, and that date, or (-1, None).

    An issue date such as "March 2024" or "Spring 2024" is used only if no line has a full date.
    """
    dates = [(index, extract_leading_date(lines[index])) for index in indices]
    issue_dates = [
        (index, lines[index]) for index, _ in dates if _ISSUE_DATE.fullmatch(lines[index])
    ]
    return next((pair for pair in dates + issue_dates if pair[1]), (-1, None))


def split_nonblank_lines(text: str) -> list[str]:
    """Return the non-blank lines of `text`, stripped."""
    return list(filter(None, map(str.strip, text.split("\n"))))
