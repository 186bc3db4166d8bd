"""Display an archive in a notebook: an HTML summary without scripts, and Matplotlib plots."""

import collections
import datetime
import math
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nid_stream.archive.queries.selection import Row
from nid_stream.errors import NidStreamError
from nid_stream.snapshot.notebook import (
    render_link,
    render_sparkline,
    render_table,
    render_topic_cell,
    wrap_without_mathjax,
)
from nid_stream.utils.figures import create_figure

if TYPE_CHECKING:
    from nid_stream.archive.reader import Archive

_LINE_COLOR = "#2f63c8"
_MAX_PANEL_COLUMNS = 3
_MAX_HTML_TOPICS, _MAX_HTML_STORIES = 12, 10
_MIN_STEP_ARTICLES = 30
"""A step is plotted if it has this many articles, or a fifth of the size-weighted mean count.

In a step with few articles one topic can have a share near 1, which would dominate the y-axis.
"""


def compute_share_series(
    archive: Archive, topics: list[Row], **options: Any
) -> tuple[list[str], list[list[float]]]:
    """Return the first day of each step with enough articles, and each topic's share series."""
    shares, article_counts = {}, collections.Counter[str]()
    for row in archive.timeline_rows(with_labels=False, **options):
        shares[row["time"], row["topic"]] = row["share"]
        article_counts[row["time"]] += row["articles"]
    sum_of_squares = sum(count**2 for count in article_counts.values())
    weighted_mean_count = sum_of_squares / max(article_counts.total(), 1)
    min_count = min(weighted_mean_count / 5, _MIN_STEP_ARTICLES)
    days = sorted(day for day, count in article_counts.items() if count >= min_count)
    return days, [[shares.get((day, topic["id"]), 0.0) for day in days] for topic in topics]


def plot_timeline(archive: Archive, topics: int | Iterable[int], step: str, **filters: Any) -> Any:
    """Plot one panel per topic, all with the same y-axis limits."""
    selected_topics = _select_topics(archive, topics, filters)
    days, series = compute_share_series(archive, selected_topics, step=step, **filters)
    dates = list(map(datetime.date.fromisoformat, days))
    column_count = min(len(selected_topics), _MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(selected_topics) / column_count)
    figure = create_figure(max(3.4 * column_count, 6), 1.7 * row_count + 0.4)

    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.ticker import PercentFormatter

    for panel_number, (topic, shares) in enumerate(zip(selected_topics, series, strict=True), 1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        axes.plot(dates, shares, color=_LINE_COLOR, linewidth=1.2, marker="." * (len(dates) < 20))
        axes.fill_between(dates, shares, color=_LINE_COLOR, alpha=0.15, linewidth=0)
        axes.set_title(_format_topic_title(topic), loc="left", fontsize=9, parse_math=False)
        axes.set_ylim(0, 1.05 * max(map(max, series)))
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"Share of the news, {days[0]} to {days[-1]}", fontsize=11)
    return figure


def plot_outlets(
    archive: Archive, topics: int | Iterable[int], outlets: int | Iterable[str], **filters: Any
) -> Any:
    """Plot a heat map of each topic's share of each outlet's articles."""
    selected_topics = _select_topics(archive, topics, filters)
    if isinstance(outlets, int):
        outlets = [row["outlet"] for row in archive.outlet_rows(limit=outlets, **filters)]
    outlet_names = [outlets] if isinstance(outlets, str) else list(outlets)
    if not outlet_names:
        raise NidStreamError("no article has an outlet: set outlet_field to the name of its field")
    coverage_rows = archive.coverage_rows(outlet_names, with_labels=False, **filters)
    shares = {(row["outlet"], row["topic"]): row["share"] for row in coverage_rows}
    if missing_outlets := set(outlet_names).difference(name for name, _ in shares):
        raise NidStreamError(f"there are no articles from {min(missing_outlets)} to plot")
    matrix = [
        [shares.get((name, topic["id"]), 0.0) for name in outlet_names] for topic in selected_topics
    ]
    max_share = max(map(max, matrix))

    figure = create_figure(3.6 + 0.65 * len(outlet_names), 1.8 + 0.32 * len(selected_topics))
    axes = figure.add_subplot()
    axes.imshow(matrix, cmap="Blues", vmin=0, aspect="auto")
    for row, values in enumerate(matrix):
        for column, share in enumerate(values):
            text_color = "white" if share > 0.6 * max_share else "black"
            axes.text(
                column, row, f"{share:.0%}", ha="center", va="center", color=text_color, size=8
            )
    label_style = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    outlet_labels = [name[:28] for name in outlet_names]
    topic_labels = list(map(_format_topic_title, selected_topics))
    axes.set_xticks(range(len(outlet_labels)), outlet_labels, parse_math=False, **label_style)
    axes.set_yticks(range(len(topic_labels)), topic_labels, parse_math=False)
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    axes.set_title("Share of each outlet's news", fontsize=11)
    return figure


def _select_topics(
    archive: Archive, topics: int | Iterable[int], filters: dict[str, Any]
) -> list[Row]:
    """Return the rows of the largest `topics` if it is a count, or else of those ids."""
    rows = {row["id"]: row for row in archive.topic_rows(**filters)}
    topic_ids = list(rows)[:topics] if isinstance(topics, int) else list(topics)
    if missing_ids := [topic_id for topic_id in topic_ids if topic_id not in rows]:
        raise NidStreamError(f"topic {missing_ids[0]!r} has no articles to plot")
    if not topic_ids:
        raise NidStreamError("there are no topics to plot")
    return [rows[topic_id] for topic_id in topic_ids]


def _format_topic_title(topic: Row) -> str:
    return textwrap.shorten(f"{topic['id']}: {topic['label']}", 44, placeholder="…")


def render_archive_html(archive: Archive) -> str:
    """Render the largest topics and stories of the whole archive, excluding hidden ones."""
    summary, topics = archive.summary(), archive.topic_rows()
    period = f", from {summary['first']} to {summary['last']}" if summary["first"] else ""
    fragments = [f"<p><b>Archive</b> of {summary['articles']:,} articles{period}</p>"]
    if top_topics := topics[:_MAX_HTML_TOPICS]:
        _, series = compute_share_series(archive, top_topics, step="auto")
        topic_rows = [
            (
                str(topic["id"]),
                render_topic_cell(topic["label"], topic["words"]),
                f"{topic['share']:.1%}",
                render_sparkline(shares),
            )
            for topic, shares in zip(top_topics, series, strict=True)
        ]
        fragments.append(f"<p><b>The largest topics</b>, of {len(topics)}</p>")
        fragments.append(render_table(("id", "topic", "share", "over time"), topic_rows))
    else:
        fragments.append("<p>There are too few articles for any topic.</p>")
    largest_stories = archive.story_rows(limit=_MAX_HTML_STORIES)
    if stories := [story for story in largest_stories if story["articles"] > 1]:
        story_rows = [
            (
                str(story["id"]),
                render_link(story["headline"], story["link"]),
                f"{story['articles']:,}",
                str(story["outlets"] or ""),
                f'<span style="white-space:nowrap">{(story["first"] or "")[:10]}</span>',
            )
            for story in stories
        ]
        fragments.append("<p><b>The largest stories</b></p>")
        fragments.append(render_table(("id", "story", "articles", "outlets", "began"), story_rows))
    return wrap_without_mathjax(fragments)
