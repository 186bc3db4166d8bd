"""RSS, Atom and JSON Feed addresses, polled as one source."""

import collections
import queue
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from nid_stream.config.reading import DEFAULT_READ_OPTIONS, ReadOptions
from nid_stream.errors import NidStreamError
from nid_stream.records.record import estimate_bytes
from nid_stream.sources.base import MAX_POLL_BYTES, Item, Source
from nid_stream.sources.feeds import fetching
from nid_stream.sources.feeds.fetching import FeedResponse
from nid_stream.sources.feeds.subscription import Subscription
from nid_stream.utils.input_log import log
from nid_stream.utils.log_deduplicator import LogDeduplicator

MAX_ABSENT_FEEDS = 1000
"""Maximum number of saved positions retained for feeds that are not sources of this run."""

_MAX_ACTIVE_REQUESTS = 8
_MAX_ACTIVE_REQUESTS_PER_HOST = 2
_SLOW_REQUEST_SECONDS = 1.0
"""Age at which a request no longer counts as active, so that it does not delay others."""
_MAX_TOTAL_REQUESTS = 128
_MAX_PENDING_ITEMS, _MAX_PENDING_BYTES = 20_000, 64 << 20
"""Above either limit, no request is started."""


class _PendingItem(NamedTuple):
    feed: Subscription
    fingerprint: str
    item: Item
    validators: dict[str, str]
    """The feed's `saved_validators` once this item has been returned."""
    byte_count: int


