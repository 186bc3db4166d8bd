"""Topic ids: matching topics across a refresh, and reporting the created and retired ids."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from nid_stream.compute import dense
from nid_stream.persistence.storage import StateTree
from nid_stream.topics import constants
from nid_stream.topics.topic_set import TopicSet
from nid_stream.topics.tracking.anchors import Anchors
from nid_stream.topics.tracking.ranking import rank_top_words

RANKED_WORD_COUNT = 50
CORE_WORD_COUNT = 10
"""A topic's identity is judged by this many of its top words."""


class TopicChange(NamedTuple):
    """The creation or retirement of a topic id, as reported in an event."""

    kind: str
    topic_id: int
    other_id: int | None = None


@dataclasses.dataclass(eq=False)
class TopicIdTracker:
    """The assigned topic ids. The arrays have a row for each topic, in order of id.

    Attributes
    ----------
    top_words : the `RANKED_WORD_COUNT` most probable words
    initial_words : the core words at the id's first publication, with -1 for a pruned word
    subject_ids : the topic id of each subject, by name
    """

    next_id: int = 0
    top_words: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0), np.int64))
    initial_words: np.ndarray = dataclasses.field(
        default_factory=lambda: np.full((0, CORE_WORD_COUNT), -1)
    )
    subject_ids: Mapping[str, int] = dataclasses.field(default_factory=dict)

    def assign_subject_id(self, name: str, topics: TopicSet) -> int:
        """Return the id of a subject's topic, or a new id if that is not among `topics`."""
        if self.subject_ids.get(name, -1) not in topics.ids:
            self.subject_ids = {**self.subject_ids, name: self.next_id}
            self.next_id += 1
        return self.subject_ids[name]

    def rank_words(self, topics: TopicSet) -> None:
        """Recompute `top_words` after a change of counts that preserves the ids."""
        self.top_words = rank_top_words(topics.counts, len(topics), RANKED_WORD_COUNT)

    def renumber(self, mapping: np.ndarray, topics: TopicSet) -> None:
        """Remap each slot to `mapping[slot]`, or -1 if dropped. `topics` is already remapped."""
        self.initial_words = np.append(mapping, -1)[self.initial_words].astype(np.int64)
        self.rank_words(topics)

    def assign_ids(
        self, before: TopicSet, after: TopicSet, anchors: Anchors, is_warmup_restart: bool = False
    ) -> list[TopicChange]:
        """Set `after.ids`, and return the changes: retired ids first, then new ones.

        A retained topic keeps its id unless it has drifted from its anchor. The other topics are
        matched by similarity. A new topic inherits the id of its match if it has both that topic's
        initial and its latest core words, and otherwise becomes its successor.

        With `is_warmup_restart` the initial words come from few documents, so a nearly identical
        match inherits the id regardless of them, and replaces them.
        """
        top_slots = rank_top_words(after.counts, len(after), RANKED_WORD_COUNT)
        cosines, similarity = _compute_similarity(before, self.top_words, after, top_slots)
        ids = after.ids.copy()
        ids[find_drifted_columns(after, top_slots, anchors)] = -1
        keeps_initial_words, successor_columns = np.ones(len(before), bool), {}
        for old_column, column in _match_columns(similarity, ~np.isin(before.ids, ids), ids < 0):
            old_id = int(before.ids[old_column])
            is_identical = similarity[old_column, column] >= constants.MIN_IDENTICAL_SIMILARITY
            reference_cores = [self.top_words[old_column, :CORE_WORD_COUNT]]
            if is_warmup_restart and is_identical:
                keeps_initial_words[old_column] = False
            else:
                reference_cores.append(self.initial_words[old_column])
            has_left_anchor = old_id in after.ids or after.ids[column] >= 0
            if has_left_anchor or any(
                _has_drifted(after, column, top_slots, words) for words in reference_cores
            ):
                successor_columns[old_id] = column
            else:
                ids[column] = old_id
        unassigned_columns = np.flatnonzero(ids < 0)
        ids[unassigned_columns] = self.next_id + np.arange(len(unassigned_columns))
        self.next_id += len(unassigned_columns)

        order, initial_words = np.argsort(ids), np.full((len(ids), CORE_WORD_COUNT), -1)
        initial_words[:, : top_slots.shape[1]] = top_slots[order, :CORE_WORD_COUNT]
        keeps_initial_words &= np.isin(before.ids, ids)
        retained_rows = np.isin(ids[order], before.ids[keeps_initial_words])
        initial_words[retained_rows] = self.initial_words[keeps_initial_words]
        self.top_words, self.initial_words, after.ids = top_slots[order], initial_words, ids
        successors = {old_id: int(ids[column]) for old_id, column in successor_columns.items()}
        return _list_changes(before.ids.tolist(), ids.tolist(), cosines, similarity, successors)

    def get_state(self) -> StateTree:
        """Return the fields under their saved keys."""
        return {
            "next_id": self.next_id,
            "top": self.top_words,
            "first_words": self.initial_words,
            "subjects": self.subject_ids,
        }

    @classmethod
    def from_state(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `get_state`."""
        return cls(
            next_id=tree["next_id"],
            top_words=tree["top"],
            initial_words=tree["first_words"],
            subject_ids=tree["subjects"],
        )


def find_drifted_columns(topics: TopicSet, top_slots: np.ndarray, anchors: Anchors) -> list[int]:
    """Return the columns of the unpinned topics whose `top_slots` have drifted from the anchor."""
    return [
        column
        for column, anchor in enumerate(map(anchors.get, topics.ids.tolist()))
        if anchor
        and not anchor.is_pinned
        and _has_drifted(topics, column, top_slots, anchor.words[:CORE_WORD_COUNT])
    ]


def _has_drifted(
    topics: TopicSet, column: int, top_slots: np.ndarray, reference_words: np.ndarray
) -> bool:
    """Return whether the topic's core words include too few of `reference_words`."""
    reference_words = reference_words[reference_words >= 0]
    core_words, counts = top_slots[column, :CORE_WORD_COUNT], topics.counts[:, column]
    core_weight = counts[core_words[: len(reference_words)]].sum()
    is_tied = counts[reference_words].sum() >= constants.MIN_CORE_WEIGHT_RATIO * core_weight
    overlap_count = len({*reference_words.tolist()} & {*core_words.tolist()})
    return not is_tied and overlap_count < constants.MIN_CORE_OVERLAP * len(reference_words)


def _compute_similarity(
    before: TopicSet, before_top: np.ndarray, after: TopicSet, after_top: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return plain and weighted cosines, (before, after), over the core words of all topics.

    The weighting divides each word by the square root of its total probability, so that one word
    that leads many topics does not make them all similar.
    """
    if not (len(before) and len(after)):
        return np.zeros((len(before), len(after))), np.zeros((len(before), len(after)))
    words = np.union1d(before_top[:, :CORE_WORD_COUNT], after_top[:, :CORE_WORD_COUNT])
    old_probabilities = np.zeros((len(words), len(before)), np.float32)
    is_old_word = words < len(before.counts)
    old_probabilities[is_old_word] = before.get_probabilities(words[is_old_word])
    probabilities = after.get_probabilities(words)
    totals = old_probabilities.sum(axis=1) + probabilities.sum(axis=1)
    scales = np.sqrt(totals.clip(1e-30))[:, None]
    return (
        dense.compute_cosines(old_probabilities, probabilities),
        dense.compute_cosines(old_probabilities / scales, probabilities / scales),
    )


def _match_columns(
    similarity: np.ndarray, is_ending: np.ndarray, is_new: np.ndarray
) -> list[tuple[int, int]]:
    """Pair ending topics one-to-one with related new ones, in descending order of `similarity`."""
    is_eligible = is_ending[:, None] & is_new & (similarity >= constants.MIN_RELATED_SIMILARITY)
    order = np.argsort(-similarity[is_eligible], kind="stable")
    matches: dict[int, int] = {}
    for old_column, column in np.argwhere(is_eligible)[order].tolist():
        if old_column not in matches and column not in matches.values():
            matches[old_column] = column
    return list(matches.items())


def _list_changes(
    old_ids: list[int],
    ids: list[int],
    cosines: np.ndarray,
    similarity: np.ndarray,
    successors: Mapping[int, int],
) -> list[TopicChange]:
    """Classify each removed id as merged or retired, and then each new id as split or born.

    A split uses the plain `cosines`, since `similarity` emphasises the words that its parent lacks.
    """
    predecessors = {new_id: old_id for old_id, new_id in successors.items()}
    changes = []
    merge_similarity = similarity * (cosines >= constants.MIN_RELATED_SIMILARITY)
    for old_id, row in zip(old_ids, merge_similarity, strict=True):
        if old_id in ids:
            continue
        if old_id not in successors and row.max(initial=0) >= constants.MIN_MERGE_SIMILARITY:
            changes.append(TopicChange("merged", old_id, ids[row.argmax()]))
        else:
            changes.append(TopicChange("retired", old_id, successors.get(old_id)))
    for column in np.argsort(ids):
        new_id, row = ids[column], cosines[:, column] * np.isin(old_ids, ids)
        if new_id in old_ids:
            continue
        if new_id not in predecessors and row.max(initial=0) >= constants.MIN_RELATED_SIMILARITY:
            changes.append(TopicChange("split", new_id, old_ids[row.argmax()]))
        else:
            changes.append(TopicChange("born", new_id, predecessors.get(new_id)))
    return changes
