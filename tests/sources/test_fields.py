import json
import logging

import pytest

from nid_stream.errors import NidStreamError
from nid_stream.records.record import Record
from nid_stream.sources import ReadOptions, RejectedRecord
from nid_stream.sources.kafka.messages import ValueParser


def read_message(data, **options):
    payload = data if isinstance(data, bytes | None) else json.dumps(data).encode()
    return ValueParser(ReadOptions(**options), "topic").parse_value(payload, "offset 1")


@pytest.mark.parametrize(
    "row",
    [
        {"BODY": "b", "Headline": "t", "Pub Date": "1970-01-02", "GUID": 1, "URL": "u"},
        {"description": "short", "content": "b", "title": "t", "ts": 86400, "id": "1", "url": "u"},
        {"content": None, "summary": "b", "news_title": "t", "date": 86400, "id": 1.0, "link": "u"},
        {"fields": {"bodyText": "b"}, "webTitle": "t", "webPublicationDate": "1970/1/2"}
        | {"id": 1, "webUrl": "u", "source": {"id": 9, "url": "x"}},
        {"content": {"rendered": "b"}, "title": {"rendered": "<i>t</i>"}, "date": "2 Jan 1970"}
        | {"id": 1, "link": "u", "author": {"description": "a writer"}},
        {"_id": 1, "_source": {"text": ["b"], "title": "t", "time": 86400, "url": "u"}},
        {"event": {"text": "b", "title": "t", "time": 86400, "id": 1, "url": "u"}},
    ],
)
def test_fields_are_selected_by_conventional_names(row):
    assert read_message(row)[:5] == ("b", "t", 86400, "1", "u")


@pytest.mark.parametrize(
    ("extra_fields", "outlet"),
    [
        ({"source": {"id": "wire", "name": "The Wire"}}, "The Wire"),
        ({"source": {"id": "wire", "name": None}}, "wire"),
        ({"Publisher": " The\nWire "}, "The Wire"),
        ({"news_source": "https://www.wire.example/rss?key=1"}, "wire.example"),
        ({"source": "NULL"}, "post.example"),
        ({"source": '<a href="https://app.example">Phone</a>'}, "post.example"),
        ({"author": {"name": "A writer"}}, "post.example"),
        ({"url": "/a/b"}, None),
    ],
)
def test_the_outlet_is_a_conventional_field_or_the_link_host(extra_fields, outlet):
    row = {"text": "b", "url": "https://me:secret@www.Post.example:8443/a"}
    assert read_message(row | extra_fields).outlet == outlet


def test_the_outlet_may_be_in_any_named_field():
    assert (
        read_message({"text": "b", "source": "no", "by": "Wire"}, outlet_field="by").outlet
        == "Wire"
    )


def test_options_override_field_selection_with_dotted_paths():
    row = {"text": "no", "parts": [{"words": "yes"}], "meta": {"Name": "T"}, "title": "no"}
    record = read_message(row, text_field="parts.0.words", title_field="meta.name")
    assert record == Record("yes", "T")


def test_duplicate_text_and_truncation_markers_are_removed():
    assert read_message({"title": "Same", "text": "Same"}) == Record("", "Same")
    assert read_message({"content": "It began… [+3685 chars]"}) == Record("It began…")


@pytest.mark.parametrize(
    ("raw_title", "title"),
    [
        ("The <script> tag broke webmail", "The <script> tag broke webmail"),
        ("Use &lt;video&gt; &amp; save", "Use <video> & save"),
        ("&lt;b&gt;Rates&lt;/b&gt; rise<br>again", "Rates rise again"),
        ("\x1b[32mRates\trise\x1b[0m\0", "Rates rise"),
        ('<a href="/a">Rates rise', "Rates rise"),
    ],
)
def test_title_markup_is_stripped_but_literal_tags_are_preserved(raw_title, title):
    assert read_message({"title": raw_title}).title == title


def test_field_selection_is_logged_once(read_file_items, caplog):
    caplog.set_level(logging.INFO)
    read_file_items(
        "a.jsonl", '{"Body": "a", "headline": "b"}\n{"headline": "c", "Body": "d", "x": 1}\n'
    )
    [message] = caplog.messages
    assert message.endswith("a.jsonl: text from Body, title from headline")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", "who,what\n1,2\n"),
        ("a.jsonl", '{"who": 1, "what": 2}\n'),
        ("a.json", '{"count": 1, "found": [{"who": 1, "what": 2}]}'),
    ],
)
def test_without_a_text_field_the_message_lists_the_fields(read_file_items, name, data):
    with pytest.raises(NidStreamError, match=r"the fields are: who, what\. .*--text-field"):
        read_file_items(name, data)


@pytest.mark.parametrize(("name", "data"), [("a.csv", "title\nA\n"), ("a.jsonl", '{"title": "A"}')])
@pytest.mark.parametrize("role", ["text", "time"])
def test_a_misspelt_field_is_an_error(read_file_items, name, data, role):
    with pytest.raises(NidStreamError, match=f"no field 'bdy' .--{role}-field.*title"):
        read_file_items(name, data, **{f"{role}_field": "bdy"})


def test_escape_sequences_in_field_names_are_sanitized():
    assert "\x1b" not in read_message({"\x1b[2J": 1}).reason


@pytest.mark.parametrize("text", ["Rates rise", "[Video] Storm", '"No," she said', "2024"])
def test_a_message_may_be_plain_text(text):
    assert read_message(text.encode()) == read_message(text) == Record(text)


def test_a_tombstone_is_empty():
    assert read_message(None) == read_message(b"null") == Record("")


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\0\0\0\0\x07\x14Rates rise", "Avro"),
        (b"\x0a\x05Rates\x10\x01", "Protobuf"),
        (b'{"text": "cut', "not valid JSON"),
        (b"caf\xe9", "--encoding"),
    ],
)
def test_an_invalid_message_is_rejected_with_its_cause(payload, reason):
    rejection = read_message(payload)
    assert isinstance(rejection, RejectedRecord)
    assert reason in rejection.reason


def test_a_message_without_the_named_text_field_is_rejected():
    assert "no field 'story'" in read_message({"title": "A"}, text_field="story").reason
