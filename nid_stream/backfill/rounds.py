"""The coordinator's sequence of rounds: read, survey, sample, refine, history and tag."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.backfill import history, refinement, spool
from nid_stream.backfill.aggregation import SurveyAggregator
from nid_stream.backfill.reading import ReadRound, RepeatClassifier
from nid_stream.backfill.refinement import refine_shard
from nid_stream.backfill.sampling import SampleRequest, WindowSample, sample_recent_documents
from nid_stream.backfill.sharding import Shard, merge_end_positions
from nid_stream.backfill.story_replay import StoryReplay
from nid_stream.backfill.survey import survey_shard
from nid_stream.backfill.tagging import FinalTopics, ShardArchiver, tag_shard
from nid_stream.backfill.tasks import Executor, Job, Task
from nid_stream.compute.threads import limit_blas_threads
from nid_stream.errors import NidStreamError
from nid_stream.model.open_block import BlockLimits
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.model.settling import has_settled
from nid_stream.model.subjects import find_seed_slots
from nid_stream.snapshot.result import Snapshot
from nid_stream.sources import RejectedRecord
from nid_stream.state.contents import State
from nid_stream.stories.tracker import StoryTracker
from nid_stream.topics.constants import (
    MAX_BLOCK_DOCUMENTS,
    MAX_BLOCK_ENTRIES,
    MAX_WINDOW_DOCUMENTS,
    MIN_DOCUMENT_WEIGHT,
)
from nid_stream.topics.tracking.trends import Trends

REFINEMENT_ROUND_COUNT = 4
REFINEMENT_SAMPLE_SIZE = 30_000
"""Documents sampled by each refinement round except the last, which uses all."""


class _SurveyedShard(NamedTuple):
    task: Task
    learned_count: int
    time: float | None


def learn_shards(
    state: State,
    shards: Sequence[Shard],
    executor: Executor,
    archive: ArchiveWriter,
    on_rejects: Callable[[list[RejectedRecord]], None],
    skip_unusable: bool = False,
) -> None:
    """Learn `shards` into a new state and a new archive, with that state's settings."""
    settings, max_articles = state.model.settings, state.options.output.keep_articles
    block_limits = BlockLimits(MAX_BLOCK_DOCUMENTS, MAX_BLOCK_ENTRIES)
    job = Job(settings, block_limits, skip_unusable, keeps_articles=max_articles > 0)
    archive.resume(None, max_articles)
    aggregator = SurveyAggregator(job)
    with limit_blas_threads():
        read_round = ReadRound(
            executor, RepeatClassifier(archive, settings.deduplicate), on_rejects
        )
        tasks = [Task(job, shard_index, shard) for shard_index, shard in enumerate(shards)]
        surveyed_shards = _run_survey_round(aggregator, read_round.read_shards(tasks), executor)
        if not surveyed_shards:
            cause = "".join(
                f": {reject.reason} (as at {reject.location})"
                for reject in read_round.example_rejects
            )
            raise NidStreamError(f"the sources hold no document to learn{cause}")
        aggregator.outcome_counts["rejected"] = read_round.rejected_count
        snapshot = _fit_topics(aggregator, surveyed_shards, executor)
        snapshot, tracker = _run_tagging_round(
            archive, aggregator, snapshot, read_round.tasks, executor
        )
    state.model = ModelPipeline.from_stages(
        settings, aggregator.encoder, aggregator.topic_stage, tracker, snapshot
    )
    state.model.warn_about_unseen_subjects()
    state.add_snapshot(snapshot, None)
    state.positions = merge_end_positions(shards, read_round.end_positions)
    state.archive = archive.begin_checkpoint()
    archive.commit()


def _run_survey_round(
    aggregator: SurveyAggregator, tasks: Iterable[Task], executor: Executor
) -> list[_SurveyedShard]:
    """Survey all shards, and return those with learned documents, oldest first."""
    submitted_tasks, tasks = itertools.tee(tasks)
    surveyed_shards = []
    surveys = executor.map_tasks(survey_shard, submitted_tasks, None, "counting words")
    for survey, task in zip(surveys, tasks, strict=True):
        aggregator.add_survey(survey)
        learned_count = survey.outcome_counts["learned"]
        surveyed_shards.append(_SurveyedShard(task, learned_count, survey.timeline.clock.now))
    surveyed_shards = [
        shard._replace(task=dataclasses.replace(shard.task, weight=weight))
        for shard, weight in zip(surveyed_shards, aggregator.shard_weights.tolist(), strict=True)
        if shard.learned_count
    ]
    # If the half-life is a document count, reading order is age order.
    is_by_time = isinstance(aggregator.job.settings.half_life, str | None)
    if is_by_time and all(shard.time is not None for shard in surveyed_shards):
        surveyed_shards.sort(key=lambda shard: shard.time or 0.0)
    return surveyed_shards


