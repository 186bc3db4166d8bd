"""Segment Japanese with MeCab and the IPA dictionary, retaining nouns with their affixes."""

import re

from nid_stream.text.scripts import mecab
from nid_stream.text.scripts.ranges import HAN, KANA

_JAPANESE_SPAN = re.compile(f"[{HAN}{KANA}]{{1,{mecab.MAX_SPAN_LENGTH}}}")
_KANA = re.compile("[ぁ-ゖァ-ヺ]")  # without the dot and the dash, which Chinese borrows
_KANJI = re.compile(f"[{HAN}]")
_MAX_KANJI_PER_KANA = 20  # Chinese may quote a Japanese word

_NOUN, _PREFIX, _SUFFIX = "名詞", "接頭詞", "接尾"
# Common and proper nouns, and those that make verbs and adjectives. Not pronouns, numbers or times.
_CONTENT_NOUN_TAGS = {"一般", "固有名詞", "サ変接続", "形容動詞語幹"}
# Suffixes that make a new word, such as 者 and 県. Not honorifics or counters.
_DERIVATIONAL_SUFFIX_TAGS = {"一般", "地域", "サ変接続"}


def is_japanese(text: str) -> bool:
    """Return whether `text` has enough kana to be Japanese rather than Chinese."""
    kana_count = len(_KANA.findall(text))
    return kana_count > 0 and _MAX_KANJI_PER_KANA * kana_count >= len(_KANJI.findall(text))


def segment(text: str) -> str:
    """Put spaces between the Japanese words of `text`."""
    return _JAPANESE_SPAN.sub(_segment_span, text)


def _segment_span(match: re.Match[str]) -> str:
    import ipadic

    # MeCab needs a preceding digit to tag 万人 or 年間 as a counter.
    follows_digit = match.string[match.start() - 1 : match.start()].isdigit()
    morphemes = mecab.parse_morphemes(ipadic.DICDIR, "1" * follows_digit + match[0])[follows_digit:]
    words = [""]
    follows_noun = follows_prefix = False
    for surface, part_of_speech, subcategory, detail in morphemes:
        is_kanji = bool(_KANJI.fullmatch(surface))
        if part_of_speech == _NOUN and subcategory in _CONTENT_NOUN_TAGS:
            # The dictionary splits an unknown name or abbreviation into single kanji.
            should_join = follows_prefix or (follows_noun and is_kanji and len(words[-1]) == 1)
            follows_noun, follows_prefix = True, False
        elif (
            follows_noun
            and is_kanji
            and subcategory == _SUFFIX
            and detail in _DERIVATIONAL_SUFFIX_TAGS
        ):
            should_join = True
        else:
            surface, should_join = " ".join(surface), False
            follows_noun, follows_prefix = False, is_kanji and part_of_speech == _PREFIX
        words.append(words.pop() + surface if should_join else surface)
    return " ".join([*words, ""])
