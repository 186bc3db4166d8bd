"""Run a backfill end to end. The state directory receives its state in one step, at the end."""

import contextlib
import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT

from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.backfill import dask_executor, rounds
from nid_stream.backfill.dask_executor import DaskExecutor
from nid_stream.backfill.sharding import ShardPlanner
from nid_stream.config.commands import BackfillSettings
from nid_stream.config.run import RunConfig
from nid_stream.daemon import resume
from nid_stream.daemon.runner import format_outcome_counts
from nid_stream.daemon.signals import StopSignal
from nid_stream.errors import NidStreamError
from nid_stream.state.dead_letters import DeadLetterLog
from nid_stream.state.directory import StateDirectory
from nid_stream.utils.atomic import PARTIAL_SUFFIX

logger = logging.getLogger(__name__)


def run_backfill(
    state_path: Path,
    addresses: Sequence[str],
    config: RunConfig,
    settings: BackfillSettings,
    connection: Mapping[str, Any],
    stop_signal: StopSignal,
) -> None:
    """Learn the sources at `addresses` into a new state at `state_path`."""
    start_time = time.monotonic()
    state = resume.apply_config(None, config, addresses)
    kafka_kwargs = {"connection": connection, "retry_timeout": config.run.retry_time}
    planner = ShardPlanner(addresses, resume.build_read_options(state), [state_path], kafka_kwargs)
    with StateDirectory(state_path) as state_directory:
        if state_directory.load_state():
            raise NidStreamError(
                f"{state_path} already has a state, and a backfill creates a new one: use another "
                "state directory, or add these sources to it with `nid-stream run`"
            )
        dead_letters, scheduler_address = DeadLetterLog(state_path), settings.scheduler
        if scheduler_address:
            local_worker_count = 0
            cluster = dask_executor.connect_to_cluster(scheduler_address)
        else:
            local_worker_count = settings.workers or CPU_COUNT
            cluster = dask_executor.start_local_cluster(local_worker_count)
        with (
            _create_scratch_directory(state_path) as scratch_directory,
            cluster as client,
            DaskExecutor(
                client, None if scheduler_address else scratch_directory, stop_signal
            ) as executor,
        ):
            # The topics depend on the shards, which must not change if a local worker is absent.
            worker_count = local_worker_count or executor.thread_count
            shards = planner.plan_shards(worker_count, settings.shard_count)
            logger.info(
                "%d shards, %d at a time", len(shards), min(len(shards), executor.thread_count)
            )
            with contextlib.closing(ArchiveWriter(scratch_directory)) as archive:
                rounds.learn_shards(
                    state,
                    shards,
                    executor,
                    archive,
                    dead_letters.add_rejects,
                    config.run.skip_unusable,
                )
            state_directory.replace_archive(scratch_directory)
            state_directory.resume_archive(state)
            state_directory.save_checkpoint(state)
            state_directory.publish_snapshot(state)
            dead_letters.flush()
    document_counts, elapsed_seconds = dict(state.model.documents), time.monotonic() - start_time
    logger.info(
        "read %s (%.1f s)",
        format_outcome_counts(document_counts),
        elapsed_seconds,
        extra={"fields": document_counts},
    )
    if document_counts["rejected"]:
        logger.warning("the rejected records are in %s", dead_letters.path)


@contextlib.contextmanager
def _create_scratch_directory(state_path: Path) -> Iterator[Path]:
    """Yield a temporary directory for the spools and the unfinished archive.

    If the process is killed, the next writer of the state directory removes it.
    """
    with tempfile.TemporaryDirectory(
        PARTIAL_SUFFIX, ".nid-stream-", state_path.resolve()
    ) as directory:
        yield Path(directory)
