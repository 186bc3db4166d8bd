"""Convert documents to token arrays, with the built-in scanner or a custom tokenizer."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nid_stream.errors import NidStreamError
from nid_stream.text.keys import compute_keys, compute_lowercase_keys, join_code_points
from nid_stream.text.scripts.rewriting import rewrite_as_first_edition, rewrite_text
from nid_stream.text.tokens import asides, fast_path, scanner
from nid_stream.text.tokens.characters import (
    CHARACTER_TABLE,
    MARKUP,
    NEEDS_NORMALIZATION,
    NEEDS_REWRITE,
    classify_texts,
    normalize_unicode,
)
from nid_stream.text.tokens.markup import strip_markup, strip_title_markup

Tokenizer = Callable[[str], Iterable[str]]

EDITION = 2
"""The version of the rules that convert text to words. A model retains its edition.

Edition 1 segments Chinese and Japanese with ICU, and lacks the rules in `scripts` and `asides`, the
`edition2_*` stop lists, and the rule for Turkish suffixes.
"""

_FIELD_TERMINATOR = "\n\n"  # after each title and each text


class Tokens(NamedTuple):
    """All tokens of a chunk, including numbers and stop words. Stages edit `flags` in place."""

    indptr: np.ndarray  # int64[documents + 1]
    keys: np.ndarray  # int64[tokens]
    folded_keys: np.ndarray  # case-insensitive keys
    flags: np.ndarray  # uint8[tokens]; see the flags in `scanner`
    spell: Callable[[np.ndarray], list[str]]  # returns the words at token positions


def tokenize(
    texts: Sequence[str],
    titles: Sequence[str | None],
    tokenizer: Tokenizer | None = None,
    edition: int = EDITION,
) -> Tokens:
    """Split each title and its text into tokens."""
    if tokenizer is not None:
        return _tokenize_custom(tokenizer, texts, titles)
    fields = [""] * (2 * len(texts))
    fields[::2], fields[1::2] = [title or "" for title in titles], texts
    codes, offsets = _join_fields(fields)
    text_flags = classify_texts(codes, offsets)
    is_changed = False
    for row in text_flags.nonzero()[0].tolist():
        pair = fields[2 * row : 2 * row + 2]
        preprocessed = _preprocess_document(pair, int(text_flags[row]), edition)
        fields[2 * row : 2 * row + 2] = preprocessed
        is_changed = is_changed or preprocessed != pair
    if is_changed:
        codes, offsets = _join_fields(fields)
        classify_texts(codes, offsets)

    max_tokens = len(codes) // 2
    indptr, spans = np.empty_like(offsets), np.empty((max_tokens, 2), np.int32)
    keys, flags = np.empty(max_tokens, np.int64), np.empty(max_tokens, np.uint8)
    follows_delimiter = np.zeros(max_tokens + 1, np.uint8)
    buffers = (
        np.empty(len(codes) + fast_path.MAX_PACKED_LETTERS, np.uint8),
        np.empty(2 * max_tokens + 2, np.uint64),
    )
    outputs = indptr, keys, flags, spans, follows_delimiter
    scanner.scan_tokens(codes, offsets, CHARACTER_TABLE, edition > 1, *outputs, *buffers)
    if edition > 1:
        asides.drop_asides(codes, *outputs)

    def spell_words(positions: np.ndarray) -> list[str]:
        bounds = spans[positions]
        letters = np.empty((bounds[:, 1] - bounds[:, 0] + 3).sum(), np.int32)
        size = scanner.spell_tokens(codes, CHARACTER_TABLE, keys[positions], bounds, letters)
        return letters[:size].tobytes().decode("utf-32-le").split("\n")[:-1]

    keys = keys[: indptr[-1]]
    return Tokens(indptr, keys, keys, flags[: len(keys)], spell_words)


def _join_fields(fields: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the code points of alternating titles and texts, and each title's offset."""
    codes, offsets = join_code_points(fields, _FIELD_TERMINATOR)
    return codes, offsets[::2].copy()


def _preprocess_document(pair: list[str], text_flags: int, edition: int) -> list[str]:
    """Strip markup from, normalize and rewrite a title and text, as `text_flags` requires."""
    if (
        text_flags & MARKUP
        and (stripped := [strip_title_markup(pair[0]), strip_markup(pair[1])]) != pair
    ):
        pair = stripped
        # An entity can decode to any character.
        text_flags = classify_texts(*_join_fields(pair))[0]
    if text_flags & NEEDS_NORMALIZATION:
        pair = [*map(normalize_unicode, pair)]
    if text_flags & NEEDS_REWRITE:  # together, since a title alone may not show its language
        document = _FIELD_TERMINATOR.join(pair)
        pair = ["", rewrite_text(document) if edition > 1 else rewrite_as_first_edition(document)]
    return pair


def _tokenize_custom(
    tokenizer: Tokenizer, texts: Sequence[str], titles: Sequence[str | None]
) -> Tokens:
    words: list[str] = []
    bounds = [0]
    for field in itertools.chain.from_iterable(zip(titles, texts, strict=True)):
        if field:
            words += _validate_tokens(tokenizer(strip_markup(field)))
        bounds.append(len(words))
    flags = np.full(len(words) + 1, scanner.WORD, np.uint8)
    flags[bounds] |= scanner.AFTER_PUNCTUATION | scanner.SENTENCE_START | scanner.LINE_START
    return Tokens(
        np.array(bounds[::2], np.int64),
        compute_keys(words),
        compute_lowercase_keys(words),
        flags[:-1],
        lambda positions: [words[position] for position in positions.tolist()],
    )


def _validate_tokens(result: Iterable[str]) -> list[str]:
    if isinstance(result, str) or not isinstance(result, Iterable):
        raise NidStreamError(
            f"the tokenizer must return a list of strings, not a {type(result).__name__}"
        )
    words = list(result)
    for word in words:
        if not isinstance(word, str):
            raise NidStreamError(f"the tokenizer must return strings, not {type(word).__name__}")
    return [word for word in words if word.strip()]
