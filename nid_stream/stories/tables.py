"""The state of story detection, in arrays of fixed size."""

from typing import Any, NamedTuple, Self

import numpy as np

from nid_stream.compute.jit import in_place_kernel
from nid_stream.persistence.storage import StateTree
from nid_stream.stories import constants as c

_SAVED_KEYS: dict[np.dtype, dict[str, str]] = {}
"""For each structured dtype, the field name of each saved key."""


def _define_dtype(*fields: tuple[str, str, str]) -> np.dtype:
    """Return an aligned dtype of (field name, type code, saved key) triples."""
    dtype = np.dtype([(name, code) for name, code, _ in fields], align=True)
    _SAVED_KEYS[dtype] = {key: name for name, _, key in fields}
    return dtype


TERM_DTYPE = _define_dtype(
    ("document_frequency", "f4", "spread"),  # articles that brought it into a story, decayed
    ("recent_count", "f4", "recent"),  # articles that have it, decayed quickly
    ("baseline_count", "f4", "usual"),  # the same, decayed slowly
    ("capitalized_count", "u2", "capitals"),  # the capitalized part of `mid_sentence_count`
    ("mid_sentence_count", "u2", "uses"),
    ("cooldown_end", "f8", "rests_until"),  # on the scale of `elapsed_days`
)
ENTRY_DTYPE = _define_dtype(
    ("term", "i4", "term"),
    ("weight", "f4", "weight"),
    ("word_slot", "i4", "word"),  # a vocabulary slot, or -1
)
STORY_DTYPE = _define_dtype(
    ("id", "i8", "id"),
    ("article_count", "i8", "articles"),  # wire copies included
    ("distinct_count", "i8", "size"),  # 0 if the slot is unused or the story has merged
    ("successor_id", "i8", "successor"),  # the story that it merged into
    ("successor_slot", "i4", "successor_place"),
    ("centroid_length", "i4", "length"),
    ("first_time", "f8", "first"),  # the time range of its dated articles, or NaN
    ("last_time", "f8", "last"),
    ("start_time", "f8", "start"),  # the same, with the clock's time for an undated article
    ("end_time", "f8", "end"),
    ("recent_count", "f8", "recent"),  # articles, decayed as of `end_time`
    ("centroid_norm", "f8", "norm"),
    ("last_joined_article", "i8", "joined"),  # on the scale of the stream's `article_count`
    ("last_compared_article", "i8", "compared"),
    ("eviction_credit", "i4", "credit"),  # how many more times the eviction scan skips it
    ("headline_length", "i4", "headline_length"),
    ("is_in_cooldown", "?", "is_resting"),  # announced, and `recent_count` has stayed high since
    ("is_announced", "?", "is_announced"),
    ("has_ended", "?", "has_ended"),
    ("has_changed", "?", "has_changed"),  # since it was last described
)
# A count is decayed by raising the `*_unit` that is added to it, so that no table is scanned.
STREAM_DTYPE = _define_dtype(
    ("article_count", "i8", "articles"),
    ("next_id", "i8", "next_id"),
    ("next_slot", "i8", "next_place"),
    ("current_time", "f8", "now"),
    ("time_before_jump", "f8", "before_leap"),
    ("late_count", "i8", "behind"),  # consecutive articles with the median far behind the clock
    ("elapsed_days", "f8", "elapsed"),
    ("document_count", "f8", "spread"),  # decayed like `document_frequency`
    ("document_unit", "f8", "spread_unit"),
    ("recent_count", "f8", "recent"),
    ("recent_unit", "f8", "recent_unit"),
    ("baseline_count", "f8", "usual"),
    ("baseline_unit", "f8", "usual_unit"),
    ("burst_threshold", "f8", "bar"),
)
ORIGINAL_DTYPE = _define_dtype(("id", "i8", "id"), ("slot", "i8", "place"))


