"""Each corpus is learned at 10, 50 and 200 topics, where it has 20 training documents for each, by
the method above. The one-pass LDAs are gensim's `LdaModel` and `LdaMulticore`, and Vowpal Wabbit.
`MiniBatchNMF` joins them for perplexity and coherence. Each column names the strongest rival on
that measure, and a speed below 1 is a loss.
"""

from collections.abc import Sequence
from pathlib import Path

from benchmarks import corpora as datasets
from benchmarks import peers
from benchmarks.systems import NidStreamText, find_fastest, measure_system
from benchmarks.tables import format_cell, format_table
from nid_stream.evaluation.sweep import MIN_DOCUMENTS_PER_TOPIC


def run(
    corpora_directory: Path,
    max_documents: int | None = None,
    corpus_names: Sequence[str] = tuple(datasets.FILE_PATTERNS),
    topic_counts: Sequence[int] = (10, 50, 200),
) -> str:
    speed_rows, quality_rows = [], []
    for name in corpus_names:
        split = datasets.split_corpus(corpora_directory, name, max_documents)
        max_topics = len(split.training) // MIN_DOCUMENTS_PER_TOPIC
        for k in (k for k in topic_counts if k <= max_topics):
            nid_result, *peer_results = (
                measure_system(corpora_directory, name, k, system_class, max_documents)
                for system_class in (NidStreamText, peers.SklearnNmf, *peers.ONE_PASS_LDA_SYSTEMS)
            )
            fastest_lda = find_fastest(peer_results[1:])
            best_perplexity = min(peer_results, key=lambda result: result.scores.perplexity)
            best_coherence = max(peer_results, key=lambda result: result.scores.npmi)
            speedup = f"{format_cell(fastest_lda.seconds / nid_result.seconds)}×"
            fastest_cell = _format_peer_result(fastest_lda.seconds, fastest_lda.name)
            speed_rows.append((name, k, nid_result.seconds, fastest_cell, speedup))
            perplexity = (
                nid_result.scores.perplexity,
                _format_peer_result(best_perplexity.scores.perplexity, best_perplexity.name),
            )
            coherence = (
                nid_result.scores.npmi,
                _format_peer_result(best_coherence.scores.npmi, best_coherence.name),
            )
            quality_rows.append((name, k, *perplexity, *coherence))
    speed_table = format_table(("Corpus", "k", "Seconds", "Fastest LDA", "Speed"), speed_rows)
    quality_table = format_table(
        ("Corpus", "k", "Perplexity", "Best rival", "NPMI", "Best rival"), quality_rows
    )
    return f"{speed_table}\n{quality_table}"


def _format_peer_result(value: float, system_name: str) -> str:
    return f"{format_cell(value)} ({system_name.removeprefix('scikit-learn ')})"
