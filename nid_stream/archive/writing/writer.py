"""Write articles, with their topics and stories, to the archive."""

import contextlib
import logging
import secrets
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nid_stream.archive import pairing, publications, schema
from nid_stream.archive.database import execute_with_rows, open_for_writing, translate_sqlite_errors
from nid_stream.archive.writing import (
    articles,
    coverage,
    deduplication,
    dropped_articles,
    retention,
    texts,
)
from nid_stream.archive.writing.keys import KeyAllocator
from nid_stream.archive.writing.tagger import Tagger
from nid_stream.archive.writing.transaction import Transaction
from nid_stream.persistence.storage import StateTree
from nid_stream.records.record import Record, RecordBatch, estimate_bytes
from nid_stream.snapshot.story import Story
from nid_stream.snapshot.summary import build_topic_label
from nid_stream.snapshot.updates import Assignments, ModelUpdate, TopicFit
from nid_stream.utils import atomic

logger = logging.getLogger(__name__)

MAX_UNCOMMITTED_RECORDS, MAX_UNCOMMITTED_BYTES = 100_000, 64 << 20
"""These bound memory, since a transaction retains its steps in case it must replay them."""


class ArchiveWriter:
    """The archive's only writer. `StateDirectory` creates it and includes it in checkpoints.

    After `resume`, each batch goes through `classify_digests`, `add_digests` and `add_articles`,
    and then the model's results for it go through `apply_update`.
    """

    def __init__(self, state_directory: Path) -> None:
        self._path = state_directory / schema.ARCHIVE_FILENAME
        with translate_sqlite_errors(self._path):
            if not self._path.exists():
                _create_archive(self._path)
            database = open_for_writing(self._path)
            is_new = not schema.get_metadata(database, "is_filled")
            self._read_connection = sqlite3.connect(self._path, check_same_thread=False)
        self._transaction = Transaction(database, self._path)
        self._digest_index = deduplication.DigestIndex(self._read_connection)
        self._transaction.add_step(dropped_articles.upgrade_archive)
        if is_new:
            self._transaction.add_step(publications.import_journals, state_directory)
            self._transaction.add_step(schema.set_metadata, "is_filled", True)
        self._generation = self._saved_generation = self._digest_count = self._uncommitted_count = 0
        self._max_articles = self._uncommitted_bytes = 0
        self._ended_hidden_topics: tuple[int, ...] = ()
        """Topics that were hidden when they ended. Their articles must not be retagged."""
        self._tagger = Tagger(None, self._load_texts)
        self._is_settled = False
        self._merges: list[tuple[int, int]] = []
        self._end_serial = 0
        self.key_allocator = KeyAllocator()

    def close(self) -> None:
        """Close the connections, discarding uncommitted writes."""
        self._read_connection.close()
        self._transaction.close()

    def pair_with_state(self, state: StateTree | None, published: pairing.PublishedState) -> None:
        """Raise `ArchiveMismatchError` unless `state` and `published` match. Call `resume` next."""
        with translate_sqlite_errors(self._path):
            pairing.validate_pair(self._read_connection, self._path, state, published)
            if state and pairing.is_unpaired(self._read_connection):
                logger.warning("%s was missing: continuing without earlier articles", self._path)
        self._transaction.add_step(pairing.pair_archive, published)

    def resume(
        self,
        state: StateTree | None,
        max_articles: int,
        next_serial: int = 0,
        topic_ids: Sequence[int] = (),
        is_settled: bool = False,
    ) -> None:
        """Roll back to a `state` from `begin_checkpoint`, or to the start if it is None.

        The last three parameters describe the model of the same checkpoint.
        """
        self._saved_generation = state["generation"] if state else 0
        self._generation = self._saved_generation + 1
        self._digest_count = state["digests"] if state else 0
        self._tagger = Tagger(state and state["tagger"], self._load_texts)
        self._merges, self._end_serial, self._max_articles = [], next_serial, max_articles
        self._is_settled = is_settled
        self.key_allocator.last_timestamp = state["last_timestamp"] if state else None
        token = state["token"] if state else None
        self._transaction.add_step(pairing.add_token, self._saved_generation, token)
        self._transaction.add_step(
            retention.roll_back_to_checkpoint, self._saved_generation, self._digest_count
        )
        self._transaction.add_step(schema.set_metadata, "keeps_articles", max_articles > 0)
        with translate_sqlite_errors(self._path):
            has_texts = schema.get_metadata(self._read_connection, "keeps_articles")
        if has_texts and not max_articles:
            self._transaction.add_step(retention.drop_texts)
            self._transaction.compact()
        self._commit()
        hidden_sql = "SELECT topic FROM topics WHERE is_hidden"
        hidden_rows = self._read_connection.execute(hidden_sql).fetchall()
        self._ended_hidden_topics = tuple(
            topic for (topic,) in hidden_rows if topic not in topic_ids
        )

    @property
    def is_full(self) -> bool:
        """Whether a limit on uncommitted data is reached, so reading must wait for a commit."""
        return (
            self._uncommitted_count >= MAX_UNCOMMITTED_RECORDS
            or self._uncommitted_bytes >= MAX_UNCOMMITTED_BYTES
        )

    def commit_if_full(self) -> None:
        """Commit if `is_full`. After a disk error, `is_full` holds until a checkpoint succeeds."""
        if self.is_full and not self._transaction.has_failed:
            with contextlib.suppress(OSError):
                self._commit()

    def classify_digests(
        self, digests: Sequence[deduplication.Digest | None], deduplicate: bool
    ) -> list[int]:
        """Return `NEW`, `COPY` or `REREAD` for each record; all `NEW` unless `deduplicate`."""
        if not deduplicate:
            return [deduplication.NEW] * len(digests)
        with translate_sqlite_errors(self._path):
            return self._digest_index.classify_digests(digests)

    def add_digests(self, digests: Iterable[deduplication.Digest | None]) -> None:
        """Store the digests of the records that were not classified as `REREAD`."""
        valid_digests = list(filter(None, digests))
        self._queue_write(
            deduplication.store_digests,
            valid_digests,
            self._digest_count,
            max(deduplication.DIGEST_CAPACITY, self._max_articles),
        )
        self._digest_count += len(valid_digests)

    def add_articles(
        self, serials: Sequence[int], batch: RecordBatch, excerpts: texts.Columns | None = None
    ) -> list[int]:
        """Add articles in ascending order of `serials`, and return their keys.

        `excerpts` is the result of `texts.build_excerpts`, if the caller already has it.
        """
        key_array, are_dated = self.key_allocator.assign_keys(serials, batch.times)
        keys: list[int] = key_array.tolist()
        outlets = list(map(schema.compute_outlet_key, batch.outlets))
        self._tagger.add_articles(serials, key_array, outlets, batch)
        outlet_items = dict(zip(batch.outlets, outlets, strict=True)).items()
        if outlet_rows := [
            (key, name[: texts.MAX_FIELD_LENGTH]) for name, key in outlet_items if name and key
        ]:
            self._queue_write(
                execute_with_rows, "INSERT OR IGNORE INTO outlets VALUES {}", outlet_rows
            )
        if self._max_articles:
            columns = [keys, [self._generation] * len(keys), (1 * are_dated).tolist(), outlets]
            excerpts = excerpts or texts.build_excerpts(batch)
            self._queue_write(texts.store_texts, columns + excerpts)
            self._uncommitted_bytes += estimate_bytes(excerpts)
        self._uncommitted_count += len(keys)
        return keys

    def apply_update(self, update: ModelUpdate) -> None:
        """Write the outcomes, stories and topics that the model has found for added articles."""
        for assignments in update.assignments:
            self._add_assignments(assignments)
        if update.fit:
            self._tag_articles(update.fit)
        self._write_stories(update.stories)

    def _add_assignments(self, assignments: Assignments) -> None:
        self._tagger.record_outcomes(
            assignments.serials, assignments.outcomes, assignments.story_ids
        )
        self._end_serial = int(assignments.serials.max(initial=self._end_serial - 1)) + 1
        self._merges += assignments.merges
        self._write_stories(assignments.stories)

    def _tag_articles(self, fit: TopicFit) -> None:
        snapshot, was_settled = fit.snapshot, self._is_settled
        hidden_topic_ids = (*self._ended_hidden_topics, *fit.hidden_topic_ids)
        self._ended_hidden_topics = tuple(set(hidden_topic_ids).difference(snapshot.topic_ids))
        self._is_settled = fit.is_settled
        if snapshot.topics:
            retagged_articles, previous_articles = self._tagger.tag_articles(
                snapshot,
                fit.serials,
                fit.compute_shares,
                self._end_serial,
                was_settled,
                hidden_topic_ids,
            )
            self._queue_write(articles.retag_articles, retagged_articles, self._generation)
            tagged_articles = np.concatenate([retagged_articles, self._write_new_articles()])
            labels = {topic.id: build_topic_label(None, topic.phrases) for topic in snapshot.topics}
            self._queue_write(
                coverage.update_coverage, tagged_articles, previous_articles, self._generation
            )
            self._queue_write(coverage.add_labels, tagged_articles, labels, not was_settled)
            if not was_settled:
                valid_topic_ids = (*snapshot.topic_ids, *hidden_topic_ids)
                self._queue_write(articles.retag_stories, valid_topic_ids, self._generation)
        else:
            self._write_new_articles()
        self._tagger.evict_articles(fit.serials, fit.is_settled)

    def _write_stories(self, stories: Sequence[Story]) -> None:
        if stories:
            context = self._generation, round(self.key_allocator.now), self._ended_hidden_topics
            self._queue_write(articles.upsert_stories, stories, *context)

    def add_events(self, events: Sequence[publications.Json]) -> None:
        """Store stamped events that no published snapshot will contain."""
        self._queue_write(publications.add_events, events)

    def _write_new_articles(self) -> np.ndarray:
        new_articles = self._tagger.take_new_articles(self._end_serial)
        if len(new_articles) and self._max_articles:
            self._queue_write(articles.insert_articles, new_articles, self._generation)
        elif len(new_articles):
            self._queue_write(articles.insert_unkept_articles, new_articles, self._generation)
        if self._merges:
            self._queue_write(articles.merge_stories, self._merges, self._generation)
            self._merges = []
        return new_articles

    def _load_texts(self, keys: list[int]) -> list[Record]:
        query = "SELECT coalesce(lead, ''), title FROM texts WHERE key = ?"
        results = (self._read_connection.execute(query, [key]).fetchall() for key in keys)
        return [Record(*rows[0]) if rows else Record("") for rows in results]

    def _queue_write(self, step: Callable[..., None], *arguments: Any) -> None:
        self._transaction.add_step(_run_in_generation, self._generation, step, arguments)

    def commit(self) -> None:
        """Make every article that the model has read visible to readers."""
        self._flush_and_trim()
        self._commit()

    def commit_without_trimming(self) -> None:
        """Like `commit`, but retain the articles beyond the limit until the next `commit`."""
        self._write_new_articles()
        self._commit()

    def _flush_and_trim(self) -> None:
        self._write_new_articles()
        self._transaction.add_step(retention.trim_articles, self._max_articles)

    def _commit(self) -> None:
        self._transaction.add_step(texts.flush_index)
        self._transaction.commit()
        self._digest_index.mark_committed()
        self._uncommitted_count = self._uncommitted_bytes = 0

    def begin_checkpoint(self) -> StateTree:
        """Start a commit, and return the state that a checkpoint must hold for `resume`.

        `commit` must succeed before the checkpoint takes effect. Then call `finish_checkpoint`.
        """
        self._flush_and_trim()
        self._transaction.add_step(texts.flush_index)
        token = secrets.token_hex(8)
        self._transaction.add_step(pairing.add_token, self._generation, token)
        self._transaction.begin_commit()
        state = {
            "generation": self._generation,
            "token": token,
            "digests": self._digest_count,
            "last_timestamp": self.key_allocator.last_timestamp,
        }
        self._generation += 1
        return {**state, "tagger": self._tagger.get_state()}

    def finish_checkpoint(self) -> None:
        """Prune undo rows after a checkpoint is saved. Only it and its predecessor remain."""
        self._transaction.add_step(retention.prune_undo_rows, self._saved_generation)
        self._transaction.add_step(pairing.prune_tokens, self._saved_generation)
        self._saved_generation = self._generation - 1

    def publish(
        self, snapshots: Sequence[publications.Json], names: Mapping[str, publications.Json]
    ) -> None:
        """Store and commit published `snapshots`, and the user-assigned topic `names`."""
        for snapshot in snapshots:
            self._transaction.add_step(publications.store_snapshot, snapshot)
        self._transaction.add_step(publications.store_topic_names, names)
        self._commit()


def _create_archive(path: Path) -> None:
    """Create an unpaired archive atomically, since a run refuses an empty file at `path`."""
    with tempfile.TemporaryDirectory(atomic.PARTIAL_SUFFIX, f".{path.name}.", path.parent) as name:
        partial_path = Path(name) / path.name
        with contextlib.closing(open_for_writing(partial_path)) as database:
            pairing.mark_unpaired(database)
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # `close` would ignore an error.
        for suffix in ("-wal", "-shm"):  # Those of a deleted archive would corrupt the new one.
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        partial_path.replace(path)
    atomic.sync_directory(path.parent)


def _run_in_generation(
    database: sqlite3.Connection, generation: int, step: Callable[..., None], arguments: Any
) -> None:
    schema.set_metadata(database, "generation", generation)
    step(database, *arguments)
