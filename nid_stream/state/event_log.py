"""Write published events to the log."""

import collections
import logging
from collections.abc import Collection, Iterable

from nid_stream.archive.publications import Json, collect_events

logger = logging.getLogger(__name__)

_MAX_INFO_EVENTS_PER_KIND = 5
"""A backlog produces thousands of events at once. Earlier ones are logged at DEBUG level."""


def log_events(snapshots: Iterable[Json], hidden_topic_ids: Collection[int]) -> None:
    """Log the events of `snapshots`, which are published together, except for hidden topics."""
    events = (event for snapshot in snapshots for event in collect_events(snapshot))
    visible_events = [event for event in events if event["topic"] not in hidden_topic_ids]
    remaining_counts = collections.Counter(event["kind"] for event in visible_events)
    limits = collections.Counter(dict.fromkeys(remaining_counts, _MAX_INFO_EVENTS_PER_KIND))
    if omitted_counts := remaining_counts - limits:
        summary = ", ".join(f"{count:,} {kind}" for kind, count in omitted_counts.items())
        logger.info("earlier events, which `nid-stream events` lists: %s", summary)
    for event in visible_events:
        is_omitted = remaining_counts[event["kind"]] > _MAX_INFO_EVENTS_PER_KIND
        level = logging.DEBUG if is_omitted else logging.INFO
        remaining_counts[event["kind"]] -= 1
        if logger.isEnabledFor(level):
            subject = next(name for name in ("watch", "story", "topic") if name in event)
            text = event.get("headline") or event.get("label")
            values = subject, event[subject], event["kind"], text
            logger.log(level, "%s %s %s: %s", *values, extra={"fields": {"event": event}})
