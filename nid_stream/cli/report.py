"""Write the stories and topics of a period as one HTML file that needs no server."""

import argparse
from pathlib import Path

from nid_stream.archive.reader import Archive
from nid_stream.cli import queries
from nid_stream.cli.topics import read_latest_snapshot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    queries.add_period_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        default="report.html",
        help="the output file (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    from nid_stream.web.page import render_report_page
    from nid_stream.web.views.report import build_report_views
    from nid_stream.web.views.scope import Scope

    snapshot = read_latest_snapshot(arguments.state_directory)
    with Archive(arguments.state_directory).at_one_moment() as archive:
        views = build_report_views(Scope(archive, snapshot, arguments.since, arguments.until))
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_bytes(render_report_page(views).encode())
    print(arguments.output)
