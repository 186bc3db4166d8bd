"""The number of topics. In the first table `n_topics` is "auto", and the texts are drawn from the
model: 30,000 of 80 words each, with Dirichlet(1) proportions and topics of unequal shares. In the
second, 10,000 AllSides articles are learned in time order with 20 topics, the limit is then raised
to 50, and the model is refreshed every 500 documents.
"""

from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.tables import format_cell, format_table
from nid_stream import TopicModel, priors
from nid_stream.config.model import LIVE_HALF_LIFE

_INITIAL_DOCUMENTS, _STEP_DOCUMENTS, _ADDITIONAL_DOCUMENTS = 10_000, 500, 3000


def run(corpora_directory: Path) -> str:
    auto_rows = [(k, _count_auto_topics(k)) for k in (10, 30, 60, 100)]
    increase_rows = [
        (half_life or "off", *_count_topics_after_increase(corpora_directory, half_life))
        for half_life in (None, LIVE_HALF_LIFE)
    ]
    step_labels = map(
        format_cell, range(2 * _STEP_DOCUMENTS, _ADDITIONAL_DOCUMENTS + 1, _STEP_DOCUMENTS)
    )
    header = ("Half-life", f"Topics after {_STEP_DOCUMENTS} documents", *step_labels)
    auto_table = format_table(("Topics drawn", "Topics found"), auto_rows)
    return f"{auto_table}\n{format_table(header, increase_rows)}"


def _count_auto_topics(k: int) -> int:
    mean = np.random.default_rng(k).dirichlet(np.full(k, 5.0))
    model = TopicModel("auto", stories=False)
    model.learn_many(
        priors.draw_corpus(priors.Dirichlet(1), 30_000, k, 5000, 80, mean=mean).texts()
    )
    return len(model.refresh().topics)


def _count_topics_after_increase(corpora_directory: Path, half_life: int | None) -> list[int]:
    records = datasets.read_corpus(corpora_directory, "AllSides")[0]
    model = TopicModel(20, half_life, stories=False)
    model.learn_records(records[:_INITIAL_DOCUMENTS])
    model.refresh()
    model.configure(n_topics=50)
    topic_counts = []
    for start in range(
        _INITIAL_DOCUMENTS, _INITIAL_DOCUMENTS + _ADDITIONAL_DOCUMENTS, _STEP_DOCUMENTS
    ):
        model.learn_records(records[start : start + _STEP_DOCUMENTS])
        topic_counts.append(len(model.refresh().topics))
    return topic_counts
