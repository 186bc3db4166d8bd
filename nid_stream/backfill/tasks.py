"""The task types and the executor interface shared by the coordinator and the workers."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from nid_stream.backfill.sharding import Shard
from nid_stream.config.model import ModelSettings
from nid_stream.model.open_block import BlockLimits
from nid_stream.topics.plan import Estimator, RefreshOptions


@dataclasses.dataclass(frozen=True)
class Job:
    """The settings that all tasks of a backfill share."""

    settings: ModelSettings
    block_limits: BlockLimits
    skip_unusable: bool = False
    keeps_articles: bool = True

    @property
    def estimator(self) -> Estimator:
        """The estimator settings, which are fixed for the model's lifetime."""
        return Estimator.from_settings(self.settings)

    @property
    def refresh_options(self) -> RefreshOptions:
        """The number of topics, and whether there is a half-life."""
        return RefreshOptions(self.settings.n_topics, self.settings.half_life is not None)


class ShardExtent(NamedTuple):
    """The record count of each part of a shard at its first read, and the records' checksum."""

    part_sizes: tuple[int, ...]
    checksum: int


@dataclasses.dataclass(frozen=True)
class Task:
    """The input for processing one shard.

    Attributes
    ----------
    extent : the result of the first round; a reread of the shard stops at these sizes
    first_serial : the number of usable records in all earlier shards
    repeat_codes : the output of `RepeatClassifier.classify_shard`
    weight : the decayed weight of the shard's newest document
    """

    job: Job
    shard_index: int
    # Dask logs the arguments of a task that fails, and a shard can hold passwords.
    shard: Shard = dataclasses.field(repr=False)
    extent: ShardExtent | None = None
    first_serial: int = 0
    repeat_codes: bytes = dataclasses.field(default=b"", repr=False)
    weight: float = 1.0


class TaskContext(NamedTuple):
    """The path prefix of a task's spool files, and a callback for its record count."""

    spool_prefix: Path
    report_progress: Callable[[int], None]


class Executor(Protocol):
    """Runs the tasks of a round, and reads their spools."""

    def map_tasks[Result](
        self,
        function: Callable[[Task, TaskContext, Any], Result],
        tasks: Iterable[Task],
        shared_input: Any,
        title: str,
    ) -> Iterator[Result]:
        """Yield `function(task, context, shared_input)` once for each task, in order.

        Each task may start as soon as `tasks` has yielded it.
        """

    def iter_pages(
        self,
        function: Callable[[Task, TaskContext, Any], Any],
        task: Task,
        shared_input: Any,
        page_kinds: Sequence[str],
        title: str,
    ) -> Iterator[list[Any]]:
        """Yield a task's spool pages in order, as lists with one page per `page_kinds` entry.

        `map_tasks` must already have run `function`, which is rerun if the spool is lost.
        """
