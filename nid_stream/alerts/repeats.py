"""Detect the wire copies whose story has recently matched the same watch."""

import collections
import functools
import sqlite3
from collections.abc import Iterable

from nid_stream.archive import schema
from nid_stream.archive.publications import Json
from nid_stream.archive.queries.events import query_match_times

REPEAT_WINDOW_SECONDS = 2 * schema.SECONDS_PER_DAY
"""A copy that is dated this long or longer from its story's matches is a reissue, not a repeat."""


class RepeatDetector:
    """Compares a copy with the published matches in `database` and those given to `add_matches`.

    A repeat does not extend the window, so a recurring notice is not suppressed indefinitely. A
    match that was older than `max_age_seconds` raised no alert, so it suppresses no recent copy.
    Undated articles have the timestamp `now`.
    """

    def __init__(self, database: sqlite3.Connection, now: float, max_age_seconds: float) -> None:
        self._now, self._max_age_seconds = int(now), max_age_seconds
        self._query_published = functools.lru_cache(64)(
            functools.partial(query_match_times, database, max_age_seconds)
        )
        self._unpublished_by_story: dict[int, dict[int, list[str]]] = collections.defaultdict(dict)
        """By story and timestamp, the names of the watches that matched."""

    def add_matches(self, event: Json, watches: Iterable[str]) -> None:
        """Record that the article of `event` has matched `watches`, and is not a repeat."""
        watches_by_time = self._unpublished_by_story[event["story"]]
        watches_by_time.setdefault(self._get_timestamp(event), []).extend(watches)

    def find_repeats(self, event: Json, watches: Iterable[str]) -> set[str]:
        """Return those of `watches` for which the wire copy of `event` is a repeat."""
        if (story := event["story"]) is None:
            return set()
        timestamp = self._get_timestamp(event)

        def is_suppressed_by(match_time: int, was_recent: bool) -> bool:
            is_in_window = abs(timestamp - match_time) < REPEAT_WINDOW_SECONDS
            return is_in_window and (was_recent or not self._is_recent(timestamp))

        # Whole days, so that the copies of one day share a cached query.
        day_start = timestamp - timestamp % schema.SECONDS_PER_DAY
        start = day_start - REPEAT_WINDOW_SECONDS
        stop = day_start + schema.SECONDS_PER_DAY + REPEAT_WINDOW_SECONDS
        new_watches = set(watches)
        for name, match_time, was_recent in self._query_published(story, start, stop):
            if name in new_watches and is_suppressed_by(match_time, was_recent):
                new_watches.remove(name)
        for match_time, names in reversed(self._unpublished_by_story[story].items()):
            if not new_watches:
                break
            if names and is_suppressed_by(match_time, self._is_recent(match_time)):
                new_watches.difference_update(names)
        return set(watches) - new_watches

    def _get_timestamp(self, event: Json) -> int:
        return schema.parse_iso_time(event["time"]) if event["time"] else self._now

    def _is_recent(self, timestamp: int) -> bool:
        return self._now - timestamp <= self._max_age_seconds
