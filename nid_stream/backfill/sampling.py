"""The sampling round: collect the most recent documents, which become the model's window."""

from typing import NamedTuple

import numpy as np

from nid_stream.backfill import spool
from nid_stream.backfill.survey import ensure_spool
from nid_stream.backfill.tasks import Task, TaskContext
from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import StateTree
from nid_stream.snapshot.metadata import DocumentMetadata
from nid_stream.text import Lexicon
from nid_stream.topics.constants import (
    MAX_WINDOW_DOCUMENTS,
    MAX_WINDOW_ENTRIES,
    MIN_DOCUMENT_WEIGHT,
)


class WindowSample(NamedTuple):
    """Weighted documents and their metadata, oldest first."""

    documents: Documents
    weights: np.ndarray
    metadata: list[DocumentMetadata]

    @classmethod
    def create_empty(cls) -> WindowSample:
        """Return a sample of no documents."""
        return cls(Documents.create_empty(), np.zeros(0), [])

    def merge(self, newer: WindowSample | spool.BlockSample) -> WindowSample:
        """Append `newer`, and keep the highest weights that fit in a window.

        Ties favour later documents.
        """
        documents = Documents.concatenate([self.documents, newer.documents])
        weights = np.concatenate([self.weights, newer.weights])
        metadata = self.metadata + newer.metadata
        ranked_rows = np.argsort(weights, kind="stable")[::-1][:MAX_WINDOW_DOCUMENTS]
        row_limit = np.searchsorted(
            np.cumsum(documents.sizes[ranked_rows]), MAX_WINDOW_ENTRIES, "right"
        )
        rows = np.sort(ranked_rows[: max(1, row_limit)])
        return WindowSample(documents.take(rows), weights[rows], [metadata[row] for row in rows])


class SampleRequest(NamedTuple):
    """The shared lexicon, and the index of the shard whose encoder the model inherits."""

    lexicon: Lexicon
    newest_shard_index: int


def sample_recent_documents(
    task: Task, context: TaskContext, request: SampleRequest
) -> tuple[WindowSample, StateTree | None]:
    """Return a shard's latest documents and, if it is the newest shard, its encoder's state."""

    def select_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(weights >= MIN_DOCUMENT_WEIGHT)
        return rows, weights[rows]

    spool_prefix, sample = ensure_spool(task, context), WindowSample.create_empty()
    for block_sample in spool.iter_block_samples(
        spool_prefix, request.lexicon, task.weight, select_rows, with_metadata=True
    ):
        sample = sample.merge(block_sample)
    is_newest = task.shard_index == request.newest_shard_index
    return sample, spool.load_encoder_state(spool_prefix) if is_newest else None
