"""The mapping between words and slots, with lookup by spelling or by token key."""

import itertools
from collections.abc import Sequence

import numpy as np

from nid_stream.compute.jit import in_place_kernel
from nid_stream.text.keys import build_index, compute_keys, find_bucket, find_positions, insert_keys
from nid_stream.text.tokens.scanner import WORD
from nid_stream.text.tokens.tokenizing import Tokens


class Vocabulary:
    """Slots are always 0..len-1. `keys` and `buckets` have spare capacity."""

    def __init__(self, words: list[str], keys: np.ndarray | None = None) -> None:
        self.words = words
        self.keys = compute_keys(words) if keys is None else keys
        self.buckets = build_index(self.keys)
        self._slot_by_word: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.words)

    def copy(self) -> Vocabulary:
        """Return an independent copy."""
        clone = object.__new__(Vocabulary)
        clone.words, clone.keys = self.words.copy(), self.keys[: len(self)].copy()
        clone.buckets, clone._slot_by_word = self.buckets.copy(), {}
        return clone

    def select_words(self, keep_mask: np.ndarray) -> Vocabulary:
        """Return a vocabulary of the words where `keep_mask` is true, in order."""
        words = list(itertools.compress(self.words, keep_mask.tolist()))
        return Vocabulary(words, self.keys[: len(self)][keep_mask])

    def find_words(self, words: Sequence[str]) -> np.ndarray:
        """Return the slot of each word, by exact spelling, or -1."""
        slot_by_word, indexed_count = self._slot_by_word, len(self._slot_by_word)
        if indexed_count < len(self):  # filled lazily: text input never uses it
            new_slots = dict(zip(self.words[indexed_count:], itertools.count(indexed_count)))
            slot_by_word.update(new_slots)
        return np.fromiter(map(slot_by_word.get, words, itertools.repeat(-1)), np.int32, len(words))

    def add_words(self, words: Sequence[str]) -> np.ndarray:
        """Return the slot of each word, assigning the next free slots to new words."""
        slots = self.find_words(words)
        missing_indices = np.flatnonzero(slots < 0)
        if len(missing_indices):
            missing_words = list(map(str, map(words.__getitem__, missing_indices.tolist())))
            new_words = list(dict.fromkeys(missing_words))
            start, stop = len(self), len(self) + len(new_words)
            self._reserve(start, stop)
            self.keys[start:stop] = compute_keys(new_words)
            insert_keys(self.buckets, self.keys, start, stop)
            self.words += new_words
            slots[missing_indices] = (
                np.arange(start, stop)
                if len(new_words) == len(missing_indices)
                else self.find_words(missing_words)
            )
        return slots

    def find_tokens(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
        """Return the `indptr` and slots of the WORD tokens, with -1 for out-of-vocabulary words."""
        return self._look_up_tokens(tokens)[:2]

    def add_tokens(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Add any new words, and return the `indptr`, slots and positions of the WORD tokens."""
        indptr, slots, word_positions, query_keys = self._look_up_tokens(tokens)
        missing_indices = (slots < 0).nonzero()[0]
        if len(missing_indices):
            self._reserve(len(self), len(self) + len(missing_indices))
            new_count = _insert_missing(
                self.buckets, self.keys, query_keys, missing_indices, len(self), slots
            )
            self.words += tokens.spell(word_positions[missing_indices[:new_count]])
        return indptr, slots, word_positions

    def _look_up_tokens(
        self, tokens: Tokens
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        indptr, query_keys = np.empty_like(tokens.indptr), np.empty_like(tokens.keys)
        word_positions = np.empty(len(query_keys), np.uint32)
        _gather_words(tokens.indptr, tokens.flags, tokens.keys, indptr, word_positions, query_keys)
        word_positions, query_keys = word_positions[: indptr[-1]], query_keys[: indptr[-1]]
        slots = find_positions(self.buckets, self.keys, query_keys)
        return indptr, slots, word_positions, query_keys

    def _reserve(self, size: int, capacity: int) -> None:
        if capacity > len(self.keys):
            self.buckets = build_index(self.keys[:size], capacity)
            padding = np.empty(len(self.buckets) // 2 - size, np.int64)
            self.keys = np.concatenate([self.keys[:size], padding])


@in_place_kernel
def _gather_words(
    token_indptr: np.ndarray,
    flags: np.ndarray,
    keys: np.ndarray,
    indptr: np.ndarray,
    word_positions: np.ndarray,
    query_keys: np.ndarray,
) -> None:
    word_count = indptr[0] = 0
    for document in range(len(token_indptr) - 1):
        start, stop = np.uint64(token_indptr[document]), np.uint64(token_indptr[document + 1])
        for token in range(start, stop):
            word_index = np.uint64(word_count)
            word_positions[word_index], query_keys[word_index] = token, keys[token]
            word_count += flags[token] & WORD  # a branch here is mispredicted half the time
        indptr[document + 1] = word_count


@in_place_kernel
def _insert_missing(
    buckets: np.ndarray,
    keys: np.ndarray,
    query_keys: np.ndarray,
    missing_indices: np.ndarray,
    vocabulary_size: int,
    slots: np.ndarray,
) -> int:
    """Assign slots to the words at `missing_indices`, and return the number of new words.

    The index of each new word's first occurrence is moved to the front of `missing_indices`.
    """
    new_count = 0
    for word_index in missing_indices:
        bucket = find_bucket(buckets, keys, query_keys[word_index])
        if buckets[bucket] < 0:
            slot = vocabulary_size + new_count
            buckets[bucket], keys[slot] = slot, query_keys[word_index]
            missing_indices[new_count] = word_index
            new_count += 1
        slots[word_index] = buckets[bucket]
    return new_count
