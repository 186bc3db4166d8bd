"""The route that supplies the dashboard's views. It is not part of the public API."""

import functools
from typing import Annotated, Literal

import orjson
from fastapi import APIRouter, Query, Response
from pydantic import Field

from nid_stream.web import views
from nid_stream.web.api import parameters
from nid_stream.web.api.responses import build_json_response
from nid_stream.web.cached_reader import CachedStateReader
from nid_stream.web.views.scope import Scope

_VIEW_CACHE_SIZE = 32


class _ViewQuery(parameters.PeriodFilters, frozen=True):  # type: ignore[misc]
    """The parameters in the fragment of the dashboard's URL."""

    view: Literal["front", "stories", "story", "topic", "search", "outlets", "text", "feed"]
    id: parameters.Id | None = None
    q: parameters.QueryText | None = None
    outlet: str | None = None
    compare: tuple[str, ...] = Field((), max_length=parameters.MAX_LIST_LENGTH)
    topic: parameters.Id | None = None
    after: parameters.Cursor | None = None
    page: int = Field(1, ge=1, le=1000)


def create_router(reader: CachedStateReader) -> APIRouter:
    """Return the router for /dashboard."""
    router = APIRouter(include_in_schema=False)

    @functools.lru_cache(_VIEW_CACHE_SIZE)
    def serialize_view(revision: str | None, query: _ViewQuery) -> bytes:
        """Return a view's JSON. Cached, because all open pages reload after a publication."""
        if (latest := reader.get_parsed_latest()) is None:
            return b"null"
        with reader.archive.at_one_moment() as archive:
            scope = Scope(archive, latest.content, **query.model_dump(exclude={"view"}))
            return orjson.dumps({"revision": revision, **views.build_view(query.view, scope)})

    @router.get("/dashboard")
    def get_view(query: Annotated[_ViewQuery, Query()]) -> Response:
        return build_json_response(serialize_view(reader.get_revision(), query))

    return router
