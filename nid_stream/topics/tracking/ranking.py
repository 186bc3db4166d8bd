"""Each topic's most probable words, found in one pass over the counts."""

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import kernel
from nid_stream.compute.simd import LANES, compute_maximum, load, splat, sum_lanes


def rank_top_words(counts: np.ndarray, n_topics: int, n_top: int) -> np.ndarray:
    """Return each topic's most probable words in descending order, shape (topics, n_top)."""
    n_top = min(n_top, len(counts))
    top_slots = np.zeros((n_topics, n_top), np.int64)
    if top_slots.size:
        thresholds = simd.pad_matrix(np.full((1, n_topics), -1.0))
        _insert_top_words(counts, thresholds, np.full(top_slots.shape, -1, np.float32), top_slots)
    return top_slots


@kernel
def _insert_top_words(
    counts: np.ndarray, thresholds: np.ndarray, top_counts: np.ndarray, top_slots: np.ndarray
) -> None:
    """Insert each word into the sorted lists whose last count, in `thresholds`, it exceeds."""
    n_topics, n_top = top_slots.shape
    width = counts.shape[1]
    for word in range(len(counts)):
        for lane in range(0, width, LANES):
            excess = load(counts, word * width + lane) - load(thresholds, lane)
            if sum_lanes(compute_maximum(excess, splat(0.0))) <= 0:
                continue
            for topic in range(lane, min(lane + LANES, n_topics)):
                value, rank = counts[word, topic], n_top - 1
                if value > thresholds[0, topic]:
                    while rank and top_counts[topic, rank - 1] < value:
                        top_counts[topic, rank] = top_counts[topic, rank - 1]
                        top_slots[topic, rank] = top_slots[topic, rank - 1]
                        rank -= 1
                    top_counts[topic, rank], top_slots[topic, rank] = value, word
                    thresholds[0, topic] = top_counts[topic, n_top - 1]
