"""Filter options and table output for the commands that query the archive."""

import argparse
import difflib
import logging
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nid_stream.archive.queries.selection import Row
from nid_stream.archive.reader import Archive
from nid_stream.cli.terminal import format_json_line, sanitize_line
from nid_stream.cli.topics import read_latest_snapshot

logger = logging.getLogger(__name__)

QUERY_HELP = "words that must all occur"

_MIN_ID_WIDTH = 9
_FILTER_NAMES = ("since", "until", "topic", "story", "outlet", "hidden", "limit")


def add_period_options(parser: argparse.ArgumentParser) -> None:
    """Add `--since` and `--until`."""
    date_help = "day, month or year in UTC, as in 2024-03-15, 2024-03 or 2024"
    parser.add_argument("--since", metavar="DATE", help=f"the first {date_help}")
    parser.add_argument("--until", metavar="DATE", help="the last, which is included")


def add_output_options(parser: argparse.ArgumentParser, default_limit: int) -> None:
    """Add `--limit`, `--all` and `--json`."""
    limit_help = "the maximum number of rows, or 0 for all (default: %(default)s)"
    parser.add_argument("--limit", metavar="N", type=int, default=default_limit, help=limit_help)
    parser.add_argument("--all", dest="hidden", action="store_true", help="include hidden topics")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def add_query_arguments(parser: argparse.ArgumentParser, default_limit: int) -> None:
    """Add the state directory, the query, the filters and the output options."""
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument("query", metavar="QUERY", nargs="*", help=QUERY_HELP)
    add_filter_options(parser)
    add_output_options(parser, default_limit)


def add_filter_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that choose a period, topic, story and outlet."""
    add_period_options(parser)
    parser.add_argument("--topic", metavar="ID", type=int, help="only this topic")
    parser.add_argument("--story", metavar="ID", type=int, help="only this story")
    parser.add_argument("--outlet", metavar="NAME", help="only this outlet")


def open_archive(state_directory: Path, outlets: Iterable[str | None]) -> Archive:
    """Return the archive of `state_directory`. Log a warning for each unknown outlet."""
    read_latest_snapshot(state_directory)
    archive = Archive(state_directory)
    for outlet in filter(None, outlets):
        has_shares = archive.summary(outlet=outlet)["first"]
        if not (has_shares or archive.article_rows(outlet=outlet, hidden=True, limit=1)):
            hint = _format_outlet_hint(archive, outlet)
            logger.warning("%s", sanitize_line(f"no outlet is called {outlet}{hint}"))
    return archive


def _format_outlet_hint(archive: Archive, outlet: str) -> str:
    """Return a message suffix that suggests outlets similar to `outlet`, or "" if none is."""
    outlet_by_key = {row["outlet"].casefold(): row["outlet"] for row in archive.outlet_rows()}
    matching_keys = [key for key in outlet_by_key if outlet.casefold() in key][:3]
    matching_keys = matching_keys or difflib.get_close_matches(outlet.casefold(), outlet_by_key)
    suggestions = " or ".join(outlet_by_key[key] for key in matching_keys)
    return f": did you mean {suggestions}?" if matching_keys else ""


def get_filters(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the filters and the limit, as keyword arguments for `Archive` queries."""
    filter_values = {
        name: value for name, value in vars(arguments).items() if name in _FILTER_NAMES
    }
    return {"query": " ".join(arguments.query), **filter_values}


def print_rows(
    rows: Iterable[Row], as_json: bool, heading: str, format_row: Callable[[Row], str]
) -> None:
    """Print `rows` as JSON Lines, or as a table truncated to the terminal width."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    row_count = 0
    for row_count, row in enumerate(rows, 1):
        if as_json:
            sys.stdout.write(format_json_line(row))
            continue
        if row_count == 1:
            print(sanitize_line(heading))
        text = sanitize_line(format_row(row)).rstrip()
        print(text if len(text) <= width else text[: width - 1] + "…")
    if not row_count and not as_json:
        print("Nothing in the archive matches.")


def compute_id_width(story_ids: Iterable[int | None]) -> int:
    """Return the column width that fits `story_ids`, which are longer after a restore."""
    return max([_MIN_ID_WIDTH, *(len(format_cell(story_id)) for story_id in story_ids)])


def format_cell(value: Any) -> str:
    """Return `value` as a string, or "-" for None."""
    return "-" if value is None else str(value)


def format_minute(time: str | None) -> str:
    """Format an ISO 8601 timestamp as "YYYY-MM-DD HH:MM", or None as "-"."""
    return format_cell(time)[:16].replace("T", " ")
