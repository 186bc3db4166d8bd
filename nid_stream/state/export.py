"""Export a state directory's topics and archive as CSV, Parquet or pyLDAvis arrays."""

import csv
import datetime
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nid_stream.archive.reader import Archive
from nid_stream.errors import NidStreamError
from nid_stream.snapshot.result import Snapshot

_COLUMN_TYPES = {
    "int64": ("topic", "story", "other", "rank", "version", "documents", "articles", "outlets"),
    "float64": ("share", "recent_share", "alpha", "coherence", "weight"),
    "bool": ("hidden", "announced", "duplicate"),
    "time": ("time", "published", "first", "last"),
}
"""Column names by Parquet type, so that empty tables are typed. Others are strings."""

# A spreadsheet that splits on semicolons or tabs starts a new cell inside a CSV field.
_FORMULA_START = re.compile(r"""[;\t\r\n](?=[\s"]{0,8}[=+\-@＝＋－＠]|[\s"]{9})""")
_ROWS_PER_GROUP = 100_000


class Table(NamedTuple):
    """Column names and rows. `rows` may be a single-use iterator over millions of rows."""

    columns: tuple[str, ...]
    rows: Iterable[tuple[Any, ...]]


def _build_table(columns: str, entries: Iterable[dict[str, Any]]) -> Table:
    names = tuple(columns.split())
    return Table(names, (tuple(map(entry.get, names)) for entry in entries))


def _build_word_table(snapshot: Snapshot, n_words: int) -> Table:
    rows = []
    for topic_id, weights in zip(snapshot.topic_ids, snapshot.topic_word, strict=True):
        min_weight = np.partition(weights, -n_words)[-n_words] if n_words < len(weights) else 0
        slots = np.flatnonzero((weights >= min_weight) & (weights > 0))
        slots = slots[np.argsort(-weights[slots], kind="stable")][:n_words]
        ranked_words = enumerate(zip(slots.tolist(), weights[slots].tolist(), strict=True), 1)
        rows += [
            (topic_id, rank, snapshot.words[slot], weight) for rank, (slot, weight) in ranked_words
        ]
    return Table(("topic", "rank", "word", "weight"), rows)


