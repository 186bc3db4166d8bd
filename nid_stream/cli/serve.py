"""Serve the dashboard and the HTTP API of a state directory.

The server is read-only, so it can serve a directory that a run is writing.
"""

import argparse
import contextlib
import logging
import signal
import time
from pathlib import Path

from nid_stream.cli import options
from nid_stream.config.commands import ServerSettings
from nid_stream.errors import NidStreamError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    options.add_settings(parser, ServerSettings.get_declarations())
    options.add_config_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from nid_stream.web import server

    if not arguments.state_directory.is_dir():
        raise NidStreamError(
            f"{arguments.state_directory} is not a directory: pass the --state of a run"
        )
    settings = options.load_settings(ServerSettings, arguments, options.read_config_file(arguments))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    running_server = server.start_server(
        arguments.state_directory, settings.host, settings.port, settings.token
    )
    with contextlib.suppress(KeyboardInterrupt):
        logger.info(
            "serving %s at %s (Ctrl-C stops it)", arguments.state_directory, running_server.url
        )
        while True:
            time.sleep(3600)
    running_server.stop()
