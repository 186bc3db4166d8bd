"""Route Apprise's HTTP requests through an adapter that applies our proxy and TLS rules.

Apprise calls `requests.post` directly, and reports neither a response's status nor its headers.
It accepts no session, so `Session.get_adapter` is wrapped. The wrapper changes nothing outside
`intercept_requests`, or on other threads.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from typing import Any

import httpx
import orjson
import requests
from requests.adapters import HTTPAdapter

from nid_stream.alerts.failures import DeliveryError, classify_exception, classify_response
from nid_stream.broker.transport import get_system_tls_context, select_proxy
from nid_stream.errors import NidStreamError

_BODY_PRESERVING_REDIRECTS = (307, 308)


class RecordingAdapter(HTTPAdapter):
    """Sends the requests of one message, and collects their `failures`.

    `slack_preview` becomes the top-level `text` of a Slack payload, for push notifications.
    """

    def __init__(self, slack_preview: str | None) -> None:
        super().__init__()
        self.failures: list[DeliveryError] = []
        self._slack_preview = slack_preview
        self._is_aborted = False

    def send(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        """Send `request`. Raise after a rate limit, or a redirect that would drop the body."""
        if self._is_aborted:
            raise requests.ConnectionError
        self._add_slack_preview(request)
        response = self._send_through_proxy(request, *args, **options)
        status = response.status_code
        if response.is_redirect and (
            status in _BODY_PRESERVING_REDIRECTS or request.method == "GET"
        ):
            return response
        if failure := classify_response(status, response.headers, response.content):
            self.failures.append(failure)
            # Otherwise `requests` would follow with a GET, or Apprise would sleep and retry.
            if response.is_redirect or status == 429 or failure.retry_after_seconds:
                self._is_aborted = True
                raise requests.ConnectionError
        return response

    def _send_through_proxy(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        try:
            variable, proxy_url = select_proxy(httpx.URL(request.url)) or (None, None)
        except NidStreamError as error:
            self.failures.append(DeliveryError(str(error)))
            raise requests.ConnectionError from None
        options["proxies"] = {"all": proxy_url} if proxy_url else {}
        # On a redirect, `requests` adds this header for the proxy that it would have selected.
        request.headers.pop("Proxy-Authorization", None)
        try:
            return super().send(request, *args, **options)
        except OSError as error:
            message = str(classify_exception(error))
            if variable and isinstance(error, requests.exceptions.InvalidSchema):
                message = f"{variable} is a SOCKS proxy, which needs PySocks: pip install PySocks"
            elif variable:
                message = f"through the proxy in {variable}: {message}"
            self.failures.append(DeliveryError(message))
            raise

    def _add_slack_preview(self, request: Any) -> None:
        if self._slack_preview and "json" in request.headers.get("Content-Type", ""):
            payload = orjson.loads(request.body)
            if isinstance(payload, dict) and "attachments" in payload:
                payload["attachments"][0].pop("title", None)  # The preview begins with the title.
                request.body = orjson.dumps(
                    payload | {"text": self._slack_preview, "mrkdwn": False}
                )
                request.prepare_content_length(request.body)

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        """Use the system's TLS context, unless `verify` is False or the path of a CA bundle."""
        host, pool_options = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify is True and cert is None:
            pool_options["ssl_context"] = get_system_tls_context()
        return host, pool_options

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Keep `requests` from loading its own CA bundle into the shared system context."""
        if verify is not True or cert is not None:
            super().cert_verify(conn, url, verify, cert)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        """Verify an HTTPS proxy with the system's TLS context."""
        if proxy.lower().startswith("https:"):
            options["proxy_ssl_context"] = get_system_tls_context()
        return super().proxy_manager_for(proxy, **options)


_active_adapter: contextvars.ContextVar[RecordingAdapter | None] = contextvars.ContextVar(
    "active_adapter", default=None
)


@functools.cache
def _wrap_get_adapter() -> None:
    get_default_adapter = requests.Session.get_adapter

    def get_adapter(self: requests.Session, url: str) -> Any:
        return _active_adapter.get() or get_default_adapter(self, url)

    requests.Session.get_adapter = get_adapter  # type: ignore[method-assign]


@contextlib.contextmanager
def intercept_requests(slack_preview: str | None) -> Iterator[list[DeliveryError]]:
    """Send this thread's requests through a `RecordingAdapter`, and yield its `failures`."""
    _wrap_get_adapter()
    with (
        contextlib.closing(RecordingAdapter(slack_preview)) as adapter,
        _active_adapter.set(adapter),
    ):
        yield adapter.failures
