"""Property tests are seeded, and `make test` runs them with Numba's bounds checks on.

Hypothesis marks each `@given` test as `hypothesis`. Any other test with that mark runs with them.
"""

import faulthandler
import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
    # Numba's cache key does not include the bounds check setting.
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent / "__pycache__" / "checked-kernels")

# An example may have to compile a kernel, so none has a time limit.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# pytest-timeout fails a test from a signal handler, which cannot interrupt a kernel, and is
# cancelled once a test has failed. The watchdog covers both cases, a little later: it dumps every
# thread's stack and exits the process, which xdist reports as that test's failure.
WATCHDOG_MARGIN_SECONDS = 30
WATCHDOG_TIMEOUT = pytest.StashKey[float]()
STDERR_DESCRIPTOR = pytest.StashKey[int]()


def pytest_configure(config):
    descriptor = config.stash[STDERR_DESCRIPTOR] = os.dup(2)  # not captured
    config.add_cleanup(lambda: os.close(descriptor))


def start_watchdog(item):
    if timeout := item.stash.get(WATCHDOG_TIMEOUT, None):
        faulthandler.dump_traceback_later(
            timeout, exit=True, file=item.config.stash[STDERR_DESCRIPTOR]
        )


def pytest_timeout_set_timer(item, settings):
    item.stash[WATCHDOG_TIMEOUT] = settings.timeout + WATCHDOG_MARGIN_SECONDS
    start_watchdog(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    start_watchdog(item)  # pytest cancels it when a test fails.
    try:
        return (yield)
    finally:
        faulthandler.cancel_dump_traceback_later()


@pytest.fixture(autouse=True)
def _reset_log_level():
    """Reset the log level, which an in-process command may have changed in an earlier test."""
    logging.getLogger("nid_stream").setLevel(logging.NOTSET)
