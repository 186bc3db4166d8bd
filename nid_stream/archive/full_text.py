"""Normalize texts and queries consistently for the full-text index.

SQLite's tokenizer splits at punctuation, and ignores case and the accents of western European
letters. This module does the same for other alphabets. In scripts without spaces it makes each
character a token, so that a word is matched as a phrase.
"""

import re
import unicodedata

from nid_stream.errors import NidStreamError

MAX_QUERY_LENGTH = 500

_ASCII_BYTES = bytes(range(1, 128))
_NEEDS_FOLDING_PATTERN = re.compile(
    "[^\x01-\x7f\xa0-©«®°·»¿-ÅÇ-ÏÑ-×Ù-Ýà-åç-ïñ-÷ù-ýÿ\u2010-\u2027€]+"
)
# Accents, the vowel points of Hebrew and Arabic, and marks that only affect how text is drawn.
_IGNORED_MARK_PATTERN = re.compile(
    "[\xad\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\u093c"
    "\u200d-\u200f\u2060\ufe00-\ufe0f]"
)
# Thai, Lao, Burmese, Khmer, Japanese, Chinese, and Korean, whose particles join their nouns.
_UNSPACED_SCRIPT_PATTERN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]"
)
_LETTER_REPLACEMENTS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)


def _fold_character(character: str) -> str:
    if _IGNORED_MARK_PATTERN.match(character):
        return ""
    if unicodedata.category(character)[0] not in "LNM":
        return " "
    decomposed_text = unicodedata.normalize("NFKD", character).casefold()
    base_letters = _IGNORED_MARK_PATTERN.sub("", decomposed_text)
    letters = unicodedata.normalize("NFC", base_letters).translate(_LETTER_REPLACEMENTS)
    return _UNSPACED_SCRIPT_PATTERN.sub(r" \g<0> ", letters)


class _FoldingTable(dict[int, str]):
    def __missing__(self, code_point: int) -> str:
        self[code_point] = replacement = _fold_character(chr(code_point))
        return replacement


_FOLDING_TABLE = _FoldingTable()


def _remove_ascii(text: str) -> str:
    """Return the non-ASCII characters of `text`, much faster than a regular expression."""
    return text.encode(errors="ignore").translate(None, _ASCII_BYTES).decode()


def fold_text(text: str, fold_all: bool = False) -> str:
    """Normalize `text` for the index. Unless `fold_all`, skip characters that SQLite folds.

    >>> fold_text("Ελλάδα Straße 华为").split(), fold_text("El País!", fold_all=True)
    (['ελλαδα', 'Strasse', '华', '为'], 'el pais ')
    """
    if fold_all:
        return unicodedata.normalize("NFC", text).translate(_FOLDING_TABLE)
    if text.isascii() or not _NEEDS_FOLDING_PATTERN.search(_remove_ascii(text)):
        return text
    nfc_text = unicodedata.normalize("NFC", text)
    return _NEEDS_FOLDING_PATTERN.sub(lambda match: match[0].translate(_FOLDING_TABLE), nfc_text)


def build_match_expression(query: str) -> str:
    """Build an FTS5 expression that requires every word of `query`, with operators disabled.

    >>> build_match_expression('U.S. "NEAR(a* 华为')
    '"u s" "near a" "华 为"'
    """
    if len(query) > MAX_QUERY_LENGTH:
        raise NidStreamError(f"a search can have at most {MAX_QUERY_LENGTH} characters")
    phrases = [" ".join(fold_text(term, fold_all=True).split()) for term in query.split()]
    return " ".join(f'"{phrase}"' for phrase in dict.fromkeys(phrases) if phrase) or '""'
