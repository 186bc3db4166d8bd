"""The entry point of `nid-stream` and of `python -m nid_stream`."""

import sys

from nid_stream.cli import main
from nid_stream.cli.process import configure_process


def run_program() -> int:
    """Apply the process-wide settings, run the command in `sys.argv`, and return its exit status.

    A caller that does not own the process calls `nid_stream.cli.main` instead.
    """
    configure_process()
    return main()


if __name__ == "__main__":
    sys.exit(run_program())
