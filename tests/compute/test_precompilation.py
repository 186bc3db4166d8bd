"""A child process compiles the kernels that a first run needs later."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

KERNEL = "from nid_stream.compute.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
PROGRAM = """
import early, late
from nid_stream.compute import precompilation
precompilation._PACKAGES_NEEDED_FIRST = ("early",)
with precompilation.precompile_in_subprocess("child"):
    print(early.double(1), late.double(2), len(late.double.stats.cache_hits))
"""
CHILD = "open('started', 'a').write('x')\nimport late\nlate.double(2)\n"


def run_program(directory, child_source=CHILD, thread_count=2):
    (directory / "child.py").write_text(child_source)
    for name in ("early.py", "late.py"):
        if not (directory / name).exists():
            (directory / name).write_text(KERNEL)
    variables = {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "NUMBA_CACHE_DIR": str(directory / "cache"),
        "NUMBA_NUM_THREADS": str(thread_count),
    }
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.check_output(
        command, cwd=directory, env=os.environ | variables, text=True, timeout=300
    )


def test_the_child_compiles_later_kernels_and_starts_only_once(tmp_path):
    assert run_program(tmp_path) == run_program(tmp_path) == "2 4 1\n"
    assert (tmp_path / "started").read_text() == "x"


@pytest.mark.parametrize(("child_source", "thread_count"), [("raise SystemExit(1)", 2), (CHILD, 1)])
def test_the_parent_compiles_if_the_child_fails_or_has_no_core(
    tmp_path, child_source, thread_count
):
    assert run_program(tmp_path, child_source, thread_count) == "2 4 0\n"
