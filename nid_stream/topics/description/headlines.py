"""Select the recent documents that are typical of each topic."""

import operator

import numpy as np

from nid_stream.snapshot.metadata import DocumentMetadata, build_headline
from nid_stream.snapshot.summary import Headline, Topic
from nid_stream.topics.window import Window

_MAX_HEADLINES = 5

_get_title = operator.itemgetter(0)  # of a DocumentMetadata


def select_topic_headlines(
    window: Window, metadata: list[DocumentMetadata], previous_topics: list[Topic | None]
) -> list[tuple[Headline, ...]]:
    """Return, for each topic, the headlines of recent documents that are mostly about it.

    A topic with too few such documents reuses the headlines of its entry in `previous_topics`.
    """
    ranked_rows = _rank_documents(window, metadata, len(previous_topics))
    return [
        select_distinct_headlines(
            metadata, rows, previous_topic.headlines if previous_topic else ()
        )
        for rows, previous_topic in zip(ranked_rows, previous_topics, strict=True)
    ]


def select_distinct_headlines(
    metadata: list[DocumentMetadata],
    rows: np.ndarray,
    fallback_headlines: tuple[Headline, ...] = (),
) -> tuple[Headline, ...]:
    """Return the first distinct headlines of `rows`, padded with `fallback_headlines`."""
    headlines_by_title: dict[str, Headline] = {}
    candidates = [metadata[row] for row in rows[: 4 * _MAX_HEADLINES].tolist()]
    candidates.sort(key=lambda entry: "\N{REPLACEMENT CHARACTER}" in (entry.title or ""))
    for entry in candidates[: 2 * _MAX_HEADLINES]:
        if len(headlines_by_title) < _MAX_HEADLINES:
            headline = build_headline(entry)
            headlines_by_title.setdefault(headline.title, headline)
    for headline in fallback_headlines:
        headlines_by_title.setdefault(headline.title, headline)
    headlines_by_title.pop("", None)
    return tuple(headlines_by_title.values())[:_MAX_HEADLINES]


def _rank_documents(
    window: Window, metadata: list[DocumentMetadata], n_topics: int
) -> list[np.ndarray]:
    """Return, for each topic, the titled rows in which it has the largest share, best first."""
    if not any(map(_get_title, metadata)):
        return [np.zeros(0, int)] * n_topics
    rows = np.flatnonzero(np.fromiter(map(_get_title, metadata), bool, len(metadata)))
    sizes, top_topics = window.documents.sizes, window.mixtures.argmax(axis=1)
    scores = window.mixtures[np.arange(len(window)), top_topics] / window.compute_lengths()
    scores = scores * window.weights**0.25
    # With a half-life, the newest documents have the highest weights, whatever their arrival order.
    scores[np.argsort(window.weights, kind="stable")] *= np.linspace(0.6, 1, len(metadata))
    # A few words can fit one topic perfectly without being typical of it.
    scores *= sizes / (sizes + 0.25 * np.median(sizes) + 1)
    rows = rows[np.argsort((2 * top_topics - scores)[rows])]
    return np.split(rows, np.searchsorted(top_topics[rows], np.arange(1, n_topics)))
