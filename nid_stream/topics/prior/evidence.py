"""Estimates of the prior's moments and likelihood from documents, given the topics."""

import functools
from collections.abc import Sequence

import numpy as np

from nid_stream.compute import dense, simd
from nid_stream.compute.jit import kernel
from nid_stream.compute.simd import LANES, load, splat, store, sum_lanes
from nid_stream.compute.sparse import Documents, invert_indices
from nid_stream.compute.threads import map_ranges
from nid_stream.priors import Prior
from nid_stream.priors.integrals import compute_partition_probabilities
from nid_stream.topics.em.refinement import (
    Refinement,
    create_padded_row,
    create_uniform_mixtures,
    rescale_matrix,
)
from nid_stream.topics.topic_set import TopicSet

Array = np.ndarray

TUPLE_SIZE = 6
"""Tokens whose joint likelihood is computed. Six have 203 partitions, few enough to sum."""
_MAX_WORD_REPEATS = 100  # of one word in one document
_FREQUENT_WORD_COUNT, _EXTRA_WORDS_PER_TOPIC = 4000, 10
_MIN_EIGENVALUE = 0.01
_HALF_WEIGHT_LENGTH = 20  # a document this long has half the weight of an infinite one
_BACKGROUND_PROBABILITY = 1e-3  # the probability that a token is independent of the topics
_BASE_TOKENS = 1000  # each topic's fixed mass during `sharpen_topics`
_SHARPENING_SWEEPS = 10


def sharpen_topics(topics: TopicSet, mean: Array, documents: Documents) -> TopicSet:
    """Return a copy of `topics` after `_SHARPENING_SWEEPS` of EM, which uses no fitted prior."""
    k, smoothing = len(mean), np.full(len(topics.counts), 0.01, np.float32)
    base = rescale_matrix(topics.counts, _BASE_TOKENS / topics.mass, 0 * smoothing)
    topic_masses = mean * documents.sum_rows().sum() + _BASE_TOKENS
    counts = rescale_matrix(topics.counts, topic_masses / topics.mass, smoothing)
    mass, mixtures = counts[:, :k].sum(axis=0, dtype=float), create_uniform_mixtures(documents, k)
    weights = np.ones(len(documents))
    refinement = Refinement(documents, weights, mixtures, counts, mass, base, smoothing, shrink=0.3)
    refinement.fit_documents(4)
    refinement.run_sweeps(_SHARPENING_SWEEPS, 2)
    return TopicSet.from_padded(refinement.counts, refinement.mass)


def estimate_proportion_moments(
    topics: TopicSet, mean: Array, documents: Documents
) -> tuple[Array, float, float, float]:
    """Return unbiased estimates of E[h], Σ E[h_i²] and Σ E[h_i³], and their total weight."""
    frequent_words, inverse = _compute_left_inverse(topics, mean)
    documents = documents.with_counts(documents.counts.clip(1, _MAX_WORD_REPEATS))
    lengths = documents.sum_rows()
    is_usable = lengths >= 3
    if not is_usable.any():
        return mean, 0.0, 0.0, 0.0
    documents = documents.renumber(invert_indices(frequent_words, len(topics.counts)))
    squares = inverse * inverse
    linear_sums, square_sums = documents.multiply(inverse), documents.multiply(squares)
    cube_sums = documents.sum_rows(
        np.vecdot(squares, inverse).take(documents.words) * documents.counts
    )
    squared = linear_sums * linear_sums
    pairs = np.einsum("ij->i", squared - square_sums)
    triples = np.vecdot(linear_sums, squared - 3 * square_sums) + 2 * cube_sums
    linear_sums, lengths = linear_sums[is_usable, : len(mean)], lengths[is_usable]
    pairs = pairs[is_usable] / (lengths * (lengths - 1))
    triples = triples[is_usable] / (lengths * (lengths - 1) * (lengths - 2))
    weights = lengths / (lengths + _HALF_WEIGHT_LENGTH)
    total_weight = weights.sum()
    second_moment, third_moment = np.clip([pairs, triples], -10, 10) @ weights / total_weight
    first_moment = (weights / lengths).astype(np.float32) @ linear_sums / total_weight
    return first_moment, float(second_moment), float(third_moment), float(total_weight)


