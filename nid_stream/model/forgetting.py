"""Apply the half-life to documents and words, and `max_words` to the vocabulary."""

import dataclasses
import logging
from typing import Any, NamedTuple, Self

import numpy as np

from nid_stream.compute.sparse import Documents, compute_index_mapping
from nid_stream.config.parsers import parse_duration
from nid_stream.persistence.storage import StateTree
from nid_stream.snapshot.summary import format_timestamp
from nid_stream.text import Encoder
from nid_stream.topics import constants, pruning
from nid_stream.topics.clock import Clock, DocumentAges

logger = logging.getLogger(__name__)


class WeightedBlock(NamedTuple):
    """The documents of a block that can affect topics, over the trimmed vocabulary.

    Attributes
    ----------
    rows : (documents,) their row indices in the block
    decay_factor : the factor on the weight of all earlier documents
    keep_mask : (words before trimming,) true for the retained words
    """

    documents: Documents
    weights: np.ndarray
    rows: np.ndarray
    decay_factor: float
    keep_mask: np.ndarray


@dataclasses.dataclass(eq=False)
class Forgetting:
    """The event-time clock, the document ages, and each word's decayed document frequency.

    It selects the words to retain. The caller then trims the encoder and renumbers its own arrays.
    """

    clock: Clock = dataclasses.field(default_factory=Clock)
    ages: DocumentAges = dataclasses.field(default_factory=DocumentAges)
    document_frequencies: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    _was_too_old: bool = False

    def weight_block(
        self,
        block: Documents,
        times: np.ndarray,
        half_life: Any,
        encoder: Encoder,
        damping: bool,
        protected_slots: np.ndarray | None = None,
    ) -> WeightedBlock:
        """Advance past `block` and weight its documents. `protected_slots` are dropped last."""
        weights, decay_factor = self._advance_clock(times, half_life)
        self._warn_if_too_old(weights)
        new_frequencies = block.sum_by_word(len(encoder), weights)[1]
        keep_mask = self.update_frequencies(
            new_frequencies, decay_factor, len(block), half_life, encoder, protected_slots
        )
        if not keep_mask.all():
            block = block.renumber(compute_index_mapping(keep_mask))
        # With damping, a document with one distinct word has no word pairs.
        rows = np.flatnonzero(
            (weights >= constants.MIN_DOCUMENT_WEIGHT) & (block.sizes > int(damping))
        )
        if len(rows) < len(block):
            block = block.take(rows)
        return WeightedBlock(block, weights[rows], rows, decay_factor, keep_mask)

    def update_frequencies(
        self,
        new_frequencies: np.ndarray,
        decay_factor: float,
        n_documents: int,
        half_life: Any,
        encoder: Encoder,
        protected_slots: np.ndarray | None = None,
    ) -> np.ndarray:
        """Add `new_frequencies`, and return the mask of the words to retain.

        Dropped are stop words, words whose frequency is negligible, and those beyond `max_words`.
        """
        protected_slots = np.zeros(0, int) if protected_slots is None else protected_slots
        frequencies = pruning.update_document_frequencies(
            self.document_frequencies, decay_factor, n_documents, new_frequencies
        )
        keep_mask = pruning.compute_keep_mask(
            frequencies, protected_slots, encoder.max_words, half_life is not None
        )
        keep_mask &= ~encoder.compute_ignored_mask()
        self.document_frequencies = frequencies[keep_mask]
        return keep_mask

    def _advance_clock(self, times: np.ndarray, half_life: Any) -> tuple[np.ndarray, float]:
        """Advance the clock. Return the document weights, and the decay factor of the past."""
        if isinstance(half_life, str):
            if len(times) and not len(self.clock.recent_times) and np.isnan(times).all():
                logger.warning("The half-life is %s, but no document has a time.", half_life)
            return self.clock.advance(times, parse_duration(half_life))
        _, dates, clock = self.clock.observe_times(times)
        if half_life is None:
            return np.ones(len(times)), 1.0
        return self.ages.advance(dates, np.ones(len(times)), clock[0], half_life)

    def _warn_if_too_old(self, weights: np.ndarray) -> None:
        is_too_old = bool(len(weights)) and weights.max() < constants.MIN_DOCUMENT_WEIGHT
        if is_too_old and not self._was_too_old:
            logger.warning(
                "The documents now arriving are dated many half-lives before %s. They are counted, "
                "but shape no topic: check their times, or set a longer half-life.",
                format_timestamp(self.clock.now),
            )
        self._was_too_old = is_too_old

    def get_state(self) -> StateTree:
        """Return the argument of `from_state`."""
        return {
            "clock": self.clock.get_state(),
            "ages": self.ages.get_state(),
            "use": self.document_frequencies,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            clock=Clock.from_state(tree["clock"]),
            ages=DocumentAges.from_state(tree["ages"]),
            document_frequencies=tree["use"],
        )
