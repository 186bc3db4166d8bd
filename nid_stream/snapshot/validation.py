"""Validate the saved state of a snapshot."""

import numpy as np

from nid_stream.persistence.validation import StateNode
from nid_stream.text.validation import validate_lexicon
from nid_stream.topics.validation import validate_topic_counts


def validate_snapshot(snapshot: StateNode) -> None:
    """Raise `ValueError` unless every array is safe for the inference kernels to read."""
    n_words, n_topics = validate_lexicon(snapshot["lexicon"]), snapshot["topics"].check_list()
    for topic in snapshot["topics"]:
        topic["share"].check_nonnegative()
    snapshot["mass"].check_nonnegative_array(float, n_topics)
    validate_topic_counts(snapshot["counts"], n_words, n_topics)
    snapshot["word_counts"].check_nonnegative_array(float, n_words)
    snapshot["correlations"].check_array(np.float64, n_topics, n_topics)
