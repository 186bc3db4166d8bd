"""Parsers for the value types that several groups of settings use.

A parser takes a string or a typed value. It returns the typed value, or raises a `ValueError`
whose message follows the setting's name, as in "must be an integer".
"""

import datetime
import numbers
import os
import re
from collections.abc import Callable
from typing import Any

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
AMBIGUOUS_DURATION_PATTERN = re.compile(r"[\d.]+ *M")

_DURATION_PATTERN = re.compile(
    r"(\d+(?:\.\d*)?|\.\d+) *(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)"
)


def make_integer_parser(minimum: int, maximum: int) -> Callable[[Any], int]:
    """Return a parser for integers from `minimum` to `maximum`, inclusive."""

    def parse_integer(value: Any) -> int:
        if isinstance(value, str) and value.strip().isdecimal():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise ValueError("must be an integer")
        if not minimum <= int(value) <= maximum:
            raise ValueError(f"must be from {minimum:,} to {maximum:,}")
        return int(value)

    return parse_integer


def make_choice_parser(*choices: str) -> Callable[[Any], str]:
    """Return a case-insensitive parser for one of `choices`."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}

    def parse_choice(value: Any) -> str:
        if str(value).lower() not in choices_by_lowercase:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return choices_by_lowercase[str(value).lower()]

    return parse_choice


def make_list_parser(parse_item: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    """Return a parser for one item, an iterable or a comma-separated string. It deduplicates."""

    def parse_list(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = [part.strip() for part in value.split(",")]
        items = value if hasattr(value, "__iter__") else [value]
        if not (parsed_items := tuple(dict.fromkeys(map(parse_item, items)))):
            raise ValueError("must have at least one value")
        return parsed_items

    return parse_list


def parse_boolean(value: Any) -> bool:
    """Parse true, yes, on or 1, and false, no, off or 0."""
    text = str(value).lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("must be true or false")
    return text in ("true", "yes", "on", "1")


def parse_duration(value: Any) -> float:
    """Return the seconds in a `timedelta`, or in a duration with a unit, such as "90s" or "7d"."""
    if isinstance(value, datetime.timedelta):
        seconds = value.total_seconds()
    elif AMBIGUOUS_DURATION_PATTERN.fullmatch(str(value).strip()):
        raise ValueError(
            "is ambiguous, as M may mean minutes, months or millions: "
            "write a duration such as 3min or 90d"
        )
    elif match := _DURATION_PATTERN.fullmatch(str(value).strip().lower()):
        seconds = float(match[1]) * SECONDS_PER_UNIT[match[2][0]]
    else:
        seconds = 0.0
    if seconds <= 0:
        raise ValueError("must be a positive duration such as 90s, 30m, 12h, 7d or 2w")
    return seconds


def parse_seconds(value: Any) -> float:
    """Parse a duration as `parse_duration` does. A number without a unit is in seconds."""
    return parse_duration(f"{value}s" if re.fullmatch(r"[\d.]+", str(value)) else value)


def parse_path(value: Any) -> str:
    """Return a path with `~` expanded."""
    if not isinstance(value, str):
        raise ValueError("must be a path string")
    return os.path.expanduser(value)  # noqa: PTH111
