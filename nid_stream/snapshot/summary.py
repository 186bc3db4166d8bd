"""The topics and topic events of a snapshot, and their JSON form."""

import dataclasses
import datetime
import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from nid_stream.persistence.storage import StateTree

TIME_TOLERANCE_SECONDS = 1e-5
"""Allows for floating-point error when a time is rounded down, which preserves its date."""

_EPOCH = datetime.datetime(1970, 1, 1)


class Word(NamedTuple):
    """A word and its probability in a topic."""

    word: str
    weight: float


class Headline(NamedTuple):
    """A document's title, source id, URL and ISO 8601 time. The last three may be None."""

    title: str
    id: str | None
    link: str | None
    time: str | None

    def to_dict(self) -> StateTree:
        """Return the JSON object of `latest.json`."""
        return {"title": self.title, "id": self.id, "link": self.link, "time": self.time}

    @classmethod
    def from_dict(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `to_dict`."""
        return cls(title=tree["title"], id=tree["id"], link=tree["link"], time=tree["time"])


class Related(NamedTuple):
    """Another topic, and the correlation of the two topics' shares over recent documents."""

    id: int
    correlation: float


class HistoryPoint(NamedTuple):
    """A topic's `share` of one history bucket.

    `documents` is the number learned by the end of the bucket, and `time` its ISO 8601 median time.
    """

    documents: int
    time: str | None
    share: float


@dataclasses.dataclass(frozen=True)
class Topic:
    """One topic of a snapshot.

    Attributes
    ----------
    id : stable across snapshots, and never reused
    label : `name` if it is set, otherwise the first three `phrases`
    name, hidden : as set by `TopicModel.name_topic` and `TopicModel.hide_topic`
    share : its share of the decayed documents, from 0 to 1
    recent_share : its share of the latest history bucket, from 0 to 1
    surging : whether a surge is in progress
    alpha : its parameter in the prior
    coherence : the mean NPMI of its top 10 words in recent documents, from -1 to 1
    words : up to 25 most probable words, in descending order
    distinctive : up to 10 of its probable words that other topics use least
    phrases : its top words, joined into phrases such as "north korea"
    headlines : up to 5 recent, typical documents
    related : up to 5 positively correlated topics, highest correlation first
    history : its share of each history bucket, oldest first

    Examples
    --------
    >>> from nid_stream import TopicModel
    >>> model = TopicModel(n_topics=2)
    >>> model.learn_many([{"bank": 2, "rates": 1}, {"goal": 2, "match": 1}] * 20)
    >>> sorted((topic.words[0].word, round(topic.share, 1)) for topic in model.refresh().topics)
    [('bank', 0.5), ('goal', 0.5)]
    """

    id: int
    label: str
    name: str | None
    hidden: bool
    share: float
    recent_share: float
    surging: bool
    alpha: float
    coherence: float
    words: tuple[Word, ...]
    distinctive: tuple[Word, ...]
    phrases: tuple[str, ...]
    headlines: tuple[Headline, ...]
    related: tuple[Related, ...]
    history: tuple[HistoryPoint, ...]

    def __repr__(self) -> str:
        return f"Topic(id={self.id}, label={self.label!r}, share={self.share:.3f})"

    def to_dict(self) -> StateTree:
        """Return the JSON object of `latest.json`."""
        return {
            "id": self.id,
            "label": self.label,
            "name": self.name,
            "hidden": self.hidden,
            "share": self.share,
            "recent_share": self.recent_share,
            "surging": self.surging,
            "alpha": self.alpha,
            "coherence": self.coherence,
            "words": [{"word": word, "weight": weight} for word, weight in self.words],
            "distinctive": [{"word": word, "weight": weight} for word, weight in self.distinctive],
            "phrases": list(self.phrases),
            "headlines": [headline.to_dict() for headline in self.headlines],
            "related": [{"id": other, "correlation": value} for other, value in self.related],
            "history": [{"documents": n, "time": t, "share": s} for n, t, s in self.history],
        }

    @classmethod
    def from_dict(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `to_dict`."""
        return cls(
            id=tree["id"],
            label=tree["label"],
            name=tree["name"],
            hidden=tree["hidden"],
            share=tree["share"],
            recent_share=tree["recent_share"],
            surging=tree["surging"],
            alpha=tree["alpha"],
            coherence=tree["coherence"],
            words=tuple(Word(item["word"], item["weight"]) for item in tree["words"]),
            distinctive=tuple(Word(item["word"], item["weight"]) for item in tree["distinctive"]),
            phrases=tuple(tree["phrases"]),
            headlines=tuple(map(Headline.from_dict, tree["headlines"])),
            related=tuple(Related(item["id"], item["correlation"]) for item in tree["related"]),
            history=tuple(
                HistoryPoint(item["documents"], item["time"], item["share"])
                for item in tree["history"]
            ),
        )


@dataclasses.dataclass(frozen=True)
class Event:
    """A topic was born, retired, merged into `other`, split from `other`, or is surging.

    Attributes
    ----------
    kind : "born", "retired", "merged", "split" or "surging"
    topic, other : the topic's id, and the other id in a split, merge or succession, or None
    label, words : the topic's label and its 10 most probable words
    time, documents : the event time in ISO 8601 or None, and the number of documents learned
    initial : whether this is the birth of one of the first topics
    rising, headlines : for a surge, the phrases whose rate rose, and up to 5 documents with them
    """

    kind: str
    topic: int
    other: int | None
    label: str
    words: tuple[str, ...]
    time: str | None
    documents: int
    initial: bool = False
    rising: tuple[str, ...] = ()
    headlines: tuple[Headline, ...] = ()

    def to_dict(self) -> StateTree:
        """Return the JSON object of `latest.json`."""
        return {
            "kind": self.kind,
            "topic": self.topic,
            "other": self.other,
            "label": self.label,
            "words": list(self.words),
            "time": self.time,
            "documents": self.documents,
            "initial": self.initial,
            "rising": list(self.rising),
            "headlines": [headline.to_dict() for headline in self.headlines],
        }

    @classmethod
    def from_dict(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `to_dict`."""
        return cls(
            kind=tree["kind"],
            topic=tree["topic"],
            other=tree["other"],
            label=tree["label"],
            words=tuple(tree["words"]),
            time=tree["time"],
            documents=tree["documents"],
            initial=tree["initial"],
            rising=tuple(tree["rising"]),
            headlines=tuple(map(Headline.from_dict, tree["headlines"])),
        )


def build_named_tuples[Row: tuple[Any, ...]](
    row_type: type[Row], *columns: Iterable[Any]
) -> tuple[Row, ...]:
    """Return `tuple(map(row_type, *columns))`, several times as fast as the constructor does."""
    return tuple(map(tuple.__new__, itertools.repeat(row_type), zip(*columns, strict=False)))


def build_topic_label(name: str | None, phrases: tuple[str, ...]) -> str:
    """Return `name`, or the first three `phrases` if there is no name."""
    return name or ", ".join(phrases[:3])


def format_timestamp(seconds: float | None) -> str | None:
    """Return epoch `seconds` in ISO 8601, or None if missing or outside the years 1 to 9999.

    >>> format_timestamp(1488326400)
    '2017-03-01T00:00:00Z'
    """
    if seconds is None or math.isnan(seconds) or not -62e9 < seconds < 253e9:
        return None
    elapsed = datetime.timedelta(0, math.floor(seconds + TIME_TOLERANCE_SECONDS))
    return (_EPOCH + elapsed).isoformat() + "Z"
