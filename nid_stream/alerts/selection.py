"""Select the events to send as alerts, and order them by priority."""

import collections
import functools
from collections.abc import Mapping

from nid_stream.alerts.matching import get_story_row
from nid_stream.alerts.messages import Alert
from nid_stream.archive.publications import Json
from nid_stream.archive.reader import Archive
from nid_stream.archive.schema import parse_iso_time
from nid_stream.state import topic_names


class AlertSelector:
    """Uses each story's current row, since its size and topic may have changed since the event."""

    def __init__(self, archive: Archive) -> None:
        self._hidden_topic_ids = topic_names.get_hidden_ids(topic_names.read_names(archive.folder))
        self._get_story = functools.cache(functools.partial(get_story_row, archive))

    def select_events[Key](
        self, events: Mapping[Key, Json], max_age_seconds: float
    ) -> dict[Key, Json]:
        """Drop hidden topics, repeats, and events older than `max_age_seconds` when published.

        The largest breaking stories come first, and then the watches with the fewest matches, so
        that a broad watch does not displace other alerts from a digest.
        """
        selected_events = {
            key: event
            for key, event in events.items()
            if _compute_age_seconds(event) <= max_age_seconds
            and not event.get("repeat")
            and not self._is_hidden(event)
        }
        match_counts = collections.Counter(event.get("watch") for event in selected_events.values())

        def get_sort_key(key: Key) -> tuple[int, str]:
            event = selected_events[key]
            if watch := event.get("watch"):
                return match_counts[watch], watch
            return -self.build_alert(event).article_count, ""

        return {key: selected_events[key] for key in sorted(selected_events, key=get_sort_key)}

    def _is_hidden(self, event: Json) -> bool:
        return bool(self._hidden_topic_ids) and (
            event["topic"] in self._hidden_topic_ids
            or self._get_story(event["story"]).get("topic") in self._hidden_topic_ids
        )

    def build_alert(self, event: Json) -> Alert:
        """Combine `event` with its story's size and outlets, the matched article's first."""
        story = self._get_story(event["story"])
        outlets = [event.get("outlet"), *(row["outlet"] for row in story.get("by_outlet", ()))]
        outlet_names = list(dict.fromkeys(filter(None, outlets)))
        article_count, outlet_count = ((story or event)[field] for field in ("articles", "outlets"))
        return Alert(event, article_count, max(outlet_count, len(outlet_names)), outlet_names)


def _compute_age_seconds(event: Json) -> int:
    """Return the event's age at publication, or 0 if it is undated."""
    return parse_iso_time(event["published"]) - parse_iso_time(event["time"] or event["published"])
