"""Select stop lists per document, so that the German stop word "war" is retained in English.

An article's language is the list with the most hits. A headline may have no stop word, so two more
signals are used: the language shares of the feed, and the languages in which its words occurred.
"""

import math

import numpy as np

from nid_stream.compute.bits import count_trailing_zeros
from nid_stream.compute.jit import in_place_kernel, inlined, subroutine
from nid_stream.text.stop_words import unlisted
from nid_stream.text.stop_words.lists import (
    ALWAYS_STOPPED,
    ANY_LANGUAGE,
    ENDS_NAMES,
    LANGUAGES,
    LOOKS_ENGLISH,
    NOT_LATIN,
    STARTS_NAMES,
    StopLists,
)
from nid_stream.text.tables import TableSet
from nid_stream.text.tokens.scanner import AFTER_PUNCTUATION, CAPITAL, WORD
from nid_stream.text.tokens.tokenizing import Tokens

_LANGUAGE_COUNT = len(LANGUAGES)
_SAMPLE_TOKENS = 64  # sampled from each document
_WORD_LANGUAGE_BUCKETS = 1 << 16
MULTIPLE_LANGUAGES = 0xFF  # marks a word, often a name, that occurs in more than one language
_DECAY_DOCUMENTS = 500  # time constant of `shares`, in unambiguous documents
_MIN_SHARE = 0.01  # assumed for a language that has not occurred in the feed
_LOG_MIN_SHARE = math.log(_MIN_SHARE)


class LanguageDetector(TableSet):
    """The language statistics of the feed, and the stop word filter that uses them."""

    def __init__(self) -> None:
        self.shares = np.zeros(_LANGUAGE_COUNT)  # decayed counts of unambiguous documents
        self.shares[0] = 1
        # By word hash: a fingerprint in the high byte, and a language index in the low byte.
        self.word_languages = np.zeros(_WORD_LANGUAGE_BUCKETS, np.uint16)
        self.word_counts = np.zeros(unlisted.BUCKET_COUNT + 1, np.int32)

    def get_tables(self) -> dict[str, np.ndarray]:
        return {"shares": self.shares, "homes": self.word_languages, "counts": self.word_counts}

    def drop_stop_words(
        self, tokens: Tokens, stop_lists: StopLists, entries: np.ndarray, learn: bool
    ) -> None:
        """Clear WORD on stop words. `entries` is `stop_lists.find_entries(tokens.folded_keys)`."""
        _drop_stop_words(
            tokens.indptr,
            tokens.folded_keys,
            tokens.flags,
            entries,
            stop_lists.masks,
            self.shares,
            self.word_languages,
            self.word_counts,
            np.empty(_LANGUAGE_COUNT),
            learn,
        )

    def detect_language(self, keys: np.ndarray) -> str:
        """Return the language in which most of `keys` occurred, or else that of the feed."""
        entries = self.word_languages[keys & (_WORD_LANGUAGE_BUCKETS - 1)]
        language_indices = entries[entries & 0xFF00 == (keys >> 32) & 0xFF00 | 0x100] & 0xFF
        votes = np.bincount(language_indices, minlength=_LANGUAGE_COUNT)[:_LANGUAGE_COUNT]
        return LANGUAGES[np.argmax(votes + 2 * self.shares / self.shares.sum())]


