"""The history round: measure each final topic's share over the whole input."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from nid_stream.backfill import spool
from nid_stream.backfill.refinement import create_fitted_window
from nid_stream.backfill.survey import ensure_spool
from nid_stream.backfill.tasks import Task, TaskContext
from nid_stream.text import Lexicon
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.trends import BUCKET_DOCUMENTS, MAX_BUCKETS, Trends

_DOCUMENTS_PER_POINT = 4 * BUCKET_DOCUMENTS
_SERIES_FIELDS = ("ends", "times", "sizes", "shares")


class HistoryRequest(NamedTuple):
    """The final (words, topics) `counts`, and the learned documents by shard index."""

    lexicon: Lexicon
    counts: np.ndarray
    learned_counts: Mapping[int, int]


def compute_shard_history(task: Task, context: TaskContext, request: HistoryRequest) -> Trends:
    """Return a shard's trends from a random sample, numbering documents from its start."""
    topics = TopicSet.create(request.counts)
    learned_count = request.learned_counts[task.shard_index]
    point_count = max(1, MAX_BUCKETS * learned_count / sum(request.learned_counts.values()))
    sampling_probability = point_count * _DOCUMENTS_PER_POINT / learned_count
    rng = np.random.default_rng([task.job.settings.seed, task.shard_index])

    def select_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(rng.random(len(weights)) < sampling_probability)
        return rows, weights[rows]

    document_numbers, times, mixtures = [], [], []
    for block_sample in spool.iter_block_samples(
        ensure_spool(task, context), request.lexicon, 1.0, select_rows, with_metadata=True
    ):
        document_numbers.append(np.minimum(block_sample.rows + 1, learned_count))
        times.append([metadata.time for metadata in block_sample.metadata])
        mixtures.append(
            create_fitted_window(block_sample.documents, block_sample.weights, topics).mixtures
        )
    trends = Trends(shares=np.zeros((0, len(topics))))
    if document_numbers:
        series = [np.concatenate(chunks) for chunks in (document_numbers, times, mixtures)]
        for rows in np.array_split(np.arange(len(series[0])), math.ceil(point_count / 2)):
            if len(rows):
                ends, row_times, row_mixtures = (values[rows] for values in series)
                trends.extend(ends, row_times, row_mixtures, np.arange(len(topics)))
        trends.ends[-1] = learned_count
        trends.sizes = np.diff(trends.ends, prepend=0)
    return trends


def concatenate_histories(histories: Iterable[tuple[Trends, int]], n_topics: int) -> Trends:
    """Concatenate the `(trends, learned_count)` pairs of consecutive shards."""
    combined, document_offset = Trends(shares=np.zeros((0, n_topics))), 0
    for shard_trends, learned_count in histories:
        shard_trends.ends = shard_trends.ends + document_offset
        for field_name in _SERIES_FIELDS:
            series = [getattr(combined, field_name), getattr(shard_trends, field_name)]
            setattr(combined, field_name, np.concatenate(series))
        combined.compact()
        document_offset += learned_count
    combined.checked_until = np.full(n_topics, float(document_offset))
    combined.is_surging = np.zeros(n_topics, bool)
    return combined
