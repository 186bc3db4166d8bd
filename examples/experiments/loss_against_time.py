"""The slides' log loss against training time, beside Gibbs sampling (which needs tomotopy).

Usage: python loss_against_time.py SOURCE [TOPICS]
"""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tomotopy
from corpus_file import load_holdout
from matplotlib.figure import Figure

from nid_stream import TopicModel
from nid_stream.evaluation import Holdout, Scorer, aligned

Trace = Iterator[tuple[float, np.ndarray]]


def trace_moments(holdout: Holdout, k: int, **settings: Any) -> Trace:
    """Yield (seconds, topics) for one pass over 1/8, 1/4, 1/2 and all of the documents.

    Subsets with fewer than 20 documents per topic are skipped.
    """
    document_count = holdout.training.shape[0]
    for size in (
        document_count // divisor for divisor in (8, 4, 2, 1) if document_count // divisor >= 20 * k
    ):
        counts, started = holdout.training[:size], time.perf_counter()
        model = TopicModel(k, **settings)
        model.learn_counts(counts, holdout.words)
        snapshot = model.refresh()
        yield time.perf_counter() - started, aligned(snapshot, holdout.words)


def trace_gibbs(holdout: Holdout, k: int) -> Trace:
    """Yield (cumulative seconds, topics) after 5 to 200 sweeps over all the documents."""
    model, seconds = tomotopy.LDAModel(k=k), 0.0
    counts = holdout.training
    for row in itertools.starmap(slice, itertools.pairwise(counts.indptr)):
        tokens = counts.indices[row].repeat(counts.data[row].astype(int))
        model.add_doc(list(map(str, tokens.tolist())))
    for completed_sweeps, sweeps in itertools.pairwise((0, 5, 10, 20, 50, 100, 200)):
        started = time.perf_counter()
        model.train(sweeps - completed_sweeps)
        seconds += time.perf_counter() - started
        topics = np.zeros((k, len(holdout.words)))
        word_indices = [int(word) for word in model.used_vocabs]
        topics[:, word_indices] = [model.get_topic_word_dist(topic) for topic in range(k)]
        yield seconds, topics


def compare_methods(
    holdout: Holdout, k: int, output_directory: Path
) -> dict[str, tuple[float, float]]:
    """Plot each method's curve, and return its last (seconds, log loss)."""
    list(trace_moments(holdout, k))  # so that no timed run compiles or loads kernels
    traces = {
        "moments alone": trace_moments(holdout, k, refine=False),
        "moments, refined": trace_moments(holdout, k),
        "Gibbs sampling": trace_gibbs(holdout, k),
    }
    scorer, figure, final_points = Scorer(holdout.training, holdout.held_out), Figure((6, 3.4)), {}
    axes = figure.subplots()
    for name, trace in traces.items():
        points = [(seconds, np.log(scorer.compute_perplexity(topics))) for seconds, topics in trace]
        axes.semilogx(*zip(*points, strict=True), "o-", label=name)
        final_points[name] = points[-1]
    axes.set(xlabel="training time (s)", ylabel="held-out log loss")
    axes.legend()
    figure.savefig(output_directory / "loss-against-time.png", dpi=80, bbox_inches="tight")
    return final_points


if __name__ == "__main__":
    topic_count = int(sys.argv[2]) if len(sys.argv) > 2 else 50
    results = compare_methods(load_holdout(sys.argv[1]), topic_count, Path())
    for method, (seconds, loss) in results.items():
        print(f"{method}: log loss {loss:.3f} after {seconds:.1f} s")
