"""Validate the saved state of the topic stage: its clock, learner and trends."""

import numpy as np

from nid_stream.compute import simd
from nid_stream.persistence.validation import MAX_COUNT, StateNode
from nid_stream.topics.prior.fit import FAMILIES
from nid_stream.topics.tracking.identity import CORE_WORD_COUNT, RANKED_WORD_COUNT


def validate_topic_stage(stage: StateNode, vocabulary_size: int) -> int:
    """Validate `stage` against the encoder's `vocabulary_size`. Return the topic count."""
    learner, forgetting = stage["learner"], stage["forgetting"]
    n_words = len(forgetting["use"].check_nonnegative_array(float, None))
    forgetting["use"].require(n_words <= vocabulary_size, "has more words than the encoder")
    _validate_clock(forgetting)
    _validate_statistics(learner["statistics"], n_words)
    n_topics = _validate_topics(learner, n_words)
    _validate_prior_fit(learner["prior_fit"])

    window = learner["window"]
    window.check_list(5)
    n_documents = stage["describer"]["notes"].check_list(window.check_documents(n_words))
    window[3].check_nonnegative_array(float, n_documents)
    window[4].check_finite_array(np.float32, n_documents, simd.compute_padded_width(n_topics))
    for name in learner["progress"].value:
        learner["progress"][name].check_nonnegative()
    learner["progress"]["unrefined"].check_count(n_documents)
    _validate_trends(stage["describer"]["trends"], n_topics)
    return n_topics


def validate_topic_counts(counts: StateNode, n_words: int, n_topics: int) -> None:
    """Validate a padded (words, topics) matrix. With no topics, it may have fewer rows."""
    counts.require(n_topics <= simd.MAX_WIDTH, "has too many topics")
    width = simd.compute_padded_width(n_topics)
    row_count = len(counts.check_finite_array(np.float32, n_words if n_topics else None, width))
    counts.require(row_count <= n_words, "has the wrong shape")


def _validate_clock(forgetting: StateNode) -> None:
    clock, ages = forgetting["clock"], forgetting["ages"]
    clock["recent"].check_finite_array(float, None)
    reading_count = len(clock["readings"].check_finite_array(float, None))
    clock["medians"].check_finite_array(float, reading_count)
    ages["dates"].check_array(float, len(ages["sizes"].check_nonnegative_array(float, None)))


def _validate_statistics(statistics: StateNode, n_words: int) -> None:
    statistics["tokens"].check_nonnegative_array(float, n_words)
    statistics["document_counts"].check_nonnegative_array(float, n_words, 2)
    statistics["lengths"].check_nonnegative_array(float, None)
    statistics["seen"].check_count()
    statistics["memory"].check_nonnegative()

    moments = statistics["moments"]
    moments["rank"].check_count(simd.MAX_WIDTH)
    moments["most_words"].check_count()
    moments["totals"].check_finite_array(float, 3)
    moment_word_count = len(moments["first"].check_finite_array(float, None))
    moments["first"].require(moment_word_count <= n_words, "has the wrong shape")
    n_rows = len(moments["words"].check_indices(np.int64, None, below=moment_word_count))
    rank = moments["factor"].check_finite_array(np.float32, n_rows, None).shape[1]
    moments["whitener"].check_finite_array(np.float32, n_rows, rank)
    n_axes = len(moments["tensor"].check_finite_array(np.float32, None, None, None))
    moments["tensor"].check_array(np.float32, n_axes, n_axes, n_axes)
    moments.require(n_axes <= rank <= simd.MAX_WIDTH, "has the wrong rank")


def _validate_topics(learner: StateNode, n_words: int) -> int:
    topics, identities = learner["topics"], learner["identities"]
    next_id = identities["next_id"].check_count(MAX_COUNT)
    n_topics = len(topics["ids"].check_indices(np.int64, None, below=next_id))
    validate_topic_counts(topics["counts"], n_words, n_topics)
    n_rows, width = topics["counts"].value.shape
    settled_row_count = len(topics["settled"].check_finite_array(np.float32, None, width))
    topics["settled"].require(settled_row_count <= n_rows, "has the wrong shape")
    topics["mass"].check_finite_array(float, n_topics)
    topics["usage"].check_finite_array(float, n_topics)
    topics["worth"].check_array(float, n_topics)
    top_word_count = min(RANKED_WORD_COUNT, n_words) if n_topics else None
    identities["top"].check_indices(np.int64, n_topics, top_word_count, below=n_words)
    identities["first_words"].check_indices(
        np.int64, n_topics, CORE_WORD_COUNT, below=n_words, low=-1
    )
    for index in range(len(learner["anchors"].value)):
        anchor = learner["anchors"][index]
        anchor.check_list(4)
        anchor_word_count = len(anchor[1].check_indices(np.int64, None, below=n_words))
        anchor[2].check_nonnegative_array(np.float32, anchor_word_count)
    return n_topics


def _validate_prior_fit(fit: StateNode) -> None:
    fit["chosen"].check_count(len(FAMILIES) - 1)
    fit["documents"].check_count()
    fit["sums"].check_finite_array(float, 2, 2)
    fit["evidence"].check_finite_array(float, len(FAMILIES))
    fit["scatter"].check_finite_array(float, len(FAMILIES), len(FAMILIES))


def _validate_trends(trends: StateNode, n_topics: int) -> None:
    bucket_count = len(trends["ends"].check_nonnegative_array(float, None))
    trends["times"].check_array(float, bucket_count)
    trends["sizes"].check_nonnegative_array(float, bucket_count)
    n_columns = len(trends["watched"].check_nonnegative_array(float, n_topics or None))
    trends["shares"].check_array(float, bucket_count, n_columns)
    trends["surging"].check_array(bool, n_columns)
