"""Parse dates and times to seconds since the epoch. A time without a zone is UTC."""

import datetime
import functools
import numbers
import re
from typing import Any

from nid_stream.errors import NidStreamError, sanitize_text

_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
# About 1590 and 2200. Times outside this range are placeholders.
_MIN_EPOCH_SECONDS, _MAX_EPOCH_SECONDS = -1.2e10, 7.3e9
_SPREADSHEET_EPOCH_DAYS = 25569
_NULL_MARKERS = frozenset(("", "-", "na", "n/a", "nan", "nat", "none", "null", "\\n"))
_ZONES_BY_OFFSET_HOURS = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "EDT",
    -3: "BRT ART", 1: "CET BST WEST MEZ WAT", 2: "CEST EET MESZ SAST CAT", 3: "EEST MSK EAT TRT",
    5: "PKT", 5.5: "IST", 7: "WIB ICT", 8: "HKT SGT AWST PHT MYT WITA", 9: "JST KST WIT",
    9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
_ZONE_OFFSET_SECONDS = {
    name: int(hours * 3600)
    for hours, names in _ZONES_BY_OFFSET_HOURS.items()
    for name in names.split()
}
# These zones are standard or daylight saving time, depending on the date.
_US_ZONE_CITIES = {"ET": "New_York", "CT": "Chicago", "MT": "Denver", "PT": "Los_Angeles"}

_parse_iso = datetime.datetime.fromisoformat
_NUMBER = re.compile(r"-?\d+(?:[.,]\d*)?(?:[eE]\+?\d+)?")
_TIME_OF_DAY = re.compile(r"(?<![\d+])(\d\d?):([0-5]\d)(?::(\d\d(?:[.,]\d+)?))?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:+/.-])(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])")
_YEAR_FIRST = re.compile(r"(\d{4})([-/. ]) ?(\d\d?)\2 ?(\d\d?)(?![\d:])\.?")
_HAS_YEAR = re.compile(r"\d{4}|[^\W\d]{3}\W*(?:\d\W+)?\d\d(?!:)")
# A label prefix such as "Updated:", or Java's zone ID suffix after the offset.
_AFFIXES = re.compile(r"^(?:last )?(?:published|posted|updated)(?: on)?:? |\[[\w/+-]+\]$", re.I)
# After the year, the time of day may be 14.30 or 14h30, or follow a colon.
_NONSTANDARD_TIME_OF_DAY = re.compile(
    r"(?<=\D\d{4})(?::|,? (?:às? )?)(\d\d?)[.h:](\d\d)(?:[.:](\d\d))?\b"
)
# dateutil follows POSIX, in which GMT+2 is west of Greenwich.
_NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC|\b[ECMP][SD]T)(?=[-+])")
_DOTTED_MERIDIEM = re.compile(r"\b([AP])\.M\.")  # dateutil parses the M as a time zone.


class AmbiguousDateError(Exception):
    """A date is valid both as day-first and as month-first."""


class TimeParser:
    """Parses times. `date_order` is "day-first", "month-first", or None if unknown."""

    def __init__(self, date_order: str | None = None) -> None:
        self.date_order = date_order
        self.is_spreadsheet = False
        """Whether a number such as 45366 is a spreadsheet serial date."""

    def parse_time(self, value: Any) -> float | None:
        """Return `value` in seconds since the epoch, or None if it is blank or out of range.

        Raise `AmbiguousDateError`, `ValueError`, `TypeError` or `OverflowError` if it cannot be
        parsed.
        """
        # Hot path: ISO strings and datetimes are handled inline.
        if isinstance(value, str) and value[4:5] == "-":
            try:  # noqa: SIM105
                value = _parse_iso(value)
            except ValueError:
                pass
        time: float | None
        if isinstance(value, datetime.datetime):
            time = (value - (_UTC_EPOCH if value.tzinfo else _EPOCH)).total_seconds()
        else:
            time = self._parse_text(value) if isinstance(value, str) else self._parse_object(value)
        return time if time is not None and _MIN_EPOCH_SECONDS < time < _MAX_EPOCH_SECONDS else None

    def _parse_text(self, text: str) -> float | None:
        if len(text) > 80:
            raise ValueError
        text = " ".join(text.split())
        if _NUMBER.fullmatch(text):
            return self._parse_number(float(text.replace(",", ".")))
        return None if text.lower() in _NULL_MARKERS else _parse_date_string(text, self.date_order)

    def _parse_object(self, value: Any) -> float | None:
        if type(value) is not bool and isinstance(value, int | float | numbers.Real):
            return self._parse_number(float(value))
        if isinstance(value, datetime.date):
            return _convert_datetime(_parse_iso(value.isoformat()))
        raise TypeError

    def _parse_number(self, number: float) -> float:
        if number < 1e8:
            if 1900_01_01 <= number <= 2100_12_31:
                try:
                    return _convert_datetime(_parse_iso(str(int(number))))
                except ValueError:
                    return float(number)
            if self.is_spreadsheet and 1800 <= number <= 2100:
                return _convert_datetime(datetime.datetime(int(number), 1, 1))
            if self.is_spreadsheet and 20_000 <= number < 80_000:
                return round((number - _SPREADSHEET_EPOCH_DAYS) * 86400.0, 0)
        elif 1900e10 <= number < 2101e10:
            digits = str(int(number))
            return _convert_datetime(_parse_iso(f"{digits[:8]}T{digits[8:]}"))
        for limit, units_per_second in ((1e11, 1.0), (1e14, 1e3), (1e17, 1e6)):
            if number < limit:
                return number / units_per_second
        return number / 1e9


