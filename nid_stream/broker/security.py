"""Translate the TLS and SASL connection settings into kafka-python's settings."""

import functools
import ssl
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from kafka.net.sasl.oauth import AbstractTokenProvider

from nid_stream.broker.http import ServiceClient
from nid_stream.errors import NidStreamError

_PASSTHROUGH_SETTINGS = (
    "security_protocol",
    "sasl_mechanism",
    "sasl_plain_username",
    "sasl_plain_password",
)
_DEFAULT_TOKEN_LIFETIME_SECONDS = 60.0


def build_security_settings(connection: Mapping[str, Any]) -> dict[str, Any]:
    """Return kafka-python's security settings for `connection`.

    Credentials are fetched here, so that a failure is reported with its cause.
    """
    settings = {name: connection[name] for name in _PASSTHROUGH_SETTINGS if name in connection}
    if connection.get("security_protocol", "").endswith("SSL"):
        settings["ssl_context"] = context = create_tls_context(connection)
        context.check_hostname = connection.get("ssl_check_hostname", True)
    if connection.get("sasl_mechanism") == "OAUTHBEARER":
        token_provider = _get_token_provider(tuple(sorted(connection.items())))
        token_provider.token()
        settings["sasl_oauth_token_provider"] = token_provider
    elif connection.get("sasl_mechanism") == "AWS_MSK_IAM":
        _validate_aws_environment()
    elif connection.get("sasl_mechanism", "").startswith("SCRAM-"):
        # RFC 5802, section 5.1, requires these escapes, and kafka-python 3.0 omits them.
        username = connection["sasl_plain_username"]
        settings["sasl_plain_username"] = username.replace("=", "=3D").replace(",", "=2C")
    return settings


def create_tls_context(
    connection: Mapping[str, Any], include_system_cas: bool = False
) -> ssl.SSLContext:
    """Create a context that trusts `ssl_cafile` and presents the client certificate, if set.

    The system's CAs are trusted if `ssl_cafile` is unset or `include_system_cas` is true.
    """
    ca_path = connection.get("ssl_cafile")
    certificate_path = connection.get("ssl_certfile")
    key_path = connection.get("ssl_keyfile")
    # Not `create_default_context`: since Python 3.13, it rejects private CAs whose certificates
    # lack optional extensions, as Strimzi's do.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if ca_path:
            context.load_verify_locations(ca_path)
        if include_system_cas or not ca_path:
            context.load_default_certs()
        if certificate_path:
            # Without a password, OpenSSL would prompt for one on the terminal.
            context.load_cert_chain(certificate_path, key_path, connection.get("ssl_password", ""))
    except OSError as error:
        path_list = ", ".join(filter(None, (ca_path, certificate_path, key_path)))
        raise NidStreamError(f"cannot load Kafka's TLS files ({path_list}): {error}") from None
    return context


class _TokenProvider(AbstractTokenProvider):
    """Bearer tokens from an externally renewed file, or from OAuth's client credentials grant."""

    def __init__(self, connection: Mapping[str, Any]) -> None:
        self._connection = connection
        self._token, self._renewal_time = "", 0.0
        self._lock = threading.Lock()

    def extensions(self) -> dict[str, str]:
        return dict(self._connection.get("sasl_oauth_extensions", ()))

    def token(self) -> str:
        if path := self._connection.get("sasl_oauth_token_file"):
            try:
                return Path(path).read_text("utf-8-sig").strip()
            except (OSError, UnicodeError) as error:
                cause = getattr(error, "strerror", "it is not text")
                raise NidStreamError(f"cannot read the token in {path}: {cause}") from None
        with self._lock:
            if time.time() >= self._renewal_time:
                self._renew_token()
            return self._token

    def _renew_token(self) -> None:
        oauth_settings = {
            key.removeprefix("sasl_oauth_"): value for key, value in self._connection.items()
        }
        # RFC 6749, section 2.3.1, requires both to be form-encoded.
        credentials = (
            quote_plus(oauth_settings["client_id"]),
            quote_plus(oauth_settings["client_secret"]),
        )
        context = create_tls_context(self._connection, include_system_cas=True)
        issuer = ServiceClient(
            "the token issuer", oauth_settings["token_url"], credentials, context
        )
        scope = {"scope": oauth_settings["scope"]} if "scope" in oauth_settings else {}
        body = issuer.request_json(form={"grant_type": "client_credentials", **scope})
        if not body.get("access_token"):
            raise NidStreamError(f"{issuer.name} returned no access_token")
        lifetime_seconds = float(body.get("expires_in") or _DEFAULT_TOKEN_LIFETIME_SECONDS)
        self._token, self._renewal_time = body["access_token"], time.time() + lifetime_seconds / 2


@functools.cache
def _get_token_provider(connection: tuple[tuple[str, Any], ...]) -> _TokenProvider:
    """Return one shared provider per `connection`, since issuers rate-limit token requests."""
    return _TokenProvider(dict(connection))


def _validate_aws_environment() -> None:
    try:
        from botocore.session import Session
    except ImportError:
        raise NidStreamError("Kafka's AWS_MSK_IAM needs botocore: pip install botocore") from None
    session = Session()
    if not session.get_config_variable("region"):
        raise NidStreamError("Kafka's AWS_MSK_IAM needs a region: set AWS_DEFAULT_REGION")
    if session.get_credentials() is None:
        raise NidStreamError("Kafka's AWS_MSK_IAM found no AWS credentials")
