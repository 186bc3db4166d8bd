"""The open block: the documents that have arrived since the last refresh."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import LongList, StateTree
from nid_stream.records.inputs import ValidatedBatch
from nid_stream.records.record import RecordBatch
from nid_stream.snapshot.metadata import DocumentMetadata

CHARACTERS_PER_ENTRY = 18
"""Estimated characters of raw text for each entry, which is one distinct word of one document."""
_MAX_PENDING_ENTRIES = 500_000


class BlockLimits(NamedTuple):
    """A block is full once it reaches either limit."""

    max_documents: int
    max_entries: int


class IdentifiedBatch(NamedTuple):
    """Records with their serial numbers, and whether each is a known copy of an earlier text."""

    records: ValidatedBatch
    serials: Sequence[int]
    is_copy: Sequence[bool]

    def get_rows(self, start: int, stop: int) -> IdentifiedBatch:
        """Return the rows from `start` up to `stop`."""
        if stop - start == len(self.serials):
            return self
        rows = slice(start, stop)
        return IdentifiedBatch(self.records[rows], self.serials[rows], self.is_copy[rows])


class _PendingChunk(NamedTuple):
    """Records that are not yet encoded, and the totals of the block up to and including them."""

    batch: IdentifiedBatch
    document_count: int
    entry_count: int


class OpenBlock:
    """Buffers records until they are encoded, and then their word counts until the refresh.

    The block is measured before encoding, so it ends at the same record however the records were
    batched. `add_records` changes it in one operation, and is therefore safe to interrupt.
    """

    def __init__(self) -> None:
        self._pending: list[_PendingChunk] = []
        self._encoded_document_count = self._encoded_entry_count = 0
        self._documents: list[Documents] = []
        self._metadata: list[DocumentMetadata] = []

    @property
    def document_count(self) -> int:
        """The number of records in the block, including duplicate, empty and pending ones."""
        return self._pending[-1].document_count if self._pending else self._encoded_document_count

    @property
    def entry_count(self) -> int:
        """The estimated number of (document, word) pairs in the block."""
        return self._pending[-1].entry_count if self._pending else self._encoded_entry_count

    @property
    def pending_count(self) -> int:
        """The number of records that are not yet encoded."""
        return self.document_count - self._encoded_document_count

    def is_full(self, limits: BlockLimits) -> bool:
        """Return whether the block has reached either of its `limits`."""
        return self.document_count >= limits.max_documents or self.entry_count >= limits.max_entries

    def should_encode(self) -> bool:
        """Return whether the pending records have reached the size of an encoding batch."""
        return self.entry_count - self._encoded_entry_count >= _MAX_PENDING_ENTRIES

    def add_records(self, batch: IdentifiedBatch, start: int, limits: BlockLimits) -> int:
        """Buffer row `start` and those after it until `is_full` or `should_encode` holds.

        Returns the index of the first row that was not taken.
        """
        texts, titles = batch.records.texts, batch.records.titles
        document_count, entry_count = self.document_count, self.entry_count
        max_entries = min(limits.max_entries, self._encoded_entry_count + _MAX_PENDING_ENTRIES)
        stop = min(start + max(limits.max_documents - document_count, 1), len(texts))
        for row in range(start, stop):
            if isinstance(text := texts[row], str):
                entry_count += (len(text) + len(titles[row] or "")) // CHARACTERS_PER_ENTRY
            else:
                entry_count += len(text[0])
            if entry_count >= max_entries:
                stop = row + 1
                break
        document_count += stop - start
        chunk = _PendingChunk(batch.get_rows(start, stop), document_count, entry_count)
        self._pending.append(chunk)
        return stop

    def get_pending(self) -> list[IdentifiedBatch]:
        """Return the pending records, in batches that are all raw text or all counted words."""
        if not self._pending:
            return []
        chunks = [chunk.batch for chunk in self._pending]
        batch = IdentifiedBatch(
            RecordBatch.concatenate(chunk.records for chunk in chunks),
            [serial for chunk in chunks for serial in chunk.serials],
            [is_copy for chunk in chunks for is_copy in chunk.is_copy],
        )
        is_text = map(isinstance, batch.records.texts, itertools.repeat(str), strict=False)
        lengths = (len(list(group)) for _, group in itertools.groupby(is_text))
        bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        return list(itertools.starmap(batch.get_rows, bounds))

    def discard_pending(self) -> None:
        """Remove the pending records, as if they had never been added."""
        self._pending = []

    def mark_encoded(self, document_count: int = 0, entry_count: int = 0) -> None:
        """Count the pending records as encoded, plus any that were never buffered."""
        self._encoded_document_count = self.document_count + document_count
        self._encoded_entry_count = self.entry_count + entry_count
        self._pending = []

    def add_documents(
        self, documents: list[Documents], metadata: Sequence[DocumentMetadata]
    ) -> None:
        """Append the word counts of documents that are to be learned."""
        self._documents += documents
        self._metadata += metadata

    def get_documents(self) -> tuple[Documents, list[DocumentMetadata]]:
        """Return the documents to learn, none of them empty, and their metadata."""
        self._documents = [Documents.concatenate(self._documents)]
        return self._documents[0], self._metadata

    def get_state(self) -> StateTree:
        """Return the argument of `from_state`. No record may be pending."""
        documents, metadata = self.get_documents()
        return {
            "given": self.document_count,
            "size": self.entry_count,
            "documents": list(documents.arrays),
            "notes": LongList(metadata),
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> OpenBlock:
        """Return the block that `get_state` described."""
        block = cls()
        block.mark_encoded(tree["given"], tree["size"])
        block.add_documents(
            [Documents(*tree["documents"])], list(map(DocumentMetadata.from_state, tree["notes"]))
        )
        return block
