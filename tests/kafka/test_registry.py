"""Values in Confluent's framing, with and without a schema registry."""

import base64
import datetime
import io
import json
import logging
import types
import uuid

import fastavro
import pytest
from kafka import KafkaProducer

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.mapping import InvalidRecordError
from nid_stream.sources.kafka.registry import SchemaRegistry
from tests.commands import wait_until

from .reading import open_source, poll_items, read_to_end

SOURCE_SCHEMA = {
    "type": "record",
    "name": "wire.Source",
    "fields": [{"name": "name", "type": "string"}],
}
ARTICLE_SCHEMA = {
    "type": "record",
    "name": "wire.Article",
    "fields": [
        {"name": "body", "type": ["null", "bytes"]},
        {"name": "published", "type": {"type": "int", "logicalType": "date"}},
        {"name": "source", "type": "wire.Source"},
    ],
}


def frame_value(schema_id, data):
    return b"\0" + schema_id.to_bytes(4) + data


def encode_article(text):
    named_schemas, buffer = {}, io.BytesIO()
    fastavro.parse_schema(SOURCE_SCHEMA, named_schemas)
    row = {
        "body": text.encode(),
        "published": datetime.date(2024, 3, 15),
        "source": {"name": "Bay"},
    }
    fastavro.schemaless_writer(buffer, fastavro.parse_schema(ARTICLE_SCHEMA, named_schemas), row)
    return frame_value(1, buffer.getvalue())


@pytest.fixture
def registry(json_service):
    references = [{"name": "wire.Source", "subject": "wire/source", "version": 2}]
    json_service.pages = {
        "/schemas/ids/1": (200, {"schema": json.dumps(ARTICLE_SCHEMA), "references": references}),
        "/subjects/wire%2Fsource/versions/2?deleted=true": (
            200,
            {"schema": json.dumps(SOURCE_SCHEMA)},
        ),
        "/schemas/ids/2": (200, {"schemaType": "JSON", "schema": "{}"}),
        "/schemas/ids/3": (200, {"schemaType": "PROTOBUF", "schema": ""}),
    }
    return json_service


def test_framed_json_needs_no_registry(broker):
    topic = broker.create_topic(partitions=1)
    broker.produce(topic, [frame_value(2, b'{"text": "Tides"}'), encode_article("Ferries")])
    (record, rejected), _ = read_to_end(broker, topic)
    assert record.text == "Tides"
    assert "set schema_registry_url" in rejected.reason


def test_each_value_is_read_by_its_own_schema(broker, registry, caplog):
    caplog.set_level(logging.DEBUG)
    topic = broker.create_topic(partitions=1)
    valid_values = [
        encode_article("Färjan går"),
        frame_value(2, b'{"text": "Tides"}'),
        b"Plain",
        encode_article("Piers"),
    ]
    broker.produce(
        topic,
        [*valid_values, encode_article("Cut")[:-3], frame_value(3, b"\0\n"), frame_value(9, b"\2")],
    )
    address = registry.url.replace("//", "//ann:made-up-secret@")
    items, _ = read_to_end(broker, topic, connection={"schema_registry_url": address})
    assert [item.text for item in items[:4]] == ["Färjan går", "Tides", "Plain", "Piers"]
    assert (items[0].time, items[0].outlet) == (1_710_460_800, "Bay")
    for item, cause in zip(items[4:], ["not valid Avro", "PROTOBUF", "no schema 9"], strict=True):
        assert cause in item.reason
    authorization = f"Basic {base64.b64encode(b'ann:made-up-secret').decode()}"
    assert [request[1] for request in registry.requests] == [authorization] * 5
    assert "made-up-secret" not in caplog.text + str(items)


def test_an_outage_of_the_registry_rejects_nothing(broker, registry):
    topic = broker.create_topic(partitions=1)
    broker.produce(topic, [encode_article("Ferries")])
    response, registry.pages["/schemas/ids/1"] = registry.pages["/schemas/ids/1"], (503, {})
    with open_source(broker, topic, connection={"schema_registry_url": registry.url}) as source:
        wait_until(lambda: source.poll(1) or source.error_message)
        assert "HTTP 503" in source.error_message
        registry.pages["/schemas/ids/1"] = response
        assert poll_items(source, 1)[0].text == "Ferries"


@pytest.mark.parametrize("status", [401, 404])
def test_wrong_credentials_or_a_wrong_url_are_an_error(broker, registry, status):
    topic = broker.create_topic(partitions=1)
    broker.produce(topic, [encode_article("Ferries")])
    registry.pages["/schemas/ids/1"] = (status, {"error_code": status})
    with pytest.raises(NidStreamError, match=f"schema registry at .* returned HTTP {status}"):
        read_to_end(broker, topic, connection={"schema_registry_url": registry.url})


GUID = uuid.UUID(int=77)
GUID_HEADER = ("__value_schema_id", b"\1" + GUID.bytes)


def decode_value(service, value, headers=()):
    client = SchemaRegistry({"schema_registry_url": service.url} if service else {})
    client.load_schemas([types.SimpleNamespace(value=value, headers=headers)])
    return json.loads(client.decode_value(value, headers))


