"""The story stage: assign articles to stories, raise their events, and list them in snapshots."""

import dataclasses
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nid_stream.compute.sparse import compute_index_mapping
from nid_stream.persistence.storage import LongList, StateTree
from nid_stream.records.record import NO_STORY
from nid_stream.snapshot.metadata import DocumentMetadata, extract_times
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.story import Story, StoryEvent
from nid_stream.snapshot.summary import format_timestamp
from nid_stream.snapshot.updates import Assignments
from nid_stream.stories import clustering, constants
from nid_stream.stories.articles import ArticleTerms
from nid_stream.stories.clustering import BREAKING, COPY, OPENED, TYPICAL
from nid_stream.stories.coverage import Coverage
from nid_stream.stories.describer import SECONDS_PER_DAY, describe_stories
from nid_stream.stories.tables import StoryTables
from nid_stream.text.encoder import Encoder
from nid_stream.text.filters.duplicates import RING_CAPACITY
from nid_stream.utils.undo_log import UndoLog

LISTED_LARGEST_COUNT, LISTED_ANNOUNCED_COUNT = 40, 20
"""A snapshot lists the largest stories, and the announced ones with the most recent articles."""


class ArticleChunk(NamedTuple):
    """The term counts, metadata and outlets of texts that were tokenised together."""

    terms: ArticleTerms
    metadata: Sequence[DocumentMetadata]
    outlets: Sequence[str | None]


class ArticleBatch(NamedTuple):
    """The input of the story stage.

    Attributes
    ----------
    serials, outcomes : (documents,) as in `Assignments`
    chunks : all the documents, in order; empty for counted words, or if stories are off
    """

    serials: np.ndarray
    outcomes: np.ndarray
    chunks: Sequence[ArticleChunk]


def skip_stories(batch: ArticleBatch) -> Assignments:
    """Return assignments that put no document of `batch` in a story."""
    return Assignments(batch.serials, batch.outcomes, np.full(len(batch.serials), NO_STORY))


