"""Extract records from a JSON envelope, such as an API response or a serialized data frame."""

import contextlib
import itertools
import re
from collections.abc import Collection
from typing import Any

from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError
from nid_stream.records.fields.names import has_text_or_title, normalize_name

_RECORD_LIST_KEYS = frozenset(
    "articles items results data docs documents hits entries posts stories news records rows"  # noqa: SIM905
    " value children edges response feed".split()
)
_BODY_KEYS = ("text", "body", "content", "bodyText", "content_html", "content_text")
_PARAGRAPH_LIST_KEYS = ("content", "body", "paragraphs", "article", "story")
_ENVELOPE_METADATA_KEYS = ("title", "description")
_AUXILIARY_KEY = re.compile("related|similar|recommend|comment|repl", re.IGNORECASE)
_MAX_DEPTH = 5
_SAMPLE_SIZE = 20


def is_record(value: Any, field_mapper: FieldMapper) -> bool:
    """Return whether `value` is an object with a text or title field."""
    return type(value) is dict and bool(_find_text_fields([value], field_mapper))


def unwrap_records(
    value: Any, field_mapper: FieldMapper, is_only_value: bool = False, depth: int = 0
) -> list[Any] | None:
    """Return the records inside `value`, or None if it is not an envelope.

    A feed has a title and a description like its items, and an article may list related articles.
    So an object with a body is a record. An object with only a title is a record unless its list
    has a conventional key or contains full articles. `is_only_value` means that the file has no
    other top-level value.
    """
    if type(value) is list:
        return _unwrap_list(value, field_mapper, depth)
    if type(value) is not dict or depth > _MAX_DEPTH:
        return None
    containers = {key: member for key, member in value.items() if type(member) in (list, dict)}
    if not containers or any(type(value.get(key)) is str for key in _BODY_KEYS):
        return None
    conventional_members = [
        member for key, member in containers.items() if normalize_name(key) in _RECORD_LIST_KEYS
    ]
    if rows := _unwrap_data_frame(value, field_mapper, is_only_value):
        return rows
    text_fields = _find_text_fields([value], field_mapper)
    records_by_key = {
        key: unwrap_records(member, field_mapper, is_only_value and len(containers) == 1, depth + 1)
        or []
        for key, member in containers.items()
        if normalize_name(key) in _RECORD_LIST_KEYS
        or not text_fields
        or _may_be_record_list(value, key, text_fields)
    }
    conventional_lists = (
        records
        for key, records in records_by_key.items()
        if normalize_name(key) in _RECORD_LIST_KEYS
    )
    if rows := max(conventional_lists, key=len, default=[]):
        return _merge_similar_lists(rows, records_by_key.values(), field_mapper)
    if len(containers) == len(value) > 1 and all(
        is_record(member, field_mapper) for member in itertools.islice(value.values(), _SAMPLE_SIZE)
    ):
        members = value.values()
        return [
            row
            for member in members
            for row in unwrap_records(member, field_mapper, depth=depth + 1) or [member]
        ]
    if "jsonfeed.org" in str(value.get("version")):
        return []
    rows = max(records_by_key.values(), key=len, default=[])
    if text_fields and not (rows and _is_article(rows[0], field_mapper)):
        return None
    if rows:
        return _merge_similar_lists(rows, records_by_key.values(), field_mapper)
    # Without valid records, return the longest list, so that the error can name its fields.
    lists = [
        member for member in conventional_members or containers.values() if type(member) is list
    ]
    fallback_list = max(lists, key=len, default=None)
    if fallback_list is None or (depth and not conventional_members):
        return None
    if conventional_members or (fallback_list and type(fallback_list[0]) is dict):
        return fallback_list
    return None


def _may_be_record_list(value: dict[str, Any], key: str, text_fields: set[str]) -> bool:
    """Return whether `text_fields` may be only metadata for a record list in `value[key]`."""
    member = value[key]
    if type(member) is not list or dict not in map(type, member[:1]) or _AUXILIARY_KEY.search(key):
        return False
    return all(
        type(value.get(name)) is not str or normalize_name(name) in _ENVELOPE_METADATA_KEYS
        for name in text_fields
    )


