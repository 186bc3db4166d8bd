"""The stories and story events of a snapshot, and their JSON form."""

import dataclasses
from typing import Self

from nid_stream.persistence.storage import StateTree
from nid_stream.snapshot.summary import Headline


@dataclasses.dataclass(frozen=True)
class Story:
    """A cluster of articles about one news event and its follow-ups.

    Attributes
    ----------
    id : unique among the stories of a model, and never reused
    headline, link : the title and URL of its most typical article
    label : up to three phrases of its highest-weighted words
    articles, outlets : the numbers of articles and of distinct outlets, wire copies included
    first, last : the ISO 8601 times of its earliest and latest articles, or None if undated
    topic : the id of its topic, or None if unknown
    announced : whether a `breaking` event has been raised for it
    headlines : those of up to five latest articles, oldest first
    """

    id: int
    headline: str
    link: str | None
    label: str
    articles: int
    outlets: int
    first: str | None
    last: str | None
    topic: int | None
    announced: bool
    headlines: tuple[Headline, ...]

    def to_dict(self) -> StateTree:
        """Return the JSON object of `latest.json`."""
        return {
            "id": self.id,
            "headline": self.headline,
            "link": self.link,
            "label": self.label,
            "articles": self.articles,
            "outlets": self.outlets,
            "first": self.first,
            "last": self.last,
            "topic": self.topic,
            "announced": self.announced,
            "headlines": [headline.to_dict() for headline in self.headlines],
        }

    @classmethod
    def from_dict(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `to_dict`."""
        return cls(
            id=tree["id"],
            headline=tree["headline"],
            link=tree["link"],
            label=tree["label"],
            articles=tree["articles"],
            outlets=tree["outlets"],
            first=tree["first"],
            last=tree["last"],
            topic=tree["topic"],
            announced=tree["announced"],
            headlines=tuple(map(Headline.from_dict, tree["headlines"])),
        )


@dataclasses.dataclass(frozen=True)
class StoryEvent:
    """A story is `breaking`, has `merged` into `other`, or has `ended`.

    Attributes
    ----------
    kind : "breaking", "merged" or "ended"
    story : the story's id
    other : the id of the story that it merged into, or None
    headline, link, label, articles, outlets, topic, headlines : as in `Story`, at that moment
    time : the event time in ISO 8601, or None
    documents : the number of records read by then, excluding rejected ones
    """

    kind: str
    story: int
    other: int | None
    headline: str
    link: str | None
    label: str
    articles: int
    outlets: int
    topic: int | None
    time: str | None
    documents: int
    headlines: tuple[Headline, ...]

    def to_dict(self) -> StateTree:
        """Return the JSON object of `latest.json`."""
        return {
            "kind": self.kind,
            "story": self.story,
            "other": self.other,
            "headline": self.headline,
            "link": self.link,
            "label": self.label,
            "articles": self.articles,
            "outlets": self.outlets,
            "topic": self.topic,
            "time": self.time,
            "documents": self.documents,
            "headlines": [headline.to_dict() for headline in self.headlines],
        }

    @classmethod
    def from_dict(cls, tree: StateTree) -> Self:
        """Build an instance from the result of `to_dict`."""
        return cls(
            kind=tree["kind"],
            story=tree["story"],
            other=tree["other"],
            headline=tree["headline"],
            link=tree["link"],
            label=tree["label"],
            articles=tree["articles"],
            outlets=tree["outlets"],
            topic=tree["topic"],
            time=tree["time"],
            documents=tree["documents"],
            headlines=tuple(map(Headline.from_dict, tree["headlines"])),
        )
