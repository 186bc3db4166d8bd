"""The worker side of a Dask task: its context, spool location, log forwarding and result."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Worker, get_worker

from nid_stream.backfill.spool import PageFile
from nid_stream.backfill.tasks import Task, TaskContext
from nid_stream.compute.threads import limit_blas_threads, limit_to_one_thread
from nid_stream.errors import NidStreamError
from nid_stream.utils.redaction import redact_urls

_REPORT_INTERVAL_SECONDS = 0.5


class FileReference(NamedTuple):
    """A value passed through the shared directory, which is faster than Dask's TLS sockets."""

    file: PageFile


def unpack_value(payload: Any) -> Any:
    """Return the value of a payload from `SpoolStore.pack_value`."""
    return payload.file.load_page(0) if isinstance(payload, FileReference) else payload


class SpoolStore(NamedTuple):
    """A backfill's unique name, and its spool directory if all workers share one."""

    name: str
    shared_directory: Path | None

    def get_spool_prefix(self, worker: Worker | None, shard_index: int) -> Path:
        """Return the path prefix of a shard's spool files."""
        return self._get_directory(worker) / f".{self.name}-{shard_index}"

    def pack_value(self, value: Any, name: str) -> Any:
        """Return the payload to send for `value`, replacing any earlier file for `name`."""
        if not self.shared_directory:
            return value
        file = PageFile(self.shared_directory / f".{self.name}", name)
        with file.open_writer() as write_page:
            write_page(value)
        return FileReference(file)

    def read_pages(
        self,
        shard_index: int,
        page_kinds: Sequence[str],
        page_index: int,
        dask_worker: Worker | None = None,
    ) -> list[bytes]:
        """Return one pickled page of each kind from a shard's spool, or [] past the end."""
        files = [
            PageFile(self.get_spool_prefix(dask_worker, shard_index), page_kind)
            for page_kind in page_kinds
        ]
        return [file.read_page_bytes(page_index) for file in files if page_index < len(file)]

    def remove_spools(self, dask_worker: Worker) -> None:
        """Remove a worker's spools."""
        for path in self._get_directory(dask_worker).glob(f".{self.name}-*"):
            path.unlink(missing_ok=True)

    def _get_directory(self, worker: Any) -> Path:
        return self.shared_directory or Path(worker.local_directory)


class TaskOutcome(NamedTuple):
    """The worker's address, with the task's result or an error message for the user."""

    worker_address: str
    result: Any = None
    error_message: str | None = None


class _LogForwarder(logging.Handler):
    def __init__(self, worker: Worker, topic: str) -> None:
        super().__init__(logging.INFO)
        self._worker, self._topic = worker, topic

    def emit(self, record: logging.LogRecord) -> None:
        message = {"level": record.levelno, "message": redact_urls(record.getMessage())}
        self._worker.log_event(self._topic, message)


@contextlib.contextmanager
def _forward_logs(worker: Worker, topic: str) -> Iterator[None]:
    logger, handler = logging.getLogger("nid_stream"), _LogForwarder(worker, topic)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def execute_task(
    function: Callable[[Task, TaskContext, Any], Any],
    task: Task,
    spool_store: SpoolStore,
    shared_input: Any,
) -> TaskOutcome:
    """Run `function` on one thread, since Dask already assigns a task to each core."""
    worker, last_report_time = get_worker(), time.monotonic()
    key = worker.get_current_task()

    def report_progress(record_count: int) -> None:
        nonlocal last_report_time
        if time.monotonic() - last_report_time >= _REPORT_INTERVAL_SECONDS:
            last_report_time, task_state = time.monotonic(), worker.state.tasks.get(key)
            # Dask cannot stop a running task, which would otherwise read its whole shard.
            if task_state is None or task_state.state == "cancelled":
                raise NidStreamError("the backfill was interrupted")
            progress = {
                "function": function.__name__,
                "shard": task.shard_index,
                "records": record_count,
            }
            worker.log_event(spool_store.name, progress)

    with _forward_logs(worker, spool_store.name), limit_to_one_thread(), limit_blas_threads():
        try:
            context = TaskContext(
                spool_store.get_spool_prefix(worker, task.shard_index), report_progress
            )
            result = function(task, context, unpack_value(shared_input))
            payload = spool_store.pack_value(result, f"{task.shard_index}-{function.__name__}")
            return TaskOutcome(worker.address, payload)
        except (NidStreamError, OSError) as error:
            return TaskOutcome(worker.address, error_message=redact_urls(str(error)))
