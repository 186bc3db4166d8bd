"""Hide a topic from lists and the dashboard. It is still learned, and stays in the JSON."""

import argparse

from nid_stream.cli import topic_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    topic_names.add_topic_arguments(parser)
    parser.add_argument("--undo", action="store_true", help="show the topic again")


def run(arguments: argparse.Namespace) -> None:
    topic_names.update_topic(arguments.state_directory, arguments.topic, hidden=not arguments.undo)
    print(f"Topic {arguments.topic} is {'shown' if arguments.undo else 'hidden'}.")
