"""The `nid-stream` command.

A command is a module of this package with `add_arguments(parser)` and `run(arguments)`. The first
line of its docstring is its help text. It defers slow imports, such as NumPy, until `run`.
"""

import argparse
import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from nid_stream.cli import logs
from nid_stream.cli.terminal import sanitize_line
from nid_stream.errors import NidStreamError
from nid_stream.utils.redaction import redact_urls

COMMANDS: list[str] = [
    "demo",
    "run",
    "backfill",
    "topics",
    "stories",
    "articles",
    "events",
    "compare",
    "infer",
    "evaluate",
    "name",
    "hide",
    "watch",
    "serve",
    "report",
    "export",
    "backup",
]

_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141

logger = logging.getLogger(__name__)


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # Any part of an address may be a secret if it was meant for --notify.
        redacted_message = re.sub(r"(?<=://)[^\s']+", "***", message)
        self.exit(2, f"error: {sanitize_line(redacted_message)} (see {self.prog} --help)\n")


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"nid-stream {version('nid-stream')}")
        parser.exit()


def _parse_arguments(argv: Sequence[str]) -> tuple[Any, argparse.Namespace]:
    parser = _ArgumentParser(
        prog="nid-stream", description="Keep the topics of a news feed current, in one pass."
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [argv[0]] if argv[0] in COMMANDS else COMMANDS:
        module = importlib.import_module(f"nid_stream.cli.{name}")
        description = module.__doc__ or ""
        command_parser = subparsers.add_parser(
            name, help=description.partition("\n")[0], description=description, allow_abbrev=False
        )
        module.add_arguments(command_parser)
        if name == argv[0]:
            return module, command_parser.parse_intermixed_args(argv[1:])
    parser.parse_args(argv)
    parser.error("the command must come first")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    logs.configure_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        module, arguments = _parse_arguments((sys.argv[1:] if argv is None else argv) or ["--help"])
        exit_status: int | None = module.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output again at exit, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except (NidStreamError, OSError) as error:
        has_filename = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}" if has_filename else error  # type: ignore[union-attr]
        logger.error("%s", redact_urls(str(cause)))
        return 1
    return exit_status or 0
