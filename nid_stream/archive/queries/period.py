"""Parse time periods, and convert them to the archive's key and day ranges."""

import calendar
import datetime
import re
from typing import Any, NamedTuple, Self

from nid_stream.archive import schema
from nid_stream.errors import NidStreamError, sanitize_text

_DATE_PATTERN = re.compile(r"(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?))?)?")
_COMPACT_DATE_PATTERN = re.compile(r"(\d{4})(\d\d)(\d\d)")


def _parse_bounds(value: Any) -> tuple[int, int]:
    """Return the first and last second of a year, month, day or time. The default zone is UTC."""
    text = value.isoformat() if isinstance(value, datetime.date) else str(value).strip()
    try:
        if not (match := _DATE_PATTERN.fullmatch(text) or _COMPACT_DATE_PATTERN.fullmatch(text)):
            if "W" in text:  # `fromisoformat` would parse a week as its first second.
                raise ValueError
            instant = datetime.datetime.fromisoformat(text)
            seconds = int(instant.replace(tzinfo=instant.tzinfo or datetime.UTC).timestamp())
            return seconds, seconds
        year, month, day = (int(group) if group else None for group in match.groups())
        first_date = datetime.date(
            year or 0, 1 if month is None else month, 1 if day is None else day
        )
        last_month = month or 12
        last_day = day or calendar.monthrange(first_date.year, last_month)[1]
        last_date = datetime.date(first_date.year, last_month, last_day)
    except ValueError:
        raise NidStreamError(
            f"'{sanitize_text(value)}' is not a date such as 2024-03-15, 2024-03 or 2024"
        ) from None
    start = calendar.timegm(first_date.timetuple())
    stop = calendar.timegm(last_date.timetuple()) + schema.SECONDS_PER_DAY - 1
    return start, stop


def _clamp_timestamp(seconds: int) -> int:
    return min(max(seconds, schema.MIN_TIMESTAMP), schema.MAX_TIMESTAMP)


def split_period(period: str) -> tuple[str, str]:
    """Split "SINCE..UNTIL" into its bounds. A single year, month or day is both bounds."""
    since, is_range, until = period.partition("..")
    return since, until if is_range else since


class Period(NamedTuple):
    """An inclusive interval, in seconds since the epoch."""

    start: int = schema.MIN_TIMESTAMP
    stop: int = schema.MAX_TIMESTAMP

    @classmethod
    def from_bounds(cls, since: Any, until: Any) -> Self:
        """Return the period from the start of `since` to the end of `until`. Either may be None."""
        start = _parse_bounds(since)[0] if since else schema.MIN_TIMESTAMP
        stop = _parse_bounds(until)[1] if until else schema.MAX_TIMESTAMP
        if since and until and start > stop:
            raise NidStreamError(f"the period ends ({until}) before it begins ({since})")
        return cls(_clamp_timestamp(start), _clamp_timestamp(stop))

    @property
    def key_range(self) -> tuple[int, int]:
        """The minimum and maximum article key in the period."""
        return self.start << schema.SERIAL_BITS, ((self.stop + 1) << schema.SERIAL_BITS) - 1

    @property
    def day_range(self) -> tuple[int, int]:
        """The first and last day, in days since the epoch."""
        return self.start // schema.SECONDS_PER_DAY, self.stop // schema.SECONDS_PER_DAY

    def split_ranges(self) -> list[tuple[int, int, int]]:
        """Split into (unit, first day, last day) ranges: whole months, and days at each end."""
        first_day, last_day = self.day_range
        if schema.get_month_start(first_day) == schema.get_month_start(last_day):
            return [(schema.DAY_UNIT, first_day, last_day)]
        start = schema.get_month_start(schema.get_month_start(first_day - 1) + 31)
        end = schema.get_month_start(last_day + 1)
        ranges = [
            (schema.DAY_UNIT, first_day, start - 1),
            (schema.MONTH_UNIT, start, end - 1),
            (schema.DAY_UNIT, end, last_day),
        ]
        return [day_range for day_range in ranges if day_range[1] <= day_range[2]]
