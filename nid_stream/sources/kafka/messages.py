"""Parse Kafka message values into records."""

import codecs
import re

import orjson

from nid_stream.config.reading import ReadOptions
from nid_stream.records.fields.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, parse_lenient_json
from nid_stream.records.fields.names import describe_missing_field
from nid_stream.records.record import Record
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.kafka.change_events import unwrap_envelope
from nid_stream.utils.log_deduplicator import LogDeduplicator

# A headline may start with "[Video]" or with a quotation without being JSON.
_JSON_PATTERN = re.compile(rb'\s*(?:\{|\[\s*[\[{"\]]|null\s*\Z|"(?:[^"\\]++|\\.)*+"\s*\Z)')
_BINARY_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1a]")
_EPOCH_DAY_RANGE = range(3653, 47_482)
"""Kafka Connect encodes a date as days since 1970. This range covers the years 1980 to 2099."""


class ValueParser:
    """Parses message values: a JSON object, a JSON string or plain text.

    >>> parser = ValueParser(ReadOptions(), "news")
    >>> parser.parse_value(b'{"Body": "Rates rise"}', "offset 7").text
    'Rates rise'
    """

    def __init__(self, options: ReadOptions, source_name: str) -> None:
        self._fields = FieldMapper(options, source_name, LogDeduplicator())
        self._explicit_fields = {
            path.rpartition(".")[2] for path in options.explicit_fields.values()
        }
        self._is_plain_text = options.format in ("lines", "text")
        self._is_json = options.format in ("json", "jsonl") or bool(options.explicit_fields)

    def parse_value(self, value: bytes | None, location: str) -> Item:
        """Return the record in `value` (empty for a delete), or a rejection at `location`."""
        if not value:
            return Record("")
        try:
            return self._parse_record(value)
        except InvalidRecordError as error:
            return create_rejected(location, str(error), value)

    def _parse_record(self, value: bytes) -> Record:
        fields = self._fields
        if len(value) > MAX_RECORD_BYTES:
            raise InvalidRecordError(TOO_LARGE_MESSAGE)
        if fields.encoding.startswith(("utf-16", "utf-32")):
            probe_bytes = fields.decode_bytes(value).encode()
        else:
            probe_bytes = value = value.removeprefix(codecs.BOM_UTF8)
        if probe_bytes[:1] == b"\0":
            raise InvalidRecordError(
                "it is binary, not JSON or text: probably Avro or Protobuf from a schema registry"
            )
        if not self._is_plain_text and (
            self._is_json or probe_bytes[:1] == b"{" or _JSON_PATTERN.match(probe_bytes)
        ):
            return self._parse_json(value)
        if _BINARY_PATTERN.search(probe_bytes[:4096].decode("latin-1")):
            raise InvalidRecordError("it is binary, not JSON or text: perhaps Avro or Protobuf")
        return Record(fields.decode_bytes(value))

    def _parse_json(self, value: bytes) -> Record:
        fields = self._fields
        try:
            message = orjson.loads(
                value if fields.encoding == "utf-8" else fields.decode_bytes(value)
            )
            to_record = fields.convert_value
        except orjson.JSONDecodeError:
            message = parse_lenient_json(fields.decode_bytes(value))
            to_record = fields.convert_lenient_value
        if type(message) is dict and not unwrap_envelope(message, self._explicit_fields):
            return Record("")
        record = to_record(message)
        if "text" in fields.missing_fields:
            raise InvalidRecordError(
                describe_missing_field("text", fields.missing_fields["text"], fields.field_names)
            )
        if record.time and record.time.is_integer() and int(record.time) in _EPOCH_DAY_RANGE:
            return record._replace(time=86_400 * record.time)
        return record
