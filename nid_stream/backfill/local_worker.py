"""The Dask preload script of local workers. It is separate so that it runs before slow imports."""

import signal
from typing import Any


def dask_setup(worker: Any) -> None:
    """Ignore SIGINT, which a terminal sends to every process. The coordinator stops workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
