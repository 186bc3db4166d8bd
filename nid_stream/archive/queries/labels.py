"""Build the labels of topics in a past period from that period's articles.

The label that a topic had when an article was tagged can describe other years: the model may
remember them, a backfill has only the final topics, and a new topic takes over older articles.

The candidates are phrases that the model has written: the topic's stored label and words, and the
labels of its stories. They already reflect the stop words and the tokenizer, so a query needs
neither. They are ranked by their frequency in a fixed-size sample of the topic's articles.
"""

import collections
import functools
import re
import string
from typing import NamedTuple

import orjson

from nid_stream.archive import full_text
from nid_stream.archive.database import encode_json
from nid_stream.archive.queries.period import Period
from nid_stream.archive.queries.selection import Selection

_PHRASES_PER_LABEL = 3
_SAMPLE_SIZE = 24
_MAX_SCANNED_KEYS = 16 * _SAMPLE_SIZE
"""A topic with more articles in the period is sampled at equal intervals of time."""
_MAX_SAMPLED_STORIES = 5000
_MAX_SEARCHED_PHRASES = 12
_LEAD_LENGTH = 160
_STORED_PHRASE_WEIGHT, _MULTIWORD_WEIGHT = 1.5, 2.0

_SELECT_KEYS_SQL = """
SELECT key FROM articles WHERE topic = ?1 AND key BETWEEN {low} AND ?3 ORDER BY key
"""

_PUNCTUATION_TABLE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_UTF8_PUNCTUATION_PATTERNS = re.compile(rb"\xe2\x80."), re.compile(rb"\xc2.")
"""The quotes, dashes and symbols that `fold_text` keeps. One alternation would be much slower."""


class _Sample(NamedTuple):
    """The text of a sample of a topic's articles, and the labels of their stories."""

    text: str
    story_labels: tuple[str, ...]