@subroutine
def _count_hits(
    entries: np.ndarray, masks: np.ndarray, excluded_mask: int, hits: np.ndarray
) -> tuple[int, float, int]:
    """Count each list's hits in a sample of tokens, skipping words that match `excluded_mask`.

    Return the best language, the runner-up's hit count, and the union of the words' masks.
    """
    for language in range(_LANGUAGE_COUNT):
        hits[language] = 0
    seen_bitmap = mask_union = 0
    for token in range(0, len(entries), len(entries) // _SAMPLE_TOKENS + 1):
        mask = masks[entries[token]]
        bit = 1 << (entries[token] & 63)
        # Count each word once: "de" ten times does not make a text French.
        if mask == 0 or mask & excluded_mask or seen_bitmap & bit:
            continue
        seen_bitmap |= bit
        if mask & LOOKS_ENGLISH:
            hits[0] += 0.25 * (excluded_mask == 0)
            continue
        mask_union |= mask
        mask &= ANY_LANGUAGE
        while mask:
            hits[count_trailing_zeros(mask)] += 1
            mask &= mask - 1
    best_language, max_hits, runner_up_hits = 0, hits[0], 0.0
    remaining_mask = mask_union & ANY_LANGUAGE & ~1
    while remaining_mask:
        language = count_trailing_zeros(remaining_mask)
        is_best = hits[language] > max_hits
        lower_hits = max_hits if is_best else hits[language]
        runner_up_hits = lower_hits if lower_hits > runner_up_hits else runner_up_hits
        best_language = language if is_best else best_language
        max_hits = hits[language] if is_best else max_hits
        remaining_mask &= remaining_mask - 1
    return best_language, runner_up_hits, mask_union


@inlined
def _compute_fingerprint(key: int) -> int:
    return (key >> 32) & 0xFF00 | 0x100


@subroutine
def _record_language(
    keys: np.ndarray, language: int, shares: np.ndarray, word_languages: np.ndarray
) -> None:
    """Count a document that is unambiguously in `language`, and record that for its words."""
    for language_index in range(_LANGUAGE_COUNT):
        shares[language_index] *= 1 - 1 / _DECAY_DOCUMENTS
    shares[language] += 1
    for key in keys:
        bucket, fingerprint = key & (_WORD_LANGUAGE_BUCKETS - 1), _compute_fingerprint(key)
        word_language = word_languages[bucket]
        is_shared = (word_language & 0xFF00 == fingerprint) & (word_language & 0xFF != language)
        word_languages[bucket] = fingerprint | (MULTIPLE_LANGUAGES if is_shared else language)


@subroutine
def _infer_language(
    keys: np.ndarray,
    entries: np.ndarray,
    mask_union: int,
    shares: np.ndarray,
    word_languages: np.ndarray,
    hits: np.ndarray,
) -> int:
    """Select a language for a document with few stop words, whose masks OR to `mask_union`."""
    candidates = (mask_union | (hits[0] > 0)) & ANY_LANGUAGE
    allowed_mask = candidates if mask_union & NOT_LATIN else ANY_LANGUAGE
    for token in range(len(keys)):
        word_language = word_languages[keys[token] & (_WORD_LANGUAGE_BUCKETS - 1)]
        is_recorded = word_language & 0xFF00 == _compute_fingerprint(keys[token])
        has_language = is_recorded & (word_language & 0xFF != MULTIPLE_LANGUAGES)
        is_evidence = has_language & (entries[token] < 0)
        hits[(word_language & 0xFF) * is_evidence] += is_evidence
        candidates |= is_evidence << (word_language & 63)
    total = 0.0
    for language in range(_LANGUAGE_COUNT):
        total += shares[language]
    for language in range(_LANGUAGE_COUNT):
        candidates |= (shares[language] > _MIN_SHARE * total) << language
    best_language, max_score = 0, -np.inf
    candidates &= allowed_mask
    while candidates:
        language = count_trailing_zeros(candidates)
        share = shares[language] / total
        score = hits[language] + 0.5 * (math.log(share) if share > _MIN_SHARE else _LOG_MIN_SHARE)
        if score > max_score:
            best_language, max_score = language, score
        candidates &= candidates - 1
    return best_language


@in_place_kernel
def _drop_stop_words(
    indptr: np.ndarray,
    keys: np.ndarray,
    all_flags: np.ndarray,
    all_entries: np.ndarray,
    masks: np.ndarray,
    shares: np.ndarray,
    word_languages: np.ndarray,
    word_counts: np.ndarray,
    hits: np.ndarray,
    learn: bool,
) -> None:
    for document in range(len(indptr) - 1):
        start, stop = indptr[document], indptr[document + 1]
        flags, entries = all_flags[start:stop], all_entries[start:stop]
        sample = keys[start : start + _SAMPLE_TOKENS if stop - start > _SAMPLE_TOKENS else stop]
        best_language, runner_up_hits, mask_union = _count_hits(entries, masks, 0, hits)
        margin = hits[best_language] - runner_up_hits
        if (
            learn
            & (margin >= 1)
            & (hits[best_language] + margin >= 4)
            & (hits[best_language] >= 0.1 * len(sample))
        ):
            _record_language(sample, best_language, shares, word_languages)
        if margin < 5:
            best_language = _infer_language(
                sample, entries, mask_union, shares, word_languages, hits
            )
        stop_mask = ALWAYS_STOPPED | 1 << best_language
        if len(sample) >= 20 and runner_up_hits >= 4:  # a text in two languages
            second_language = _count_hits(entries, masks, 1 << best_language, hits)[0]
            stop_mask |= (hits[second_language] >= 5) << second_language
        stop_word_count = 0
        for token in range(len(flags)):
            mask = masks[entries[token]]
            if (
                mask & (STARTS_NAMES | ENDS_NAMES)
                and flags[token] & CAPITAL
                and not mask & ALWAYS_STOPPED
            ):
                precedes_capital = (
                    token + 1 < len(flags)
                    and flags[token + 1] & (CAPITAL | AFTER_PUNCTUATION) == CAPITAL
                )
                follows_capital = (
                    not flags[token] & AFTER_PUNCTUATION and flags[token - 1] & CAPITAL != 0
                )
                ends_name = follows_capital and not precedes_capital
                is_in_name = precedes_capital if mask & STARTS_NAMES else ends_name
                if is_in_name:
                    continue
            flags[token] &= ~(WORD * (mask & stop_mask != 0))
            stop_word_count += mask & stop_mask != 0
        unlisted.drop_function_words(keys[start:stop], flags, stop_word_count, word_counts, learn)
