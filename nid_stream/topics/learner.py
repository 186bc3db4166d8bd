"""One refresh on arrays: count a block, plan, restart or select the topics, and refine them."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nid_stream.compute import dense, threads
from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import StateTree
from nid_stream.topics import constants
from nid_stream.topics.em.refinement import create_uniform_mixtures
from nid_stream.topics.em.sweeps import fold_in, run_sweeps
from nid_stream.topics.plan import (
    Estimator,
    RefreshAction,
    RefreshOptions,
    RefreshPlan,
    RefreshProgress,
    StreamStatus,
    plan_refresh,
)
from nid_stream.topics.prior.fit import PriorFit
from nid_stream.topics.selection.proposals import Proposer
from nid_stream.topics.selection.selection import replace_topics, select_topics
from nid_stream.topics.selection.subjects import (
    admit_pinned_topics,
    compute_moment_anchor,
    compute_window_anchor,
)
from nid_stream.topics.statistics import StreamStatistics
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.anchors import (
    Anchor,
    Anchors,
    PinConstraint,
    add_anchor_counts,
    compute_anchor_mass,
    get_pinned_mask,
    update_anchors,
)
from nid_stream.topics.tracking.identity import TopicChange, TopicIdTracker, find_drifted_columns
from nid_stream.topics.window import Window


class RefreshResult(NamedTuple):
    """The result of `Learner.learn`.

    Attributes
    ----------
    fitted_window : the old window and then the block, with their mixtures of the new topics
    retained_rows : the rows of `fitted_window` that form the new window
    changes : the topic ids that were retired or created
    """

    fitted_window: Window
    retained_rows: np.ndarray
    changes: list[TopicChange]


class Learner:
    """Learns topics, sorted by id, from blocks of counts. Words are vocabulary slots."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.rng = np.random.default_rng(estimator.seed)
        self.statistics = StreamStatistics(estimator.create_moments(0))
        self.window = Window.create_empty()
        self.topics = TopicSet.create_empty()
        self.identities = TopicIdTracker()
        self.anchors: Anchors = {}
        self.prior_fit = PriorFit(estimator.prior)
        self.progress = RefreshProgress()

    def learn(
        self,
        block: Documents,
        weights: np.ndarray,
        decay_factor: float,
        n_words: int,
        options: RefreshOptions,
    ) -> RefreshResult:
        """Decay the state by `decay_factor`, and learn `block`, which has no empty documents."""
        previous_topics, n_fitted = self.topics, len(self.window)
        self._count_block(block, weights, decay_factor, n_words)
        status = self._get_status(options)
        plan = plan_refresh(options, self.estimator.refine, status, self.progress)
        if plan.action is RefreshAction.FOLD_IN:
            self._fold_in(options, n_fitted)
            return RefreshResult(self.window, np.arange(len(self.window)), [])

        if plan.action is not RefreshAction.WAIT:
            self.update_anchors(options, only_pinned=plan.action is RefreshAction.RESTART)
        is_stationary = status.drift <= constants.DRIFT_THRESHOLD
        await_moments = self._start_moments_update(plan, options, is_stationary)
        if len(previous_topics):
            pending_decay = self.progress.decay_factor
            self.topics = self.topics.with_decay(pending_decay, self.compute_smoothing())
            anchor_mass = compute_anchor_mass(previous_topics, self.statistics.typical_length)
            add_anchor_counts(self.topics, self.anchors, (1 - pending_decay) * anchor_mass)
            self.prior_fit.score_families(
                self.topics, self.compute_shares(), self._get_unrefined_window().documents, self.rng
            )
        retained_rows = self._select_retained_rows(options)
        if plan.action is not RefreshAction.WAIT and len(self.window.documents.words):
            if plan.action is RefreshAction.RESTART:
                await_moments()
                n_fitted = 0 if self.restart_topics(options) else n_fitted
            elif plan.action is RefreshAction.SELECT:
                self._select_topics(options, plan.topic_limit, n_fitted, await_moments)
            if len(self.topics):
                self._add_subjects(plan.topic_limit, n_fitted)
                self._refine_topics(n_fitted, retained_rows)
        await_moments()
        changes = self.assign_ids(previous_topics, plan.is_warmup_restart)
        fitted_window, self.window = self.window, self.window.take(retained_rows)
        self.progress = dataclasses.replace(self.progress, unrefined_count=0, decay_factor=1.0)
        return RefreshResult(fitted_window, retained_rows, changes)

    def _count_block(
        self, block: Documents, weights: np.ndarray, decay_factor: float, n_words: int
    ) -> None:
        if not len(block):
            min_effective_count = constants.MIN_EFFECTIVE_DOCUMENTS
            decay_factor = max(
                decay_factor,
                min_effective_count / max(self.statistics.effective_count, min_effective_count),
            )
        block = self.statistics.count_block(block, weights, decay_factor, n_words)
        self.window = self.window.with_block(decay_factor, block, weights, len(self.topics))
        self.topics = dataclasses.replace(self.topics, usage=self.topics.usage * decay_factor)
        self.progress = self.progress.with_documents(len(block), decay_factor)

    def _get_status(self, options: RefreshOptions) -> StreamStatus:
        statistics, ids = self.statistics, set(self.topics.ids.tolist())
        subject_ids = [self.identities.subject_ids.get(name) for name in options.subjects]
        return StreamStatus(
            statistics.document_count,
            statistics.effective_count,
            len(self.window),
            len(ids),
            pinned_count=len(ids & {*options.named_ids, *subject_ids}),
            new_subject_count=sum(topic_id not in ids for topic_id in subject_ids),
            rank=statistics.moments.rank,
            drift=0.0 if options.has_half_life else statistics.compute_drift(),
        )

    def _fold_in(self, options: RefreshOptions, n_fitted: int) -> None:
        """Add the new documents to each topic, unless it is pinned or they would retire its id."""
        previous_topics, new_window = self.topics, self.window.slice_from(n_fitted)
        self.anchors = update_anchors(
            self.anchors, previous_topics, options.named_ids, only_pinned=False
        )
        frozen_columns = np.flatnonzero(get_pinned_mask(previous_topics, self.anchors))
        smoothing = self.compute_smoothing()
        self.topics = fold_in(previous_topics, new_window, smoothing, frozen_columns)
        self.identities.rank_words(self.topics)
        drifted_columns = find_drifted_columns(self.topics, self.identities.top_words, self.anchors)
        if drifted_columns:
            frozen_columns = np.append(frozen_columns, drifted_columns)
            self.topics = fold_in(previous_topics, new_window, smoothing, frozen_columns)
            self.identities.rank_words(self.topics)

    def _get_unrefined_window(self) -> Window:
        return self.window.slice_from(len(self.window) - self.progress.unrefined_count)

    def _start_moments_update(
        self, plan: RefreshPlan, options: RefreshOptions, is_stationary: bool
    ) -> Callable[[], None]:
        """Start updating the moments on another thread. Return a function that waits for it."""
        moments, new_window = self.statistics.moments, self._get_unrefined_window()
        if plan.recomputes_moments:
            moments.decay(0.0)
            new_window = self.window
        moments.rank = plan.topic_limit + constants.EXTRA_RANK
        moments.max_words = self.estimator.get_max_moment_words(
            options.has_half_life, self.statistics.document_count
        )
        max_axes = constants.MAX_MOMENT_AXES if self.estimator.refine else None
        n_words = len(self.statistics.token_counts)
        rng = np.random.default_rng(self.rng.integers(2**63))
        documents, weights = new_window.documents, new_window.weights.copy()
        arguments = documents, weights, n_words, rng, max_axes, is_stationary
        return threads.submit_task(moments.update, *arguments)

    def update_anchors(self, options: RefreshOptions, only_pinned: bool) -> None:
        """Update the anchors. A subject's anchor is recomputed from documents with its words."""
        seed_words = {
            self.identities.assign_subject_id(name, self.topics): words
            for name, words in options.subjects.items()
        }
        pinned_ids = {*options.named_ids, *seed_words}
        anchors = dict(update_anchors(self.anchors, self.topics, pinned_ids, only_pinned))
        for topic_id, words in seed_words.items():
            window_anchor = compute_window_anchor(words, self.window, self.statistics.token_counts)
            anchors[topic_id] = (
                window_anchor
                or anchors.get(topic_id)
                or compute_moment_anchor(words, self.statistics)
            )
        self.anchors = anchors

    def restart_topics(self, options: RefreshOptions) -> bool:
        """Replace the topics by the components of the moments. Return whether there were any.

        Named topics are retained. The topics of subjects are reinitialised from their anchors.
        """
        previous_topics, statistics, refine = self.topics, self.statistics, self.estimator.refine
        topic_limit = options.compute_topic_limit(statistics.effective_count)
        subject_ids = [self.identities.subject_ids[name] for name in options.subjects]
        is_subject = np.isin(previous_topics.ids, subject_ids)
        is_carried = get_pinned_mask(previous_topics, self.anchors) & ~is_subject
        carried_topics = (
            previous_topics.select_columns(np.flatnonzero(is_carried))
            if is_carried.any()
            else TopicSet.create_empty()
        )
        settled_counts = previous_topics.extract_settled(np.flatnonzero(~is_carried & refine))
        proposer = self._create_proposer(options, topic_limit)
        topics = proposer.propose_topics(self.compute_smoothing(), blend=refine)
        if not len(topics):
            return False
        retained_columns, pinned_topics = admit_pinned_topics(
            topics, carried_topics, self.anchors, statistics, self.compute_smoothing(), topic_limit
        )
        if pinned_topics:
            topics = topics.select_columns(retained_columns, pinned_topics, overwrite=True)
        self.topics = topics
        self.topics.redistribute_settled(settled_counts)
        self.window.mixtures = create_uniform_mixtures(self.window.documents, len(self.topics))
        statistics.mark_restart()
        self.progress = dataclasses.replace(
            self.progress, restarted_at=statistics.document_count, unselected_count=0
        )
        return True

    def _select_topics(
        self,
        options: RefreshOptions,
        topic_limit: int,
        n_fitted: int,
        await_moments: Callable[[], None],
    ) -> None:
        proposer = dataclasses.replace(
            self._create_proposer(options, topic_limit), await_moments=await_moments
        )
        is_pinned = get_pinned_mask(self.topics, self.anchors)
        self.topics = select_topics(
            proposer,
            n_fitted,
            self.compute_smoothing(),
            is_pinned,
            options.has_half_life,
            self.progress,
        )
        retired_count = len(np.setdiff1d(proposer.current_topics.ids, self.topics.ids))
        retired_fraction = retired_count / max(len(self.topics), constants.MIN_CHURN_TOPICS)
        churn = self.progress.churn + retired_fraction
        self.progress = dataclasses.replace(self.progress, unselected_count=0, churn=churn)

    def _create_proposer(self, options: RefreshOptions, topic_limit: int) -> Proposer:
        prior = self.prior_fit.prior
        return Proposer(
            self.statistics, self.window, self.topics, topic_limit, options.is_auto, prior, self.rng
        )

    def _add_subjects(self, topic_limit: int, n_fitted: int) -> None:
        retained_columns, new_topics = admit_pinned_topics(
            self.topics,
            TopicSet.create_empty(),
            self.anchors,
            self.statistics,
            self.compute_smoothing(),
            topic_limit,
        )
        if new_topics:
            self.topics = replace_topics(
                self.topics,
                retained_columns,
                new_topics,
                self.window,
                n_fitted,
                has_half_life=False,
            )

    def _select_retained_rows(self, options: RefreshOptions) -> np.ndarray:
        """Return the rows of the window that are retained for the next refresh."""
        is_small = len(self.window.documents.words) < constants.WARMUP_ENTRY_COUNT
        if self.statistics.document_count < constants.WARMUP_DOCUMENT_COUNT and is_small:
            return np.arange(len(self.window))
        max_documents = (
            constants.MAX_WINDOW_DOCUMENTS
            if options.has_half_life
            else constants.MAX_NO_DECAY_WINDOW_DOCUMENTS
        )
        return self.window.select_top_weighted(max_documents, constants.MAX_WINDOW_ENTRIES)

    def _refine_topics(self, n_fitted: int, retained_rows: np.ndarray) -> None:
        """Fit the documents from `n_fitted` on, run EM, and settle all but `retained_rows`."""
        topics, window, refine = self.topics, self.window, self.estimator.refine
        steps = constants.INITIAL_FIT_STEPS if refine else constants.UNREFINED_FIT_STEPS
        window.slice_from(n_fitted).fit_mixtures(topics.counts, topics.mass, steps)
        evicted_rows = np.delete(np.arange(len(window)), retained_rows)
        if refine:
            new_window = self._get_unrefined_window() if n_fitted else window
            new_fraction = len(new_window) / len(window)
            is_mostly_old = new_fraction <= 0.2
            n_sweeps = constants.REDUCED_SWEEP_COUNT if is_mostly_old else constants.SWEEP_COUNT
            order = np.concatenate([evicted_rows, retained_rows])
            ordered_window = window.take(order)
            run_sweeps(
                topics,
                ordered_window,
                self.statistics.token_counts,
                self.compute_smoothing(),
                n_sweeps=n_sweeps,
                new_fraction=new_fraction,
                n_settled=len(evicted_rows),
                c2=self.prior_fit.prior.diagonals[0],
                pin_constraint=PinConstraint(topics, self.anchors, new_window),
            )
            window.mixtures[order] = ordered_window.mixtures
        self.prior_fit.update(
            topics,
            self.compute_shares(),
            self._get_unrefined_window().documents,
            self.rng,
            self.progress.decay_factor,
            refined=refine,
        )
        topics.usage = topics.usage + window.compute_usage(len(topics), evicted_rows)

    def assign_ids(
        self, previous_topics: TopicSet, is_warmup_restart: bool = False
    ) -> list[TopicChange]:
        """Assign ids by matching against `previous_topics`, and sort the topics by id."""
        changes = self.identities.assign_ids(
            previous_topics, self.topics, self.anchors, is_warmup_restart
        )
        order = np.argsort(self.topics.ids)
        if np.any(np.diff(order) < 0):
            self.topics = self.topics.select_columns(order, overwrite=True)
            self.window.mixtures = dense.select_columns(self.window.mixtures, order, overwrite=True)
        return changes

    def compute_smoothing(self) -> np.ndarray:
        """Return each word's pseudo-count in every topic, shape (words,)."""
        return self.statistics.compute_smoothing(self.estimator.refine)

    def compute_shares(self) -> np.ndarray:
        """Return each topic's share of the decayed document count."""
        usage = self.topics.usage + self.window.compute_usage(len(self.topics)) + 1e-9
        return usage / usage.sum()

    def schedule_selection(self) -> None:
        """Make a selection due at the next refresh, regardless of its document count."""
        unselected_count = max(self.progress.unselected_count, constants.MAX_SELECTION_DOCUMENTS)
        self.progress = dataclasses.replace(self.progress, unselected_count=unselected_count)

    def renumber(self, mapping: np.ndarray, n_words: int) -> None:
        """Remap each slot to `mapping[slot]` in a vocabulary of `n_words`. -1 drops the slot."""
        self.statistics.renumber(mapping, n_words)
        self.topics = self.topics.renumber(mapping, n_words)
        self.identities.renumber(mapping, self.topics)
        self.anchors = {
            topic_id: anchor.renumber(mapping) for topic_id, anchor in self.anchors.items()
        }
        self.window.documents = self.window.documents.renumber(mapping)

    def get_state(self) -> StateTree:
        """Return the state that `restore_state` loads."""
        window = self.window
        return {
            "rng": self.rng.bit_generator.state,
            "statistics": self.statistics.get_state(),
            "window": [*window.documents.arrays, window.weights, window.mixtures],
            "topics": self.topics.get_state(),
            "identities": self.identities.get_state(),
            "anchors": [[topic_id, *anchor] for topic_id, anchor in self.anchors.items()],
            "prior_fit": self.prior_fit.get_state(),
            "progress": self.progress.get_state(),
        }

    def restore_state(self, tree: StateTree) -> None:
        """Load the result of `get_state`, including the state of the random generator."""
        self.rng.bit_generator.state = tree["rng"]
        self.statistics = StreamStatistics.from_state(tree["statistics"])
        *documents, weights, mixtures = tree["window"]
        self.window = Window(Documents(*documents), weights, mixtures)
        self.topics = TopicSet.from_state(tree["topics"])
        self.identities = TopicIdTracker.from_state(tree["identities"])
        self.anchors = {topic_id: Anchor(*fields) for topic_id, *fields in tree["anchors"]}
        self.prior_fit = PriorFit.from_state(tree["prior_fit"])
        self.progress = RefreshProgress.from_state(tree["progress"])
