"""EM over a subset of the documents, on top of fixed counts from all the others."""

import functools

import numpy as np

from nid_stream.compute import dense, simd
from nid_stream.compute.sparse import Documents, compute_entry_grain
from nid_stream.compute.threads import map_ranges
from nid_stream.topics.em import kernels
from nid_stream.topics.prior.inference import compute_word_probabilities

PSEUDO_TOKENS = 0.5
"""Added to each document, spread evenly over the topics."""

_NO_BASE = np.zeros((0, simd.LANES), np.float32)


def create_padded_row(values: np.ndarray | float, n_topics: int) -> np.ndarray:
    """Return one padded float32 row with a value for each topic."""
    row = np.zeros(simd.compute_padded_width(n_topics), np.float32)
    row[:n_topics] = values
    return row


def rescale_matrix(
    matrix: np.ndarray,
    scale: np.ndarray,
    smoothing: np.ndarray,
    pattern: np.ndarray | float = 1.0,
    buffer: np.ndarray = _NO_BASE,
) -> np.ndarray:
    """Return `matrix * scale + smoothing[:, None] * pattern`, padded, with `len(smoothing)` rows.

    The result is written to `buffer` if that has the same shape. It may be `matrix` itself.
    """
    n_topics = len(scale)
    out = simd.reuse_or_allocate(buffer, len(smoothing), n_topics)
    scale, pattern = create_padded_row(scale, n_topics), create_padded_row(pattern, n_topics)
    map_ranges(
        lambda start, stop: kernels.rescale_rows(
            matrix[start:stop], scale, smoothing[start:stop], pattern, out[start:stop]
        ),
        len(out),
        dense.compute_copy_grain(out),
    )
    return out


def create_uniform_mixtures(documents: Documents, n_topics: int) -> np.ndarray:
    """Return uniform mixtures, as the initial value for `fit_mixtures`."""
    mixtures = simd.allocate_matrix(len(documents), n_topics)
    mixtures[:] = create_padded_row(1, n_topics)
    return mixtures


