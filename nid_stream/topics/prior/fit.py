"""Learn the prior from the stream: its weights from moments, and its family by likelihood."""

import functools

import numpy as np

from nid_stream import priors
from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import StateTree
from nid_stream.priors import Prior
from nid_stream.topics.prior.evidence import (
    TUPLE_SIZE,
    compute_prior_log_likelihoods,
    estimate_proportion_moments,
    sharpen_topics,
)
from nid_stream.topics.topic_set import TopicSet

FAMILIES = ("dirichlet", "stable", "inverse-gaussian", "generalized-gamma")
"""The candidate families of "auto", simplest first."""

_INITIAL_C2 = 0.5  # that of Dirichlet(1), used until there is evidence
_MAX_SAMPLE_ENTRIES, _MAX_SHARPENING_ENTRIES = 200_000, 500_000
_MAX_SAMPLE_DOCUMENTS = 4000
_MAX_SAMPLE_TUPLES, _MAX_TUPLES_PER_DOCUMENT = 6000, 10
_MIN_SHARE = 1e-5
_RECENCY_EXPONENT = 3  # evidence is weighted by the document count at its time, to this power
# Standard errors by which a family must beat the simpler ones, to be selected and retained.
_SWITCH_Z_SCORE, _RETAIN_Z_SCORE = 3.0, 1.0
_DECISIVE_Z_SCORE = 6.0  # scoring pauses while the selected family leads by this much


