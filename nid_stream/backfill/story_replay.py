"""Replay the articles of all shards through one story tracker, in reading order."""

import dataclasses

import numpy as np

from nid_stream.backfill.article_pages import ArticlePage, BlockTerms
from nid_stream.compute.sparse import compute_index_mapping
from nid_stream.records.record import DUPLICATE, LEARNED, NO_STORY
from nid_stream.snapshot.metadata import DocumentMetadata
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.summary import build_named_tuples
from nid_stream.snapshot.updates import Assignments
from nid_stream.stories.tracker import ArticleBatch, ArticleChunk, StoryTracker
from nid_stream.text import Encoder
from nid_stream.text.filters.duplicates import RING_CAPACITY

MAX_EXTRA_VOCABULARIES = 3
"""Old shards' words are dropped once the encoder grows by this multiple of `max_words`."""


class StoryReplay:
    """Maps each shard's word slots and duplicate ring rows to global ones.

    Labels of old stories use words that the topics have dropped. Until `finish`, the words of the
    latest shards are therefore appended to the model's `encoder`.
    """

    def __init__(self, encoder: Encoder, snapshot: Snapshot) -> None:
        self.tracker = StoryTracker(encoder)
        self.tracker.snapshot = snapshot
        self._encoder, self._model_word_count = encoder, len(encoder)
        # Indexed by the shard's local slot.
        self._slots = self._previous_slots = np.zeros(0, np.int32)
        self._first_row = 0
        self._hash_by_row = [0] * RING_CAPACITY
        self._row_by_hash: dict[int, int] = {}

    def begin_shard(self, first_row: int) -> None:
        """Start a shard whose first document has duplicate ring row `first_row`."""
        self._previous_slots, self._slots = self._slots, np.zeros(0, np.int32)
        self._first_row = first_row

    def assign_page(self, page: ArticlePage, terms: BlockTerms) -> Assignments:
        """Assign the documents of the shard's next page to stories."""
        new_slots = self._encoder.assign_slots(terms.new_words, is_counted=False)
        slots = np.concatenate([self._slots, new_slots])
        metadata = build_named_tuples(DocumentMetadata, *terms.metadata_columns)
        # Documents given as word counts have no terms.
        text_rows = np.searchsorted(page.serials, [document.serial for document in metadata])
        chunks, stop = [], 0
        for chunk in terms.chunks:
            chunk.counts["word_slot"] = slots[chunk.counts["word_slot"]]
            rows = slice(stop, stop := stop + len(chunk.rows))
            page_rows = text_rows[rows]
            self._remap_rows(chunk.rows, page.outcomes[page_rows], page.content_hashes[page_rows])
            chunks.append(ArticleChunk(chunk, metadata[rows], terms.outlets[rows]))
        assignments = self.tracker.assign_batch(
            ArticleBatch(page.serials[text_rows], page.outcomes[text_rows], chunks)
        )
        story_ids = np.full(len(page.serials), NO_STORY)
        story_ids[text_rows] = assignments.story_ids
        self._slots = slots[terms.keep_mask]
        max_extra_words = MAX_EXTRA_VOCABULARIES * self._encoder.max_words
        if len(self._encoder) > self._model_word_count + max_extra_words:
            self._drop_words()
        return dataclasses.replace(
            assignments, serials=page.serials, outcomes=page.outcomes, story_ids=story_ids
        )

    def _remap_rows(
        self, rows: np.ndarray, outcomes: np.ndarray, content_hashes: np.ndarray
    ) -> None:
        """Renumber `rows` in place, resolving duplicates of earlier shards' documents."""
        rows[rows >= 0] = (rows[rows >= 0] + self._first_row) % RING_CAPACITY
        documents = zip(rows.tolist(), outcomes.tolist(), content_hashes.tolist(), strict=True)
        for index, (row, outcome, content_hash) in enumerate(documents):
            if row >= 0 and outcome == LEARNED:
                self._row_by_hash.pop(self._hash_by_row[row], None)
                self._row_by_hash[content_hash], self._hash_by_row[row] = row, content_hash
            elif row < 0 and outcome == DUPLICATE:
                rows[index] = self._row_by_hash.get(content_hash, -1)

    def _drop_words(self) -> None:
        """Keep only the words of the model, this shard and the previous shard."""
        keep_mask = np.arange(len(self._encoder)) < self._model_word_count
        keep_mask[self._slots] = keep_mask[self._previous_slots] = True
        self._encoder.trim(keep_mask)
        self.tracker.trim_vocabulary(keep_mask)
        slot_mapping = compute_index_mapping(keep_mask)
        self._slots = slot_mapping[self._slots]
        self._previous_slots = slot_mapping[self._previous_slots]

    def finish(self) -> StoryTracker:
        """Restore the encoder's original vocabulary, and return the tracker."""
        self._slots = self._previous_slots = np.zeros(0, np.int32)
        self._drop_words()
        return self.tracker
