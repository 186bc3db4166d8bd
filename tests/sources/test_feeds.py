import base64
import gzip
import http.server
import json
import logging
import socket
import threading
from types import SimpleNamespace

import pytest

from nid_stream.errors import NidStreamError
from nid_stream.sources import ReadOptions, open_sources
from nid_stream.sources.feeds import fetching, subscription
from nid_stream.sources.feeds.identity import compute_digest
from nid_stream.utils.log_deduplicator import LogDeduplicator

from .helpers import (
    await_items,
    drain_source,
    encode_atom,
    encode_json_feed,
    encode_rss,
    generate_records,
    poll_until,
    read_to_end,
)


class FeedHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append((path, self.headers))
        page = self.server.pages.get(path, (404, {}, b""))
        if page == "hang":
            self.server.release_event.wait(30)
            return
        status, headers, body = (
            (200, {"ETag": f'"{hash(page)}"'}, page) if type(page) is bytes else page
        )
        if self.headers["If-None-Match"] == headers.get("ETag", ""):
            status, body = 304, b""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), FeedHandler) as server:
        server.pages, server.requests, server.release_event = {}, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.release_event.set()
        server.shutdown()


@pytest.fixture
def poll_at(monkeypatch):
    """Poll a source with its clock stopped at `now`, until every request has been answered."""

    def poll(source, now):
        clock = SimpleNamespace(monotonic=lambda: now)
        monkeypatch.setattr("nid_stream.sources.feeds.source.time", clock)
        return source.poll(500) + poll_until(source, lambda: not source._request_start_times)

    return poll


def count_requests(server, path):
    return sum(request_path == path for request_path, _ in server.requests)


def open_live_feeds(*addresses, poll_interval=0.02):
    return open_sources(addresses, ReadOptions(poll_interval=poll_interval))[0]


@pytest.mark.parametrize("encode", [encode_rss, encode_atom, encode_json_feed])
def test_each_item_is_returned_once_oldest_first_across_restarts(server, encode):
    records, address = generate_records(9), f"{server.url}/feed"
    server.pages["/feed"] = encode(records[3::-1])
    source = open_live_feeds(address)
    # The third request proves that the second response has been processed.
    assert poll_until(source, lambda: len(server.requests) >= 3) == records[:4]
    assert server.requests[-1][1]["If-None-Match"]
    server.pages["/feed"] = encode(records[6:1:-1])
    assert await_items(source, 3) == records[4:7]
    source.unread(2)
    items, position = read_to_end(address, position=source.get_position())
    assert items == records[5:7]
    assert read_to_end(address, position=position) == ([], position)
    server.pages["/feed"] = encode(records)
    assert read_to_end(address, position=position)[0] == records[7:]


def test_polls_and_pending_items_are_bounded_in_bytes(server, monkeypatch):
    monkeypatch.setattr("nid_stream.sources.feeds.source.MAX_POLL_BYTES", 1)
    monkeypatch.setattr("nid_stream.sources.feeds.source._MAX_PENDING_BYTES", 1)
    monkeypatch.setattr("nid_stream.sources.feeds.source._MAX_TOTAL_REQUESTS", 1)
    records = generate_records(4)
    server.pages = {"/a": encode_rss(records[2::-1]), "/b": encode_rss(records[3:])}
    source = open_live_feeds(f"{server.url}/a", f"{server.url}/b", poll_interval=3600)
    assert await_items(source, 1) == records[:1]
    source.unread(1)
    assert [source.poll(500) for _ in range(3)] == [[record] for record in records[:3]]
    assert (count_requests(server, "/b"), source._request_start_times) == (0, {})
    assert await_items(source, 1) == records[3:]


def test_an_empty_feed_is_not_an_error(server):
    server.pages = {"/a": encode_rss([]), "/b": encode_json_feed([])}
    assert read_to_end(f"{server.url}/a")[0] == read_to_end(f"{server.url}/b")[0] == []


def test_the_number_of_saved_fingerprints_is_bounded(server, monkeypatch):
    monkeypatch.setattr(subscription, "MAX_DELISTED_ITEMS", 5)
    position = None
    for day in range(6):
        server.pages["/feed"] = encode_rss(generate_records(10, first_index=10 * day))
        items, position = read_to_end(f"{server.url}/feed", position=position)
        assert len(items) == 10
    assert [len(state["seen"]) for state in position.values()] == [15]


