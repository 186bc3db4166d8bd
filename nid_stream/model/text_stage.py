"""The text stage: encode records as word counts for topics, and as term counts for stories."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nid_stream.compute.garbage_collection import pause_garbage_collection
from nid_stream.compute.sparse import Documents
from nid_stream.model.open_block import IdentifiedBatch
from nid_stream.records import inputs
from nid_stream.records.record import DUPLICATE, EMPTY, LEARNED, OUTCOMES
from nid_stream.snapshot.metadata import DocumentMetadata
from nid_stream.snapshot.summary import build_named_tuples
from nid_stream.stories.articles import TermCounter
from nid_stream.stories.tracker import ArticleBatch, ArticleChunk
from nid_stream.text.encoder import Encoder, WordSequences
from nid_stream.text.tokens.tokenizing import Tokens
from nid_stream.utils.undo_log import UndoLog

_MAX_METADATA_LENGTH = 2000
"""Characters. A longer title or id is truncated, and a longer link is dropped."""
_FALLBACK_TITLE_LENGTH = 400
"""Characters from the start of a text that stand in for a missing title."""


class EncodedBatch(NamedTuple):
    """The result of the text stage.

    Attributes
    ----------
    documents, metadata : for the topic stage; only the records whose outcome is `LEARNED`
    articles : for the story stage; all the records
    """

    documents: Documents
    metadata: Sequence[DocumentMetadata]
    articles: ArticleBatch


class TextStage:
    """Owns the encoder with its vocabulary, and counts the records with each outcome.

    Terms are counted only while `is_counting_terms` is set.
    """

    def __init__(self, encoder: Encoder, is_counting_terms: bool) -> None:
        self.encoder, self.is_counting_terms = encoder, is_counting_terms
        self.outcome_counts = dict.fromkeys((*OUTCOMES, "rejected"), 0)
        self._term_counter = TermCounter()

    def tokenize_custom(self, batch: IdentifiedBatch) -> Tokens | None:
        """Run the user's tokenizer, if there is one. This changes nothing, so it may raise."""
        texts: Sequence[Any] = batch.records.texts
        if not isinstance(texts[0], str):
            return None
        return self.encoder.run_custom_tokenizer(texts, batch.records.titles)

    @contextlib.contextmanager
    def reject_on_error(self, record_count: int) -> Iterator[None]:
        """If the block raises, count its `record_count` records as rejected, and repair."""
        counts = dict(self.outcome_counts)
        try:
            yield
        except BaseException:
            self.outcome_counts = counts | {"rejected": counts["rejected"] + record_count}
            self.encoder.repair()
            self._term_counter = TermCounter()
            raise

    @pause_garbage_collection()
    def encode_records(
        self, batch: IdentifiedBatch, custom_tokens: Tokens | None = None
    ) -> EncodedBatch:
        """Encode a batch that is all raw text or all counted words.

        `custom_tokens` is the result of `tokenize_custom` for this batch.
        """
        metadata = _build_metadata(batch)
        texts: Sequence[Any] = batch.records.texts
        if not isinstance(texts[0], str):
            documents = inputs.encode_bags(texts, self.encoder.assign_slots)
            return self._build_result(documents, metadata, batch.serials)
        chunks: list[ArticleChunk] = []
        stop = 0

        # Another thread tokenises the next chunk meanwhile.
        def count_terms(words: WordSequences) -> None:
            nonlocal stop
            rows = slice(stop, stop := stop + len(words.ring_rows))
            terms = self._term_counter.count_terms(words, self.encoder.words)
            chunks.append(ArticleChunk(terms, metadata[rows], batch.records.outlets[rows]))

        documents, is_duplicate = self.encoder.encode_texts(
            texts,
            batch.records.titles,
            np.array(batch.is_copy, np.bool_),
            count_terms if self.is_counting_terms else None,
            custom_tokens,
        )
        return self._build_result(documents, metadata, batch.serials, is_duplicate, chunks)

    def encode_matrix(
        self,
        matrix: inputs.CountMatrix,
        times: np.ndarray,
        first_serial: int,
        cached_slots: np.ndarray,
    ) -> EncodedBatch:
        """Encode the rows of `matrix`. `cached_slots` is as in `CountMatrix.map_to_slots`."""
        serials = range(first_serial, first_serial + len(times))
        missing = itertools.repeat(None)
        metadata = build_named_tuples(
            DocumentMetadata, missing, missing, missing, times.tolist(), serials
        )
        documents = matrix.map_to_slots(self.encoder.assign_slots, cached_slots)
        return self._build_result(documents, metadata, serials)

    def _build_result(
        self,
        documents: Documents,
        metadata: Sequence[DocumentMetadata],
        serials: Sequence[int],
        is_duplicate: np.ndarray | bool = False,
        chunks: Sequence[ArticleChunk] = (),
    ) -> EncodedBatch:
        """Count the outcomes, and drop the empty rows of `documents`."""
        outcomes = np.where(is_duplicate, DUPLICATE, np.where(documents.sizes, LEARNED, EMPTY))
        for outcome, count in zip(OUTCOMES, np.bincount(outcomes).tolist(), strict=False):
            self.outcome_counts[outcome] += count
        rows = np.flatnonzero(documents.sizes)
        indptr = np.append(documents.indptr[rows], documents.indptr[-1])
        return EncodedBatch(
            Documents(indptr, documents.words, documents.counts),
            metadata if len(rows) == len(metadata) else [metadata[row] for row in rows.tolist()],
            ArticleBatch(np.array(serials, np.int64), outcomes, chunks),
        )

    def save_slots(self, undo_log: UndoLog) -> None:
        """Save all that `trim_vocabulary` changes."""
        self.encoder.save_slots(undo_log)
        undo_log.save_attributes(self._term_counter)

    def trim_vocabulary(self, keep_mask: np.ndarray) -> None:
        """Drop the words for which `keep_mask` is false, and renumber the others in order."""
        if not keep_mask.all():
            self.encoder.trim(keep_mask)
            self._term_counter.trim_vocabulary(keep_mask)


def _select_title(text: Any, title: str | None) -> str | None:
    """Return the truncated `title` or, if it is missing, the start of a raw `text`."""
    if title:
        return title[:_MAX_METADATA_LENGTH]
    return text[:_FALLBACK_TITLE_LENGTH] if isinstance(text, str) else None


def _build_metadata(batch: IdentifiedBatch) -> Sequence[DocumentMetadata]:
    columns, limit = batch.records, _MAX_METADATA_LENGTH
    titles = list(map(_select_title, columns.texts, columns.titles, strict=True))
    ids = [record_id and record_id[:limit] for record_id in columns.ids]
    links = [link if link and len(link) <= limit else None for link in columns.links]
    return build_named_tuples(DocumentMetadata, titles, ids, links, columns.times, batch.serials)
