"""Only the program's entry point changes process-wide settings."""

import gc
import os
import sys
from unittest import mock

import pytest

from nid_stream.__main__ import run_program
from tests.commands import run_command


@pytest.fixture(autouse=True)
def _unset_blas_variable():
    with mock.patch.dict(os.environ):
        os.environ.pop("OPENBLAS_NUM_THREADS", None)
        yield


def test_main_does_not_change_process_settings():
    def get_settings():
        return gc.get_threshold(), sys.getswitchinterval(), os.environ.copy()

    expected = get_settings()
    assert run_command("--version").status == 0
    assert get_settings() == expected


@pytest.mark.parametrize(
    ("variables", "expected"), [({}, "1"), ({"OPENBLAS_NUM_THREADS": "3"}, "3")]
)
def test_the_entry_point_limits_openblas_by_default(monkeypatch, variables, expected):
    os.environ.update(variables)
    monkeypatch.setattr("ctypes.CDLL", lambda _: None)  # mallopt cannot be undone.
    monkeypatch.setattr("nid_stream.__main__.main", lambda: os.environ["OPENBLAS_NUM_THREADS"])
    assert run_program() == expected
