"""The query parameters of the routes that read the archive."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from nid_stream.archive.full_text import MAX_QUERY_LENGTH
from nid_stream.archive.queries.period import Period, split_period
from nid_stream.archive.queries.selection import parse_integer

MAX_ID = 2**62
MAX_ROW_COUNT = 10_000
MAX_LIST_LENGTH = 24

Id = Annotated[int, Field(ge=-MAX_ID, le=MAX_ID)]
Cursor = Annotated[str, AfterValidator(lambda cursor: str(parse_integer(cursor, "a cursor")))]
QueryText = Annotated[str, Field(max_length=MAX_QUERY_LENGTH)]


def _parse_period(period: str) -> tuple[str, str]:
    bounds = split_period(period)
    Period.from_bounds(*bounds)
    return bounds


class PeriodFilters(BaseModel):
    """A period. Unknown parameters are rejected: ignoring a typo would change the query."""

    model_config = ConfigDict(extra="forbid")

    since: str | None = Field(
        None, description="The first year, month, day or time, such as 2024-03-15. UTC by default."
    )
    until: str | None = Field(None, description="The last, which is included.")

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        Period.from_bounds(self.since, self.until)
        return self


class _HiddenFilter(BaseModel):
    hidden: bool = Field(
        True, description="Whether to include hidden topics, with their stories and articles."
    )


class _OutletFilter(BaseModel):
    outlet: str | None = Field(None, description="Only this outlet, in any case.")


class _TopicFilter(BaseModel):
    topic: Id | None = Field(None, description="Only this topic.")


class _TextFilter(BaseModel):
    query: QueryText | None = Field(
        None, description="Words that must all occur, in any case and with or without accents."
    )


class TopicFilters(_HiddenFilter, _OutletFilter, PeriodFilters):
    pass


class TopicsQuery(TopicFilters, _TextFilter):
    pass


class _CommonFilters(TopicsQuery, _TopicFilter):
    story: Id | None = Field(None, description="Only this story, or the one it has merged into.")


class ArticlesQuery(_CommonFilters):
    limit: int = Field(50, ge=1, le=MAX_ROW_COUNT)
    oldest_first: bool = False
    after: Cursor | None = Field(
        None, description="For the next page, the `cursor` of the last article of this one."
    )


class StoriesQuery(_CommonFilters):
    limit: int = Field(50, ge=1, le=MAX_ROW_COUNT)
    offset: int = Field(0, ge=0, le=1_000_000, description="The number of rows to skip.")


class EventsQuery(_CommonFilters):
    kind: list[str] = Field([], max_length=MAX_LIST_LENGTH, description="Only these kinds.")
    about: Literal["topics", "stories", "all"] | None = Field(
        None, description="By default `topics`, or `all` when `kind`, `story` or `outlet` is given."
    )
    after: Id | None = Field(None, description="Only those of later versions.")
    limit: int = Field(1000, ge=1, le=100_000, description="Only the last `limit` events.")


class TimelineQuery(TopicFilters, _TopicFilter):
    step: Literal["day", "week", "month", "auto"] = Field(
        "auto", description="`auto` gives days up to four months, then weeks up to two years."
    )


class OutletsQuery(PeriodFilters):
    limit: int = Field(100, ge=1, le=MAX_ROW_COUNT)


class ComparisonQuery(_HiddenFilter, PeriodFilters, _TopicFilter):
    outlet: list[str] = Field([], max_length=MAX_LIST_LENGTH, description="The outlets to compare.")
    period: list[Annotated[str, AfterValidator(_parse_period)]] = Field(
        [],
        max_length=MAX_LIST_LENGTH,
        description="The periods to compare, each like 2024-03 or 2024-03-01..2024-03-15.",
    )
