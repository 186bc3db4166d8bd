"""Segment Chinese with jieba, whose dictionary and unknown-word model recognize names."""

import functools
import re

import numpy as np

from nid_stream.text.scripts.ranges import HAN

_HAN_SPAN = re.compile(f"([{HAN}]+)")
_SPAN_SEPARATOR = "|"
_CODEC = "utf-32-le"

# Jieba joins particles and pronouns freely, as in 这是 and 我要, so no list could hold them all.
_FUNCTION_CHARACTERS = (
    "我你您他她它们这那哪其此该个些"  # pronouns
    "的了着么吗呢吧啊之所"  # particles
    "是有要能会可将已也都就还又才很不没未"  # auxiliaries and adverbs
    "在和把被对从为而并但或"  # prepositions and conjunctions
)
_NUMERALS = "〇一二两三四五六七八九十百千万亿几多半余数第这那哪每各该此某本"
_MEASURE_WORDS = "个位名次种类项件条批份句张年月日天周岁元家场届些点下"
_FUNCTION_WORD = re.compile(f"[{_FUNCTION_CHARACTERS}]+|[{_NUMERALS}]+[{_MEASURE_WORDS}]*")
_MAX_CACHED_WORDS = 1 << 17


def segment(text: str) -> str:
    """Put spaces between the Chinese words of `text`, in simplified or traditional characters."""
    spans = _HAN_SPAN.split(text)
    if len(spans) > 1:
        han_text = _SPAN_SEPARATOR.join(spans[1::2])
        spans[1::2] = _get_segmenter().segment(han_text).split(_SPAN_SEPARATOR)
    return " ".join(spans)


class _Segmenter(dict[str, str]):
    """Caches each word's output: the word itself, or its spaced characters if a function word."""

    def __init__(self) -> None:
        import opencc
        import rjieba
        import stopwordsiso

        from nid_stream.text.stop_words.data_files import read_sections

        self._cut, self._simplify = rjieba.cut, opencc.OpenCC("t2s").convert
        self._stop_words = {*stopwordsiso.stopwords("zh"), *read_sections("chinese")["zh"]}

    def segment(self, text: str) -> str:
        simplified = self._simplify(text)  # jieba's dictionary has only these characters
        words = self._cut(simplified if len(simplified) == len(text) else text)
        segmented = " ".join(map(self.__getitem__, words))
        if simplified == text:
            return segmented
        # Restore the original characters between the spaces.
        codes = np.frombuffer(segmented.encode(_CODEC), np.int32).copy()
        codes[codes != ord(" ")] = np.frombuffer(text.encode(_CODEC), np.int32)
        return codes.tobytes().decode(_CODEC)

    def __missing__(self, word: str) -> str:
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        is_function_word = word in self._stop_words or _FUNCTION_WORD.fullmatch(word)
        self[word] = segmented = " ".join(word) if is_function_word else word
        return segmented


_get_segmenter = functools.cache(_Segmenter)
