"""Running first, second and third moments of a stream, in a whitened sketch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nid_stream.compute import dense, simd
from nid_stream.compute.sparse import Documents, invert_indices
from nid_stream.persistence.storage import StateTree
from nid_stream.spectral.block import MIN_RELATIVE_WEIGHT, BlockMoments
from nid_stream.spectral.decomposition import compute_whitener, transform_tensor
from nid_stream.spectral.terms import RankOneTerms

MIN_EIGENVALUE_RATIO = 1e-9
"""An eigenvalue below this fraction of the largest is rounding error."""
_OVERSAMPLING_COLUMNS = 10
_MAX_ITERATIONS, _CONVERGENCE_RATIO = 6, 1.02
"""Subspace iteration stops once an iteration adds at most 2% to the sum of the eigenvalues.
A block with new themes needs several iterations, or their directions are lost."""
_MAX_AMPLIFICATION = 3.0
_MIN_FREQUENT_WORDS = 300


@dataclass(eq=False)
class Moments:
    """E[x1], E[x1⊗x2] and E[x1⊗x2⊗x3], none of which depends on the prior.

    The second moment is stored as F Fᵀ, and the third as T = E[x1⊗x2⊗x3](P, P, P) for a whitener P
    with PᵀF = I. Both cover `words`: the `max_words` most frequent words, excluding those with a
    count below `min_word_count` if at least `_MIN_FREQUENT_WORDS` words reach it.

    Attributes
    ----------
    first_moment : (vocabulary,) E[x1], times `total_weights[0]`
    words : (n,) the vocabulary slot of each row of F and P
    factor, whitener : (n, r) F and P, with r at most `rank`
    tensor : (m, m, m) T, along the first m of those r axes
    total_weights : (3,) the decayed total weight of each order
    """

    rank: int
    max_words: int
    damping: bool
    min_word_count: float = 0.0
    first_moment: np.ndarray = field(default_factory=lambda: np.zeros(0))
    words: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    factor: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    whitener: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    tensor: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 0), np.float32))
    total_weights: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @property
    def mean(self) -> np.ndarray:
        """The first moment of `words`."""
        return self.first_moment[self.words] / self.total_weights[0]

    @property
    def scale(self) -> np.ndarray:
        """The weight of each of `words` when directions are ranked by magnitude, shape (n, 1)."""
        if not self.damping:
            return np.ones((len(self.words), 1), np.float32)
        mean_frequency = 1 / np.count_nonzero(self.first_moment)
        return ((self.mean + mean_frequency) ** -0.5).astype(np.float32)[:, None]

    def compute_gram_matrix(self, n_columns: int | None = None) -> np.ndarray:
        """Return FᵀF with rows weighted by `scale`, for the first `n_columns` of F or all."""
        scaled_factor = self.factor[:, :n_columns] * self.scale
        return dense.compute_inner_products(scaled_factor, scaled_factor)

    def compute_spectrum(self) -> np.ndarray:
        """Return the positive eigenvalues of the scaled second moment, largest first."""
        if not self.factor.size:
            return np.zeros(0)
        eigenvalues = np.linalg.eigvalsh(self.compute_gram_matrix())[::-1]
        return eigenvalues[eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues.max(initial=0)]

    def decay(self, decay_factor: float) -> None:
        """Multiply the weight of all earlier documents by `decay_factor`."""
        self.first_moment = self.first_moment * decay_factor
        self.total_weights = self.total_weights * decay_factor
        self.total_weights[self.total_weights < MIN_RELATIVE_WEIGHT * self.total_weights[0]] = 0

    def renumber(self, mapping: np.ndarray, n_words: int) -> None:
        """Remap each slot to `mapping[slot]` in a vocabulary of `n_words`. -1 drops the slot."""
        mapping = mapping[: len(self.first_moment)]
        old_first_moment, self.first_moment = self.first_moment, np.zeros(n_words)
        self.first_moment[mapping[mapping >= 0]] = old_first_moment[mapping >= 0]
        words = mapping[self.words].astype(np.int64)
        keep_mask = words >= 0
        self.words = words[keep_mask]
        self.factor, self.whitener = self.factor[keep_mask], self.whitener[keep_mask]

    def update(
        self,
        documents: Documents,
        weights: np.ndarray,
        n_words: int,
        rng: np.random.Generator,
        max_axes: int | None = None,
        is_stationary: bool = False,
    ) -> None:
        """Add weighted documents and recompute the whitener. T keeps at most `max_axes` axes.

        Set `is_stationary` if `documents` are distributed like the earlier ones, to save
        iterations.
        """
        block = BlockMoments(documents, weights, n_words, self.damping)
        if not block.total_weights[0]:
            return
        previous = replace(self)
        self._accumulate(block.first_moment, block.total_weights)
        row_mapping = invert_indices(self.words, n_words)
        block.restrict_words(row_mapping, len(self.words))
        self._update_sketch(
            [previous], row_mapping, block.apply_second_moment, rng, max_axes, is_stationary
        )
        if self.total_weights[2] and len(self.tensor):
            leading_whitener = self.whitener[:, :max_axes]
            terms = block.compute_third_moment(leading_whitener, 1 / self.total_weights[2])
            self.tensor += terms.to_tensor()

    def compute_terms(
        self, documents: Documents, weights: np.ndarray, n_words: int
    ) -> RankOneTerms:
        """Return T of `documents` alone, along all axes, as rank-one terms."""
        block = BlockMoments(documents, weights, n_words, self.damping)
        block.restrict_words(invert_indices(self.words, n_words), len(self.words))
        return block.compute_third_moment(self.whitener, 1 / (block.total_weights[2] or 1.0))

    def merge(self, other: Moments, rng: np.random.Generator) -> None:
        """Add the moments of other documents. Both must use the same vocabulary; see `renumber`."""
        if other.total_weights[0]:
            previous = replace(self)
            self._accumulate(other.first_moment, other.total_weights)
            row_mapping = invert_indices(self.words, len(self.first_moment))
            self._update_sketch([previous, other], row_mapping, None, rng)

    def _accumulate(self, first_moment: np.ndarray, total_weights: np.ndarray) -> None:
        n_new_words = len(first_moment) - len(self.first_moment)
        self.first_moment = np.pad(self.first_moment, (0, n_new_words)) + first_moment
        self.total_weights = self.total_weights + total_weights
        words = np.flatnonzero(self.first_moment)
        if np.count_nonzero(self.first_moment >= self.min_word_count) >= _MIN_FREQUENT_WORDS:
            words = words[self.first_moment[words] >= self.min_word_count]
        if len(words) > self.max_words:
            order = np.argpartition(-self.first_moment[words], self.max_words)
            words = np.sort(words[order[: self.max_words]])
        self.words = words

    def _update_sketch(
        self,
        summands: list[Moments],
        row_mapping: np.ndarray,
        apply_block_moment: Callable[[np.ndarray], np.ndarray] | None,
        rng: np.random.Generator,
        max_axes: int | None = None,
        is_stationary: bool = False,
    ) -> None:
        """Sketch the second moment of `summands` plus a block's exact term, if there is one.

        The tensors of `summands` are transformed into the new basis and summed.
        """
        summands = [summand for summand in summands if len(summand.tensor)]
        factors = [
            scatter_rows(summand.factor, row_mapping[summand.words], len(self.words))
            for summand in summands
        ]
        total_weight = self.total_weights[1] or 1.0

        def apply_second_moment(matrix: np.ndarray) -> np.ndarray:
            result = apply_block_moment(matrix) if apply_block_moment else np.zeros_like(matrix)
            for summand, factor in zip(summands, factors, strict=True):
                if summand.total_weights[1]:
                    projection = dense.compute_inner_products(factor, matrix)
                    result += dense.multiply_matrices(factor, projection * summand.total_weights[1])
            return result

        scale = self.scale
        metric = scale**2
        basis = simd.allocate_matrix(len(self.words), self.rank + _OVERSAMPLING_COLUMNS)
        n_warm_columns = min(factors[0].shape[1], self.rank) if factors else 0
        if n_warm_columns:
            np.multiply(factors[0][:, :n_warm_columns], metric, out=basis[:, :n_warm_columns])
        basis[:, n_warm_columns:] = rng.random(basis[:, n_warm_columns:].shape, np.float32) - 0.5
        basis[:, n_warm_columns:] *= scale
        eigenvalue_sum = 0.0
        is_warm_start = n_warm_columns >= 0.9 * self.rank
        max_iterations = 2 if is_stationary and is_warm_start else _MAX_ITERATIONS
        image = basis / scale
        for iteration in range(1, max_iterations + 1):
            orthonormalizer = _compute_orthonormalizer(image, basis.shape[1])
            dense.multiply_matrices(image, orthonormalizer, out=basis)
            basis *= scale
            image = apply_second_moment(basis)
            projected_moment = dense.compute_inner_products(basis, image)
            eigenvalues = np.linalg.eigvalsh(projected_moment)
            previous_sum, eigenvalue_sum = eigenvalue_sum, eigenvalues[-self.rank :].clip(0).sum()
            if eigenvalue_sum <= previous_sum * _CONVERGENCE_RATIO or iteration == max_iterations:
                break
            # Shift the spectrum, so that the basis does not converge to negative eigenvalues.
            image -= basis * (np.float32(min(eigenvalues[0], 0)) / metric)
            image *= scale
        rotation, unwhitener = compute_whitener(projected_moment / total_weight, basis.shape[1])
        factor = dense.multiply_matrices(image, rotation / total_weight)
        # Noise has eigenvalues of both signs. Where they cancel in one direction, dividing by the
        # small remainder would amplify its image into a spurious topic.
        squared_norms = metric[:, 0] @ np.square(factor)
        is_stable = squared_norms < _MAX_AMPLIFICATION * np.sum(unwhitener**2, axis=0)
        stable_columns = np.flatnonzero(is_stable)[: self.rank]
        self.factor, rotation = factor.take(stable_columns, axis=1), rotation[:, stable_columns]
        self.whitener = dense.multiply_matrices(basis, rotation)
        leading_whitener = self.whitener[:, :max_axes]
        self.tensor = np.zeros((leading_whitener.shape[1],) * 3, np.float32)
        for summand, old_factor in zip(summands, factors, strict=True):
            if summand.total_weights[2]:
                basis_change = dense.compute_inner_products(
                    old_factor[:, : len(summand.tensor)], leading_whitener
                )
                axis_scale = np.cbrt(summand.total_weights[2] / self.total_weights[2])
                self.tensor += transform_tensor(summand.tensor, basis_change * axis_scale)

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "rank": self.rank,
            "most_words": self.max_words,
            "damping": self.damping,
            "rarest": self.min_word_count,
            "first": self.first_moment,
            "words": self.words,
            "factor": self.factor,
            "whitener": self.whitener,
            "tensor": self.tensor,
            "totals": self.total_weights,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            rank=tree["rank"],
            max_words=tree["most_words"],
            damping=tree["damping"],
            min_word_count=tree["rarest"],
            first_moment=tree["first"],
            words=tree["words"],
            factor=tree["factor"],
            whitener=tree["whitener"],
            tensor=tree["tensor"],
            total_weights=tree["totals"],
        )


def scatter_rows(rows: np.ndarray, destinations: np.ndarray, n_rows: int) -> np.ndarray:
    """Return `n_rows` rows of zeros with `rows[i]` at `destinations[i]`. -1 drops the row."""
    if not len(rows):
        return np.zeros((n_rows, *rows.shape[1:]), rows.dtype)
    sources = np.full(n_rows + 1, -1)
    sources[destinations] = np.arange(len(rows))
    result = rows.take(sources[:n_rows], axis=0)
    result[sources[:n_rows] < 0] = 0
    return result


def _compute_orthonormalizer(matrix: np.ndarray, width: int) -> np.ndarray:
    """Return R for which `matrix @ R` has orthonormal columns, then zeros up to `width`."""
    gram = dense.compute_inner_products(matrix, matrix)
    norms = np.sqrt(np.maximum(np.diag(gram), 1e-60))
    rotation, _ = compute_whitener(gram / np.outer(norms, norms), width, min_eigenvalue_ratio=1e-7)
    return np.pad(rotation / norms[:, None], ((0, 0), (0, width - rotation.shape[1])))
