"""The routes under /api."""

from fastapi import APIRouter

from nid_stream.web.api import archive, dashboard, model, snapshots
from nid_stream.web.api.responses import describe_errors
from nid_stream.web.cached_reader import CachedStateReader


def create_router(reader: CachedStateReader) -> APIRouter:
    """Return the router for all routes under /api."""
    router = APIRouter(prefix="/api", responses=describe_errors(503))
    for module in (snapshots, archive, model, dashboard):
        router.include_router(module.create_router(reader))
    return router
