"""The first corpus has the size of the paper's: 102,660 words, 330 a document, k=50. It is sampled
in batches, outside the timing but inside the measured process. The other runs learn the AllSides
counts, each in a fresh process; the busy process is a Python loop. Saving and loading are timed
on synthetic corpora, at the usual size and at ten times its topics and words.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import time_call
from benchmarks.processes import run_isolated
from benchmarks.quality import time_learning
from benchmarks.systems import warm_up
from benchmarks.tables import (
    format_cell,
    format_measurement,
    format_measurement_table,
    format_table,
)
from nid_stream import Snapshot, TopicModel
from nid_stream.config.model import MAX_TOPICS
from nid_stream.priors import InverseGaussian, draw_corpus

_PRIOR = InverseGaussian(1, 1)
_BATCH_COUNT = 30


def run(corpora_directory: Path, document_count: int | None = None) -> str:
    synthetic_count = document_count or 300_000
    (tenth_seconds, total_seconds), peak_memory_gb = run_isolated(
        _time_synthetic_corpus, synthetic_count
    )
    times_label = f"{format_cell(total_seconds)} s against {format_cell(tenth_seconds)} s"
    measurements = [
        format_measurement(
            f"{synthetic_count:,} drawn documents: peak memory", peak_memory_gb, " GB"
        ),
        format_measurement(
            f"Time, against a tenth of them ({times_label})", total_seconds / tenth_seconds, "×"
        ),
    ]
    learning_rows = [
        ("k=50, all cores", *run_isolated(time_learning, corpora_directory, 50, document_count)),
        (
            "k=50, one core",
            *run_isolated(time_learning, corpora_directory, 50, document_count, core_count=1),
        ),
        (
            "k=50, two cores, one of them busy",
            *_measure_under_contention(corpora_directory, document_count),
        ),
        (
            f"k={MAX_TOPICS}, the most",
            *run_isolated(time_learning, corpora_directory, MAX_TOPICS, document_count),
        ),
    ]
    persistence_rows = [
        _time_save_and_load(20 * scale, 10_000 * scale, document_count or 12_000)
        for scale in (1, 10)
    ]
    header = "Model, Checkpoint (MB), Save (ms), Load (ms), Load a snapshot (ms)"
    return "\n".join(
        [
            format_measurement_table(measurements),
            format_table(("AllSides", "Seconds", "Peak memory (GB)"), learning_rows),
            format_table(header.split(", "), persistence_rows),
        ]
    )


def _time_synthetic_corpus(document_count: int) -> list[float]:
    """Return the seconds to the final topics for a tenth of the documents, and for all."""
    warm_up()
    ground_truth = draw_corpus(_PRIOR, 1, 50, 102_660)
    times = []
    for batch_count in (_BATCH_COUNT // 10, _BATCH_COUNT):
        model, seconds = TopicModel(50, max_words=len(ground_truth.words)), 0.0
        for batch_index in range(batch_count):
            batch_size = document_count // _BATCH_COUNT
            batch = draw_corpus(
                _PRIOR, batch_size, length=330, seed=batch_index, topic_word=ground_truth.topic_word
            )
            seconds += time_call(model.learn_counts, batch.counts, batch.words)[0]
        times.append(seconds + time_call(model.refresh)[0])
    return times


def _measure_under_contention(
    corpora_directory: Path, document_count: int | None
) -> tuple[float, float]:
    busy_loop_script = (
        "import os\nos.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[1:2])\nwhile True: 0"
    )
    with subprocess.Popen([sys.executable, "-c", busy_loop_script]) as busy_process:
        try:
            return run_isolated(time_learning, corpora_directory, 50, document_count, core_count=2)
        finally:
            busy_process.kill()


def _time_save_and_load(k: int, n_words: int, document_count: int) -> tuple[object, ...]:
    corpus = draw_corpus(_PRIOR, document_count, k, n_words, 330)
    model = TopicModel(k)
    model.learn_counts(corpus.counts, corpus.words)
    snapshot = model.refresh()
    with tempfile.TemporaryDirectory() as directory:
        checkpoint_path, snapshot_path = Path(directory, "model"), Path(directory, "snapshot")
        snapshot.save(snapshot_path)
        steps = (
            (model.save, checkpoint_path),
            (TopicModel.load, checkpoint_path),
            (Snapshot.load, snapshot_path),
        )
        times = [1000 * time_call(*step)[0] for step in steps]
        return f"k={k}, {n_words:,} words", checkpoint_path.stat().st_size / 1e6, *times
