"""Build JSON responses, and declare error responses for the OpenAPI document."""

from typing import Any

import orjson
from fastapi import Response

from nid_stream.web.api.schemas import ErrorReply

_ERROR_DESCRIPTIONS = {
    401: "The token is missing or wrong.",
    404: "The resource does not exist, or not yet.",
    422: "A parameter or the body is invalid.",
    503: "The state directory is damaged or unreadable, or the run does not respond.",
}

PLAIN_TEXT_RESPONSE = {"content": {"text/plain": {"schema": {"type": "string"}}}}
"""The OpenAPI declaration of a text/plain response."""


def build_json_response(content: Any, **options: Any) -> Response:
    """Serialize `content` unless it is bytes, bypassing FastAPI's slow per-row validation."""
    if not isinstance(content, bytes):
        content = orjson.dumps(content, option=orjson.OPT_NON_STR_KEYS)
    return Response(content, media_type="application/json", **options)


def describe_errors(*status_codes: int) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses` argument for `status_codes`."""
    return {
        status: {"description": _ERROR_DESCRIPTIONS[status], "model": ErrorReply}
        for status in status_codes
    }
