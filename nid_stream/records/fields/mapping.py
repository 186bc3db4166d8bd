"""Map table rows and JSON objects to records, for every input format.

This includes the values that are derived instead of read: an outlet from a URL, and defaults from
Hive partitions in the file path.
"""

import functools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote

import orjson

from nid_stream.config.reading import ROLES, FieldOptions
from nid_stream.errors import NidStreamError
from nid_stream.records.fields import names as naming
from nid_stream.records.fields.limits import (
    MAX_NESTING_DEPTH,
    MAX_RECORD_BYTES,
    TOO_DEEP_MESSAGE,
    TOO_LARGE_MESSAGE,
)
from nid_stream.records.fields.times import TimeReader
from nid_stream.records.record import Record
from nid_stream.text.tokens.markup import strip_title_markup
from nid_stream.utils.log_deduplicator import LogDeduplicator

_URL_HOST = re.compile(
    r"(?:https?:)?//(?:[^/?#@\s]*@)?(?:(?:www\d?|m|amp)\.(?=[^/?#.]+\.))?([^/?#:\s]+)",
    re.IGNORECASE,
)
_MAX_OUTLET_LENGTH = 200


def extract_host(url: str) -> str | None:
    """Return the lowercase host of `url`, without a prefix such as "www.".

    >>> extract_host("https://WWW.Example.org:8080/a"), extract_host("/a/b")
    ('example.org', None)
    """
    # Drop the path, so that URLs of one host share a cache entry.
    return _extract_host_cached(url[: url.find("/", 8, 1000) + 1 or 1000])


@functools.lru_cache(4096)
def _extract_host_cached(url_prefix: str) -> str | None:
    match = _URL_HOST.match(url_prefix)
    return match[1][:_MAX_OUTLET_LENGTH].lower() if match else None


@functools.lru_cache(4096)
def _normalize_outlet_cached(value: str) -> str | None:
    # In social media exports, "source" holds an HTML link to the client application.
    return None if value.startswith("<") else extract_host(value) or " ".join(value.split())


def normalize_outlet(value: str) -> str | None:
    """Return the outlet name in the field `value`, or its host if `value` is a URL."""
    return _normalize_outlet_cached(value[:_MAX_OUTLET_LENGTH])


_PARTITION_DIRECTORY = re.compile(r"(?<![^/\\])(\w+)=([^/\\]+)(?=[/\\])")
_HIVE_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parse_partition_fields(path: str) -> dict[str, str]:
    """Return the Hive partition fields in `path`, plus a "date" if one can be derived from them.

    >>> parse_partition_fields("news/year=2024/month=3/day=15/source=The%20Wire/a.csv")["date"]
    '2024-03-15'
    """
    fields = {
        name: unquote(value)
        for name, value in _PARTITION_DIRECTORY.findall(path)
        if value != _HIVE_NULL_PARTITION
    }
    lowercase_fields = {name.lower(): value for name, value in fields.items()}
    if "year" in lowercase_fields and "month" in lowercase_fields:
        year, month = lowercase_fields["year"], lowercase_fields["month"]
        date = f"{year}-{month:0>2}-{lowercase_fields.get('day', '1'):0>2}"
    else:
        date_candidates = (
            value
            for name, value in lowercase_fields.items()
            if re.fullmatch(r"d[ts]|day|.*date", name)
        )
        date = next(date_candidates, "")
    if len(date) >= len("20240315") and "date" not in lowercase_fields:
        fields["date"] = date
    return fields


_PARTITION_ROLES = ("time", "outlet")
_MAX_CACHED_CONVERTERS = 1000
_TRUNCATION_MARKER = re.compile(r"\[\+?\d+ chars\]$")  # News APIs append this to truncated text.
# Includes ANSI colour sequences.
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f]")
_TIME_OF_DAY = re.compile(r"\s*\d\d?:\d\d")
# Null markers of databases, R, pandas, spreadsheets and news APIs.
_NULL_MARKERS = frozenset(
    r"NULL|null|\N|NA|N/A|n/a|#N/A|<NA>|NaN|nan|None|[Removed]|[removed]|[deleted]"  # noqa: SIM905
    "|ONLY AVAILABLE IN PAID PLANS".split("|")
) | {""}
_MAX_NULL_MARKER_LENGTH = max(map(len, _NULL_MARKERS))
_TYPE_DESCRIPTIONS = {list: "a list", bool: "true or false", int: "a number", float: "a number"}
_new_tuple = tuple.__new__  # Constructs a `Record` in half the time of calling the class.