def register_schema(service, schema, references=()):
    service.pages["/schemas/ids/7"] = (
        200,
        {"schema": json.dumps(schema), "references": references},
    )


def encode_avro(schema, datum):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, datum)
    return frame_value(7, buffer.getvalue())


def build_row_schema(field_type):
    fields = [{"name": "extra", "type": field_type}, {"name": "text", "type": "string"}]
    return {"type": "record", "name": "Row", "fields": fields}


def test_a_schema_id_in_a_kafka_header_is_used(broker, registry):
    registry.pages[f"/schemas/guids/{GUID}"] = registry.pages["/schemas/ids/1"]
    topic = broker.create_topic(partitions=1)
    producer = KafkaProducer(bootstrap_servers=broker.servers, enable_idempotence=False)
    id_header = ("__value_schema_id", frame_value(1, b""))
    for value, headers in [
        (encode_article("By GUID")[5:], [GUID_HEADER]),
        (encode_article("By id")[5:], [("__value_schema_id", b"superseded"), id_header]),
        (GUID_HEADER[1] + encode_article("By GUID prefix")[5:], []),
        (b"Plain", [("__key_schema_id", GUID_HEADER[1])]),
        (None, [GUID_HEADER]),
    ]:
        producer.send(topic, value, key=b"key", headers=headers).get(timeout=30)
    producer.close(timeout=30)
    items, _ = read_to_end(broker, topic, connection={"schema_registry_url": registry.url})
    assert [item.text for item in items] == ["By GUID", "By id", "By GUID prefix", "Plain", ""]


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (GUID_HEADER, "set schema_registry_url"),
        (("__value_schema_id", b"\1short"), "holds no schema id"),
        (("apicurio.value.globalId", bytes(8)), "Apicurio"),
    ],
)
def test_avro_with_an_unusable_header_is_not_read_as_text(header, reason):
    with pytest.raises(InvalidRecordError, match=reason):
        decode_value(None, b"\x22Harbour reopens a", [header])


@pytest.mark.parametrize("header", [GUID_HEADER, ("apicurio.value.globalId", bytes(8))])
def test_json_with_a_schema_header_needs_no_registry(header):
    assert decode_value(None, b'{"text": "Tides"}', [header]) == {"text": "Tides"}


def test_a_top_level_union_resolves_its_references(registry):
    reference = {"name": "wire.Source", "subject": "wire/source", "version": 2}
    register_schema(registry, ["null", "wire.Source"], [reference])
    assert decode_value(registry, encode_avro(["null", SOURCE_SCHEMA], {"name": "Bay"})) == {
        "name": "Bay"
    }


@pytest.mark.parametrize(
    ("field_type", "field_value", "expected"),
    [
        ({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 1}, b"A", "6.5"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 9}, b"A", "A"),
        ({"type": "bytes", "logicalType": "decimal"}, b"A", "A"),
        ({"type": "long", "logicalType": "timestamp-millis"}, 2**62, 2**62),
        ({"type": "string", "logicalType": "uuid"}, "none", "none"),
    ],
)
def test_an_unusable_logical_type_is_ignored(registry, field_type, field_value, expected):
    register_schema(registry, build_row_schema(field_type))
    value = encode_avro(
        build_row_schema(field_type["type"]), {"extra": field_value, "text": "Tides"}
    )
    assert decode_value(registry, value) == {"extra": expected, "text": "Tides"}


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"schema": "{"}, "schema 7 is not valid Avro"),
        ({"schema": '"wire.Undefined"'}, "schema 7 is not valid Avro"),
        (
            {"schema": '"A"', "references": [{"name": "A", "subject": "gone", "version": 3}]},
            "version 3 of the subject 'gone'",
        ),
    ],
)
def test_an_unusable_schema_rejects_only_its_values(broker, registry, entry, reason):
    registry.pages["/schemas/ids/7"] = (200, entry)
    registry.pages["/subjects/gone/versions/3?deleted=true"] = (404, {"error_code": 40401})
    registry.pages[f"/schemas/ids/{2**31}"] = (404, {"error_code": 404})
    topic = broker.create_topic(partitions=1)
    broker.produce(
        topic, [frame_value(7, b"\2"), frame_value(2**31, b"\2"), encode_article("Piers")]
    )
    items, _ = read_to_end(broker, topic, connection={"schema_registry_url": registry.url})
    assert reason in items[0].reason
    assert f"no schema {2**31}" in items[1].reason
    assert items[2].text == "Piers"


def test_a_registry_without_guids_is_distinguished_from_a_wrong_url(registry):
    registry.pages[f"/schemas/guids/{GUID}"] = (404, {"error_code": 404})
    with pytest.raises(InvalidRecordError, match=f"no schema {GUID}"):
        decode_value(registry, b"\2", [GUID_HEADER])
    registry.pages["/schemas/ids/0"] = (404, {"error_code": 404})
    with pytest.raises(NidStreamError, match="returned HTTP 404"):
        decode_value(registry, b"\2", [GUID_HEADER])
