"""List the largest stories of a period.

With QUERY, only those whose headline, label or articles have its words.
"""

import argparse

from nid_stream.cli import queries
from nid_stream.cli.queries import Row, format_cell

_ROW_FORMAT = "{:>{id_width}}  {:>8}  {:>7}  {:10}  {:10}  {:>5}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    queries.add_query_arguments(parser, default_limit=20)


def _format_story(story: Row, id_width: int) -> str:
    days = (format_cell(story[key])[:10] for key in ("first", "last"))
    counts = story["id"], f"{story['articles']:,}", story["outlets"]
    topic = format_cell(story["topic"])
    return _ROW_FORMAT.format(*counts, *days, topic, story["headline"], id_width=id_width)


def print_stories(stories: list[Row], as_json: bool = False) -> None:
    """Print story rows from the archive, as a table or as JSON Lines."""
    id_width = queries.compute_id_width(story["id"] for story in stories)
    heading = _ROW_FORMAT.format(
        "story", "articles", "outlets", "first", "last", "topic", "headline", id_width=id_width
    )
    queries.print_rows(stories, as_json, heading, lambda story: _format_story(story, id_width))


def run(arguments: argparse.Namespace) -> None:
    archive = queries.open_archive(arguments.state_directory, [arguments.outlet])
    print_stories(archive.story_rows(**queries.get_filters(arguments)), arguments.json)
