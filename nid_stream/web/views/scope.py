"""The parameters of a view request, and cached values that its views share."""

import dataclasses
import datetime
import functools
from typing import Any

from nid_stream.archive.queries.coverage import format_day
from nid_stream.archive.queries.period import Period
from nid_stream.archive.reader import Archive
from nid_stream.topics.plan import estimate_documents_needed

Json = dict[str, Any]

_MAX_TOPIC_EVENTS = 500


def add_days(day: str, days: int) -> str:
    """Return the ISO date `days` days after `day`, an ISO date or timestamp."""
    return (datetime.date.fromisoformat(day[:10]) + datetime.timedelta(days)).isoformat()


def count_days(first_day: str, last_day: str) -> int:
    """Return the number of days from `first_day` to `last_day`, inclusive."""
    return (datetime.date.fromisoformat(last_day) - datetime.date.fromisoformat(first_day)).days + 1


@dataclasses.dataclass
class Scope:
    """The archive, the latest snapshot, and the parameters of the URL fragment."""

    archive: Archive
    snapshot: Json
    since: str | None = None
    until: str | None = None
    outlet: str | None = None
    id: int | None = None
    q: str | None = None
    topic: int | None = None
    compare: tuple[str, ...] = ()
    after: str | None = None
    page: int = 1

    @property
    def has_period(self) -> bool:
        """Whether `since` or `until` is set. Otherwise views show the latest news."""
        return bool(self.since or self.until)

    @property
    def is_latest(self) -> bool:
        """Whether no period or outlet is set, so that the latest snapshot applies."""
        return not (self.has_period or self.outlet)

    @property
    def filters(self) -> Json:
        """The period and outlet, as keyword arguments for archive queries."""
        return {"since": self.since, "until": self.until, "outlet": self.outlet}

    @functools.cached_property
    def current_topics(self) -> dict[int, Json]:
        """The latest snapshot's visible topics, by id."""
        return {topic["id"]: topic for topic in self.snapshot["topics"] if not topic["hidden"]}

    @functools.cached_property
    def bucket_ends(self) -> list[int]:
        """The sorted document counts at the end of the current topics' history buckets."""
        histories = (topic["history"] for topic in self.current_topics.values())
        return sorted({point["documents"] for history in histories for point in history})

    @functools.cached_property
    def topic_events(self) -> list[Json]:
        """The period's most recent topic events, excluding the initial births."""
        events = self.archive.event_rows(
            about="topics", since=self.since, until=self.until, limit=_MAX_TOPIC_EVENTS
        )
        return [event for event in events if not event.get("initial")]

    @functools.cached_property
    def _archive_summary(self) -> Json:
        return self.archive.summary()

    @functools.cached_property
    def news_time(self) -> str | None:
        """The time of the latest article, ignoring articles dated in the future."""
        newest_rows = self.archive.article_rows(limit=1, until=self.snapshot["published"])
        return (newest_rows[0]["time"] if newest_rows else None) or self.snapshot["time"]

    @property
    def today(self) -> str:
        """The date of the latest article. The archive dates undated ones by ingestion time."""
        return (self.news_time or self._archive_summary["last"] or self.snapshot["published"])[:10]

    @functools.cached_property
    def date_range(self) -> tuple[str, str]:
        """The period's first and last day. An open bound defaults to that of the archived news."""
        first_day, last_day = map(format_day, Period.from_bounds(self.since, self.until).day_range)
        if not self.until:
            last_day = max(first_day, self.today)
        if not self.since:
            first_day = min(self._archive_summary["first"] or last_day, last_day)
        return first_day, last_day

    def get_recent_filters(self, day_count: int) -> Json:
        """Return the filters for the period, or else for the last `day_count` days."""
        since = self.since if self.has_period else add_days(self.today, 1 - day_count)
        return self.filters | {"since": since}

    @functools.cached_property
    def _labels(self) -> dict[int, str]:
        rows = self.archive.topic_rows(since=self.since, until=self.until)
        period_labels = {row["id"]: row["label"] for row in rows}
        current_labels = {
            topic_id: topic["label"] for topic_id, topic in self.current_topics.items()
        }
        return current_labels | period_labels if self.until else period_labels | current_labels

    def get_topic_reference(self, topic_id: int | None) -> Json | None:
        """Return the topic's id and label in the period, or None if hidden or unknown."""
        if topic_id not in self._labels:
            return None
        return {"id": topic_id, "label": self._labels[topic_id]}

    def build_overview(self) -> Json:
        """Return the summary of the feed and the period that every view includes."""
        snapshot, learned_count = self.snapshot, self.snapshot["documents"]["learned"]
        return {
            "published": snapshot["published"],
            "time": self.news_time,
            "documents": snapshot["documents"],
            "needed": 0 if snapshot["topics"] else estimate_documents_needed(learned_count),
            "topics": len(self.current_topics),
            "hidden": len(snapshot["topics"]) - len(self.current_topics),
            "articles": self._archive_summary["articles"],
            "first": self._archive_summary["first"],
            "today": self.today,
            "period": self.date_range if self.has_period else None,
        }
