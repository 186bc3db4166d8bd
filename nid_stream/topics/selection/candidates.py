"""Joint training of candidates and current topics, for an unbiased comparison.

The counts of recent documents are first subtracted from the topics. Topics and candidates are then
fitted jointly on half of those documents, and the other half is held out for evaluation.
"""

import numpy as np

from nid_stream.compute import dense, simd
from nid_stream.compute.sparse import invert_indices
from nid_stream.spectral.moments import Moments, scatter_rows
from nid_stream.spectral.recovery import Components, recover_components
from nid_stream.topics import constants
from nid_stream.topics.em.refinement import (
    Refinement,
    compute_expected_counts,
    compute_log_likelihoods,
    create_uniform_mixtures,
    fit_mixtures,
    rescale_matrix,
)
from nid_stream.topics.selection.held_out import HeldOutEvaluator
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.window import Window


class CandidatePool:
    """The topics and candidates, over the words of the `recent` documents only.

    The topics have already learned the first `n_learned` of those documents.
    """

    def __init__(
        self, recent: Window, n_learned: int, topics: TopicSet, smoothing: np.ndarray
    ) -> None:
        self._full_smoothing, self._n_topics = smoothing, len(topics)
        self._words = np.flatnonzero(recent.documents.count_document_frequencies(len(smoothing)))
        self._row_mapping = invert_indices(self._words, len(smoothing))
        self._smoothing = smoothing[self._words]
        documents = recent.documents.renumber(self._row_mapping)
        self._counts = counts = simd.allocate_matrix(len(self._words), len(topics))
        topics.counts.take(self._words, axis=0, out=counts, mode="clip")
        unpadded_counts = counts[:, : len(topics)]
        self._outside_mass = np.maximum(topics.mass - dense.sum_columns(unpadded_counts), 0)
        if n_learned:
            counts -= compute_expected_counts(
                documents.slice_rows(0, n_learned),
                recent.weights[:n_learned],
                recent.mixtures[:n_learned],
                counts,
                topics.mass,
            )
            np.maximum(unpadded_counts, self._smoothing[:, None], out=unpadded_counts)
        self._mass = dense.sum_columns(unpadded_counts) + self._outside_mass
        training_rows, held_out_rows = np.arange(0, len(recent), 2), np.arange(1, len(recent), 2)
        self._training = documents.take(training_rows)
        self._training_weights = recent.weights[training_rows]
        self._held_out = documents.take(held_out_rows)
        self._held_out_weights = recent.weights[held_out_rows]
        training_counts = self._training.sum_by_word(len(self._words), np.ones(len(training_rows)))
        word_counts = training_counts[0] + self._smoothing
        self._frequencies = (word_counts / word_counts.sum()).astype(np.float32)
        training_tokens = self._training.sum_rows() @ self._training_weights
        self._initial_tokens = constants.CANDIDATE_RECENT_TOKEN_FRACTION * training_tokens
        self._candidates: list[np.ndarray] = []

    def add_components(self, components: Components, words: np.ndarray, token_count: float) -> None:
        """Add candidates over the slots `words`, from moments that cover `token_count` tokens."""
        self._append_candidates(
            components,
            self._row_mapping[words],
            constants.CANDIDATE_TOTAL_TOKEN_FRACTION * token_count + self._initial_tokens,
        )

    def add_poor_fit_components(
        self, n_candidates: int, prior_weights: tuple[float, float, float], rng: np.random.Generator
    ) -> None:
        """Add candidates from the moments of the documents that the topics explain worst."""
        documents, scale = self._training, 1 / self._mass
        mixtures = create_uniform_mixtures(documents, len(scale))
        fit_mixtures(documents, mixtures, self._counts, scale, 5)
        # The baseline is the unigram model of the same documents, which includes any new story.
        baseline = documents.sum_rows(
            np.log(self._frequencies).take(documents.words) * documents.counts
        )
        gain = compute_log_likelihoods(documents, mixtures, self._counts, scale) - baseline
        order = np.argsort(gain / (documents.sum_rows() + 10), kind="stable")
        worst_rows = np.sort(order[: max(int(constants.POOR_FIT_FRACTION * len(order)), 30)])
        moments = Moments(2 * n_candidates, 4000, damping=True, min_word_count=1.5)
        moments.update(
            documents.take(worst_rows), self._training_weights[worst_rows], len(self._words), rng
        )
        components = recover_components(moments, n_candidates, prior_weights, rng)
        self._append_candidates(
            components, moments.words, self._initial_tokens * len(worst_rows) / len(order)
        )

    def _append_candidates(
        self, components: Components, destinations: np.ndarray, token_count: float
    ) -> None:
        distributions = 0.9 * scatter_rows(components.word_topic, destinations, len(self._words))
        distributions += 0.1 * self._frequencies[:, None]
        self._candidates.append(
            distributions * (components.shares * token_count).astype(np.float32)
        )

    def train(self, c2: float) -> HeldOutEvaluator:
        """Fit the topics and candidates jointly, and return their held-out evaluator."""
        k = self._n_topics
        candidates = np.hstack(self._candidates)
        n_columns = k + candidates.shape[1]
        base = rescale_matrix(self._counts, np.ones(k), -self._smoothing, buffer=self._counts)
        base = dense.select_columns(base, np.arange(k), n_columns, overwrite=True)
        base[:, k:n_columns] = candidates
        self._counts = rescale_matrix(base, np.ones(n_columns), self._smoothing)
        outside_smoothing = max(self._full_smoothing.sum() - self._smoothing.sum(), 0)
        outside_mass = np.full(n_columns, outside_smoothing, float)
        outside_mass[:k] = self._outside_mass
        refinement = Refinement(
            self._training,
            self._training_weights,
            create_uniform_mixtures(self._training, n_columns),
            self._counts,
            dense.sum_columns(self._counts)[:n_columns] + outside_mass,
            base,
            self._smoothing,
            outside_mass,
        )
        refinement.run_sweeps(1, steps=4)
        refinement.run_sweeps(constants.CANDIDATE_SWEEPS - 1, steps=2)
        # This Dirichlet has the prior's c2, with its mass doubled to compensate for using modes.
        pseudo_tokens = float(np.clip(2 * (1 - c2) / max(c2, 1e-3), 0.5, 20))
        return HeldOutEvaluator(
            self._held_out, self._held_out_weights, self._counts, 1 / refinement.mass, pseudo_tokens
        )

    def build_topics(self, columns: np.ndarray) -> TopicSet:
        """Return the candidates in `columns` as topics over the whole vocabulary."""
        counts = np.repeat(self._full_smoothing[:, None], len(columns), axis=1)
        counts[self._words] = self._counts[:, columns]
        return TopicSet.create(counts)
