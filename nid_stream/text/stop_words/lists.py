"""The built-in and custom stop lists, merged into one bit mask for each word."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nid_stream.text.keys import build_index, compute_keys, compute_lowercase_keys, find_positions
from nid_stream.text.scripts.rewriting import is_unspaced
from nid_stream.text.scripts.spelling import normalize_spelling
from nid_stream.text.stop_words.data_files import STOP_WORDS, read_sections
from nid_stream.text.tokens.characters import normalize_unicode
from nid_stream.text.tokens.tokenizing import tokenize

# Saved state refers to languages by their index in this tuple.
LANGUAGES = (
    *("en", "de", "es", "fr", "pt", "it", "nl", "sv", "fi", "ru", "pl", "tr", "id", "no", "da"),
    *("af", "ar", "bg", "bn", "br", "ca", "cs", "el", "eo", "et", "eu", "fa", "ga", "gl", "gu"),
    *("ha", "he", "hi", "hr", "hu", "hy", "ja", "ko", "ku", "la", "lt", "lv", "mr", "ms", "ro"),
    *("sk", "sl", "so", "st", "sw", "th", "tl", "uk", "ur", "vi", "yo", "zh", "zu"),
)
ANY_LANGUAGE = (1 << len(LANGUAGES)) - 1
NOT_LATIN = 1 << 58  # excludes the languages that do not list the word, whatever their share
ALWAYS_STOPPED = 1 << 59  # a stop word in every language
LOOKS_ENGLISH = 1 << 60  # not evidence of the languages that list it
STARTS_NAMES = 1 << 61  # "New York"
ENDS_NAMES = 1 << 62  # "Theresa May"

_NOT_LATIN_WORD = re.compile("^[\u0370-\u1dff\u3000-\ud7a3]+$", re.MULTILINE)


class StopLists(NamedTuple):
    """A hash index of keys, with the mask of each. The last mask, 0, is for unlisted words."""

    buckets: np.ndarray
    keys: np.ndarray
    masks: np.ndarray

    def find_entries(self, keys: np.ndarray) -> np.ndarray:
        """Return the index in `masks` of each key, or -1 for an unlisted word."""
        return find_positions(self.buckets, self.keys, keys)


@functools.lru_cache(8)
def build_stop_lists(custom_words: tuple[str, ...], uses_scanner: bool, edition: int) -> StopLists:
    """Return the built-in lists of `edition` merged with `custom_words`."""
    groups = [
        *_load_builtin_lists(edition),
        (compute_custom_keys(custom_words, uses_scanner, edition), ALWAYS_STOPPED),
    ]
    keys, entries = np.unique(np.concatenate([keys for keys, _ in groups]), return_inverse=True)
    bits = np.repeat([bit for _, bit in groups], [len(keys) for keys, _ in groups])
    masks = np.zeros(len(keys) + 1, np.int64)
    np.bitwise_or.at(masks, entries, bits)
    return StopLists(build_index(keys, 4 * len(keys)), keys, masks)


def compute_custom_keys(words: Sequence[str], uses_scanner: bool, edition: int) -> np.ndarray:
    """Return the keys of custom stop words, tokenized like text if `uses_scanner`."""
    if not uses_scanner or not words:
        return compute_lowercase_keys(words)
    # An isolated Japanese kanji word is segmented as Chinese, so it is also listed unsegmented.
    unsegmented_keys = compute_keys([word for word in words if is_unspaced(word)])
    return np.append(tokenize(words, [None] * len(words), edition=edition).keys, unsegmented_keys)


@functools.cache
def _load_builtin_lists(edition: int) -> list[tuple[np.ndarray, int]]:
    """Return the keys of each built-in list, with the list's mask bit."""
    import stopwordsiso

    prefixes = ("news", "edition2") if edition > 1 else ("news",)
    amendments = [
        (read_sections(f"{prefix}_additions"), read_sections(f"{prefix}_removals"))
        for prefix in prefixes
    ]
    special_cases = read_sections("special_cases")
    groups = [(compute_keys(list(STOP_WORDS)), 1)]
    for language_index, language in enumerate(LANGUAGES[1:], 1):
        words = stopwordsiso.stopwords(language)
        for additions, removals in amendments:
            words = words.union(additions.get(language, ())).difference(removals.get(language, ()))
        # Bypass the scanner, which would load the segmenters and list each word of a phrase.
        text = normalize_unicode("\n".join(itertools.filterfalse(str.isdigit, words)))
        if edition > 1:
            text = normalize_spelling(text)
            groups.append((compute_keys(_NOT_LATIN_WORD.findall(text)), NOT_LATIN))
        lowercase_words = text.replace("İ", "i").lower().split("\n")
        groups.append((compute_keys(lowercase_words), 1 << language_index))
    return [
        *groups,
        (compute_keys(special_cases["always"]), ALWAYS_STOPPED),
        (compute_keys(special_cases["looks_english"]), LOOKS_ENGLISH),
        (compute_keys(special_cases["starts_names"]), STARTS_NAMES),
        (compute_keys(special_cases["ends_names"]), ENDS_NAMES),
    ]
