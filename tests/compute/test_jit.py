"""The kernel cache across upgrades and on read-only file systems."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from nid_stream.compute.jit import kernel

SOURCE_FILES = {
    "constants.py": "STEP = 1\n",
    "helpers.py": "from nid_stream.compute.jit import inlined\n"
    "@inlined\ndef scale(x):\n    return 10 * x\n",
    "top.py": "from nid_stream.compute.jit import kernel\n"
    "from shop import helpers\nfrom shop.constants import STEP\n"
    "@kernel\ndef price(x):\n    return helpers.scale(x) + STEP\n",
}
PROGRAM = "from shop.top import price; print(price(2), len(price.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    (tmp_path / "shop").mkdir()
    for name, source in SOURCE_FILES.items():
        (tmp_path / "shop" / name).write_text(source)
    return tmp_path / "shop"


def run_kernel_program(package, prelude="", **variables):
    """Run `PROGRAM` in a subprocess, and return its result and cache hit count."""
    path = os.pathsep.join([str(package.parent), str(Path(__file__).parents[2])])
    environment = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": ""} | variables
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", prelude + PROGRAM], env=environment, timeout=300
    )
    return tuple(map(int, output.split()))


def test_a_kernel_is_recompiled_only_when_a_dependency_changes(package):
    assert run_kernel_program(package) == (21, 0)
    (package / "constants.py").write_text("STEP = 1\nUNUSED = 5\n")
    assert run_kernel_program(package) == (21, 1)
    (package / "constants.py").write_text("STEP = 2\n")
    assert run_kernel_program(package) == (22, 0)
    (package / "helpers.py").write_text(SOURCE_FILES["helpers.py"].replace("10", "100"))
    assert run_kernel_program(package) == (202, 0)


def test_a_cache_that_names_a_class_of_an_earlier_release_is_replaced(package):
    assert run_kernel_program(package) == (21, 0)
    [index] = package.glob("__pycache__/*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + b"cshop.constants\nRenamed\n.")
    assert run_kernel_program(package) == (21, 0)
    assert run_kernel_program(package) == (21, 1)


def test_kernels_run_where_no_cache_can_be_written(package):
    blocking_file = package / "__pycache__"
    blocking_file.touch()  # Even root cannot create a directory inside a file.
    variables = {"HOME": str(blocking_file), "XDG_CACHE_HOME": str(blocking_file)}
    assert run_kernel_program(package, **variables) == (21, 0)


def test_kernels_compiled_into_a_read_only_image_are_used(package):
    cache_directory = str(package.parent / "kernels")
    assert run_kernel_program(package, NUMBA_CACHE_DIR=cache_directory) == (21, 0)
    # Root ignores permissions, so make Numba's writability check fail instead.
    read_only_prelude = "import tempfile; tempfile.TemporaryFile = lambda **_: open(''); "
    result = run_kernel_program(package, read_only_prelude, NUMBA_CACHE_DIR=cache_directory)
    assert result == (21, 1)


@kernel
def get_element(array, index):
    return array[index]


@pytest.mark.hypothesis
@pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="bounds checks are off")
def test_property_tests_detect_an_index_out_of_range():
    with pytest.raises(IndexError):
        get_element(np.zeros(4)[:2], 3)
