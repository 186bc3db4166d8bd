"""The second round, on a worker: count a shard's words and summarise it in bounded space."""

import contextlib
import itertools
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nid_stream.archive.writing.deduplication import COPY, REREAD
from nid_stream.backfill import spool
from nid_stream.backfill.article_pages import build_article_page, build_block_terms
from nid_stream.backfill.reading import read_shard
from nid_stream.backfill.spool import PageFile
from nid_stream.backfill.tasks import Task, TaskContext
from nid_stream.backfill.timeline import Timeline
from nid_stream.compute.sparse import compute_index_mapping
from nid_stream.model.forgetting import Forgetting
from nid_stream.model.open_block import IdentifiedBatch, OpenBlock
from nid_stream.model.text_stage import TextStage
from nid_stream.persistence.storage import StateTree
from nid_stream.records import inputs
from nid_stream.records.record import DUPLICATE, RecordBatch
from nid_stream.snapshot.metadata import extract_times
from nid_stream.spectral.moments import scatter_rows
from nid_stream.stories.tracker import ArticleBatch
from nid_stream.text import Encoder
from nid_stream.topics.statistics import StreamStatistics

_SURVEY_PAGE_KINDS = (spool.TRAILER, spool.WORDS, spool.METADATA, spool.ARTICLES, spool.DUPLICATES)
"""Files are closed in reverse order, so the trailer's presence marks a complete spool."""


class ShardSurvey(NamedTuple):
    """A shard's summary as of its end. `is_counted` and `word_usage` have shape (words,)."""

    words: list[str]
    is_counted: np.ndarray
    word_usage: np.ndarray
    statistics: StreamStatistics
    timeline: Timeline
    outcome_counts: dict[str, int]
    duplicates: StateTree


