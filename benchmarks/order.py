"""Without forgetting, the order of the documents should not matter. The same raw texts are learned
shuffled and sorted by their label, with as many topics as labels. The figures are the NMI with
held-out labels, as means over five seeded splits.
"""

from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.systems import NidStreamText
from benchmarks.tables import format_table


def run(corpora_directory: Path, split_count: int = 5) -> str:
    rows = []
    for name in ("20 Newsgroups", "AG News"):
        scores = []
        for seed in range(split_count):
            split = datasets.split_corpus(corpora_directory, name, seed=seed)
            shuffled_corpus, k = split.training, len(set(split.training.labels))
            for corpus in (
                shuffled_corpus,
                shuffled_corpus.select_rows(np.argsort(shuffled_corpus.labels, kind="stable")),
            ):
                system = NidStreamText(k, seed, stories=False).fit_text(corpus)
                scores.append(split.scorer.compute_label_agreement(system.topic_word))
        shuffled_nmi, sorted_nmi = np.mean(scores[::2]), np.mean(scores[1::2])
        rows.append((name, k, shuffled_nmi, sorted_nmi, sorted_nmi / shuffled_nmi))
    return format_table(("Corpus", "k", "Shuffled", "Sorted by label", "Ratio"), rows)
