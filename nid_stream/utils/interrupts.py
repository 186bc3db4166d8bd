"""Defer `KeyboardInterrupt` until an in-place update is complete.

Python raises `KeyboardInterrupt`, and any other exception from a signal handler, only in the main
thread. A function that mutates several objects therefore runs on a worker thread, while the main
thread waits for it.
"""

import contextvars
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any


def run_uninterrupted[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Return `function(*arguments)`, deferring any interrupt until it has returned.

    `function` should be short, and must not call user code.
    """
    if threading.current_thread() is not threading.main_thread() or sys.is_finalizing():
        return function(*arguments)
    job_queue, context = _get_job_queue(os.getpid()), contextvars.copy_context()
    completions: queue.SimpleQueue[None] = queue.SimpleQueue()
    results: list[Any] = []
    errors: list[BaseException] = []

    def run_job() -> None:
        try:
            if not results:
                results.append(context.run(function, *arguments))
        except BaseException as error:
            errors.append(error)
            results.append(None)
        completions.put(None)

    while not results:
        try:
            # Repeated after an interrupt, which may have arrived before the job was queued.
            job_queue.put(run_job)
            completions.get()
        except BaseException as interrupt:
            errors.insert(0, interrupt)
    if errors:
        raise errors[0]
    return results[0]


@functools.cache
def _get_job_queue(process_id: int) -> queue.SimpleQueue[Callable[[], None]]:
    """Start the worker thread, and return its queue. Cached per process: a fork has no threads."""
    job_queue: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def run_jobs() -> None:
        while True:
            job_queue.get()()

    threading.Thread(target=run_jobs, name="nid-stream-step", daemon=True).start()
    return job_queue
