"""Build `Story` objects and their labels from the story tables."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.snapshot.metadata import build_headline, format_title
from nid_stream.snapshot.result import Snapshot
from nid_stream.snapshot.story import Story
from nid_stream.snapshot.summary import format_timestamp
from nid_stream.stories.coverage import Coverage
from nid_stream.stories.tables import StoryTables
from nid_stream.text import Encoder, forms

SECONDS_PER_DAY = 86400.0

_MAX_LABEL_WORDS = 8
_CENTROID_TOKEN_COUNT = 100.0
"""For topic inference, a centroid is scaled to a document of this many tokens."""
_MAX_LABEL_PHRASES, _MAX_PHRASE_WORDS = 3, 3
_TOKEN_PATTERN = re.compile(r"[^\s,:;!?\"“”‘’'()<>|]+|\S")


def build_story_label(words: Sequence[str], headlines: Sequence[str]) -> str:
    """Join ranked `words` into the phrases that `headlines` repeat. Words in them come first.

    >>> headlines = ["North Korea fires a missile", "North Korea's missile test"]
    >>> build_story_label(["pyongyang", "korea", "missile", "north", "test"], headlines)
    'north korea, missile, test'
    """
    text = f" {' '.join(_TOKEN_PATTERN.findall(' | '.join(headlines).lower()))} "
    unused_words = sorted(words, key=lambda word: word not in text)
    phrases: list[str] = []
    while unused_words and len(phrases) < _MAX_LABEL_PHRASES:
        phrase = unused_words.pop(0)
        for _ in range(_MAX_PHRASE_WORDS - 1):
            is_repeated = text.count(f" {phrase} ") > 1
            if not (longer_phrase := is_repeated and _extend_phrase(phrase, unused_words, text)):
                break
            phrase = longer_phrase
        phrases.append(phrase)
    return ", ".join(phrases)


def _extend_phrase(phrase: str, unused_words: list[str], text: str) -> str | None:
    """Extend `phrase` by a word that is adjacent to it at least twice in `text`, or return None.

    The word is removed from `unused_words`.
    """
    for word in unused_words:
        if word not in text:  # Words that occur in `text` are sorted first.
            break
        for longer_phrase in (f"{word} {phrase}", f"{phrase} {word}"):
            if text.count(f" {longer_phrase} ") > 1:
                unused_words.remove(word)
                return longer_phrase
    return None


def describe_stories(
    story_indices: Sequence[int],
    tables: StoryTables,
    coverage: Mapping[int, Coverage],
    encoder: Encoder,
    snapshot: Snapshot | None,
    include_headlines: bool,
) -> list[Story]:
    """Describe the stories at `story_indices`, and assign each to a topic of `snapshot`.

    Their `headlines` are empty unless `include_headlines` is true.
    """
    stories = tables.stories.take(story_indices)
    centroids = tables.centroids.take(story_indices, axis=0)
    is_used = np.arange(centroids.shape[1]) < stories["centroid_length"][:, None]
    slots = np.where(is_used, centroids["word_slot"], -1)
    columns = [stories[name].tolist() for name in ("id", "article_count", "is_announced")]
    columns += [(stories[name] * SECONDS_PER_DAY).tolist() for name in ("first_time", "last_time")]
    columns += [
        slots[:, :_MAX_LABEL_WORDS].tolist(),
        _infer_topic_ids(slots, centroids["weight"], snapshot),
    ]
    results = []
    for story_index, row in zip(story_indices, zip(*columns, strict=True), strict=True):
        story_id, article_count, is_announced, first_time, last_time, top_slots, topic_id = row
        story_coverage = coverage[story_index]
        articles = dict.fromkeys((story_coverage.typical_article, *story_coverage.latest_articles))
        titles = list(dict.fromkeys(map(format_title, articles)))
        listed_articles = story_coverage.latest_articles if include_headlines else ()
        results.append(
            Story(
                id=story_id,
                headline=titles[0],
                link=story_coverage.typical_article.link,
                label=build_story_label(_select_distinct_words(top_slots, encoder), titles),
                articles=article_count,
                outlets=len(story_coverage.outlets),
                first=format_timestamp(first_time),
                last=format_timestamp(last_time),
                topic=topic_id,
                announced=is_announced,
                headlines=tuple(map(build_headline, listed_articles)),
            )
        )
    return results


def _select_distinct_words(slots: list[int], encoder: Encoder) -> Sequence[str]:
    slots = [slot for slot in slots if slot >= 0]
    words = list(map(encoder.words.__getitem__, slots))
    if len({word[:3] for word in words}) == len(words):  # Common case: no stemming is needed.
        return words
    return forms.select_one_per_group(
        words, range(len(words)), encoder.group_word_forms(np.array(slots))
    )


def _infer_topic_ids(
    slots: np.ndarray, weights: np.ndarray, snapshot: Snapshot | None
) -> list[int | None]:
    if not (snapshot and snapshot.topics):
        return [None] * len(slots)
    is_in_snapshot = (slots >= 0) & (slots < len(snapshot.words))
    counts = weights * (
        _CENTROID_TOKEN_COUNT / weights.sum(axis=1, keepdims=True, where=is_in_snapshot).clip(1e-9)
    )
    indptr = np.append(0, np.cumsum(is_in_snapshot.sum(axis=1)))
    return snapshot.find_top_topics(
        Documents(indptr, slots[is_in_snapshot], counts[is_in_snapshot])
    )
