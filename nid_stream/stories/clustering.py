"""Assign each article to the most similar story or to a new one, and merge similar stories."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nid_stream.compute import simd
from nid_stream.compute.jit import in_place_kernel, subroutine
from nid_stream.stories import bursts, clock, vectors
from nid_stream.stories import constants as c
from nid_stream.stories.articles import ArticleTerms
from nid_stream.stories.tables import ENTRY_DTYPE, StoryTables

OPENED, TYPICAL, COPY, BREAKING, MERGED_ANNOUNCED = 1, 2, 4, 8, 16
"""Flags of an assignment: the article opened its story, became its headline, was a copy, triggered
its announcement, or caused the merge of an announced story.
"""

ASSIGNMENT_DTYPE = np.dtype(
    [(name, "i8") for name in ("slot", "flags", "merged_slot", "id", "merged_id")]
)
"""An article's story, and the story that the article caused to merge into it. -1 is none."""

_MAX_EVICTION_CREDIT = 3
_ENTRIES_PER_CACHE_LINE = 64 // ENTRY_DTYPE.itemsize
_MAX_SIZE_FACTOR = 1e6**c.SIZE_EXPONENT  # For a story of a million articles.
# A story less similar to the article is not considered for a merge.
_MIN_CANDIDATE_SIMILARITY = 0.03


class ScratchBuffers(NamedTuple):
    """Preallocated buffers for `assign_articles`.

    `dense` has shape (TERM_COUNT,) and is all zero between calls. `weights` and `vector` hold one
    article's term weights, and `candidates` the indices of similar stories.
    """

    dense: np.ndarray
    weights: np.ndarray
    vector: np.ndarray
    candidates: np.ndarray

    @classmethod
    def create(cls) -> Self:
        """Allocate buffers that can be reused across calls."""
        candidates = np.empty(c.INDEXED_TERM_COUNT * c.MAX_POSTINGS, np.int64)
        return cls(
            np.zeros(c.TERM_COUNT, np.float32),
            np.empty(c.MAX_TOKEN_POSITION + 1),
            np.empty(c.MAX_VECTOR_LENGTH, ENTRY_DTYPE),
            candidates,
        )


@in_place_kernel
def assign_articles(
    articles: ArticleTerms,
    times: np.ndarray,
    start: int,
    tables: StoryTables,
    scratch: ScratchBuffers,
    assignments: np.ndarray,
) -> int:
    """Fill `assignments` from index `start`, and return the index of the first unassigned article.

    Stops after an article that raises an event, and before reusing the slot of a story that has not
    yet been described or ended. `times` are in days, NaN where missing.
    """
    stream, stories = tables.stream[0], tables.stories
    dense, weights, vector, candidates = scratch
    for article in range(start, len(times)):
        counts = articles.counts[articles.indptr[article] : articles.indptr[article + 1]]
        result, row = assignments[article], articles.rows[article]
        if not len(counts):
            if row >= 0:
                _count_copy(stories, tables.originals[row], times[article], result)
            continue
        if not _find_free_slot(stream, stories):
            return article

        time = clock.resolve_time(stream, times[article])
        bursts.decay_counts(stream, tables.terms, clock.advance_clock(stream, tables.times, time))
        stream.article_count += 1
        vector_length = vectors.build_tfidf_vector(counts, tables.terms, stream, weights, vector)
        article_vector = vector[:vector_length]
        scale = vectors.compute_length_factor(article_vector)
        story_index, candidate_count = _find_nearest_story(
            tables, article_vector, scale, time, dense, candidates
        )
        result.flags = OPENED if story_index < 0 else 0
        if story_index < 0:
            story_index = _open_story(stream, stories, time)

        is_timely = time >= stream.current_time - c.MAX_LATENESS_DAYS
        story, centroid = stories[story_index], tables.centroids[story_index]
        is_small = (
            story.distinct_count < c.EMERGING_MAX_ARTICLES
            or story.distinct_count < c.EMERGING_MAX_FRACTION * stream.article_count
        )
        is_emerging = is_small and time < story.start_time + c.EMERGING_MAX_DAYS
        story_entries = centroid[: story.centroid_length * is_emerging]
        vectors.scatter_vector(story_entries, 1.0, dense)
        bursts.add_term_counts(
            stream, tables.terms, counts, dense, len(story_entries) > 0, is_timely
        )
        vectors.scatter_vector(story_entries, 0.0, dense)
        _add_article(story, centroid, article_vector, time, times[article], dense)
        if not result.flags:
            other_index = _find_merge_candidate(
                tables, story_index, candidates[:candidate_count], scale, time, dense
            )
            if other_index >= 0:
                # The larger story survives the merge, or the older one in a tie.
                other = stories[other_index]
                if (other.distinct_count, story.id) > (story.distinct_count, other.id):
                    story_index, other_index = other_index, story_index
                result.merged_slot, result.merged_id = other_index, stories[other_index].id
                result.flags |= MERGED_ANNOUNCED * stories[other_index].is_announced
                _merge_stories(tables, story_index, other_index, dense)

        story, centroid = stories[story_index], tables.centroids[story_index]
        result.slot = story_index
        result.id = story.id
        story.last_joined_article = stream.article_count
        story.eviction_credit = min(story.distinct_count - 1, _MAX_EVICTION_CREDIT)
        story.has_changed = story.article_count > 1
        if row >= 0:
            tables.originals[row].slot, tables.originals[row].id = story_index + 1, story.id
        top_entries = centroid[: min(np.int64(story.centroid_length), c.INDEXED_TERM_COUNT)]
        _update_postings(tables.postings, top_entries, story_index)
        headline = counts[: min(articles.headline_lengths[article], c.MAX_HEADLINE_TERMS)]
        if _try_replace_headline(story, centroid, tables.headlines[story_index], headline, dense):
            result.flags |= TYPICAL
        if is_timely and bursts.try_announce(stream, tables.terms, story, centroid):
            result.flags |= BREAKING
        if result.flags & (BREAKING | MERGED_ANNOUNCED):
            return article + 1
    return len(times)


