"""Dispatch each script in a document to its segmenter or spelling normalizer."""

import re

from nid_stream.text.scripts import chinese, japanese, korean, spelling
from nid_stream.text.scripts.ranges import HAN, HANGUL, KANA, SOUTHEAST_ASIAN

_UNSPACED = re.compile(f"[{SOUTHEAST_ASIAN}{HAN}{KANA}]+")
_SOUTHEAST_ASIAN = re.compile(f"[{SOUTHEAST_ASIAN}]+")
_SEGMENTED = re.compile(f"[{SOUTHEAST_ASIAN}{HAN}{KANA}{HANGUL}]+")
# Below this share of such characters, a text only quotes a few names. They are not segmented,
# because a segmenter's dictionary takes tens of megabytes.
_MIN_SEGMENTED_SHARE = 0.02
_NOT_HAN = f"{SOUTHEAST_ASIAN}{KANA}{HANGUL}{spelling.VARIANT_CHARACTERS}"
_NEEDS_REWRITE, _NOT_CHINESE = re.compile(f"[{HAN}{_NOT_HAN}]"), re.compile(f"[{_NOT_HAN}]")


def needs_rewrite(text: str) -> bool:
    """Return whether `text` has a character that `rewrite_text` may change."""
    return bool(_NEEDS_REWRITE.search(text))


def is_unspaced(word: str) -> bool:
    """Return whether `word` is in a script that puts no spaces between words."""
    return bool(_UNSPACED.fullmatch(word))


def rewrite_text(text: str) -> str:
    """Segment and normalize the spelling of `text`, which must be in Unicode NFC."""
    if sum(map(len, _SEGMENTED.findall(text))) < _MIN_SEGMENTED_SHARE * len(text):
        return spelling.normalize_spelling(_SEGMENTED.sub(r" \g<0> ", text))
    if not _NOT_CHINESE.search(text):  # one search instead of four
        return chinese.segment(text)
    text = japanese.segment(text) if japanese.is_japanese(text) else chinese.segment(text)
    return spelling.normalize_spelling(korean.segment(_segment_with_icu(_SOUTHEAST_ASIAN, text)))


def rewrite_as_first_edition(text: str) -> str:
    """Segment all unspaced scripts with ICU, as models of edition 1 require."""
    return _segment_with_icu(_UNSPACED, text)


def _segment_with_icu(span_pattern: re.Pattern[str], text: str) -> str:
    return span_pattern.sub(_segment_icu_span, text)


def _segment_icu_span(match: re.Match[str]) -> str:
    from icu4py.breakers import WordBreaker

    return f" {' '.join(WordBreaker(match[0], 'und'))} "
