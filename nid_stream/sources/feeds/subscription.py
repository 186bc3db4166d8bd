"""The state of one feed: response parsing, detection of new items, and request scheduling."""

import codecs
import contextlib
import dataclasses
import io
import re
import urllib.parse
from typing import Any

import orjson

from nid_stream.config.reading import DEFAULT_READ_OPTIONS, ReadOptions
from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.records.fields.mapping import normalize_outlet
from nid_stream.records.record import Record
from nid_stream.sources.base import Item
from nid_stream.sources.feeds import identity
from nid_stream.sources.feeds.fetching import FeedResponse, fetch_feed
from nid_stream.sources.formats.chunks import Cursor
from nid_stream.sources.formats.input_reader import InputReader
from nid_stream.sources.formats.syndication import select_encoding
from nid_stream.utils.log_deduplicator import LogDeduplicator
from nid_stream.utils.redaction import build_secret_redactor, redact_urls

MAX_DELISTED_ITEMS = 1000
"""Maximum number of fingerprints retained for items that the feed no longer lists."""
MAX_BACKOFF_SECONDS = 6 * 3600.0
MAX_FRESHNESS_SECONDS = 3600.0
"""Upper bound on the delay from `ttl_seconds` or `max-age`. A delay of a day would lose items."""

_TTL_PATTERN = re.compile(rb"<ttl>\s*(\d{1,9})\s*</ttl>")


def _strip_credentials(address: str) -> str:
    return re.sub(r"://[^/?#]*@", "://", address, count=1)


