"""Each topic's share in successive history buckets of the stream, and surge detection."""

import itertools
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from nid_stream.compute.dense import sum_rows
from nid_stream.persistence.storage import StateTree

BUCKET_DOCUMENTS = 100
MAX_BUCKETS = 48
_MAX_NEW_BUCKETS = 24
_MIN_BASELINE_BUCKETS = 5
_MIN_SURGE_INCREASE = 0.02
"""A very small topic doubles its share with one article, which is no surge."""


@dataclass(eq=False)
class Trends:
    """History buckets, oldest first. Old ones are merged, so that a few cover the whole stream.

    Attributes
    ----------
    ends, times, sizes : (buckets,) the last document's number, the median time, the document count
    shares : (buckets, topics), NaN before a topic was created
    checked_until : (topics,) the document number after which a surge is reported
    is_surging : (topics,) whether a surge is in progress
    """

    ends: np.ndarray = field(default_factory=lambda: np.zeros(0))
    times: np.ndarray = field(default_factory=lambda: np.zeros(0))
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(0))
    shares: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    checked_until: np.ndarray = field(default_factory=lambda: np.zeros(0))
    is_surging: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def remap_topics(self, source_columns: np.ndarray, checked_until: int) -> None:
        """Reorder the topics by `source_columns`. -1 is a new topic, which gets `checked_until`."""
        nan_column = np.full((len(self.ends), 1), np.nan)
        self.shares = np.hstack([self.shares, nan_column])[:, source_columns]
        self.checked_until = np.append(self.checked_until, checked_until)[source_columns]
        self.is_surging = np.append(self.is_surging, False)[source_columns]

    def clear(self) -> None:
        """Drop every bucket, before the whole stream is added again."""
        self.ends, self.times, self.sizes = np.zeros((3, 0))
        self.shares = self.shares[:0]

    def extend(
        self,
        document_numbers: np.ndarray,
        times: np.ndarray,
        mixtures: np.ndarray,
        columns: np.ndarray,
    ) -> None:
        """Add documents, given their numbers in the stream, times and tokens by column."""
        n_documents = len(document_numbers)
        n_buckets = min(max(n_documents // BUCKET_DOCUMENTS, 1), _MAX_NEW_BUCKETS, n_documents)
        bounds = np.arange(n_buckets + 1) * n_documents // n_buckets
        inverse_lengths = 1 / sum_rows(mixtures)
        medians, shares = [], []
        for start, stop in itertools.pairwise(bounds.tolist()):
            valid_times = np.sort(times[start:stop][np.isfinite(times[start:stop])])
            medians.append(valid_times[len(valid_times) // 2] if len(valid_times) else np.nan)
            shares.append(inverse_lengths[start:stop] @ mixtures[start:stop] / (stop - start))
        last_index = len(self.ends) - 1
        self.ends = np.append(self.ends, document_numbers[bounds[1:] - 1])
        self.times = np.append(self.times, medians)
        self.sizes = np.append(self.sizes, np.diff(bounds))
        self.shares = np.vstack([self.shares, np.array(shares)[:, columns]])
        if last_index >= 0 and self.sizes[last_index] < BUCKET_DOCUMENTS / 2:
            self._merge_buckets(np.delete(np.arange(len(self.ends)), last_index + 1))

    def compact(self) -> None:
        """Merge the buckets that are smallest relative to their age, down to `MAX_BUCKETS`."""
        starts, ends, sizes = list(range(len(self.ends))), self.ends.tolist(), self.sizes.tolist()
        while len(starts) > MAX_BUCKETS:
            pairs = zip(sizes, sizes[1:], ends[1:], strict=False)
            relative_sizes = [
                (size + next_size) / (ends[-1] - end + 1) for size, next_size, end in pairs
            ]
            index = relative_sizes.index(min(relative_sizes))
            sizes[index : index + 2] = [sizes[index] + sizes[index + 1]]
            del starts[index + 1], ends[index]
        if len(starts) < len(self.ends):
            self._merge_buckets(np.array(starts))

    def detect_surges(self) -> list[tuple[int, int]]:
        """Return (topic, bucket) for each unreported surge, and update `is_surging`.

        A surge starts when a bucket's share exceeds the mean of the earlier buckets by more than
        that mean plus `_MIN_SURGE_INCREASE`, and by three standard deviations. It ends when the
        excess falls to half of the first threshold.
        """
        new_surges = []
        full_buckets = np.flatnonzero(self.sizes >= BUCKET_DOCUMENTS / 2)
        if not len(full_buckets):
            return []
        has_share = np.isfinite(self.shares[full_buckets])
        shares = np.nan_to_num(self.shares[full_buckets])
        baseline_counts = np.cumsum(has_share, axis=0) - 1
        means = (np.cumsum(shares, axis=0) - shares) / baseline_counts.clip(1)
        variances = (np.cumsum(shares**2, axis=0) - shares**2) / baseline_counts.clip(1) - means**2
        noise = np.sqrt(np.maximum(variances, (means + 0.01) / self.sizes[full_buckets, None]))
        excess, min_excess = shares - means, means + _MIN_SURGE_INCREASE
        has_baseline = baseline_counts >= _MIN_BASELINE_BUCKETS
        starts_surge = has_baseline & (excess > np.maximum(min_excess, 3 * noise))
        sustains_surge = excess > min_excess / 2
        is_new = self.ends[full_buckets, None] > self.checked_until
        for index in np.flatnonzero(is_new.any(axis=1)):
            has_started = is_new[index] & starts_surge[index] & ~self.is_surging
            new_surges += [
                (int(topic), int(full_buckets[index])) for topic in np.flatnonzero(has_started)
            ]
            continues_surge = self.is_surging & (sustains_surge[index] | ~is_new[index])
            self.is_surging = has_started | continues_surge
        self.checked_until = np.full(len(self.checked_until), self.ends[full_buckets[-1]])
        return new_surges

    def _merge_buckets(self, starts: np.ndarray) -> None:
        """Merge the buckets from each of `starts` up to the next into one."""
        has_share = np.isfinite(self.shares)
        sizes = self.sizes[:, None] * has_share
        weighted_shares = np.add.reduceat(np.where(has_share, self.shares, 0) * sizes, starts)
        with np.errstate(invalid="ignore"):
            self.shares = weighted_shares / np.add.reduceat(sizes, starts)
        self.ends = self.ends[np.append(starts[1:], 0) - 1]
        self.times = np.fmax.reduceat(self.times, starts)
        self.sizes = np.add.reduceat(self.sizes, starts)

    def get_state(self) -> StateTree:
        """Return copies of the arrays under their saved keys."""
        return {
            "ends": self.ends.copy(),
            "times": self.times.copy(),
            "sizes": self.sizes.copy(),
            "shares": self.shares.copy(),
            "watched": self.checked_until.copy(),
            "surging": self.is_surging.copy(),
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            ends=tree["ends"],
            times=tree["times"],
            sizes=tree["sizes"],
            shares=tree["shares"],
            checked_until=tree["watched"],
            is_surging=tree["surging"],
        )
