"""These are the library's calls, on AllSides with k=50. Each way of learning takes the same 10,000
texts. River's own LDA pipeline takes the first 100, since it slows as its vocabulary fills. For
inference, each trained system gets half of each held-out document, already counted and in its own
input format, and its answer is scored on the other half. This package answers through
`transform_counts` and `transform_one`.
"""

import statistics
from pathlib import Path
from typing import Any

import numpy as np
from river import feature_extraction

from benchmarks import corpora as datasets
from benchmarks import peers
from benchmarks.peers import time_call
from benchmarks.systems import MAIN_CASE, NidStreamText, measure_system, warm_up
from benchmarks.tables import format_table
from nid_stream import STOP_WORDS, TopicModel

CORPUS_NAME, TOPIC_COUNT = MAIN_CASE
_MAX_SINGLE_QUERIES, _MAX_SINGLE_QUERY_SECONDS = 1000, 2


def run(corpora_directory: Path, max_documents: int | None = None) -> str:
    warm_up()
    records = datasets.load_corpus(corpora_directory, CORPUS_NAME).records
    document_count = min(max_documents or 10_000, 10_000)
    learning_table = _measure_learning(list(map(datasets.get_full_text, records[:document_count])))
    return f"{learning_table}\n{_measure_inference(corpora_directory, max_documents)}"


def _measure_learning(texts: list[str]) -> str:
    single_model = TopicModel(TOPIC_COUNT)
    batch_model = TopicModel(TOPIC_COUNT)
    pipeline_model = TopicModel(TOPIC_COUNT)
    pipeline = feature_extraction.BagOfWords(stop_words=STOP_WORDS) | pipeline_model
    river_lda = peers.create_river_pipeline(TOPIC_COUNT, len(texts))
    river_texts = texts[: len(texts) // 100]
    cases = {
        "`learn_many`": (texts, lambda: [batch_model.learn_many(texts), batch_model.refresh()]),
        "`learn_one`": (
            texts,
            lambda: [*map(single_model.learn_one, texts), single_model.refresh()],
        ),
        "River's `BagOfWords`, then `TopicModel`": (
            texts,
            lambda: [*map(pipeline.learn_one, texts), pipeline_model.refresh()],
        ),
        "River's `BagOfWords`, then its own `LDA`": (
            river_texts,
            lambda: [*map(river_lda.learn_one, river_texts)],
        ),
    }
    rows = [(case, len(inputs) / time_call(learn)[0]) for case, (inputs, learn) in cases.items()]
    return format_table(("Learning", "Texts a second"), rows)


def _measure_inference(corpora_directory: Path, max_documents: int | None) -> str:
    scorer = datasets.split_corpus(corpora_directory, CORPUS_NAME, max_documents).scorer
    counts, rows = scorer.observed.astype("float32"), []
    is_nonempty = counts.getnnz(axis=1) > 0  # some peers return no row for an empty document
    for system_class in (
        NidStreamText,
        *peers.ONE_PASS_LDA_SYSTEMS,
        peers.SklearnLda,
        peers.SklearnNmf,
        peers.Tomotopy,
    ):
        system = measure_system(
            corpora_directory, CORPUS_NAME, TOPIC_COUNT, system_class, max_documents
        ).system
        system.time_inference(counts[:2])  # warm-up: the first query may initialise state
        seconds, inferred_weights = system.time_inference(counts[is_nonempty])
        weights = np.ones((len(is_nonempty), inferred_weights.shape[1]))
        weights[is_nonempty] = inferred_weights
        single_query_microseconds = (
            1e6 * _measure_single_query_seconds(system, counts[is_nonempty])
            if system.supports_single_query
            else None
        )
        perplexity = scorer.score_proportions(system.topic_word, weights)
        bulk_microseconds = 1e6 * seconds / len(inferred_weights)
        rows.append((system.name, bulk_microseconds, single_query_microseconds, perplexity))
    header = ("Inference", "In bulk (µs a document)", "One at a time (µs)", "Perplexity")
    return format_table(header, rows)


def _measure_single_query_seconds(system: peers.System, counts: Any) -> float:
    return statistics.mean(
        system.time_single_queries(counts[:_MAX_SINGLE_QUERIES], _MAX_SINGLE_QUERY_SECONDS)
    )
