"""Turn the learner's columns into topics with ids, words, headlines, trends and events."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nid_stream.compute import dense
from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import LongList, StateTree
from nid_stream.snapshot.metadata import DocumentMetadata, extract_times
from nid_stream.snapshot.summary import (
    Event,
    Headline,
    HistoryPoint,
    Related,
    Topic,
    Word,
    build_named_tuples,
    build_topic_label,
    format_timestamp,
)
from nid_stream.text import Encoder
from nid_stream.text.forms import select_one_per_group, truncate_to_groups
from nid_stream.topics.description.event_times import compute_event_time
from nid_stream.topics.description.headlines import (
    select_distinct_headlines,
    select_topic_headlines,
)
from nid_stream.topics.description.surges import SurgeExplainer
from nid_stream.topics.learner import Learner, RefreshResult
from nid_stream.topics.scores import compute_coherence
from nid_stream.topics.tracking.identity import CORE_WORD_COUNT
from nid_stream.topics.tracking.trends import Trends
from nid_stream.topics.window import Window

_MAX_WORDS, _MAX_DISTINCTIVE_WORDS, _MAX_PHRASES, _MAX_RELATED_TOPICS = 25, 10, 12, 5
_MAX_CORRELATION_DOCUMENTS = 8192
"""Correlations are computed from at most this many of the latest documents."""


class TopicDescription(NamedTuple):
    """Topics in order of id, their events, and their correlations of shape (topics, topics)."""

    topics: tuple[Topic, ...]
    events: tuple[Event, ...]
    correlations: np.ndarray
    metadata: list[DocumentMetadata]
    """One entry for each document that the refresh fitted."""
    compute_shares: Callable[[np.ndarray], np.ndarray]
    """Maps row indices of those documents to shares of shape (rows, topics)."""
    documents: Documents


class TopicDescriber:
    """Describes topics. Its state is their trends, and the metadata of the window's documents."""

    def __init__(self) -> None:
        self._metadata: list[DocumentMetadata] = []
        self._trends = Trends()

    def describe_topics(
        self,
        learner: Learner,
        outcome: RefreshResult,
        encoder: Encoder,
        previous_topics: tuple[Topic, ...],
        metadata: list[DocumentMetadata],
        learned_count: int,
        current_time: float | None,
        history: Trends | None = None,
    ) -> TopicDescription:
        """Describe the result of a refresh that added the documents of `metadata`.

        `learned_count` is the total so far. If `history` is passed, these trends over the whole
        stream replace the accumulated ones.
        """
        window, ids = outcome.fitted_window, learner.topics.ids
        all_metadata = self._metadata + metadata
        self._metadata = [all_metadata[row] for row in outcome.retained_rows.tolist()]
        topics_by_id = {topic.id: topic for topic in previous_topics}

        def compute_shares(rows: np.ndarray) -> np.ndarray:
            tokens = window.mixtures[rows][:, : len(ids)]
            return np.asarray(tokens / tokens.sum(axis=1, keepdims=True))

        if not len(ids):
            return TopicDescription(
                (), (), np.zeros((0, 0)), [], compute_shares, Documents.create_empty()
            )
        surges = []
        if history:
            self._trends = history
        else:
            columns = {topic.id: column for column, topic in enumerate(previous_topics)}
            previous_columns = np.array([columns.get(topic_id, -1) for topic_id in ids.tolist()])
            # A new topic may report a surge in this block, but none from earlier blocks.
            self._trends.remap_topics(previous_columns, checked_until=learned_count - len(metadata))
            # While the window holds the whole stream, rebuild the trends to give new topics a
            # history.
            if len(window) == learner.statistics.document_count and previous_columns.min() < 0:
                self._trends.clear()
                metadata = all_metadata
            surges = self._update_trends(len(ids), metadata, window, learned_count)
        correlations = _compute_correlations(window, len(ids))
        previous_by_column = [topics_by_id.get(topic_id) for topic_id in ids.tolist()]
        topic_headlines = select_topic_headlines(window, all_metadata, previous_by_column)
        hidden_ids = {topic.id for topic in previous_topics if topic.hidden}
        hidden_ids |= {
            new_id
            for kind, new_id, old_id in outcome.changes
            if kind == "born" and old_id in hidden_ids
        }
        topics = self._build_topics(
            learner, encoder, previous_by_column, hidden_ids, correlations, topic_headlines
        )
        topics_by_id |= {topic.id: topic for topic in topics}
        if outcome.changes:
            changed_topics = [topics_by_id[change.topic_id] for change in outcome.changes]
            current_time = compute_event_time(
                extract_times(all_metadata),
                (headline for topic in changed_topics for headline in topic.headlines),
                current_time,
            )
        events = [
            _build_event(
                kind,
                topics_by_id[topic_id],
                other_id,
                current_time,
                learned_count,
                initial=not previous_topics,
            )
            for kind, topic_id, other_id in outcome.changes
        ]
        explainer = SurgeExplainer(window, len(encoder))
        for column, median_time, end, size in surges:
            stop = max(len(window) - (learned_count - end), 1)
            start = max(stop - size, 0)
            rising_slots, rows = explainer.explain_surge(range(start, stop), column)
            rising = tuple(encoder.build_phrases(rising_slots))
            headlines = select_distinct_headlines(all_metadata, rows)
            bucket_times = extract_times(all_metadata[start:stop])
            time = compute_event_time(bucket_times, headlines, median_time)
            event = _build_event("surging", topics[column], None, time, end)
            events.append(dataclasses.replace(event, rising=rising, headlines=headlines))
        return TopicDescription(
            topics, tuple(events), correlations, all_metadata, compute_shares, window.documents
        )

    def _update_trends(
        self, n_topics: int, metadata: list[DocumentMetadata], window: Window, learned_count: int
    ) -> list[tuple[int, float, int, int]]:
        """Add new documents to the trends. Return (column, median time, end, size) by surge."""
        trends = self._trends
        if metadata:
            document_numbers = learned_count - np.arange(len(metadata))[::-1]
            mixtures = window.slice_from(len(window) - len(metadata)).mixtures
            trends.extend(document_numbers, extract_times(metadata), mixtures, np.arange(n_topics))
        surges = [
            (topic, trends.times[bucket], int(trends.ends[bucket]), int(trends.sizes[bucket]))
            for topic, bucket in trends.detect_surges()
        ]
        trends.compact()
        return surges

    def _build_topics(
        self,
        learner: Learner,
        encoder: Encoder,
        previous_by_column: list[Topic | None],
        hidden_ids: set[int],
        correlations: np.ndarray,
        topic_headlines: list[tuple[Headline, ...]],
    ) -> tuple[Topic, ...]:
        topics, trends, shares = learner.topics, self._trends, learner.compute_shares()
        ids, top_slots, words = topics.ids, learner.identities.top_words, encoder.words
        alphas = learner.prior_fit.prior.alphas(shares)
        window = learner.window
        recent_documents = window.slice_from(window.find_suffix_start(2000, 400_000)).documents
        _, npmi = compute_coherence(top_slots[:, :CORE_WORD_COUNT], recent_documents, len(words))
        counts = topics.counts[top_slots, np.arange(len(ids))[:, None]]
        weights = counts / topics.mass[:, None]
        # The fraction of a word's tokens that belong to this topic.
        word_totals = dense.sum_rows(topics.counts[top_slots.ravel()]).reshape(top_slots.shape)
        exclusivity = counts / word_totals
        by_lift = np.argsort(-weights * exclusivity**3, axis=1, kind="stable").tolist()
        by_relevance = np.argsort(-weights * exclusivity**0.6, axis=1, kind="stable").tolist()
        related = _find_related_topics(correlations, ids)
        ends = trends.ends.astype(int).tolist()
        times = list(map(format_timestamp, trends.times.tolist()))
        series = trends.shares.T.round(6).tolist()
        first_buckets = np.count_nonzero(np.isnan(trends.shares), axis=0).tolist()

        subjects = {topic_id: name for name, topic_id in learner.identities.subject_ids.items()}
        results = []
        for column, (previous_topic, first_bucket) in enumerate(
            zip(previous_by_column, first_buckets, strict=True)
        ):
            slots, forms = top_slots[column], encoder.group_word_forms(top_slots[column])
            ranked_words = build_named_tuples(
                Word, map(words.__getitem__, slots.tolist()), weights[column].tolist()
            )
            phrase_ranks = truncate_to_groups(by_relevance[column], forms, _MAX_PHRASES)
            phrases = tuple(encoder.build_phrases(slots[phrase_ranks]))
            history = series[column][first_bucket:]
            top_words = select_one_per_group(ranked_words, range(len(ranked_words)), forms)
            distinctive_words = select_one_per_group(ranked_words, by_lift[column], forms)
            name = previous_topic.name if previous_topic else subjects.get(ids[column])
            results.append(
                Topic(
                    id=int(ids[column]),
                    label=build_topic_label(name, phrases),
                    name=name,
                    hidden=ids[column] in hidden_ids,
                    share=float(shares[column]),
                    recent_share=history[-1] if history else float(shares[column]),
                    surging=bool(trends.is_surging[column]),
                    alpha=float(alphas[column]),
                    coherence=float(npmi[column]),
                    words=top_words[:_MAX_WORDS],
                    distinctive=distinctive_words[:_MAX_DISTINCTIVE_WORDS],
                    phrases=phrases,
                    headlines=topic_headlines[column],
                    related=related[column],
                    history=build_named_tuples(
                        HistoryPoint, ends[first_bucket:], times[first_bucket:], history
                    ),
                )
            )
        return tuple(results)

    def get_state(self) -> StateTree:
        """Return the argument of `restore_state`."""
        return {"notes": LongList(self._metadata), "trends": self._trends.get_state()}

    def restore_state(self, tree: StateTree) -> None:
        """Restore the state that `get_state` returned."""
        self._metadata = list(map(DocumentMetadata.from_state, tree["notes"]))
        self._trends = Trends.from_state(tree["trends"])