class StoryTables(NamedTuple):
    """The tables. A story's index, or slot, is its row of `stories`, `centroids` and `headlines`.

    Attributes
    ----------
    stream : (1,) the clock, and the totals of the terms' counts
    times : (MEDIAN_WINDOW_SIZE,) a ring buffer of the latest times
    postings : (TERM_COUNT, MAX_POSTINGS) story indices plus one, latest first
    centroids : (MAX_STORIES, MAX_VECTOR_LENGTH) highest weight first
    headlines : (MAX_STORIES, MAX_HEADLINE_TERMS) the terms of each story's most typical headline
    originals : for each row of the duplicate filter, the story's id and its index plus one
    """

    stream: np.ndarray
    times: np.ndarray
    terms: np.ndarray
    postings: np.ndarray
    stories: np.ndarray
    centroids: np.ndarray
    headlines: np.ndarray
    originals: np.ndarray

    @classmethod
    def create(cls, n_originals: int, next_id: int = 0) -> Self:
        """Return empty tables. `n_originals` is the capacity of the duplicate filter."""
        stream = np.zeros(1, STREAM_DTYPE)
        stream["next_id"] = next_id
        stream["burst_threshold"] = c.INITIAL_BURST_THRESHOLD
        stream["time_before_jump"] = np.nan
        stream["document_unit"] = stream["recent_unit"] = stream["baseline_unit"] = 1
        return cls(
            stream,
            np.zeros(c.MEDIAN_WINDOW_SIZE),
            np.zeros(c.TERM_COUNT, TERM_DTYPE),
            np.zeros((c.TERM_COUNT, c.MAX_POSTINGS), np.uint16),
            np.zeros(c.MAX_STORIES, STORY_DTYPE),
            np.zeros((c.MAX_STORIES, c.MAX_VECTOR_LENGTH), ENTRY_DTYPE),
            np.zeros((c.MAX_STORIES, c.MAX_HEADLINE_TERMS), np.int32),
            np.zeros(n_originals, ORIGINAL_DTYPE),
        )

    def renumber_words(self, mapping: np.ndarray) -> None:
        """Replace each vocabulary slot by `mapping[slot]`, which is -1 for a dropped word."""
        _renumber_words(self.centroids[: int(self.stream["article_count"][0])].reshape(-1), mapping)

    def get_tables(self) -> dict[str, np.ndarray]:
        """Return each table under its saved key."""
        return {
            "stream": self.stream,
            "times": self.times,
            "terms": self.terms,
            "postings": self.postings,
            "stories": self.stories,
            "centroids": self.centroids,
            "headlines": self.headlines,
            "originals": self.originals,
        }

    def get_state(self) -> StateTree:
        """Return copies of the rows that are in use, column by column."""
        tree, tables = {}, self.get_tables()
        for name, rows in self._find_used_rows().items():
            columns = get_columns(tables[name].take(rows, axis=0))
            tree[name] = {"rows": rows, **{k: np.ascontiguousarray(v) for k, v in columns.items()}}
        return tree

    def restore_state(self, tree: StateTree) -> None:
        """Fill empty tables from the result of `get_state`."""
        for name, table in self.get_tables().items():
            for field, column in get_columns(table).items():
                column[tree[name]["rows"]] = tree[name][field]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy only the rows that are in use. The whole tables take about 40 MB."""
        return _restore_tables, (len(self.originals), self.get_state())

    def _find_used_rows(self) -> dict[str, np.ndarray]:
        terms, story_indices = self.terms, np.flatnonzero(self.stories["article_count"])
        is_used = (
            (terms["baseline_count"] > 0)
            | (terms["document_frequency"] > 0)
            | (terms["mid_sentence_count"] > 0)
        )
        return {
            "stream": np.arange(1),
            "times": np.arange(c.MEDIAN_WINDOW_SIZE),
            "terms": np.flatnonzero(is_used),
            "postings": np.flatnonzero(self.postings[:, 0]),
            **dict.fromkeys(("stories", "centroids", "headlines"), story_indices),
            "originals": np.flatnonzero(self.originals["slot"]),
        }


@in_place_kernel
def _renumber_words(entries: np.ndarray, mapping: np.ndarray) -> None:
    for entry in entries:
        entry.word_slot = mapping[entry.word_slot] if 0 <= entry.word_slot < len(mapping) else -1


def _restore_tables(n_originals: int, tree: StateTree) -> StoryTables:
    tables = StoryTables.create(n_originals)
    tables.restore_state(tree)
    return tables


def get_columns(table: np.ndarray) -> dict[str, np.ndarray]:
    """Return views of a table's fields under their saved keys."""
    if table.dtype.names is None:
        return {"values": table}
    return {key: table[name] for key, name in _SAVED_KEYS[table.dtype].items()}
