"""Vocabulary pruning by decayed document frequency."""

import numpy as np

_MAX_HALF_LIFE_DOCUMENTS = 100_000
"""Applies even to a model with no half-life, so that long-unused words can be evicted."""
_MIN_DOCUMENT_FREQUENCY = 0.01


def update_document_frequencies(
    frequencies: np.ndarray, decay_factor: float, n_documents: int, new_frequencies: np.ndarray
) -> np.ndarray:
    """Return each word's decayed document frequency after `n_documents` more documents."""
    decay = min(decay_factor, 0.5 ** (n_documents / _MAX_HALF_LIFE_DOCUMENTS))
    n_new_words = len(new_frequencies) - len(frequencies)
    return np.pad(frequencies * decay, (0, n_new_words)) + new_frequencies


def compute_keep_mask(
    frequencies: np.ndarray, top_words: np.ndarray, max_words: int, has_half_life: bool
) -> np.ndarray:
    """Return a mask of the words to keep. The topics' `top_words` are evicted last.

    At least a tenth is evicted at a time, since each eviction renumbers every array.
    """
    priorities = frequencies.copy()
    priorities[top_words] += (
        max(frequencies.max(initial=0), _MIN_DOCUMENT_FREQUENCY)
        if top_words.size <= max_words / 2
        else _MIN_DOCUMENT_FREQUENCY
    )
    keep_mask = priorities >= _MIN_DOCUMENT_FREQUENCY if has_half_life else priorities > 0
    if keep_mask.sum() > max_words:
        # Ties keep the higher slot, which is the newer word.
        order = np.argsort(priorities, kind="stable")
        keep_mask[order[: len(frequencies) - max(int(0.9 * max_words), 2)]] = False
    elif len(frequencies) <= max_words and keep_mask.sum() > 0.9 * len(frequencies):
        keep_mask[:] = True
    return keep_mask
