"""Pause Python's garbage collector during steps that allocate many objects and no cycles."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector, whose scans of new objects cost more than creating them.

    Use only where KeyboardInterrupt cannot be raised, or the collector could stay disabled.
    """
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
