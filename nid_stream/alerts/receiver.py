"""Send messages to one address through Apprise, and keep that address out of every log."""

import html
import logging
import re
import sys
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from nid_stream.alerts import failures, markup, messages
from nid_stream.archive.publications import Json
from nid_stream.errors import NidStreamError

_SILENCED_LOGGERS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")
_IMPLICIT_MARKDOWN_SERVICES = ("Discord", "Guilded", "Fluxer", "Stoat", "Mattermost")
"""Apprise sends these services plain text, which they show as Markdown."""
_READ_TIMEOUT_SECONDS = 15.0
"""With Apprise's default of 4 s, a slow receiver would get each message repeatedly."""
_TEAMS_MAX_BODY_BYTES = 4000
"""Apprise allows 1,000. Teams takes 28 KB as UTF-16, and JSON escapes can triple the body."""
_DISCORD_PREFIX_PATTERN = re.compile(
    r"^https?://(?:(?:ptb|canary|www)\.)?discord(?:app)?\.com/api(?:/v\d+)?/webhooks/",
    re.IGNORECASE,
)


class Receiver:
    """One Apprise destination. Only `name`, its number and service, is safe to display."""

    def __init__(self, address: str, receiver_number: int) -> None:
        try:
            import apprise

            from nid_stream.alerts.http import intercept_requests
        except ImportError:
            raise NidStreamError(
                "--notify needs Apprise: pip install 'nid-stream[alerts]'"
            ) from None
        self._intercept_requests = intercept_requests
        for logger in map(logging.getLogger, _SILENCED_LOGGERS):
            logger.propagate = False
            logger.handlers = logger.handlers or [logging.NullHandler()]
        # Apprise logs the cause of an SMTP failure only at this level.
        logging.getLogger("apprise").setLevel(logging.DEBUG)
        # With a service timeout, Apprise would send on its own threads, which delay exit.
        asset = apprise.AppriseAsset(
            app_id="nid-stream",
            app_desc="nid-stream",
            image_url_mask="",
            image_url_logo="",
            interpret_emojis=False,
            service_timeout=0,
        )
        services = (
            apprise.Apprise.instantiate(url, asset) for url in _list_candidate_urls(address)
        )
        self._service: Any = next((service for service in services if service is not None), None)
        if self._service is None:
            raise NidStreamError(
                f"address {receiver_number} of --notify is not one that Apprise can use, or it "
                "needs a package that is not installed: `apprise -v -b test ADDRESS` shows the "
                "cause"
            )
        service: Any = self._service
        self.name = f"receiver {receiver_number} ({service.service_name})"
        self._apprise = apprise.Apprise(service, asset=asset)
        if service.socket_read_timeout == type(service).socket_read_timeout:
            service.socket_read_timeout = max(service.socket_read_timeout, _READ_TIMEOUT_SECONDS)
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # Otherwise an oversized message would be rejected on every retry.
            service.overflow_mode = apprise.OverflowMode.SPLIT
        if type(service).__name__ == "NotifyWorkflows":
            service.body_maxlen = _TEAMS_MAX_BODY_BYTES
        if hasattr(service, "ping_payload"):
            # Discord: allow only the mentions in the address, and none for the "@" of a link.
            service.parse = False
        # Use a format that the service accepts, since Apprise's conversions break the link.
        self._format = service.resolve_format(apprise.NotifyFormat.TEXT)
        is_chat = str(service.service_name) in _IMPLICIT_MARKDOWN_SERVICES
        self._markup = {"html": markup.HTML, "markdown": markup.MARKDOWN}.get(
            self._format.value, markup.CHAT if is_chat else markup.PLAIN
        )
        # Detect email by its subject and its preference for HTML, whatever format was requested.
        formats = type(service).notify_format
        preferred_format = formats[0] if isinstance(formats, tuple) else formats
        self._is_mail = service.title_maxlen > 0 and preferred_format == apprise.NotifyFormat.HTML

    def send(self, events: Sequence[Json], listed_alerts: Sequence[messages.Alert]) -> None:
        """Send one message for `events`, listing `listed_alerts`, or raise `DeliveryError`."""
        service = self._service
        title = messages.format_title(events, with_headline=self._is_mail)
        # Apprise does not escape titles, and moves the title to the body if a service has none.
        is_marked_up = service.title_maxlen <= 0 or self._markup in (markup.CHAT, markup.MARKDOWN)
        title = (self._markup if is_marked_up else markup.PLAIN).escape_text(title)
        max_body_bytes = service.body_maxlen - len(f"<b>{title}</b><br />\r\n".encode())
        slack_preview = None
        if service.service_name == "Slack":
            preview = markup.escape_plain_text(messages.format_title(events, with_headline=True))
            slack_preview = html.escape(preview, quote=False)
        for body in messages.format_bodies(
            listed_alerts, len(events), self._markup, max_body_bytes
        ):
            self._send_body(title, body, slack_preview)

    def _send_body(self, title: str, body: str, slack_preview: str | None) -> None:
        logged_failures: list[failures.DeliveryError] = []

        def record_exception(*_: object) -> None:
            # Apprise logs from its `except` blocks. Its text may contain the address.
            if (error := sys.exception()) and (failure := failures.classify_exception(error)):
                logged_failures.append(failure)

        with self._intercept_requests(slack_preview) as http_failures:
            is_accepted = self._apprise.notify(
                body,
                title,
                body_format=self._format,
                log_callback=record_exception,
                log_level=logging.DEBUG,
            )
        if not is_accepted:
            raise failures.select_failure(http_failures or logged_failures)


def _list_candidate_urls(address: str) -> list[str]:
    """Return `address` and, for an HTTP(S) URL, the Apprise URL that posts JSON to it.

    >>> _list_candidate_urls("https://example.org/hook?key=abc")[1]
    'jsons://example.org/hook?-key=abc'
    """
    if match := _DISCORD_PREFIX_PATTERN.match(address):
        # Apprise recognizes only this prefix, and has its own name for `thread_id`.
        path = re.sub(r"(?<=[?&])thread_id=", "thread=", address[match.end() :])
        address = f"https://discord.com/api/webhooks/{path}"
    scheme, _, remainder = address.partition("://")
    if scheme.lower() not in ("http", "https"):
        return [address]
    location, _, query = remainder.partition("#")[0].partition("?")
    pairs = [(f"-{name}", value) for name, value in parse_qsl(query, keep_blank_values=True)]
    parameters = urlencode(pairs, quote_via=quote)
    return [address, f"json{scheme.lower()[4:]}://{location}?{parameters}".rstrip("?")]
