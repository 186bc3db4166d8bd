"""Count the feed's frequent bigrams and trigrams, to display them as phrases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nid_stream.compute.jit import in_place_kernel, inlined
from nid_stream.compute.simd import prefetch
from nid_stream.persistence.storage import StateTree
from nid_stream.text.keys import CONNECTOR_KEYS, CONNECTORS, combine_keys, is_member
from nid_stream.text.scripts.rewriting import is_unspaced
from nid_stream.text.tables import pack_table, unpack_table
from nid_stream.text.tokens.scanner import AFTER_PUNCTUATION
from nid_stream.text.tokens.tokenizing import Tokens

_BUCKET_COUNT = 1 << 17
_HALF_LIFE_WORDS = 1 << 20
_MIN_PHRASE_COUNT = 4
_MIN_RARER_WORD_SHARE = 0.3  # of the count of the phrase's rarer word
_MIN_GEOMETRIC_MEAN_SHARE = 0.25  # of the geometric mean of both words' counts
_SEPARATORS = (" ", *(f" {connector} " for connector in CONNECTORS))


class Phrase(NamedTuple):
    """One to three words, as indices into a word list."""

    indices: tuple[int, ...]
    separator_index: int  # into `_SEPARATORS`: a space, or the "of" of "bank of england"

    def format_text(self, words: Sequence[str]) -> str:
        """Return the display text. Words of unspaced scripts are joined without a separator."""
        text = words[self.indices[0]]
        for index in self.indices[1:]:
            omits_separator = is_unspaced(text) and is_unspaced(words[index])
            text += ("" if omits_separator else _SEPARATORS[self.separator_index]) + words[index]
        return text


class PhraseCounter:
    """Decayed bigram and trigram counts, in a hash table where frequent keys evict rare ones."""

    def __init__(self) -> None:
        # Each row holds the high 32 bits of a key, and its count.
        self.table = np.zeros((_BUCKET_COUNT, 2), np.int32)
        self.word_counts = np.zeros(0, np.int32)  # by slot
        self.words_since_decay = 0

    def observe(
        self, tokens: Tokens, slots: np.ndarray, positions: np.ndarray, n_slots: int
    ) -> None:
        """Count the words at the token `positions`, whose vocabulary slots are `slots`."""
        self._reserve_slots(n_slots)
        arrays = tokens.keys, tokens.flags, slots, positions
        buffers = np.empty((2, len(slots)), np.int64)
        start = 0
        while start < len(slots):
            words_until_decay = _HALF_LIFE_WORDS - self.words_since_decay % _HALF_LIFE_WORDS
            stop = min(len(slots), start + words_until_decay)
            _count_ngrams(*arrays, start, stop, self.table, self.word_counts, *buffers)
            self.words_since_decay = (self.words_since_decay + stop - start) % _HALF_LIFE_WORDS
            start = stop
            if not self.words_since_decay:
                self.table[:, 1] >>= 1
                self.word_counts -= self.word_counts >> 1

    def trim(self, keep_mask: np.ndarray) -> None:
        """Drop the word counts of the slots where `keep_mask` is false."""
        self._reserve_slots(len(keep_mask))
        self.word_counts = self.word_counts[: len(keep_mask)][keep_mask]

    def join_words(self, slots: np.ndarray, keys: np.ndarray) -> list[Phrase]:
        """Join ranked words into phrases, the strongest pairs first. `keys` is indexed by slot.

        A phrase takes the rank of its highest-ranked word. Other words are one-word phrases.
        """
        self._reserve_slots(slots.max(initial=0) + 1)
        keys, word_counts = keys[slots], self.word_counts[slots].astype(float)
        counts, separator_indices = np.empty((2, len(slots), len(slots)), np.int32)
        _fill_pair_counts(keys, self.table, counts, separator_indices)
        rarer_counts = np.minimum.outer(word_counts, word_counts)
        thresholds = np.maximum(
            _MIN_RARER_WORD_SHARE * rarer_counts,
            _MIN_GEOMETRIC_MEAN_SHARE * np.sqrt(np.outer(word_counts, word_counts)),
        )
        is_phrase = (counts >= thresholds) & (counts >= _MIN_PHRASE_COUNT)
        order = np.argsort(-counts[is_phrase] / (rarer_counts[is_phrase] + 1), kind="stable")

        phrase_by_word = [Phrase((index,), 0) for index in range(len(slots))]
        for left, right in np.argwhere(is_phrase)[order].tolist():
            first, second = phrase_by_word[left], phrase_by_word[right]
            if first is second or first.indices[-1] != left or second.indices[0] != right:
                continue
            merged_phrase = Phrase(first.indices + second.indices, separator_indices[left, right])
            if len(merged_phrase.indices) > 2:
                # Overlapping bigrams form a trigram only if the trigram itself is frequent.
                if (
                    len(merged_phrase.indices) > 3
                    or first.separator_index
                    or second.separator_index
                    or merged_phrase.separator_index
                ):
                    continue
                trigram_count = _get_trigram_count(self.table, *keys[[*merged_phrase.indices]])
                if 2 * trigram_count < counts[left, right]:
                    continue
            for index in merged_phrase.indices:
                phrase_by_word[index] = merged_phrase
        return list(dict.fromkeys(phrase_by_word))

    def get_state(self, n_slots: int) -> StateTree:
        self._reserve_slots(n_slots)
        return {
            "table": pack_table(self.table),
            "uses": self.word_counts[:n_slots].copy(),
            "clock": self.words_since_decay,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> PhraseCounter:
        counter = cls()
        unpack_table(tree["table"], counter.table)
        counter.word_counts, counter.words_since_decay = tree["uses"].copy(), tree["clock"]
        return counter

    def _reserve_slots(self, n_slots: int) -> None:
        if n_slots > len(self.word_counts):
            capacity = n_slots + n_slots // 4
            self.word_counts = np.pad(self.word_counts, (0, capacity - len(self.word_counts)))


@inlined
def _get_count(table: np.ndarray, key: int) -> int:
    bucket = np.uint64(key & (_BUCKET_COUNT - 1))
    return table[bucket, 1] if table[bucket, 0] == key >> 32 else 0


@inlined
def _increment_count(table: np.ndarray, key: int) -> int:
    """Increment and return the count of `key`. On a collision, decrement and return 0."""
    bucket = np.uint64(key & (_BUCKET_COUNT - 1))
    owns_bucket = (table[bucket, 0] == key >> 32) | (table[bucket, 1] == 0)
    table[bucket, 0] ^= (table[bucket, 0] ^ key >> 32) * owns_bucket
    table[bucket, 1] += 2 * owns_bucket - 1
    return table[bucket, 1] * owns_bucket


@in_place_kernel
def _count_ngrams(
    keys: np.ndarray,
    flags: np.ndarray,
    slots: np.ndarray,
    positions: np.ndarray,
    start: int,
    stop: int,
    table: np.ndarray,
    word_counts: np.ndarray,
    pair_ends: np.ndarray,
    pair_keys: np.ndarray,
) -> None:
    # A word is about as likely to end a pair as not, so pairs are first listed without a branch.
    # `pair_ends` holds twice the position of each second word, plus 1 if a connector precedes it.
    pair_count = np.uint64(0)
    for word in range(np.uint64(start), np.uint64(stop)):
        word_counts[np.uint32(slots[word])] += 1
        token = np.uint64(positions[word])
        gap = token - positions[word - np.uint64(word > 0)]
        previous_token = token - np.uint64(token > 0)
        has_connector = (
            (gap == 2)
            & is_member(keys[previous_token], CONNECTOR_KEYS)
            & (flags[previous_token] & AFTER_PUNCTUATION == 0)
        )
        pair_ends[pair_count] = 2 * np.int64(token) + has_connector
        ends_pair = ((gap == 1) | has_connector) & (flags[token] & AFTER_PUNCTUATION == 0)
        pair_count += np.uint64(ends_pair)
    for pair in range(pair_count):
        second, has_connector = np.uint64(pair_ends[pair] >> 1), pair_ends[pair] & 1 != 0
        first = keys[second - np.uint64(1)]
        connected_key = combine_keys(keys[second - np.uint64(1 + has_connector)], first)
        pair_keys[pair] = combine_keys(connected_key if has_connector else first, keys[second])
        prefetch(table, 2 * (pair_keys[pair] & (_BUCKET_COUNT - 1)))
    count = previous_end = previous_key = 0
    for pair in range(pair_count):
        pair_end = pair_ends[pair]
        if (pair_end == previous_end + 2) & (pair_end & 1 == 0) & (count >= _MIN_PHRASE_COUNT // 2):
            _increment_count(table, combine_keys(previous_key, keys[np.uint64(pair_end >> 1)]))
        previous_end, previous_key = pair_end, pair_keys[pair]
        count = _increment_count(table, previous_key)


@in_place_kernel
def _get_trigram_count(table: np.ndarray, first: int, second: int, third: int) -> int:
    return _get_count(table, combine_keys(combine_keys(first, second), third))


@in_place_kernel
def _fill_pair_counts(
    keys: np.ndarray, table: np.ndarray, counts: np.ndarray, separator_indices: np.ndarray
) -> None:
    """Write the count of each ordered pair of `keys`, with its most frequent separator."""
    for left in range(len(keys)):
        for right in range(len(keys)):
            max_count, separator_index = _get_count(table, combine_keys(keys[left], keys[right])), 0
            for index in range(len(CONNECTOR_KEYS)):
                count = _get_trigram_count(table, keys[left], CONNECTOR_KEYS[index], keys[right])
                if count > max_count:
                    max_count, separator_index = count, index + 1
            counts[left, right], separator_indices[left, right] = max_count, separator_index