def _unwrap_list(values: list[Any], field_mapper: FieldMapper, depth: int) -> list[Any] | None:
    """Return the records in a list of them, or in a list of pages or feeds."""
    sample = values[:_SAMPLE_SIZE] if depth <= _MAX_DEPTH else []
    if not any(_contains_records(value, field_mapper, depth) for value in sample):
        return values if any(is_record(value, field_mapper) for value in sample) else None
    rows = []
    for value in values:
        nested_records = unwrap_records(value, field_mapper, depth=depth + 1)
        rows += [value] if nested_records is None else nested_records
    return rows


def _contains_records(value: Any, field_mapper: FieldMapper, depth: int) -> bool:
    return any(
        is_record(row, field_mapper)
        for row in (unwrap_records(value, field_mapper, depth=depth + 1) or ())[:_SAMPLE_SIZE]
    )


def _find_text_fields(rows: list[Any], field_mapper: FieldMapper) -> set[str]:
    """Return the names of the text and title fields in the first `_SAMPLE_SIZE` rows."""
    text_fields = set()
    for row in rows[:_SAMPLE_SIZE]:
        with contextlib.suppress(InvalidRecordError):
            names = list(field_mapper.flatten_object(row)) if type(row) is dict else []
            selection = field_mapper.select_fields(names)
            text_fields |= {
                names[index] for index in selection["text"][:1] + selection["title"][:1]
            }
    return text_fields


def _is_article(value: Any, field_mapper: FieldMapper) -> bool:
    names = _find_text_fields([value], field_mapper)
    return len(names) == 2 and not names.isdisjoint(_BODY_KEYS)


def _merge_similar_lists(
    rows: list[Any], lists: Collection[list[Any]], field_mapper: FieldMapper
) -> list[Any]:
    """Concatenate `rows` with the `lists` that have the same text fields, such as sections."""
    names = _find_text_fields(rows, field_mapper) if sum(map(bool, lists)) > 1 else set()
    return [
        row
        for candidate_rows in lists
        if candidate_rows is rows
        or len(names & _find_text_fields(candidate_rows, field_mapper)) >= min(2, len(names)) > 0
        for row in candidate_rows
    ]


def _unwrap_data_frame(
    value: dict[str, Any], field_mapper: FieldMapper, is_only_value: bool
) -> list[Any] | None:
    """Return the rows of a table serialized by column, or as "columns" and "data".

    A list of strings may also be the paragraphs of one article. It is a column if another role also
    has a list, or if `is_only_value` is set and its key is not in `_PARAGRAPH_LIST_KEYS`.
    """
    names, rows = value.get("columns"), value.get("data")
    if type(names) is list and type(rows) is list and all(type(row) is list for row in rows):
        return [dict(zip(map(str, names), row, strict=False)) for row in rows]
    columns = list(value.values())
    column_type = type(columns[0])
    if column_type not in (list, dict) or any(
        type(column) is not column_type or len(column) != len(columns[0]) for column in columns
    ):
        return None
    selection = field_mapper.select_fields(list(value))
    if not has_text_or_title(selection):
        return None
    text_index = (selection["text"] or selection["title"])[0]
    text_column = columns[text_index]
    if column_type is list:
        is_column = (
            is_only_value and normalize_name(list(value)[text_index]) not in _PARAGRAPH_LIST_KEYS
        )
        if not is_column and sum(map(bool, selection.values())) < 2:
            return None
        rows = list(zip(*columns, strict=True))
    else:
        has_same_keys = all(column.keys() == text_column.keys() for column in columns)
        if not has_same_keys or is_record(value, field_mapper):
            return None
        rows = [[column[key] for column in columns] for key in text_column]
    cells = text_column if column_type is list else text_column.values()
    if any(type(cell) is dict for cell in cells):
        return None
    return [dict(zip(value, row, strict=True)) for row in rows]
