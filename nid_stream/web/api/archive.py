"""Routes that query the archive. Each makes one `Archive` call."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from nid_stream.web.api import parameters, schemas
from nid_stream.web.api.responses import build_json_response, describe_errors
from nid_stream.web.cached_reader import CachedStateReader


def _build_row_response(row: dict[str, Any] | None, entity_name: str, entity_id: int) -> Response:
    if row is None:
        raise HTTPException(404, f"there is no {entity_name} {entity_id}")
    return build_json_response(row)


def create_router(reader: CachedStateReader) -> APIRouter:
    """Return the router for archive queries."""
    router = APIRouter(tags=["archive"], responses=describe_errors(422))

    @router.get("/stories", name="stories", response_model=list[schemas.StoryRow])
    def list_stories(query: Annotated[parameters.StoriesQuery, Query()]) -> Response:
        """Stories, by their number of articles in the period."""
        return build_json_response(reader.archive.story_rows(**dict(query)))

    @router.get(
        "/stories/{story}",
        name="story",
        response_model=schemas.StoryDetail,
        responses=describe_errors(404),
    )
    def get_story(story: parameters.Id, hidden: bool = True) -> Response:
        """A story, or the one that it has merged into, with its growth and its outlets."""
        return _build_row_response(reader.archive.story_row(story, hidden), "story", story)

    @router.get("/articles", name="articles", response_model=list[schemas.ArticleRow])
    def list_articles(query: Annotated[parameters.ArticlesQuery, Query()]) -> Response:
        """Articles, newest first, a page at a time."""
        return build_json_response(reader.archive.article_rows(**dict(query)))

    @router.get("/topics", name="topics", response_model=list[schemas.TopicRow])
    def list_topics(query: Annotated[parameters.TopicsQuery, Query()]) -> Response:
        """The topics of a period, largest first, under their labels at its end."""
        return build_json_response(reader.archive.topic_rows(**dict(query)))

    @router.get(
        "/topics/{topic}",
        name="topic",
        response_model=schemas.TopicDetail,
        responses=describe_errors(404),
    )
    def get_topic(
        topic: parameters.Id, query: Annotated[parameters.TopicFilters, Query()]
    ) -> Response:
        """A current or ended topic, with its share of the period and its successor."""
        return _build_row_response(reader.archive.topic_row(topic, **dict(query)), "topic", topic)

    @router.get("/events", name="events", response_model=list[schemas.EventRow])
    def list_events(query: Annotated[parameters.EventsQuery, Query()]) -> Response:
        """Events, oldest first. With `after`, or for topics alone, in order of publication."""
        implies_all_events = query.kind or query.outlet or query.story is not None
        about = query.about or ("all" if implies_all_events else "topics")
        rows = reader.archive.event_rows(
            **query.model_dump(exclude={"about", "after"}),
            about=None if about == "all" else about,
            after_version=0 if query.after is None and about == "topics" else query.after,
        )
        return build_json_response(rows)

    @router.get("/timeline", name="timeline", response_model=list[schemas.TimelineRow])
    def get_timeline(query: Annotated[parameters.TimelineQuery, Query()]) -> Response:
        """Topics' shares of each day, week or month, under the labels of that time."""
        return build_json_response(reader.archive.timeline_rows(**dict(query)))

    @router.get("/history", name="history", response_model=list[schemas.HistoryRow])
    def get_history(
        topic: Annotated[parameters.Id | None, Query(description="Only this topic.")] = None,
        points: Annotated[int, Query(ge=1, le=10_000, description="Maximum point count.")] = 200,
    ) -> Response:
        """Topics' shares of each bucket of documents as they were published, oldest first."""
        return build_json_response(reader.archive.history_rows(topic, points, hidden=True))

    @router.get("/outlets", name="outlets", response_model=list[schemas.OutletRow])
    def list_outlets(query: Annotated[parameters.OutletsQuery, Query()]) -> Response:
        """The outlets of a period, by their number of articles."""
        return build_json_response(reader.archive.outlet_rows(**dict(query)))

    @router.get("/compare", name="compare", response_model=list[schemas.CoverageRow])
    def compare_coverage(query: Annotated[parameters.ComparisonQuery, Query()]) -> Response:
        """Each topic's share for each requested outlet and period."""
        filters = query.model_dump(exclude={"outlet", "period"})
        rows = reader.archive.coverage_rows(query.outlet, query.period, **filters)
        return build_json_response(rows)

    return router