class PriorFit:
    """The current prior. `choice` is "auto", a family to fit within, or a fixed prior."""

    def __init__(self, choice: str | Prior) -> None:
        self._choice = choice
        self._document_count = 0
        self._sums = np.zeros((2, 2))  # least squares for c2 and c3: numerators, denominators
        self._evidence = np.zeros(len(FAMILIES))
        self._scatter = np.zeros((len(FAMILIES), len(FAMILIES)))
        self._family_index = 0  # into FAMILIES
        self.prior = self._fit_prior()

    @property
    def needs_scores(self) -> bool:
        """Whether the family is uncertain. Evidence decays, so every choice gets retested."""
        if self._choice != "auto":
            return False
        *simple_scores, general_score = (
            self._compute_z_score(self._family_index, other_index)
            for other_index in range(len(FAMILIES))
        )
        is_decisive = all(
            z_score > _DECISIVE_Z_SCORE
            for other_index, z_score in enumerate(simple_scores)
            if other_index != self._family_index
        )
        return not is_decisive or general_score < -_RETAIN_Z_SCORE

    def score_families(
        self, topics: TopicSet, mean: np.ndarray, documents: Documents, rng: np.random.Generator
    ) -> None:
        """Accumulate each family's log-likelihood of `documents`, which must not be learned yet."""
        if not self.needs_scores or len(mean) < 2 or not len(documents.words):
            return
        n_tuples = min(
            -(-len(documents.words) // (len(documents) * TUPLE_SIZE)), _MAX_TUPLES_PER_DOCUMENT
        )
        sample = _sample_documents(documents, _MAX_SAMPLE_TUPLES // n_tuples, rng)
        candidates = [_fit_candidate(family, *self._estimate_diagonals()) for family in FAMILIES]
        log_ratios = compute_prior_log_likelihoods(
            topics, _clamp_shares(mean), candidates, sample, n_tuples, rng
        )
        log_ratios = log_ratios[np.isfinite(log_ratios).all(axis=1)]
        log_ratios -= log_ratios[:, :1].copy()
        self._evidence = self._evidence + log_ratios.sum(axis=0)
        self._scatter = self._scatter + log_ratios.T @ log_ratios

    def update(
        self,
        topics: TopicSet,
        mean: np.ndarray,
        documents: Documents,
        rng: np.random.Generator,
        decay_factor: float,
        *,
        refined: bool = True,
    ) -> None:
        """Decay the evidence by `decay_factor`, and refit to new raw counts under `topics`.

        Topics taken directly from the moments (not `refined`) are biased towards the prior that
        produced them, so a copy is first sharpened on `documents`.
        """
        is_fixed = isinstance(self._choice, Prior) or self._choice == "single-topic"
        if is_fixed or len(mean) < 2 or not len(documents.words):
            return
        self._family_index = self._select_family()
        # Early evidence came from poor topics.
        old_fraction = self._document_count / (self._document_count + len(documents))
        decay_factor *= old_fraction**_RECENCY_EXPONENT
        self._document_count += len(documents)
        self._evidence = decay_factor * self._evidence
        self._scatter = decay_factor**2 * self._scatter

        if not refined:
            documents = _sample_documents(documents, len(documents), rng, _MAX_SHARPENING_ENTRIES)
            topics = sharpen_topics(topics, _clamp_shares(mean), documents)
            mean = topics.mass / topics.mass.sum()
        sample = _sample_documents(documents, _MAX_SAMPLE_DOCUMENTS, rng)
        first_moment, second_moment, third_moment, total_weight = estimate_proportion_moments(
            topics, _clamp_shares(mean), sample
        )
        squares, cubes = np.sum(first_moment**2), np.sum(first_moment**3)
        c2 = (second_moment - squares) / max(1 - squares, 0.01)
        excess = np.array(
            [second_moment - squares, third_moment - cubes - 3 * c2 * (squares - cubes)]
        )
        slopes = np.clip([1 - squares, 1 - 3 * squares + 2 * cubes], 0, 1) * (squares < 1)
        increments = total_weight * np.array([slopes * excess, slopes * slopes])
        if np.isfinite(increments).all():
            self._sums = decay_factor * self._sums + increments
        self.prior = self._fit_prior()

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "choice": None if isinstance(self._choice, Prior) else self._choice,
            "prior": self.prior.get_state(),
            "chosen": self._family_index,
            "documents": self._document_count,
            "sums": self._sums,
            "evidence": self._evidence,
            "scatter": self._scatter,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> PriorFit:
        """Build an instance from the result of `get_state`."""
        fit = cls(priors.from_state(tree["prior"]))
        fit._choice = tree["choice"] or fit.prior
        fit._family_index = tree["chosen"]
        fit._document_count = tree["documents"]
        fit._sums = tree["sums"]
        fit._evidence, fit._scatter = tree["evidence"], tree["scatter"]
        return fit

    def _estimate_diagonals(self) -> tuple[float, float]:
        """Estimate (c2, c3) with one Dirichlet pseudo-document: two topics cannot identify c3."""
        (numerator2, numerator3), (denominator2, denominator3) = self._sums.tolist()
        c2 = min(max((numerator2 + _INITIAL_C2) / (denominator2 + 1), 0.0), 1.0)
        return c2, (numerator3 + 2 * c2**2 / (1 + c2)) / (denominator3 + 1)

    def _fit_prior(self) -> Prior:
        if isinstance(self._choice, Prior):
            return self._choice
        if self._choice != "auto":
            return priors.fit(self._choice, *self._estimate_diagonals())
        return _fit_candidate(FAMILIES[self._family_index], *self._estimate_diagonals())

    def _select_family(self) -> int:
        best_index = 0
        for other_index in range(1, len(FAMILIES)):
            threshold = _RETAIN_Z_SCORE if other_index == self._family_index else _SWITCH_Z_SCORE
            if self._compute_z_score(other_index, best_index) > threshold:
                best_index = other_index
        return best_index

    def _compute_z_score(self, index: int, other_index: int) -> float:
        """Return the log-likelihood of family `index` minus `other_index`, in standard errors."""
        scatter = self._scatter
        variance = (
            scatter[index, index]
            - 2 * scatter[index, other_index]
            + scatter[other_index, other_index]
        )
        # Adding 1 suppresses a difference that is consistent but negligible.
        return float((self._evidence[index] - self._evidence[other_index]) / np.sqrt(variance + 1))


@functools.lru_cache(8)
def _fit_candidate(family: str, c2: float, c3: float) -> Prior:
    """Fit `family`, falling back to the simpler family at the boundary of its parameters.

    All candidates therefore have the same c2, and differ only in shape.
    """
    prior = priors.fit(family, c2, c3)
    gamma, mass = prior.shape
    return priors.fit("stable" if gamma else "dirichlet", c2, c3) if gamma * mass == 0 else prior


def _clamp_shares(mean: np.ndarray) -> np.ndarray:
    shares = np.maximum(mean, _MIN_SHARE)
    return shares / shares.sum()


def _sample_documents(
    documents: Documents,
    max_documents: int,
    rng: np.random.Generator,
    max_entries: int = _MAX_SAMPLE_ENTRIES,
) -> Documents:
    """Sample at most `max_documents`, and fewer if needed to total about `max_entries`."""
    sample_size = min(max_documents, -(-len(documents) * max_entries // len(documents.words)))
    if sample_size >= len(documents):
        return documents
    return documents.take(np.sort(rng.choice(len(documents), sample_size, replace=False)))
