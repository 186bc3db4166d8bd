"""Commands are timed as whole processes, best of five, less the time of bare Python. Compilation
is timed on a copy of the package that cannot hold a cache, as in a read-only installation, by
running the same small job twice.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import nid_stream
from benchmarks import corpora as datasets
from benchmarks.processes import COMMAND, time_command
from benchmarks.tables import format_cell, format_measurement, format_measurement_table

_COMPILATION_MESSAGE = "Compiling"


def run(corpora_directory: Path) -> str:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        _install_without_cache(directory)
        environment = {
            name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"
        }
        environment["XDG_CACHE_HOME"] = str(directory / "cache")
        command = (
            *COMMAND,
            "run",
            datasets.find_corpus_files(corpora_directory, "AG News")[0].resolve(),
            "--state",
        )
        (first_seconds, first_stderr), (second_seconds, second_stderr) = (
            time_command(*command, directory / state_name, cwd=directory, env=environment)
            for state_name in "ab"
        )
        interpreter_seconds = _measure_best_seconds(sys.executable, "-c", "")
        measurements = [
            format_measurement(
                "`--help`", _measure_best_seconds(*COMMAND, "--help") - interpreter_seconds, " s"
            ),
            format_measurement(
                "`topics`",
                _measure_best_seconds(*COMMAND, "topics", directory / "a") - interpreter_seconds,
                " s",
            ),
        ]
    times_label = (
        f"{format_cell(first_seconds)} s the first time, {format_cell(second_seconds)} s the second"
    )
    if _COMPILATION_MESSAGE not in first_stderr or _COMPILATION_MESSAGE in second_stderr:
        raise RuntimeError("expected kernel compilation in the first run and not in the second")
    return format_measurement_table([*measurements, ("`run` on AG News", times_label)])


def _measure_best_seconds(*command: object) -> float:
    return min(time_command(*command)[0] for _ in range(5))


def _install_without_cache(directory: Path) -> None:
    """Copy the package into `directory`, with a regular file at each `__pycache__` path.

    Unlike file permissions, this also prevents root from writing a cache.
    """
    package_directory = directory / "nid_stream"
    ignore_filter = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(nid_stream.__file__).parent, package_directory, ignore=ignore_filter)
    for module in package_directory.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
