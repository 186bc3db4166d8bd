"""Format the message for one alert, or the digest of several."""

from collections.abc import Sequence
from typing import NamedTuple

from nid_stream.alerts.markup import Markup, sanitize_url
from nid_stream.archive.publications import Json

MAX_DIGEST_ALERTS = 50
"""A digest lists up to this many alerts, and gives a count of the rest."""
_MAX_HEADLINE_LENGTH, _MAX_OUTLET_LENGTH, _MAX_LISTED_OUTLETS = 300, 40, 5


class Alert(NamedTuple):
    """A `breaking` or `matched` event, and the size and outlets of its story."""

    event: Json
    article_count: int
    outlet_count: int
    outlet_names: Sequence[str]


def format_title(events: Sequence[Json], with_headline: bool) -> str:
    """Return the unescaped title. It contains text from a feed only if `with_headline`."""
    if len(events) == 1:
        heading = _format_heading(events[0])
        return f"{heading}: {_format_headline(events[0])}" if with_headline else heading
    breaking_count = sum(event["kind"] == "breaking" for event in events)
    phrases = [
        _format_count(breaking_count, "breaking story", "breaking stories"),
        _format_count(len(events) - breaking_count, "watch match", "watch matches"),
    ]
    return " and ".join(filter(None, phrases))


def format_bodies(
    alerts: Sequence[Alert], total_count: int, markup: Markup, max_bytes: int
) -> list[str]:
    """List the `alerts` that fit in `max_bytes` (at least one), then count the omitted ones.

    The result is one body, unless the first alert alone is too long. Its link is then a second
    body, so that it is never cut. A link that alone exceeds `max_bytes` is replaced by a note.
    """
    is_in_digest = total_count > 1
    entries = [
        _format_entry(alert, _format_link(alert, markup), markup, is_in_digest) for alert in alerts
    ]
    for count in range(len(entries), 0, -1):
        body = _join_entries(entries[:count], total_count, markup)
        if len(body.encode()) <= max_bytes:
            return [body]
    link, link_notice = _format_link(alerts[0], markup), ""
    if link and len(link.encode()) > max_bytes:
        link, link_notice = "", markup.escape_text("The link is too long for this service.")
    entry = _format_entry(alerts[0], link_notice, markup, is_in_digest)
    return list(filter(None, [_join_entries([entry], total_count, markup), link]))


def _join_entries(entries: list[str], total_count: int, markup: Markup) -> str:
    if omitted_count := total_count - len(entries):
        footer = f"And {omitted_count:,} more, which nid-stream events lists."
        entries = [*entries, markup.escape_text(footer)]
    return (2 * markup.line_break).join(entries)


def _format_link(alert: Alert, markup: Markup) -> str:
    url = sanitize_url(alert.event["link"])
    return markup.format_link(url) if url else ""


def _format_entry(alert: Alert, link_line: str, markup: Markup, is_in_digest: bool) -> str:
    event = alert.event
    headline = _format_headline(event)
    if is_in_digest:
        headline = f"{_format_heading(event)}: {headline}"
    lines = [
        markup.escape_text(headline),
        link_line,
        markup.escape_text(_format_story_size(alert)),
    ]
    return markup.line_break.join(filter(None, lines))


def _format_heading(event: Json) -> str:
    return "Breaking" if event["kind"] == "breaking" else f"Watch “{event['watch']}”"


def _format_headline(event: Json) -> str:
    return _truncate_text(event["headline"] or event["label"], _MAX_HEADLINE_LENGTH)


def _format_story_size(alert: Alert) -> str:
    """Return a line such as "12 articles from 7 outlets: A, B, C, D, E and 2 more"."""
    line = _format_count(alert.article_count, "article", "articles")
    outlet_count = alert.outlet_count
    if outlet_count:
        line += f" from {_format_count(outlet_count, 'outlet', 'outlets')}"
    listed_outlets = alert.outlet_names[:_MAX_LISTED_OUTLETS]
    if names := [_truncate_text(name, _MAX_OUTLET_LENGTH) for name in listed_outlets]:
        line += f": {', '.join(names)}"
        line += f" and {outlet_count - len(names):,} more" if outlet_count > len(names) else ""
    return line


def _format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}" if count else ""


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
