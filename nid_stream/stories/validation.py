"""Validate the saved state of a story tracker."""

import numpy as np

from nid_stream.persistence.validation import MAX_COUNT, StateNode
from nid_stream.stories import constants
from nid_stream.stories.tables import StoryTables, get_columns
from nid_stream.text.filters.duplicates import RING_CAPACITY


def validate_tracker(tracker: StateNode, n_words: int) -> None:
    """Validate each column's dtype and shape, and the range of those that hold indices."""
    tables = tracker["tables"]
    for name, table in StoryTables.create(RING_CAPACITY).get_tables().items():
        rows = tables[name]["rows"].check_indices(np.int64, None, below=len(table))
        tables[name]["rows"].require((np.diff(rows) > 0).all(), "is not in order")
        for field, column in get_columns(table).items():
            tables[name][field].check_array(column.dtype, len(rows), *column.shape[1:])

    stream, stories = tables["stream"], tables["stories"]
    stream["articles"].check_range(0, MAX_COUNT)
    stream["next_id"].check_range(0, MAX_COUNT)
    stream["next_place"].check_range(0, constants.MAX_STORIES)
    stories["length"].check_range(0, constants.MAX_VECTOR_LENGTH + 1)
    stories["headline_length"].check_range(0, constants.MAX_HEADLINE_TERMS + 1)
    stories["credit"].check_range(0, 100)  # Bounds the passes of the eviction scan.
    tables["centroids"]["term"].check_range(0, constants.TERM_COUNT)
    tables["centroids"]["word"].check_range(-1, n_words)
    tables["headlines"]["values"].check_range(0, constants.TERM_COUNT)
    tables["postings"]["values"].check_range(0, constants.MAX_STORIES + 1)

    story_indices = stories["rows"].value
    _validate_story_references(tables["originals"]["place"], story_indices + 1)
    _validate_story_references(stories["successor_place"], story_indices)
    _validate_acyclic_merges(stories)
    covered_indices = tracker["covered"].check_indices(np.int64, None, below=constants.MAX_STORIES)
    tracker["coverage"].check_list(len(covered_indices))
    is_live = stories["size"].value != 0
    tracker["covered"].require(
        np.isin(story_indices[is_live], covered_indices).all(), "lacks a story"
    )


def _validate_story_references(column: StateNode, story_indices: np.ndarray) -> None:
    column.require(np.isin(column.value, story_indices).all(), "refers to a missing story")


def _validate_acyclic_merges(stories: StateNode) -> None:
    """Reject a cycle of successors, which a kernel would follow forever."""
    ids, successors = stories["id"].value, stories["successor"].value
    successor_rows = np.searchsorted(stories["rows"].value, stories["successor_place"].value)
    is_last = (successors < 0) | (ids[successor_rows] != successors)
    successor_rows = np.where(is_last, np.arange(len(ids)), successor_rows)
    for _ in range(len(ids).bit_length()):
        successor_rows = successor_rows[successor_rows]
    stories["successor"].require(is_last[successor_rows].all(), "contains a cycle")
