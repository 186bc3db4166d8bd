"""Proposals from the running moments: the topic count, a full set of topics, or new candidates."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nid_stream.compute import dense, simd
from nid_stream.priors import Prior
from nid_stream.spectral.moments import Moments
from nid_stream.spectral.recovery import Components, recover_components
from nid_stream.topics import constants
from nid_stream.topics.em.refinement import rescale_matrix
from nid_stream.topics.statistics import StreamStatistics
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.window import Window


class Support(NamedTuple):
    """The topic count that the second moment supports, and whether an eigengap determines it."""

    topic_count: int
    has_eigengap: bool


def estimate_support(spectrum: np.ndarray, topic_limit: int, is_auto: bool) -> Support:
    """Estimate the topic count, up to `topic_limit`, from eigenvalues in descending order.

    An eigengap above a flat tail marks the true count. Text seldom has one; the result is then
    `topic_limit` or, if `is_auto`, the number of eigenvalues above twice the tail.
    """
    gap_ratios = spectrum[:-1] / spectrum[1:]
    for topic_count in np.argsort(-gap_ratios[1:topic_limit], kind="stable")[:3] + 2:
        gap_ratio, tail = gap_ratios[topic_count - 1], spectrum[topic_count : topic_count + 6]
        # Text can also have a few dominant directions, such as its languages.
        is_flat = len(tail) > 2 and tail[0] < 1.5 * tail[-1]
        if gap_ratio > 10 or (is_flat and gap_ratio > (3 if topic_count < 5 else 1.8)):
            return Support(int(topic_count), True)
    if is_auto and len(spectrum) > 3:
        noise_threshold = 2 * spectrum[len(spectrum) * 3 // 4]
        topic_limit = min(topic_limit, int(np.count_nonzero(spectrum > noise_threshold)))
    return Support(min(max(topic_limit, 1), len(spectrum)), False)


@dataclasses.dataclass(eq=False)
class Proposer:
    """Decomposes the running moments under `prior`, warm-started from `current_topics`."""

    statistics: StreamStatistics
    window: Window
    current_topics: TopicSet
    topic_limit: int
    is_auto: bool
    prior: Prior
    rng: np.random.Generator
    await_moments: Callable[[], None] = lambda: None

    @property
    def moments(self) -> Moments:
        """The running moments, once the thread that updates them has finished."""
        self.await_moments()
        return self.statistics.moments

    @functools.cached_property
    def support(self) -> Support:
        """The topic count that the moments support."""
        return estimate_support(self.moments.compute_spectrum(), self.topic_limit, self.is_auto)

    def propose_topics(self, smoothing: np.ndarray, blend: bool) -> TopicSet:
        """Return all components as topics, scaled to the stream's token count.

        With `blend`, words outside the moments get counts in every topic. If there are any
        components, they overwrite the buffers of `current_topics`.
        """
        components = self._recover_components(needs_all=True)
        token_counts = self.statistics.token_counts
        if not len(components.shares):
            return TopicSet.create_empty()
        distributions, words = components.word_topic, self.moments.words
        topic_masses = (components.shares * token_counts.sum()).astype(np.float32)
        outside_frequencies = np.zeros_like(smoothing)
        if blend:
            outside_frequencies = (token_counts / token_counts.sum()).astype(np.float32)
            frequencies, outside_frequencies[words] = outside_frequencies[words], 0
            distributions = 0.9 * distributions + 0.1 * frequencies[:, None]
        counts = rescale_matrix(
            simd.allocate_matrix(0, len(topic_masses)),
            topic_masses,
            outside_frequencies,
            topic_masses,
            self.current_topics.counts,
        )
        counts[words, : len(topic_masses)] = distributions * topic_masses
        counts = rescale_matrix(counts, np.ones(len(topic_masses)), smoothing, buffer=counts)
        mass = topic_masses * (
            dense.sum_columns(distributions) + outside_frequencies.sum(dtype=float)
        )
        return TopicSet.from_padded(
            counts, mass + smoothing.sum(dtype=float), self.current_topics.settled
        )

    def propose_candidates(self) -> Components:
        """Return the components that are least similar to any current topic.

        Their number is the excess of components over topics, plus up to `CANDIDATE_COUNT` whose
        similarity is below `MAX_CANDIDATE_SIMILARITY`.
        """
        # Above an eigengap even the weakest component is a true topic, which may be missing.
        needs_all = self.support.has_eigengap or self.support.topic_count > len(self.current_topics)
        components = self._recover_components(needs_all)
        moments = self.moments
        scale = moments.scale
        component_vectors = components.word_topic * scale
        topic_vectors = self.current_topics.get_probabilities(moments.words) * scale
        similarity = dense.compute_cosines(component_vectors, topic_vectors).max(axis=1)
        deficit = max(0, len(similarity) - len(self.current_topics))
        n_candidates = np.clip(
            np.count_nonzero(similarity < constants.MAX_CANDIDATE_SIMILARITY),
            deficit,
            deficit + constants.CANDIDATE_COUNT,
        )
        selected_columns = np.argsort(similarity, kind="stable")[:n_candidates]
        return Components(
            components.word_topic[:, selected_columns], components.shares[selected_columns]
        )

    def _recover_components(self, needs_all: bool) -> Components:
        """Decompose the moments into as many components as they support.

        The running third moment may have too few axes for that. Fewer are then returned, unless
        `needs_all` is set, in which case the third moment of the window is used.
        """
        moments, window, terms = self.moments, self.window, None
        n_components, n_axes = self.support.topic_count, len(moments.tensor)
        if n_axes < moments.factor.shape[1] and n_components > n_axes - constants.EXTRA_RANK:
            if needs_all:
                n_words = len(self.statistics.token_counts)
                terms = moments.compute_terms(window.documents, window.weights, n_words)
            else:
                n_components = n_axes - constants.EXTRA_RANK
        initial_topics = (
            self.current_topics.get_probabilities(moments.words)
            if len(self.current_topics)
            else None
        )
        return recover_components(
            moments, n_components, self.prior.weights, self.rng, initial_topics, terms
        )
