"""Inference of a document's topic proportions under an NID prior.

Each sweep distributes every word over the topics by their predictive weights (see `tilted_law`),
leaving out one token of the word itself. It then sets u to its mode.
"""

import functools
import math
import operator
from typing import Any

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import in_place_kernel, inlined
from nid_stream.compute.simd import (
    LANES,
    allocate_scratch,
    compute_maximum,
    load,
    load_four,
    load_quarters,
    prefetch,
    splat,
    splat_quarters,
    store,
    sum_lanes,
    sum_lanes_of_four,
)
from nid_stream.compute.sparse import Documents
from nid_stream.compute.threads import map_ranges
from nid_stream.priors import Prior
from nid_stream.topics.prior.tilted_law import (
    build_discount_table,
    interpolate_discount,
    solve_tilted_mass,
)

Array = np.ndarray

TOLERANCE = 0.01
"""Sweeps stop when they reassign at most this fraction of a document's tokens."""
_MAX_SWEEPS = 60
_MAX_TOKENS = 1e7  # longer documents are scaled down to this, which float32 can sum
_MIN_SHARE = 1e-7
_EPSILON = 1e-30
_MOMENTUM = 0.5

# Rows of the scratch buffer, with one value per topic. From _SHARES on, there is one row per word.
_WEIGHTS, _SLOPES, _FLOORS, _TOKENS, _PREVIOUS_TOKENS, _SHARES = range(6)
# Per-word terms: the count, the fraction of it that is one token, and that token divided by the sum
# of the word's shares. Four words share one vector of each term, as `load_quarters` lays them out.
_COUNT, _TOKEN_FRACTION, _LEAVE_OUT = range(0, 3 * LANES, LANES)
_TERMS_PER_WORD = 3 * LANES // 4


class Inference:
    """Immutable, thread-safe inference. `word_topic` is padded float32, shape (words, topics).

    Its columns sum to `totals`, so counts need no normalised copy. With `collapsed=False` no token
    is left out, which is plain EM with pseudo-counts.
    """

    def __init__(
        self,
        word_topic: Array,
        mean: Array,
        prior: Prior,
        *,
        totals: Array | float = 1.0,
        collapsed: bool = True,
        tolerance: float = TOLERANCE,
    ) -> None:
        self._word_topic = word_topic
        self._scale = np.zeros(word_topic.shape[1], np.float32)
        self._scale[: len(mean)] = 1 / totals
        shares = np.maximum(np.asarray(mean, np.float64), _MIN_SHARE)
        self._mean = shares / shares.sum()
        self._log_mean = np.log(self._mean)
        self._gamma, self._mass = prior.shape
        self._options = float(collapsed), tolerance

    def infer_proportions(self, documents: Documents) -> Array:
        """Return posterior means, documents by topics. An empty document gets the prior's mean."""
        result = np.empty((len(documents), len(self._mean)))
        inputs = (*documents.arrays, self._word_topic, self._scale, self._mean, self._log_mean)

        def infer_range(start: int, stop: int) -> None:
            if self._gamma == self._mass == 0:
                _infer_single_topic(*inputs, result, start, stop)
                return
            bounds = documents.indptr[start : stop + 1].tolist()
            max_entries = 4 + max(map(operator.sub, bounds[1:], bounds, strict=False), default=0)
            terms = np.empty(_TERMS_PER_WORD * max_entries, np.float32)
            workspace = np.empty((_SHARES + max_entries) * len(self._scale), np.float32)
            parameters = self._gamma, self._mass, build_discount_table(self._gamma), *self._options
            _infer_proportions(*inputs, result, *parameters, start, stop, terms, workspace)

        map_ranges(infer_range, documents.indptr, grain=2000)
        return result


