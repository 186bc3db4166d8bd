"""A shard's files on a worker's disk, which save later rounds from parsing and tokenising it."""

import array
import contextlib
import functools
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import StateTree
from nid_stream.snapshot.metadata import DocumentMetadata
from nid_stream.text import Lexicon

_OFFSET_BYTES = 8


class PageFile:
    """A spool file of pickled pages with random access. It ends with a table of their offsets."""

    def __init__(self, spool_prefix: Path, page_kind: str) -> None:
        self.path = spool_prefix.with_name(f"{spool_prefix.name}-{page_kind}")

    @contextlib.contextmanager
    def open_writer(self) -> Iterator[Callable[[Any], None]]:
        """Yield a function that appends a page. The file has mode 0600 and appears atomically.

        There is no fsync, because a spool is never used after a reboot.
        """
        descriptor, temporary_path = tempfile.mkstemp(prefix=self.path.name, dir=self.path.parent)
        offsets = array.array("q", [0])
        try:
            with open(descriptor, "wb") as file:  # noqa: PTH123

                def write_page(page: Any) -> None:
                    pickle.dump(page, file, pickle.HIGHEST_PROTOCOL)
                    offsets.append(file.tell())

                yield write_page
                offsets.tofile(file)
            Path(temporary_path).replace(self.path)
        finally:
            Path(temporary_path).unlink(missing_ok=True)

    @functools.cached_property
    def _offsets(self) -> array.array[int]:
        """The byte offset of each page, followed by that of the offset table."""
        with self.path.open("rb") as file:
            file.seek(-_OFFSET_BYTES, 2)
            file.seek(array.array("q", file.read())[0])
            return array.array("q", file.read())

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Any]:
        return map(self.load_page, range(len(self)))

    def load_page(self, page_index: int) -> Any:
        """Read and unpickle one page."""
        return pickle.loads(self.read_page_bytes(page_index))

    def read_page_bytes(self, page_index: int) -> bytes:
        """Read one page without unpickling it."""
        start, stop = self._offsets[page_index : page_index + 2]
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(stop - start)


# Page kinds, one file each. The first round's files are deleted after the survey.
RECORDS, DIGESTS = "records", "digests"
# One page per block.
WORDS, METADATA, ARTICLES = "words", "metadata", "articles"
DUPLICATES, SHARES = "duplicates", "shares"
# Two pages: each block's decay factor, and the encoder's final state.
TRAILER = "trailer"


class SpooledBlock(NamedTuple):
    """A block's learned documents, in the slots that the shard's vocabulary had then.

    Attributes
    ----------
    weights : (documents,) as of the end of the block; 0 if excluded from the topic statistics
    new_words : the words that the block added to the vocabulary
    keep_mask : (slots,) true for the words that survived the trim after the block
    """

    documents: Documents
    weights: np.ndarray
    new_words: list[str]
    keep_mask: np.ndarray


class BlockSample(NamedTuple):
    """Selected documents of a block, in shared slots. `rows` index the whole shard."""

    documents: Documents
    weights: np.ndarray
    rows: np.ndarray
    metadata: list[DocumentMetadata]


RowSelector = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps a block's weights to the selected rows and their new weights."""


def load_encoder_state(spool_prefix: Path) -> StateTree:
    """Load the final state of the shard's encoder."""
    state: StateTree = PageFile(spool_prefix, TRAILER).load_page(1)
    return state


def iter_blocks(spool_prefix: Path, lexicon: Lexicon) -> Iterator[tuple[SpooledBlock, np.ndarray]]:
    """Yield each block with a mapping from its slots to those of `lexicon`, or -1."""
    slots = np.zeros(0, np.int32)
    for block in PageFile(spool_prefix, WORDS):
        slots = np.concatenate([slots, lexicon.find_slots(block.new_words)])
        yield block, slots
        slots = slots[block.keep_mask]


def iter_block_samples(
    spool_prefix: Path,
    lexicon: Lexicon,
    shard_weight: float,
    select_rows: RowSelector,
    with_metadata: bool = False,
) -> Iterator[BlockSample]:
    """Yield each block's selected documents, weighted as of the end of the input.

    Words outside `lexicon` are dropped, as are documents that become empty.
    """
    decay_factors, row_offset = PageFile(spool_prefix, TRAILER).load_page(0), 0
    block_weights = shard_weight * np.cumprod([1.0, *decay_factors[:0:-1]])[::-1]
    for block_index, (block, slots) in enumerate(iter_blocks(spool_prefix, lexicon)):
        rows, weights = select_rows(block.weights * block_weights[block_index])
        documents = block.documents.take(rows).renumber(slots)
        if len(nonempty_rows := np.flatnonzero(documents.sizes)):
            if len(nonempty_rows) < len(rows):
                documents = documents.take(nonempty_rows)
                rows = rows[nonempty_rows]
                weights = weights[nonempty_rows]
            metadata = []
            if with_metadata:
                columns = PageFile(spool_prefix, METADATA).load_page(block_index)
                metadata = [DocumentMetadata(*(column[row] for column in columns)) for row in rows]
            yield BlockSample(documents, weights, row_offset + rows, metadata)
        row_offset += len(block.documents)
