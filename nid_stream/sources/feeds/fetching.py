"""Conditional HTTP requests for feeds, with limits on time, size and redirects."""

import codecs
import dataclasses
import io
import ipaddress
import logging
import re
import socket
import threading
import time
from collections.abc import Iterable

import httpx

from nid_stream.broker.transport import (
    EnvironmentTransport,
    get_system_tls_context,
    parse_retry_after,
)
from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.records.fields.limits import MAX_FEED_BYTES
from nid_stream.sources.formats.input_stream import InputStream

SOCKET_TIMEOUT_SECONDS = 15.0
"""Timeout of each connect, read and write."""
REQUEST_TIMEOUT_SECONDS = 60.0
"""Time limit for reading and decompressing a response body."""

THREAD_NAME = "nid-stream-feed"

_MAX_REDIRECTS = 5
_REQUEST_HEADERS = {
    "User-Agent": "nid-stream (feed reader)",
    "Accept": "application/rss+xml, application/atom+xml, application/feed+json, */*;q=0.5",
    "Accept-Encoding": "gzip",
}
_TOO_LARGE_MESSAGE = f"the response is over the limit of {MAX_FEED_BYTES >> 20} MiB"
_VALIDATOR_HEADERS = {"If-None-Match": "ETag", "If-Modified-Since": "Last-Modified"}

# httpx logs each full URL, which may contain an API key.
logging.getLogger("httpx").addFilter(lambda _: threading.current_thread().name != THREAD_NAME)


@dataclasses.dataclass
class FeedResponse:
    """The result of a request. If `body` and `error_message` are None, the feed is unchanged."""

    body: bytes | None = None
    error_message: str | None = None
    url: str = ""
    """The final URL, after any redirects."""
    charset: str | None = None
    validators: dict[str, str] = dataclasses.field(default_factory=dict)
    """The headers that make the next request conditional."""
    delay_seconds: float = 0.0
    """Minimum delay before the next request, from `Retry-After` or `max-age`."""


def is_private_host(host: str | None) -> bool:
    """Return whether `host` resolves to any IP address that is not global."""
    try:
        address_infos = socket.getaddrinfo(host, None)
    except OSError:  # Behind a proxy, only private names resolve.
        return False
    return not all(
        ipaddress.ip_address(address_info[4][0]).is_global for address_info in address_infos
    )


def fetch_feed(url: str, validators: dict[str, str]) -> FeedResponse:
    """Request the feed at `url`. An error message never contains any part of `url`."""
    transport = EnvironmentTransport(get_system_tls_context())
    try:
        with httpx.Client(
            headers=_REQUEST_HEADERS, timeout=SOCKET_TIMEOUT_SECONDS, transport=transport
        ) as client:
            headers = httpx.Headers(validators, encoding="latin-1")
            request = client.build_request("GET", url, headers=headers)
            return _parse_response(_follow_redirects(client, request))
    except NidStreamError as error:
        return FeedResponse(error_message=str(error))
    except httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError:
        return FeedResponse(error_message="the address is not valid")
    except httpx.ProtocolError:
        return FeedResponse(error_message="the response is truncated, or is not HTTP")
    except httpx.TransportError as error:
        reason = re.sub(r"\[Errno -?\d+\] ", "", str(error))
        return FeedResponse(error_message=sanitize_text(reason, 120))


def _follow_redirects(client: httpx.Client, request: httpx.Request) -> httpx.Response:
    """Follow redirects only to HTTP(S) URLs, and never from a public host to a private one."""
    for _ in range(1 + _MAX_REDIRECTS):
        response = client.send(request, stream=True)
        if response.next_request is None:
            break
        response.close()
        previous_host, request = request.url.host, response.next_request
        if request.url.scheme not in ("http", "https"):
            raise NidStreamError("it redirects to an address that is not http(s)")
        host = request.url.host
        if host != previous_host and is_private_host(host) and not is_private_host(previous_host):
            raise NidStreamError("it redirects into a private network")
    return response


def _parse_response(response: httpx.Response) -> FeedResponse:
    status_code, headers = response.status_code, response.headers
    headers.encoding = "latin-1"
    if status_code == httpx.codes.NOT_MODIFIED:
        return FeedResponse(delay_seconds=_compute_freshness_seconds(headers))
    if not response.is_success:
        error_message = f"HTTP {status_code} {httpx.codes.get_reason_phrase(status_code)}".strip()
        return FeedResponse(
            error_message=error_message,
            delay_seconds=parse_retry_after(headers.get("Retry-After")),
        )
    header_values = {
        name: headers.get(response_header, "")
        for name, response_header in _VALIDATOR_HEADERS.items()
    }
    validators = {name: value for name, value in header_values.items() if 0 < len(value) < 200}
    url, charset = str(response.url), response.charset_encoding
    return FeedResponse(
        _read_body(response), None, url, charset, validators, _compute_freshness_seconds(headers)
    )


def _read_body(response: httpx.Response) -> bytes:
    # httpx would decompress without a limit.
    deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
    stream = InputStream(io.BytesIO(_join_chunks(response.iter_raw(), deadline)), "the response")
    decompressed = _join_chunks(iter(stream.read, b""), deadline)
    # `InputStream` transcodes UTF-16 to UTF-8. The byte order mark overrides the XML declaration.
    if stream.declared_encoding:
        return codecs.BOM_UTF8 + decompressed.removeprefix(codecs.BOM_UTF8)
    return decompressed


def _join_chunks(chunks: Iterable[bytes], deadline: float) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > MAX_FEED_BYTES:
            raise NidStreamError(_TOO_LARGE_MESSAGE)
        if time.monotonic() > deadline:
            raise NidStreamError("timed out")
    return bytes(body)


def _compute_freshness_seconds(headers: httpx.Headers) -> float:
    """Return the response's `max-age` minus its `Age`, in seconds (RFC 9111)."""
    cache_control, age = headers.get("Cache-Control", "").lower(), headers.get("Age", "")
    max_age_match = re.search(r'(?<![\w-])max-age="?(\d+)', cache_control)
    if not max_age_match or "no-cache" in cache_control or "no-store" in cache_control:
        return 0.0
    return float(max_age_match[1]) - (float(age) if age.isdecimal() else 0.0)
