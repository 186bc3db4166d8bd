"""The selection step of a refresh: candidates fill unused capacity or replace weaker topics."""

import dataclasses

import numpy as np

from nid_stream.topics import constants
from nid_stream.topics.plan import RefreshProgress
from nid_stream.topics.selection.candidates import CandidatePool
from nid_stream.topics.selection.held_out import HeldOutEvaluator
from nid_stream.topics.selection.proposals import Proposer
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.window import Window


@dataclasses.dataclass(frozen=True)
class SelectionCriteria:
    """The parameters of a selection, other than the held-out documents.

    Attributes
    ----------
    topic_limit : the maximum number of columns to retain
    shares : (topics,) each topic's share of the decayed counts
    gain_per_token : (topics,) its last measured log-likelihood gain, or 0
    hysteresis : the factor by which a candidate must beat a topic
    recency_weight : how far a topic's share is lowered towards its share of the held-out documents
    supported_count : the number of topics that the moments support
    is_auto : whether the topic count is chosen automatically
    is_pinned : (topics,) the topics that must be retained
    max_replaced : the maximum number of topics to remove, unless `topic_limit` requires more
    """

    topic_limit: int
    shares: np.ndarray
    gain_per_token: np.ndarray
    hysteresis: float
    recency_weight: float
    supported_count: int
    is_auto: bool
    is_pinned: np.ndarray
    max_replaced: int


class _ValueEstimates:
    """Each column's gain per token of the stream, and whether that estimate is up to date."""

    def __init__(self, held_out: HeldOutEvaluator, criteria: SelectionCriteria) -> None:
        self._held_out, self._criteria = held_out, criteria
        self._n_topics = k = len(criteria.shares)
        self._previous_gains = criteria.gain_per_token.copy()
        self.gain_per_token = np.pad(criteria.gain_per_token, (0, len(held_out) - k))
        unmeasured_columns = np.flatnonzero(criteria.gain_per_token == 0).tolist()
        held_out.compute_ablations(unmeasured_columns)
        losses = [held_out.compute_loss(column, is_new=False) for column in unmeasured_columns]
        tokens = np.where(criteria.gain_per_token > 0, criteria.shares * held_out.token_count, 0)
        gain = sum(loss.log_likelihood for loss in losses) + tokens @ criteria.gain_per_token
        token_count = sum(loss.token_count for loss in losses) + tokens.sum()
        self.typical_gain = max(gain / max(token_count, 1e-9), 1e-9)
        self._previous_gains[unmeasured_columns] = self.typical_gain
        for column, loss in zip(unmeasured_columns, losses, strict=True):
            smoothed_gain = self._smooth_gain(column, loss.log_likelihood, loss.token_count)
            self._previous_gains[column] = self.gain_per_token[column] = smoothed_gain
        # A topic starts from a low estimate, and is measured only if that would remove it.
        initial_values = (
            criteria.hysteresis
            * self._previous_gains
            * criteria.shares
            * (1 - criteria.recency_weight)
            / 2
        )
        self.values = np.pad(initial_values, (0, len(held_out) - k))
        self.shares = np.pad(criteria.shares, (0, len(held_out) - k))
        self.is_current = np.zeros(len(held_out), bool)

    def measure_columns(self, columns: np.ndarray) -> None:
        criteria, target_tokens = self._criteria, self._held_out.token_count + 1e-9
        error_margin = (
            constants.STRICT_STANDARD_ERROR_MARGIN
            if criteria.supported_count <= min(self._n_topics, criteria.topic_limit - 1)
            else constants.STANDARD_ERROR_MARGIN
        )
        self._held_out.compute_ablations(columns.tolist())
        for column in columns.tolist():
            is_new = column >= self._n_topics
            loss, error, tokens, document_count = self._held_out.compute_loss(column, is_new)
            if is_new:
                self.gain_per_token[column] = max(loss / max(tokens, 1), 1e-9)
                self.shares[column] = tokens / target_tokens
                has_enough_documents = document_count >= constants.MIN_CANDIDATE_DOCUMENTS
                lower_bound = (loss - error_margin * error) / target_tokens
                self.values[column] = lower_bound if has_enough_documents else -1.0
            else:
                self.gain_per_token[column] = self._smooth_gain(column, loss, tokens)
                share = criteria.shares[column]
                share += criteria.recency_weight * min(tokens / target_tokens - share, 0)
                self.shares[column] = share
                self.values[column] = criteria.hysteresis * self.gain_per_token[column] * share
        self.is_current[columns] = True

    def _smooth_gain(self, column: int, loss: float, tokens: float) -> float:
        """Return the gain per token, shrunk towards the previous gain if `tokens` is small."""
        mean_tokens = self._held_out.token_count / self._n_topics + 1e-9
        return max(
            (loss + mean_tokens * self._previous_gains[column]) / (tokens + mean_tokens), 1e-9
        )