class FeedSource(Source):
    """A source that returns each item of each feed once. Each request runs on its own thread.

    A failing feed is reported in `input_errors` and retried. `error_message` is set only when all
    feeds fail.
    """

    key = "feeds"

    def __init__(
        self,
        addresses: Sequence[str],
        options: ReadOptions = DEFAULT_READ_OPTIONS,
        stop_at_end: bool = False,
    ) -> None:
        self._feeds = {feed.key: feed for feed in map(Subscription, addresses)}
        name_counts = collections.Counter(feed.name for feed in self._feeds.values())
        for feed_number, feed in enumerate(self._feeds.values(), 1):
            if name_counts[feed.name] > 1:  # Their URLs differ only in redacted text.
                feed.name += f" (feed {feed_number})"
        first_feed = next(iter(self._feeds.values()))
        self.name = first_feed.name if len(self._feeds) == 1 else f"{len(self._feeds)} feeds"
        self.is_live = not stop_at_end
        self._options = options
        self._log_deduplicator = LogDeduplicator()
        self._absent_feed_states: dict[str, Any] = {}
        self._request_start_times: dict[Subscription, float] = {}
        self._responses: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._pending_items: collections.deque[_PendingItem] = collections.deque()
        self._pending_bytes = 0
        self._last_batch: list[tuple[_PendingItem, dict[str, str]]] = []

    @property
    def lag(self) -> int:
        return len(self._pending_items)

    @property
    def input_errors(self) -> dict[str, str | None]:
        return {feed.name: feed.error_message for feed in self._feeds.values()}

    def seek(self, position: Any) -> None:
        for key, state in (position or {}).items():
            if key in self._feeds:
                self._feeds[key].restore_state(state)
            else:
                self._absent_feed_states[key] = state
        self._absent_feed_states = dict(list(self._absent_feed_states.items())[-MAX_ABSENT_FEEDS:])

    def get_position(self) -> Any:
        return self._absent_feed_states | {
            key: feed.get_state() for key, feed in self._feeds.items() if feed.seen_fingerprints
        }

    def poll(self, limit: int) -> list[Item]:
        self._collect_responses()
        self._start_due_requests()
        feeds = self._feeds.values()
        self.error_message = None
        if all(feed.error_message for feed in feeds):
            first_feed = next(iter(feeds))
            message_suffix = (
                f", and the other {len(feeds) - 1} feeds fail too" if len(feeds) > 1 else ""
            )
            self.error_message = f"{first_feed.name}: {first_feed.error_message}{message_suffix}"
        self._last_batch = []
        byte_count = 0
        while self._pending_items and len(self._last_batch) < limit and byte_count < MAX_POLL_BYTES:
            pending_item = self._pending_items.popleft()
            byte_count += pending_item.byte_count
            self._last_batch.append((pending_item, pending_item.feed.saved_validators))
            pending_item.feed.seen_fingerprints[pending_item.fingerprint] = None
            pending_item.feed.saved_validators = pending_item.validators
        self._pending_bytes -= byte_count
        has_pending_work = self.is_live or self._request_start_times or self._pending_items
        if not has_pending_work and all(feed.next_request_time for feed in feeds):
            if self.error_message:
                # Each feed's error has already been logged.
                summary_message = f"all {len(feeds)} feeds fail"
                raise NidStreamError(summary_message if len(feeds) > 1 else self.error_message)
            self.is_finished = True
        return [pending_item.item for pending_item, _ in self._last_batch]

    def unread(self, count: int) -> None:
        for _ in range(count):
            pending_item, validators = self._last_batch.pop()
            del pending_item.feed.seen_fingerprints[pending_item.fingerprint]
            pending_item.feed.saved_validators = validators
            self._pending_items.appendleft(pending_item)
            self._pending_bytes += pending_item.byte_count
            self.is_finished = False

    def _start_due_requests(self) -> None:
        now = time.monotonic()
        due_feeds = [
            feed
            for feed in self._feeds.values()
            if (feed.next_request_time <= now if self.is_live else not feed.next_request_time)
            and feed not in self._request_start_times
        ]
        if (
            not due_feeds
            or len(self._pending_items) > _MAX_PENDING_ITEMS
            or self._pending_bytes > _MAX_PENDING_BYTES
        ):
            return
        feeds_with_pending_items = {pending_item.feed for pending_item in self._pending_items}
        active_hosts = [
            feed.host
            for feed, start_time in self._request_start_times.items()
            if now - start_time < _SLOW_REQUEST_SECONDS
        ]
        due_feeds.sort(key=lambda feed: (feed.failure_count, feed.next_request_time))
        for feed in due_feeds:
            if (
                len(active_hosts) >= _MAX_ACTIVE_REQUESTS
                or len(self._request_start_times) >= _MAX_TOTAL_REQUESTS
            ):
                break
            if (
                feed not in feeds_with_pending_items
                and active_hosts.count(feed.host) < _MAX_ACTIVE_REQUESTS_PER_HOST
            ):
                active_hosts.append(feed.host)
                self._request_start_times[feed] = now
                threading.Thread(
                    target=self._download_feed,
                    name=fetching.THREAD_NAME,
                    args=(feed, now),
                    daemon=True,
                ).start()

    def _download_feed(self, feed: Subscription, start_time: float) -> None:
        try:
            response, items = feed.download_items(self._options, self._log_deduplicator)
        except Exception as error:  # An error in one feed must not stop the others.
            response = FeedResponse(error_message=f"it cannot be parsed ({type(error).__name__})")
            items = {}
        self._responses.put((feed, start_time, response, items))

    def _collect_responses(self) -> None:
        while not self._responses.empty():
            feed, start_time, response, items = self._responses.get()
            if self._request_start_times.get(feed) == start_time:
                self._handle_response(feed, response, items)
        for feed, start_time in list(self._request_start_times.items()):
            if time.monotonic() - start_time > 2 * fetching.REQUEST_TIMEOUT_SECONDS:
                self._handle_response(feed, FeedResponse(error_message="timed out"), {})

    def _handle_response(
        self, feed: Subscription, response: FeedResponse, items: dict[str, Item]
    ) -> None:
        del self._request_start_times[feed]
        if feed.error_message and not response.error_message:
            log.info("%s has recovered", feed.name)
        elif response.error_message != feed.error_message and (
            self.is_live or len(self._feeds) > 1
        ):
            log.warning("%s: %s", feed.name, response.error_message)
        feed.record_response(response, self._options.poll_interval, time.monotonic())
        new_items = feed.select_new_items(items)
        for item_number, (fingerprint, item) in enumerate(new_items, 1):
            validators = response.validators if item_number == len(new_items) else {}
            byte_count = estimate_bytes([item])
            self._pending_items.append(
                _PendingItem(feed, fingerprint, item, validators, byte_count)
            )
            self._pending_bytes += byte_count
