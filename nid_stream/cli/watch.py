"""Save a search, so that each new article that it finds raises an event and an alert.

QUERY is a search as `articles` takes it, but of the whole text. Without one, the watches are
listed.
"""

import argparse
from pathlib import Path

from nid_stream.alerts import watches
from nid_stream.cli.terminal import format_json_line, sanitize_line
from nid_stream.errors import NidStreamError, sanitize_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument("name", metavar="NAME", nargs="?", help="the watch's name in alerts")
    parser.add_argument("query", metavar="QUERY", nargs="*", help="words that must all occur")
    parser.add_argument("--remove", action="store_true", help="delete the watch called NAME")
    parser.add_argument("--json", action="store_true", help="list one JSON object a line")


def run(arguments: argparse.Namespace) -> None:
    state_directory = arguments.state_directory.expanduser()
    name, query = arguments.name, " ".join(arguments.query)
    if arguments.remove and (name is None or arguments.query):
        raise NidStreamError("--remove takes a watch's name, and no query")
    if arguments.query:
        is_new = not state_directory.exists()
        watches.add_watch(state_directory, name, query)
        print(sanitize_line(f"The watch {name} will match new articles with: {query}"))
        if is_new:
            hint = f"{state_directory} is a new directory: pass it to `nid-stream run` as --state."
            print(sanitize_line(hint))
        return
    if not state_directory.is_dir():
        raise NidStreamError(f"{state_directory} is not a state directory")
    queries_by_name = watches.read_watches(state_directory)
    if name is not None and name not in queries_by_name:
        hint = "" if arguments.remove else ": to create one, pass its name and then a query"
        raise NidStreamError(
            f"there is no watch called {sanitize_text(name)} in {state_directory}{hint}"
        )
    if arguments.remove:
        watches.remove_watch(state_directory, name)
        print(sanitize_line(f"The watch {name} is removed."))
    elif name is None:
        _print_watches(queries_by_name, arguments.json)
    else:
        _print_watches({name: queries_by_name[name]}, arguments.json)


def _print_watches(queries_by_name: dict[str, str], as_json: bool) -> None:
    width = max(map(len, queries_by_name), default=0)
    for name, query in queries_by_name.items():
        if as_json:
            print(format_json_line({"name": name, "query": query}), end="")
        else:
            print(sanitize_line(f"{name:{width}}  {query}"))
    if not queries_by_name and not as_json:
        print("There are no watches.")
