"""Reading speed of each format, beside the learner's speed on the same documents.

AllSides articles and Iltalehti headlines are written in each format, and then read through
`open_sources` as a run reads them, on one thread, with the file in the page cache. The best of two
passes counts. The learner is a `TopicModel` with default settings that is given the same records
from memory, after a warm-up. MB are those of the titles and texts in UTF-8. The slow formats get a
tenth of the documents.
"""

import bz2
import collections
import csv
import datetime
import email.utils
import gzip
import io
import lzma
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import openpyxl
import orjson
import pyarrow
import pyarrow.parquet
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from benchmarks.corpora import find_corpus_files
from benchmarks.tables import format_table
from nid_stream import Record, TopicModel
from nid_stream.sources import open_sources, read_records
from nid_stream.sources.formats.input_stream import zstd

_BATCH_SIZE = 2000
_COLUMNS = ("id", "title", "time", "text")
_SLOW_FORMATS = ("JSON Lines, bzip2", "JSON Lines, xz", "xlsx", "RSS", "UCI bag-of-words")


def _get_datetime(record: Record) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(record.time or 0, datetime.UTC)


def _build_rows(records: Sequence[Record]) -> list[dict[str, Any]]:
    cells = (
        (record.id, record.title, _get_datetime(record).isoformat(), record.text)
        for record in records
    )
    return [dict(zip(_COLUMNS, row, strict=True)) for row in cells]


def _encode_jsonl(records: Sequence[Record]) -> bytes:
    return b"".join(orjson.dumps(row) + b"\n" for row in _build_rows(records))


def _encode_csv(records: Sequence[Record]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_COLUMNS, *(row.values() for row in _build_rows(records))])
    return text.getvalue().encode()


def _encode_parquet(records: Sequence[Record]) -> bytes:
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(_build_rows(records)), file)
    return file.getvalue()


def _encode_xlsx(records: Sequence[Record]) -> bytes:
    workbook, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = workbook.create_sheet()
    for row in [_COLUMNS, *(row.values() for row in _build_rows(records))]:
        sheet.append([ILLEGAL_CHARACTERS_RE.sub(" ", cell or "") for cell in row])
    workbook.save(file)
    return file.getvalue()


def _encode_rss(records: Sequence[Record]) -> bytes:
    items = "".join(
        f"<item><guid>{record.id}</guid><title>{escape(record.title or '')}</title>"
        f"<pubDate>{email.utils.format_datetime(_get_datetime(record))}</pubDate>"
        f"<description>{escape(record.text)}</description></item>"
        for record in records
    )
    return f"<rss><channel>{ILLEGAL_CHARACTERS_RE.sub(' ', items)}</channel></rss>".encode()


def _encode_text_lines(records: Sequence[Record]) -> bytes:
    return "".join(
        " ".join(f"{record.title} {record.text}".split()) + "\n" for record in records
    ).encode()


def _encode_uci_counts(records: Sequence[Record], directory: Path) -> bytes:
    word_ids: dict[str, int] = {}
    triples = [
        f"{document_id} {word_ids.setdefault(word, len(word_ids) + 1)} {count}\n"
        for document_id, record in enumerate(records, 1)
        for word, count in collections.Counter(
            f"{record.title} {record.text}".lower().split()
        ).items()
    ]
    (directory / "vocab.txt").write_text("\n".join(word_ids), encoding="utf-8")
    return f"{len(records)}\n{len(word_ids)}\n{len(triples)}\n{''.join(triples)}".encode()


def _build_encoders(directory: Path) -> dict[str, tuple[str, Callable[[Sequence[Record]], bytes]]]:
    return {
        "JSON Lines": ("a.jsonl", _encode_jsonl),
        "JSON Lines, gzip": (
            "a.jsonl.gz",
            lambda records: gzip.compress(_encode_jsonl(records), 6),
        ),
        "CSV": ("a.csv", _encode_csv),
        "Parquet": ("a.parquet", _encode_parquet),
        "JSON Lines, zstd": ("a.jsonl.zst", lambda records: zstd.compress(_encode_jsonl(records))),
        "JSON Lines, xz": (
            "a.jsonl.xz",
            lambda records: lzma.compress(_encode_jsonl(records), preset=1),
        ),
        "JSON Lines, bzip2": ("a.jsonl.bz2", lambda records: bz2.compress(_encode_jsonl(records))),
        "JSON array": ("a.json", lambda records: orjson.dumps(_build_rows(records))),
        "Lines of text": ("a.txt", _encode_text_lines),
        "UCI bag-of-words": ("docword.txt", lambda records: _encode_uci_counts(records, directory)),
        "xlsx": ("a.xlsx", _encode_xlsx),
        "RSS": ("a.rss", _encode_rss),
    }


def _time_reading(path: Path, expected_count: int) -> float:
    started, count = time.perf_counter(), 0
    with open_sources([path])[0] as source:
        while not source.is_finished:
            count += sum(type(item) is Record for item in source.poll(_BATCH_SIZE))
    if count != expected_count:
        raise AssertionError(f"{path.name} yielded {count} records, expected {expected_count}")
    return time.perf_counter() - started


def _time_learning(records: Sequence[Record]) -> float:
    model, started = TopicModel(), time.perf_counter()
    for start in range(0, len(records), _BATCH_SIZE):
        model.learn_records(records[start : start + _BATCH_SIZE])
    model.refresh()
    return time.perf_counter() - started


def _compute_throughput(records: Sequence[Record], seconds: float) -> tuple[float, float]:
    byte_count = sum(len(f"{record.title or ''}{record.text}".encode()) for record in records)
    return len(records) / seconds, byte_count / seconds / 1e6


def run(corpora_directory: Path, article_count: int = 15_000, headline_count: int = 100_000) -> str:
    """Return a table of the throughput of each format and of the learner."""
    rows: list[tuple[object, ...]] = []
    for corpus, count in (("AllSides", article_count), ("Iltalehti", headline_count)):
        records = list(read_records(find_corpus_files(corpora_directory, corpus)))[:count]
        _time_learning(records[:3000])
        learner_throughput = _compute_throughput(records, _time_learning(records))
        rows.append((corpus, "the learner", *learner_throughput))
        with tempfile.TemporaryDirectory() as directory:
            for name, (file_name, encode) in _build_encoders(Path(directory)).items():
                subset = records[: count // 10] if name in _SLOW_FORMATS else records
                path = Path(directory, file_name)
                path.write_bytes(encode(subset))
                throughput = _compute_throughput(
                    subset, min(_time_reading(path, len(subset)) for _ in range(2))
                )
                rows.append((corpus, name, *throughput))
    return format_table(("Corpus", "Format", "Documents/s", "MB/s"), rows)