def build_rss(*items):
    tags = ("guid", "link", "title", "description")
    rows = (
        "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, item, strict=True) if value)
        for item in items
    )
    return (
        f"<rss><channel>{''.join(f'<item>{row}</item>' for row in rows)}</channel></rss>".encode()
    )


@pytest.mark.parametrize("guid", ["same", "index"])
@pytest.mark.parametrize("link", ["/{}", "/", ""])
@pytest.mark.parametrize("text", ["Story {}", "Subscribe to read", ""])
def test_items_with_constant_or_positional_ids_are_read_once(server, guid, link, text):
    position, titles = None, []
    for newest_number in (3, 5, 5, 9):
        indexed_numbers = enumerate(range(newest_number, newest_number - 4, -1), 1)
        server.pages["/feed"] = build_rss(
            *(
                (
                    index if guid == "index" else guid,
                    link.format(item_number),
                    f"T{item_number}",
                    text.format(item_number),
                )
                for index, item_number in indexed_numbers
            )
        )
        items, position = read_to_end(f"{server.url}/feed", position=position)
        titles += [item.title for item in items]
    assert titles == [f"T{item_number}" for item_number in range(10)]


def test_an_edited_item_is_not_read_again(server):
    position, counts = None, []
    for item in [
        ("a", "/fire", "Fire at pier", "One hurt"),
        ("a", "/fire", "Blaze at pier", "Two hurt"),
        ("a", "/blaze", "Pier burns", "Two hurt"),
        ("b", "/blaze", "Pier burns", "A second fire"),
    ]:
        server.pages["/feed"] = build_rss(item)
        items, position = read_to_end(f"{server.url}/feed", position=position)
        counts.append(len(items))
    assert counts == [1, 0, 0, 1]


def test_a_position_that_has_only_the_hashes_of_ids(server):
    address = f"{server.url}/feed"
    server.pages["/feed"] = encode_rss(generate_records(3))
    seen_digests = [compute_digest("n0"), compute_digest("n1")]
    position = {compute_digest(address): {"seen": seen_digests, "validators": {}}}
    items, position = read_to_end(address, position=position)
    assert items == generate_records(3)[2:]
    assert all(" " in fingerprint for fingerprint in position[compute_digest(address)]["seen"])


@pytest.mark.parametrize(
    ("headers", "ttl", "expected_delay"),
    [
        ({}, "", 10),
        ({}, "<ttl>5</ttl>", 300),
        ({}, "<ttl>1440</ttl>", 3600),
        ({"Cache-Control": "public, s-max-age=9, max-age=600", "Age": "100"}, "", 500),
        ({"Cache-Control": "no-cache, max-age=600"}, "", 10),
    ],
)
def test_ttl_and_max_age_delay_the_next_request(server, headers, ttl, expected_delay):
    body = f"<rss><channel>{ttl}</channel></rss>".encode()
    server.pages["/feed"] = (200, headers | {"ETag": '"1"'}, body)
    feed = subscription.Subscription(f"{server.url}/feed")
    for now in (0, 5000):  # The second response is a 304.
        feed.record_response(feed.download_items(ReadOptions(), LogDeduplicator())[0], 10, now)
        assert feed.next_request_time == now + expected_delay


def test_each_feed_has_a_unique_name_and_error_status(server):
    server.pages["/a"] = encode_rss(generate_records(1))
    addresses = [f"{server.url}/{path}" for path in ("a", "b?q=tea", "b?q=milk")]
    [source] = open_sources(addresses, stop_at_end=True)
    drain_source(source)
    assert source.input_errors == {
        f"{server.url}/a": None,
        f"{server.url}/b?q=*** (feed 2)": "HTTP 404 Not Found",
        f"{server.url}/b?q=*** (feed 3)": "HTTP 404 Not Found",
    }


@pytest.mark.parametrize("encode", [encode_rss, encode_atom, encode_json_feed])
def test_the_outlet_is_the_feeds_title(server, encode):
    server.pages["/feed"] = encode(generate_records(1)).replace(b"news.example", b"The Courier", 1)
    assert read_to_end(f"{server.url}/feed")[0][0].outlet == "The Courier"


