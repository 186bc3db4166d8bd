"""The kernels that split code points into tokens, and recover the spelling of a token.

Every text ends in a newline, so reading one past a non-space character is always in bounds.
"""

import numpy as np

from nid_stream.compute.bits import load_uint64
from nid_stream.compute.jit import in_place_kernel
from nid_stream.text.keys import (
    DOMAIN_KEYS,
    HASH_SEED,
    UNITED_STATES_KEY,
    US_KEY,
    finalize_hash,
    is_member,
    update_hash,
)
from nid_stream.text.tokens import fast_path
from nid_stream.text.tokens.characters import (
    DIGIT,
    FOLDED_MASK,
    IN_WORD,
    LETTER,
    PUNCTUATION,
    SPACE,
    UPPER,
)
from nid_stream.text.tokens.fast_path import LOWERCASE_BIT
from nid_stream.text.tokens.word_boundaries import (
    get_entry,
    is_address,
    is_alphanumeric_name,
    is_turkish_suffix,
    is_word_end,
    is_word_internal,
)

MAX_WORD_LENGTH = 64

# The flags of a token.
WORD = 1  # to be counted; later stages clear it
NUMBER = 2
CAPITAL = 4
AFTER_PUNCTUATION = 8
SENTENCE_START = 16  # starts a sentence, a line or an aside
BOILERPLATE = 32
SHORT = 64  # at most four letters, in an alphabetic script
LINE_START = 128

_FIRST_SYLLABIC_CODE = 0x1100  # where Hangul, kana and Han begin
_DOT, _APOSTROPHE, _HYPHEN, _COLON, _SLASH = map(ord, ".'-:/")
_SPACE_CODE, _NEWLINE, _PIPE, _EXCLAMATION_MARK, _CARRIAGE_RETURN = map(ord, " \n|!\r")
_SIGMA, _FINAL_SIGMA = map(ord, "σς")
# The bytes of "US" and the 0 after it, and the mask that makes "us" the same.
_US_BYTES, _US_MASK = np.uint64(0x005355), np.uint64(0xFFDFDF)
_FAST_PATH_FLAGS = np.array(  # by word length, plus LOWERCASE_BIT if it starts in lowercase
    [
        case | WORD * (length >= 2) | SHORT * (length <= 4)
        for case in (CAPITAL, 0)
        for length in range(LOWERCASE_BIT)
    ],
    np.uint8,
)


