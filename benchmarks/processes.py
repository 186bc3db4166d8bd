"""Measure in a subprocess, to isolate memory usage and start-up time. Linux only."""

import multiprocessing
import os
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.peers import time_call

COMMAND = (sys.executable, "-m", "nid_stream")


def run_isolated(
    function: Callable[..., Any], *arguments: Any, core_count: int = 0
) -> tuple[Any, float]:
    """Call `function` in a new process, and return its result and the peak memory in GB.

    The process is pinned to `core_count` cores, or uses all of them if that is 0.
    """
    original_affinity = os.sched_getaffinity(0)
    # the child inherits this
    os.sched_setaffinity(0, sorted(original_affinity)[: core_count or None])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_call_with_peak_memory, function, *arguments).result()
    finally:
        os.sched_setaffinity(0, original_affinity)


def _call_with_peak_memory(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return function(*arguments), get_peak_memory_gb()


def get_peak_memory_gb() -> float:
    """Return this process's peak resident set size so far, in GB."""
    # Unlike getrusage, this does not start from the parent's peak.
    peak_kilobytes = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return int(peak_kilobytes) * 1024 / 1e9


def time_command(*command: object, **options: Any) -> tuple[float, str]:
    """Return the wall time of a command that must succeed, and its standard error."""
    arguments = list(map(str, command))
    seconds, process = time_call(
        lambda: subprocess.run(arguments, capture_output=True, text=True, **options)
    )
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed: {process.stderr}")
    return seconds, process.stderr
