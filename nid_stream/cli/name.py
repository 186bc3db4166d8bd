"""Set a topic's name, which also keeps its id from being retired."""

import argparse

from nid_stream.cli import topic_names
from nid_stream.cli.terminal import sanitize_line
from nid_stream.errors import NidStreamError

_MAX_NAME_LENGTH = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    topic_names.add_topic_arguments(parser)
    parser.add_argument("name", metavar="NAME", nargs="+", help='the name, or "" to remove it')


def run(arguments: argparse.Namespace) -> None:
    name = " ".join(sanitize_line(" ".join(arguments.name)).split())
    if len(name) > _MAX_NAME_LENGTH:
        raise NidStreamError(f"a name may have at most {_MAX_NAME_LENGTH} characters")
    topic_names.update_topic(arguments.state_directory, arguments.topic, name=name or None)
    print(f"Topic {arguments.topic} " + (f"is named {name}." if name else "has no name."))
