"""The scanner's rules for punctuation and digits in and around a word.

`table` is CHARACTER_TABLE. Every text ends in a newline, so reading one past a non-space character
is always in bounds.
"""

import numpy as np

from nid_stream.compute.jit import inlined, subroutine
from nid_stream.text.keys import WWW_KEY, is_member
from nid_stream.text.tokens.characters import DIGIT, FOLDED_MASK, IN_WORD, LETTER, SPACE, UPPER

_DOT, _APOSTROPHE, _HYPHEN, _AMPERSAND, _UNDERSCORE, _AT, _COLON, _SLASH = map(ord, ".'-&_@:/")
_D, _E, _G, _L, _M, _N, _O, _Q, _R, _S, _U, _V, _Y = map(ord, "deglmnoqrsuvy")
_VOWELS, _HIGH_VOWELS, _SUFFIX_CONSONANTS = (
    np.array([*map(ord, letters)], np.int64) for letters in ("aeıioöuü", "ıiuü", "cçdlst")
)


@inlined
def get_entry(codes: np.ndarray, table: np.ndarray, offset: int) -> int:
    return table[np.uint32(codes[np.uint64(offset)])]


@inlined
def is_word_end(codes: np.ndarray, table: np.ndarray, offset: int) -> bool:
    """Return whether the character at `offset` certainly ends a word that is not an address."""
    entry = get_entry(codes, table, offset)
    if entry & (SPACE | IN_WORD):
        return entry & SPACE != 0
    return codes[offset] != _COLON and not get_entry(codes, table, offset + 1) & IN_WORD


@subroutine
def is_word_internal(codes: np.ndarray, table: np.ndarray, start: int, offset: int) -> bool:
    """Return whether the punctuation at `offset`, before a letter or digit, is inside a word."""
    code = get_entry(codes, table, offset) & FOLDED_MASK
    previous_entry = get_entry(codes, table, offset - 1)
    next_entry = get_entry(codes, table, offset + 1)
    second_next_entry = get_entry(codes, table, offset + 2)
    is_initial = offset - start == 1
    is_dotted = not is_initial and codes[offset - 2] == _DOT
    if is_dotted and code != _DOT:
        return False
    if code == _UNDERSCORE:
        return True
    if not (previous_entry & LETTER and get_entry(codes, table, start) & LETTER):
        return False
    if code == _HYPHEN:  # "e-mail", "covid-19"; not "mid-2020", nor the "R-Texas" of a senator
        if next_entry & LETTER:
            return is_initial and not next_entry & UPPER
        end = offset + 1
        while get_entry(codes, table, end) & DIGIT:
            end += 1
        return end - offset <= 4 and get_entry(codes, table, end) & FOLDED_MASK != _HYPHEN
    if code == _AMPERSAND:  # "AT&T"
        return offset - start <= 2 and not second_next_entry & IN_WORD
    if code == _DOT:  # "U.S."
        return (
            (is_initial or is_dotted)
            and bool(next_entry & LETTER)
            and not second_next_entry & IN_WORD
        )
    if code != _APOSTROPHE or not next_entry & LETTER:
        return False
    previous_code, next_code = previous_entry & FOLDED_MASK, next_entry & FOLDED_MASK
    second_next_code = second_next_entry & FOLDED_MASK
    if not second_next_entry & IN_WORD:
        if (next_code == _S) | (next_code == _D) | (next_code == _M):
            return False
    elif not get_entry(codes, table, offset + 3) & IN_WORD and (
        (next_code == _L) & (second_next_code == _L)
        | ((next_code == _R) | (next_code == _V)) & (second_next_code == _E)
    ):
        return False
    if is_initial:  # "o'brien" and Ukrainian stay whole; "l'état" does not
        return previous_code == _O or previous_code > 0x7F
    second_previous_code = get_entry(codes, table, offset - 2) & FOLDED_MASK
    is_elided = (
        (second_previous_code == _Q and previous_code == _U)
        or (second_previous_code == _L and previous_code == _L)
        or (second_previous_code == _U and previous_code == _N)
    )
    return not is_elided


@subroutine
def is_turkish_suffix(codes: np.ndarray, table: np.ndarray, start: int, offset: int) -> bool:
    """Return whether the apostrophe at `offset` starts a suffix: "Ankara'da", not "Qur'an"."""
    previous_entry = get_entry(codes, table, offset - 1)
    next_entry = get_entry(codes, table, offset + 1)
    second_next_entry = get_entry(codes, table, offset + 2)
    previous_code, next_code = previous_entry & FOLDED_MASK, next_entry & FOLDED_MASK
    second_next_code = second_next_entry & FOLDED_MASK
    starts_with_capital = get_entry(codes, table, start) & UPPER != 0
    is_capitalized = starts_with_capital & (offset - start > 2) | (previous_entry & UPPER != 0)
    # Exclude names such as "D'Souza" and "De'Sean".
    if previous_entry & LETTER and (offset - start == 1 or next_entry & ~previous_entry & UPPER):
        return False
    if (previous_code == _O) | (previous_code == _G) and not is_capitalized:  # letters of Uzbek
        return False
    if is_member(next_code, _VOWELS):
        is_genitive = second_next_code == _N and not get_entry(codes, table, offset + 3) & IN_WORD
        is_single_vowel = second_next_entry & IN_WORD == 0
        is_complete_suffix = is_genitive & is_member(next_code, _HIGH_VOWELS) | is_single_vowel
        return is_complete_suffix and not is_member(previous_code, _VOWELS)
    if (next_code == _N) | (next_code == _Y):
        return second_next_entry & LETTER != 0
    return is_member(next_code, _SUFFIX_CONSONANTS) & is_member(second_next_code, _VOWELS)


@subroutine
def is_address(codes: np.ndarray, table: np.ndarray, offset: int, key: int) -> bool:
    """Return whether the token that ends at `offset` is part of a URL or an e-mail address."""
    code = codes[offset]
    if code == _COLON:
        return codes[offset + 1] == _SLASH and codes[offset + 2] == _SLASH
    if code != _AT and code != _DOT:
        return False
    if code == _AT or key == WWW_KEY:
        return bool(get_entry(codes, table, offset + 1) & IN_WORD)
    end = offset + 1
    while end - offset <= 3 and get_entry(codes, table, end) & (LETTER | UPPER) == LETTER:
        end += 1
    return end - offset >= 3 and codes[end] == _SLASH


@subroutine
def is_alphanumeric_name(codes: np.ndarray, table: np.ndarray, start: int, stop: int) -> bool:
    """Return whether a token is a name such as "5G" or "23andMe", not "2020", "21st" or "$5M"."""
    if stop - start == 2:
        return bool(get_entry(codes, table, start + 1) & UPPER and table[codes[start - 1]] & SPACE)
    letter_count = 0
    for offset in range(start, stop):
        letter_count += get_entry(codes, table, offset) & LETTER != 0
    return letter_count >= 4