def test_failing_feeds_in_an_opml_file_do_not_block_the_others(server, tmp_path, caplog):
    server.pages = {
        "/a": "hang",
        "/b": "hang",
        "/c": (500, {}, b""),
        "/d": encode_rss(generate_records(3)),
    }
    outlines = "".join(f'<outline xmlUrl="{server.url}{path}?a=1&b=2"/>' for path in server.pages)
    file_outline = '<outline xmlUrl="file:///news.rss"/>'
    (tmp_path / "a.opml").write_text(
        f"<opml><body><outline>{outlines}{file_outline}</outline></body></opml>"
    )
    source = open_live_feeds(tmp_path / "a.opml")
    items = poll_until(source, lambda: all(count_requests(server, p) >= 3 for p in ("/c", "/d")))
    assert items == generate_records(3)
    assert source.error_message is None
    assert caplog.text.count("HTTP 500") == 1


def test_a_failing_feed_backs_off_and_recovers(server, poll_at):
    source, request_counts = open_live_feeds(f"{server.url}/feed", poll_interval=1), []
    for now in range(1, 9):
        poll_at(source, now)
        request_counts.append(len(server.requests))
    assert request_counts == [1, 2, 2, 3, 3, 3, 3, 4]
    assert "HTTP 404" in source.error_message
    server.pages["/feed"] = encode_rss(generate_records(2))
    assert poll_at(source, 16) == generate_records(2)
    assert source.error_message is None


def test_retry_after_is_obeyed(server, poll_at):
    server.pages["/feed"] = (429, {"Retry-After": "120"}, b"")
    source = open_live_feeds(f"{server.url}/feed")
    for now, expected_count in [(1, 1), (120, 1), (121, 2)]:
        poll_at(source, now)
        assert len(server.requests) == expected_count


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("hang", "timed out"),
        (b"", "empty"),
        (b"<!DOCTYPE html><html></html>", "web page"),
        (encode_rss(generate_records(3))[:-30], "truncated"),
        ((200, {"Content-Length": 9999}, b"<rss>"), "response is truncated"),
        (b" " * 200_000, "over the limit"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 200_000)), "over the limit"),
        ((302, {"Location": "/feed"}, b""), "HTTP 302"),
        ((302, {"Location": "ftp://127.0.0.1/feed"}, b""), "not http"),
    ],
    ids=range(9),
)
def test_an_unreadable_feed_reports_the_cause(server, monkeypatch, page, message):
    monkeypatch.setattr(fetching, "SOCKET_TIMEOUT_SECONDS", 0.2 if page == "hang" else 15)
    monkeypatch.setattr(fetching, "MAX_FEED_BYTES", 100_000)
    server.pages["/feed"] = page
    with pytest.raises(NidStreamError, match=message):
        read_to_end(f"{server.url}/feed")


def test_compression_redirects_and_the_response_charset(server):
    body = "<rss><channel><item><title>Café</title><link>1</link></item></channel></rss>"
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/xml; charset=ISO-8859-1"}
    server.pages["/old"] = (301, {"Location": "/new/rss"}, b"")
    server.pages["/new/rss"] = (200, headers, gzip.compress(body.encode("latin-1")))
    [record], _ = read_to_end(f"{server.url}/old")
    assert (record.title, record.link) == ("Café", f"{server.url}/new/1")


@pytest.mark.parametrize(
    ("title", "codec", "xml_encoding", "charset", "encoding_option"),
    [
        ("陶镕开窑", "gbk", "gb2312", None, None),
        ("港の話①", "cp932", "Shift_JIS", None, None),
        ("ข่าวท่าเรือ", "cp874", "windows-874", None, None),
        ("The “new” pier", "cp1252", "ISO-8859-1", None, None),
        ("Новый причал", "koi8-r", "windows-1251", "koi8-r", None),
        ("Новый причал", "cp1251", "windows-1251", "utf-8", "cp1251"),
        ("Новый причал", "utf-8", "windows-1251", "utf-8", None),
        ("Новый причал", "utf-8", "utf-8", "iso-8859-1", None),
        ("Новый причал", "utf-8", "utf-16", None, None),
        ("Новый причал", "utf-16", "utf-16", "utf-16", None),
        ("Новый причал", "cp1251", None, None, "cp1251"),
        ("Новый причал", "utf-8", "utf-8", None, "cp1251"),
        ("Новый причал", "utf-8", None, "utf-8", "cp1251"),
        ("Obras no cais começam", "latin-1", "latin1", "no-such-label", None),
    ],
)
def test_encoding_labels_select_the_codec(
    server, title, codec, xml_encoding, charset, encoding_option
):
    declaration = f'<?xml version="1.0" encoding="{xml_encoding}"?>' if xml_encoding else ""
    body = f"{declaration}<rss><channel><item><title>{title}</title></item></channel></rss>"
    content_type = f"text/xml; charset={charset}" if charset else "text/xml"
    server.pages["/feed"] = (200, {"Content-Type": content_type}, body.encode(codec))
    [source] = open_sources(
        [f"{server.url}/feed"], ReadOptions(encoding=encoding_option), stop_at_end=True
    )
    assert [record.title for record in drain_source(source)] == [title]