@inlined
def _distribute_words(
    width: int,
    words: Array,
    terms: Array,
    word_topic: Array,
    workspace: Array,
    prefetch_words: Array,
) -> None:
    """Distribute each word over the topics, four at a time, and sum the tokens per topic.

    The `word_topic` rows of `prefetch_words` are prefetched meanwhile.
    """
    tokens = allocate_scratch()
    for lane in range(0, width, LANES):
        store(tokens, lane, splat(0.0))
    for entry in range(0, len(words), 4):
        a = (_SHARES + entry) * width
        b, c, d = a + width, a + 2 * width, a + 3 * width
        e, f, g, h = load_four(words, entry, len(words) - entry)
        word_a, word_b, word_c, word_d = e * width, f * width, g * width, h * width
        if entry >> 2 < len(prefetch_words):
            for lane in range(0, width, LANES):
                prefetch(word_topic, prefetch_words[entry >> 2] * width + lane)
        term_offset = _TERMS_PER_WORD * entry
        out_a, out_b, out_c, out_d = splat_quarters(load(terms, term_offset + _LEAVE_OUT))
        sum_a = sum_b = sum_c = sum_d = splat(_EPSILON)
        for lane in range(0, width, LANES):
            predictive = (
                load(workspace, _WEIGHTS * width + lane),
                load(workspace, _SLOPES * width + lane),
                load(workspace, _FLOORS * width + lane),
            )
            sum_a = sum_a + _update_shares(
                workspace, a + lane, out_a, load(word_topic, word_a + lane), predictive
            )
            sum_b = sum_b + _update_shares(
                workspace, b + lane, out_b, load(word_topic, word_b + lane), predictive
            )
            sum_c = sum_c + _update_shares(
                workspace, c + lane, out_c, load(word_topic, word_c + lane), predictive
            )
            sum_d = sum_d + _update_shares(
                workspace, d + lane, out_d, load(word_topic, word_d + lane), predictive
            )
        factors = load(terms, term_offset + _COUNT) / sum_lanes_of_four(sum_a, sum_b, sum_c, sum_d)
        store(terms, term_offset + _LEAVE_OUT, factors * load(terms, term_offset + _TOKEN_FRACTION))
        factor_a, factor_b, factor_c, factor_d = splat_quarters(factors)
        for lane in range(0, width, LANES):
            increment = load(workspace, a + lane) * factor_a + load(workspace, b + lane) * factor_b
            increment = (
                increment
                + load(workspace, c + lane) * factor_c
                + load(workspace, d + lane) * factor_d
            )
            store(tokens, lane, load(tokens, lane) + increment)
    for lane in range(0, width, LANES):
        store(workspace, _TOKENS * width + lane, load(tokens, lane))


@inlined
def _update_shares(
    workspace: Array, offset: int, leave_out: Any, probabilities: Any, predictive: Any
) -> Any:
    """Update a word's unnormalised shares, with its own token removed from the topics' weights."""
    weights, slopes, floors = predictive
    remaining_weights = weights - slopes * load(workspace, offset) * leave_out
    shares = compute_maximum(remaining_weights, floors) * probabilities
    store(workspace, offset, shares)
    return shares