def _compute_left_inverse(topics: TopicSet, mean: Array) -> tuple[Array, Array]:
    """Return words, and for each a padded row whose expectation over a document's tokens is its h.

    This is the weighted pseudo-inverse of the topics. Any subset of words gives an unbiased one,
    and the frequent words are both the cheapest and the most accurately estimated.
    """
    frequencies = topics.counts @ create_padded_row(mean / topics.mass, len(mean))
    n_frequent = min(_FREQUENT_WORD_COUNT + _EXTRA_WORDS_PER_TOPIC * len(mean), len(frequencies))
    frequent_words = np.sort(np.argpartition(-frequencies, n_frequent - 1)[:n_frequent])
    rows = topics.get_probabilities(frequent_words)
    lifts = rows / np.maximum(frequencies[frequent_words, None], 1e-20)
    scale = np.sqrt(np.outer(mean, mean))
    eigenvalues, eigenvectors = np.linalg.eigh(scale * dense.compute_inner_products(rows, lifts))
    # Small eigenvalues are dropped, so that two nearly equal topics share their tokens.
    is_significant = eigenvalues > _MIN_EIGENVALUE
    eigenvalues, eigenvectors = eigenvalues[is_significant], eigenvectors[:, is_significant]
    inverse_gram = scale * (eigenvectors / eigenvalues @ eigenvectors.T)
    out = simd.allocate_matrix(*lifts.shape)
    return frequent_words, dense.multiply_matrices(lifts, simd.pad_matrix(inverse_gram), out)


