"""Unwrap database rows from Kafka Connect envelopes and change data capture (CDC) events."""

import contextlib
from collections.abc import Collection
from typing import Any

import orjson

from nid_stream.records.fields.mapping import InvalidRecordError

_UNAVAILABLE_PLACEHOLDER = "__debezium_unavailable_value"
"""Debezium's placeholder for a large value that an update did not change."""
_ROWLESS_EVENT_PATTERNS = (
    # (operation field, its values, a field that identifies the producer)
    ("op", ("d", "t", "m"), "before"),  # Debezium: a delete, a truncation or a log message
    ("op", ("d", "t", "m"), "ts_ms"),
    ("iodebeziumop", ("d", "t", "m"), "iodebeziumop"),  # Debezium's CloudEvents
    ("__op", ("d",), "__op"),  # Debezium's flattened events
    ("__deleted", ("true", True), "__deleted"),
    ("type", ("delete", "DELETE"), "table"),  # Maxwell and Canal
    ("op_type", ("D",), "table"),  # GoldenGate
    ("operationType", ("delete",), "documentKey"),  # MongoDB's change streams
)
_ENVELOPE_FIELDS = frozenset(
    ("payload", "after", "specversion", *(field for field, _, _ in _ROWLESS_EVENT_PATTERNS))
)


def unwrap_envelope(
    message: dict[str, Any], explicit_fields: Collection[str], depth: int = 0
) -> bool:
    """Decode the row in `message` in place. Return False if there is none, as in a delete.

    Every field keeps its path, and those named in `explicit_fields` keep their values.
    """
    if _UNAVAILABLE_PLACEHOLDER in message.values():
        message.update(
            {key: None for key, value in message.items() if value == _UNAVAILABLE_PLACEHOLDER}
        )
    if depth > 2 or _ENVELOPE_FIELDS.isdisjoint(message):
        return True
    if any(
        message.get(field) in values and producer_field in message
        for field, values, producer_field in _ROWLESS_EVENT_PATTERNS
    ):
        return False
    if "specversion" in message and "data" in message:
        return _unwrap_cloud_event(message, explicit_fields, depth)
    is_change_event = "op" in message and "after" in message
    if is_change_event and type(message.get("source")) is dict:
        message["source"].pop("name", None)  # The connector's name would be detected as the outlet.
    key = "after" if "after" in message else "payload"
    row = message.get(key)
    is_pure_envelope = is_change_event or message.keys() <= {"schema", "before", key}
    if type(row) is str and key not in explicit_fields:
        with contextlib.suppress(ValueError):
            row = orjson.loads(row) if row.lstrip().startswith("{") else row
        row = message[key] = {"text": row} if type(row) is str and is_pure_envelope else row
    if type(row) is dict:
        return unwrap_envelope(row, explicit_fields, depth + 1)
    return row is not None or not is_pure_envelope


def _unwrap_cloud_event(
    event: dict[str, Any], explicit_fields: Collection[str], depth: int
) -> bool:
    """Apply `unwrap_envelope` to the `data` of a CloudEvent in structured mode."""
    data = event["data"]
    if type(data) is str and "data" not in explicit_fields and data.lstrip().startswith("{"):
        with contextlib.suppress(ValueError):
            data = event["data"] = orjson.loads(data)
    if "iodebeziumop" in event or str(event.get("type")).startswith("io.debezium."):
        if type(data) is str and event.get("datacontenttype") == "application/avro":
            raise InvalidRecordError(
                "its CloudEvents data is Avro inside JSON: set the converter's "
                "data.serializer.type to json"
            )
        # These describe the change, but would be detected as the article's id, outlet and time.
        for attribute in ("id", "source", "time"):
            if attribute not in explicit_fields:
                event.pop(attribute, None)
    if type(data) is dict:
        return unwrap_envelope(data, explicit_fields, depth + 1)
    return data is not None