def _fit_topics(
    aggregator: SurveyAggregator, surveyed_shards: list[_SurveyedShard], executor: Executor
) -> Snapshot:
    learner, trends = aggregator.learner, Trends()
    tasks = [shard.task for shard in surveyed_shards]
    sample = _run_sampling_round(aggregator, surveyed_shards, executor)
    if topic_count := len(learner.topics):
        if learner.estimator.refine:
            weighted_tasks = [task for task in tasks if task.weight >= MIN_DOCUMENT_WEIGHT]
            _run_refinement_rounds(aggregator, weighted_tasks, executor)
        refinement.settle_counts(learner)
        learned_counts = {shard.task.shard_index: shard.learned_count for shard in surveyed_shards}
        request = history.HistoryRequest(
            aggregator.encoder.freeze(), learner.topics.counts[:, :topic_count], learned_counts
        )
        histories = executor.map_tasks(
            history.compute_shard_history, tasks, request, "tracing the topics' history"
        )
        trends = history.concatenate_histories(
            zip(histories, learned_counts.values(), strict=True), topic_count
        )
    return aggregator.build_snapshot(sample, trends)


def _run_sampling_round(
    aggregator: SurveyAggregator, surveyed_shards: list[_SurveyedShard], executor: Executor
) -> WindowSample:
    """Fetch the window and the encoder from the newest shards, and initialise the topics."""
    cumulative_counts = np.cumsum([shard.learned_count for shard in reversed(surveyed_shards)])
    shard_count = 1 + int(np.searchsorted(cumulative_counts, MAX_WINDOW_DOCUMENTS))
    tasks = [shard.task for shard in surveyed_shards[-shard_count:]]
    request = SampleRequest(aggregator.encoder.freeze(), tasks[-1].shard_index)
    sample = WindowSample.create_empty()
    encoder_states = []
    for shard_sample, encoder_state in executor.map_tasks(
        sample_recent_documents, tasks, request, "sampling the latest documents"
    ):
        sample = sample.merge(shard_sample)
        encoder_states.append(encoder_state)
    job, slots = tasks[0].job, np.arange(len(aggregator.encoder))
    seeds = find_seed_slots(job.settings.subjects, aggregator.encoder, slots)
    options = job.refresh_options._replace(subjects=seeds)
    refinement.initialize_topics(aggregator.learner, sample, options)
    aggregator.adopt_encoder(next(filter(None, encoder_states)))
    return sample


def _run_refinement_rounds(
    aggregator: SurveyAggregator, tasks: list[Task], executor: Executor
) -> None:
    learner, lexicon = aggregator.learner, aggregator.encoder.freeze()
    for round_number in range(1, REFINEMENT_ROUND_COUNT + 1):
        sample_size = math.inf if round_number == REFINEMENT_ROUND_COUNT else REFINEMENT_SAMPLE_SIZE
        fraction = min(1.0, sample_size / learner.statistics.effective_count)
        request = refinement.build_refinement_request(learner, lexicon, fraction, round_number)
        title = f"refining, round {round_number} of {REFINEMENT_ROUND_COUNT}"
        refinement.merge_refinement_results(
            learner, executor.map_tasks(refine_shard, tasks, request, title), fraction
        )


def _run_tagging_round(
    archive: ArchiveWriter,
    aggregator: SurveyAggregator,
    snapshot: Snapshot,
    tasks: list[Task],
    executor: Executor,
) -> tuple[Snapshot, StoryTracker | None]:
    """Tag documents on the workers while assigning stories and writing the archive here."""
    final_topics = FinalTopics(snapshot, aggregator.encoder.freeze(), aggregator.learner.topics)
    replay = StoryReplay(aggregator.encoder, snapshot) if aggregator.job.settings.stories else None
    is_settled = has_settled(snapshot, aggregator.job.settings.half_life)
    archiver = ShardArchiver(archive, snapshot, is_settled, replay)
    page_kinds = [spool.ARTICLES, spool.SHARES]
    completions = executor.map_tasks(tag_shard, tasks, final_topics, "tagging")
    for task, _ in zip(tasks, completions, strict=True):
        pages = executor.iter_pages(
            tag_shard, task, final_topics, page_kinds, "filling the archive"
        )
        archiver.add_shard(pages, aggregator.first_rows[task.shard_index])
    return archiver.update_snapshot(), replay.finish() if replay else None
