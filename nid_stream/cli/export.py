"""Write the topics and the archive as CSV or Parquet tables, or as pyLDAvis's arrays.

Each table is one file. The filters choose among articles, stories and events. All but --query and
--story apply to the timeline too.
"""

import argparse
from pathlib import Path

from nid_stream.cli import options, queries
from nid_stream.config.commands import ExportSettings

TABLES = (
    *("topics", "words", "headlines", "history", "events"),
    *("timeline", "stories", "story_events", "articles"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUTPUT_DIR",
        type=Path,
        default="topics-export",
        help="the output directory (default: %(default)s)",
    )
    parser.add_argument(
        "--format",
        choices=("csv", "parquet", "pyldavis"),
        default="csv",
        help="what to write (default: %(default)s)",
    )
    parser.add_argument(
        "--table",
        action="append",
        choices=TABLES,
        metavar="NAME",
        help=f"only this table, which may be repeated: {', '.join(TABLES)}",
    )
    options.add_settings(parser, ExportSettings.get_declarations())
    parser.add_argument("--query", nargs=1, default=[], metavar="WORDS", help=queries.QUERY_HELP)
    queries.add_filter_options(parser)


def run(arguments: argparse.Namespace) -> None:
    # Report an invalid state directory before the slow imports.
    queries.open_archive(arguments.state_directory, [arguments.outlet])
    from nid_stream.state.export import export_state

    n_words = options.load_settings(ExportSettings, arguments).words
    table_names, filters = arguments.table or TABLES, queries.get_filters(arguments)
    paths = export_state(
        arguments.state_directory, arguments.output, arguments.format, n_words, table_names, filters
    )
    for path in paths:
        print(path)
