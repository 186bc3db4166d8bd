"""Render a snapshot for notebooks, as an HTML table without scripts that inherits the theme."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

_MAX_EXPANDED_ROWS = 20
_MAX_WORDS = 10
_CELL_STYLE = 'style="text-align:left;vertical-align:top"'
_HEADLINE_STYLE = 'style="margin-bottom:0.4em"'
_TABLE_STYLE = 'style="table-layout:auto"'
_MUTED_STYLE = 'style="opacity:0.7"'


def render_sparkline(shares: list[float]) -> str:
    """Return an SVG line chart of `shares`, or "" for fewer than two values."""
    if len(shares) < 2:
        return ""
    max_share, step = max(shares) or 1, 96 / (len(shares) - 1)
    points = " ".join(
        f"{i * step:.1f},{25 - 24 * share / max_share:.1f}" for i, share in enumerate(shares)
    )
    return (
        '<svg width="96" height="26" style="min-width:96px" role="img" aria-label="history">'
        f'<polyline points="{points}" fill="none" stroke="#4a7de8" stroke-width="1.5"/></svg>'
    )


def render_link(title: str | None, link: str | None) -> str:
    """Return the escaped `title`, as a hyperlink if `link` is an HTTP or HTTPS URL."""
    text = html.escape(title or "")
    if not link or not link.lower().startswith(("http://", "https://")):
        return text
    return f'<a href="{html.escape(link)}" target="_blank" rel="noopener noreferrer">{text}</a>'


def render_topic_cell(label: str, words: list[str]) -> str:
    """Return HTML with a topic's `label` above its most probable `words`."""
    word_list = html.escape(", ".join(words[:_MAX_WORDS]))
    return f"<b>{html.escape(label)}</b><br><span {_MUTED_STYLE}>{word_list}</span>"


def render_table(column_names: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return an HTML table. `column_names` and the cells of `rows` must already be escaped."""
    head = "".join(f"<th {_CELL_STYLE}>{name}</th>" for name in column_names)
    lines = ("".join(f'<td dir="auto" {_CELL_STYLE}>{cell}</td>' for cell in row) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table {_TABLE_STYLE}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def wrap_without_mathjax(fragments: Iterable[str]) -> str:
    """Join `fragments` in an element in which Jupyter does not typeset `$...$` as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(fragments)}</div>'


def _render_topic_row(topic: dict[str, Any]) -> tuple[str, ...]:
    headlines = [render_link(item["title"], item["link"]) for item in topic["headlines"][:2]]
    return (
        str(topic["id"]),
        render_topic_cell(topic["label"], [word["word"] for word in topic["words"]]),
        f"{topic['share']:.1%}",
        f"{topic['recent_share']:.1%}",
        render_sparkline([point["share"] for point in topic["history"]]),
        "".join(f"<div {_HEADLINE_STYLE}>{headline}</div>" for headline in headlines),
    )


def _render_topic_table(topics: list[dict[str, Any]]) -> str:
    has_headlines = any(topic["headlines"] for topic in topics)
    column_names = ("id", "topic", "share", "now", "trend", "headlines" if has_headlines else "")
    return render_table(column_names, map(_render_topic_row, topics))


def render_snapshot(content: dict[str, Any]) -> str:
    """Return HTML for the visible topics in `content`, a snapshot's JSON, largest first."""
    topics = sorted((t for t in content["topics"] if not t["hidden"]), key=lambda t: -t["share"])
    fragments = [
        f"<p><b>Snapshot {content['version']}</b>: {len(topics)} topic{'s' * (len(topics) != 1)} "
        f"from {content['documents']['learned']:,} documents, "
        f"{html.escape(content['prior']['family'])} prior</p>"
    ]
    if topics:
        fragments.append(_render_topic_table(topics[:_MAX_EXPANDED_ROWS]))
    if collapsed := topics[_MAX_EXPANDED_ROWS:]:
        table = _render_topic_table(collapsed)
        fragments.append(f"<details><summary>{len(collapsed)} more</summary>{table}</details>")
    return wrap_without_mathjax(fragments)
