"""A JSON client for the HTTP services of a Kafka cluster: schema registry and token issuer."""

import ssl
from http import HTTPStatus
from typing import Any

from nid_stream.errors import NidStreamError, sanitize_text
from nid_stream.utils.redaction import redact_urls

_TIMEOUT_SECONDS = 10.0
_RETRYABLE_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class ServiceClient:
    """A client for one HTTP service, called `name` in error messages.

    `credentials` is (username, password). If it is None, the user info in `address` is used.
    """

    def __init__(
        self,
        name: str,
        address: str,
        credentials: tuple[str, str] | None,
        tls_context: ssl.SSLContext,
    ) -> None:
        import httpx

        self.name = f"{name} at {redact_urls(address)}"
        try:
            url = httpx.URL(address)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise NidStreamError(f"{self.name} does not have an http(s) address")
        self._credentials = credentials or ((url.username, url.password) if url.userinfo else None)
        # httpx logs the URL, so the user info is removed.
        self._url, self._tls_context = str(url.copy_with(userinfo=b"")), tls_context

    def request_json(self, path: str = "", form: dict[str, str] | None = None) -> dict[str, Any]:
        """Send a GET to `path`, or a POST of `form`, and return the JSON response body.

        Raise `ConnectionError` for a transient error, and `NidStreamError` for any other.
        """
        import httpx

        from nid_stream.broker.transport import EnvironmentTransport

        url = self._url.rstrip("/") + path if path else self._url
        try:
            with httpx.Client(
                transport=EnvironmentTransport(self._tls_context), timeout=_TIMEOUT_SECONDS
            ) as client:
                response = client.request(
                    "POST" if form else "GET", url, data=form, auth=self._credentials
                )
        except httpx.HTTPError as error:
            raise ConnectionError(
                f"request to {self.name} failed: {sanitize_text(error, 200)}"
            ) from None
        message = f"{self.name} returned HTTP {response.status_code} {response.reason_phrase}"
        if response.is_server_error or response.status_code in _RETRYABLE_STATUSES:
            raise ConnectionError(message)
        try:
            body = dict(response.json())
        except ValueError, TypeError:
            raise NidStreamError(f"{message}, with no JSON object") from None
        if not response.is_success:
            raise ServiceResponseError(message, body)
        return body


class ServiceResponseError(NidStreamError):
    """A non-retryable HTTP error response. `body` is its JSON object."""

    def __init__(self, message: str, body: dict[str, Any]) -> None:
        error_code = body.get("error")  # The OAuth error code, such as "invalid_client".
        super().__init__(f"{message} ({sanitize_text(error_code)})" if error_code else message)
        self.body = body
