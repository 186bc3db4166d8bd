"""Sparse vectors of the highest-weighted terms of an article or a story.

To compare vectors, one is scattered into `dense`, a zeroed array of shape (TERM_COUNT,).
"""

import math
from typing import Any

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import subroutine
from nid_stream.stories import constants as c
from nid_stream.stories.articles import CAPITALIZED, SENTENCE_INITIAL

_MAX_MID_SENTENCE_COUNT = 1000
_PREFETCH_DISTANCE = 24
"""The term table is rarely in the cache, so each term is prefetched this many iterations early."""
_INITIAL_CUTOFF_STEP = 8.0
"""An unnormalised weight that few terms of an article exceed."""


@subroutine
def insert_entry(vector: np.ndarray, length: Any, term: int, weight: float, word_slot: int) -> int:
    """Insert an entry in descending order of weight, and return the new length.

    A full vector drops its lowest-weighted entry.
    """
    index = min(length, c.MAX_VECTOR_LENGTH - 1)
    if length == c.MAX_VECTOR_LENGTH and weight <= vector[index].weight:
        return length
    while index and vector[np.uint64(index - 1)].weight < weight:
        vector[np.uint64(index)] = vector[np.uint64(index - 1)]
        index -= 1
    entry = vector[index]
    entry.term, entry.weight, entry.word_slot = term, weight, word_slot
    return min(length + 1, c.MAX_VECTOR_LENGTH)


@subroutine
def compute_norm(vector: np.ndarray) -> float:
    """Return the Euclidean norm, which is never exactly zero."""
    total = 1e-30
    for entry in vector:
        total += entry.weight * entry.weight
    return math.sqrt(total)


@subroutine
def _find_weight_cutoff(weights: np.ndarray) -> float:
    """Bisect for a cutoff that just over `MAX_VECTOR_LENGTH` weights reach, to sort fewer."""
    cutoff, step = 0.0, _INITIAL_CUTOFF_STEP
    while len(weights) > c.MAX_VECTOR_LENGTH and step > _INITIAL_CUTOFF_STEP / 100:
        above_count = 0
        for index in range(len(weights)):
            above_count += weights[index] >= cutoff + step
        cutoff += step * (above_count >= c.MAX_VECTOR_LENGTH)
        step /= 2
    return cutoff


@subroutine
def build_tfidf_vector(
    counts: np.ndarray, terms: np.ndarray, stream: Any, weights: np.ndarray, vector: np.ndarray
) -> int:
    """Write an article's unit-norm TF-IDF weights to `vector`, and return their number."""
    scale = 1 / stream.document_unit
    document_count = stream.document_count * scale
    for index in range(len(counts)):
        count = counts[index]
        simd.prefetch(terms, counts[min(index + _PREFETCH_DISTANCE, len(counts) - 1)].term)
        term, is_mid_sentence = terms[np.uint32(count.term)], count.case != SENTENCE_INITIAL
        if term.mid_sentence_count == _MAX_MID_SENTENCE_COUNT and is_mid_sentence:
            term.mid_sentence_count = term.mid_sentence_count // 2
            term.capitalized_count = term.capitalized_count // 2
        term.mid_sentence_count += is_mid_sentence
        term.capitalized_count += count.case == CAPITALIZED
        document_frequency = term.document_frequency * scale
        idf = math.log(
            np.float32(
                (document_count + 100 * c.IDF_PSEUDOCOUNT)
                / (document_frequency + c.IDF_PSEUDOCOUNT)
            )
        )
        idf *= 1 - document_frequency / (document_count + c.ABSENCE_PSEUDOCOUNT)
        name_factor = 1 + c.CAPITALIZATION_BONUS * term.capitalized_count / (
            term.mid_sentence_count + 1
        )
        weights[index] = math.sqrt(count.count) * idf * name_factor
    length, cutoff = 0, _find_weight_cutoff(weights[: len(counts)])
    for index in range(len(counts)):
        if weights[index] >= cutoff:
            length = insert_entry(
                vector, length, counts[index].term, weights[index], counts[index].word_slot
            )
    vector_norm = compute_norm(vector[:length])
    for entry in vector[:length]:
        entry.weight /= vector_norm
    return length


@subroutine
def compute_length_factor(vector: np.ndarray) -> float:
    """Return the factor on an article's similarities, from its effective number of terms."""
    total = 0.0
    for entry in vector:
        square = entry.weight * entry.weight
        total += square * square
    return float((total * c.REFERENCE_LENGTH) ** -c.LENGTH_EXPONENT)


@subroutine
def scatter_vector(vector: np.ndarray, scale: float, dense: np.ndarray) -> None:
    """Write `vector` times `scale` into `dense`. A `scale` of 0 clears those entries."""
    for entry in vector:
        dense[np.uint32(entry.term)] = entry.weight * scale


@subroutine
def compute_similarity(vector: np.ndarray, dense: np.ndarray) -> float:
    """Return the dot product, minus `TOP_TERM_DISCOUNT` times its largest term."""
    total = largest = np.float32(0)
    for entry in vector:
        product = entry.weight * dense[np.uint32(entry.term)]
        total += product
        largest = max(largest, product)
    return total - c.TOP_TERM_DISCOUNT * largest  # type: ignore[return-value]


@subroutine
def add_to_centroid(
    story: Any, centroid: np.ndarray, decay_factor: float, vector: np.ndarray, dense: np.ndarray
) -> None:
    """Set `centroid` to `decay_factor * centroid + vector`, truncated to its top terms."""
    # Each combination of argument types would compile `insert_entry` again.
    length: Any = np.int64(story.centroid_length)
    scatter_vector(vector, 1.0, dense)
    for index in range(length):
        term, word_slot = centroid[index].term, centroid[index].word_slot
        insert_entry(
            centroid, index, term, centroid[index].weight * decay_factor + dense[term], word_slot
        )
        dense[term] = 0
    for entry in vector:
        if dense[entry.term]:
            length = insert_entry(
                centroid, length, entry.term, np.float64(entry.weight), entry.word_slot
            )
            dense[entry.term] = 0
    story.centroid_length, story.centroid_norm = length, compute_norm(centroid[:length])