@pytest.mark.parametrize("codec", ["utf-8", "gbk"])
def test_a_truncated_character_rejects_only_its_item(server, codec):
    truncated_title = "港口今天开始疏浚".encode(codec)[:-1]
    items = [
        b"<item><title>%s</title></item>" % title
        for title in (truncated_title, "港口".encode(codec))
    ]
    header = f'<?xml version="1.0" encoding="{codec}"?><rss><channel>'.encode()
    server.pages["/feed"] = header + b"".join(items) + b"</channel></rss>"
    record, rejected = read_to_end(f"{server.url}/feed")[0]
    assert record.title == "港口"
    assert "the bytes are not" in rejected.reason


@pytest.mark.parametrize(
    ("declaration", "outlet", "title", "message"),
    [
        ("", "Post", "Café", "not UTF-8; name the encoding, as in --encoding"),
        ("", "Diário", "Ferry", "not UTF-8; name the encoding, as in --encoding"),
        ('<?xml version="1.0" encoding="utf-8"?>', "Post", "Café", "although the feed declares"),
    ],
)
def test_an_encoding_is_never_guessed(server, declaration, outlet, title, message):
    channel = f"<title>{outlet}</title><item><title>{title}</title></item>"
    server.pages["/feed"] = f"{declaration}<rss><channel>{channel}</channel></rss>".encode("cp1252")
    with pytest.raises(NidStreamError, match=message):
        read_to_end(f"{server.url}/feed")


@pytest.mark.parametrize(("codec", "charset"), [("cp1252", "latin1"), ("utf-8-sig", "latin1")])
def test_a_json_feed_is_decoded_by_its_charset_or_byte_order_mark(server, codec, charset):
    feed = {"title": "Diário", "items": [{"id": "1", "content_text": "Café"}]}
    feed["version"] = "https://jsonfeed.org/version/1.1"
    body = json.dumps(feed, ensure_ascii=False).encode(codec)
    server.pages["/feed"] = (200, {"Content-Type": f"application/json; charset={charset}"}, body)
    [record], _ = read_to_end(f"{server.url}/feed")
    assert (record.text, record.outlet) == ("Café", "Diário")


def test_a_password_does_not_follow_a_redirect_to_another_host(server, monkeypatch):
    server.pages["/old"] = (302, {"Location": f"http://localhost:{server.server_port}/new"}, b"")
    server.pages["/new"] = encode_rss(generate_records(1))
    address = server.url.replace("//", "//ann:p%40ss@") + "/old"
    assert read_to_end(address)[0] == generate_records(1)
    authorization_headers = [headers["Authorization"] for _, headers in server.requests]
    assert authorization_headers == [f"Basic {base64.b64encode(b'ann:p@ss').decode()}", None]
    monkeypatch.setattr(fetching, "is_private_host", lambda host: host == "localhost")
    with pytest.raises(NidStreamError, match="private network"):
        read_to_end(address)


def test_secrets_reach_no_log_position_message_or_record(server, caplog):
    caplog.set_level(logging.DEBUG)
    path, query = "/k3y0123456789abc/feed", "?token=SECRET-query"
    record = generate_records(1)[0]._replace(link=f"https://news.example/1{query}")
    server.pages[path] = encode_rss([record])
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        hosts = [
            f"127.0.0.1:{port}" for port in (server.server_port, unused_socket.getsockname()[1])
        ]
        addresses = [f"http://ann:SECRET-word@{host}{path}{query}" for host in hosts]
        [source] = open_sources(addresses, stop_at_end=True)
        items = drain_source(source)
        with pytest.raises(NidStreamError) as error_info:
            read_to_end(addresses[1])
    output_text = json.dumps(
        [items, source.get_position(), source.name, caplog.text, str(error_info.value)]
    )
    assert len(items) == 1
    assert "refused" in output_text
    assert "SECRET" not in output_text
    assert "k3y0" not in output_text