def to_epoch_seconds(value: Any) -> float | None:
    """Convert a date, time string or epoch number to epoch seconds, or raise `NidStreamError`.

    >>> to_epoch_seconds("1970/1/2"), to_epoch_seconds(1_700_000_000_000), to_epoch_seconds(None)
    (86400.0, 1700000000.0, None)
    """
    try:
        return None if value is None else TimeParser().parse_time(value)
    except AmbiguousDateError:
        reason = "may be day-first or month-first; write it as year-month-day"
    except ValueError, TypeError, OverflowError:
        reason = "is not a time such as 2024-03-15T10:00:00Z"
    raise NidStreamError(f"'{sanitize_text(value)}' {reason}")


def detect_date_order(value: Any) -> str | None:
    """Return "day-first" or "month-first" if `value` has an unambiguous date, else None."""
    match = _DAY_AND_MONTH.search(str(value)[:80])
    return match and _infer_date_order(int(match[1]), int(match[3]))


def _convert_datetime(date_time: datetime.datetime) -> float:
    return (date_time - (_UTC_EPOCH if date_time.tzinfo else _EPOCH)).total_seconds()


def _infer_date_order(first: int, second: int) -> str | None:
    if first > 12 >= second:
        return "day-first"
    return "month-first" if second > 12 >= first else None


def _parse_date_string(text: str, date_order: str | None) -> float:
    """Parse `text` with a placeholder time of day, so that the cache has one entry per date."""
    text = _AFFIXES.sub("", text)
    text = _NONSTANDARD_TIME_OF_DAY.sub(
        lambda match: " " + ":".join(filter(None, match.groups())), text, 1
    )
    time_match = _TIME_OF_DAY.search(text)
    if time_match:
        # "AM" changes only hour 12, and any other placeholder hour reveals a "PM".
        hour = int(time_match[1])
        placeholder = "12:00" if hour == 12 else "01:00"
        text = text[: time_match.start()] + placeholder + text[time_match.end() :]
    if (result := _parse_with_libraries(text, date_order)) is None or (time_match and hour > 24):
        raise ValueError
    time, parsed_hour = result
    if not time_match:
        return time
    hour_offset = 0 if hour == 12 else (hour % 12 if parsed_hour == 13 else hour) - 1
    seconds = float((time_match[3] or "0").replace(",", "."))
    return time + hour_offset * 3600 + int(time_match[2]) * 60 + seconds


def _format_iso_date(match: re.Match[str], date_order: str | None) -> str:
    day, separator, month, year = int(match[1]), match[2], int(match[3]), match[4]
    # Dot-separated dates are day-first by convention.
    date_order = (
        date_order or _infer_date_order(day, month) or ("day-first" if separator == "." else None)
    )
    if date_order is None and day != month and max(day, month) <= 12:
        raise AmbiguousDateError
    if date_order == "month-first":
        day, month = month, day
    return f"{year if len(year) == 4 else 2000 + int(year)}-{month:02}-{day:02}"


@functools.lru_cache(1 << 15)
def _parse_with_libraries(original_text: str, date_order: str | None) -> tuple[float, int] | None:
    """Return the epoch seconds and the hour of `original_text`, or None if it is not a time.

    Neither library suffices alone. dateutil reads only English. dateparser is much slower to import
    and to run, and rejects forms such as "Fri Feb 17 12:00:00 +0000 2017".
    """
    from dateutil import parser

    text = _YEAR_FIRST.sub(r"\1-\3-\4", original_text, 1)
    text = _DAY_AND_MONTH.sub(lambda match: _format_iso_date(match, date_order), text, 1)
    if not _HAS_YEAR.search(text):
        return None
    try:
        date_time = parser.parse(
            _NAME_BEFORE_OFFSET.sub("", _DOTTED_MERIDIEM.sub(r"\1M", text.upper())),
            default=datetime.datetime.min,
            tzinfos=_resolve_time_zone,
        )
    except ValueError, OverflowError:
        date_time = _parse_multilingual(text)
    if date_time is None or (date_time.year == datetime.MINYEAR and "0001" not in text):
        return None
    # The year had two digits.
    if date_time.year >= 2069 and str(date_time.year) not in original_text:
        date_time = date_time.replace(year=date_time.year - 100)
    return _convert_datetime(date_time), date_time.hour


def _resolve_time_zone(name: str, offset: int | None) -> Any:
    from dateutil import tz

    if offset is not None:
        return offset
    if name in _US_ZONE_CITIES:
        return tz.gettz(f"America/{_US_ZONE_CITIES[name]}")
    if name in _ZONE_OFFSET_SECONDS:
        return _ZONE_OFFSET_SECONDS[name]
    return _look_up_zone_offset(name) if name else 0


@functools.lru_cache(256)
def _look_up_zone_offset(abbreviation: str) -> int:
    """Return the UTC offset in seconds from dateparser's list of zones, or 0 if it is not there."""
    import dateparser

    date_time = dateparser.parse(f"2000-01-01 00:00 {abbreviation}", languages=["en"])
    offset = date_time.utcoffset() if date_time else None
    return int(offset.total_seconds()) if offset else 0


def _parse_multilingual(text: str) -> Any:
    if not any(map(str.isalpha, text)):
        return None
    import dateparser

    settings: Any = {"PARSERS": ["absolute-time"], "STRICT_PARSING": True, "TIMEZONE": "UTC"}
    if _YEAR_FIRST.search(text):  # Otherwise the locale's order may parse it as year-day-month.
        settings["DATE_ORDER"] = "YMD"
    return dateparser.parse(text, settings=settings)