@in_place_kernel
def _infer_proportions(
    indptr: Array,
    words: Array,
    counts: Array,
    word_topic: Array,
    scale: Array,
    mean: Array,
    log_mean: Array,
    result: Array,
    gamma: float,
    mass: float,
    table: Array,
    leave_out: float,
    tolerance: float,
    start: int,
    stop: int,
    terms: Array,
    workspace: Array,
) -> None:
    k, width = len(mean), word_topic.shape[1]
    workspace = workspace[np.int64(64 - workspace.ctypes.data % 64) // 4 :]  # align to a cache line
    weights, slopes = workspace[_WEIGHTS * width :], workspace[_SLOPES * width :]
    floors = workspace[_FLOORS * width :]
    tokens = workspace[_TOKENS * width :]
    previous_tokens = workspace[_PREVIOUS_TOKENS * width :]
    for row in range(start, stop):
        first_entry, n_entries = indptr[row], indptr[row + 1] - indptr[row]
        row_words, length = words[first_entry : first_entry + n_entries], 0.0
        for entry in range(n_entries):
            length += counts[first_entry + entry]
        length_scale = _MAX_TOKENS / max(length, _MAX_TOKENS)
        length *= length_scale
        for entry in range(0, n_entries, 4):  # the last group of four is padded with zero counts
            raw_count = load_quarters(counts, first_entry + entry, n_entries - entry)
            count = raw_count * splat(length_scale)
            token_fraction = splat(leave_out) / compute_maximum(count, splat(1.0))
            store(terms, _TERMS_PER_WORD * entry + _COUNT, count)
            store(terms, _TERMS_PER_WORD * entry + _TOKEN_FRACTION, token_fraction)
            store(terms, _TERMS_PER_WORD * entry + _LEAVE_OUT, splat(0.0))
        for lane in range(0, (_SHARES + n_entries + 3) * width, LANES):
            store(workspace, lane, splat(0.0))
        for topic in range(k):
            weights[topic] = mean[topic]
        tilted_mass = max(mass, gamma)
        for sweep in range(_MAX_SWEEPS if length > 0 else 0):
            for lane in range(0, width, LANES):
                for buffer_row in (_WEIGHTS, _SLOPES, _FLOORS):
                    offset = buffer_row * width + lane
                    store(workspace, offset, load(workspace, offset) * load(scale, lane))
            prefetch_start = first_entry + n_entries + sweep * (n_entries >> 2)
            prefetch_words = words[prefetch_start : indptr[min(row + 2, stop)]]
            if width == 32:  # at a constant width, the sums stay in registers
                _distribute_words(32, row_words, terms, word_topic, workspace, prefetch_words)
            elif width == 64:
                _distribute_words(64, row_words, terms, word_topic, workspace, prefetch_words)
            else:
                _distribute_words(width, row_words, terms, word_topic, workspace, prefetch_words)
            # Topics with many tokens converge slowly and monotonically, so apply momentum.
            change, momentum = splat(0.0), splat(_MOMENTUM if sweep else 0.0)
            for lane in range(0, width, LANES):
                current, previous = load(tokens, lane), load(previous_tokens, lane)
                change = change + compute_maximum(current - previous, splat(0.0))
                step = momentum * (current - previous) * current / (current + splat(1.0))
                extrapolated = current + step
                store(previous_tokens, lane, current)
                store(tokens, lane, compute_maximum(extrapolated, current * splat(0.5)))
            has_converged = sum_lanes(change) <= tolerance * length
            discounts = 0.0
            log_tilted_mass, previous_tilted_mass = math.log(tilted_mass), tilted_mass
            for topic in range(k):
                topic_tokens: float = np.float64(
                    previous_tokens[topic] if has_converged else tokens[topic]
                )
                discount, marginal_discount = gamma * topic_tokens, gamma
                if topic_tokens > 1 and gamma > 0:
                    discount, marginal_discount = interpolate_discount(
                        table, topic_tokens, log_tilted_mass + log_mean[topic]
                    )
                weights[topic], slopes[topic] = topic_tokens - discount, 1 - marginal_discount
                discounts += discount
            if gamma > 0:
                tilted_mass = solve_tilted_mass(gamma, mass, discounts, length, tilted_mass)
            for topic in range(k):
                floors[topic] = tilted_mass * mean[topic]
                weights[topic] += floors[topic]
            if has_converged and abs(tilted_mass - previous_tilted_mass) <= tolerance * length:
                break
        normalizer = 0.0
        for topic in range(k):
            normalizer += weights[topic]
        for topic in range(k):
            result[row, topic] = weights[topic] / normalizer


@in_place_kernel
def _infer_single_topic(
    indptr: Array,
    words: Array,
    counts: Array,
    word_topic: Array,
    scale: Array,
    mean: Array,
    log_mean: Array,
    result: Array,
    start: int,
    stop: int,
) -> None:
    """Compute the exact posterior by Bayes' rule, for a prior with one topic per document."""
    for row in range(start, stop):
        log_posterior, max_log, normalizer = result[row], -math.inf, 0.0
        for topic in range(len(mean)):
            log_posterior[topic] = log_mean[topic]
            for entry in range(indptr[row], indptr[row + 1]):
                probability = word_topic[words[entry], topic] * scale[topic]
                log_posterior[topic] += counts[entry] * math.log(probability + _EPSILON)
            max_log = max(max_log, log_posterior[topic])
        for topic in range(len(mean)):
            log_posterior[topic] = math.exp(log_posterior[topic] - max_log)
            normalizer += log_posterior[topic]
        for topic in range(len(mean)):
            log_posterior[topic] /= normalizer


def compute_word_probabilities(
    word_topic: Array, proportions: Array, documents: Documents
) -> Array:
    """Return the probability of each of a document's words, laid out like its counts."""
    if len(proportions) != len(documents):
        raise ValueError(f"len(proportions)={len(proportions)} != len(documents)={len(documents)}")
    result = np.empty_like(documents.counts)
    mixtures = simd.pad_matrix(proportions, word_topic.shape[1])
    inputs = (documents.indptr, documents.words, word_topic, mixtures, result)
    map_ranges(functools.partial(_mix_topics, *inputs), documents.indptr)
    return result


@in_place_kernel
def _mix_topics(
    indptr: Array,
    words: Array,
    word_topic: Array,
    mixtures: Array,
    result: Array,
    start: int,
    stop: int,
) -> None:
    width = word_topic.shape[1]
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            lane_sums = splat(0.0)
            for lane in range(0, width, LANES):
                mixture = load(mixtures, row * width + lane)
                lane_sums = lane_sums + mixture * load(word_topic, words[entry] * width + lane)
            result[entry] = sum_lanes(lane_sums)
