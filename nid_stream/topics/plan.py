"""The plan of a refresh, decided from a few counts before any array is modified.

The web views import this module, so importing it must not load NumPy or Numba.
"""

import dataclasses
import enum
import math
import types
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

from nid_stream.topics import constants

if TYPE_CHECKING:
    import numpy as np

    from nid_stream.config.model import ModelSettings
    from nid_stream.persistence.storage import StateTree
    from nid_stream.priors import Prior
    from nid_stream.spectral.moments import Moments


class Estimator(NamedTuple):
    """The model's settings that are fixed at the start."""

    prior: str | Prior
    refine: bool
    damping: bool
    max_words: int
    seed: int

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> Estimator:
        """Return the immutable part of `settings`."""
        return cls(
            settings.prior, settings.refine, settings.damping, settings.max_words, settings.seed
        )

    def create_moments(self, n_topics: int) -> Moments:
        """Return empty moments with enough rank for `n_topics`."""
        from nid_stream.spectral.moments import Moments

        rank = n_topics + constants.EXTRA_RANK
        min_word_count = constants.MIN_MOMENT_WORD_COUNT * self.refine
        return Moments(rank, self.get_max_moment_words(), self.damping, min_word_count)

    def get_max_moment_words(
        self, has_half_life: bool = False, document_count: float = math.inf
    ) -> int:
        """Return the maximum number of words in the moments after `document_count` documents."""
        if not self.refine:
            return self.max_words
        if has_half_life or document_count < constants.REDUCED_MOMENT_WORDS:
            return constants.REDUCED_MOMENT_WORDS
        return constants.MAX_MOMENT_WORDS


class RefreshOptions(NamedTuple):
    """The user's settings for one refresh.

    Attributes
    ----------
    named_ids : the ids of the topics that have names
    subjects : by name, the slots of each subject's words, if any is in the vocabulary
    """

    n_topics: int | str
    has_half_life: bool
    named_ids: Collection[int] = ()
    subjects: Mapping[str, np.ndarray] = types.MappingProxyType({})

    @property
    def is_auto(self) -> bool:
        """Whether the topic count is chosen automatically."""
        return self.n_topics == "auto"

    @property
    def max_topics(self) -> int:
        """The upper bound on the topic count, regardless of the document count."""
        return constants.MAX_AUTO_TOPICS if isinstance(self.n_topics, str) else self.n_topics

    def compute_topic_limit(self, document_count: float) -> int:
        """Return the maximum number of topics that `document_count` documents support."""
        rounded_count = round(document_count)
        initial_limit = min(
            rounded_count // constants.MIN_DOCUMENTS_PER_INITIAL_TOPIC,
            constants.INITIAL_TOPIC_COUNT,
        )
        supported_limit = rounded_count // constants.MIN_DOCUMENTS_PER_TOPIC
        return min(self.max_topics, max(1, initial_limit, supported_limit))


@dataclasses.dataclass(frozen=True)
class RefreshProgress:
    """Counters that carry over from one refresh to the next.

    Attributes
    ----------
    restarted_at : the document count at the last restart
    unselected_count : documents since the last restart or selection
    churn : the decayed fraction of topics that were replaced
    unrefined_count : documents that are new or have only been folded in
    decay_factor : the decay over those documents, not yet applied to the topics' counts
    """

    restarted_at: int = 0
    unselected_count: int = 0
    churn: float = 0.0
    unrefined_count: int = 0
    decay_factor: float = 1.0

    def with_documents(self, document_count: int, decay_factor: float) -> RefreshProgress:
        """Return the progress after `document_count` more documents and their `decay_factor`."""
        return RefreshProgress(
            self.restarted_at,
            self.unselected_count + document_count,
            self.churn * 0.5 ** (document_count / constants.CHURN_HALF_LIFE),
            self.unrefined_count + document_count,
            self.decay_factor * decay_factor,
        )

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "restarted_at": self.restarted_at,
            "unselected": self.unselected_count,
            "churn": self.churn,
            "unrefined": self.unrefined_count,
            "kept": self.decay_factor,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            restarted_at=tree["restarted_at"],
            unselected_count=tree["unselected"],
            churn=tree["churn"],
            unrefined_count=tree["unrefined"],
            decay_factor=tree["kept"],
        )


