"""Detect exact and near duplicates of recent documents.

For a near duplicate, two MinHash sketches must both match: one of the token trigrams, and one of
the names and numbers. The leading names of the earlier document must also occur in the later one,
which separates the briefs that a wire service writes from one template. Headlines separate the
articles whose text was replaced by the same paywall or cookie notice.
"""

import numpy as np

from nid_stream.compute.jit import in_place_kernel, inlined, subroutine
from nid_stream.persistence.storage import StateTree
from nid_stream.text.filters.headlines import has_unrelated_headline, measure_headline
from nid_stream.text.keys import HASH_SEED, finalize_hash, mix_hash
from nid_stream.text.tokens.scanner import BOILERPLATE, CAPITAL, NUMBER, WORD
from nid_stream.text.tokens.tokenizing import Tokens

_MIN_SKETCH_TOKENS = 24  # a shorter document can only be an exact duplicate
_MIN_DISTINCT_TOKENS = 12  # approximate; texts with fewer share trigrams by chance
_TRIGRAM_BINS, _NAME_BINS = 48, 24
_BIN_COUNT = _TRIGRAM_BINS + _NAME_BINS
# After its bins, a sketch has four leading names, and then four words of the headline.
_HEADLINE_OFFSET, _SKETCH_WIDTH = _BIN_COUNT + 4, _BIN_COUNT + 8
_LEAD_TOKENS, _BRIEF_TOKENS, _NAME_SEARCH_TOKENS = 12, 60, 200
_MIN_JACCARD_SIMILARITY = 0.5
_EMPTY_BIN = 1 << 62


@subroutine
def _is_near_duplicate(
    keys: np.ndarray, flags: np.ndarray, sketch: np.ndarray, earlier_sketch: np.ndarray
) -> bool:
    """Compare a document and its `sketch` with the sketch of an earlier document."""
    trigrams, earlier_trigrams = sketch[:_TRIGRAM_BINS], earlier_sketch[:_TRIGRAM_BINS]
    names = sketch[_TRIGRAM_BINS:_BIN_COUNT]
    earlier_names = earlier_sketch[_TRIGRAM_BINS:_BIN_COUNT]
    return (
        _estimate_jaccard(trigrams, earlier_trigrams) >= _MIN_JACCARD_SIMILARITY
        and _estimate_jaccard(names, earlier_names) >= _MIN_JACCARD_SIMILARITY
        and _contains_all(earlier_sketch[_BIN_COUNT:_HEADLINE_OFFSET], keys)
        and (
            _contains_all(earlier_sketch[_HEADLINE_OFFSET:], keys)
            or not has_unrelated_headline(keys, flags)
        )
    )


@subroutine
def _compute_sketch(
    keys: np.ndarray, flags: np.ndarray, min_hashes: np.ndarray, sketch: np.ndarray
) -> int:
    """Fill `sketch`, with zeros for a short document. Return the key of all the tokens."""
    for column in range(_BIN_COUNT):
        min_hashes[column] = _EMPTY_BIN
    document_hash = HASH_SEED
    bigram_hash = unigram_hash = length = token_bitmap = 0
    for token in range(len(keys)):
        key, flag = keys[token], flags[token]
        document_hash = mix_hash(document_hash ^ key) ^ (document_hash >> 32)
        if flag & BOILERPLATE or len(keys) < _MIN_SKETCH_TOKENS:
            continue
        trigram_hash = mix_hash(bigram_hash ^ key)
        bigram_hash, unigram_hash = mix_hash(unigram_hash ^ key), mix_hash(key)
        trigram_bin = np.uint64((((trigram_hash >> 32) & 0xFFFFFFFF) * _TRIGRAM_BINS) >> 32)
        min_hashes[trigram_bin] = min(min_hashes[trigram_bin], trigram_hash & 0xFFFFFFFF)
        is_name = (flag & (CAPITAL | WORD) == CAPITAL | WORD) | (flag & NUMBER != 0)
        name_bin = np.uint64(_TRIGRAM_BINS + ((((key >> 32) & 0xFFFFFFFF) * _NAME_BINS) >> 32))
        min_hashes[name_bin] = min(
            min_hashes[name_bin], key & 0xFFFFFFFF | (1 - is_name) * _EMPTY_BIN
        )
        length += 1
        token_bitmap |= 1 << (key & 63)
    distinct_count = 0
    while token_bitmap and distinct_count < _MIN_DISTINCT_TOKENS:
        token_bitmap, distinct_count = token_bitmap & (token_bitmap - 1), distinct_count + 1
    for column in range(_SKETCH_WIDTH):
        sketch[column] = 0
    if length >= _MIN_SKETCH_TOKENS and distinct_count == _MIN_DISTINCT_TOKENS:
        for column in range(_BIN_COUNT):
            sketch[column] = (
                np.uint32(min_hashes[column]) % 0xFFFF + 1 if min_hashes[column] < _EMPTY_BIN else 0
            )
        _write_leading_words(keys[:_NAME_SEARCH_TOKENS], flags, sketch)
    return finalize_hash(document_hash)