class _SurveyBuilder:
    """Accumulates block statistics as a refresh does, without fitting topics."""

    def __init__(self, task: Task, page_writers: Mapping[str, Callable[[Any], None]]) -> None:
        job, settings = task.job, task.job.settings
        self._job = job
        self._page_writers = page_writers
        self._rng = np.random.default_rng(job.estimator.seed)
        self._encoder = Encoder(
            settings.max_words, settings.stop_words, deduplicate=settings.deduplicate
        )
        self._text_stage = TextStage(self._encoder, settings.stories)
        self._next_serial = task.first_serial
        self._timeline, self._forgetting = Timeline(job.settings.half_life), Forgetting()
        self._statistics = StreamStatistics(
            job.estimator.create_moments(job.refresh_options.max_topics)
        )
        self._decay_factors: list[float] = []
        self._start_block()

    def _start_block(self) -> None:
        self._block = OpenBlock()
        self._records: list[RecordBatch] = []
        self._content_hashes: list[int | None] = []
        self._article_batches: list[ArticleBatch] = []

    def add_batch(
        self, batch: RecordBatch, content_hashes: Sequence[int | None], repeat_codes: bytes
    ) -> None:
        """Add records, with the content hash and the repeat code of each."""
        is_unseen = [code != REREAD for code in repeat_codes]
        serials = list(itertools.compress(itertools.count(self._next_serial), is_unseen))
        is_copy = [code == COPY for code in itertools.compress(repeat_codes, is_unseen)]
        unseen_records = batch.select(is_unseen)
        content_hashes = list(itertools.compress(content_hashes, is_unseen))
        self._next_serial += len(batch)
        self._text_stage.outcome_counts["duplicate"] += len(batch) - len(unseen_records)
        identified_batch = IdentifiedBatch(inputs.validate_batch(unseen_records), serials, is_copy)
        start = 0
        while start < len(unseen_records):
            stop = self._block.add_records(identified_batch, start, self._job.block_limits)
            self._records.append(unseen_records[start:stop])
            self._content_hashes += content_hashes[start:stop]
            start = stop
            if self._block.is_full(self._job.block_limits):
                self._close_block()
            elif self._block.should_encode():
                self._encode_pending()

    def _encode_pending(self) -> None:
        for batch in self._block.get_pending():
            encoded_batch = self._text_stage.encode_records(batch)
            self._block.add_documents([encoded_batch.documents], encoded_batch.metadata)
            self._article_batches.append(encoded_batch.articles)
        self._block.mark_encoded()

    def _close_block(self) -> None:
        self._encode_pending()
        encoder, statistics, job = self._encoder, self._statistics, self._job
        all_documents, metadata = self._block.get_documents()
        new_words = encoder.words[len(self._forgetting.document_frequencies) :]
        times = extract_times(metadata)
        self._timeline.add_times(times)
        documents, weights, rows, decay_factor, keep_mask = self._forgetting.weight_block(
            all_documents, times, job.settings.half_life, encoder, job.estimator.damping
        )
        if not keep_mask.all():
            self._text_stage.trim_vocabulary(keep_mask)
            statistics.renumber(compute_index_mapping(keep_mask), len(encoder))
        documents = statistics.count_block(documents, weights, decay_factor, len(encoder))
        statistics.moments.update(documents, weights, len(encoder), self._rng)
        self._decay_factors.append(decay_factor)
        block = spool.SpooledBlock(
            all_documents, scatter_rows(weights, rows, len(all_documents)), new_words, keep_mask
        )
        records = RecordBatch.concatenate(self._records)
        terms = build_block_terms(self._article_batches, block) if job.settings.stories else None
        page = build_article_page(
            records, self._content_hashes, self._article_batches, terms, job.keeps_articles
        )
        duplicates = records.select((page.outcomes == DUPLICATE).tolist()).to_records()
        self._page_writers[spool.WORDS](block)
        self._page_writers[spool.METADATA](list(zip(*metadata, strict=True)))
        self._page_writers[spool.ARTICLES](page)
        self._page_writers[spool.DUPLICATES]((page.outcomes, duplicates))
        self._start_block()

    def finish(self) -> ShardSurvey:
        self._close_block()
        encoder, encoder_state = self._encoder, self._encoder.get_state()
        self._page_writers[spool.TRAILER](self._decay_factors)
        self._page_writers[spool.TRAILER](encoder_state | {"duplicates": None})
        return ShardSurvey(
            words=encoder.words,
            is_counted=encoder.get_counted_mask(),
            word_usage=self._forgetting.document_frequencies,
            statistics=self._statistics,
            timeline=self._timeline,
            outcome_counts=self._text_stage.outcome_counts,
            duplicates=encoder_state["duplicates"],
        )


def survey_shard(task: Task, context: TaskContext, _: None = None) -> ShardSurvey:
    """Count and spool the words of a shard's records, skipping records read before."""
    batches = PageFile(context.spool_prefix, spool.RECORDS)
    if not batches.path.exists():
        read_shard(task, context)
    repeat_codes, record_count = zlib.decompress(task.repeat_codes), 0
    with contextlib.ExitStack() as stack:
        page_writers = {
            page_kind: stack.enter_context(PageFile(context.spool_prefix, page_kind).open_writer())
            for page_kind in _SURVEY_PAGE_KINDS
        }
        builder = _SurveyBuilder(task, page_writers)
        for batch, content_hashes in batches:
            builder.add_batch(
                batch, content_hashes, repeat_codes[record_count : record_count + len(batch)]
            )
            context.report_progress(record_count := record_count + len(batch))
        shard_survey = builder.finish()
    for page_kind in (spool.RECORDS, spool.DIGESTS):
        PageFile(context.spool_prefix, page_kind).path.unlink(missing_ok=True)
    return shard_survey


def ensure_spool(task: Task, context: TaskContext) -> Path:
    """Return a shard's spool prefix, rebuilding the spool if this worker lacks it."""
    if not PageFile(context.spool_prefix, spool.TRAILER).path.exists():
        survey_shard(task, context)
    return context.spool_prefix
