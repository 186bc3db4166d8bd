"""Move batches through the text, topic and story stages, and return the results."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nid_stream import priors
from nid_stream.compute import threads
from nid_stream.compute.garbage_collection import pause_garbage_collection
from nid_stream.config.model import ModelSettings
from nid_stream.errors import NidStreamError
from nid_stream.model.open_block import BlockLimits, IdentifiedBatch, OpenBlock
from nid_stream.model.settling import has_settled
from nid_stream.model.text_stage import EncodedBatch, TextStage
from nid_stream.model.topic_stage import LearnedBlock, TopicStage
from nid_stream.model.validation import validate_prior
from nid_stream.persistence.storage import StateTree
from nid_stream.records import inputs
from nid_stream.records.record import OUTCOMES
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.story import Story
from nid_stream.snapshot.summary import build_topic_label
from nid_stream.snapshot.updates import Assignments, ModelUpdate, TopicFit
from nid_stream.stories.tracker import ArticleBatch, StoryTracker, skip_stories
from nid_stream.text import Encoder
from nid_stream.text.tokens.tokenizing import Tokenizer, Tokens
from nid_stream.topics.constants import MAX_BLOCK_ENTRIES
from nid_stream.topics.plan import Estimator, compute_block_size, estimate_documents_needed
from nid_stream.utils.interrupts import run_uninterrupted
from nid_stream.utils.undo_log import UndoLog

logger = logging.getLogger(__name__)

_SETTINGS_THAT_FORCE_A_REFRESH = {"n_topics", "stop_words", "stories", "subjects"}


class ModelPipeline:
    """All that a model has learned. `TopicModel` and the daemon's `Ingestor` both drive it.

    Records wait in the open block, and are encoded in large batches. When the block is full, its
    topics are learned while another thread assigns its stories. Every step returns a
    `ModelUpdate`. So that no assignment is lost, the methods that need current stories and return
    no update raise `RuntimeError` unless `assign_stories` was called first.

    Parameters
    ----------
    settings
        The model's validated settings.
    tokenizer
        The user's tokenizer, or None for the built-in one.

    Attributes
    ----------
    snapshot : the latest one, or None before the first refresh
    is_describing_changes : whether updates describe every changed story, as an archive needs
    """

    def __init__(self, settings: ModelSettings, tokenizer: Tokenizer | None = None) -> None:
        settings.validate_subject_count()
        validate_prior(settings.prior)
        self.settings = settings
        self.snapshot: Snapshot | None = None
        self.is_describing_changes = True
        encoder = Encoder(settings.max_words, settings.stop_words, tokenizer, settings.deduplicate)
        self._block = OpenBlock()
        self._text = TextStage(encoder, settings.stories)
        self._topics = TopicStage(Estimator.from_settings(settings))
        self._stories = StoryTracker(encoder) if settings.stories else None
        self._next_story_id = 0
        """Used while stories are off, so that no id is issued twice."""
        self._unassigned: list[ArticleBatch] = []
        self._unreturned_assignments: list[Assignments] = []
        """Retained until an update returns them, so that an exception loses none."""
        self._wait_for_assignments: Callable[[], None] | None = None
        self._is_reconfigured = False
        """Whether a changed setting calls for a refresh, even without new documents."""

    @classmethod
    def from_stages(
        cls,
        settings: ModelSettings,
        encoder: Encoder,
        topics: TopicStage,
        stories: StoryTracker | None,
        snapshot: Snapshot,
    ) -> ModelPipeline:
        """Return a pipeline that continues from the stages of a backfill."""
        pipeline = cls(settings)
        pipeline._text.encoder, pipeline._topics, pipeline._stories = encoder, topics, stories
        counts = pipeline._text.outcome_counts
        counts.update({outcome: snapshot.documents[outcome] for outcome in counts})
        pipeline.snapshot = snapshot
        return pipeline

    @property
    def documents(self) -> dict[str, int]:
        """The number of records read, and the number with each outcome."""
        self.encode_pending()
        counts = self._text.outcome_counts
        return {"read": sum(counts.values()), **counts}

    @property
    def next_serial(self) -> int:
        """The serial number of the next record, which is the number read but not rejected."""
        counts = self._text.outcome_counts
        return sum(map(counts.__getitem__, OUTCOMES)) + self._block.pending_count

    @property
    def unrefreshed_count(self) -> int:
        """The number of records added since the last refresh."""
        return self._block.document_count

    @property
    def missing_document_count(self) -> int:
        """About how many more documents the first topic needs; 0 once there are topics."""
        if self.snapshot and self.snapshot.topics:
            return 0
        return estimate_documents_needed(self.documents["learned"])

    @property
    def is_settled(self) -> bool:
        """Whether the topics of the latest snapshot have settled."""
        return has_settled(self.snapshot, self.settings.half_life)

    def count_skipped(self, duplicate_count: int = 0, rejected_count: int = 0) -> None:
        """Count records that were dropped before the model. Duplicates use up serial numbers."""
        self._text.outcome_counts["duplicate"] += duplicate_count
        self._text.outcome_counts["rejected"] += rejected_count

    def learn_batch(
        self, records: inputs.ValidatedBatch, is_copy: Sequence[bool] | None = None
    ) -> Iterator[ModelUpdate]:
        """Add `records`, and yield the update of each refresh that falls due among them.

        `is_copy` marks the texts that the caller knows to be copies of earlier ones.
        """
        record_count, first_serial = len(records), self.next_serial
        serials = range(first_serial, first_serial + record_count)
        batch, start = IdentifiedBatch(records, serials, is_copy or (False,) * record_count), 0
        while start < record_count:
            limits = self._get_block_limits()
            start = self._block.add_records(batch, start, limits)
            if self._block.is_full(limits):
                yield self.refresh()
            elif self._block.should_encode():
                self.encode_pending()

    def learn_matrix(self, matrix: inputs.CountMatrix, times: np.ndarray) -> Iterator[ModelUpdate]:
        """Add the rows of `matrix`, and yield as `learn_batch` does. `times` has shape (rows,)."""
        self.encode_pending()
        documents, start = matrix.documents, 0
        cached_slots = np.full(len(matrix.words), -1, np.int32)
        while start < len(documents):
            block, limits = self._block, self._get_block_limits()
            last_entry = documents.indptr[start] + limits.max_entries - block.entry_count
            stop = min(
                start + limits.max_documents - block.document_count,
                np.searchsorted(documents.indptr, last_entry),
            )
            stop = min(max(stop, start + 1), len(documents))
            rows = matrix._replace(documents=documents.slice_rows(start, stop))
            run_uninterrupted(self._encode_matrix, rows, times[start:stop], cached_slots)
            if block.is_full(limits):
                word_count = len(self._text.encoder)
                yield self.refresh()
                if len(self._text.encoder) < word_count:
                    cached_slots[:] = -1
            start = stop

    def _get_block_limits(self) -> BlockLimits:
        settings, statistics = self.settings, self._topics.learner.statistics
        max_documents = settings.refresh_every or compute_block_size(
            statistics.document_count,
            statistics.effective_count,
            has_half_life=settings.half_life is not None,
        )
        return BlockLimits(max_documents, MAX_BLOCK_ENTRIES)

    def encode_pending(self) -> None:
        """Encode the buffered records. If the user's tokenizer raises, they are discarded."""
        if not (batches := self._block.get_pending()):
            return
        try:
            custom_tokens = [self._text.tokenize_custom(batch) for batch in batches]
        except BaseException:
            if self._text.encoder.has_custom_tokenizer:
                self._block.discard_pending()
            raise
        run_uninterrupted(self._encode_batches, batches, custom_tokens)

    def _encode_batches(
        self, batches: list[IdentifiedBatch], custom_tokens: list[Tokens | None]
    ) -> None:
        record_count = self._block.pending_count
        with self._text.reject_on_error(record_count):
            try:
                self._block.mark_encoded()
            finally:
                self._block.discard_pending()  # Rejected records must not stay pending.
            encoded_batches = [
                self._text.encode_records(batch, tokens)
                for batch, tokens in zip(batches, custom_tokens, strict=True)
            ]
            self._add_encoded(encoded_batches)

    def _encode_matrix(
        self, matrix: inputs.CountMatrix, times: np.ndarray, cached_slots: np.ndarray
    ) -> None:
        first_serial = self.next_serial
        self._block.mark_encoded(len(times), len(matrix.documents.words))
        with self._text.reject_on_error(len(times)):
            self._add_encoded([self._text.encode_matrix(matrix, times, first_serial, cached_slots)])

    def _add_encoded(self, batches: list[EncodedBatch]) -> None:
        self._block.add_documents(
            [batch.documents for batch in batches],
            [metadata for batch in batches for metadata in batch.metadata],
        )
        self._unassigned += [batch.articles for batch in batches]

    def assign_stories(self) -> ModelUpdate:
        """Give every added record its story now, without waiting for the next refresh."""
        self.encode_pending()
        run_uninterrupted(self._finish_assigning)
        update = ModelUpdate(self._unreturned_assignments)
        self._unreturned_assignments = []
        return update

    def _start_assigning(self) -> None:
        """Assign stories on another thread. Call `_finish_assigning` before the encoder changes."""
        if self._unassigned and not self._wait_for_assignments:
            self._wait_for_assignments = threads.submit_task(self._assign_encoded)

    def _finish_assigning(self) -> None:
        wait, self._wait_for_assignments = self._wait_for_assignments, None
        if wait:
            wait()
        self._assign_encoded()

    @pause_garbage_collection()
    def _assign_encoded(self) -> None:
        while self._unassigned:
            self._unreturned_assignments.append(self._assign_batch(self._unassigned[0]))
            del self._unassigned[0]

    def _assign_batch(self, batch: ArticleBatch) -> Assignments:
        if not self._stories:
            return skip_stories(batch)
        try:
            return self._stories.assign_batch(batch, self.is_describing_changes)
        except BaseException:
            # The story tables change in place, and are too large to copy before each batch.
            logger.warning("Story assignment failed, so the open stories are discarded.")
            self._next_story_id, self._stories = self._stories.next_id, None
            self._update_story_stage()
            self._unassigned[0] = batch._replace(chunks=())  # A retry could fail forever.
            raise

    def _require_assigned(self) -> None:
        if self._unassigned or self._unreturned_assignments or self._block.pending_count:
            raise RuntimeError("assign_stories must be called first")

    def refresh(self) -> ModelUpdate:
        """Learn the open block. If that raises or is interrupted, it can be called again."""
        self.encode_pending()
        if self.snapshot and not (self._block.document_count or self._is_reconfigured):
            return self.refresh_stories()
        try:
            run_uninterrupted(self._start_assigning)
            documents, metadata = self._block.get_documents()
            learned_block = self._topics.learn_block(
                documents, metadata, self._text.encoder, self.settings, self.snapshot
            )
            return run_uninterrupted(self._finish_refresh, learned_block)
        except BaseException:
            run_uninterrupted(self._abort_refresh)
            raise

    def _abort_refresh(self) -> None:
        """Roll back the topics, and retain the story assignments for the next update."""
        self._topics.roll_back()
        self._finish_assigning()

    @pause_garbage_collection()
    def _finish_refresh(self, learned_block: LearnedBlock) -> ModelUpdate:
        self._finish_assigning()
        with UndoLog() as undo_log:
            update = self._apply_block(learned_block, undo_log)
            self._topics.commit()
        return update

    def _apply_block(self, learned_block: LearnedBlock, undo_log: UndoLog) -> ModelUpdate:
        """Trim the vocabulary, describe the topics, and start the next block."""
        previous = self.snapshot
        undo_log.save_attributes(self)
        if not learned_block.keep_mask.all():
            self._text.save_slots(undo_log)
            self._text.trim_vocabulary(learned_block.keep_mask)
            if self._stories:
                self._stories.save_slots(undo_log)
                self._stories.trim_vocabulary(learned_block.keep_mask)
        snapshot, description = self._topics.describe_topics(
            learned_block, self._text.encoder, previous, self.documents
        )
        self._block, self._is_reconfigured = OpenBlock(), False
        fit = TopicFit(
            snapshot,
            np.array([metadata.serial for metadata in description.metadata], np.int64),
            description.compute_shares,
            description.documents,
            has_settled(snapshot, self.settings.half_life),
            [topic.id for topic in previous.topics if topic.hidden] if previous else (),
        )
        return self._set_snapshot(snapshot, undo_log, fit)

    def refresh_stories(self) -> ModelUpdate:
        """Make a snapshot with the current stories and counts, unless the latest one has them."""
        if not (latest := self.snapshot):
            return self.refresh()
        if latest.documents == self.documents:
            return self.assign_stories()
        snapshot = dataclasses.replace(
            latest, version=latest.version + 1, documents=self.documents, events=(), story_events=()
        )
        return run_uninterrupted(self._finish_story_refresh, snapshot)

    def _finish_story_refresh(self, snapshot: Snapshot) -> ModelUpdate:
        self._finish_assigning()
        with UndoLog() as undo_log:
            return self._set_snapshot(snapshot, undo_log)

    def _set_snapshot(
        self, snapshot: Snapshot, undo_log: UndoLog, fit: TopicFit | None = None
    ) -> ModelUpdate:
        """Add the current stories to `snapshot`, and make it the latest."""
        changed_stories: Sequence[Story] = ()
        if self._stories:
            self._stories.save_snapshot_state(undo_log)
            snapshot, changed_stories = self._stories.add_to_snapshot(
                snapshot, self.next_serial, self.is_describing_changes
            )
        update = ModelUpdate(
            self._unreturned_assignments, fit, changed_stories, snapshot, self.snapshot
        )
        self.snapshot, self._unreturned_assignments = snapshot, []
        return update

    def warn_about_unseen_subjects(self) -> None:
        """Log, once for each, the subjects none of whose words has been seen."""
        self._topics.warn_about_unseen_subjects(self.settings.subjects)

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Change settings from the next refresh on. Raises for one that is fixed or invalid."""
        previous, settings = self.settings, self.settings.apply_changes(changes)
        settings.validate_subject_count()
        self._require_assigned()
        changed = {name for name in changes if getattr(settings, name) != getattr(previous, name)}
        self._restart_subjects(settings.subjects.keys() - previous.subjects.keys())
        self.settings = settings
        self._text.encoder.configure(settings.stop_words, settings.deduplicate)
        self._update_story_stage()
        if "n_topics" in changed:
            self._topics.learner.schedule_selection()
        self._is_reconfigured |= bool(changed & _SETTINGS_THAT_FORCE_A_REFRESH)

    def _restart_subjects(self, names: set[str]) -> None:
        """Detach each of the subjects `names` from its earlier topic, if that has lost its name."""
        identities = self._topics.learner.identities
        named_ids = {t.id for t in self.snapshot.topics if t.name} if self.snapshot else ()
        identities.subject_ids = {
            name: topic_id
            for name, topic_id in identities.subject_ids.items()
            if name not in names or topic_id in named_ids
        }

    def _update_story_stage(self) -> None:
        """Start or stop the story stage, to match `settings.stories`."""
        self._text.is_counting_terms = self.settings.stories
        if self.settings.stories and not self._stories:
            self._stories = StoryTracker(self._text.encoder, self._next_story_id)
            self._stories.snapshot = self.snapshot
        elif self._stories and not self.settings.stories:
            self._next_story_id, self._stories = self._stories.next_id, None

    def name_topic(self, topic_id: int, name: str | None) -> None:
        """Set or, with None or a blank `name`, remove a topic's name."""
        self._edit_topic(topic_id, name=(inputs.coerce_text(name) or "").strip() or None)

    def hide_topic(self, topic_id: int, hidden: bool) -> None:
        """Set a topic's `hidden` flag."""
        self._edit_topic(topic_id, hidden=bool(hidden))

    def _edit_topic(self, topic_id: int, **changes: Any) -> None:
        """Change a topic in the latest snapshot, from which later snapshots inherit the change."""
        if not self.snapshot or topic_id not in self.snapshot.topic_ids:
            raise NidStreamError(f"there is no topic {topic_id!r}")
        topics = list(self.snapshot.topics)
        index = self.snapshot.topic_ids.index(topic_id)
        topic = dataclasses.replace(topics[index], **changes)
        topics[index] = dataclasses.replace(
            topic, label=build_topic_label(topic.name, topic.phrases)
        )
        self.snapshot = dataclasses.replace(self.snapshot, topics=tuple(topics))

    @property
    def next_topic_id(self) -> int:
        """The id of the next new topic."""
        return self._topics.learner.identities.next_id

    @property
    def next_story_id(self) -> int:
        """The id of the next new story."""
        self._require_assigned()
        return self._stories.next_id if self._stories else self._next_story_id

    def reserve_ids(self, min_topic_id: int, min_story_id: int) -> None:
        """Issue no id below these, as after a return to an older checkpoint."""
        self._topics.learner.identities.next_id = max(self.next_topic_id, min_topic_id)
        self._next_story_id = max(self.next_story_id, min_story_id)
        if self._stories:
            self._stories.next_id = self._next_story_id

    def get_state(self) -> StateTree:
        """Return the argument of `from_state`. It shares arrays: write it before learning more."""
        self._require_assigned()
        settings = self.settings.to_dict()
        if not isinstance(self.settings.prior, str):
            settings["prior"] = self.settings.prior.get_state()
        return {
            "settings": settings,
            "intake": {**self._block.get_state(), "tally": dict(self._text.outcome_counts)},
            "encoder": self._text.encoder.get_state(),
            "engine": self._topics.get_state(),
            "snapshot": self.snapshot and self.snapshot.get_state(),
            "stories": self._stories and self._stories.get_state(),
            "next_story_id": self._next_story_id,
            "reconfigured": self._is_reconfigured,
        }

    @classmethod
    def from_state(cls, tree: StateTree, tokenizer: Tokenizer | None = None) -> ModelPipeline:
        """Return a pipeline that continues exactly where `get_state` was called."""
        settings = dict(tree["settings"])
        if not isinstance(settings["prior"], str):
            settings["prior"] = priors.from_state(settings["prior"])
        pipeline = cls(ModelSettings.from_raw_values(**settings), tokenizer)
        pipeline._block = OpenBlock.from_state(tree["intake"])
        pipeline._text.encoder = Encoder.from_state(tree["encoder"], tokenizer)
        pipeline._text.outcome_counts = dict(tree["intake"]["tally"])
        pipeline._topics.restore_state(tree["engine"])
        pipeline.snapshot = tree["snapshot"] and Snapshot.from_state(tree["snapshot"], tokenizer)
        pipeline._is_reconfigured = tree["reconfigured"]
        pipeline._next_story_id, pipeline._stories = tree["next_story_id"], None
        pipeline._update_story_stage()
        if pipeline._stories and tree["stories"]:
            pipeline._stories.restore_state(tree["stories"])
        return pipeline