def choose_columns(
    held_out: HeldOutEvaluator, criteria: SelectionCriteria
) -> tuple[np.ndarray, np.ndarray]:
    """Greedily remove the least valuable columns. Return a keep mask and the gains per token.

    A removal usually raises the other values, so only the lowest needs to be measured again.
    """
    k, estimates = len(criteria.shares), _ValueEstimates(held_out, criteria)
    keep_mask, is_new = np.ones(len(held_out), bool), np.arange(len(held_out)) >= k
    min_values = constants.MIN_RELATIVE_GAIN * is_new * estimates.typical_gain / k
    gain_thresholds = (
        constants.MIN_UNSUPPORTED_RELATIVE_GAIN
        * estimates.typical_gain
        * np.where(is_new, 1, criteria.hysteresis / 3)
    )
    max_retired = min(max(k - criteria.topic_limit, criteria.max_replaced), k - 1)
    while True:
        # With a fixed limit the threshold scales with the share; with "auto", at least 1 / k.
        threshold_shares = np.maximum(estimates.shares, criteria.is_auto / k)
        unsupported_thresholds = gain_thresholds * threshold_shares
        thresholds = np.maximum(
            min_values, unsupported_thresholds * (keep_mask.sum() > criteria.supported_count)
        )
        is_over_limit = keep_mask.sum() > criteria.topic_limit
        is_removable = keep_mask & ((estimates.values < thresholds) | is_over_limit)
        is_removable[:k] &= ~criteria.is_pinned & (np.count_nonzero(~keep_mask[:k]) < max_retired)
        value_order = np.argsort(estimates.values[is_removable], kind="stable")
        lowest_column = np.flatnonzero(is_removable)[value_order[:1]]
        # Never remove a topic or retain a candidate while a candidate's estimate is stale.
        stale_columns = np.flatnonzero(keep_mask & is_new & ~estimates.is_current)
        if not estimates.is_current[lowest_column].all():
            estimates.measure_columns(lowest_column)
        elif len(stale_columns) and not is_new[lowest_column].any():
            estimates.measure_columns(stale_columns)
        elif len(lowest_column):
            held_out.remove_topic(int(lowest_column[0]))
            keep_mask[lowest_column], estimates.is_current[:] = False, False
        else:
            if criteria.recency_weight:  # under a half-life, the stored gains must be up to date
                estimates.measure_columns(np.flatnonzero(keep_mask & ~estimates.is_current))
            return keep_mask, estimates.gain_per_token


def select_topics(
    proposer: Proposer,
    n_fitted: int,
    smoothing: np.ndarray,
    is_pinned: np.ndarray,
    has_half_life: bool,
    progress: RefreshProgress,
) -> TopicSet:
    """Return the retained topics and candidates, reusing the buffers of the current topics.

    The topics have learned the first `n_fitted` documents of the window, whose mixtures are updated
    to match the result.
    """
    topics, window, statistics = proposer.current_topics, proposer.window, proposer.statistics
    k, max_documents = len(topics), constants.MAX_SELECTION_DOCUMENTS
    sample_size = min(max(progress.unselected_count, max_documents // 2), max_documents)
    rows = window.select_top_weighted(sample_size, constants.MAX_SELECTION_ENTRIES)
    n_learned = int(np.searchsorted(rows, n_fitted))
    candidates = CandidatePool(window.take(rows), n_learned, topics, smoothing)
    candidates.add_poor_fit_components(
        constants.CANDIDATE_COUNT, proposer.prior.weights, proposer.rng
    )
    candidates.add_components(
        proposer.propose_candidates(), proposer.moments.words, statistics.token_counts.sum()
    )

    usage = topics.usage + window.slice_to(n_fitted).compute_usage(k) + 1e-9
    hysteresis = constants.HYSTERESIS * (1 + constants.CHURN_PENALTY * progress.churn)
    if not has_half_life:
        horizon_ratio = statistics.effective_count / constants.HORIZON_DOCUMENTS
        hysteresis = constants.NO_DECAY_HYSTERESIS * max(1.0, horizon_ratio)
    churn_half_lives = max(1, progress.unselected_count // constants.CHURN_HALF_LIFE)
    criteria = SelectionCriteria(
        topic_limit=proposer.topic_limit,
        # An inactive topic's mass includes its anchor, so its usage estimates its share better.
        shares=np.minimum(topics.mass / topics.mass.sum(), 2 * usage / usage.sum()),
        gain_per_token=topics.gain_per_token,
        hysteresis=hysteresis,
        recency_weight=constants.RECENCY_WEIGHT if has_half_life else 0.0,
        supported_count=proposer.support.topic_count,
        is_auto=proposer.is_auto,
        is_pinned=is_pinned,
        max_replaced=(1 + k // constants.MIN_CHURN_TOPICS) * churn_half_lives,
    )
    held_out = candidates.train(c2=proposer.prior.diagonals[0])
    keep_mask, gain_per_token = choose_columns(held_out, criteria)
    retained_columns = np.flatnonzero(keep_mask[:k])
    if len(retained_columns) < k or keep_mask[k:].any():
        new_topics = candidates.build_topics(k + np.flatnonzero(keep_mask[k:]))
        topics = replace_topics(
            topics, retained_columns, new_topics, window, n_fitted, has_half_life
        )
    topics.gain_per_token = gain_per_token[keep_mask]
    return topics


def replace_topics(
    topics: TopicSet,
    retained_columns: np.ndarray,
    new_topics: TopicSet,
    window: Window,
    n_fitted: int,
    has_half_life: bool,
) -> TopicSet:
    """Return `retained_columns` and then `new_topics`, overwriting `topics`. Refit `window`.

    Under a half-life, a removed topic's documents are down-weighted, or they would contaminate the
    nearest topic. Without one, its settled counts are redistributed among the others.
    """
    settled_counts = (
        None
        if has_half_life
        else topics.extract_settled(np.delete(np.arange(len(topics)), retained_columns))
    )
    topics = topics.select_columns(retained_columns, new_topics, overwrite=True)
    if settled_counts:
        topics.redistribute_settled(settled_counts)
    window.keep_topics(retained_columns, len(topics), n_fitted if has_half_life else 0)
    window.slice_to(n_fitted).fit_mixtures(topics.counts, topics.mass, 3)
    return topics
