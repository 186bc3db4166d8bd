"""Classify a failed delivery: transient, a wrong address, or a rejection of one message."""

import contextlib
import smtplib
import ssl
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from nid_stream.broker.transport import parse_retry_after

MAX_RETRY_AFTER_SECONDS = 6 * 3600.0
_REJECTION_STATUSES = (400, 413, 422)
_WRONG_ADDRESS_STATUSES = (401, 403, 404, 405, 410)
_SLACK_REJECTION_CODES = ("invalid_attachments", "invalid_blocks", "msg_too_long", "no_text")
"""Slack's Web API reports these in the body of a response with status 200."""
_WRONG_ADDRESS_ADVICE = "the address is wrong or revoked, and its alerts wait for a corrected one"


class DeliveryError(ConnectionError):
    """A failure to retry, after at least `retry_after_seconds`. The text omits the address."""

    def __init__(self, message: str, retry_after_seconds: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class MessageRejectedError(DeliveryError):
    """The receiver rejected the content of one message, so a retry would fail too."""


def classify_response(status: int, headers: Mapping[str, str], body: bytes) -> DeliveryError | None:
    """Return the failure that an HTTP response reports, or None if it reports none."""
    fields = _parse_json_object(body)
    message = f"it answered with HTTP status {status}"
    if status < 300:
        if fields.get("ok") is False and fields.get("error") in _SLACK_REJECTION_CODES:
            return MessageRejectedError(f"it answered with the error {fields['error']}")
        return None
    if status < 400:
        return DeliveryError(f"{message}, a redirect: {_WRONG_ADDRESS_ADVICE}")
    if status in _REJECTION_STATUSES:
        return MessageRejectedError(message)
    if status in _WRONG_ADDRESS_STATUSES:
        message += f": {_WRONG_ADDRESS_ADVICE}"
    seconds = parse_retry_after(headers.get("Retry-After")) or _get_retry_after_field(fields)
    if seconds <= 0:
        return DeliveryError(message)
    seconds = min(seconds, MAX_RETRY_AFTER_SECONDS)
    return DeliveryError(f"{message}, and asked for a delay of {seconds:,.0f} s", seconds)


def classify_exception(error: BaseException) -> DeliveryError | None:
    """Return the failure for an exception of `smtplib` or of a connection, and otherwise None."""
    if isinstance(error, smtplib.SMTPResponseException):
        message = f"it answered with SMTP status {error.smtp_code}"
        # Only a permanent error in reply to the mail's content is specific to that mail.
        is_rejection = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        return MessageRejectedError(message) if is_rejection else DeliveryError(message)
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return DeliveryError("the mail server refused every recipient")
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return DeliveryError(
                "its TLS certificate is invalid, or its authority is not trusted (SSL_CERT_FILE)"
            )
        cause = cause.__context__
    if isinstance(error, OSError):
        return DeliveryError("the connection failed, timed out or was refused")
    return None


def select_failure(failures: Sequence[DeliveryError]) -> DeliveryError:
    """Return the failure that decides what happens to a message with several requests.

    The longest requested delay comes first. The message counts as rejected only if every failure
    is a rejection, because another recipient of the same address may still accept it.
    """
    return max(
        reversed(failures),
        key=lambda failure: (
            failure.retry_after_seconds,
            not isinstance(failure, MessageRejectedError),
        ),
        default=DeliveryError("the message was not accepted"),
    )


def _parse_json_object(body: bytes) -> dict[str, Any]:
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(fields := orjson.loads(body), dict):
            return fields
    return {}


def _get_retry_after_field(fields: dict[str, Any]) -> float:
    """Return the delay in seconds from a response body of Discord or Telegram, or 0."""
    match fields:
        case {"retry_after": int() | float() as seconds}:
            return seconds
        case {"parameters": {"retry_after": int() | float() as seconds}}:
            return seconds
    return 0.0
