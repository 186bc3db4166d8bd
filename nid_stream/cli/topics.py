"""Show the latest topics of a state directory."""

import argparse
import json
import shutil
import sys
import textwrap
from pathlib import Path
from typing import Any

from nid_stream.cli import options
from nid_stream.cli.terminal import sanitize_line
from nid_stream.config.commands import TopicListSettings
from nid_stream.errors import NidStreamError
from nid_stream.snapshot.paths import LATEST_FILE
from nid_stream.state.reader import StateReader, parse_snapshot

_INDENT = " " * 14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument("--json", action="store_true", help="print the whole snapshot as JSON")
    parser.add_argument("--all", action="store_true", help="show hidden topics too")
    parser.add_argument("--headlines", action="store_true", help="show typical recent headlines")
    options.add_settings(parser, TopicListSettings.get_declarations())


def read_latest_snapshot(state_directory: Path) -> dict[str, Any]:
    """Return the parsed latest snapshot. Raise `NidStreamError` if there is none."""
    content = StateReader(state_directory).read_latest()
    if content is None:
        cause = "has no snapshot yet" if state_directory.is_dir() else "is not a state directory"
        raise NidStreamError(
            f"{state_directory} {cause}: `nid-stream run SOURCE --state DIR` creates one"
        )
    return parse_snapshot(content, state_directory / LATEST_FILE)


def _format_terms(topic: dict[str, Any], max_terms: int) -> str:
    """Join up to `max_terms` terms: the topic's phrases, then the words that are in no phrase."""
    terms = list(topic["phrases"])
    phrase_words = {word for term in terms for word in (term, *term.split())}
    terms += [entry["word"] for entry in topic["words"] if entry["word"] not in phrase_words]
    return ", ".join(terms[:max_terms])


def print_topics(
    snapshot: dict[str, Any],
    max_terms: int = TopicListSettings.words,
    include_hidden: bool = False,
    include_headlines: bool = False,
) -> None:
    """Print a snapshot's topics, largest first."""
    topics = [topic for topic in snapshot["topics"] if include_hidden or not topic["hidden"]]
    learned_text = f"{snapshot['documents']['learned']:,}"
    if not snapshot["topics"]:
        print(f"No topics yet: too few documents ({learned_text}).")
        return
    hidden_count = len(snapshot["topics"]) - len(topics)
    hidden_suffix = f", {hidden_count} hidden" if hidden_count else ""
    count_text = f"{len(topics)} topic{'s' * (len(topics) != 1)}"
    version = snapshot["version"]
    print(f"{count_text} from {learned_text} documents (version {version}{hidden_suffix})\n")
    print("   id  share  words")
    width = max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else sys.maxsize
    for topic in sorted(topics, key=lambda topic: -topic["share"]):
        hidden_prefix = "(hidden) " if topic["hidden"] else ""
        name_prefix = f"{topic['name']}: " if topic["name"] else ""
        description = hidden_prefix + name_prefix + _format_terms(topic, max_terms)
        lines = [(f"{topic['id']:5} {topic['share']:6.1%}  ", description)]
        if include_headlines:
            lines += [(_INDENT + "- ", entry["title"]) for entry in topic["headlines"][:3]]
        for prefix, text in lines:
            wrapper = textwrap.TextWrapper(width, prefix, " " * len(prefix))
            print(wrapper.fill(sanitize_line(text or "")))


def run(arguments: argparse.Namespace) -> None:
    max_terms = options.load_settings(TopicListSettings, arguments).words
    snapshot = read_latest_snapshot(arguments.state_directory)
    if arguments.json:
        print(json.dumps(snapshot))
    else:
        print_topics(snapshot, max_terms, arguments.all, arguments.headlines)
