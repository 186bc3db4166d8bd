import gzip
import tracemalloc

import pytest

from nid_stream.errors import NidStreamError
from nid_stream.records.fields import limits
from nid_stream.records.record import Record

from .helpers import build_zip, read_to_end

OVERSIZED_TEXT = b"x" * (limits.MAX_RECORD_BYTES + 1)


@pytest.mark.parametrize("extra_bytes", [0, 3 << 20])
@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": "%s"}\n{"text": "b"}\n'),
        ("a.json", b'[{"text": "a"}, {"text": "%s", "id": 1}, {"text": "b"}]'),
        ("a.csv", b'text\na\n"%s"\nb\n'),
        ("a.txt", b"a\n%s\nb\n"),
    ],
)
def test_an_oversized_record_is_rejected_and_the_next_is_read(
    read_file_items, name, template, extra_bytes
):
    first, rejection, last = read_file_items(name, template % (OVERSIZED_TEXT + b"x" * extra_bytes))
    assert (first, last) == (Record("a"), Record("b"))
    assert rejection.reason == limits.TOO_LARGE_MESSAGE
    assert len(rejection.raw) <= 2000


def test_an_oversized_line_is_read_in_bounded_memory(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"text": "a"}\n') + gzip.compress(OVERSIZED_TEXT, 1) * 8)
    tracemalloc.start()
    try:
        items, _ = read_to_end(path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert items[1].reason == limits.TOO_LARGE_MESSAGE
    assert peak_bytes < 4 * limits.MAX_RECORD_BYTES


@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_nesting_is_rejected(read_file_items, depth):
    nested_json = '{"a":' * depth + "1" + "}" * depth
    assert (
        read_file_items("a.jsonl", f'{{"text": "a"}}\n{nested_json}\n')[1].reason
        == limits.TOO_DEEP_MESSAGE
    )
    for document in (f"[{nested_json}]", "[" * depth + "]" * depth):
        with pytest.raises(NidStreamError, match=r"nested deeper|not a JSON object"):
            read_file_items("a.json", document)


@pytest.mark.parametrize("fill_byte", [b"\n", b" ", b"x"])
def test_a_decompression_bomb_is_rejected(read_file_items, monkeypatch, fill_byte):
    monkeypatch.setattr(limits, "RATIO_EXEMPT_BYTES", 2 << 20)
    bomb = b'{"text": "a"}\n' + fill_byte * (8 << 20)
    for name, data in (
        ("a.jsonl.gz", gzip.compress(bomb)),
        ("a.zip", build_zip({"a.jsonl": bomb})),
    ):
        with pytest.raises(NidStreamError, match="expands to over"):
            read_file_items(name, data)


def test_many_leading_comments_with_and_without_a_feed(read_file_items):
    comments = "<!-- a -->" * 5000
    feed = "<rss><channel><item><title>A</title></item></channel></rss>"
    assert read_file_items("a", comments + feed) == [Record("", "A")]
    with pytest.raises(NidStreamError, match="not an RSS"):
        read_file_items("a.rss", comments + "x")


def test_nested_entities_are_not_expanded(read_file_items):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
    feed = "<rss><channel><item><description>&e9;</description></item></channel></rss>"
    [record] = read_file_items("a.rss", f'<!DOCTYPE rss [<!ENTITY e0 "ha">{entities}]>{feed}')
    assert record.text == "&e9;"