def get_table_builders(
    snapshot: Snapshot, archive: Archive, n_words: int, filters: Mapping[str, Any]
) -> dict[str, Callable[[], Table]]:
    """Return a builder function by table name. "words" has the top `n_words` of each topic."""
    topics = [
        {**topic, "topic": topic["id"], "words": " ".join(word["word"] for word in topic["words"])}
        for topic in snapshot.to_dict()["topics"]
    ]
    headlines = [
        {**headline, "topic": topic["id"]} for topic in topics for headline in topic["headlines"]
    ]
    row_filters: dict[str, Any] = {**filters, "hidden": True}
    timeline_filters: dict[str, Any] = row_filters | {"query": None, "story": None}

    def filter_by_version(entries: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        # A run may have published again since `snapshot` was loaded.
        return (entry for entry in entries if entry["version"] <= snapshot.version)

    def iter_articles() -> Iterable[dict[str, Any]]:
        for page in archive.article_pages(oldest_first=True, **row_filters):
            yield from (row | {"share": row["topics"].get(str(row["topic"]))} for row in page)

    return {
        "topics": lambda: _build_table(
            "topic label share recent_share alpha coherence hidden words", topics
        ),
        "words": lambda: _build_word_table(snapshot, n_words),
        "headlines": lambda: _build_table("topic title time link id", headlines),
        "history": lambda: _build_table(
            "topic label share documents time version published",
            filter_by_version(archive.iter_history_rows(filters.get("topic"), hidden=True)),
        ),
        "events": lambda: _build_table(
            "kind topic other label documents time version published",
            filter_by_version(
                archive.iter_event_rows(about="topics", after_version=0, **row_filters)
            ),
        ),
        "timeline": lambda: _build_table(
            "time topic label share articles", archive.timeline_rows(**timeline_filters)
        ),
        "stories": lambda: _build_table(
            "story headline label link articles outlets first last topic announced",
            (row | {"story": row["id"]} for row in archive.each_story(**row_filters)),
        ),
        "story_events": lambda: _build_table(
            "kind story other headline label articles outlets topic time version published",
            filter_by_version(archive.iter_event_rows(about="stories", **row_filters)),
        ),
        "articles": lambda: _build_table(
            "id title lead link time outlet topic share story duplicate", iter_articles()
        ),
    }


def escape_formulas(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet could parse a formula in `text`.

    >>> escape_formulas("=1+1"), escape_formulas("1+1=2")
    ("'=1+1", '1+1=2')
    """
    delimited_text = f";{text}"
    if not _FORMULA_START.search(delimited_text):
        return text
    return _FORMULA_START.sub(r"\g<0>'", delimited_text)[1:]


def write_csv(table: Table, path: Path) -> None:
    """Write UTF-8 with a byte-order mark, without which Excel misreads accents."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table.columns)
        writer.writerows(
            [escape_formulas(cell) if isinstance(cell, str) else cell for cell in row]
            for row in table.rows
        )


def write_parquet(table: Table, path: Path) -> None:
    """Write `table` with typed columns. Text is not escaped."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise NidStreamError("Parquet needs pyarrow: pip install 'nid-stream[parquet]'") from None

    def build_column(name: str, cells: list[Any]) -> Any:
        column_type = next(
            (column_type for column_type, names in _COLUMN_TYPES.items() if name in names), "string"
        )
        if column_type == "time":
            times = [cell and datetime.datetime.fromisoformat(cell) for cell in cells]
            return pa.array(times, pa.timestamp("ms", "UTC"))
        return pa.array(cells, column_type)

    def build_row_group(rows: list[tuple[Any, ...]]) -> Any:
        columns = {
            name: build_column(name, [row[index] for row in rows])
            for index, name in enumerate(table.columns)
        }
        return pa.table(columns)

    rows = iter(table.rows)
    with pq.ParquetWriter(path, build_row_group([]).schema) as writer:
        while batch := list(itertools.islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(build_row_group(batch))


def build_pyldavis_arrays(snapshot: Snapshot) -> dict[str, np.ndarray]:
    """Return the arguments of `pyLDAvis.prepare`, and `topic_ids`.

    pyLDAvis topic n is `topic_ids[n - 1]`. It uses documents only to size the topics, so a single
    aggregate row represents all of them.
    """
    if len(snapshot.topic_ids) < 2:
        raise NidStreamError("pyLDAvis needs at least two topics")
    used_slots = np.flatnonzero(snapshot.topic_word.any(axis=0))
    # Avoid zeros: pyLDAvis takes logarithms, and browsers reject infinities in its JSON.
    weights = np.maximum(snapshot.topic_word[:, used_slots], 1e-12, dtype=np.float64)
    shares = np.maximum(snapshot.shares, 1e-12, dtype=np.float64)
    counts = np.asarray(snapshot.word_counts, np.float64)[used_slots]
    return {
        "topic_term_dists": weights / weights.sum(axis=1, keepdims=True),
        "doc_topic_dists": shares[None] / shares.sum(),
        "doc_lengths": counts.sum(keepdims=True),
        "vocab": np.array([snapshot.words[slot] for slot in used_slots.tolist()]),
        "term_frequency": counts,
        "sort_topics": np.array(False),
        "topic_ids": np.array(snapshot.topic_ids),
    }


def export_state(
    state_directory: Path,
    output_directory: Path,
    output_format: str,
    n_words: int,
    table_names: Iterable[str],
    filters: Mapping[str, Any],
) -> Iterator[Path]:
    """Write files to `output_directory`, and yield each path.

    `output_format` is "csv", "parquet" or "pyldavis". The last ignores `table_names`.
    """
    snapshot, archive = Snapshot.load(state_directory), Archive(state_directory)
    archive.article_rows(limit=1, **filters)  # Validate `filters` before creating any file.
    output_directory.mkdir(parents=True, exist_ok=True)
    if output_format == "pyldavis":
        path = output_directory / "pyldavis.npz"
        np.savez(path, allow_pickle=False, **build_pyldavis_arrays(snapshot))
        yield path
        return
    write_table = {"csv": write_csv, "parquet": write_parquet}[output_format]
    builders = get_table_builders(snapshot, archive, n_words, filters)
    for name in table_names:
        path = output_directory / f"{name}.{output_format}"
        write_table(builders[name](), path)
        yield path
