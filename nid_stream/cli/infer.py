"""Print the topics of each record, as one JSON line each, in order.

A record that is empty, unreadable or has no known word gets no topics.
"""

import argparse
import collections
import functools
import logging
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from nid_stream.cli import options, topics
from nid_stream.cli.terminal import format_json_line
from nid_stream.config.kafka import load_connection
from nid_stream.config.reading import ReadOptions
from nid_stream.config.run import SavedOptions
from nid_stream.records.record import Record, RejectedRecord

if TYPE_CHECKING:
    from nid_stream.snapshot.result import Snapshot

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state_directory", metavar="DIR", type=Path, help="the state directory")
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="as for run; Kafka and feeds are read once"
    )
    options.add_config_option(parser)
    options.add_settings(parser, ReadOptions.get_declarations(), "reading")


def run(arguments: argparse.Namespace) -> None:
    config_file = options.read_config_file(arguments)
    requested_options = options.load_settings(ReadOptions, arguments, config_file)
    kafka_options = {"connection": load_connection(config_file)}
    if not topics.read_latest_snapshot(arguments.state_directory)["topics"]:
        logger.warning("%s has no topics yet, so no record gets any", arguments.state_directory)

    from nid_stream.compute.threads import get_thread_count
    from nid_stream.daemon import resume
    from nid_stream.persistence import checkpoints
    from nid_stream.snapshot.result import Snapshot
    from nid_stream.sources import read_batches

    saved_values = checkpoints.read_saved_options(arguments.state_directory)
    read_options = resume.build_inference_options(
        SavedOptions.from_dict(saved_values), requested_options, arguments.sources
    )
    snapshot = Snapshot.load(arguments.state_directory)
    record_count = rejected_count = 0
    worker_count = get_thread_count() - 1
    with ThreadPoolExecutor(max(worker_count, 1), "nid-stream-infer") as pool:
        printer = _OrderedPrinter(pool, worker_count)
        for batch in read_batches(arguments.sources, read_options, kafka=kafka_options):
            printer.submit_batch(functools.partial(_format_batch, snapshot, batch))
            record_count += len(batch)
            rejected_count += sum(isinstance(item, RejectedRecord) for item in batch)
            if sys.stderr.isatty() and not sys.stdout.isatty():
                logger.info("%s records", f"{record_count:,}", extra={"progress": True})
        printer.wait_for_tasks()
    level = logging.WARNING if rejected_count else logging.INFO
    logger.log(
        level,
        "processed %s records, of which %s were rejected",
        f"{record_count:,}",
        f"{rejected_count:,}",
    )


class _OrderedPrinter:
    """Formats batches in parallel, and prints them in input order as they complete.

    Once three tasks per worker are pending, the calling thread formats the batch itself. With one
    thread per core, no thread has to wait for another to be woken.
    """

    def __init__(self, pool: ThreadPoolExecutor, worker_count: int) -> None:
        self._pool, self._max_pending_tasks = pool, 3 * worker_count
        self._futures: collections.deque[Future[None]] = collections.deque()
        self._output_buffers: collections.deque[list[str]] = collections.deque()
        self._print_lock = threading.Lock()

    def submit_batch(self, format_batch: Callable[[], str]) -> None:
        while self._futures and self._futures[0].done():
            self._futures.popleft().result()
        output_buffer: list[str] = []
        self._output_buffers.append(output_buffer)
        if len(self._futures) < self._max_pending_tasks:
            self._futures.append(
                self._pool.submit(self._format_and_print, format_batch, output_buffer)
            )
        else:
            self._format_and_print(format_batch, output_buffer)

    def wait_for_tasks(self) -> None:
        for future in self._futures:
            future.result()

    def _format_and_print(self, format_batch: Callable[[], str], output_buffer: list[str]) -> None:
        output_buffer.append(format_batch())
        with self._print_lock:
            while self._output_buffers and self._output_buffers[0]:
                sys.stdout.write(self._output_buffers.popleft()[0])
                sys.stdout.flush()


def _format_batch(snapshot: Snapshot, batch: Sequence[Record | RejectedRecord]) -> str:
    from nid_stream.compute.threads import limit_to_one_thread
    from nid_stream.sinks.tags import iter_tag_fields

    records = [Record("") if isinstance(item, RejectedRecord) else item for item in batch]
    labels = {topic.id: topic.label for topic in snapshot.topics}
    times = [record.time for record in records]
    with limit_to_one_thread():
        shares, fits = snapshot.compute_shares_and_fits(records)
    tags = iter_tag_fields(labels, snapshot.version, shares, fits, times)
    return "".join(
        format_json_line({"id": None, **fields, "error": f"{item.location}: {item.reason}"})
        if isinstance(item, RejectedRecord)
        else format_json_line({"id": item.id, **fields})
        for item, fields in zip(batch, tags, strict=True)
    )