RowConverter = Callable[[Sequence[Any]], Record]
"""Converts the values of a row to a record, or raises `InvalidRecordError`."""


class InvalidRecordError(Exception):
    """A single record is invalid. The message is the rejection reason."""


class FieldMapper:
    """Maps the fields of the input `name` to records.

    Field selection depends only on the current record, so a resumed run produces the same records
    as an uninterrupted one.
    """

    def __init__(
        self,
        options: FieldOptions,
        name: str,
        log_deduplicator: LogDeduplicator,
        time_reader: TimeReader | None = None,
    ) -> None:
        self.options = options
        self.name = name
        self.log_deduplicator = log_deduplicator
        self.time_reader = time_reader or TimeReader(options, name, log_deduplicator)
        self.encoding = options.encoding or "utf-8"
        self.missing_fields = options.explicit_fields
        """Explicit fields, by role, that no record has contained yet."""
        self.field_names: Sequence[str] = ()
        """The field names for which a converter was last built."""
        self.partition_fields: dict[str, str] = {}
        """Partition fields from the input path. They supply a default time and outlet."""
        self._explicit_fields = options.explicit_fields
        self.preferred_fields = dict(options.preferred_fields)
        self._converters: dict[tuple[str, ...], RowConverter] = {}
        self._indexed_paths = {
            path[: match.start()]
            for path in (self.preferred_fields | self._explicit_fields).values()
            for match in re.finditer(r"\.\d+(?=\.|$)", path)
        }

    def select_fields(self, names: Sequence[str]) -> naming.FieldSelection:
        """Select fields among `names` for each role, without logging the selection."""
        return naming.select_fields(names, self._resolve_explicit_fields(names))

    def _resolve_explicit_fields(self, names: Sequence[str]) -> dict[str, str]:
        if not self.preferred_fields:
            return self._explicit_fields
        selection = naming.select_fields(names, self.preferred_fields)
        return {
            role: name for role, name in self.preferred_fields.items() if selection[role]
        } | self._explicit_fields

    def check_explicit_fields(self) -> None:
        """Raise `NidStreamError` if an explicit field has not occurred in any record."""
        for role, field_name in self.missing_fields.items():
            reason = naming.describe_missing_field(
                self.options.get_role_name(role), field_name, self.field_names
            )
            raise NidStreamError(f"{self.name}: {reason}")

    def build_table_converter(self, names: Sequence[str]) -> RowConverter:
        """Build the row converter for the columns `names`.

        Raise `NidStreamError` if an explicit field is missing, or there is no text or title column.
        """
        convert_row = self._build_converter(names)
        self.check_explicit_fields()
        if not naming.has_text_or_title(self.select_fields(names)):
            raise NidStreamError(f"{self.name}: {naming.describe_missing_text(names)}")
        return convert_row

    def convert_json(self, data: bytes) -> Record:
        """Parse one JSON document and convert it to a record."""
        try:
            value = orjson.loads(data if self.encoding == "utf-8" else self.decode_bytes(data))
        except orjson.JSONDecodeError:
            return self.convert_lenient_value(parse_lenient_json(self.decode_bytes(data)))
        return self.convert_value(value)

    def convert_lenient_value(self, value: Any) -> Record:
        """Convert `value` like `convert_value`, and remove lone surrogates from its strings."""
        record = self.convert_value(value)
        return Record._make(
            field_value.encode("utf-8", "ignore").decode()
            if type(field_value) is str and not field_value.isascii()
            else field_value
            for field_value in record
        )

    def convert_value(self, value: Any) -> Record:
        """Convert a parsed JSON value to a record."""
        if type(value) is not dict:
            if type(value) is str or value is None:
                return Record(value or "")
            raise InvalidRecordError(f"it is {_TYPE_DESCRIPTIONS[type(value)]}, not a JSON object")
        if self._indexed_paths or dict in map(type, value.values()):
            value = self.flatten_object(value)
        names = tuple(value)
        convert_row = self._converters.get(names)
        if convert_row is None:
            if len(self._converters) >= _MAX_CACHED_CONVERTERS:
                self._converters.clear()
            convert_row = self._converters[names] = self._build_converter(names)
        return convert_row(list(value.values()))

    def flatten_object(self, value: dict[str, Any]) -> dict[str, Any]:
        """Flatten nested objects into one dict with dotted keys."""
        flat: dict[str, Any] = {}
        self._flatten_into(value, "", flat, 1)
        return flat

    def decode_bytes(self, data: bytes) -> str:
        """Decode the bytes of one record, or raise `InvalidRecordError`."""
        try:
            return data.decode(self.encoding)
        except UnicodeError:
            raise InvalidRecordError(describe_decode_error(self.encoding)) from None

    def _flatten_into(self, value: Any, prefix: str, flat: dict[str, Any], depth: int) -> None:
        if depth > MAX_NESTING_DEPTH:
            raise InvalidRecordError(TOO_DEEP_MESSAGE)
        for key, member in value.items():
            name = f"{prefix}{key}"
            if type(member) is list and name in self._indexed_paths:
                member = dict(enumerate(member[:100]))
            if type(member) is dict:
                self._flatten_into(member, f"{name[:200]}.", flat, depth + 1)
            else:
                flat[name] = member

    def _build_converter(self, names: Sequence[str]) -> RowConverter:
        selection = self.select_fields(names)
        self.field_names = names
        partition_selection = self.select_fields(list(self.partition_fields))
        matched_roles = {
            role
            for role in ROLES
            if selection[role] or (role in _PARTITION_ROLES and partition_selection[role])
        }
        self.missing_fields = {
            role: name for role, name in self.missing_fields.items() if role not in matched_roles
        }
        if not naming.has_text_or_title(selection):
            field_name = self._explicit_fields.get("text")
            reason = (
                naming.describe_missing_field("text", field_name, names)
                if field_name
                else naming.describe_missing_text(names)
            )

            def reject_row(row: Sequence[Any]) -> Record:
                raise InvalidRecordError(reason)

            return reject_row
        if not self.missing_fields:
            role_assignments = sorted(
                f"{role} {names[index]}" for role in ROLES for index in selection[role][:1]
            )
            selection_by_role_name = {
                self.options.get_role_name(role): indices for role, indices in selection.items()
            }
            self.log_deduplicator.log_once(
                self.name,
                naming.describe_selection(selection_by_role_name, names),
                deduplication_key=str(role_assignments),
            )
        partition_values = list(self.partition_fields.values())
        time, outlet = (
            partition_values[partition_selection[role][0]] if partition_selection[role] else None
            for role in _PARTITION_ROLES
        )
        default_time = self.time_reader.read_time(time) if time else None
        convert_row = _build_row_converter(selection, self.time_reader, default_time, outlet)
        indices = naming.find_date_and_time_fields(names)
        if indices and "time" not in self._resolve_explicit_fields(names):
            return _build_date_time_converter(convert_row, *indices)
        return convert_row