@subroutine
def _write_leading_words(keys: np.ndarray, flags: np.ndarray, sketch: np.ndarray) -> None:
    """Write the leading names that recur, and evenly spaced words of the headline."""
    column = _BIN_COUNT
    for token in range(min(len(keys), _LEAD_TOKENS)):
        if column < _HEADLINE_OFFSET and flags[token] & (CAPITAL | WORD) == CAPITAL | WORD:
            occurrence_count = 0
            for key in keys:
                occurrence_count += key == keys[token]
            # A brief names its subject only once.
            if occurrence_count > 1 or (column == _BIN_COUNT and len(keys) < _BRIEF_TOKENS):
                sketch[column] = keys[token] & 0xFFFF
                column += 1
    column, length = _HEADLINE_OFFSET, measure_headline(keys, flags)
    for token in range(length):
        is_due = token >= (column - _HEADLINE_OFFSET) * length // (_SKETCH_WIDTH - _HEADLINE_OFFSET)
        if column < _SKETCH_WIDTH and is_due and flags[token] & WORD:
            sketch[column] = keys[token] & 0xFFFF
            column += 1


@subroutine
def _contains_all(fingerprints: np.ndarray, keys: np.ndarray) -> bool:
    """Return whether `keys` has all the 16-bit `fingerprints`, in which 0 is an empty entry."""
    for fingerprint in fingerprints:
        is_present = fingerprint == 0
        for key in keys:
            is_present |= key & 0xFFFF == fingerprint
        if not is_present:
            return False
    return True


@subroutine
def _estimate_jaccard(first: np.ndarray, second: np.ndarray) -> float:
    """Estimate the Jaccard similarity. It is 1 if either set is empty."""
    equal_count = filled_count = first_union = second_union = 0
    for column in range(len(first)):
        equal_count += (first[column] != 0) & (first[column] == second[column])
        filled_count += (first[column] | second[column]) != 0
        first_union |= first[column]
        second_union |= second[column]
    return equal_count / filled_count if first_union and second_union else 1.0


RING_CAPACITY = 50_000  # documents

_BAND_COUNT = 16  # locality-sensitive hashing bands, of two bins each
_BAND_BUCKETS = 1 << 20
_CHAIN_COUNT = 1 << 16


