"""Token authentication and security response headers."""

import base64
import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


def _parse_credential(authorization: str) -> bytes:
    """Return the Bearer token or Basic password in `authorization`, or b"" if invalid."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


class SecurityMiddleware:
    """Require `token`, if set, on every path except /healthz, and add security headers."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token.encode() if token else None

    def _is_authorized(self, scope: Scope) -> bool:
        if self._token is None or scope["path"] == "/healthz":
            return True
        secret = _parse_credential(Headers(scope=scope).get("authorization", ""))
        return hmac.compare_digest(secret, self._token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        if self._is_authorized(scope):
            return await self._app(scope, receive, send_with_headers)
        unauthorized_response = JSONResponse(
            {"detail": "send the token as a Bearer token, or as the password with any user name"},
            status_code=401,
            headers={"WWW-Authenticate": 'Basic realm="nid-stream", charset="UTF-8"'},
        )
        await unauthorized_response(scope, receive, send_with_headers)
