"""The options that control how sources and the fields of their records are read."""

import codecs
import dataclasses
from collections.abc import Callable
from typing import Any

from nid_stream.config.parsers import make_choice_parser, parse_seconds
from nid_stream.config.schema import Settings, declare_setting

ROLES = ("text", "title", "time", "id", "link", "outlet")
FORMATS = (
    "jsonl",
    "json",
    "csv",
    "parquet",
    "xlsx",
    "feed",
    "lines",
    "text",
    "export",
    "uci",
    "ldac",
)


def _make_auto_choice_parser(*choices: str) -> Callable[[Any], str | None]:
    """Return a parser for one of `choices`, which maps "auto" to None."""
    parse_choice = make_choice_parser(*choices)
    return lambda value: None if value in (None, "", "auto") else parse_choice(value)


def _parse_encoding(value: Any) -> str | None:
    if value in (None, ""):
        return None
    try:
        "a".encode(value)
    except LookupError:
        raise ValueError("must be an encoding such as utf-8, cp1252 or shift_jis") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def _parse_field_name(value: Any) -> str | None:
    return None if value is None else str(value).strip() or None


def _declare_field_setting(role: str) -> Any:
    return declare_setting(None, f"the field, or dotted path, with the {role}", _parse_field_name)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FieldOptions(Settings):
    """How the fields of a record are located and decoded. None means automatic detection.

    Unlike those of other groups, the constructor parses its arguments.
    Never rename a declared setting: each name is a key in checkpoints and an option in the manual.
    """

    encoding: str | None = declare_setting(
        None, "the encoding of text that is not UTF-8, such as cp1252", _parse_encoding
    )
    text_field: str | None = _declare_field_setting("text")
    title_field: str | None = _declare_field_setting("title")
    time_field: str | None = _declare_field_setting("time")
    id_field: str | None = _declare_field_setting("id")
    link_field: str | None = _declare_field_setting("link")
    outlet_field: str | None = _declare_field_setting("outlet")
    date_order: str | None = declare_setting(
        None,
        "how to parse 01/02/2024: day-first or month-first",
        _make_auto_choice_parser("day-first", "month-first"),
    )

    # The program sets the remaining fields. They are not settings, and are not saved.
    strict_dates: bool = False
    """Whether an ambiguous date is an error, because learning depends on event time."""
    id_is_label: bool = False
    """Whether `id_field` holds a class label, which each record carries instead of an id."""
    preferred_fields: tuple[tuple[str, str], ...] = ()
    """(role, field name) pairs. Each applies to the records that have that field."""

    def __post_init__(self) -> None:
        for setting in self.get_declarations():
            object.__setattr__(self, setting.name, setting.parse_value(getattr(self, setting.name)))

    @property
    def explicit_fields(self) -> dict[str, str]:
        """The field names that the user has set, by role."""
        return {role: name for role in ROLES if (name := getattr(self, f"{role}_field"))}

    def get_role_name(self, role: str) -> str:
        """Return the name of `role` for error messages."""
        return "label" if self.id_is_label and role == "id" else role


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions(FieldOptions):
    """How sources are read.

    Never rename a declared setting: each name is a key in checkpoints and an option in the manual.
    """

    format: str | None = declare_setting(
        None,
        f"the file format, instead of the detected one: {', '.join(FORMATS)}",
        _make_auto_choice_parser(*FORMATS),
    )
    poll_interval: float = declare_setting(
        300, "seconds between requests to each feed", parse_seconds, metavar="TIME"
    )


DEFAULT_FIELD_OPTIONS = FieldOptions()
DEFAULT_READ_OPTIONS = ReadOptions()
