"""Label agreement is the NMI between each held-out document's largest topic and its section, with
as many topics as sections. This package learns the raw text, and tomotopy (200 sweeps) gets the
counts of its tokeniser. The corpora are small, so figures are means over ten seeded splits, with
their standard errors.
"""

from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.peers import Tomotopy
from benchmarks.systems import NidStreamText, fit_system
from benchmarks.tables import format_table


def run(corpora_directory: Path, split_count: int = 10) -> str:
    rows = []
    for name in ("10kGNAD", "AG News"):
        k, scores = len(set(datasets.load_corpus(corpora_directory, name).labels)), []
        for seed in range(split_count):
            split = datasets.split_corpus(corpora_directory, name, seed=seed)
            systems = (
                fit_system(system_class(k, seed), split.training)
                for system_class in (NidStreamText, Tomotopy)
            )
            scores.append(
                [split.scorer.compute_label_agreement(system.topic_word) for system in systems]
            )
        means = np.mean(scores, axis=0)
        standard_errors = np.std(scores, axis=0, ddof=1) / np.sqrt(split_count)
        cells = (
            f"{mean:.3f} ± {error:.3f}" for mean, error in zip(means, standard_errors, strict=True)
        )
        rows.append((name, k, *cells))
    return format_table(("Corpus", "k", "nid_stream", "tomotopy"), rows)
