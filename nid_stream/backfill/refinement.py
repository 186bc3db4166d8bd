"""Initialise the topics from the merged statistics, and refine them by distributed EM.

In each round, workers run `refine_shard` and the coordinator runs `merge_refinement_results`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nid_stream.backfill import spool
from nid_stream.backfill.sampling import WindowSample
from nid_stream.backfill.survey import ensure_spool
from nid_stream.backfill.tasks import Task, TaskContext
from nid_stream.compute import simd
from nid_stream.compute.sparse import Documents
from nid_stream.text import Lexicon
from nid_stream.topics import constants
from nid_stream.topics.constants import MIN_DOCUMENT_WEIGHT, REDUCED_SWEEP_COUNT
from nid_stream.topics.em.refinement import compute_expected_counts, rescale_matrix
from nid_stream.topics.em.sweeps import run_sweeps
from nid_stream.topics.learner import Learner
from nid_stream.topics.plan import RefreshOptions
from nid_stream.topics.statistics import cap_outliers
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.anchors import add_anchor_counts
from nid_stream.topics.window import Window

_INITIAL_FIT_STEPS = 6
_PRIOR_FIT_ITERATIONS = 3
"""Alternations between decomposing the moments and fitting the prior, if `refine` is off."""
_SMOOTHING_TOKENS = 0.1
"""Tokens carried over per word, so that one absent from a round's sample keeps its topics."""


class RefinementRequest(NamedTuple):
    """The current topics and the parameters of one refinement round.

    Attributes
    ----------
    counts : (words, topics) token counts of the whole input, excluding `floors`
    effective_count : the decayed number of documents
    c2 : the prior's second-moment coefficient, passed to `run_sweeps`
    fraction : the fraction of the input that the round samples
    """

    lexicon: Lexicon
    counts: np.ndarray
    floors: np.ndarray
    typical_length: float
    effective_count: float
    c2: float
    fraction: float
    round_number: int


class RefinementResult(NamedTuple):
    """A shard's (words, topics) token `counts` for the slots `words`, and its topic usage."""

    words: np.ndarray
    counts: np.ndarray
    usage: np.ndarray


def create_fitted_window(documents: Documents, weights: np.ndarray, topics: TopicSet) -> Window:
    """Return a window of `documents` with their mixtures fitted to `topics`."""
    window = Window.create_unfitted(documents, weights, len(topics))
    window.fit_mixtures(topics.counts, topics.mass, _INITIAL_FIT_STEPS)
    return window


def refine_shard(task: Task, context: TaskContext, request: RefinementRequest) -> RefinementResult:
    """Run online EM over a shard, starting from the shared counts.

    Each block's expected counts replace its fraction of the shared counts, word by word. Later
    blocks thus benefit from earlier ones, and a word unique to this shard is determined here alone.
    """
    topic_count, floors = request.counts.shape[1], request.floors
    initial_counts = simd.pad_matrix(request.counts * np.float32(request.fraction))
    tokens = initial_counts.sum(axis=1, dtype=float)
    counts = rescale_matrix(initial_counts, np.ones(topic_count), floors)
    topics = TopicSet.create(counts[:, :topic_count])
    topics.settled[:] = initial_counts
    replaced_fraction, usage = np.zeros(len(tokens), np.float32), np.zeros(topic_count)
    for documents, weights in _iter_sampled_blocks(task, context, request):
        window = create_fitted_window(documents, weights, topics)
        block_tokens = documents.sum_by_word(len(tokens), weights)[0]
        words = np.flatnonzero(block_tokens)
        block_fraction = np.minimum(
            block_tokens[words] / tokens[words].clip(1e-20), 1 - replaced_fraction[words]
        )
        block_fraction = block_fraction.astype(np.float32)
        replaced_counts = initial_counts[words] * block_fraction[:, None]
        topics.settled[words] = (topics.settled[words] - replaced_counts).clip(0)
        replaced_fraction[words] += block_fraction
        run_sweeps(
            topics,
            window,
            tokens,
            floors,
            n_sweeps=REDUCED_SWEEP_COUNT,
            new_fraction=1.0,
            n_settled=len(window),
            c2=request.c2,
        )
        usage += window.compute_usage(topic_count)
    words = np.flatnonzero(replaced_fraction)
    unreplaced_counts = initial_counts[words, :topic_count] * (1 - replaced_fraction[words, None])
    shard_counts = topics.settled[words, :topic_count] - unreplaced_counts
    return RefinementResult(words, shard_counts.clip(0), usage)


