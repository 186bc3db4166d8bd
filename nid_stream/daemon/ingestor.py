"""Move each batch of records through the stages, in one direction."""

import itertools
from collections.abc import Iterable

from nid_stream.alerts.watcher import Watcher
from nid_stream.archive.writing import deduplication, texts
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.records import inputs
from nid_stream.records.record import RecordBatch
from nid_stream.sinks.shares import ShareQueue
from nid_stream.snapshot.updates import ModelUpdate
from nid_stream.state.contents import State


class Ingestor:
    """The only caller of the stages. Each returns its result, and none calls another.

    A batch goes through these steps:

    1. Identify: drop the records that were read before, and mark copies of earlier texts.
    2. Pass the records to the stages that store their text: the archive, watches and share queue.
    3. Learn: the model's text, topic and story stages, which return a `ModelUpdate` per refresh.
    4. Apply each update to the archive, the share queue and the state's unpublished snapshots.

    Stories are assigned at the next refresh, so call `assign_stories` before saving `state`.

    Parameters
    ----------
    state
        Holds the model, and collects its snapshots and events for publication.
    archive
        Resumed from the same checkpoint as `state`.
    watcher, share_queue
        The stages for watches and for `--shares`, if the run has them.
    """

    def __init__(
        self,
        state: State,
        archive: ArchiveWriter,
        watcher: Watcher | None = None,
        share_queue: ShareQueue | None = None,
    ) -> None:
        self._state, self._model, self._archive = state, state.model, archive
        self._watcher, self._share_queue = watcher, share_queue

    def ingest(self, batch: RecordBatch, rejected_count: int = 0) -> None:
        """Learn and archive `batch`, and count the records that its sources have rejected."""
        digests = deduplication.compute_digests(batch)
        repeat_types = self._archive.classify_digests(digests, self._model.settings.deduplicate)
        is_unseen = [repeat_type != deduplication.REREAD for repeat_type in repeat_types]
        is_copy = [
            repeat_type == deduplication.COPY
            for repeat_type in itertools.compress(repeat_types, is_unseen)
        ]
        unseen_records = batch.select(is_unseen)
        self._archive.add_digests(itertools.compress(digests, is_unseen))
        self._model.count_skipped(len(batch) - len(unseen_records), rejected_count)

        first_serial = self._model.next_serial
        is_article = texts.find_articles(unseen_records)
        serials = list(itertools.compress(itertools.count(first_serial), is_article))
        articles = unseen_records.select(is_article)
        article_keys = self._archive.add_articles(serials, articles)
        if self._watcher:
            self._watcher.add_articles(article_keys, articles)
        if self._share_queue:
            self._share_queue.add_records(batch, is_unseen, first_serial)

        self._apply_updates(self._model.learn_batch(inputs.validate_batch(unseen_records), is_copy))
        self._model.encode_pending()
        self._archive.commit_if_full()

    def assign_stories(self) -> None:
        """Assign every ingested record to a story, without creating a snapshot."""
        self._apply_updates([self._model.assign_stories()])

    def refresh(self) -> None:
        """Create a snapshot whose topics and stories include every ingested record."""
        self._apply_updates([self._model.refresh()])
        self._model.warn_about_unseen_subjects()

    def refresh_stories(self) -> None:
        """Create a snapshot with the current stories and counts, and the topics unchanged."""
        self._apply_updates([self._model.refresh_stories()])

    def _apply_updates(self, updates: Iterable[ModelUpdate]) -> None:
        for update in updates:
            self._archive.apply_update(update)
            if self._share_queue:
                self._share_queue.apply_update(update)
            if update.snapshot:
                self._state.add_snapshot(update.snapshot, update.previous)