@subroutine
def _count_copy(stories: np.ndarray, original: Any, time: float, result: Any) -> None:
    """Count a copy in the story of its `original`, unless that story has been evicted."""
    story_index, story_id = original.slot - 1, original.id
    if story_index < 0:
        return
    while stories[story_index].id == story_id and stories[story_index].successor_id >= 0:
        merged_story = stories[story_index]
        story_index, story_id = merged_story.successor_slot, merged_story.successor_id
    result.id, story = story_id, stories[story_index]
    if story.id == story_id:
        result.slot, result.flags = story_index, COPY
        story.article_count += 1
        story.has_changed = True
        if not math.isnan(time) and _compute_time_gap(story, time) <= c.MAX_IDLE_DAYS:
            _extend_time_range(story, time, time)


@subroutine
def _find_free_slot(stream: Any, stories: np.ndarray) -> bool:
    """Advance `stream.next_slot` to the next story to evict. Return whether it is reusable now."""
    while stories[stream.next_slot].eviction_credit > 0:
        stories[stream.next_slot].eviction_credit -= 1
        stream.next_slot = (stream.next_slot + 1) % c.MAX_STORIES
    story = stories[stream.next_slot]
    return not (story.has_changed or (story.is_announced and not story.has_ended))


@subroutine
def _open_story(stream: Any, stories: np.ndarray, time: float) -> int:
    story_index, story = stream.next_slot, stories[stream.next_slot]
    story.id, story.successor_id = stream.next_id, -1
    story.article_count = story.distinct_count = story.centroid_length = story.headline_length = 0
    story.first_time = story.last_time = np.nan
    story.start_time = story.end_time = time
    story.recent_count = 0
    story.is_in_cooldown = story.is_announced = story.has_ended = False
    stream.next_id += 1
    stream.next_slot = (story_index + 1) % c.MAX_STORIES
    return story_index


@subroutine
def _compute_time_gap(story: Any, time: float) -> float:
    """Return the days by which `time` lies outside the story's time range."""
    return float(max(story.start_time - time, 0.0) + max(time - story.end_time, 0.0))


@subroutine
def _compute_time_decay(story: Any, time: float) -> float:
    half_lives = _compute_time_gap(story, time) / c.GAP_HALF_LIFE_DAYS
    return float(c.MIN_TIME_DECAY + (1 - c.MIN_TIME_DECAY) * 0.5**half_lives)


@subroutine
def _find_nearest_story(
    tables: StoryTables,
    vector: np.ndarray,
    scale: float,
    time: float,
    dense: np.ndarray,
    candidates: np.ndarray,
) -> tuple[int, int]:
    """Return the index of the story to join or -1, and the number of `candidates` written."""
    article, stories = tables.stream[0].article_count, tables.stories
    match_count = 0
    for entry in vector[: c.INDEXED_TERM_COUNT]:
        simd.prefetch(tables.postings, entry.term * c.MAX_POSTINGS)
    # This loop does not branch on a story, so the memory loads overlap.
    for entry in vector[: c.INDEXED_TERM_COUNT]:
        for posting in tables.postings[entry.term]:
            if not posting:
                break
            story, candidates[match_count] = stories[np.uint32(posting - 1)], posting - 1
            is_current = (story.distinct_count > 0) & (
                _compute_time_gap(story, time) <= c.MAX_IDLE_DAYS
            )
            match_count += is_current & (story.last_compared_article != article)
            story.last_compared_article = article
    best_index, best_similarity, candidate_count = -1, c.JOIN_THRESHOLD, 0
    vectors.scatter_vector(vector, scale, dense)
    for rank in range(match_count):
        story_index, prefetch_index = candidates[rank], candidates[min(rank + 2, match_count - 1)]
        for offset in range(0, stories[prefetch_index].centroid_length, _ENTRIES_PER_CACHE_LINE):
            simd.prefetch(tables.centroids, prefetch_index * c.MAX_VECTOR_LENGTH + offset)
        story = stories[story_index]
        centroid = tables.centroids[story_index, : story.centroid_length]
        similarity = vectors.compute_similarity(centroid, dense) / story.centroid_norm
        candidates[candidate_count] = story_index
        candidate_count += similarity > _MIN_CANDIDATE_SIMILARITY
        if similarity * _MAX_SIZE_FACTOR > best_similarity:
            similarity *= _compute_time_decay(story, time) * story.distinct_count**c.SIZE_EXPONENT
            if similarity > best_similarity:
                best_index, best_similarity = story_index, similarity
    vectors.scatter_vector(vector, 0.0, dense)
    return best_index, candidate_count


