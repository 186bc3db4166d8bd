"""Learn an archive on many cores or machines, into a new state directory.

`nid-stream run` resumes from that state, and learns no record again.
"""

import argparse
import importlib.util
import logging

from nid_stream.cli import options, topics
from nid_stream.config.commands import BackfillSettings, PathSettings
from nid_stream.config.run import OutputSettings, RunSettings
from nid_stream.daemon.signals import StopSignal
from nid_stream.errors import NidStreamError

logger = logging.getLogger(__name__)

_OPTION_GROUPS = {
    "the run": (
        *PathSettings.get_declarations("state"),
        *RunSettings.get_declarations("skip_unusable", "retry_time"),
    ),
    "the archive": OutputSettings.get_declarations("keep_articles"),
    **{title: options.RUN_OPTION_GROUPS[title] for title in ("the model", "reading", "logs")},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE... --state DIR [--workers N | --scheduler ADDRESS] [options]"
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a file, a directory, a glob, an fsspec address or kafka://HOST:PORT/TOPIC",
    )
    options.add_config_option(parser)
    options.add_settings(parser, BackfillSettings.get_declarations(), "the cluster")
    for title, settings in _OPTION_GROUPS.items():
        options.add_settings(parser, settings, title)


def run(arguments: argparse.Namespace) -> int:
    state_directory, addresses, config, connection = options.configure_run(
        arguments, _OPTION_GROUPS
    )
    settings = options.load_settings(BackfillSettings, arguments)
    if settings.workers is not None and settings.scheduler is not None:
        raise NidStreamError("--workers starts a cluster and --scheduler names one: pass only one")
    if not all(map(importlib.util.find_spec, ("distributed", "cryptography"))):
        raise NidStreamError("backfill needs Dask: pip install 'nid-stream[dask]'")
    with StopSignal() as stop_signal:
        from nid_stream.backfill.runner import run_backfill

        try:
            run_backfill(state_directory, addresses, config, settings, connection, stop_signal)
        except KeyboardInterrupt:
            logger.warning("interrupted: no state was written")
            return 128 + (stop_signal.signal_number or 2)
    topics.print_topics(topics.read_latest_snapshot(state_directory))
    return 0
