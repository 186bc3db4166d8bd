"""Distinguish a headline above its own article from one above a paywall or cookie notice."""

import numpy as np

from nid_stream.compute.jit import subroutine
from nid_stream.text.keys import BY_KEY
from nid_stream.text.tokens.scanner import LINE_START, SENTENCE_START, WORD

_MIN_SENTENCE_TOKENS, _MAX_HEADLINE_TOKENS = 4, 40


@subroutine
def measure_headline(keys: np.ndarray, flags: np.ndarray) -> int:
    """Return the token count of a short first line, or else of a short first sentence, or 0."""
    sentence_length = 0
    for token in range(1, len(keys)):
        if token > _MAX_HEADLINE_TOKENS or keys[0] == BY_KEY:  # a byline
            break
        if flags[token] & LINE_START:
            return token
        if not sentence_length and token >= _MIN_SENTENCE_TOKENS and flags[token] & SENTENCE_START:
            sentence_length = token
    return sentence_length


@subroutine
def has_unrelated_headline(keys: np.ndarray, flags: np.ndarray) -> bool:
    """Return whether most words of a document's headline are absent from its body."""
    length = measure_headline(keys, flags)
    word_count = repeated_count = 0
    for token in range(length):
        if flags[token] & WORD:
            is_repeated = False
            for key in keys[length:]:
                is_repeated |= key == keys[token]
            word_count += 1
            repeated_count += is_repeated
    return 2 * repeated_count < word_count
