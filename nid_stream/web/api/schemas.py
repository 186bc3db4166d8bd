"""Request and response schemas of the API, as they appear in the OpenAPI document."""

import dataclasses
import functools
import inspect
import typing
from typing import Any

from pydantic import BaseModel, Field, create_model

from nid_stream.snapshot.story import Story, StoryEvent
from nid_stream.snapshot.summary import Event, Topic

MAX_TEXT_COUNT = 1000


@functools.cache
def derive_schema(annotation: Any) -> Any:
    """Return the JSON form of `annotation`: a list for a tuple, a model for a record type.

    Deriving schemas from the classes that write a snapshot's JSON keeps the two consistent.
    """
    if typing.get_origin(annotation) is tuple:
        return list[derive_schema(typing.get_args(annotation)[0])]  # type: ignore[misc]
    if not (dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields")):
        return annotation
    record_type: Any = annotation
    hints = typing.get_type_hints(record_type)
    # A field with a default is one that earlier releases did not write.
    fields: dict[str, Any] = {
        name: (derive_schema(hints[name]), ... if field.default is field.empty else field.default)
        for name, field in inspect.signature(record_type).parameters.items()
    }
    return create_model(
        record_type.__name__, __doc__=record_type.__doc__.partition("\n")[0], **fields
    )


_TOPIC_SCHEMA, _EVENT_SCHEMA, _STORY_SCHEMA, _STORY_EVENT_SCHEMA = map(
    derive_schema, (Topic, Event, Story, StoryEvent)
)


class ErrorReply(BaseModel):
    detail: str = Field(description="The cause, in one line.")


class Texts(BaseModel):
    texts: list[str] = Field(
        max_length=MAX_TEXT_COUNT, examples=[["Central bank raises interest rates"]]
    )


class TextShares(BaseModel):
    topics: dict[str, float] = Field(
        description="Shares by topic id. Empty if no word is known, or there are no topics yet.",
        examples=[{"3": 0.82, "7": 0.18}],
    )
    topic: int | None = Field(description="The leading topic.")
    label: str | None
    fit: float = Field(description="From 0 to 1. Under about 0.2, it is about no known topic.")


class Inferred(BaseModel):
    version: int | None = Field(description="The snapshot that was used.")
    results: list[TextShares] = Field(description="One for each text, in order.")


class WordShare(BaseModel):
    topic: int
    share: float = Field(description="The fraction of the word's occurrences in this topic.")


class _Publication(BaseModel):
    version: int = Field(description="The snapshot version. Increases with each publication.")
    published: str = Field(description="When the snapshot was published.")


class DocumentCounts(BaseModel):
    read: int = Field(description="The sum of the other four.")
    learned: int
    duplicate: int
    empty: int
    rejected: int


class FittedPrior(BaseModel):
    family: str
    v: float
    v1: float
    v2: float
    parameters: dict[str, Any]


class Match(_STORY_EVENT_SCHEMA):  # type: ignore[misc,valid-type]
    """An article has matched a watch. The headline, link, time and topic are the article's."""

    story: int | None
    watch: str
    outlet: str | None
    repeat: bool = Field(description="Whether it is a copy, in a story that has already matched.")


class SnapshotContent(_Publication):
    schema_version: int = Field(alias="schema")
    time: str | None = Field(description="The feed's own time, if its documents have times.")
    documents: DocumentCounts
    topics: list[_TOPIC_SCHEMA]  # type: ignore[valid-type]
    prior: FittedPrior
    events: list[_EVENT_SCHEMA]  # type: ignore[valid-type]
    stories: list[_STORY_SCHEMA] = []  # type: ignore[valid-type]
    story_events: list[_STORY_EVENT_SCHEMA] = []  # type: ignore[valid-type]
    matches: list[Match] = []


class TopicEventRow(_Publication, _EVENT_SCHEMA):  # type: ignore[misc,valid-type]
    pass


class StoryEventRow(_Publication, _STORY_EVENT_SCHEMA):  # type: ignore[misc,valid-type]
    pass


class MatchRow(_Publication, Match):
    pass


EventRow = TopicEventRow | StoryEventRow | MatchRow


class _TopicShare(BaseModel):
    topic: int
    label: str = Field(description="What the topic was called at that time.")
    share: float


class HistoryRow(_TopicShare, _Publication):
    documents: int = Field(description="The stream's document count at this point.")
    time: str | None = Field(description="The feed's own time, if its documents have times.")


class TimelineRow(_TopicShare):
    time: str = Field(description="The first day of the step.")
    articles: int = Field(description="The number of articles with this leading topic.")


class CoverageRow(_TopicShare):
    outlet: str | None
    since: str | None
    until: str | None
    articles: int = Field(description="The number of articles with this leading topic.")


class OutletRow(BaseModel):
    outlet: str
    articles: int


class ArticleRow(BaseModel):
    id: str | None
    title: str | None
    lead: str | None = Field(description="The start of its text.")
    link: str | None
    time: str | None
    outlet: str | None
    topic: int | None = Field(description="Its leading topic.")
    topics: dict[str, float] = Field(description="Its largest shares, by topic id.")
    story: int | None
    duplicate: bool
    cursor: str = Field(description="Pass it as `after`, for the articles that follow.")


class StoryRow(BaseModel):
    id: int
    headline: str
    label: str
    link: str | None
    articles: int = Field(description="Its article count in the period.")
    outlets: int = Field(description="Its outlet count in the period.")
    total_articles: int
    first: str | None
    last: str | None
    topic: int | None
    announced: bool = Field(description="Whether it has raised a `breaking` event.")
    matched: str | None = Field(description="With `query`, a matching headline.")


class GrowthRow(BaseModel):
    time: str = Field(description="The start of an hour, or of a day in a story over 3 days long.")
    articles: int


class StoryOutletRow(OutletRow):
    first: str | None = Field(description="When the outlet first carried the story.")


class StoryDetail(StoryRow):
    growth: list[GrowthRow]
    by_outlet: list[StoryOutletRow]


class TopicName(BaseModel):
    id: int
    label: str


class TopicRow(TopicName):
    share: float
    articles: int = Field(description="Articles in the period with this leading topic.")
    words: list[str]
    hidden: bool
    current: bool
    born: str | None
    ended: str | None
    successor: int | None = Field(description="The topic that it merged into, or that replaced it.")
    matched: str | None = Field(description="With `query`, a matching headline.")


class TopicDetail(TopicRow):
    heir: TopicName | None = Field(description="The current topic that its successors lead to.")


class SourceStatus(BaseModel):
    name: str
    state: str = Field(description="`reading`, `finished`, `failing` or `paused`.")
    problem: str | None = None
    part_of: str | None = Field(None, description="The parent source of this feed or directory.")
    lag: int | None = Field(description="The approximate number of unread records, if known.")


class RunStatus(BaseModel):
    running: bool
    healthy: bool
    problems: list[str]
    sources: list[SourceStatus]
    documents_per_second: float
    updated: str


class Status(BaseModel):
    revision: str | None = Field(description="Changes with each snapshot; null before the first.")
    run: RunStatus | None = Field(description="Null when no run is writing to the state directory.")