class StoryTracker:
    """Clusters articles in their order of arrival. It only reads `encoder`, to spell labels."""

    def __init__(self, encoder: Encoder, next_id: int = 0) -> None:
        self._encoder = encoder
        self.snapshot: Snapshot | None = None
        """The latest snapshot, to whose topics the stories are assigned."""
        self._tables = StoryTables.create(RING_CAPACITY, next_id)
        self._coverage: dict[int, Coverage] = {}  # by story index
        self._events: list[StoryEvent] = []
        self._scratch = clustering.ScratchBuffers.create()

    @property
    def next_id(self) -> int:
        """The id that the next new story will get."""
        return int(self._tables.stream["next_id"][0])

    @next_id.setter
    def next_id(self, story_id: int) -> None:
        self._tables.stream["next_id"] = story_id

    def assign_batch(self, batch: ArticleBatch, is_describing_changes: bool = True) -> Assignments:
        """Assign the next documents to stories.

        Without `is_describing_changes`, the result has no descriptions, which saves time.
        """
        if not batch.chunks:
            return skip_stories(batch)
        story_ids: list[np.ndarray] = []
        merges: list[tuple[int, int]] = []
        changed_stories: list[Story] = []
        for terms, metadata, outlets in batch.chunks:
            days = extract_times(metadata) / SECONDS_PER_DAY
            # 1 January 1970 stands for a missing date, and a future date is an announced event's.
            days[(np.abs(days) < 1) | (days > time.time() / SECONDS_PER_DAY + 1)] = np.nan
            results, start = np.full(len(metadata), -1, clustering.ASSIGNMENT_DTYPE), 0
            while start < len(metadata):
                stop = clustering.assign_articles(
                    terms, days, start, self._tables, self._scratch, results
                )
                if stop == start:
                    serial = metadata[start].serial
                    changed_stories += self._evict_story(serial, is_describing_changes)
                rows, start = slice(start, stop), stop
                merges += self._record_assignments(
                    results[rows], metadata[rows], outlets[rows], days[rows]
                )
            story_ids.append(results["id"])
        return Assignments(
            batch.serials, batch.outcomes, np.concatenate(story_ids), merges, changed_stories
        )

    def _record_assignments(
        self,
        results: np.ndarray,
        metadata: Sequence[DocumentMetadata],
        outlets: Sequence[str | None],
        days: np.ndarray,
    ) -> list[tuple[int, int]]:
        """Record the headlines, outlets and events of the kernel's `results`. Return the merges.

        The kernel stops after an article that raises an event, so only the last one can have any.
        """
        coverage, merges = self._coverage, []
        columns = [results[name].tolist() for name in clustering.ASSIGNMENT_DTYPE.names or ()]
        for story_index, flags, merged_index, story_id, merged_id, article, outlet in zip(
            *columns, metadata, outlets, strict=True
        ):
            if story_index < 0:
                continue
            if flags & OPENED:
                coverage[story_index] = Coverage(article, (outlet.casefold(),) if outlet else ())
                continue
            if outlet:
                coverage[story_index] = coverage[story_index].add_outlet(outlet.casefold())
            if merged_id >= 0:
                if flags & clustering.MERGED_ANNOUNCED:
                    (story,) = self._describe_stories([merged_index])
                    event_time = self._get_event_time(story_index, days[-1])
                    self._emit_event("merged", story, event_time, article.serial + 1, story_id)
                coverage[story_index] = coverage[story_index].merge_with(coverage.pop(merged_index))
                merges.append((merged_id, story_id))
            if not flags & COPY:
                coverage[story_index] = coverage[story_index].add_article(
                    article, bool(flags & TYPICAL)
                )
            if flags & BREAKING:
                (story,) = self._describe_stories([story_index])
                event_time = self._get_event_time(story_index, days[-1])
                self._emit_event("breaking", story, event_time, article.serial + 1)
        return merges

    def _get_event_time(self, story_index: int, trigger_day: float) -> float:
        """Return the time of a story's latest article in seconds, or NaN if `trigger_day` is NaN.

        The article that triggers an event is not the latest if articles arrive out of order.
        """
        last_day = self._tables.stories["last_time"][story_index]
        return float(np.maximum(last_day, trigger_day)) * SECONDS_PER_DAY

    def _evict_story(self, document_count: int, is_describing_changes: bool) -> list[Story]:
        """End the story whose slot is reused next. If it has changed, describe all that have."""
        story_index = int(self._tables.stream["next_slot"][0])
        stories: list[Story] = []
        if self._tables.stories["has_changed"][story_index]:
            changed_indices = self._pop_changed_indices()
            if is_describing_changes:
                stories = self._describe_stories(changed_indices, include_headlines=False)
        self._end_stories(np.array([story_index]), document_count)
        return stories

    def _pop_changed_indices(self) -> list[int]:
        has_changed = self._tables.stories["has_changed"]
        story_indices: list[int] = np.flatnonzero(has_changed).tolist()
        has_changed[story_indices] = False
        return story_indices

    def _end_stories(self, story_indices: np.ndarray, document_count: int) -> None:
        """Emit one `ended` event for each announced story among `story_indices`."""
        stories = self._tables.stories
        story_indices = story_indices[
            stories["is_announced"][story_indices] & ~stories["has_ended"][story_indices]
        ]
        stories["has_ended"][story_indices] = True
        story_indices = story_indices[np.argsort(stories["id"][story_indices])]
        last_times = stories["last_time"][story_indices]
        current_time = self._tables.stream["current_time"]
        end_days = np.clip(current_time, last_times, last_times + constants.MAX_IDLE_DAYS)
        end_times = (end_days * SECONDS_PER_DAY).tolist()
        ended_stories = self._describe_stories(story_indices.tolist())
        for story, event_time in zip(ended_stories, end_times, strict=True):
            self._emit_event("ended", story, event_time, document_count)

    def _emit_event(
        self,
        kind: str,
        story: Story,
        event_time: float,
        document_count: int,
        other_id: int | None = None,
    ) -> None:
        event = StoryEvent(
            kind=kind,
            story=story.id,
            other=other_id,
            headline=story.headline,
            link=story.link,
            label=story.label,
            articles=story.articles,
            outlets=story.outlets,
            topic=story.topic,
            time=format_timestamp(event_time),
            documents=document_count,
            headlines=story.headlines,
        )
        self._events.append(event)

    def _describe_stories(
        self, story_indices: list[int], include_headlines: bool = True
    ) -> list[Story]:
        if not story_indices:
            return []
        return describe_stories(
            story_indices,
            self._tables,
            self._coverage,
            self._encoder,
            self.snapshot,
            include_headlines,
        )

    def save_snapshot_state(self, undo_log: UndoLog) -> None:
        """Save all that `add_to_snapshot` changes."""
        undo_log.save_attributes(self)
        undo_log.save_contents(self._events)
        undo_log.save_contents(self._tables.stories["has_changed"])
        undo_log.save_contents(self._tables.stories["has_ended"])

    def add_to_snapshot(
        self, snapshot: Snapshot, document_count: int, is_describing_changes: bool = True
    ) -> tuple[Snapshot, list[Story]]:
        """Add the current stories, and the events since the last call, to `snapshot`.

        Returns the new snapshot and, with `is_describing_changes`, every story that has changed.
        """
        self.snapshot = snapshot
        stories, stream = self._tables.stories, self._tables.stream[0]
        story_indices = np.flatnonzero(
            (stories["distinct_count"] > 0) & (stories["article_count"] > 1)
        )
        end_times = stories["end_time"][story_indices]
        # A stale story that lies far ahead of the clock was misdated.
        articles_since_join = (
            stream["article_count"] - stories["last_joined_article"][story_indices]
        )
        is_stale = articles_since_join > constants.MAX_LATE_ARTICLES
        is_ahead = end_times > stream["current_time"] + constants.MAX_IDLE_DAYS
        is_idle = end_times < stream["current_time"] - constants.MAX_IDLE_DAYS
        has_expired = is_idle | (is_stale & is_ahead)
        self._end_stories(story_indices[has_expired], document_count)
        listed_indices = self._select_listed_stories(story_indices[~has_expired])
        changed_indices = self._pop_changed_indices()
        listed_stories = dict(
            zip(listed_indices, self._describe_stories(listed_indices), strict=True)
        )
        changed_stories = []
        if is_describing_changes:
            unlisted_indices = [index for index in changed_indices if index not in listed_stories]
            changed_stories = [
                listed_stories[index] for index in changed_indices if index in listed_stories
            ]
            changed_stories += self._describe_stories(unlisted_indices, include_headlines=False)
        events, self._events = tuple(self._events), []
        snapshot = dataclasses.replace(
            snapshot, stories=tuple(listed_stories.values()), story_events=events
        )
        return snapshot, changed_stories

    def _select_listed_stories(self, active_indices: np.ndarray) -> list[int]:
        stories = self._tables.stories[active_indices]
        by_size = np.lexsort((-stories["id"], -stories["article_count"]))
        announced_rows = np.flatnonzero(stories["is_announced"])
        is_listed = np.zeros(len(active_indices), bool)
        is_listed[by_size[:LISTED_LARGEST_COUNT]] = True
        by_recency = np.argsort(-stories["last_joined_article"][announced_rows])
        is_listed[announced_rows[by_recency[:LISTED_ANNOUNCED_COUNT]]] = True
        story_indices: list[int] = active_indices[by_size[is_listed[by_size]]].tolist()
        return story_indices

    def save_slots(self, undo_log: UndoLog) -> None:
        """Save all that `trim_vocabulary` changes."""
        article_count = int(self._tables.stream["article_count"][0])
        undo_log.save_contents(self._tables.centroids[:article_count]["word_slot"])

    def trim_vocabulary(self, keep_mask: np.ndarray) -> None:
        """Drop the vocabulary slots for which `keep_mask` is false, and renumber the others."""
        if not keep_mask.all():
            self._tables.renumber_words(compute_index_mapping(keep_mask))

    def get_state(self) -> StateTree:
        """Return the argument of `restore_state`."""
        return {
            "tables": self._tables.get_state(),
            "coverage": LongList(self._coverage.values()),
            "covered": np.array(list(self._coverage), np.int64),
            "events": [event.to_dict() for event in self._events],
        }

    def restore_state(self, tree: StateTree) -> None:
        """Restore the result of `get_state` into a new tracker."""
        self._tables.restore_state(tree["tables"])
        coverage = map(Coverage.from_state, tree["coverage"])
        self._coverage = dict(zip(tree["covered"].tolist(), coverage, strict=True))
        self._events = list(map(StoryEvent.from_dict, tree["events"]))
