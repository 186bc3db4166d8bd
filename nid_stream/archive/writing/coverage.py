"""Sum articles' tags by outlet, day and month, and record the topics' labels on each day."""

import itertools
import sqlite3

import numpy as np
import orjson

from nid_stream.archive import schema
from nid_stream.archive.database import encode_json, execute_with_rows

_ENTRY_DTYPE = np.dtype([("topic", "<i4"), ("articles", "<i4"), ("weight", "<f8")])
"""`schema.COVERAGE_ENTRY`, for NumPy."""

# Aggregated into one row, because `sqlite3` reacquires the GIL for each row.
_SELECT_ENTRIES_SQL = """
SELECT json_group_array(key), json_group_array(length(entries)), group_concat(hex(entries), '')
FROM coverage WHERE key IN (SELECT value FROM json_each(?))
"""


def update_coverage(
    database: sqlite3.Connection,
    added_articles: np.ndarray,
    removed_articles: np.ndarray,
    generation: int,
) -> None:
    """Add the tags of `added_articles` to `coverage`, and subtract those of `removed_articles`."""
    articles = np.concatenate([added_articles, removed_articles])
    signs = np.repeat([1, -1], [len(added_articles), len(removed_articles)])
    is_tagged = articles["tags"]["share"][:, 0] > 0
    if not is_tagged.any():
        return
    articles, signs = articles[is_tagged], signs[is_tagged]
    article_indices, article_keys = _compute_coverage_keys(articles)
    keys, rows = np.unique(article_keys, return_inverse=True)
    new_entries = _build_entries(articles["tags"][article_indices], signs[article_indices], rows)
    stored_entries = _read_entries(database, keys)
    entry_columns = map(np.concatenate, zip(stored_entries, new_entries, strict=True))
    rows, entries = _sum_entries(*entry_columns)

    bounds = np.searchsorted(rows, np.arange(len(keys) + 1))
    content, offsets = bytearray(entries.data), (bounds * _ENTRY_DTYPE.itemsize).tolist()
    columns = [
        keys.tolist(),
        [generation] * len(keys),
        entries["articles"][bounds[:-1]].tolist(),  # The entry for ALL_TOPICS comes first.
        [content[start:stop] for start, stop in itertools.pairwise(offsets)],
    ]
    execute_with_rows(
        database,
        "INSERT INTO coverage VALUES {} ON CONFLICT(key) DO UPDATE"
        " SET generation = excluded.generation,"
        " articles = excluded.articles, entries = excluded.entries",
        list(zip(*columns, strict=True)),
    )


def _compute_days(articles: np.ndarray) -> np.ndarray:
    return np.asarray((articles["key"] >> schema.SERIAL_BITS) // schema.SECONDS_PER_DAY)


def _compute_coverage_keys(articles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return parallel arrays of article indices and the `coverage` keys that count them."""
    days = _compute_days(articles)
    indices_with_outlet = np.flatnonzero(articles["outlet"] != schema.ALL_OUTLETS)
    months = days.astype("M8[D]").astype("M8[M]").astype("M8[D]").astype(np.int64)
    article_indices = np.append(np.arange(len(articles)), indices_with_outlet)
    outlets = np.append(
        np.full(len(articles), schema.ALL_OUTLETS), articles["outlet"][indices_with_outlet]
    )
    day_keys = schema.compute_coverage_key(outlets, schema.DAY_UNIT, days[article_indices])
    month_keys = schema.compute_coverage_key(outlets, schema.MONTH_UNIT, months[article_indices])
    return np.tile(article_indices, 2), np.append(day_keys, month_keys)


def _build_entries(tags: np.ndarray, signs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the row, topic, articles and weight of an entry for each tag and for each total."""
    shares = tags["share"]
    article_indices, ranks = np.nonzero(shares)
    weights = shares[article_indices, ranks] * (signs / shares.sum(axis=1))[article_indices]
    return (
        np.append(rows[article_indices], rows),
        np.append(tags["topic"][article_indices, ranks], np.full(len(rows), schema.ALL_TOPICS)),
        np.append(signs[article_indices] * (ranks == 0), signs),
        np.append(weights, signs),
    )


def _read_entries(database: sqlite3.Connection, keys: np.ndarray) -> tuple[np.ndarray, ...]:
    """Read the entries under the sorted `keys`, in the format of `_build_entries`."""
    keys_json, sizes_json, entries_hex = database.execute(
        _SELECT_ENTRIES_SQL, [encode_json(keys)]
    ).fetchall()[0]
    entries = np.frombuffer(bytes.fromhex(entries_hex or ""), _ENTRY_DTYPE)
    counts = np.array(orjson.loads(sizes_json), int) // _ENTRY_DTYPE.itemsize
    rows = np.repeat(np.searchsorted(keys, orjson.loads(keys_json)), counts)
    return rows, entries["topic"], entries["articles"], entries["weight"]


def _sum_entries(
    rows: np.ndarray, topics: np.ndarray, articles: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the entries by (row, topic). Return the rows and the entries, in that sort order."""
    pairs, pair_indices = np.unique(rows << 32 | (topics - schema.ALL_TOPICS), return_inverse=True)
    entries = np.empty(len(pairs), _ENTRY_DTYPE)
    entries["topic"] = (pairs & 2**32 - 1) + schema.ALL_TOPICS
    entries["articles"] = np.bincount(pair_indices, articles)
    entries["weight"] = np.bincount(pair_indices, weights)
    return pairs >> 32, entries


def add_labels(
    database: sqlite3.Connection, articles: np.ndarray, labels: dict[int, str], replace: bool
) -> None:
    """Store each topic's label for its articles' days. Overwrite a label only if `replace`."""
    is_used = articles["tags"]["share"] > 0
    topics = articles["tags"]["topic"][is_used].astype(np.int64)
    days = np.repeat(_compute_days(articles), is_used.sum(axis=1))
    pairs = np.sort(topics << 32 | (days + 2**31))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    topics, starts = np.unique(pairs >> 32, return_index=True)
    days_by_topic = np.split((pairs & 2**32 - 1) - 2**31, starts)[1:]
    execute_with_rows(
        database,
        f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO labels"
        " SELECT column1, value, column2 FROM (VALUES {}), json_each(column3)",
        [
            (topic, labels[topic], encode_json(topic_days))
            for topic, topic_days in zip(topics.tolist(), days_by_topic, strict=True)
        ],
    )
