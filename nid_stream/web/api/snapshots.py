"""Routes for a run's published snapshots and status."""

from fastapi import APIRouter, HTTPException, Request, Response

from nid_stream.web.api import schemas
from nid_stream.web.api.responses import build_json_response, describe_errors
from nid_stream.web.cached_reader import CachedStateReader


def create_router(reader: CachedStateReader) -> APIRouter:
    """Return the router for snapshots and status."""
    router = APIRouter()

    @router.get(
        "/snapshot",
        name="latest_snapshot",
        tags=["snapshots"],
        response_model=schemas.SnapshotContent,
        responses={304: {"description": "The ETag still matches."}, **describe_errors(404)},
    )
    def get_latest_snapshot(request: Request) -> Response:
        """The content of `latest.json`. Send its ETag back to get 304 until there is a new one."""
        headers = {"ETag": f'W/"{reader.get_revision()}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        if (latest := reader.get_parsed_latest()) is None:
            raise HTTPException(404, "no snapshot has been published yet")
        return build_json_response(latest.encoded, headers=headers)

    @router.get("/snapshots", name="versions", tags=["snapshots"])
    def list_versions() -> list[int]:
        """The versions that are retained, oldest first."""
        return reader.list_versions()

    @router.get(
        "/snapshots/{version}",
        name="earlier_snapshot",
        tags=["snapshots"],
        response_model=schemas.SnapshotContent,
        responses=describe_errors(404, 422),
    )
    def get_snapshot(version: int) -> Response:
        """One version, as `latest.json` held it."""
        if (snapshot := reader.read_parsed_snapshot(version)) is None:
            raise HTTPException(404, f"version {version} is not retained: see /api/snapshots")
        return build_json_response(snapshot.encoded)

    @router.get("/status", name="status", tags=["operations"], response_model=schemas.Status)
    def get_status() -> Response:
        """The health of the feed, and a cheap way to poll for a new snapshot."""
        return build_json_response({"revision": reader.get_revision(), "run": reader.read_status()})

    return router
