"""Build bags of words: sparse rows of counts by vocabulary slot."""

import numpy as np

from nid_stream.compute.jit import in_place_kernel
from nid_stream.compute.sparse import Documents


def count_slots(indptr: np.ndarray, slots: np.ndarray, n_slots: int) -> Documents:
    """Count each document's slots, ignoring -1. Each row lists its slots in first-use order."""
    row_indptr = np.empty_like(indptr)
    distinct_slots, counts = np.empty_like(slots), np.empty(len(slots), np.float32)
    _count_slots(indptr, slots, np.empty(n_slots + 1, np.int32), row_indptr, distinct_slots, counts)
    return Documents(row_indptr, distinct_slots[: row_indptr[-1]], counts[: row_indptr[-1]])


@in_place_kernel
def _count_slots(
    indptr: np.ndarray,
    slots: np.ndarray,
    entry_by_slot: np.ndarray,
    row_indptr: np.ndarray,
    distinct_slots: np.ndarray,
    counts: np.ndarray,
) -> None:
    # Branchless, because a word is about as likely to be new in its document as not.
    for slot in slots:
        entry_by_slot[np.uint32(slot + 1)] = -1
    entry_count = row_indptr[0] = 0
    for document in range(len(indptr) - 1):
        row_start = entry_count
        for slot in slots[indptr[document] : indptr[document + 1]]:
            entry_index = entry_by_slot[np.uint32(slot + 1)]
            is_new = (entry_index < row_start) | (slot < 0)
            entry_index += is_new * (entry_count - entry_index)
            distinct_slots[np.uint32(entry_count)], counts[np.uint32(entry_count)] = slot, 0
            entry_by_slot[np.uint32(slot + 1)] = entry_index
            counts[np.uint32(entry_index)] += 1
            entry_count += is_new & (slot >= 0)
        row_indptr[document + 1] = entry_count
