"""Write a consistent copy of a state directory, whether or not a run is active.

The copy is itself a state directory: to restore it, pass it or a copy of it to `run --state`.
"""

import argparse
import signal
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument(
        "destination", metavar="DESTINATION", type=Path, help="a new or empty directory outside DIR"
    )


def run(arguments: argparse.Namespace) -> None:
    from nid_stream.state.backup import write_backup

    # SIGTERM must unwind the stack, which deletes the partial copy.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        write_backup(arguments.state_directory, arguments.destination)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    print(f"Backed up {arguments.state_directory} to {arguments.destination}.")
