"""Synthetic texts of 30 words, each with three more that were never seen before, go through
`learn_many` with default settings and a live run's half-life. Memory is the peak of a fresh
process.
"""

from pathlib import Path

import numpy as np

from benchmarks.processes import get_peak_memory_gb, run_isolated
from benchmarks.tables import format_cell, format_measurement, format_measurement_table
from nid_stream import TopicModel, priors
from nid_stream.config.model import LIVE_HALF_LIFE

_BATCH_SIZE = 10_000


def run(corpora_directory: Path, document_count: int = 3_000_000) -> str:
    early_peak_gb, final_peak_gb = run_isolated(_learn_synthetic_texts, document_count)
    early_label = f"{document_count // 10:,} documents ({format_cell(early_peak_gb)} GB)"
    case = f"Growth from {early_label} to {document_count:,}"
    return format_measurement_table(
        [format_measurement(case, 100 * (final_peak_gb / early_peak_gb - 1), "%")]
    )


def _learn_synthetic_texts(document_count: int) -> float:
    """Learn `document_count` texts, and return the peak memory in GB after the first tenth."""
    prior, rng = priors.Dirichlet(1), np.random.default_rng(0)
    topics = priors.draw_corpus(prior, 1, 20, 5000).topic_word
    model, early_peak_gb = TopicModel(half_life=LIVE_HALF_LIFE), 0.0
    for learned_count in range(_BATCH_SIZE, document_count + 1, _BATCH_SIZE):
        texts = priors.draw_corpus(
            prior, _BATCH_SIZE, length=30, seed=learned_count, topic_word=topics
        ).texts()
        letters = rng.integers(ord("a"), ord("z") + 1, (_BATCH_SIZE, 33), np.uint8)
        letters[:, ::11] = ord(" ")
        model.learn_many(
            [text + suffix.tobytes().decode() for text, suffix in zip(texts, letters, strict=True)]
        )
        if learned_count <= document_count // 10:
            early_peak_gb = get_peak_memory_gb()
    return early_peak_gb