def compute_block_size(document_count: int, effective_count: float, has_half_life: bool) -> int:
    """Return the number of documents between automatic refreshes.

    This is `effective_count`, or half of it under a half-life. A short half-life would make a
    backlog slow, so the block may then be up to twice `effective_count`, or three half-lives.
    """
    size = min(effective_count, constants.MAX_BLOCK_DOCUMENTS)
    if has_half_life:
        min_size = min(
            document_count / 2, 2 * effective_count, constants.SHORT_MEMORY_BLOCK_DOCUMENTS
        )
        size = min(max(effective_count / 2, min_size), constants.MAX_WINDOW_DOCUMENTS)
    return max(round(size), constants.MIN_BLOCK_DOCUMENTS)


class StreamStatus(NamedTuple):
    """The inputs of `plan_refresh`, measured after the new block has been counted.

    Attributes
    ----------
    document_count, effective_count, window_size : documents in total, after decay, in the window
    topic_count, pinned_count : all topics, and pinned topics
    new_subject_count : subjects that have a word in the vocabulary but no topic
    rank : the rank of the moments
    drift : the change in the word distribution since the last restart
    """

    document_count: int
    effective_count: float
    window_size: int
    topic_count: int
    pinned_count: int = 0
    new_subject_count: int = 0
    rank: int = 0
    drift: float = 0.0


class RefreshAction(enum.Enum):
    """Where a refresh gets the topics that it then refines."""

    WAIT = "there are too few documents for any topic"
    RESTART = "the components of the moments replace the topics"
    SELECT = "candidates from the moments compete with the topics"
    REFINE = "EM over the window updates the current topics"
    FOLD_IN = "the new documents are added to the current topics, without EM over the window"


class RefreshPlan(NamedTuple):
    """A refresh's action, its maximum topic count, and how it treats the moments and the ids."""

    action: RefreshAction
    topic_limit: int
    recomputes_moments: bool
    is_warmup_restart: bool


def plan_refresh(
    options: RefreshOptions, refine: bool, status: StreamStatus, progress: RefreshProgress
) -> RefreshPlan:
    """Choose the action of a refresh.

    Topics from few documents are poor, so during warm-up they restart each time that the stream has
    grown by half. Without a half-life they also restart on drift, since the topics depend on
    document order and the moments do not. Expensive steps are scheduled by document count, so the
    topics hardly depend on the refresh frequency.
    """
    topic_limit = max(
        options.compute_topic_limit(status.document_count),
        status.pinned_count + status.new_subject_count,
    )
    is_window_complete = status.window_size == status.document_count
    is_warming_up = (
        status.document_count <= constants.WARMUP_DOCUMENT_COUNT
        or progress.restarted_at < constants.MIN_LAST_RESTART_DOCUMENTS
    )
    has_grown = status.document_count >= constants.RESTART_GROWTH_FACTOR * progress.restarted_at
    needs_warmup_restart = (
        is_window_complete and is_warming_up and (has_grown or status.topic_count > topic_limit)
    )
    is_selection_due = progress.unselected_count >= constants.SELECTION_INTERVAL_DOCUMENTS
    has_drifted = (
        is_selection_due and not options.has_half_life and status.drift > constants.DRIFT_THRESHOLD
    )
    max_folded = min(status.effective_count, constants.MAX_FOLD_IN_FRACTION * status.document_count)
    if status.document_count < constants.MIN_DOCUMENTS:
        action = RefreshAction.WAIT
    elif needs_warmup_restart or has_drifted or not (refine and status.topic_count):
        action = RefreshAction.RESTART
    elif is_selection_due or status.topic_count > topic_limit:
        action = RefreshAction.SELECT
    elif status.new_subject_count or progress.unrefined_count >= max_folded:
        action = RefreshAction.REFINE
    else:
        action = RefreshAction.FOLD_IN
    is_rank_too_low = topic_limit + constants.EXTRA_RANK > status.rank
    recomputes_moments = needs_warmup_restart or (is_window_complete and is_rank_too_low)
    return RefreshPlan(action, topic_limit, recomputes_moments, needs_warmup_restart)


def estimate_documents_needed(learned_count: int) -> int:
    """Estimate how many more documents are needed when `learned_count` have formed no topic."""
    deficit = constants.MIN_DOCUMENTS - learned_count
    return deficit if deficit > 0 else constants.MIN_DOCUMENTS
