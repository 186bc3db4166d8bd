"""Map the seed words of the user's subjects to vocabulary slots."""

from collections.abc import Mapping, Sequence

import numpy as np

from nid_stream.text import Encoder

Subjects = Mapping[str, Sequence[str]]
"""The words of each subject, by name."""


def find_seed_slots(
    subjects: Subjects, encoder: Encoder, mapping: np.ndarray
) -> dict[str, np.ndarray]:
    """Return `mapping[slot]` for each subject's known words. Subjects with none are omitted.

    Each word is looked up both verbatim, like a counted word, and after tokenisation.
    """
    if not subjects:
        return {}
    lexicon, seeds = encoder.freeze(), {}
    for name, words in subjects.items():
        tokenized_slots = lexicon.encode_texts(words, [None] * len(words)).words
        slots = np.union1d(tokenized_slots, lexicon.find_slots(words))
        slots = mapping[slots[slots >= 0]].astype(np.int64)
        if np.any(slots >= 0):
            seeds[name] = slots[slots >= 0]
    return seeds