@in_place_kernel
def scan_tokens(
    codes: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    splits_suffixes: bool,
    indptr: np.ndarray,
    keys: np.ndarray,
    flags: np.ndarray,
    spans: np.ndarray,
    follows_delimiter: np.ndarray,
    letters: np.ndarray,
    packed: np.ndarray,
) -> None:
    """Write the key, flags and span of each token, and each text's token offset in `indptr`.

    `follows_delimiter` is set wherever a colon, slash or pipe may precede a token. `letters` and
    `packed` are scratch buffers for `fast_path`.
    """
    fast_path.write_letters(codes, letters)
    token_count = indptr[0] = 0
    for text_index in range(len(offsets) - 1):
        offset, stop = offsets[text_index], offsets[text_index + 1]
        pending_flags = AFTER_PUNCTUATION | SENTENCE_START | LINE_START
        suffix_offset = -1  # where the latest Turkish suffix starts
        first_adjacent_token = token_count  # the first token since the last space or bracket
        is_abbreviation = False
        while offset < stop:
            entry = get_entry(codes, table, offset)
            if not entry & (LETTER | DIGIT):
                code = entry & FOLDED_MASK
                offset += 1
                if entry & SPACE:
                    first_adjacent_token = token_count
                    if code == _NEWLINE and offset < stop and codes[offset - 1] != _CARRIAGE_RETURN:
                        # A line that continues in lowercase was only wrapped.
                        next_entry = get_entry(codes, table, offset)
                        if next_entry & UPPER or not next_entry & IN_WORD:
                            pending_flags = AFTER_PUNCTUATION | SENTENCE_START | LINE_START
                    continue
                follows_delimiter[token_count] |= (
                    (code == _COLON) | (code == _SLASH) | (code == _PIPE)
                )
                if code != _HYPHEN:
                    pending_flags |= AFTER_PUNCTUATION
                if (code == _PIPE) | (code == _EXCLAMATION_MARK):
                    pending_flags |= SENTENCE_START
                    first_adjacent_token = token_count
                elif code == _DOT and not is_abbreviation:
                    next_entry = get_entry(codes, table, offset)
                    if next_entry & UPPER or not next_entry & IN_WORD:
                        pending_flags |= SENTENCE_START
                elif code == _HYPHEN and get_entry(codes, table, offset) & SPACE:
                    is_dash = not table[codes[offset - 2]] & IN_WORD
                    pending_flags |= AFTER_PUNCTUATION | SENTENCE_START * is_dash
                continue

            start = offset
            # fast path, for words separated by one space
            while token_count == first_adjacent_token:
                length = fast_path.pack_word(letters, offset, packed, token_count)
                end = offset + length
                is_spaced = codes[np.uint64(end)] == _SPACE_CODE
                is_us = load_uint64(letters, offset) & _US_MASK == _US_BYTES
                if (length == 0) | is_us or not (is_spaced or is_word_end(codes, table, end)):
                    break
                token = np.uint64(token_count)
                case_bit = letters[np.uint64(offset)] & LOWERCASE_BIT
                flags[token] = pending_flags | _FAST_PATH_FLAGS[np.uint64(case_bit + length)]
                spans[token, 0], spans[token, 1] = offset, end
                offset, token_count, pending_flags = end, token_count + 1, 0
                if not is_spaced:
                    break
                offset, first_adjacent_token = offset + 1, token_count
            if offset > start:
                length = spans[token_count - 1, 1] - spans[token_count - 1, 0]
                is_abbreviation = (flags[token_count - 1] & CAPITAL != 0) & (length <= 3)
                continue

            first_entry, state, is_dotted = entry, HASH_SEED, False
            while True:
                while entry & IN_WORD:
                    state = update_hash(state, entry & FOLDED_MASK)
                    offset += 1
                    entry = get_entry(codes, table, offset)
                if not (
                    entry & PUNCTUATION and get_entry(codes, table, offset + 1) & (LETTER | DIGIT)
                ):
                    break
                is_apostrophe = splits_suffixes & (entry & FOLDED_MASK == _APOSTROPHE)
                if is_apostrophe and is_turkish_suffix(codes, table, start, offset):
                    suffix_offset = offset + 1
                    break
                if not is_word_internal(codes, table, start, offset):
                    break
                if entry & FOLDED_MASK == _DOT:
                    is_dotted = True
                else:
                    state = update_hash(state, entry & FOLDED_MASK)
                offset += 1
                entry = get_entry(codes, table, offset)
            key, length = finalize_hash(state), offset - start

            if entry & PUNCTUATION and is_address(codes, table, offset, key):
                token_count = first_adjacent_token
                while not get_entry(codes, table, offset) & SPACE:
                    offset += 1
                pending_flags |= AFTER_PUNCTUATION
                continue

            flag = pending_flags | (CAPITAL if first_entry & UPPER else 0)
            flag |= WORD if 2 <= length <= MAX_WORD_LENGTH else 0
            is_alphabetic = first_entry & FOLDED_MASK < _FIRST_SYLLABIC_CODE
            flag |= SHORT if (length <= 4) & is_alphabetic else 0
            if first_entry & DIGIT:
                if not is_alphanumeric_name(codes, table, start, offset):
                    flag = pending_flags | NUMBER
            elif key == US_KEY:
                if is_dotted or first_entry & get_entry(codes, table, start + 1) & UPPER:
                    key = UNITED_STATES_KEY
            elif pending_flags and token_count > first_adjacent_token:
                code = codes[start - 1]
                # Finnish inflects an abbreviation after a colon, as in "EU:ssa".
                is_inflection = (code == _COLON) & (length <= 4) & (first_entry & UPPER == 0)
                if (
                    is_inflection
                    or start == suffix_offset
                    or (code == _DOT and is_member(key, DOMAIN_KEYS))
                ):
                    flag = pending_flags
            keys[token_count], flags[token_count], packed[2 * token_count] = key, flag, 0
            spans[token_count, 0], spans[token_count, 1] = start, offset
            token_count += 1
            pending_flags = 0
            is_abbreviation = (first_entry & UPPER != 0) & (length <= 3)
            if codes[np.uint64(offset)] == _SPACE_CODE:
                offset += 1
                first_adjacent_token = token_count
            elif is_dotted and codes[offset] == _DOT:
                offset += 1
        indptr[text_index + 1] = token_count
    fast_path.write_keys(packed, keys[:token_count])


@in_place_kernel
def spell_tokens(
    codes: np.ndarray, table: np.ndarray, keys: np.ndarray, spans: np.ndarray, letters: np.ndarray
) -> int:
    """Write each token in lowercase, followed by a newline, and return the total length."""
    length = 0
    for token in range(len(keys)):
        start, stop = spans[token, 0], spans[token, 1]
        for offset in range(start, stop):
            letter = get_entry(codes, table, offset) & FOLDED_MASK
            if letter != _DOT:
                letters[length] = letter
                length += 1
                if keys[token] == UNITED_STATES_KEY:
                    letters[length] = _DOT
                    length += 1
        if letters[length - 1] == _SIGMA:
            letters[length - 1] = _FINAL_SIGMA
        letters[length] = _NEWLINE
        length += 1
    return length
