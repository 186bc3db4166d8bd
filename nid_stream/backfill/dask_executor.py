"""Start or connect to a Dask cluster, run rounds on it and log their progress.

Only the coordinator imports this module. The worker side is in `worker`.
"""

import collections
import contextlib
import importlib.metadata
import itertools
import logging
import os
import pickle
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, Self

import dask
from distributed import Client, Future, KilledWorker, LocalCluster

from nid_stream.backfill.tasks import Task, TaskContext
from nid_stream.backfill.worker import SpoolStore, TaskOutcome, execute_task, unpack_value
from nid_stream.daemon.signals import StopSignal
from nid_stream.errors import NidStreamError
from nid_stream.utils.log_deduplicator import LogDeduplicator

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.02
_MAX_SPOOL_LOSSES = 5
"""The backfill fails if one shard's spool is lost more often than this."""
_TERMINAL_PROGRESS_SECONDS, _LOG_PROGRESS_SECONDS = 0.5, 10.0
"""Intervals between progress lines, when stderr is a terminal and when it is not."""
_LOOPBACK_ADDRESS = "127.0.0.1"
_CLIENT_CONFIG = {
    # Topics pass through the scheduler, so that it can send them to a worker that joins later.
    "distributed.admin.large-graph-warning-threshold": "4GB",
}
_LOCAL_CONFIG = {
    # Dask always opens an HTTP port. With no routes, it serves nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # This long after a worker dies (15 s by default), LocalCluster closes its nanny permanently if
    # the worker is absent at that instant: still restarting, or restarting after a second death.
    "distributed.deploy.lost-worker-timeout": "365d",
}


@contextlib.contextmanager
def _restore_environment() -> Iterator[None]:
    """Restore `os.environ` on exit. Nannies set their workers' variables in this process."""
    original_environment = os.environ.copy()
    try:
        yield
    finally:
        for name in os.environ.keys() - original_environment.keys():
            del os.environ[name]
        os.environ.update(original_environment)


@contextlib.contextmanager
def start_local_cluster(worker_count: int) -> Iterator[Client]:
    """Start `worker_count` single-threaded worker processes, and yield a client.

    They listen on loopback with temporary TLS keys, because Dask executes any client's code.
    """
    with (
        _restore_environment(),
        dask.config.set(_CLIENT_CONFIG | _LOCAL_CONFIG),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK_ADDRESS,
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK_ADDRESS}:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            preload=["nid_stream.backfill.local_worker"],
        ) as cluster,
        Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        yield client


