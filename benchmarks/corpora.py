"""Load the corpora as records, and as word counts for training the peers and for scoring."""

import dataclasses
import datetime
import functools
import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from nid_stream import Record
from nid_stream.text import Encoder
from nid_stream.topics.scores import Scorer

FILE_PATTERNS = {
    "AllSides": "allsides/*.jsonl.gz",
    "20 Newsgroups": "20newsgroups.jsonl.gz",
    "Reuters-21578": "reuters21578.jsonl.gz",
    "AG News": "agnews_test.jsonl.gz",
    "10kGNAD": "gnad_de_test.jsonl.gz",
    "Iltalehti": "iltalehti_fi.jsonl.gz",
}
MAX_HELD_OUT_DOCUMENTS = 3000

_MIN_DOCUMENT_FREQUENCY, _MAX_DOCUMENT_FRACTION, _MAX_WORDS = 5, 0.4, 30_000


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """Counts (documents by words), with each document's label and its raw record."""

    counts: sparse.csr_matrix
    words: list[str]
    labels: np.ndarray
    records: list[Record]

    def __len__(self) -> int:
        return len(self.records)

    def select_rows(self, rows: Any) -> Corpus:
        """Return the documents selected by `rows`: a slice, a mask or an index array."""
        records = [self.records[row] for row in np.arange(len(self))[rows]]
        return Corpus(self.counts[rows], self.words, self.labels[rows], records)


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Shuffled training documents, and a held-out tenth."""

    training: Corpus
    held_out: Corpus

    @functools.cached_property
    def scorer(self) -> Scorer:
        """The scorer of every system on this split."""
        return Scorer(self.training.counts, self.held_out.counts, self.held_out.labels)


def find_corpus_files(corpora_directory: Path, name: str) -> list[Path]:
    """Return a corpus's files, in time order."""
    files = sorted(corpora_directory.glob(FILE_PATTERNS[name]))
    if not files:
        raise SystemExit(f"no file matches {FILE_PATTERNS[name]} in {corpora_directory}")
    return files


def decompress_corpus(corpora_directory: Path, name: str, output_directory: Path) -> Path:
    """Write a corpus to one uncompressed JSON Lines file, and return its path."""
    files = find_corpus_files(corpora_directory, name)
    path = output_directory / f"{name}.jsonl"
    path.write_bytes(b"".join(gzip.decompress(file.read_bytes()) for file in files))
    return path


def read_corpus(corpora_directory: Path, name: str) -> tuple[list[Record], list[str | None]]:
    """Return a corpus's records and labels in file order, without exact duplicates."""
    return _read_files(find_corpus_files(corpora_directory, name))


def get_full_text(record: Record) -> str:
    """Join a record's title and body."""
    return f"{record.title or ''}\n{record.text}"


def create_vectorizer() -> CountVectorizer:
    """Return the tokeniser whose time is added to a peer's."""
    limits = {
        "min_df": _MIN_DOCUMENT_FREQUENCY,
        "max_df": _MAX_DOCUMENT_FRACTION,
        "max_features": _MAX_WORDS,
    }
    return CountVectorizer(stop_words="english", dtype=np.float32, **limits)


@functools.cache
def load_corpus(corpora_directory: Path, name: str) -> Corpus:
    """Return a corpus's counts in file order, without duplicates and empty documents.

    The words are those of this package's tokeniser, so that peers have its stop lists too.
    """
    records, labels = read_corpus(corpora_directory, name)
    encoder = Encoder(_MAX_WORDS)
    bags, _ = encoder.encode_texts(
        [record.text for record in records], [record.title for record in records]
    )
    counts = sparse.csr_matrix((bags.counts, bags.words, bags.indptr), (len(bags), len(encoder)))
    document_frequencies = counts.getnnz(axis=0)
    eligible_slots = np.flatnonzero(
        (document_frequencies >= _MIN_DOCUMENT_FREQUENCY)
        & (document_frequencies <= _MAX_DOCUMENT_FRACTION * len(bags))
    )
    frequency_order = np.argsort(-document_frequencies[eligible_slots], kind="stable")
    columns = np.sort(eligible_slots[frequency_order[:_MAX_WORDS]])
    counts, words = counts[:, columns].sorted_indices(), [encoder.words[slot] for slot in columns]
    corpus = Corpus(counts, words, np.array(labels, object), records)
    return corpus.select_rows(counts.getnnz(axis=1) > 0)


@functools.cache
def split_corpus(
    corpora_directory: Path, name: str, max_documents: int | None = None, seed: int = 0
) -> Split:
    """Shuffle a corpus and hold out a tenth. `max_documents` truncates it, for a quick run."""
    corpus = load_corpus(corpora_directory, name)
    order = np.random.default_rng(seed).permutation(len(corpus))[:max_documents]
    held_out_count = min(len(order) // 10, MAX_HELD_OUT_DOCUMENTS)
    return Split(
        corpus.select_rows(order[held_out_count:]), corpus.select_rows(order[:held_out_count])
    )


def _read_files(files: list[Path]) -> tuple[list[Record], list[str | None]]:
    first_record_by_text: dict[str, tuple[Record, str | None]] = {}
    for file in files:
        with gzip.open(file) as lines:
            for row in map(json.loads, lines):
                time = row.get("time") and _parse_timestamp(row["time"])
                record = Record(row["text"], row.get("title"), time, row["id"])
                first_record_by_text.setdefault(
                    row["text"] or get_full_text(record), (record, row.get("label"))
                )
    entries = first_record_by_text.values()
    return [record for record, _ in entries], [label for _, label in entries]


def _parse_timestamp(iso_timestamp: str) -> float:
    time = datetime.datetime.fromisoformat(iso_timestamp)
    return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
