"""The scanner's fast path, for the short words in Latin-1 letters that make up most Western text.

A loop over a word's letters costs a mispredicted branch at its end. So these words are measured
eight bytes at a time, and their keys are computed afterwards in a vectorized loop.
"""

from typing import Any

import numpy as np

from nid_stream.compute.bits import BYTE_LOW_BITS, count_trailing_zeros, load_uint64
from nid_stream.compute.jit import inlined, subroutine
from nid_stream.text.keys import HASH_SEED, finalize_hash, mix_hash

MAX_PACKED_LETTERS = 16
LOWERCASE_BIT = 0x20  # distinguishes "a" from "A", and "ä" from "Ä"

_TOP_BITS = BYTE_LOW_BITS * np.uint64(0x80)
_A, _Z, _A_GRAVE, _DIVISION, _THORN = map(ord, "azà÷þ")


@subroutine
def write_letters(codes: np.ndarray, letters: np.ndarray) -> None:
    """Copy the Latin-1 letters that have two cases as bytes, and write 0 for other characters."""
    for offset in range(len(codes)):
        lower = np.uint8(min(codes[offset], np.int32(0xFF)) | LOWERCASE_BIT)
        is_accented = (lower >= _A_GRAVE) & (lower <= _THORN) & (lower != _DIVISION)
        letters[offset] = codes[offset] if (lower >= _A) & (lower <= _Z) | is_accented else 0


@inlined
def _find_zero_bytes(packed_bytes: Any) -> Any:
    """Return a mask whose lowest set bit is in the first zero byte of `packed_bytes`."""
    return (packed_bytes - BYTE_LOW_BITS) & ~packed_bytes & _TOP_BITS


@inlined
def pack_word(letters: np.ndarray, offset: int, packed: np.ndarray, token: int) -> Any:
    """Store the 16 bytes from `offset` for `token`, and return the number of leading letters."""
    head, tail = load_uint64(letters, offset), load_uint64(letters, offset + 8)
    packed[np.uint64(2 * token)], packed[np.uint64(2 * token + 1)] = head, tail
    head_length = np.int64(count_trailing_zeros(_find_zero_bytes(head))) >> 3
    tail_length = np.int64(count_trailing_zeros(_find_zero_bytes(tail))) >> 3
    return head_length + (tail_length & -(head_length >> 3))


@inlined
def _hash_eight_bytes(state: int, packed_bytes: Any) -> int:
    """Add the letters before the first zero byte of `packed_bytes` to a hash state."""
    zeros = _find_zero_bytes(packed_bytes)
    word: Any = np.int64(packed_bytes & ~zeros & (zeros - np.uint64(1)))
    for byte_index in range(8):
        letter = (word >> 8 * byte_index) & 0xFF
        state = mix_hash(state ^ (letter | LOWERCASE_BIT)) if letter else state
    return state


@subroutine
def write_keys(packed: np.ndarray, keys: np.ndarray) -> None:
    """Write the key of each token that has packed letters."""
    for token in range(len(keys)):
        head = packed[2 * token]
        tail = packed[2 * token + 1] * np.uint64(_find_zero_bytes(head) == 0)
        key = finalize_hash(_hash_eight_bytes(_hash_eight_bytes(HASH_SEED, head), tail))
        keys[token] = key if head else keys[token]
