"""Compare topics' shares of the news between outlets, or between periods.

With neither --outlet nor --period, it compares the largest outlets.
"""

import argparse
import collections
from pathlib import Path

from nid_stream.archive.queries.period import split_period
from nid_stream.archive.queries.selection import parse_limit
from nid_stream.cli import queries
from nid_stream.cli.queries import Row
from nid_stream.errors import NidStreamError

_DEFAULT_OUTLET_COUNT = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument(
        "--outlet", action="append", default=[], metavar="NAME", help="an outlet; repeat it"
    )
    parser.add_argument(
        "--period",
        action="append",
        default=[],
        metavar="DATES",
        help="a year, month or day, or a range such as 2024-03-01..2024-03-14; repeat it",
    )
    queries.add_period_options(parser)
    queries.add_output_options(parser, default_limit=20)


def run(arguments: argparse.Namespace) -> None:
    outlets, periods = arguments.outlet, arguments.period
    common_filters = {
        "since": arguments.since,
        "until": arguments.until,
        "hidden": arguments.hidden,
    }
    if periods and (arguments.since or arguments.until):
        raise NidStreamError("pass either --period, or --since and --until")
    archive = queries.open_archive(arguments.state_directory, outlets)
    if not archive.summary(**common_filters)["first"]:
        raise NidStreamError("there is nothing to compare: no article of this period has a topic")
    if not outlets and not periods:
        outlets = [
            row["outlet"]
            for row in archive.outlet_rows(limit=_DEFAULT_OUTLET_COUNT, **common_filters)
        ]
        if not outlets:
            raise NidStreamError("these articles name no outlet: compare periods with --period")
    rows_by_group = {
        " ".join(filter(None, [outlet, period])): archive.coverage_rows(
            outlet and [outlet], period and [split_period(period)], **common_filters
        )
        for period in periods or [None]
        for outlet in outlets or [None]
    }
    shares: dict[int, dict[str, float]] = collections.defaultdict(dict)
    labels: dict[int, list[str]] = collections.defaultdict(list)
    for name, rows in rows_by_group.items():
        for row in rows:
            shares[row["topic"]][name] = row["share"]
            labels[row["topic"]].append(row["label"])
    topic_ids = sorted(shares, key=lambda topic_id: -max(shares[topic_id].values()))
    topic_ids = topic_ids[: max(parse_limit(arguments.limit), 0) or None]
    widths = {name: max(len(name), 6) for name in rows_by_group}

    def format_row(row: Row) -> str:
        topic_shares = shares[row["topic"]]
        cells = (f"{topic_shares.get(name, 0):{width}.1%}" for name, width in widths.items())
        period_labels = " / ".join(dict.fromkeys(labels[row["topic"]]))
        return "  ".join([f"{row['topic']:5}", *cells, period_labels])

    output_rows = [{"topic": topic_id} for topic_id in topic_ids]
    if arguments.json:
        output_rows = [
            row for rows in rows_by_group.values() for row in rows if row["topic"] in topic_ids
        ]
    heading = "  ".join(["topic", *(name.rjust(width) for name, width in widths.items()), "label"])
    queries.print_rows(output_rows, arguments.json, heading, format_row)
