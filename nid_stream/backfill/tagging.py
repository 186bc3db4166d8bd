"""The last round: workers compute topic shares, and the coordinator writes the archive."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nid_stream.archive.publications import get_publication_stamp
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.backfill import spool
from nid_stream.backfill.article_pages import ArticlePage
from nid_stream.backfill.refinement import create_fitted_window
from nid_stream.backfill.spool import PageFile
from nid_stream.backfill.story_replay import StoryReplay
from nid_stream.backfill.survey import ensure_spool
from nid_stream.backfill.tasks import Task, TaskContext
from nid_stream.compute.sparse import Documents
from nid_stream.records.record import DUPLICATE, LEARNED, RecordBatch
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.updates import ModelUpdate, TopicFit
from nid_stream.state.reader import format_current_time
from nid_stream.stories.tracker import ArticleBatch, skip_stories
from nid_stream.text import Lexicon
from nid_stream.topics.topic_set import TopicSet


class FinalTopics(NamedTuple):
    """The final snapshot, with the lexicon and topics that it was built from."""

    snapshot: Snapshot
    lexicon: Lexicon
    topics: TopicSet


def tag_shard(task: Task, context: TaskContext, final_topics: FinalTopics) -> None:
    """Spool each block's (documents, topics) shares, with zeros for a document of unknown words.

    As in `run`, learned documents are fitted, and a duplicate's shares are inferred from its text.
    """
    spool_prefix = ensure_spool(task, context)
    topic_count = len(final_topics.topics)
    record_count = 0
    blocks = zip(
        spool.iter_blocks(spool_prefix, final_topics.lexicon),
        PageFile(spool_prefix, spool.DUPLICATES),
        strict=True,
    )
    with PageFile(spool_prefix, spool.SHARES).open_writer() as write_page:
        for (block, slots), (outcomes, duplicates) in blocks:
            shares = np.zeros((len(outcomes), topic_count), np.float32)
            documents = block.documents.renumber(slots)
            if topic_count and len(nonempty_rows := np.flatnonzero(documents.sizes)):
                window = create_fitted_window(
                    documents.take(nonempty_rows), np.ones(len(nonempty_rows)), final_topics.topics
                )
                learned_rows = np.flatnonzero(outcomes == LEARNED)
                shares[learned_rows[nonempty_rows]] = window.compute_proportions(topic_count)
            if duplicates:
                shares[outcomes == DUPLICATE] = final_topics.snapshot.transform_records(duplicates)
            write_page(shares)
            context.report_progress(record_count := record_count + len(outcomes))


class ShardArchiver:
    """Writes each block to the archive as the `ModelUpdate` that a live model would return.

    Runs on the coordinator. Shards must be added in reading order.
    """

    def __init__(
        self,
        archive: ArchiveWriter,
        snapshot: Snapshot,
        is_settled: bool,
        story_replay: StoryReplay | None,
    ) -> None:
        self._archive, self._snapshot, self._story_replay = archive, snapshot, story_replay
        # A birth event would make the writer retag the articles that it has already tagged.
        self._snapshot_without_events = dataclasses.replace(snapshot, events=())
        self._is_settled, self._read_count = is_settled, 0

    def add_shard(self, pages: Iterable[Sequence[Any]], first_row: int) -> None:
        """Write a shard's `(ArticlePage, shares)` pairs. `first_row` is for `StoryReplay`."""
        if self._story_replay:
            self._story_replay.begin_shard(first_row)
        for page, shares in pages:
            if self._archive.is_full:
                self._commit()
            if len(page.serials):
                self._add_page(page, shares)

    def _add_page(self, page: ArticlePage, shares: np.ndarray) -> None:
        serials, null_column = page.serials, [None] * len(page.article_rows)
        # The texts stayed on the worker, so the archive receives only their excerpts.
        articles: RecordBatch = RecordBatch(
            [""] * len(null_column), null_column, page.times, null_column, null_column, page.outlets
        )
        self._archive.add_articles(serials[page.article_rows].tolist(), articles, page.excerpts)
        if self._story_replay and page.terms:
            assignments = self._story_replay.assign_page(page, page.terms)
        else:
            assignments = skip_stories(ArticleBatch(serials, page.outcomes, ()))
        topic_fit = TopicFit(
            self._snapshot_without_events,
            serials,
            shares.__getitem__,
            Documents.create_empty(),
            self._is_settled,
        )
        self._archive.apply_update(ModelUpdate([assignments], topic_fit))
        self._read_count = int(serials[-1]) + 1

    def _commit(self) -> None:
        stamp = get_publication_stamp(
            {"version": self._snapshot.version, "published": format_current_time()}
        )
        self._archive.add_events(
            [event.to_dict() | stamp for event in self.update_snapshot().story_events]
        )
        self._archive.commit()

    def update_snapshot(self) -> Snapshot:
        """Return the snapshot with the current stories and the unarchived story events."""
        if not self._story_replay:
            return self._snapshot
        snapshot, stories = self._story_replay.tracker.add_to_snapshot(
            self._snapshot, self._read_count
        )
        self._archive.apply_update(ModelUpdate(stories=stories))
        return snapshot
