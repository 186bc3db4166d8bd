"""Normalize the spelling variants of Arabic, Persian, Hindi and Turkish."""

import re

_ARABIC_MARKS = "\u064b-\u0652\u0670"  # short vowels, which are mostly left out
_NUKTA, _CANDRABINDU, _ANUSVARA = "\u093c", "\u0901", "\u0902"

CAPITAL_DOTLESS_I = "\ua7ae"
"""Placeholder for the Turkish I, whose lowercase form is dotless. Unicode has only one I."""

VARIANT_CHARACTERS = f"{_ARABIC_MARKS}أإآٱيك{_NUKTA}{_CANDRABINDU}ıİĞŞ"
"""A text without any of these characters needs no spelling normalization."""

_VARIANT_PATTERN = re.compile(f"[{VARIANT_CHARACTERS}]")
# The dot under ड़ and ढ़ makes another letter. Under the others it marks a borrowed sound, or not.
_OPTIONAL_MARK = re.compile(f"[{_ARABIC_MARKS}]|{_NUKTA}(?<![डढ]{_NUKTA})")
_COMMON_REPLACEMENTS = {"أ": "ا", "إ": "ا", "ٱ": "ا", _CANDRABINDU: _ANUSVARA}
_ARABIC_REPLACEMENTS = {"آ": "ا"}
_PERSIAN_REPLACEMENTS = {"ي": "ی", "ك": "ک"}  # and in Urdu, when typed on an Arabic keyboard
_ARABIC_LETTERS, _PERSIAN_LETTERS = "ةيك", "پچژگیک"

_TURKISH_LETTER = re.compile("[ıİğĞşŞ]")
_MIN_TURKISH_WORD_SHARE = 0.12  # of words that contain such a letter
_NAME_WEIGHT = 0.25  # of a capitalised word: "Erdoğan" is in every language's news
# No Turkish word has a dotless i beside a vowel, or starts as "Instagram" and "IMF" do.
_DOTLESS_CAPITAL = re.compile(r"I(?<![AEIOU]I)(?![AEIOUaeiou])(?:(?<=\wI)|(?=[ĞLRSŞZğlrsşz]))")


def normalize_spelling(text: str) -> str:
    """Remove optional marks from `text`, in Unicode NFC, and replace its variant letters.

    >>> normalize_spelling("الأسعار फ़िल्म")
    'الاسعار फिल्म'
    """
    if not _VARIANT_PATTERN.search(text):
        return text
    is_persian = sum(map(text.count, _PERSIAN_LETTERS)) > sum(map(text.count, _ARABIC_LETTERS))
    language_replacements = _PERSIAN_REPLACEMENTS if is_persian else _ARABIC_REPLACEMENTS
    for variant, replacement in (_COMMON_REPLACEMENTS | language_replacements).items():
        text = text.replace(variant, replacement)
    text = _OPTIONAL_MARK.sub("", text)
    if "I" in text and _is_turkish(text):
        return _DOTLESS_CAPITAL.sub(CAPITAL_DOTLESS_I, text)
    return text


def _is_turkish(text: str) -> bool:
    words = text.split()
    turkish_words = filter(_TURKISH_LETTER.search, words)
    weight = sum(
        _NAME_WEIGHT if word[0].isupper() and not word.isupper() else 1 for word in turkish_words
    )
    return weight >= _MIN_TURKISH_WORD_SHARE * len(words)