class DuplicateFilter:
    """A ring buffer of the latest distinct documents. Its indexes are rebuilt on loading."""

    def __init__(self) -> None:
        self.document_count = 0
        self.exact_keys = np.zeros(RING_CAPACITY, np.int64)
        self.sketches = np.zeros((RING_CAPACITY, _SKETCH_WIDTH), np.uint16)  # 0 in an empty bin
        # Hash chains over `exact_keys`: heads, then links. An entry is a sequence number plus 1.
        self._chains = np.zeros(_CHAIN_COUNT + RING_CAPACITY, np.int64)
        self._band_buckets = np.zeros(_BAND_BUCKETS, np.uint16)  # each holds a row of the ring

    def drop_duplicates(self, tokens: Tokens, is_duplicate: np.ndarray, rows: np.ndarray) -> None:
        """Mark duplicates and clear their WORD flags, and add the other documents to the ring.

        Documents already marked in `is_duplicate` stay marked even if their originals were evicted.
        `rows` receives each document's row in the ring, or its original's, if there is one.
        """
        arrays = tokens.indptr, tokens.keys, tokens.flags, is_duplicate, rows
        buffers = np.empty(_BIN_COUNT, np.int64), np.empty(_SKETCH_WIDTH, np.uint16)
        self.document_count = _drop_duplicates(
            *arrays, self.document_count, *self._get_tables(), *buffers
        )

    def get_state(self) -> StateTree:
        sketches = self.sketches[: self.document_count]
        is_sketched = sketches.any(axis=1)
        return {
            "count": self.document_count,
            "exact": self.exact_keys[: self.document_count].copy(),
            "sketched": is_sketched,
            "sketches": sketches[is_sketched],
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> DuplicateFilter:
        duplicate_filter = cls()
        duplicate_filter.extend(tree)
        return duplicate_filter

    def extend(self, tree: StateTree) -> None:
        """Append the documents in the result of another filter's `get_state`."""
        if count := tree["count"]:
            rows = (self.document_count + np.arange(len(tree["exact"]))) % RING_CAPACITY
            self.exact_keys[rows], self.sketches[rows] = tree["exact"], 0
            self.sketches[rows[tree["sketched"]]] = tree["sketches"]
            self.document_count += count
            _index_documents(
                self.document_count - len(rows), self.document_count, *self._get_tables()
            )

    def _get_tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.exact_keys, self.sketches, self._chains, self._band_buckets


@inlined
def _compute_band_bucket(sketch: np.ndarray, band: int) -> int:
    """Return the bucket of a band of `sketch`, or -1 if the band is empty."""
    pair = sketch[2 * band] * np.int64(0x10000) + sketch[2 * band + 1]
    return finalize_hash(pair + (band << 32)) & (_BAND_BUCKETS - 1) if pair else -1


@subroutine
def _find_near_duplicate(
    keys: np.ndarray,
    flags: np.ndarray,
    sketch: np.ndarray,
    sketches: np.ndarray,
    band_buckets: np.ndarray,
) -> int:
    """Return the row of the document of which this one is a near duplicate, or -1."""
    for band in range(_BAND_COUNT):
        bucket = _compute_band_bucket(sketch, band)
        if bucket >= 0:
            candidate = sketches[band_buckets[bucket]]
            if _compute_band_bucket(candidate, band) == bucket and _is_near_duplicate(
                keys, flags, sketch, candidate
            ):
                return band_buckets[bucket]
    return -1


@in_place_kernel
def _index_documents(
    start: int,
    stop: int,
    exact_keys: np.ndarray,
    sketches: np.ndarray,
    chains: np.ndarray,
    band_buckets: np.ndarray,
) -> None:
    for sequence_number in range(start, stop):
        row = sequence_number % RING_CAPACITY
        head = exact_keys[row] & (_CHAIN_COUNT - 1)
        chains[_CHAIN_COUNT + row], chains[head] = chains[head], sequence_number + 1
        for band in range(_BAND_COUNT):
            bucket = _compute_band_bucket(sketches[row], band)
            if bucket >= 0:
                band_buckets[bucket] = row


@in_place_kernel
def _drop_duplicates(
    indptr: np.ndarray,
    keys: np.ndarray,
    all_flags: np.ndarray,
    is_duplicate: np.ndarray,
    rows: np.ndarray,
    document_count: int,
    exact_keys: np.ndarray,
    sketches: np.ndarray,
    chains: np.ndarray,
    band_buckets: np.ndarray,
    min_hashes: np.ndarray,
    sketch: np.ndarray,
) -> int:
    for document in range(len(is_duplicate)):
        start, stop = indptr[document], indptr[document + 1]
        flags = all_flags[start:stop]
        flag_union = 0
        for flag in flags:
            flag_union |= flag
        if not flag_union & WORD:  # an empty document is never a duplicate
            is_duplicate[document] = False
            continue
        key = _compute_sketch(keys[start:stop], flags, min_hashes, sketch)
        sequence_number = chains[key & (_CHAIN_COUNT - 1)] - 1
        oldest_sequence_number = max(document_count - RING_CAPACITY, 0)
        while (
            sequence_number >= oldest_sequence_number
            and exact_keys[sequence_number % RING_CAPACITY] != key
        ):
            sequence_number = chains[_CHAIN_COUNT + sequence_number % RING_CAPACITY] - 1
        if sequence_number >= oldest_sequence_number:
            rows[document] = sequence_number % RING_CAPACITY
        else:
            rows[document] = _find_near_duplicate(
                keys[start:stop], flags, sketch, sketches, band_buckets
            )
        if is_duplicate[document] or rows[document] >= 0:
            is_duplicate[document] = True
            for token in range(len(flags)):
                flags[token] &= ~WORD
        else:
            row = document_count % RING_CAPACITY
            rows[document], exact_keys[row] = row, key
            for column in range(_SKETCH_WIDTH):
                sketches[row, column] = sketch[column]
            _index_documents(
                document_count, document_count + 1, exact_keys, sketches, chains, band_buckets
            )
            document_count += 1
    return document_count
