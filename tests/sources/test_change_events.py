"""Rows in Kafka Connect envelopes and change data capture events."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nid_stream.records.record import Record, RejectedRecord
from nid_stream.sources import ReadOptions
from nid_stream.sources.kafka.messages import ValueParser

ROW = {"id": 4, "title": "Ferry back", "body": "It sails on Monday.", "pub_date": 19_797}
RECORD = Record("It sails on Monday.", "Ferry back", 1_710_460_800, "4")


def parse_message(message, **options):
    parser = ValueParser(ReadOptions(**options), "news")
    return parser.parse_value(json.dumps(message).encode(), "offset 1")


def build_change_event(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"name": "db1"}, "op": op, "ts_ms": 1}


def wrap_with_schema(payload):
    return {"schema": {"type": "struct", "name": "db1.Envelope"}, "payload": payload}


@pytest.mark.parametrize(
    "message",
    [
        build_change_event("c", after=ROW),
        build_change_event("u", ROW | {"body": "Old words"}, ROW),
        build_change_event("r", after=json.dumps(ROW)),
        wrap_with_schema(build_change_event("c", after=ROW)),
        wrap_with_schema(json.dumps(build_change_event("c", after=json.dumps(ROW)))),
        wrap_with_schema(ROW),
        ROW | {"__deleted": "false"},
        ROW | {"type": "delete", "op": "d", "payload": "other"},
    ],
)
def test_the_row_is_the_record(message):
    assert parse_message(message) == RECORD


@pytest.mark.parametrize(
    "message",
    [
        build_change_event("d", before=ROW),
        build_change_event("t"),
        wrap_with_schema(build_change_event("d", before=ROW)),
        wrap_with_schema(None),
        ROW | {"__deleted": "true"},
        wrap_with_schema(ROW | {"__op": "d"}),
        {"table": "news", "type": "delete", "data": ROW},
    ],
)
@pytest.mark.parametrize("options", [{}, {"text_field": "after.body"}])
def test_a_delete_is_empty(message, options):
    assert parse_message(message, **options) == Record("")


FIELD_NAMES = st.sampled_from(
    ["payload", "after", "op", "source", "schema", "text", "date", "table"]
)
LEAF_VALUES = st.none() | st.integers() | st.floats() | st.sampled_from(["d", "c", "{", "Tides"])


@given(
    st.recursive(
        LEAF_VALUES,
        lambda inner: st.dictionaries(FIELD_NAMES, inner) | st.lists(inner) | inner.map(json.dumps),
        max_leaves=8,
    )
)
def test_any_message_yields_a_record_or_a_rejection(message):
    assert isinstance(parse_message(message), Record | RejectedRecord)


def test_the_unavailable_value_placeholder_is_not_read_as_text():
    row = ROW | {"body": "__debezium_unavailable_value"}
    assert (
        parse_message(build_change_event("u", after=row))
        == parse_message(row)
        == RECORD._replace(text="")
    )


def test_plain_text_as_a_payload_and_fields_named_by_their_whole_paths():
    message = wrap_with_schema("Tides")
    assert parse_message(message) == parse_message(message, text_field="payload")
    assert parse_message(message).text == "Tides"
    message = wrap_with_schema(build_change_event("c", after=ROW | {"words": "Piers"}))
    assert parse_message(message, text_field="payload.after.words").text == "Piers"


def build_cloud_event(data, **attributes):
    return {
        "specversion": "1.0",
        "id": "name:db1;lsn:88",
        "source": "/debezium/postgresql/db1",
        "type": "io.debezium.connector.postgresql.DataChangeEvent",
        "time": "2025-01-01T00:00:00Z",
        "data": data,
    } | attributes


@pytest.mark.parametrize("wrap", [dict, wrap_with_schema, json.dumps])
@pytest.mark.parametrize("has_extensions", [True, False])
def test_a_debezium_cloud_event_is_its_row_or_a_delete(wrap, has_extensions):
    def read_change(operation, before, after):
        extensions = {"iodebeziumop": operation} if has_extensions else {}
        return parse_message(
            build_cloud_event(wrap({"before": before, "after": after}), **extensions)
        )

    assert read_change("c", None, ROW) == RECORD
    assert read_change("u", ROW | {"body": "Old words"}, ROW) == RECORD
    assert read_change("d", ROW, None) == Record("")


def test_a_cloud_event_from_another_producer_keeps_its_attributes():
    record = parse_message(
        build_cloud_event({"text": "Tides"}, type="article.published", source="Bay")
    )
    assert record == Record("Tides", None, 1_735_689_600, "name:db1;lsn:88", None, "Bay")
    delete_event = build_cloud_event(build_change_event("d", before=ROW), type="row.changed")
    assert parse_message(delete_event) == Record("")


def test_base64_avro_in_a_cloud_event_is_rejected_unless_it_is_a_delete():
    message = build_cloud_event("AAAAAAcCBg==", datacontenttype="application/avro")
    assert "data.serializer.type" in parse_message(message | {"iodebeziumop": "c"}).reason
    assert parse_message(message | {"iodebeziumop": "d"}) == Record("")
