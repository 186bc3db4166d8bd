"""Sample a stream of any length, and split it into training and held-out word counts."""

import dataclasses
import heapq
import itertools
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nid_stream.config.commands import EvaluationSettings
from nid_stream.config.model import ModelSettings
from nid_stream.errors import NidStreamError
from nid_stream.records import inputs
from nid_stream.records.record import Record
from nid_stream.text import Encoder

MAX_HELD_OUT_DOCUMENTS = 3000
_MAX_WORDS = 30_000
_MIN_DOCUMENTS = 50
_MIN_DOCUMENT_FREQUENCY = 3  # in the training documents, for a word to be scored
_BYTES_PER_DOCUMENT = 10_000  # average budget: longer documents reduce the sample size
_MIN_BUDGET_BYTES = 100_000_000
_BYTES_PER_COUNT = 100

Document = str | Mapping[str, float] | Record


@dataclasses.dataclass(frozen=True, eq=False)
class Holdout:
    """Shuffled word counts, split for training and scoring.

    Attributes
    ----------
    training
        Counts of shape (training documents, len(words)).
    held_out
        Counts of shape (held-out documents, len(words)).
    words
        The word of each column.
    labels
        The label of each held-out document, or None where it is missing.
    read
        The number of input documents, before sampling.
    """

    training: sparse.csr_array
    held_out: sparse.csr_array
    words: list[str]
    labels: list[Any]
    read: int


def hold_out(
    documents: Iterable[Document],
    labels: Iterable[Any] | None = None,
    *,
    max_documents: int = EvaluationSettings.max_documents,
    stop_words: Sequence[str] = (),
    seed: int = 0,
) -> Holdout:
    """Sample `documents`, count words as the model does, drop duplicates, and split.

    A tenth of the sample, at most 3,000 documents, is held out.

    Parameters
    ----------
    documents
        Texts, `{word: count}` mappings or records. Iterated once.
    labels
        One label per document. None and NaN mean missing.
    max_documents
        The maximum sample size. Very long documents reduce it.
    stop_words
        Additional words to ignore in texts.
    seed
        Seeds the sampling and the shuffle.

    Examples
    --------
    >>> from nid_stream.priors import Dirichlet, draw_corpus
    >>> data = hold_out(draw_corpus(Dirichlet(0.5), 500, n_topics=3).texts())
    >>> data.training.shape[0], data.held_out.shape[0]
    (450, 50)
    """
    if isinstance(documents, str | Mapping) or inputs.is_frame(documents):
        raise NidStreamError(f"expected a sequence of documents, not a {type(documents).__name__}")
    seed = ModelSettings.parse_value("seed", seed)
    stop_words = ModelSettings.parse_value("stop_words", stop_words)
    max_documents = EvaluationSettings.parse_value("max_documents", max_documents)
    labeled_documents = _iter_labeled_documents(documents, labels)
    sample, read_count = _sample_documents(labeled_documents, max_documents, seed)
    counts, words = _count_words([record for record, _ in sample], stop_words)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(np.diff(counts.indptr)))
    if len(rows) < _MIN_DOCUMENTS:
        raise NidStreamError(
            f"evaluation needs {_MIN_DOCUMENTS} distinct documents with words, "
            f"and the input has {len(rows)}"
        )
    held_out_rows, training_rows = np.split(rows, [min(len(rows) // 10, MAX_HELD_OUT_DOCUMENTS)])
    document_frequencies = np.bincount(counts[training_rows].indices, minlength=len(words))
    columns = np.argsort(-document_frequencies, kind="stable")[:_MAX_WORDS]
    columns = np.sort(columns[document_frequencies[columns] >= _MIN_DOCUMENT_FREQUENCY])
    counts = counts[:, columns]
    return Holdout(
        counts[training_rows],
        counts[held_out_rows],
        [words[column] for column in columns],
        [sample[row][1] for row in held_out_rows],
        read_count,
    )


def _iter_labeled_documents(
    documents: Iterable[Document], labels: Iterable[Any] | None
) -> Iterator[tuple[Document, Any]]:
    """Yield (document, label) pairs. A missing label, such as NaN, becomes None."""
    if labels is None:
        yield from zip(documents, itertools.repeat(None))
        return
    for document, label in itertools.zip_longest(documents, labels, fillvalue=...):
        if document is ... or label is ...:
            raise NidStreamError("labels must have one label for each document")
        yield document, None if inputs.coerce_text(label) is None else label


def _sample_documents(
    labeled_documents: Iterable[tuple[Document, Any]], max_documents: int, seed: int
) -> tuple[list[tuple[Record, Any]], int]:
    """Return a reservoir sample in input order, and the number of documents read.

    The documents with the highest random priorities are retained, within `max_documents` and a byte
    budget.
    """
    rng, read_count, min_priority = random.Random(seed), 0, 0.0
    remaining_bytes = max(max_documents * _BYTES_PER_DOCUMENT, _MIN_BUDGET_BYTES)
    heap: list[tuple[float, int, int, Record, Any]] = []
    for read_count, (document, label) in enumerate(labeled_documents, 1):
        if (priority := rng.random()) < min_priority:
            continue
        record = (
            document if isinstance(document, Record) else Record(inputs.coerce_document(document))
        )
        size_bytes = len(record.text) * (1 if isinstance(record.text, str) else _BYTES_PER_COUNT)
        size_bytes += len(record.title or "")
        heapq.heappush(heap, (priority, read_count, size_bytes, record, label))
        remaining_bytes -= size_bytes
        while len(heap) > max_documents or remaining_bytes < 0:
            min_priority, _, size_bytes, *_ = heapq.heappop(heap)
            remaining_bytes += size_bytes
    heap.sort(key=lambda entry: entry[1])
    return [(record, label) for *_, record, label in heap], read_count


def _count_words(
    records: list[Record], stop_words: Sequence[str]
) -> tuple[sparse.csr_array, list[str]]:
    """Return counts with one row per record, and the columns' words. Duplicates have empty rows."""
    encoder = Encoder(_MAX_WORDS, stop_words)
    seen_texts: set[tuple[str | None, str]] = set()
    texts, titles, bags_by_row = [], [], {}
    for row, (text, title, *_) in enumerate(records):
        if not isinstance(text, str):
            bags_by_row[row], text, title = inputs.validate_bag(text), "", None
        elif (title, text) in seen_texts:  # the encoder detects only recent duplicates
            text, title = "", None
        seen_texts.add((title, text))
        texts.append(text)
        titles.append(title)
    bags, _ = encoder.encode_texts(texts, titles)
    slots = encoder.assign_slots([word for words, _ in bags_by_row.values() for word in words])
    values = np.concatenate([bags.counts[:0], *(counts for _, counts in bags_by_row.values())])
    bag_lengths = [len(words) for words, _ in bags_by_row.values()]
    rows = np.repeat(np.array(list(bags_by_row), int), bag_lengths)
    shape = len(records), len(encoder)
    counts = sparse.csr_array((bags.counts, bags.words, bags.indptr), shape)
    return counts + sparse.csr_array((values, (rows, slots)), shape), encoder.words