@dataclasses.dataclass(eq=False)
class Subscription:
    """A feed's address and polling state."""

    address: str
    seen_fingerprints: dict[str, None] = dataclasses.field(default_factory=dict)
    """Fingerprints of the items that have been returned, oldest first."""
    saved_validators: dict[str, str] = dataclasses.field(default_factory=dict)
    """Validators of the last response whose new items have all been returned."""
    validators: dict[str, str] = dataclasses.field(default_factory=dict)
    ttl_seconds: float = 0.0
    """Cache lifetime from the feed's `<ttl>` element."""
    next_request_time: float = 0.0
    failure_count: int = 0
    error_message: str | None = None

    def __post_init__(self) -> None:
        self.name = sanitize_text(redact_urls(self.address), 300)
        self.host = re.split("[/?#]", self.name.partition("://")[2])[0].rpartition("@")[2]
        # The key excludes credentials, so the position survives a password change.
        self.key = identity.compute_digest(_strip_credentials(self.address))

    def get_state(self) -> dict[str, Any]:
        """Return this feed's entry in the source's position."""
        return {"seen": list(self.seen_fingerprints), "validators": dict(self.saved_validators)}

    def restore_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_state`."""
        self.seen_fingerprints = dict.fromkeys(state["seen"])
        self.validators = self.saved_validators = state["validators"]

    def download_items(
        self, options: ReadOptions, log_deduplicator: LogDeduplicator
    ) -> tuple[FeedResponse, dict[str, Item]]:
        """Return the response and its items by fingerprint, oldest first. Do not modify `self`."""
        response = fetch_feed(self.address, self.validators)
        if response.body is None:
            return response, {}
        redact_secrets = build_secret_redactor([self.address, response.url])
        try:
            items = self._parse_items(response.body, response.charset, options, log_deduplicator)
        except NidStreamError as error:
            reason = str(error).removeprefix(self.name).lstrip(":, ")
            return FeedResponse(error_message=redact_secrets(reason)), {}
        base_url = _strip_credentials(response.url).partition("?")[0]
        items_by_fingerprint = identity.compute_fingerprints(items)
        for fingerprint, item in items_by_fingerprint.items():
            if isinstance(item, Record) and item.link:
                with contextlib.suppress(ValueError):
                    item = item._replace(link=urllib.parse.urljoin(base_url, item.link))
            # Private feeds repeat their API key in each item. Keep it out of the snapshots.
            field_values: list[Any] = [
                redact_secrets(value) if type(value) is str else value for value in item
            ]
            items_by_fingerprint[fingerprint] = type(item)(*field_values)
        return response, items_by_fingerprint

    def record_response(self, response: FeedResponse, poll_interval: float, now: float) -> None:
        """Record the outcome of a request, and set `next_request_time`."""
        self.error_message = response.error_message
        self.failure_count = self.failure_count + 1 if response.error_message else 0
        if response.body is not None:
            ttl_match = _TTL_PATTERN.search(response.body)
            self.validators = response.validators
            self.ttl_seconds = 60.0 * int(ttl_match[1]) if ttl_match else 0.0
        if response.error_message:
            backoff_seconds = poll_interval * 2 ** min(self.failure_count - 1, 30)
            delay_seconds = min(max(backoff_seconds, response.delay_seconds), MAX_BACKOFF_SECONDS)
        else:
            freshness_seconds = max(self.ttl_seconds, response.delay_seconds)
            delay_seconds = min(freshness_seconds, MAX_FRESHNESS_SECONDS)
        self.next_request_time = now + max(poll_interval, delay_seconds)

    def select_new_items(self, items: dict[str, Item]) -> list[tuple[str, Item]]:
        """Return the new `items`, and evict the oldest fingerprints of delisted items."""
        matched_fingerprints = identity.match_fingerprints(items, self.seen_fingerprints)
        if not items.keys() <= self.seen_fingerprints.keys():
            listed_fingerprints = set(matched_fingerprints.values())
            delisted_fingerprints = [
                fingerprint
                for fingerprint in self.seen_fingerprints
                if fingerprint not in listed_fingerprints
            ]
            self.seen_fingerprints = dict.fromkeys(
                [*delisted_fingerprints[-MAX_DELISTED_ITEMS:], *matched_fingerprints]
            )
        return [pair for pair in items.items() if pair[0] not in matched_fingerprints]

    def _parse_items(
        self,
        body: bytes,
        charset: str | None,
        options: ReadOptions,
        log_deduplicator: LogDeduplicator,
    ) -> list[Item]:
        encoding = select_encoding(body, options.encoding, charset)
        prefix = body.removeprefix(codecs.BOM_UTF8).lstrip()[:1000].lower()
        if prefix.startswith((b"<!doctype html", b"<html")):
            raise NidStreamError("it is a web page, not a feed")
        if b"<opml" in prefix:
            raise NidStreamError(
                "it is a list of feeds: save it as an .opml file, and pass its path"
            )
        if not prefix:
            raise NidStreamError("the response is empty")
        format_name = "json" if prefix.startswith((b"{", b"[")) else "feed"
        # `options` applies to the user's files, but a JSON API may need its field mapping too.
        is_api = options.id_is_label or (format_name == "json" and b"jsonfeed.org" not in body)
        feed_options = dataclasses.replace(
            options if is_api else DEFAULT_READ_OPTIONS, encoding=encoding
        )
        reader = InputReader(
            io.BytesIO(body), self.name, feed_options, log_deduplicator, format_name=format_name
        )
        items = [item for chunk in reader.iter_validated_chunks(Cursor()) for item in chunk.items]
        if (
            format_name == "json"
            and not is_api
            and (outlet := _parse_json_feed_title(body, encoding))
        ):
            items = [
                item._replace(outlet=outlet) if isinstance(item, Record) else item for item in items
            ]
        # Feeds list their newest items first.
        items.reverse()
        if all(getattr(item, "time", None) for item in items):
            items.sort(key=lambda item: getattr(item, "time", 0))
        return items


def _parse_json_feed_title(body: bytes, encoding: str) -> str | None:
    try:
        return normalize_outlet(orjson.loads(body.decode(encoding).removeprefix("\ufeff"))["title"])
    except ValueError, LookupError, TypeError:
        return None
