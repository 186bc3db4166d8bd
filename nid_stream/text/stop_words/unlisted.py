"""Detect by frequency the function words of a language whose stop list is missing or short.

They are the few short words that make up much of every article, alongside many rare words. Text
with its stop words already removed, or with a small vocabulary, lacks that distribution and is not
changed.
"""

import numpy as np

from nid_stream.compute.jit import subroutine
from nid_stream.text.tokens.scanner import CAPITAL, NUMBER, SHORT, WORD

BUCKET_COUNT = 1 << 15
"""The number of hash buckets in `word_counts`. One more element holds their total."""

_MIN_DOCUMENT_TOKENS = 30
_SUFFICIENT_STOP_WORD_SHARE = 0.15  # at this share, the stop list covers the document
# The totals at which the counts are first used, and at which they are halved.
_WARMUP_WORD_COUNT, _DECAY_WORD_COUNT = 2_000, 1_000_000
_FREQUENT_THRESHOLD, _RARE_THRESHOLD = 1 / 600, 1 / 5_000  # shares of all words
_MIN_FREQUENT_SHARE, _MIN_RARE_SHARE = 0.1, 0.25  # shares of a document


@subroutine
def drop_function_words(
    keys: np.ndarray, flags: np.ndarray, stop_word_count: int, word_counts: np.ndarray, learn: bool
) -> None:
    """Clear WORD on the function words of a document with `stop_word_count` listed stop words."""
    has_enough_stop_words = stop_word_count >= _SUFFICIENT_STOP_WORD_SHARE * len(keys)
    if len(keys) < _MIN_DOCUMENT_TOKENS or has_enough_stop_words:
        return
    total = word_counts[BUCKET_COUNT]
    word_count = frequent_count = rare_count = number_count = 0
    for token in range(len(keys)):
        number_count += flags[token] & NUMBER != 0
        if flags[token] & WORD:
            count = word_counts[keys[token] & (BUCKET_COUNT - 1)]
            word_count += 1
            frequent_count += flags[token] & SHORT != 0 and count > _FREQUENT_THRESHOLD * total
            rare_count += count <= _RARE_THRESHOLD * total
    if 5 * number_count > len(keys):  # a table, not prose
        return
    is_prose = (
        frequent_count >= _MIN_FREQUENT_SHARE * word_count
        and rare_count >= _MIN_RARE_SHARE * word_count
    )
    for token in range(len(keys)):
        flag, bucket = flags[token], keys[token] & (BUCKET_COUNT - 1)
        if not flag & WORD:
            continue
        is_frequent = (
            total >= _WARMUP_WORD_COUNT and word_counts[bucket] > _FREQUENT_THRESHOLD * total
        )
        if is_prose and flag & SHORT and is_frequent:
            flags[token] &= ~WORD
        if learn and not flag & CAPITAL:  # so that names never qualify
            word_counts[bucket] += 1
            word_counts[BUCKET_COUNT] += 1
    if learn and word_counts[BUCKET_COUNT] >= _DECAY_WORD_COUNT:
        for bucket in range(BUCKET_COUNT + 1):
            word_counts[bucket] >>= 1
