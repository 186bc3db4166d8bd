"""Detect records that a state has already read, by digests stored in the archive."""

import sqlite3
from collections.abc import Sequence
from typing import Any

import orjson
from xxhash import xxh3_64_intdigest

from nid_stream.archive.database import encode_json, execute_with_rows
from nid_stream.records.record import RecordBatch

NEW, COPY, REREAD = range(3)
"""A COPY matches an earlier record's title and text. A REREAD record matches all its fields."""

DIGEST_CAPACITY = 12_000_000
_EVICTION_INTERVAL = 1_000_000

Digest = tuple[int, int]

_LOOKUP_SQL = """
SELECT json_group_array(json_array(key, EXISTS(
    SELECT 1 FROM digests
    WHERE content = json_extract(value, '$[0]') AND identity = json_extract(value, '$[1]'))))
FROM json_each(?) WHERE EXISTS(SELECT 1 FROM digests WHERE content = json_extract(value, '$[0]'))
"""


def compute_digests(batch: RecordBatch) -> list[Digest | None]:
    """Return each record's content hash and a hash of its other fields; None without raw text."""
    other_fields = zip(batch.times, batch.ids, batch.links, batch.outlets, strict=True)
    return list(map(_compute_digest, batch.texts, batch.titles, other_fields, strict=True))


def _compute_digest(text: Any, title: str | None, other_fields: tuple[Any, ...]) -> Digest | None:
    if not isinstance(text, str) or not (text or title):
        return None
    # CPython stores most non-ASCII text as UTF-16, and is several times slower to encode UTF-8.
    full_text = f"{title or ''}\0{text}"
    content = (
        full_text.encode() if full_text.isascii() else full_text.encode("utf-16", "surrogatepass")
    )
    identity = xxh3_64_intdigest(serialize_fields(other_fields)) >> 32
    return xxh3_64_intdigest(content) - 2**63, identity - 2**31


def serialize_fields(fields: tuple[Any, ...]) -> bytes:
    """Serialize a record's fields for hashing."""
    try:
        return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError:  # For example, orjson rejects lone surrogates.
        return ascii(fields).encode()


class DigestIndex:
    """Looks up committed digests in `database`, and holds uncommitted ones in memory."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._uncommitted_content_hashes: set[int] = set()
        self._uncommitted_digests: set[Digest] = set()

    def classify_digests(self, digests: Sequence[Digest | None]) -> list[int]:
        """Return NEW, COPY or REREAD for each digest, and add it to the uncommitted set."""
        (matches_json,) = self._database.execute(_LOOKUP_SQL, [encode_json(digests)]).fetchall()[0]
        statuses = [NEW] * len(digests)
        for index, is_identical in orjson.loads(matches_json):
            statuses[index] = REREAD if is_identical else COPY
        for index, digest in enumerate(digests):
            if digest is None or statuses[index] == REREAD:
                continue
            if digest[0] in self._uncommitted_content_hashes:
                statuses[index] = REREAD if digest in self._uncommitted_digests else COPY
            self._uncommitted_content_hashes.add(digest[0])
            self._uncommitted_digests.add(digest)
        return statuses

    def mark_committed(self) -> None:
        """Clear the in-memory digests, once the database has committed them all."""
        self._uncommitted_content_hashes, self._uncommitted_digests = set(), set()


def store_digests(
    database: sqlite3.Connection, digests: Sequence[Digest], first_sequence: int, capacity: int
) -> None:
    """Insert `digests`, numbered from `first_sequence`.

    Every `_EVICTION_INTERVAL` digests, delete all but the newest `capacity`.
    """
    rows = [(*digest, sequence) for sequence, digest in enumerate(digests, first_sequence)]
    execute_with_rows(database, "INSERT OR IGNORE INTO digests VALUES {}", rows)
    end_sequence = first_sequence + len(digests)
    if (
        end_sequence > capacity
        and end_sequence // _EVICTION_INTERVAL > first_sequence // _EVICTION_INTERVAL
    ):
        database.execute("DELETE FROM digests WHERE number < ?", [end_sequence - capacity])
