"""AllSides from raw text, in time order, with k=50 and without stories. An id has drifted if a
snapshot keeps at most two of the top 10 words that the id had in its first snapshot after 5,000
documents. "Followed" counts the ids that ended and had a new topic as successor. Retirements are
counted for every 500 documents, however often the model is refreshed. The runs that refresh every
five documents do so from document 5,000 to document 10,000, and end there.

The second table is the perplexity of the next 500 documents, at a live run's default half-life.
Ours is the mean of four seeds. scikit-learn's online LDA has followed the same stream, and tomotopy
is retrained on the last 6,000 documents (200 sweeps). Both are given this package's words.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.corpora import Corpus
from benchmarks.peers import SklearnLda, Tomotopy
from benchmarks.systems import MAIN_CASE, warm_up
from benchmarks.tables import format_table
from nid_stream import Snapshot, TopicModel
from nid_stream.config.model import LIVE_HALF_LIFE
from nid_stream.evaluation import Scorer, aligned

CORPUS_NAME, TOPIC_COUNT = MAIN_CASE
EVALUATION_POINTS, STEP_DOCUMENTS, RETRAINING_DOCUMENTS = (12_000, 20_000, 28_000), 500, 6000
WARMUP_DOCUMENTS, LIVE_END_DOCUMENTS, SEED_COUNT = 5000, 10_000, 4


def run(
    corpora_directory: Path,
    live_end: int = LIVE_END_DOCUMENTS,
    evaluation_points: Sequence[int] = EVALUATION_POINTS,
) -> str:
    warm_up()
    corpus = datasets.load_corpus(corpora_directory, CORPUS_NAME)
    rows = [
        (half_life, refresh_every, *measure_stability(corpus, half_life, refresh_every, end))
        for refresh_every, end in ((STEP_DOCUMENTS, len(corpus)), (5, live_end))
        for half_life in (3000, "30d")
    ]
    header = (
        "Half-life, Documents a refresh, Ids, Drifted, Followed, Retired in 500 documents (%), "
        "CPU for a refresh (ms)"
    )
    stability_table = format_table(header.split(", "), rows)
    return f"{stability_table}\n{_compare_with_retraining(corpus, evaluation_points)}"


def measure_stability(
    corpus: Corpus, half_life: int | str, refresh_every: int, end: int
) -> tuple[float, ...]:
    """Return the measurements for one row of the stability table."""
    refresh_points = [
        *range(STEP_DOCUMENTS, WARMUP_DOCUMENTS, STEP_DOCUMENTS),
        *range(WARMUP_DOCUMENTS, end + 1, refresh_every),
    ]
    snapshots = _iter_snapshots(corpus, half_life, refresh_points)
    initial_words: dict[int, set[str]] = {}
    drifted_ids: set[int] = set()
    previous_ids: set[int] = set()
    retired_fraction_sum, followed_count, refresh_times = 0.0, 0, []
    for stop, cpu_seconds, snapshot in snapshots:
        if stop < WARMUP_DOCUMENTS:
            continue
        for topic in snapshot.topics:
            top_words = {word.word for word in topic.words[:10]}
            if len(initial_words.setdefault(topic.id, top_words) & top_words) <= 2:
                drifted_ids.add(topic.id)
        if previous_ids:
            retired_fraction_sum += len(previous_ids - set(snapshot.topic_ids)) / len(previous_ids)
            followed_count += sum(
                event.kind == "born" and event.other is not None for event in snapshot.events
            )
            refresh_times.append(cpu_seconds)
        previous_ids = set(snapshot.topic_ids)
    retirement_percent = (
        100 * retired_fraction_sum * STEP_DOCUMENTS / (refresh_points[-1] - WARMUP_DOCUMENTS)
    )
    return (
        len(initial_words),
        len(drifted_ids),
        followed_count,
        retirement_percent,
        1000 * float(np.mean(refresh_times)),
    )


def _iter_snapshots(
    corpus: Corpus, half_life: int | str, refresh_points: Sequence[int], seed: int = 0
) -> Iterator[tuple[int, float, Snapshot]]:
    """Refresh at each of `refresh_points`, and yield (point, CPU seconds, snapshot).

    The CPU seconds cover the learning since the previous point, and the refresh.
    """
    model = TopicModel(
        TOPIC_COUNT, half_life, seed=seed, refresh_every=STEP_DOCUMENTS, stories=False
    )
    for start, stop in itertools.pairwise([0, *refresh_points]):
        started = time.process_time()
        model.learn_records(corpus.records[start:stop])
        snapshot = model.refresh()
        yield stop, time.process_time() - started, snapshot


def _compare_with_retraining(corpus: Corpus, evaluation_points: Sequence[int]) -> str:
    refresh_points = range(STEP_DOCUMENTS, evaluation_points[-1] + 1, STEP_DOCUMENTS)
    topics_by_point = [
        (end, aligned(snapshot, corpus.words))
        for seed in range(SEED_COUNT)
        for end, _, snapshot in _iter_snapshots(corpus, LIVE_HALF_LIFE, refresh_points, seed)
        if end in evaluation_points
    ]
    rows, lda = [], SklearnLda(TOPIC_COUNT, total_samples=len(corpus))
    for start, end in itertools.pairwise((0, *evaluation_points)):
        (lda.learn if start else lda.fit)(corpus.counts[start:end])
        gibbs = Tomotopy(TOPIC_COUNT, sweeps=(200,)).fit(
            corpus.counts[end - RETRAINING_DOCUMENTS : end]
        )
        scorer = Scorer(corpus.counts[:end], corpus.counts[end : end + STEP_DOCUMENTS])
        mean_perplexity = np.mean(
            [scorer.compute_perplexity(topics) for point, topics in topics_by_point if point == end]
        )
        perplexities = [
            float(mean_perplexity),
            *map(scorer.compute_perplexity, (lda.get_topic_word(), gibbs.topic_word)),
        ]
        rows.append((end, *perplexities, 100 * (1 - perplexities[0] / perplexities[2])))
    header = "Documents, nid_stream, scikit-learn online LDA, tomotopy, Below tomotopy (%)"
    return format_table(header.split(", "), rows)
