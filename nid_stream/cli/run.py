"""Learn topics from files, Kafka and feeds, and publish them in a state directory.

If the directory has a checkpoint, the run resumes from it and learns only new records.
"""

import argparse

from nid_stream.cli import options, topics
from nid_stream.daemon.signals import StopSignal
from nid_stream.errors import NidStreamError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE... --state DIR [options]"
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a file, a directory, a glob, -, kafka://HOST:PORT/TOPIC or a feed's address",
    )
    options.add_config_option(parser)
    for title, settings in options.RUN_OPTION_GROUPS.items():
        options.add_settings(parser, settings, title)


def run(arguments: argparse.Namespace) -> int:
    state_directory, addresses, config, connection = options.configure_run(
        arguments, options.RUN_OPTION_GROUPS
    )
    if config.run.follow and config.run.stop_at_end:
        raise NidStreamError("--follow and --stop-at-end are mutually exclusive")
    with StopSignal() as stop_signal:
        from nid_stream.daemon import warm_up
        from nid_stream.daemon.runner import Runner

        with warm_up.precompile_in_subprocess():
            is_complete = Runner(state_directory, addresses, config, connection, stop_signal).run()
    if stop_signal.signal_number is None:
        topics.print_topics(topics.read_latest_snapshot(state_directory))
    return 0 if is_complete else 128 + (stop_signal.signal_number or 0)
