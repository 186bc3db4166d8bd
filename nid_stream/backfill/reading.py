"""The first round: workers spool records and digests, and the coordinator classifies repeats."""

import collections
import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from nid_stream.archive.writing.deduplication import REREAD, Digest, compute_digests
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.backfill import spool
from nid_stream.backfill.sharding import Shard
from nid_stream.backfill.spool import PageFile
from nid_stream.backfill.tasks import Executor, ShardExtent, Task, TaskContext
from nid_stream.errors import NidStreamError
from nid_stream.records.record import RecordBatch
from nid_stream.sources import Item, RejectedRecord
from nid_stream.sources.rejects import RejectCounter, format_pause_message

MAX_REJECTS_PER_SHARD = 1000
"""Only the most recent rejects of a shard are returned for the dead-letter file."""
DIGESTS_PER_PAGE = 50_000
_MAX_UNCOMMITTED_DIGESTS = 250_000
"""Large, because each commit rewrites pages throughout the digest table."""


class ReadResult(NamedTuple):
    """A shard's extent, its rejected records, and the end position of each of its parts."""

    extent: ShardExtent
    rejected_count: int
    rejects: list[RejectedRecord]
    end_positions: list[Any]


def read_shard(task: Task, context: TaskContext, _: None = None) -> ReadResult:
    """Spool a shard's records and digests. Raise if a reread does not match `task.extent`."""
    rejects: collections.deque[RejectedRecord] = collections.deque(maxlen=MAX_REJECTS_PER_SHARD)
    part_sizes: list[int] = []
    end_positions: list[Any] = []
    pending_digests: list[Digest | None] = []
    checksum, rejected_count = xxhash.xxh3_64(), 0
    with (
        PageFile(context.spool_prefix, spool.RECORDS).open_writer() as write_records,
        PageFile(context.spool_prefix, spool.DIGESTS).open_writer() as write_digests,
    ):
        for items in _iter_batches(task, context, part_sizes, end_positions):
            records = [item for item in items if not isinstance(item, RejectedRecord)]
            if len(records) < len(items):
                rejects += [item for item in items if isinstance(item, RejectedRecord)]
                rejected_count += len(items) - len(records)
            batch = RecordBatch.from_records(records)
            digests = compute_digests(batch)
            checksum.update(np.array(list(filter(None, digests)), np.int64).tobytes())
            write_records((batch, [digest and digest[0] for digest in digests]))
            pending_digests += digests
            if len(pending_digests) >= DIGESTS_PER_PAGE:
                write_digests(pending_digests)
                pending_digests = []
        write_digests(pending_digests)
        extent = ShardExtent(tuple(part_sizes), checksum.intdigest())
        if task.extent not in (None, extent):
            raise NidStreamError(
                "a shard had to be read again by another worker, and its records have changed: "
                "run the backfill again"
            )
    return ReadResult(extent, rejected_count, list(rejects), end_positions)


def _iter_batches(
    task: Task, context: TaskContext, part_sizes: list[int], end_positions: list[Any]
) -> Iterator[list[Item]]:
    """Yield a shard's items in batches, and append each part's item count to `part_sizes`.

    Raise `NidStreamError` on a sequence of rejects that would pause a live source.
    """
    record_count, reject_counter = 0, RejectCounter()
    limits = task.extent.part_sizes if task.extent else itertools.repeat(None)
    parts: Sequence[Shard] = task.shard.split_into_parts()
    for part, limit in zip(parts, limits, strict=False):
        part_sizes.append(0)
        for batch in part.read_batches(end_positions):
            items = batch if limit is None else batch[: limit - part_sizes[-1]]
            reject_counter.add_items(() if task.job.skip_unusable else items)
            if reject_counter.should_pause:
                raise NidStreamError(format_pause_message("the backfill", reject_counter.examples))
            yield items
            part_sizes[-1] += len(items)
            context.report_progress(record_count := record_count + len(items))
            if part_sizes[-1] == limit:
                break


class RepeatClassifier:
    """Detects repeats across shards by the archive's digests. Needs reading order."""

    def __init__(self, archive: ArchiveWriter, deduplicate: bool) -> None:
        self._archive, self._deduplicate = archive, deduplicate
        self._uncommitted_count = 0

    def classify_shard(self, pages: Iterable[Sequence[Digest | None]]) -> bytes:
        """Return one zlib-compressed repeat code byte per record of a shard.

        The codes are those of `nid_stream.archive.writing.deduplication`.
        """
        archive, compressor, compressed_chunks = self._archive, zlib.compressobj(), []
        for digests in pages:
            repeat_codes = archive.classify_digests(digests, self._deduplicate)
            compressed_chunks.append(compressor.compress(bytes(repeat_codes)))
            pairs = zip(digests, repeat_codes, strict=True)
            archive.add_digests(
                sorted(digest for digest, code in pairs if digest and code != REREAD)
            )
            self._uncommitted_count += len(digests)
            if self._uncommitted_count >= _MAX_UNCOMMITTED_DIGESTS:
                archive.commit()
                self._uncommitted_count = 0
        return b"".join([*compressed_chunks, compressor.flush()])


class ReadRound:
    """Coordinates the round, and collects the updated tasks, end positions and rejects."""

    def __init__(
        self,
        executor: Executor,
        classifier: RepeatClassifier,
        on_rejects: Callable[[list[RejectedRecord]], None],
    ) -> None:
        self._executor, self._classifier, self._on_rejects = executor, classifier, on_rejects
        self.tasks: list[Task] = []
        self.end_positions: list[list[Any]] = []
        self.example_rejects: list[RejectedRecord] = []
        self.rejected_count = 0

    def read_shards(self, tasks: list[Task]) -> Iterator[Task]:
        """Yield each task as soon as its shard is read and its repeats are classified."""
        executor, serial = self._executor, 0
        results = executor.map_tasks(read_shard, tasks, None, "reading")
        for task, result in zip(tasks, results, strict=True):
            task = dataclasses.replace(task, extent=result.extent, first_serial=serial)
            pages = executor.iter_pages(read_shard, task, None, [spool.DIGESTS], "finding repeats")
            repeat_codes = self._classifier.classify_shard(digests for (digests,) in pages)
            self.tasks.append(dataclasses.replace(task, repeat_codes=repeat_codes))
            self.end_positions.append(result.end_positions)
            self._on_rejects(result.rejects)
            self.example_rejects = self.example_rejects or result.rejects[:1]
            self.rejected_count += result.rejected_count
            serial += sum(result.extent.part_sizes) - result.rejected_count
            yield self.tasks[-1]