@contextlib.contextmanager
def connect_to_cluster(address: str) -> Iterator[Client]:
    """Yield a client of a running cluster. TLS and timeouts follow Dask's own configuration."""
    with dask.config.set(_CLIENT_CONFIG):
        try:
            client = Client(address, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise NidStreamError(f"cannot reach the scheduler at {address}: {error}") from None
        with client:
            yield client


def validate_worker_versions(client: Client) -> None:
    """Raise `NidStreamError` if a worker lacks this release of nid-stream.

    Statistics from different releases may be incompatible.
    """
    expected_version = importlib.metadata.version("nid-stream")
    worker_versions = client.run(importlib.metadata.version, "nid-stream", on_error="return")
    for worker, worker_version in worker_versions.items():
        if worker_version != expected_version and not isinstance(worker_version, OSError):
            mismatch = (
                f"has nid-stream {worker_version}"
                if isinstance(worker_version, str)
                else "lacks nid-stream"
            )
            raise NidStreamError(
                f"the worker at {worker} {mismatch}: install nid-stream=={expected_version} there"
            )


class DaskExecutor:
    """An `Executor` on Dask, which reruns a lost worker's tasks. Each result is used once.

    `shared_directory` holds the spools of all workers, and the caller removes it. If it is None,
    each worker uses its local directory, and a shard's tasks are routed to the worker that read it.
    A signal recorded by `stop_signal` raises KeyboardInterrupt.
    """

    def __init__(
        self, client: Client, shared_directory: Path | None, stop_signal: StopSignal
    ) -> None:
        self._client, self._stop_signal = client, stop_signal
        self._spool_store = SpoolStore(f"nid-stream-{uuid.uuid4().hex[:12]}", shared_directory)
        self._shard_workers: dict[int, str | None] = {}
        # Records processed, by function name and shard index.
        self._record_counts: dict[str, dict[int, int]] = collections.defaultdict(dict)
        self._priorities = itertools.count(0, -1)
        self._log_deduplicator = LogDeduplicator()
        self._round_count, self._last_progress_time = 0, 0.0

    def __enter__(self) -> Self:
        if not self.thread_count:
            logger.info("waiting for a worker to join the cluster")
        while not self.thread_count:
            self._raise_if_interrupted()
            time.sleep(_POLL_INTERVAL_SECONDS)
        validate_worker_versions(self._client)
        self._client.subscribe_topic(self._spool_store.name, self._handle_worker_event)
        return self

    def __exit__(self, *_: object) -> None:
        if not self._spool_store.shared_directory and self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.run(self._spool_store.remove_spools, on_error="ignore")

    @property
    def thread_count(self) -> int:
        """The number of tasks that the cluster can run concurrently."""
        return sum(self._client.nthreads().values())

    def map_tasks[Result](
        self,
        function: Callable[[Task, TaskContext, Any], Result],
        tasks: Iterable[Task],
        shared_input: Any,
        title: str,
    ) -> Iterator[Result]:
        """Yield `function(task, context, shared_input)` once for each task, in order."""
        return self._run_round(function, tasks, shared_input, title, self._priorities)

    def iter_pages(
        self,
        function: Callable[[Task, TaskContext, Any], Any],
        task: Task,
        shared_input: Any,
        page_kinds: Sequence[str],
        title: str,
    ) -> Iterator[list[Any]]:
        """Yield the pages of a task's spool, rerunning `function` if the spool is lost."""
        page_index = loss_count = 0
        while True:
            self._raise_if_interrupted()
            self._log_progress(title, task.shard_index, len(self._shard_workers))
            try:
                pickled_pages = self._fetch_pages(task.shard_index, page_kinds, page_index)
            except OSError:
                if (loss_count := loss_count + 1) > _MAX_SPOOL_LOSSES:
                    raise
                priorities, redo_title = itertools.repeat(1), "redoing a lost shard"
                list(self._run_round(function, [task], shared_input, redo_title, priorities))
                continue
            if not pickled_pages:
                return
            yield list(map(pickle.loads, pickled_pages))
            page_index += 1

    def _fetch_pages(
        self, shard_index: int, page_kinds: Sequence[str], page_index: int
    ) -> list[bytes]:
        if self._spool_store.shared_directory:
            return self._spool_store.read_pages(shard_index, page_kinds, page_index)
        worker_address = self._shard_workers[shard_index]
        if worker_address is None or worker_address not in self._client.nthreads():
            raise ConnectionError(f"the worker at {worker_address} has left the cluster")
        # A task would wait for the worker's thread, or be moved to another worker.
        pages_by_worker = self._client.run(
            self._spool_store.read_pages,
            shard_index,
            page_kinds,
            page_index,
            workers=[worker_address],
        )
        return list(pages_by_worker[worker_address])

    def _run_round[Result](
        self,
        function: Callable[[Task, TaskContext, Any], Result],
        tasks: Iterable[Task],
        shared_input: Any,
        title: str,
        priorities: Iterator[int],
    ) -> Iterator[Result]:
        self._round_count += 1
        self._last_progress_time = 0.0
        round_name = f"{function.__name__}-{self._spool_store.name}-{self._round_count}"
        # Not scattered: Dask cannot recompute scattered data after its workers are lost.
        payload = pickle.dumps(self._spool_store.pack_value(shared_input, function.__name__))
        shared_future = self._client.submit(pickle.loads, payload, key=f"input-{round_name}")
        pending: collections.deque[Future] = collections.deque()
        shard_indices = []
        try:
            schedule = zip(tasks, self._cycle_workers(), priorities, strict=False)
            for task, default_worker, priority in schedule:
                future = self._submit_task(
                    function, task, shared_future, round_name, default_worker, priority
                )
                pending.append(future)
                shard_indices.append(task.shard_index)
            for shard_index in shard_indices:
                outcome = self._wait_for_next_outcome(
                    pending, len(shard_indices), title, function.__name__
                )
                pending.popleft().release()
                self._shard_workers[shard_index] = outcome.worker_address
                if outcome.error_message is not None:
                    raise NidStreamError(outcome.error_message)
                yield unpack_value(outcome.result)
        finally:
            for future in (*pending, shared_future):
                future.release()

    def _cycle_workers(self) -> Iterator[str | None]:
        """Return a round-robin iterator of worker addresses, weighted by thread count.

        By default Dask assigns all of a round's tasks to the worker that holds `shared_input`, and
        idle workers steal them only after it has measured that such tasks are slow.
        """
        thread_counts = self._client.nthreads()
        worker_threads = sorted(
            (thread_index, worker)
            for worker in thread_counts
            for thread_index in range(thread_counts[worker])
        )
        return itertools.cycle([worker for _, worker in worker_threads] or [None])

    def _submit_task(
        self,
        function: Callable[..., Any],
        task: Task,
        shared_future: Future,
        round_name: str,
        default_worker: str | None,
        priority: int,
    ) -> Future:
        spool_worker = self._shard_workers.setdefault(task.shard_index, None)
        submit_options: dict[str, Any] = {
            "key": (round_name, task.shard_index),
            "priority": priority,
        }
        worker = default_worker
        if spool_worker and not self._spool_store.shared_directory:
            worker = spool_worker
        if worker:
            submit_options |= {"workers": [worker], "allow_other_workers": True}
        return self._client.submit(
            execute_task, function, task, self._spool_store, shared_future, **submit_options
        )

    def _wait_for_next_outcome(
        self, pending: collections.deque[Future], shard_count: int, title: str, function_name: str
    ) -> TaskOutcome:
        # A timeout on `result` would also abort the transfer of a finished result.
        while True:
            self._raise_if_interrupted()
            done_count = shard_count - sum(not future.done() for future in pending)
            record_count = sum(self._record_counts[function_name].copy().values())
            self._log_progress(title, done_count, shard_count, record_count)
            if pending[0].done():
                break
            time.sleep(_POLL_INTERVAL_SECONDS)
        try:
            outcome: TaskOutcome = pending[0].result()
        except KilledWorker:
            raise NidStreamError(
                "several workers died on one shard, possibly out of memory: "
                "see the cluster's logs, or lower --max-words"
            ) from None
        except CancelledError as error:
            raise NidStreamError(f"the cluster cancelled the backfill: {error}") from None
        return outcome

    def _raise_if_interrupted(self) -> None:
        if self._stop_signal.signal_number:
            raise KeyboardInterrupt

    def _log_progress(
        self, title: str, done_count: int, shard_count: int, record_count: int = 0
    ) -> None:
        interval = _TERMINAL_PROGRESS_SECONDS if sys.stderr.isatty() else _LOG_PROGRESS_SECONDS
        if time.monotonic() - self._last_progress_time >= interval:
            self._last_progress_time = time.monotonic()
            suffix = f", {record_count:,} records" if record_count else ""
            extra = {"progress": True}
            logger.info(
                "%s: %d of %d shards done%s", title, done_count, shard_count, suffix, extra=extra
            )

    def _handle_worker_event(self, event: tuple[float, dict[str, Any]]) -> None:
        payload = event[1]
        if "records" in payload:
            self._record_counts[payload["function"]][payload["shard"]] = payload["records"]
        else:
            # Every shard logs the same field messages, each prefixed with its own file name.
            text = payload["message"]
            if ": " not in text:
                text = f"workers: {text}"
            source_name, _, message = text.partition(": ")
            self._log_deduplicator.log_once(source_name, message, payload["level"])
