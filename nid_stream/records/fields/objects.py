"""Convert in-memory objects, such as dicts and data frames, by the same field rules as files."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nid_stream.config.reading import DEFAULT_FIELD_OPTIONS, FieldOptions
from nid_stream.errors import NidStreamError
from nid_stream.records import inputs
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError
from nid_stream.records.fields.names import format_field_names, has_text_or_title
from nid_stream.records.fields.times import DateOrderDetector, TimeReader
from nid_stream.records.record import Record, RejectedRecord
from nid_stream.utils.log_deduplicator import LogDeduplicator

_INPUT_NAME = "the data"
_JSON_TYPES = frozenset({str, int, bool, list, dict, type(None)})


def is_article_frame(frame: Any) -> bool:
    """Return whether `frame` has non-numeric values, and so is not a document-term matrix."""
    if hasattr(frame, "iloc"):
        if all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
            return False
        columns = (column for _, column in frame.select_dtypes(exclude="number").items())
    else:
        table = inputs.to_eager_frame(frame)
        columns = (table[name] for name, dtype in table.schema.items() if not dtype.is_numeric())
    values = itertools.chain.from_iterable(columns)
    return not all(isinstance(value, numbers.Number | np.bool_) for value in values)


def to_list(objects: Any) -> list[Any]:
    """Return the items of a sequence of documents, or the rows of a data frame."""
    if inputs.is_frame(objects):
        return _extract_rows(objects)
    return list(inputs.validate_sequence(objects))


def _extract_rows(frame: Any) -> list[dict[Any, Any]]:
    """Return the rows of `frame` as dicts. A named or datetime pandas index counts as a column."""
    if not hasattr(frame, "iloc"):
        return list(inputs.to_eager_frame(frame).iter_rows(named=True))
    index = frame.index
    if index.name is None and index.dtype.kind == "M":
        index = index.rename("time")
    names = [*index.names, *frame.columns]
    columns = [
        *map(index.get_level_values, range(index.nlevels)),
        *(column for _, column in frame.items()),
    ]
    values_by_name = {
        name: column.tolist()
        for name, column in zip(names, columns, strict=True)
        if name is not None
    }
    return [
        dict(zip(values_by_name, row, strict=True))
        for row in zip(*values_by_name.values(), strict=True)
    ]


def read_objects(
    objects: Sequence[Any],
    options: FieldOptions = DEFAULT_FIELD_OPTIONS,
    log_deduplicator: LogDeduplicator | None = None,
) -> list[Record | RejectedRecord]:
    """Convert each mapping, document or `Record` in `objects` to a record or a rejected record."""
    log_deduplicator = log_deduplicator or LogDeduplicator()

    def find_date_order() -> str | None:
        silent_log = LogDeduplicator(silent=True)
        order_detector = DateOrderDetector(options, _INPUT_NAME, silent_log)
        items = _iter_items(objects, FieldMapper(options, _INPUT_NAME, silent_log, order_detector))
        return next((order_detector.date_order for _ in items if order_detector.date_order), None)

    time_reader = TimeReader(options, _INPUT_NAME, log_deduplicator, find_date_order)
    field_mapper = FieldMapper(options, _INPUT_NAME, log_deduplicator, time_reader)
    items = list(_iter_items(objects, field_mapper))
    if field_names := field_mapper.field_names:
        field_mapper.check_explicit_fields()
        is_all_rejected = all(isinstance(item, RejectedRecord) for item in items)
        if is_all_rejected and not has_text_or_title(field_mapper.select_fields(field_names)):
            raise NidStreamError(
                f"no text field found; the fields are: {format_field_names(field_names)}. "
                'Rename one to "text"'
            )
    return items


def convert_to_records(
    objects: Iterable[Any],
    options: FieldOptions = DEFAULT_FIELD_OPTIONS,
    log_deduplicator: LogDeduplicator | None = None,
) -> list[Record]:
    """Convert `objects` like `read_objects`, but raise `NidStreamError` if any is rejected."""
    source_objects = to_list(objects)
    if set(map(type, source_objects)) <= {Record}:
        return source_objects
    records = []
    for item in read_objects(source_objects, options, log_deduplicator):
        if isinstance(item, RejectedRecord):
            raise NidStreamError(f"{item.location}: {item.reason}")
        records.append(item)
    return records


def _iter_items(
    objects: Sequence[Any], field_mapper: FieldMapper
) -> Iterable[Record | RejectedRecord]:
    for row_number, source_object in enumerate(objects, 1):
        try:
            if isinstance(source_object, Record):
                yield _normalize_record(source_object)
            elif isinstance(source_object, Mapping) or hasattr(source_object, "_asdict"):
                row = (
                    source_object if isinstance(source_object, Mapping) else source_object._asdict()
                )
                yield field_mapper.convert_value(
                    {str(name): _normalize_cell(value) for name, value in row.items()}
                )
            else:
                yield Record(inputs.coerce_document(source_object))
        except (InvalidRecordError, NidStreamError) as error:
            yield RejectedRecord(
                f"{_INPUT_NAME}, row {row_number}", str(error), ascii(source_object)[:2000]
            )


def _normalize_record(record: Record) -> Record:
    """Coerce the fields of `record` to the types that a source produces."""
    text, title, time, *labels = record
    seconds = inputs.coerce_time(time)
    return Record(
        inputs.coerce_document(text),
        inputs.coerce_text(title),
        None if math.isnan(seconds) else seconds,
        *map(inputs.coerce_text, labels),
    )


def _normalize_cell(value: Any) -> Any:
    """Convert NumPy values to Python values, and missing values to None. Times stay datetimes."""
    if type(value) in _JSON_TYPES:
        return value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return value if isinstance(value, list) or not inputs.is_missing(value) else None
