"""Tag recent articles with topics at each refresh, and retag them until the topics settle."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nid_stream.archive.schema import SHARE_SCALE
from nid_stream.archive.writing import tags
from nid_stream.persistence.storage import StateTree
from nid_stream.records.record import EMPTY, NO_STORY, Record, RecordBatch, estimate_bytes
from nid_stream.snapshot.result import Snapshot
from nid_stream.topics.constants import SETTLING_DOCUMENTS

_MAX_BUFFERED_ARTICLES = 4 * SETTLING_DOCUMENTS
MAX_TEXT_BYTES = 64 << 20
"""Above this total, the longest buffered texts are truncated. Fitted shares do not use them."""
_RETAG_SHARE_THRESHOLD = 0.1 * SHARE_SCALE


class Tagger:
    """Buffers the articles that a later refresh may tag, in order of serial number.

    `load_texts` returns the stored title and lead for each key, for articles from before a restart.
    """

    def __init__(
        self, state: StateTree | None, load_texts: Callable[[list[int]], list[Record]]
    ) -> None:
        self._chunks = [state["articles"] if state else np.zeros(0, tags.ARTICLE_DTYPE)]
        self._tagged_count: int = state["tagged"] if state else 0
        self._taken_count = len(self._chunks[0])
        self._texts: list[Any] = []
        self._titles: list[str | None] = []
        """Texts and titles of the newest articles, kept while their shares may need inference."""
        self._text_bytes = 0
        self._pending_outcomes: list[tuple[np.ndarray, ...]] = []
        self._load_texts = load_texts

    def add_articles(
        self, serials: Sequence[int], keys: np.ndarray, outlets: list[int], batch: RecordBatch
    ) -> None:
        """Buffer articles before they are passed to the model."""
        new_articles = np.zeros(len(serials), tags.ARTICLE_DTYPE)
        new_articles["serial"] = serials
        new_articles["key"] = keys
        new_articles["outlet"] = outlets
        new_articles["story"] = NO_STORY
        self._chunks.append(new_articles)
        self._texts += batch.texts
        self._titles += batch.titles
        self._text_bytes += estimate_bytes([batch.texts, batch.titles])
        if self._text_bytes > MAX_TEXT_BYTES:
            self._truncate_texts()

    def _truncate_texts(self) -> None:
        """Lower a common length limit until a quarter of `MAX_TEXT_BYTES` is free."""
        max_length = max(map(len, filter(None, [*self._texts, *self._titles])))
        while self._text_bytes > 0.75 * MAX_TEXT_BYTES:
            max_length = 3 * max_length // 4
            for column in (self._texts, self._titles):
                for index, text in enumerate(column):
                    if text and len(text) > max_length:
                        column[index] = _truncate_text(text, max_length)
            self._text_bytes = estimate_bytes([self._texts, self._titles])

    def record_outcomes(
        self, serials: np.ndarray, outcomes: np.ndarray, stories: np.ndarray
    ) -> None:
        """Queue the model's outcome and story id for each of `serials`."""
        self._pending_outcomes.append((serials, outcomes, stories))

    def _consolidate_articles(self) -> np.ndarray:
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]
        articles = self._chunks[0]
        for serials, outcomes, stories in self._pending_outcomes:
            match_indices, rows = _find_in_sorted(serials, articles["serial"])
            articles["outcome"][rows] = outcomes[match_indices]
            articles["story"][rows] = stories[match_indices]
        self._pending_outcomes = []
        return articles

    def take_new_articles(self, end_serial: int) -> np.ndarray:
        """Return the articles below `end_serial` that no earlier call has returned."""
        articles = self._consolidate_articles()
        start = self._taken_count
        self._taken_count = int(np.searchsorted(articles["serial"], end_serial))
        return articles[start : self._taken_count].copy()

    def tag_articles(
        self,
        snapshot: Snapshot,
        serials: np.ndarray,
        compute_shares: Callable[[np.ndarray], np.ndarray],
        end_serial: int,
        is_settled: bool,
        hidden_topic_ids: Sequence[int],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tag the articles below `end_serial`. `serials` are those that the refresh fitted.

        If `is_settled`, an article is retagged only if a new topic becomes its leading topic. If
        its topic has ended, it keeps its tags, since the remaining topics do not model its content.
        An article whose topic is in `hidden_topic_ids` is never retagged.

        Return the new and the previous values of the changed articles that were already taken.
        """
        articles, topic_ids = self._consolidate_articles(), snapshot.topic_ids
        end = int(np.searchsorted(articles["serial"], end_serial))
        new_topic_ids = [
            event.topic for event in snapshot.events if event.kind in ("born", "split")
        ]
        topics_changed = any(event.kind != "surging" for event in snapshot.events)
        start = self._tagged_count if is_settled and not new_topic_ids else 0
        updated_tags = articles["tags"][:end].copy()

        match_indices, rows = _find_in_sorted(serials, articles["serial"][start:end])
        updated_tags[start + rows] = tags.compute_tags(compute_shares(match_indices), topic_ids)
        is_unfitted = articles["outcome"][:end] != EMPTY
        is_unfitted[start + rows] = False
        is_unfitted[: 0 if topics_changed and not is_settled else self._tagged_count] = False
        if len(unfitted_rows := np.flatnonzero(is_unfitted)):
            inferred_shares = snapshot.transform_records(self._get_records(unfitted_rows))
            updated_tags[unfitted_rows] = tags.compute_tags(inferred_shares, topic_ids)

        old_tags = articles["tags"][: self._tagged_count]
        new_tags = updated_tags[: self._tagged_count]
        old_leading_topics = tags.get_leading_topics(old_tags)
        new_leading_topics = tags.get_leading_topics(new_tags)
        if is_settled:
            is_changed = np.isin(new_leading_topics, new_topic_ids)
            is_changed &= np.isin(old_leading_topics, [*topic_ids, tags.NO_TOPIC])
        else:
            share_changes = np.abs(new_tags["share"] - old_tags["share"].astype(int))[:, 0]
            is_ended_tag = (old_tags["share"] > 0) & ~np.isin(old_tags["topic"], topic_ids)
            is_changed = new_leading_topics != old_leading_topics
            is_changed |= share_changes > _RETAG_SHARE_THRESHOLD
            is_changed |= is_ended_tag.any(axis=1)
        is_changed &= ~np.isin(old_leading_topics, hidden_topic_ids)
        changed_rows = np.append(np.flatnonzero(is_changed), np.arange(self._tagged_count, end))
        taken_rows = changed_rows[changed_rows < self._taken_count]
        previous_articles = articles[taken_rows]
        articles["tags"][changed_rows] = updated_tags[changed_rows]
        self._tagged_count = end
        return articles[taken_rows], previous_articles

    def evict_articles(self, fitted_serials: np.ndarray, is_settled: bool) -> None:
        """Drop the taken articles that no later refresh will tag."""
        articles = self._consolidate_articles()
        start = max(self._taken_count - _MAX_BUFFERED_ARTICLES, 0)
        if is_settled and len(fitted_serials):
            start = max(start, int(np.searchsorted(articles["serial"], fitted_serials.min())))
        self._chunks = [articles[start:].copy()]
        self._tagged_count = max(self._tagged_count - start, 0)
        self._taken_count -= start
        needed_count = len(self._chunks[0]) - (self._tagged_count if is_settled else 0)
        evicted_slice = slice(max(len(self._texts) - needed_count, 0))
        del self._texts[evicted_slice], self._titles[evicted_slice]
        self._text_bytes = estimate_bytes([self._texts, self._titles])

    def _get_records(self, rows: np.ndarray) -> list[Record]:
        """Return the titles and texts of ascending `rows`, from memory or else the archive."""
        articles = self._consolidate_articles()
        offset = len(articles) - len(self._texts)
        stored_records = self._load_texts(articles["key"][rows[rows < offset]].tolist())
        indices = (rows[rows >= offset] - offset).tolist()
        return stored_records + [
            Record(self._texts[index], self._titles[index]) for index in indices
        ]

    def get_state(self) -> StateTree:
        """Return the constructor's `state`. Every article must have been taken."""
        return {"articles": self._consolidate_articles(), "tagged": self._tagged_count}


def _truncate_text(text: Any, max_length: int) -> Any:
    """Return the first `max_length` characters of raw text, or entries of counted words."""
    if isinstance(text, str):
        return text[:max_length]
    return dict(itertools.islice(text.items(), max_length))


def _find_in_sorted(values: np.ndarray, sorted_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `values` and in `sorted_values` of the elements that are in both."""
    insertion_indices = np.searchsorted(sorted_values, values)
    match_indices = np.flatnonzero(insertion_indices < len(sorted_values))
    is_equal = sorted_values[insertion_indices[match_indices]] == values[match_indices]
    match_indices = match_indices[is_equal]
    return match_indices, insertion_indices[match_indices]
