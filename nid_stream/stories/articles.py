"""Convert articles to term counts, with a higher weight for the headline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nid_stream.compute.jit import in_place_kernel
from nid_stream.stories.constants import (
    HEADLINE_WEIGHT,
    MAX_TOKEN_POSITION,
    STEM_LENGTH,
    TERM_COUNT,
)
from nid_stream.text.encoder import WordSequences
from nid_stream.text.keys import compute_keys
from nid_stream.text.tokens.scanner import CAPITAL, SENTENCE_START

TERM_COUNT_DTYPE = np.dtype([("term", "i4"), ("word_slot", "i4"), ("count", "f4"), ("case", "i4")])
LOWER_CASE, CAPITALIZED, SENTENCE_INITIAL = range(3)

_MIN_HEADLINE_TOKENS, _MAX_HEADLINE_TOKENS = 5, 20
_HASH_TABLE_SIZE = 1 << 13
"""Buckets for one article's terms. The table is sparse, and small enough to stay in the cache."""


class ArticleTerms(NamedTuple):
    """Each article's terms in order of first use, so that those of its headline come first.

    Attributes
    ----------
    indptr : (articles + 1,) the offset of each article in `counts`
    counts : each term, the slot and case of its first word, and its weighted count
    headline_lengths : (articles,) the number of terms in the title or first sentence
    rows : (articles,) the row of the article or its original in the duplicate filter, or -1
    """

    indptr: np.ndarray
    counts: np.ndarray
    headline_lengths: np.ndarray
    rows: np.ndarray


def hash_terms(words: Sequence[str]) -> np.ndarray:
    """Return each word's term: the hash of a stem that most of its inflected forms share."""
    stems = [
        (word.removesuffix("s") if 3 < len(word) <= STEM_LENGTH else word[:STEM_LENGTH]).lower()
        for word in words
    ]
    return (compute_keys(stems) & (TERM_COUNT - 1)).astype(np.int32)


class TermCounter:
    """Counts the terms of articles. It caches the term of each vocabulary slot."""

    def __init__(self) -> None:
        self._terms = np.zeros(0, np.int32)

    def count_terms(self, words: WordSequences, vocabulary: Sequence[str]) -> ArticleTerms:
        """Return the term counts of `words`, whose slots are indices into `vocabulary`."""
        if new_words := vocabulary[len(self._terms) :]:
            self._terms = np.concatenate([self._terms, hash_terms(new_words)])
        indptr, lengths = np.empty_like(words.indptr), np.empty(len(words.ring_rows), np.int64)
        counts = np.empty(len(words.slots), TERM_COUNT_DTYPE)
        hash_table = np.full(_HASH_TABLE_SIZE, -1, np.int32)
        arrays = words.indptr, words.slots, words.positions, words.tokens.indptr, words.tokens.flags
        _count_terms(*arrays, self._terms, hash_table, indptr, counts, lengths)
        return ArticleTerms(indptr, counts[: indptr[-1]], lengths, words.ring_rows)

    def trim_vocabulary(self, keep_mask: np.ndarray) -> None:
        """Drop the cached terms of the slots for which `keep_mask` is false."""
        self._terms = self._terms[keep_mask[: len(self._terms)]]


@in_place_kernel
def _count_terms(
    word_indptr: np.ndarray,
    slots: np.ndarray,
    positions: np.ndarray,
    token_indptr: np.ndarray,
    flags: np.ndarray,
    terms: np.ndarray,
    hash_table: np.ndarray,
    indptr: np.ndarray,
    counts: np.ndarray,
    headline_lengths: np.ndarray,
) -> None:
    size = indptr[0] = 0
    for article in range(len(headline_lengths)):
        start, first_entry = token_indptr[article], size
        body_start = start + _MIN_HEADLINE_TOKENS
        limit = min(start + _MAX_HEADLINE_TOKENS, token_indptr[article + 1])
        while body_start < limit and not flags[body_start] & SENTENCE_START:
            body_start += 1
        headline_length = 0
        for word in range(np.uint64(word_indptr[article]), np.uint64(word_indptr[article + 1])):
            position, term = positions[word], terms[np.uint32(slots[word])]
            if position > start + MAX_TOKEN_POSITION:
                break
            # Avoid a mispredicted branch: always write an entry, and keep it only for a new term.
            new_entry, flag = counts[np.uint64(size)], flags[np.uint64(position)]
            new_entry.term, new_entry.word_slot, new_entry.count = term, slots[word], 0
            new_entry.case = max(
                CAPITALIZED * (flag & CAPITAL > 0), SENTENCE_INITIAL * (flag & SENTENCE_START > 0)
            )
            bucket = np.uint32(term & (_HASH_TABLE_SIZE - 1))
            while (
                counts[
                    np.uint64(hash_table[bucket] if hash_table[bucket] >= first_entry else size)
                ].term
                != term
            ):
                bucket = np.uint32((bucket + 1) & (_HASH_TABLE_SIZE - 1))
            # An earlier article's bucket counts as empty.
            is_new = hash_table[bucket] < first_entry
            hash_table[bucket] = entry_index = size if is_new else hash_table[bucket]
            counts[np.uint64(entry_index)].count += (
                HEADLINE_WEIGHT if position < body_start else 1.0
            )
            size += is_new
            headline_length += is_new & (position < body_start)
        indptr[article + 1], headline_lengths[article] = size, headline_length
