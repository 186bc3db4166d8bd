"""Values that name their schema in a Confluent registry, in a prefix or in a Kafka header.

Either holds a zero byte and a 4-byte id, or the byte 1 and a 16-byte GUID.
"""

import io
import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from nid_stream.broker.http import ServiceClient, ServiceResponseError
from nid_stream.broker.security import create_tls_context
from nid_stream.errors import sanitize_text
from nid_stream.records.fields.mapping import InvalidRecordError
from nid_stream.utils.optional_imports import import_optional

type SchemaId = int | uuid.UUID
type Headers = Sequence[tuple[str, bytes | None]]

_SCHEMA_ID_HEADER = "__value_schema_id"
_APICURIO_HEADERS = ("apicurio.value.globalId", "apicurio.value.contentId")
_PREFIX_SIZES = {b"\0": 5, b"\1": 17}
_MAX_SCHEMA_ID = 2**31 - 1  # The registry's ids are Java integers.
_NOT_FOUND_CODES = (40401, 40402, 40403)  # A subject, a version, a schema.
_JSON_OBJECT = re.compile(rb"\s*\{")


class _Schema(NamedTuple):
    """The parsed forms of an Avro schema, in the order to try them; none for a JSON schema."""

    avro_forms: tuple[Any, ...] = ()
    rejection_reason: str | None = None


class SchemaRegistry:
    """Converts framed values to JSON. Framed JSON needs no `schema_registry_url`.

    The fetcher thread loads the schemas before it enqueues a chunk, so a registry outage delays
    reading and rejects no record.
    """

    def __init__(self, connection: Mapping[str, Any]) -> None:
        self._schemas: dict[SchemaId, _Schema] = {}
        self._service = None
        if address := connection.get("schema_registry_url"):
            username = connection.get("schema_registry_username")
            credentials = (
                (username, connection.get("schema_registry_password", "")) if username else None
            )
            ca_path = connection.get("schema_registry_cafile") or connection.get("ssl_cafile")
            context = create_tls_context(
                {**connection, "ssl_cafile": ca_path}, include_system_cas=True
            )
            self._service = ServiceClient("the schema registry", address, credentials, context)

    def load_schemas(self, messages: Iterable[Any]) -> None:
        """Fetch the schemas that the Kafka `messages` name, and that are not cached yet."""
        if self._service is None:
            return
        schema_ids = set()
        for message in messages:
            try:
                schema_ids.add(_split_value(message.value, message.headers)[0])
            except InvalidRecordError:
                continue  # `decode_value` raises it again, for this message only.
        for schema_id in schema_ids - self._schemas.keys():
            if schema_id is not None and (schema := _fetch_schema(self._service, schema_id)):
                self._schemas[schema_id] = schema

    def decode_value(self, value: bytes | None, headers: Headers) -> bytes | None:
        """Return a framed value as JSON and any other unchanged, or raise `InvalidRecordError`."""
        schema_id, data = _split_value(value, headers)
        if schema_id is None:
            return value
        if self._service is None:
            if _JSON_OBJECT.match(data):
                return data
            raise InvalidRecordError(
                "it is binary, probably Avro from a schema registry: set schema_registry_url in "
                "the config file's [kafka] table"
            )
        if (schema := self._schemas.get(schema_id)) is None:
            raise InvalidRecordError(f"{self._service.name} has no schema {schema_id}")
        if schema.rejection_reason:
            raise InvalidRecordError(schema.rejection_reason)
        return _convert_avro(data, schema, schema_id) if schema.avro_forms else data


def _split_value(value: bytes | None, headers: Headers) -> tuple[SchemaId | None, bytes]:
    """Return the schema id, if any, and the data. As in Confluent's clients, a header wins."""
    if not value:
        return None, b""
    if headers:
        last_headers = dict(headers)
        if (header := last_headers.get(_SCHEMA_ID_HEADER)) is not None:
            if (schema_id := _parse_schema_id(header)) is None:
                raise InvalidRecordError(
                    f"its {_SCHEMA_ID_HEADER} header holds no schema id or GUID"
                )
            return schema_id, value
        if not last_headers.keys().isdisjoint(_APICURIO_HEADERS) and not _JSON_OBJECT.match(value):
            raise InvalidRecordError(
                "its schema id is in Apicurio's header: only Confluent's is read"
            )
    prefix_size = _PREFIX_SIZES.get(value[:1])
    if prefix_size is None or len(value) <= prefix_size:
        return None, value
    return _parse_schema_id(value), value[prefix_size:]