def describe_decode_error(encoding: str) -> str:
    """Return the error message for bytes that are invalid in `encoding`."""
    return f"the bytes are not {encoding.upper()}; name the encoding, as in --encoding cp1252"


def parse_lenient_json(text: str) -> Any:
    """Parse JSON, accepting NaN, unescaped control characters and surrounding separators."""
    try:
        return json.loads(text.strip("\ufeff\x1e\0, \t\r\n"), strict=False)
    except RecursionError:
        raise InvalidRecordError(TOO_DEEP_MESSAGE) from None
    except ValueError as error:
        raise InvalidRecordError(f"it is not valid JSON ({str(error).partition(':')[0]})") from None


def _build_row_converter(
    selection: naming.FieldSelection,
    time_reader: TimeReader,
    default_time: float | None,
    default_outlet: str | None,
) -> RowConverter:
    text_indices, title_indices, time_indices, id_indices, link_indices, outlet_indices = (
        selection[role] for role in ROLES
    )
    read_time = time_reader.read_time
    last_text_index = text_indices[-1] if text_indices else None

    # Hot path: the lookup for each of the six roles is inlined.
    def convert_row(row: Sequence[Any]) -> Record:
        text = title = ""
        identifier = link = outlet = None
        for index in text_indices:
            text = row[index]
            if type(text) is not str:
                text = _coerce_text(text, "text", index == last_text_index)
            text = text.strip()
            # A field named "article" or "story" may hold a serial number. If so, try the next
            # candidate.
            if len(text) > _MAX_NULL_MARKER_LENGTH or not (
                text in _NULL_MARKERS or (text.isdigit() and index != last_text_index)
            ):
                break
            text = ""
        for index in title_indices:
            title = row[index]
            if type(title) is not str:
                label = None if type(title) is bool else _coerce_label(title)
                title = label or _coerce_text(title, "title", True)
            if len(title := title.strip()) > _MAX_NULL_MARKER_LENGTH or title not in _NULL_MARKERS:
                break
            title = ""
        for index in time_indices:
            if (value := row[index]) is not None and (time := read_time(value)) is not None:
                break
        else:
            time = default_time
        for index in id_indices:
            value = row[index]
            identifier = (value.strip() if type(value) is str else _coerce_label(value)) or None
            if identifier:
                break
        for index in link_indices:
            if type(value := row[index]) is str and (link := value.strip() or None):
                break
        for index in outlet_indices:
            value = row[index]
            value = value.strip() if type(value) is str else _coerce_label(value) or ""
            if value not in _NULL_MARKERS and (outlet := normalize_outlet(value)):
                break
        else:
            outlet = default_outlet or (link and extract_host(link))
        if len(text) + len(title) > MAX_RECORD_BYTES:
            raise InvalidRecordError(TOO_LARGE_MESSAGE)
        if text.endswith(" chars]"):
            text = _TRUNCATION_MARKER.sub("", text).rstrip()
        if text == title:
            text = ""
        if "<" in title or "&" in title:
            title = " ".join(strip_title_markup(title).split())
        if not title.isprintable():
            title = " ".join(_CONTROL_CHARACTERS.sub("", title).split())
        return _new_tuple(Record, (text, title or None, time, identifier, link, outlet))

    return convert_row


