"""The scanner's table of character classes, and Unicode normalization."""

import functools
import re
import unicodedata

import numpy as np

from nid_stream.compute.jit import in_place_kernel
from nid_stream.text.scripts.rewriting import needs_rewrite
from nid_stream.text.scripts.spelling import CAPITAL_DOTLESS_I

# An entry of CHARACTER_TABLE is the lowercase code point in the low 21 bits, plus these flags.
FOLDED_MASK = (1 << 21) - 1
LETTER = 1 << 21
DIGIT = 1 << 22
MARK = 1 << 23
UPPER = 1 << 24
SPACE = 1 << 25
PUNCTUATION = 1 << 26
MARKUP = 1 << 27
NEEDS_NORMALIZATION = 1 << 28  # `normalize_unicode` may change it
NEEDS_REWRITE = 1 << 29  # `rewrite_text` may change a text that contains it
CLASSIFIED = 1 << 30
IN_WORD = LETTER | DIGIT | MARK

CHARACTER_TABLE = np.zeros(0x110000, np.int32)
"""Filled lazily, because classifying all of Unicode would take seconds."""

_INVISIBLE = re.compile(  # soft hyphen, tatweel, joiners, direction marks, variation selectors
    "[\xad\u034f\u0640\u200d-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]"
)
# The common letters and punctuation of Western text need neither normalization nor rewriting, so
# the slow steps skip them.
_COPYRIGHT, _A_GRAVE, _Y_UMLAUT, _FIRST_DASH, _LAST_DOT = map(ord, "©Àÿ\u2010\u2027")
_UNCOMMON_SPAN = re.compile("[^\0-©À-ÿ\u2010-\u2027].{0,255}", re.DOTALL)
_LESS_THAN, _AMPERSAND = map(ord, "<&")
_UNCLASSIFIED = -1
# NFC takes quadratic time on a long sequence of combining marks.
_LONG_MARK_SEQUENCE = re.compile(r"[^\w\s]{64,}")
_NON_JOINER = "\u200c"  # part of Persian spelling
_CANONICAL_CHARACTERS = {
    variant: plain
    for plain, variants in {
        "'": "’‘ʼ´`＇",
        "-": "‐‑－",
        "|": "—–―•·｜()[]{}（）【】",
        "!": "?。！？।॥؟۔",
        "\n": "\r\v\f\x85\u2028\u2029",
        " ": "\u200b\0",
        "σ": "ς",
        "i": "İ",
        "ı": CAPITAL_DOTLESS_I,
    }.items()
    for variant in variants
}


def to_code_points(text: str) -> np.ndarray:
    """Return an int32 array with one element for each character."""
    codes = np.empty(len(text) + 1, np.int32)
    codes.view(f"U{len(codes)}")[0] = text
    return codes[:-1]


def classify_texts(codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the MARKUP, NEEDS_NORMALIZATION and NEEDS_REWRITE flags of each text.

    Code points that are missing from CHARACTER_TABLE are added to it.
    """
    flags = np.empty(len(offsets) - 1, np.int32)
    _combine_flags(codes, offsets, CHARACTER_TABLE, flags)
    if rows := (flags == _UNCLASSIFIED).nonzero()[0].tolist():
        row_codes = np.concatenate([codes[offsets[row] : offsets[row + 1]] for row in rows])
        for code in np.unique(row_codes[CHARACTER_TABLE.take(row_codes) == 0]).tolist():
            CHARACTER_TABLE[code] = _classify_character(chr(code))
        _combine_flags(codes, offsets, CHARACTER_TABLE, flags)
    return flags


def normalize_unicode(text: str) -> str:
    """Compose accents, expand ligatures and full-width letters, and drop invisible characters."""
    text = _UNCOMMON_SPAN.sub(lambda match: match[0].translate(_COMPATIBILITY_FORMS), text)
    return unicodedata.normalize("NFC", _LONG_MARK_SEQUENCE.sub(" ", text))


class _CompatibilityForms(dict[int, str]):
    """NFKC for word characters only: full NFKC would turn "Acme™" into "AcmeTM"."""

    def __missing__(self, code: int) -> str:
        form = chr(code)
        if _INVISIBLE.match(form):
            form = ""
        # NFKC would split these two vowels, which ICU's dictionaries store composed.
        elif _get_word_class(form) and form not in "ำຳ":
            form = unicodedata.normalize("NFKC", form)
        self[code] = form
        return form


_COMPATIBILITY_FORMS = _CompatibilityForms()


@functools.lru_cache(1024)
def _get_word_class(character: str) -> int:
    category = unicodedata.category(character)
    if category == "Nd":
        return DIGIT
    return MARK if character == _NON_JOINER else {"L": LETTER, "M": MARK}.get(category[0], 0)


def _classify_character(character: str) -> int:
    folded = _CANONICAL_CHARACTERS.get(character, character.lower()[0])
    flags = CLASSIFIED | (_get_word_class(folded) or (SPACE if folded.isspace() else PUNCTUATION))
    if character != character.lower():
        flags |= UPPER
    is_jamo = "\u1100" <= character <= "\u11ff"  # Hangul letters compose as accents do
    if flags & MARK or is_jamo or _COMPATIBILITY_FORMS[ord(character)] != character:
        flags |= NEEDS_NORMALIZATION
    if is_jamo or needs_rewrite(normalize_unicode(character)):
        flags |= NEEDS_REWRITE
    return flags | ord(folded)


for _code in (*range(_Y_UMLAUT + 1), *range(_FIRST_DASH, _LAST_DOT + 1)):
    CHARACTER_TABLE[_code] = _classify_character(chr(_code))


@in_place_kernel
def _combine_flags(
    codes: np.ndarray, offsets: np.ndarray, table: np.ndarray, flags: np.ndarray
) -> None:
    """Write each text's preprocessing flags, or _UNCLASSIFIED if `table` lacks a character."""
    for text_index in range(len(flags)):
        text_codes = codes[offsets[text_index] : offsets[text_index + 1]]
        has_markup = is_uncommon = False
        for offset in range(len(text_codes)):  # vectorizes, unlike a table lookup
            code = text_codes[offset]
            has_markup |= (code == _LESS_THAN) | (code == _AMPERSAND)
            is_letter = (code >= _A_GRAVE) & (code <= _Y_UMLAUT)
            is_symbol = (code <= _COPYRIGHT) | (code >= _FIRST_DASH) & (code <= _LAST_DOT)
            is_uncommon |= not (is_letter | is_symbol)
        union, intersection = np.int32(MARKUP * has_markup), np.int32(CLASSIFIED)
        if is_uncommon:
            for code in text_codes:
                entry = table[np.uint32(code)]
                union |= entry
                intersection &= entry
        flags[text_index] = (
            union & (MARKUP | NEEDS_NORMALIZATION | NEEDS_REWRITE)
            if intersection
            else _UNCLASSIFIED
        )