def compute_prior_log_likelihoods(
    topics: TopicSet,
    mean: Array,
    priors: Sequence[Prior],
    documents: Documents,
    n_tuples: int,
    rng: np.random.Generator,
) -> Array:
    """Score up to `n_tuples` random token tuples per document. Return shape (documents, priors).

    A whole document's likelihood can only be approximated, with errors that favour some families. A
    tuple's is exact: a sum over the partitions of its tokens, in which each subset comes from one
    topic. The result is relative to independent words.
    """
    k = len(mean)
    masks, type_indices, partition_types = _enumerate_partitions()
    inputs = (topics.counts, create_padded_row(1 / topics.mass, k), create_padded_row(mean, k))
    draws = rng.random((len(documents), n_tuples * TUPLE_SIZE))

    def sum_range(start: int, stop: int) -> Array:
        subset_ratios = np.ones((1 << TUPLE_SIZE, (stop - start) * n_tuples), np.float32)
        sums = np.zeros((len(partition_types), subset_ratios.shape[1]))
        indptr = documents.indptr[start : stop + 1]
        _compute_subset_ratios(
            indptr, documents.words, documents.counts, *inputs, draws[start:stop], subset_ratios
        )
        _add_partitions(subset_ratios, masks, type_indices, sums)
        return sums

    sums = np.hstack(map_ranges(sum_range, len(documents), grain=500 // n_tuples + 1))
    probabilities = np.array(
        [compute_partition_probabilities(*prior.shape, partition_types) for prior in priors]
    )
    return np.log(probabilities @ sums).reshape(len(priors), len(documents), n_tuples).sum(axis=2).T


@functools.cache
def _enumerate_partitions() -> tuple[Array, Array, list[tuple[int, ...]]]:
    """Return a tuple's partitions as rows of bit masks, their type indices, and the types.

    A partition's type is the sorted sizes of its subsets.
    """
    partitions: list[list[int]] = [[]]
    for token in range(TUPLE_SIZE):
        partitions = [
            [*subsets[:index], sum(subsets[index : index + 1]) | 1 << token, *subsets[index + 1 :]]
            for subsets in partitions
            for index in range(len(subsets) + 1)
        ]
    subset_sizes = [tuple(sorted(map(int.bit_count, subsets))) for subsets in partitions]
    partition_types = sorted(set(subset_sizes))
    masks = [subsets + [0] * (TUPLE_SIZE - len(subsets)) for subsets in partitions]
    type_indices = [partition_types.index(sizes) for sizes in subset_sizes]
    return np.array(masks), np.array(type_indices), partition_types


@kernel
def _add_partitions(subset_ratios: Array, masks: Array, type_indices: Array, sums: Array) -> None:
    """Add the product over each partition's subsets to its type's row. The empty subset is 1."""
    for partition in range(len(masks)):
        mask, row = masks[partition], sums[type_indices[partition]]
        a, b, c = subset_ratios[mask[0]], subset_ratios[mask[1]], subset_ratios[mask[2]]
        d, e, f = subset_ratios[mask[3]], subset_ratios[mask[4]], subset_ratios[mask[5]]
        for index in range(len(row)):
            row[index] += a[index] * b[index] * c[index] * d[index] * e[index] * f[index]


@kernel
def _compute_subset_ratios(
    indptr: Array,
    words: Array,
    counts: Array,
    word_topic: Array,
    scale: Array,
    mean: Array,
    draws: Array,
    subset_ratios: Array,
) -> None:
    """For each subset of each tuple, compute the likelihood ratio of one topic to independence.

    Tuples are sampled without replacement. When a document is exhausted, the last tuple is padded
    with tokens that have a ratio of 1 in every topic, which leaves its likelihood unchanged.
    """
    width, n_tuples = word_topic.shape[1], draws.shape[1] // TUPLE_SIZE
    products, factors = np.empty((1 << TUPLE_SIZE) * width, np.float32), np.empty(width, np.float32)
    for lane in range(0, width, LANES):
        store(products, lane, load(mean, lane))
    for row in range(len(draws)):
        n_remaining = 0
        for entry in range(indptr[row], indptr[row + 1]):
            n_remaining += int(max(1.0, min(counts[entry], _MAX_WORD_REPEATS)))
        token_pool, index = np.empty(n_remaining, np.int32), 0
        for entry in range(indptr[row], indptr[row + 1]):
            for _ in range(int(max(1.0, min(counts[entry], _MAX_WORD_REPEATS)))):
                token_pool[index] = words[entry]
                index += 1
        n_row_tuples = min(n_tuples, (n_remaining + TUPLE_SIZE - 1) // TUPLE_SIZE)
        for draw_index in range(n_row_tuples * TUPLE_SIZE):
            word_offset, lift, background = 0, splat(0.0), splat(1.0)
            if n_remaining:
                index = int(draws[row, draw_index] * n_remaining)
                n_remaining -= 1
                word_offset, token_pool[index] = token_pool[index] * width, token_pool[n_remaining]
                lane_sums = splat(0.0)
                for lane in range(0, width, LANES):
                    probabilities = load(word_topic, word_offset + lane) * load(scale, lane)
                    lane_sums = lane_sums + probabilities * load(mean, lane)
                if sum_lanes(lane_sums) > 1e-20:
                    lift = splat((1 - _BACKGROUND_PROBABILITY) / sum_lanes(lane_sums))
                    background = splat(_BACKGROUND_PROBABILITY)
            for lane in range(0, width, LANES):
                probabilities = load(word_topic, word_offset + lane) * load(scale, lane)
                store(factors, lane, probabilities * lift + background)
            bit = 1 << draw_index % TUPLE_SIZE
            tuple_index = row * n_tuples + draw_index // TUPLE_SIZE
            for subset in range(bit):
                lane_sums = splat(0.0)
                for lane in range(0, width, LANES):
                    product = load(products, subset * width + lane) * load(factors, lane)
                    store(products, (subset + bit) * width + lane, product)
                    lane_sums = lane_sums + product
                subset_ratios[subset + bit, tuple_index] = sum_lanes(lane_sums)