def _parse_schema_id(prefix: bytes) -> SchemaId | None:
    size = _PREFIX_SIZES.get(prefix[:1])
    if size is None or len(prefix) < size:
        return None
    return uuid.UUID(bytes=prefix[1:size]) if prefix[0] else int.from_bytes(prefix[1:size])


def _fetch_entry(service: ServiceClient, path: str) -> dict[str, Any] | None:
    """Return the registry's response body for `path`, or None if the entry does not exist."""
    try:
        return service.request_json(path)
    except ServiceResponseError as error:
        error_code = error.body.get("error_code")
        if error_code == 404 and path.startswith("/schemas/guids/"):
            # Either this registry has no GUIDs, or the URL is wrong and this request raises too.
            _fetch_entry(service, "/schemas/ids/0")
        elif error_code not in _NOT_FOUND_CODES:
            raise
        return None


def _fetch_schema(service: ServiceClient, schema_id: SchemaId) -> _Schema | None:
    """Return None if the registry lacks the schema. Only a failure of the registry raises."""
    if isinstance(schema_id, int) and schema_id > _MAX_SCHEMA_ID:
        return None
    collection = "ids" if isinstance(schema_id, int) else "guids"
    if (entry := _fetch_entry(service, f"/schemas/{collection}/{schema_id}")) is None:
        return None
    schema_type = entry.get("schemaType") or "AVRO"
    if schema_type == "JSON":
        return _Schema()
    if schema_type != "AVRO":
        return _Schema(
            (), f"its schema is {sanitize_text(schema_type)}: only Avro and JSON are read"
        )
    import_optional("fastavro", "Avro")
    try:
        definitions = _fetch_definitions(service, entry, set())
        forms = tuple(_parse_avro(definitions, decimals_only) for decimals_only in (False, True))
    except InvalidRecordError as error:
        return _Schema((), f"its schema {schema_id} {error}")
    return _Schema(forms)


def _fetch_definitions(
    service: ServiceClient, entry: dict[str, Any], visited: set[str]
) -> list[str]:
    """Return the texts of the schemas that `entry` refers to, in dependency order, then its own."""
    definitions = []
    for reference in entry.get("references") or ():
        subject, version = reference["subject"], reference["version"]
        # A soft-deleted version still serves the schemas that refer to it.
        path = f"/subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
        if path not in visited:
            visited.add(path)
            if (referenced_entry := _fetch_entry(service, path)) is None:
                raise InvalidRecordError(
                    f"refers to version {version} of the subject '{sanitize_text(subject)}', "
                    f"which {service.name} does not have"
                )
            definitions += _fetch_definitions(service, referenced_entry, visited)
    return [*definitions, entry["schema"]]


def _parse_avro(definitions: list[str], decimals_only: bool) -> Any:
    """Parse the last of `definitions`, as the type of the field "value" of a wrapper record.

    The wrapper adds no bytes to the encoding. fastavro keeps referenced types only with a record,
    so a top-level union or array could not use them. `decimals_only` drops other logical types.
    """
    from fastavro import parse_schema

    def filter_logical_type(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("logicalType") == "decimal" and node.get("type") in ("bytes", "fixed"):
            try:
                parse_schema(node)
            except Exception:  # The Avro specification has readers ignore an invalid logical type.
                del node["logicalType"]
        elif decimals_only:
            node.pop("logicalType", None)
        return node

    named_types: dict[str, Any] = {}
    try:
        for definition in definitions:
            field = {
                "name": "value",
                "type": json.loads(definition, object_hook=filter_logical_type),
            }
            wrapper = {"type": "record", "name": "NidStreamWrapper", "fields": [field]}
            # Registries accept defaults of the wrong type, and reading never uses a default.
            schema = parse_schema(wrapper, named_types, _ignore_default_error=True)
    except Exception as error:  # fastavro's exceptions have no common base class.
        raise InvalidRecordError(f"is not valid Avro ({sanitize_text(error, 120)})") from None
    return schema


def _convert_avro(data: bytes, schema: _Schema, schema_id: SchemaId) -> bytes:
    """Return `data` as JSON. A time that `datetime` cannot hold is read by the second form."""
    from fastavro import schemaless_reader

    def convert_to_text(value: Any) -> str:
        return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)

    for form in schema.avro_forms:
        try:
            wrapper: Any = schemaless_reader(io.BytesIO(data), form)
            return orjson.dumps(wrapper["value"], default=convert_to_text)
        except Exception:  # fastavro raises whatever the damaged bytes happen to cause.
            continue
    raise InvalidRecordError(f"it is not valid Avro under schema {schema_id}")
