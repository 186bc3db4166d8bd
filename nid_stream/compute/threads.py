"""Run GIL-free kernels in parallel on a thread pool.

Numba's threading layers either busy-wait or abort on concurrent use. Neither suits a daemon that
shares its cores and answers queries while it learns.
"""

import contextlib
import contextvars
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba
import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

_MAX_THREADS = 8
_is_single_threaded = contextvars.ContextVar("is_single_threaded", default=False)
_blas_lock = threading.Lock()
_blas_callers: set[object] = set()
_blas_limit = contextlib.ExitStack()


def get_thread_count() -> int:
    """Return the kernel thread count: NUMBA_NUM_THREADS or the usable cores, at most 8."""
    if _is_single_threaded.get():
        return 1
    core_count: float = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if "NUMBA_NUM_THREADS" not in os.environ:
        core_count = min(core_count, read_cpu_quota())
    return min(math.ceil(core_count), _MAX_THREADS)


def can_use_thread_pool() -> bool:
    """Return whether to use a pool. Python shuts down all pools when the main thread ends."""
    return get_thread_count() > 1 and threading.main_thread().is_alive()


@functools.cache
def read_cpu_quota(root: Path = Path("/")) -> float:
    """Return the cgroup CPU quota of this process in cores, or infinity if it has none."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return math.inf
    quotas = [math.inf]
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        # cgroup v2 lists no controllers, and stores the quota and the period in one file.
        file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        cgroup_path = Path(group.lstrip("/"))
        for level in (cgroup_path, *cgroup_path.parents):
            directory = root / "sys/fs/cgroup" / controllers / level
            with contextlib.suppress(OSError):
                contents = [(directory / name).read_text() for name in file_names]
                quota, period = " ".join(contents).split()
                if quota.isdecimal():  # No limit is written as "max" or -1.
                    quotas.append(int(quota) / int(period))
    return min(quotas)


@contextlib.contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Run the calling thread's kernels on that thread, for when the cores are already busy."""
    token = _is_single_threaded.set(True)
    try:
        yield
    finally:
        _is_single_threaded.reset(token)


@functools.cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of `process_id`. A forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(_MAX_THREADS, "nid-stream-kernel")


def map_ranges[Result](
    function: Callable[[int, int], Result], extent: int | np.ndarray, grain: int = 20_000
) -> list[Result]:
    """Call `function(start, stop)` on consecutive ranges in parallel, and return results in order.

    `extent` is a count of equal-sized items, or their cumulative sizes, as in a CSR `indptr`.
    `grain` is the minimum size per range, so that small jobs stay on the calling thread.
    """
    item_count = extent if isinstance(extent, int) else len(extent) - 1
    total_size = extent if isinstance(extent, int) else extent[-1]
    range_count = int(total_size) // grain
    if range_count <= 1 or (range_count := min(get_thread_count(), range_count)) == 1:
        return [function(0, item_count)]
    boundaries = np.arange(1, range_count) * int(total_size) // range_count
    if not isinstance(extent, int):
        boundaries = np.searchsorted(extent, boundaries.astype(extent.dtype))
    first_range, *other_ranges = itertools.pairwise([0, *boundaries.tolist(), item_count])
    pending = [submit_task(function, *bounds) for bounds in other_ranges]
    return [function(*first_range), *(get_result() for get_result in pending)]


def submit_task[Result](function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
    """Submit `function(*arguments)` to the pool, and return a callable that returns its result.

    If the task has not started when the callable is invoked, it runs on the calling thread.
    """
    call = functools.cache(functools.partial(function, *arguments))
    if not can_use_thread_pool():
        return call
    future = _get_thread_pool(os.getpid()).submit(call)
    return lambda: call() if future.cancel() else future.result()


@functools.cache
def _find_blas_libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """Return the BLAS libraries with a process-wide limit, and those with a per-thread limit."""
    blas = ThreadpoolController().select(user_api="blas")
    process_wide: list[str] = []
    per_thread: list[str] = []
    for info in blas.info():
        api, layer = info["internal_api"], info.get("threading_layer")
        is_per_thread = api == "mkl" or (api, layer) == ("openblas", "openmp")
        (per_thread if is_per_thread else process_wide).append(info["filepath"])
    return blas.select(filepath=process_wide), blas.select(filepath=per_thread)


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, because its own threads spin and take cores from the kernels.

    Overlapping calls share a process-wide limit: the first to enter sets it, and the last to exit
    restores the original thread counts.
    """
    process_wide, per_thread = _find_blas_libraries()
    caller = object()
    try:
        with _blas_lock:
            if not _blas_callers:
                _blas_limit.callback(process_wide.limit(limits=1).restore_original_limits)
                # Otherwise threadpoolctl would ignore a restore from any other thread.
                OpenBLASController.clear_controlling_thread()
            _blas_callers.add(caller)
        with per_thread.limit(limits=1):
            yield
    finally:
        with _blas_lock:
            _blas_callers.discard(caller)
            if not _blas_callers:
                _blas_limit.close()
                OpenBLASController.clear_controlling_thread()
