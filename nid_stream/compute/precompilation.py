"""Use a second core for an installation's first run, which is mostly spent compiling.

Numba compiles one kernel at a time per process. A run needs the text kernels before the topic and
story kernels, so a child process compiles the latter into the cache.
"""

import contextlib
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from nid_stream.compute.threads import get_thread_count

logger = logging.getLogger("nid_stream")

_PACKAGES_NEEDED_FIRST = ("nid_stream.text.",)
_CHILD_TIMEOUT_SECONDS = 120  # After this, the parent compiles the remaining kernels.


class _CompilerProcess:
    """A child process that starts on the first cache miss of a text kernel."""

    def __init__(self, module: str) -> None:
        self._main_module = module
        self._process: subprocess.Popen[bytes] | None = None

    def handle_cache_miss(self, module: str) -> None:
        if not module.startswith(_PACKAGES_NEEDED_FIRST):
            if self._process and self._process.poll() is None:
                logger.info("compiled the text kernels; waiting for the topic and story kernels")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_CHILD_TIMEOUT_SECONDS)
            self.kill()
        elif not self._process and get_thread_count() > 1:
            # The child must import this copy of the package, or it would fill another cache.
            python_path = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
            with contextlib.suppress(OSError):
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", self._main_module],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": python_path},
                )

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


_compiler_processes: list[_CompilerProcess] = []


@contextlib.contextmanager
def precompile_in_subprocess(module: str) -> Iterator[None]:
    """Run `module` in a child process if a text kernel is not cached within the block."""
    _compiler_processes.append(_CompilerProcess(module))
    try:
        yield
    finally:
        _compiler_processes.pop().kill()


def handle_cache_miss(module: str) -> None:
    """Start or wait for the child process, if any, after a cache miss in `module`."""
    for child in _compiler_processes:
        child.handle_cache_miss(module)