def _iter_sampled_blocks(
    task: Task, context: TaskContext, request: RefinementRequest
) -> Iterator[tuple[Documents, np.ndarray]]:
    """Yield the round's sample of a shard, with probability proportional to weight."""
    job, fraction = task.job, request.fraction
    rng = np.random.default_rng([job.settings.seed, request.round_number, task.shard_index])

    def select_rows(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = np.ones(len(weights)) if fraction == 1 else weights * fraction
        rows = np.flatnonzero(
            (weights >= MIN_DOCUMENT_WEIGHT) & (rng.random(len(weights)) < probabilities)
        )
        return rows, weights[rows] * fraction / probabilities[rows]

    def concatenate_samples(samples: list[spool.BlockSample]) -> tuple[Documents, np.ndarray]:
        documents = Documents.concatenate([sample.documents for sample in samples])
        weights = np.concatenate([sample.weights for sample in samples])
        capped_documents = cap_outliers(
            documents,
            request.typical_length,
            request.effective_count,
            job.refresh_options.has_half_life,
        )
        return capped_documents, weights

    samples: list[spool.BlockSample] = []
    for block_sample in spool.iter_block_samples(
        ensure_spool(task, context), request.lexicon, task.weight, select_rows
    ):
        samples.append(block_sample)
        document_count = sum(len(sample.documents) for sample in samples)
        entry_count = sum(len(sample.documents.words) for sample in samples)
        if (
            2 * document_count > job.block_limits.max_documents
            or 2 * entry_count > job.block_limits.max_entries
        ):
            yield concatenate_samples(samples)
            samples = []
    if samples:
        yield concatenate_samples(samples)


def initialize_topics(learner: Learner, sample: WindowSample, options: RefreshOptions) -> None:
    """Use `sample` as the window, and decompose the moments under a prior fitted to it."""
    statistics = learner.statistics
    documents = statistics.cap_documents(sample.documents, options.has_half_life)
    learner.window = Window.create_unfitted(documents, sample.weights, 0)
    if statistics.document_count < constants.MIN_DOCUMENTS or not len(documents):
        return
    for _ in range(1 if learner.estimator.refine else _PRIOR_FIT_ITERATIONS):
        learner.update_anchors(options, only_pinned=True)
        if learner.restart_topics(options):
            # Subjects have the lowest ids, and later rounds require columns in id order.
            order = np.argsort(learner.topics.ids < 0, kind="stable")
            learner.topics = topics = learner.topics.select_columns(order)
            topics.usage = statistics.effective_count * topics.mass / topics.mass.sum()
            _fit_prior(learner, refined=False)


def build_refinement_request(
    learner: Learner, lexicon: Lexicon, fraction: float, round_number: int
) -> RefinementRequest:
    """Return the workers' input for one refinement round."""
    statistics, c2 = learner.statistics, learner.prior_fit.prior.diagonals[0]
    return RefinementRequest(
        lexicon,
        _subtract_floors(learner),
        learner.compute_smoothing(),
        statistics.typical_length,
        statistics.effective_count,
        c2,
        fraction,
        round_number,
    )


def merge_refinement_results(
    learner: Learner, results: Iterable[RefinementResult], fraction: float
) -> None:
    """Replace the learner's topics with the sum of a round's `results`."""
    tokens = learner.statistics.token_counts
    counts = _scale_rows(_subtract_floors(learner), _SMOOTHING_TOKENS * tokens.clip(0, 1))
    usage = 0.0
    for result in results:
        counts[result.words] += result.counts
        usage = usage + result.usage
    topics = TopicSet.create(_scale_rows(counts, tokens) + learner.compute_smoothing()[:, None])
    topics.ids, topics.usage = learner.topics.ids, np.asarray(usage) / fraction
    add_anchor_counts(topics, learner.anchors, token_count=0.0)
    learner.topics = topics
    _fit_prior(learner, refined=True)


def settle_counts(learner: Learner) -> None:
    """Mark all counts outside the window as settled, as the end of a refresh does."""
    topics, topic_count = learner.topics, len(learner.topics)
    window = create_fitted_window(learner.window.documents, learner.window.weights, topics)
    learner.window = window
    window_counts = compute_expected_counts(
        window.documents, window.weights, window.mixtures, topics.counts, topics.mass
    )[:, :topic_count]
    settled_tokens = (learner.statistics.token_counts - window_counts.sum(axis=1)).clip(0)
    topics.settled = simd.pad_matrix(
        _scale_rows((_subtract_floors(learner) - window_counts).clip(0), settled_tokens)
    )
    topics.usage = (topics.usage - window.compute_usage(topic_count)).clip(0)


def _subtract_floors(learner: Learner) -> np.ndarray:
    """Return the topics' counts without their floors."""
    counts = learner.topics.counts[:, : len(learner.topics)] - learner.compute_smoothing()[:, None]
    return counts.clip(0)


def _fit_prior(learner: Learner, refined: bool) -> None:
    topics = learner.topics
    arguments = (topics, topics.usage / topics.usage.sum(), learner.window.documents, learner.rng)
    if refined:
        learner.prior_fit.score_families(*arguments)
    # Every round uses the same documents, so discard the earlier evidence.
    learner.prior_fit.update(*arguments, decay_factor=0.0, refined=refined)


def _scale_rows(counts: np.ndarray, row_sums: np.ndarray) -> np.ndarray:
    """Scale each row of `counts` to its entry in `row_sums`. Zero rows stay zero."""
    return counts * (row_sums / counts.sum(axis=1).clip(1e-20)).astype(np.float32)[:, None]