def fit_mixtures(
    documents: Documents,
    mixtures: np.ndarray,
    counts: np.ndarray,
    scale: np.ndarray,
    steps: int,
    shrink: float = 0.0,
    pseudo_tokens: float = PSEUDO_TOKENS,
    excluded_topics: np.ndarray | None = None,
) -> None:
    """Update `mixtures`, each document's tokens by topic, in place under `counts * scale`.

    A topic whose `scale` is zero receives no tokens. `excluded_topics`, shape (documents,),
    excludes one more topic for each document.
    """
    simd.validate_width(counts)
    n_topics, indptr = len(scale), documents.indptr
    n_active = max(1, int(np.count_nonzero(scale)) - (excluded_topics is not None))
    pattern, base = create_padded_row((scale > 0) * pseudo_tokens / n_active, n_topics), _NO_BASE
    scale, ones = create_padded_row(scale, n_topics), np.ones(len(documents), np.float32)
    if excluded_topics is not None:
        base, cells = np.zeros_like(mixtures), (np.arange(len(excluded_topics)), excluded_topics)
        mixtures[cells], base[cells] = 0, -pattern[excluded_topics]

    def fit_range(start: int, stop: int) -> None:
        range_mixtures = mixtures[start:stop]
        kernels.compute_expectations(
            indptr[start:stop],
            indptr[start + 1 : stop + 1],
            documents.words,
            documents.counts,
            range_mixtures,
            counts,
            scale,
            base[start:stop],
            ones[start:stop],
            pattern,
            steps,
            shrink,
            range_mixtures,
            create_padded_row(0, n_topics),
        )

    map_ranges(fit_range, indptr, grain=compute_entry_grain(counts) // steps)


def compute_log_likelihoods(
    documents: Documents, mixtures: np.ndarray, counts: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return each document's log-likelihood under its mixture of the topics `counts * scale`."""
    lengths = dense.sum_rows(mixtures)[:, None]
    weights = mixtures / lengths * create_padded_row(scale, len(scale))
    probabilities = compute_word_probabilities(counts, weights, documents)
    return documents.sum_rows(documents.counts * np.log(probabilities + np.float32(1e-30)))


def compute_expected_counts(
    documents: Documents,
    weights: np.ndarray,
    mixtures: np.ndarray,
    counts: np.ndarray,
    mass: np.ndarray,
    accumulator: np.ndarray | None = None,
) -> np.ndarray:
    """Return the documents' weighted expected counts under the topics `counts / mass`.

    If `accumulator` is set, add them to it in place and return it.
    """
    smoothing = np.zeros(len(counts), np.float32)
    base = _NO_BASE if accumulator is None else accumulator
    result = simd.allocate_matrix(*counts.shape) if accumulator is None else accumulator
    Refinement(documents, weights, mixtures, counts, mass, base, smoothing).write_counts(result)
    return result


class Refinement:
    """EM on topics whose `counts` are `base + smoothing` plus the documents' expected counts.

    Parameters
    ----------
    counts, base : (words, padded topics), of which `counts` is changed in place
    mass : (topics,) each topic's tokens, those of words outside `counts` included
    smoothing : (words,) each word's pseudo-count in every topic
    mixtures : (documents, padded topics) tokens by topic, changed in place
    outside_mass : (topics,) the tokens of words outside `counts`
    shrink : tokens subtracted from each topic of a document, to make its mixture sparse
    """

    def __init__(
        self,
        documents: Documents,
        weights: np.ndarray,
        mixtures: np.ndarray,
        counts: np.ndarray,
        mass: np.ndarray,
        base: np.ndarray,
        smoothing: np.ndarray,
        outside_mass: np.ndarray | float = 0.0,
        shrink: float = 1.0,
    ) -> None:
        simd.validate_width(counts)
        self.documents, self.weights, self.mixtures = documents, weights, mixtures
        self.counts, self.mass, self.base, self.smoothing = counts, mass, base, smoothing
        self._outside_mass, self._shrink = outside_mass, shrink

    @functools.cached_property
    def _by_word(self) -> Documents:
        documents = self.documents
        if np.any(self.weights != 1):
            weights = np.repeat(self.weights.astype(np.float32), documents.sizes)
            documents = documents.with_counts(documents.counts * weights)
        return documents.transpose(len(self.counts))

    @functools.cached_property
    def _costs(self) -> np.ndarray:
        """Cumulative cost per word: its entries, plus an overhead of about eight entries."""
        return self._by_word.indptr + 8 * np.arange(len(self.counts) + 1)

    def fit_documents(self, steps: int = 1) -> None:
        """Run `steps` EM updates of the mixtures."""
        fit_mixtures(self.documents, self.mixtures, self.counts, 1 / self.mass, steps, self._shrink)

    def fit_topics(self, n_settled: int = 0) -> None:
        """Update the topics. The first `n_settled` documents are added to `base` permanently."""
        starts, stops = self._by_word.indptr[:-1], self._by_word.indptr[1:]
        if n_settled:
            settled_documents = self.documents.slice_rows(0, n_settled)
            settled_stops = starts + settled_documents.count_document_frequencies(len(starts))
            no_smoothing = np.zeros_like(self.smoothing)
            self._write_expected_counts(starts, settled_stops, no_smoothing, self.base)
            starts = settled_stops
        column_sums = self._write_expected_counts(starts, stops, self.smoothing, self.counts)
        self.mass = column_sums + self._outside_mass

    def write_counts(self, out: np.ndarray) -> None:
        """Write to `out` the counts that `fit_topics` would produce, without other side effects."""
        indptr = self._by_word.indptr
        self._write_expected_counts(indptr[:-1], indptr[1:], self.smoothing, out)

    def run_sweeps(self, n_sweeps: int, steps: int = 1) -> None:
        """Update the mixtures and then the topics, `n_sweeps` times."""
        for _ in range(n_sweeps):
            self.fit_documents(steps)
            self.fit_topics()

    def _write_expected_counts(
        self, starts: np.ndarray, stops: np.ndarray, smoothing: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Set `out` to `base + smoothing` plus the expected counts. Return its column sums."""
        n_topics, by_word = len(self.mass), self._by_word
        scale, pattern = create_padded_row(1 / self.mass, n_topics), create_padded_row(1, n_topics)

        def write_range(start: int, stop: int) -> np.ndarray:
            rows, sums = slice(start, stop), create_padded_row(0, n_topics)
            kernels.compute_expectations(
                starts[rows],
                stops[rows],
                by_word.words,
                by_word.counts,
                self.counts[rows],
                self.mixtures,
                scale,
                self.base[rows],
                smoothing[rows],
                pattern,
                1,
                0.0,
                out[rows],
                sums,
            )
            return sums[:n_topics]

        partial_sums = map_ranges(write_range, self._costs, compute_entry_grain(out))
        return np.sum(partial_sums, axis=0, dtype=float)