def _build_event(
    kind: str,
    topic: Topic,
    other_id: int | None,
    time: float | None,
    learned_count: int,
    initial: bool = False,
) -> Event:
    words = tuple(word.word for word in topic.words[:CORE_WORD_COUNT])
    return Event(
        kind, topic.id, other_id, topic.label, words, format_timestamp(time), learned_count, initial
    )


def _find_related_topics(correlations: np.ndarray, ids: np.ndarray) -> list[tuple[Related, ...]]:
    off_diagonal = correlations - np.eye(len(ids))
    nearest = np.argsort(-off_diagonal, axis=1, kind="stable")[:, :_MAX_RELATED_TOPICS]
    values = np.take_along_axis(off_diagonal, nearest, axis=1)
    rows = zip(
        ids[nearest].tolist(), values.tolist(), (values > 0).sum(axis=1).tolist(), strict=True
    )
    return [
        build_named_tuples(Related, related_ids[:count], row_values)
        for related_ids, row_values, count in rows
    ]


def _compute_correlations(window: Window, n_topics: int) -> np.ndarray:
    window = window.slice_from(max(0, len(window) - _MAX_CORRELATION_DOCUMENTS))
    weights = (window.weights / window.weights.sum()).astype(np.float32)
    centered = window.compute_proportions(n_topics)
    centered -= weights @ centered
    centered *= np.sqrt(weights)[:, None]
    covariance = dense.compute_inner_products(centered, centered)
    standard_deviations = np.sqrt(np.diag(covariance)).clip(1e-9)
    correlations = np.clip(covariance / np.outer(standard_deviations, standard_deviations), -1, 1)
    np.fill_diagonal(correlations, 1)
    return correlations