@subroutine
def _find_merge_candidate(
    tables: StoryTables,
    story_index: int,
    candidates: np.ndarray,
    scale: float,
    time: float,
    dense: np.ndarray,
) -> int:
    """Return the index of the most similar candidate above `MERGE_THRESHOLD`, or -1."""
    story = tables.stories[story_index]
    best_index = -1
    best_similarity = c.MERGE_THRESHOLD
    centroid = tables.centroids[story_index, : story.centroid_length]
    vectors.scatter_vector(centroid, scale / story.centroid_norm, dense)
    for candidate in candidates:
        other = tables.stories[candidate]
        other_centroid = tables.centroids[candidate, : other.centroid_length]
        similarity = vectors.compute_similarity(other_centroid, dense) / other.centroid_norm
        if candidate != story_index and similarity > best_similarity:
            similarity *= _compute_time_decay(other, time)
            if similarity > best_similarity:
                best_index, best_similarity = candidate, similarity
    vectors.scatter_vector(centroid, 0.0, dense)
    return best_index


@subroutine
def _advance_story(story: Any, time: float) -> float:
    """Advance a story's end to `time`, decay its recent count, and return the elapsed days."""
    days = max(time - story.end_time, 0.0)
    story.end_time += days
    story.recent_count *= 0.5 ** (days / c.RECENT_HALF_LIFE_DAYS)
    story.is_in_cooldown &= story.recent_count >= c.REANNOUNCE_RATE_THRESHOLD
    return days


@subroutine
def _extend_time_range(story: Any, first_time: float, last_time: float) -> None:
    if math.isnan(story.first_time) or first_time < story.first_time:
        story.first_time = first_time
    if math.isnan(story.last_time) or last_time > story.last_time:
        story.last_time = last_time


@subroutine
def _add_article(
    story: Any,
    centroid: np.ndarray,
    vector: np.ndarray,
    time: float,
    event_time: float,
    dense: np.ndarray,
) -> None:
    decay_factor = 0.5 ** (_advance_story(story, time) / c.CENTROID_HALF_LIFE_DAYS)
    vectors.add_to_centroid(story, centroid, decay_factor, vector, dense)
    story.article_count += 1
    story.distinct_count += 1
    story.start_time = min(story.start_time, time)
    story.recent_count += 0.5 ** ((story.end_time - time) / c.RECENT_HALF_LIFE_DAYS)
    _extend_time_range(story, event_time, event_time)


@subroutine
def _merge_stories(
    tables: StoryTables, story_index: int, other_index: int, dense: np.ndarray
) -> None:
    story, other = tables.stories[story_index], tables.stories[other_index]
    centroid = tables.centroids[story_index]
    other_centroid = tables.centroids[other_index, : other.centroid_length]
    _advance_story(story, other.end_time)
    _advance_story(other, story.end_time)
    vectors.add_to_centroid(story, centroid, 1.0, other_centroid, dense)
    story.article_count += other.article_count
    story.distinct_count += other.distinct_count
    story.start_time = min(story.start_time, other.start_time)
    story.recent_count += other.recent_count
    story.is_in_cooldown |= other.is_in_cooldown
    story.is_announced |= other.is_announced
    _extend_time_range(story, other.first_time, other.last_time)
    other.successor_id, other.successor_slot = story.id, story_index
    other.distinct_count = other.eviction_credit = 0
    other.has_changed, other.has_ended = False, True


@subroutine
def _update_postings(postings: np.ndarray, top_entries: np.ndarray, story_index: int) -> None:
    """Move `story_index` to the front of the posting list of each of `top_entries`."""
    for entry in top_entries:
        posting = story_index + 1
        for rank in range(c.MAX_POSTINGS):
            posting, postings[entry.term, rank] = postings[entry.term, rank], posting
            if posting == story_index + 1 or not posting:
                break


@subroutine
def _try_replace_headline(
    story: Any,
    centroid: np.ndarray,
    stored_terms: np.ndarray,
    headline: np.ndarray,
    dense: np.ndarray,
) -> bool:
    """Store `headline` if it matches the centroid better than `stored_terms`. Return whether so."""
    vectors.scatter_vector(centroid[: story.centroid_length], 1.0, dense)
    old_score = new_score = 0.0
    current_terms = stored_terms[: story.headline_length]
    for term in current_terms:
        old_score += dense[term] / math.sqrt(max(len(current_terms), 6))
    for entry in headline:
        new_score += dense[entry.term] / math.sqrt(max(len(headline), 6))
    vectors.scatter_vector(centroid[: story.centroid_length], 0.0, dense)
    if new_score <= old_score:
        return False
    story.headline_length = len(headline)
    for index in range(len(headline)):
        stored_terms[index] = headline[index].term
    return True