def _build_date_time_converter(
    convert_row: RowConverter, date_index: int, time_index: int
) -> RowConverter:
    """Wrap `convert_row` for rows that may have separate date and time-of-day fields."""

    def convert_joined_row(row: Sequence[Any]) -> Record:
        if _TIME_OF_DAY.match(str(row[time_index])):
            row = list(row)
            row[time_index] = (
                row[date_index]
                and f"{str(row[date_index]).removesuffix('T00:00:00')} {row[time_index]}"
            )
        return convert_row(row)

    return convert_joined_row


def _coerce_text(value: Any, role: str, is_last_candidate: bool) -> str:
    """Extract text from a non-string value. A wrong type raises only if `is_last_candidate`."""
    if type(value) is list:
        elements = [element.get("text") if type(element) is dict else element for element in value]
        paragraphs = [element for element in elements if type(element) is str]
        if paragraphs or not any(value):
            return "\n".join(paragraphs)
    if value is None or value != value or not is_last_candidate:
        return ""
    raise InvalidRecordError(
        f"its {role} is {_TYPE_DESCRIPTIONS.get(type(value), type(value).__name__)}, not text"
    )


def _coerce_label(value: Any) -> str | None:
    if value is None or value != value or type(value) is list:
        return None
    return str(int(value) if type(value) is float and value.is_integer() else value)
