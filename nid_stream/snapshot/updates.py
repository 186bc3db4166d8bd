"""What the model returns to the later stages: results for single documents, and new snapshots."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.story import Story


@dataclasses.dataclass(frozen=True)
class Assignments:
    """The outcomes and stories of consecutive documents.

    Attributes
    ----------
    serials : (documents,) how many records, except rejected ones, were read before each
    outcomes : (documents,) indices into `records.record.OUTCOMES`
    story_ids : (documents,) `NO_STORY` for a document without a story
    merges : (story id, successor id) of each merge that the documents caused, in order
    stories : changed stories that had to be described now, because one of them was evicted
    """

    serials: np.ndarray
    outcomes: np.ndarray
    story_ids: np.ndarray
    merges: Sequence[tuple[int, int]] = ()
    stories: Sequence[Story] = ()


@dataclasses.dataclass(frozen=True)
class TopicFit:
    """The documents, new and old, whose topic shares a refresh has fitted.

    Attributes
    ----------
    snapshot : the topics that they were fitted to
    serials : (documents,) negative for a document from a format without serial numbers
    compute_shares : maps row indices to an array of shape (rows, len(snapshot.topics))
    documents : their word counts, by column of `snapshot.topic_word`
    is_settled : whether the topics have settled, so that documents can keep their shares
    hidden_topic_ids : the topics that were hidden just before the refresh
    """

    snapshot: Snapshot
    serials: np.ndarray
    compute_shares: Callable[[np.ndarray], np.ndarray]
    documents: Documents
    is_settled: bool
    hidden_topic_ids: Sequence[int] = ()


@dataclasses.dataclass(frozen=True)
class ModelUpdate:
    """The result of one step of the model. Apply its fields in order, before the next step.

    Attributes
    ----------
    assignments : of the documents since the last update
    fit : None unless the topics were refreshed
    stories : those with two or more articles that have changed; `headlines` may be empty
    snapshot : the new snapshot, or None if the step made none
    previous : the snapshot that the new one replaces, or None if it is the first
    """

    assignments: Sequence[Assignments] = ()
    fit: TopicFit | None = None
    stories: Sequence[Story] = ()
    snapshot: Snapshot | None = None
    previous: Snapshot | None = None
