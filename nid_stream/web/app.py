"""The FastAPI application: API routes, pages, and the health and metrics endpoints."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

import xxhash
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from starlette.middleware.gzip import GZipMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from nid_stream.errors import DamagedFileError, NidStreamError
from nid_stream.web import api, page
from nid_stream.web.api.responses import PLAIN_TEXT_RESPONSE, describe_errors
from nid_stream.web.cached_reader import CachedStateReader
from nid_stream.web.security import SecurityMiddleware

MAX_BODY_BYTES = 4 * 2**20

_PROMETHEUS_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}

logger = logging.getLogger(__name__)


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Return a 422 with the first error in one line. FastAPI's default echoes the body."""
    first_error = error.errors()[0]
    location = ".".join(map(str, first_error["loc"]))
    detail = f"{location}: {first_error['msg'].removeprefix('Value error, ')}"
    if first_error["loc"] == ("body",) or first_error["type"] == "json_invalid":
        detail = 'send {"texts": [...]} as JSON, with Content-Type: application/json'
    return JSONResponse({"detail": detail}, status_code=422)


async def _handle_read_error(request: Request, error: Exception) -> Response:
    logger.warning("request for %s failed: %s", request.url.path, error)
    detail = "the state directory cannot be read: see the log"
    if isinstance(error, DamagedFileError):  # Name the file, but omit the state directory's path.
        detail = str(error).replace(f"{request.app.state.state_directory}{os.sep}", "")
    return JSONResponse({"detail": detail}, 503)


def _add_page_routes(app: FastAPI) -> None:
    asset_paths = page.get_asset_paths()
    dashboard_html = page.render_live_page()

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def get_dashboard_page() -> Response:
        return HTMLResponse(dashboard_html)

    @app.get("/docs", include_in_schema=False)
    async def get_openapi_page() -> Response:
        return FileResponse(page.STATIC_DIRECTORY / "openapi.html")

    @app.get("/static/{name}", include_in_schema=False)
    def get_asset(name: str, request: Request) -> Response:
        if name not in asset_paths:
            raise HTTPException(404)
        content = page.concatenate_files(asset_paths[name]).encode()
        headers = {"ETag": f'W/"{xxhash.xxh3_64_hexdigest(content)}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(content, headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])


def create_app(
    state_directory: str | os.PathLike[str],
    allowed_hosts: Sequence[str],
    token: str | None = None,
    healthy: Callable[[], bool | None] | None = None,
    metrics: Callable[[], str | None] | None = None,
) -> FastAPI:
    """Create the application that serves `state_directory`.

    The `healthy` and `metrics` callbacks return None if the run fails to respond.
    """
    reader = CachedStateReader(state_directory)
    app = FastAPI(
        title="nid-stream",
        summary="The stories and topics of a news feed, as they stand and as they change.",
        version=version("nid-stream"),
        servers=[{"url": "."}],  # Relative, to work behind a proxy's path prefix.
        docs_url=None,
        redoc_url=None,
        # Operation ids are public, so routes set `name` independently of their function's name.
        generate_unique_id_function=lambda route: route.name,
        max_body_size=MAX_BODY_BYTES,
        exception_handlers={
            RequestValidationError: _handle_validation_error,
            NidStreamError: _handle_read_error,
            OSError: _handle_read_error,
            json.JSONDecodeError: _handle_read_error,
        },
    )
    app.state.state_directory = reader.directory
    # SecurityMiddleware checks the token. This only declares it for generated OpenAPI clients.
    auth_dependencies = [Depends(HTTPBearer(auto_error=False))] if token else []
    auth_responses = describe_errors(401) if token else {}
    app.include_router(
        api.create_router(reader), dependencies=auth_dependencies, responses=auth_responses
    )
    _add_page_routes(app)

    @app.head("/healthz", include_in_schema=False)
    @app.get(
        "/healthz",
        name="health",
        tags=["operations"],
        response_class=Response,
        responses={200: PLAIN_TEXT_RESPONSE, 503: PLAIN_TEXT_RESPONSE},
    )
    def get_health() -> Response:
        """200, or 503 when the run has stalled or a source has failed. It needs no token."""
        is_healthy = (
            healthy() if healthy else (reader.read_status() or {"healthy": True})["healthy"]
        )
        return PlainTextResponse("ok\n") if is_healthy else PlainTextResponse("failing\n", 503)

    @app.get(
        "/metrics",
        name="prometheus_metrics",
        tags=["operations"],
        response_class=Response,
        dependencies=auth_dependencies,
        responses={200: PLAIN_TEXT_RESPONSE, **describe_errors(404, 503), **auth_responses},
    )
    def get_metrics() -> Response:
        """The run's metrics, for Prometheus. Only `run --serve` has them."""
        if metrics is None:
            raise HTTPException(404, "metrics come from the run itself: use run --serve")
        if (text := metrics()) is None:
            raise HTTPException(503, "the run did not respond to the metrics request")
        return Response(text, media_type=_PROMETHEUS_MEDIA_TYPE)

    # Middleware runs in reverse order of registration.
    app.add_middleware(GZipMiddleware, minimum_size=20_000, compresslevel=1)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts, www_redirect=False)
    app.add_middleware(SecurityMiddleware, token=token)
    return app
