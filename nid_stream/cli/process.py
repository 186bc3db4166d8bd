"""Process-wide settings, which the program's entry point applies and library calls do not."""

import atexit
import ctypes
import gc
import os
import sys

_M_ARENA_MAX = -8  # an option of glibc's mallopt


def configure_process() -> None:
    """Configure the garbage collector, OpenBLAS and glibc. Call it before NumPy is imported."""
    # Numba and SciPy create many long-lived objects, which the collector would traverse repeatedly
    # while they load, and again at exit. That costs about 0.8 s per run.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # The thread pools of NumPy's and SciPy's OpenBLAS spin as they load, before
    # `limit_blas_threads` can limit them. That costs 0.2 s of CPU time per command on two cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # With one arena, memory that one thread frees is available to the others.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
