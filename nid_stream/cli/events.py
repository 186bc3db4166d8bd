"""List what has happened to topics and stories, oldest first.

--limit selects the most recent events.
"""

import argparse

from nid_stream.cli import queries
from nid_stream.cli.queries import Row

EVENT_KINDS = ("breaking", "ended", "merged", "matched", "born", "split", "retired", "surging")

_RELATIONS = {"split": "from", "merged": "into", "born": "follows", "retired": "goes on as"}
_ROW_FORMAT = "{:16}  {:8}  {:{subject_width}}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    queries.add_query_arguments(parser, default_limit=50)
    parser.add_argument(
        "--kind",
        action="append",
        choices=EVENT_KINDS,
        metavar="KIND",
        help=f"only this kind, which may be repeated: {', '.join(EVENT_KINDS)}",
    )


def _format_event(event: Row, subject_width: int) -> str:
    subject = "story" if "story" in event else "topic"
    text = event.get("headline") or event["label"]
    if event.get("rising"):
        text += f" (rising: {', '.join(event['rising'][:5])})"
    if "watch" in event:
        text = f"[{event['watch']}] {text}"
    if event.get("other") is not None:
        text += f" ({_RELATIONS[event['kind']]} {event['other']})"
    time = queries.format_minute(event["time"] or event["published"])
    subject_cell = f"{subject} {queries.format_cell(event[subject])}"
    return _ROW_FORMAT.format(time, event["kind"], subject_cell, text, subject_width=subject_width)


def run(arguments: argparse.Namespace) -> None:
    archive = queries.open_archive(arguments.state_directory, [arguments.outlet])
    rows = archive.event_rows(kind=arguments.kind, **queries.get_filters(arguments))
    subject_width = len("story ") + queries.compute_id_width(row.get("story") for row in rows)
    heading = _ROW_FORMAT.format("time", "kind", "of", "about", subject_width=subject_width)
    queries.print_rows(rows, arguments.json, heading, lambda row: _format_event(row, subject_width))