class PeriodLabeler:
    """Labels topics for periods within `selection.period`. Labels do not depend on the outlet."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def build_label(self, topic: int, period: Period) -> str | None:
        """Return the user's name for `topic`, or else up to three phrases that `period` has.

        Return the stored label if the period has no such phrase, or if `with_labels` is false.
        """
        name, stored_label, words_json = self._selection.execute(
            "SELECT name, coalesce((SELECT label FROM labels WHERE topic = ?1 AND day <= ?2"
            " ORDER BY day DESC LIMIT 1), label), words FROM topics WHERE topic = ?1",
            *(topic, period.day_range[1]),
        ).fetchone()
        if name or not stored_label or not self._selection.with_labels:
            return name or stored_label
        stored_phrases = stored_label.split(", ")
        topic_phrases = [*stored_phrases, *orjson.loads(words_json or "[]")]
        sample = self._sample_articles(topic, period) or self._sample_stories(topic, period)
        phrases = self._rank_phrases(sample, topic_phrases, stored_phrases) if sample else []
        label_phrases: list[str] = []
        for phrase in phrases:
            if len(label_phrases) < _PHRASES_PER_LABEL and _is_distinct(phrase, label_phrases):
                label_phrases.append(phrase)
        # A topic can have a share of a period's articles without leading any of them.
        for phrase in topic_phrases[:_MAX_SEARCHED_PHRASES]:
            if len(label_phrases) == _PHRASES_PER_LABEL:
                break
            if _is_distinct(phrase, label_phrases) and self._has_phrase(phrase, period):
                label_phrases.append(phrase)
        return ", ".join(label_phrases) or stored_label

    def _sample_keys(self, topic: int, period: Period) -> list[int]:
        execute, (low, high) = self._selection.execute, period.key_range
        keys_sql = _SELECT_KEYS_SQL.format(low="?2")
        (keys_json,) = execute(
            f"SELECT json_group_array(key) FROM ({keys_sql} LIMIT ?4)",
            *(topic, low, high, _MAX_SCANNED_KEYS),
        ).fetchone()
        keys: list[int] = orjson.loads(keys_json)
        if len(keys) < _MAX_SCANNED_KEYS:
            count = min(len(keys), _SAMPLE_SIZE)
            return [keys[index * len(keys) // count] for index in range(count)]
        (last_key,) = execute(f"{keys_sql} DESC LIMIT 1", topic, low, high).fetchone()
        span = last_key - keys[0]
        starts = [keys[0] + index * span // _SAMPLE_SIZE for index in range(_SAMPLE_SIZE)]
        rows = execute(
            f"SELECT DISTINCT ({_SELECT_KEYS_SQL.format(low='value')} LIMIT 1) FROM json_each(?2)",
            *(topic, encode_json(starts), high),
        )
        return [key for (key,) in rows]

    def _sample_articles(self, topic: int, period: Period) -> _Sample | None:
        if not (keys := self._sample_keys(topic, period)):
            return None
        rows = self._selection.execute(
            f"SELECT printf('%s %s %s', title, title, substr(lead, 1, {_LEAD_LENGTH})), s.label"
            " FROM json_each(?) listed CROSS JOIN articles a ON a.key = listed.value"
            " CROSS JOIN texts t ON t.key = a.key LEFT JOIN stories s ON s.story = a.story"
            f" WHERE {self._selection.build_visibility_condition('s.topic')}",
            encode_json(keys),
        ).fetchall()
        story_labels = tuple(dict.fromkeys(label for _, label in rows if label))
        return _Sample(" ".join(text for text, _ in rows), story_labels)

    def _sample_stories(self, topic: int, period: Period) -> _Sample | None:
        """Sample the topic's largest stories, if the period's articles are no longer kept."""
        if period.start >= self._selection.retention_start:
            return None
        labels = [
            label
            for start, stop, label in self._stories_by_topic.get(topic, ())
            if start <= period.stop and stop >= period.start
        ][:_SAMPLE_SIZE]
        return _Sample(" ".join(labels), tuple(labels)) if labels else None

    @functools.cached_property
    def _stories_by_topic(self) -> dict[int, list[tuple[int, int, str]]]:
        """The start, stop and label of the selected period's largest stories, largest first."""
        stories = collections.defaultdict(list)
        for topic, start, stop, label in self._selection.execute(
            "SELECT topic, start, stop, label FROM stories WHERE successor IS NULL"
            " AND stop >= ? AND start <= ? ORDER BY articles DESC, stop DESC LIMIT ?",
            *(*self._selection.period, _MAX_SAMPLED_STORIES),
        ):
            stories[topic].append((start, stop, label))
        return stories

    @functools.cached_property
    def _topic_counts_by_word(self) -> collections.Counter[bytes]:
        """For each word, the number of current topics that list it."""
        rows = self._selection.execute(
            "SELECT value FROM topics, json_each(words) WHERE is_current"
        )
        return collections.Counter(_normalize_phrase(word) for (word,) in rows)

    def _rank_phrases(
        self, sample: _Sample, topic_phrases: list[str], stored_phrases: list[str]
    ) -> list[str]:
        """Return the candidates that occur in `sample`, by descending score."""
        words = _split_words(sample.text)
        word_counts, text = collections.Counter(words), b" %b " % b" ".join(words)
        story_phrases = [phrase for label in sample.story_labels for phrase in label.split(", ")]
        scores: dict[str, float] = {}
        for phrase in dict.fromkeys(topic_phrases + story_phrases):
            normalized_phrase = _normalize_phrase(phrase)
            first_word, separator, _ = normalized_phrase.partition(b" ")
            if first_word not in word_counts:
                continue
            count = word_counts[first_word]
            if separator:
                count = text.count(b" %b " % normalized_phrase)
            if count:
                weight = _MULTIWORD_WEIGHT if " " in phrase else 1.0
                weight *= _STORED_PHRASE_WEIGHT if phrase in stored_phrases else 1.0
                topic_count = self._topic_counts_by_word.get(normalized_phrase, 1)
                scores[phrase] = count * weight / topic_count**0.5
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def _has_phrase(self, phrase: str, period: Period) -> bool:
        """Return whether the title or lead of any article in `period` has `phrase`."""
        expression = full_text.build_match_expression(
            phrase[: full_text.MAX_QUERY_LENGTH].replace(" ", "-")
        )
        statement = "SELECT 1 FROM text_search(?) WHERE rowid BETWEEN ? AND ? LIMIT 1"
        return bool(self._selection.execute(statement, expression, *period.key_range).fetchone())


def _split_words(text: str) -> list[bytes]:
    """Return the lowercase words of `text` in UTF-8, which is faster to translate than `str`."""
    content = full_text.fold_text(text).lower().encode(errors="replace")
    for pattern in _UTF8_PUNCTUATION_PATTERNS:
        content = pattern.sub(b" ", content)
    return content.translate(_PUNCTUATION_TABLE).split()


@functools.lru_cache(16_384)
def _normalize_phrase(phrase: str) -> bytes:
    return b" ".join(_split_words(phrase))


def _is_distinct(phrase: str, other_phrases: list[str]) -> bool:
    """Return whether `phrase` shares no word with `other_phrases`, ignoring a final "s"."""
    other_words = {word.removesuffix("s") for other in other_phrases for word in other.split()}
    return other_words.isdisjoint(word.removesuffix("s") for word in phrase.split())
