"""64-bit hash keys of words and n-grams, and an open-addressing hash index over them.

Keys are the same in every process, and saved state depends on them.
"""

from collections.abc import Sequence

import numpy as np

from nid_stream.compute.jit import in_place_kernel, inlined, subroutine
from nid_stream.compute.simd import prefetch
from nid_stream.text.tokens.characters import to_code_points

HASH_SEED = 0x243F6A8885A308D3
_HASH_MULTIPLIER = 0x5851F42D4C957F2D
_PREFETCH_DISTANCE = 200  # in keys

_S, _SHARP_S, _SIGMA, _FINAL_SIGMA = map(ord, "sßσς")


@inlined
def mix_hash(state: int) -> int:
    """Multiply modulo 2**64, in unsigned arithmetic because signed overflow is undefined."""
    return np.int64(np.uint64(state) * np.uint64(_HASH_MULTIPLIER))  # type: ignore[return-value]


@inlined
def update_hash(state: int, code: int) -> int:
    """Add a lowercase code point to a hash state. "straße" and "STRASSE" hash equally."""
    if code == _SHARP_S:
        state, code = mix_hash(state ^ _S), _S
    return mix_hash(state ^ code)


@inlined
def finalize_hash(state: int) -> int:
    """Return the key for a hash state, in which every bit depends on all the input."""
    state = mix_hash(state ^ ((state >> 32) & 0xFFFFFFFF))
    return state ^ ((state >> 32) & 0xFFFFFFFF)


@inlined
def combine_keys(first: int, second: int) -> int:
    """Return the key of the ordered pair (`first`, `second`)."""
    return finalize_hash(mix_hash(first) ^ second)


def compute_constant_key(word: str) -> int:
    """Compute the key of `word` in pure Python, so that constants need no compiled kernel."""
    state = HASH_SEED
    for letter in word:
        state = (state ^ ord(letter)) * _HASH_MULTIPLIER % 2**64
    state = (state ^ state >> 32) * _HASH_MULTIPLIER % 2**64
    return ((state ^ state >> 32) + 2**63) % 2**64 - 2**63


def _compute_constant_keys(*words: str) -> np.ndarray:
    return np.array([*map(compute_constant_key, words)], np.int64)


US_KEY, UNITED_STATES_KEY = compute_constant_key("us"), compute_constant_key("u.s.")
BY_KEY, WWW_KEY = compute_constant_key("by"), compute_constant_key("www")
CONNECTORS = ("of", "de", "del", "da", "do", "di", "du", "der", "von")  # may occur inside a phrase
CONNECTOR_KEYS = _compute_constant_keys(*CONNECTORS)
CREDIT_KEYS = _compute_constant_keys("reporting", "editing", "writing", "edited", "compiled")
DOMAIN_KEYS = _compute_constant_keys("com", "org", "net", "gov", "edu")


@subroutine
def is_member(key: int | np.integer, keys: np.ndarray) -> bool:
    """Return whether `key` is in the short array `keys`, by branchless linear search."""
    has_match = False
    for candidate in keys:
        has_match |= key == candidate
    return has_match


def join_code_points(texts: Sequence[str], terminator: str = "\n") -> tuple[np.ndarray, np.ndarray]:
    """Return the code points of `texts`, each followed by `terminator`, and their offsets."""
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.add.accumulate(np.fromiter(map(len, texts), np.int64) + len(terminator), out=offsets[1:])
    return to_code_points(terminator.join([*texts, ""])), offsets


def compute_keys(words: Sequence[str]) -> np.ndarray:
    """Return, for each word, the key of a token with that spelling."""
    keys = np.empty(len(words), np.int64)
    _hash_words(*join_code_points(words), keys)
    return keys


def compute_lowercase_keys(words: Sequence[str]) -> np.ndarray:
    """Return the keys of `words` in lower case."""
    return compute_keys([word.lower() for word in words])


@in_place_kernel
def _hash_words(codes: np.ndarray, offsets: np.ndarray, keys: np.ndarray) -> None:
    for word_index in range(len(keys)):
        state = HASH_SEED
        for code in codes[offsets[word_index] : offsets[word_index + 1] - 1]:
            state = update_hash(state, _SIGMA if code == _FINAL_SIGMA else code)
        keys[word_index] = finalize_hash(state)


def build_index(keys: np.ndarray, capacity: int = 0) -> np.ndarray:
    """Return the buckets of a hash index into `keys`, sized for at least `capacity` keys."""
    buckets = np.full(2 << max(len(keys), capacity, 4).bit_length(), -1, np.int32)
    insert_keys(buckets, keys, 0, len(keys))
    return buckets


@inlined
def find_bucket(buckets: np.ndarray, keys: np.ndarray, key: int) -> np.uint64:
    """Return the bucket that holds the position of `key`, or else the first empty (-1) one."""
    bucket_mask = np.uint64(len(buckets) - 1)
    bucket = np.uint64(key) & bucket_mask
    while buckets[bucket] >= 0 and keys[np.uint32(buckets[bucket])] != key:
        bucket = (bucket + np.uint64(1)) & bucket_mask
    return bucket


@in_place_kernel
def insert_keys(buckets: np.ndarray, keys: np.ndarray, start: int, stop: int) -> None:
    """Add `keys[start:stop]` to the index. Lookups of a repeated key return its first position."""
    for position in range(start, stop):
        bucket = find_bucket(buckets, keys, keys[position])
        if buckets[bucket] < 0:
            buckets[bucket] = position


def find_positions(buckets: np.ndarray, keys: np.ndarray, query_keys: np.ndarray) -> np.ndarray:
    """Return the position in `keys` of each of `query_keys`, or -1."""
    if not len(keys):
        return np.full(len(query_keys), -1, np.int32)
    result = np.empty(len(query_keys), np.int32)
    _find_positions(buckets, keys, query_keys, result)
    return result


@in_place_kernel
def _find_positions(
    buckets: np.ndarray, keys: np.ndarray, query_keys: np.ndarray, result: np.ndarray
) -> None:
    # About half of the lookups hit, unpredictably. So the first pass is branchless, and marks the
    # few collisions with -2 for the second pass to resolve.
    bucket_mask = np.uint64(len(buckets) - 1)
    for query_index in range(len(query_keys)):
        prefetch_index = np.uint64(min(query_index + _PREFETCH_DISTANCE, len(query_keys) - 1))
        prefetch(buckets, query_keys[prefetch_index] & (len(buckets) - 1))
        position = buckets[np.uint64(query_keys[query_index]) & bucket_mask]
        stored_key = keys[np.uint32(position + (position < 0))]
        is_collision = (stored_key != query_keys[query_index]) & (position >= 0)
        result[query_index] = position - is_collision * (position + 2)
    for query_index in range(len(query_keys)):
        if result[query_index] == -2:
            result[query_index] = buckets[find_bucket(buckets, keys, query_keys[query_index])]
