"""Create kafka-python clients whose calls have timeouts and whose errors name their cause.

This package and `sources.kafka.consumer` use private APIs of kafka-python, which is why
pyproject.toml sets an upper bound on its version.
"""

import contextlib
import difflib
import logging
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, errors
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport

from nid_stream.broker.security import build_security_settings
from nid_stream.config.addresses import Address
from nid_stream.errors import NidStreamError

TIMEOUT_MS = 5000
"""Timeout for connecting, and for requests that transfer no records."""
TRANSFER_TIMEOUT_MS = 30_000
"""Timeout for requests that transfer records, or are queued behind one that does."""

_CERTIFICATE_ERROR = re.compile(r"CERTIFICATE_VERIFY_FAILED|_ALERT_(\w*CERTIFICATE|UNKNOWN_CA)")
"""OpenSSL's reason codes for a rejected broker certificate or, in an alert, client certificate."""


def _deliver_data_before_errors(transport_class: Any) -> None:
    """Patch a transport, which discards the data of a read that also reaches the end of the stream.

    Kafka closes the connection right after it rejects a login, so that response would often be
    lost. The next read reports the closed connection. No setting selects a client's transport, so
    this applies to the whole process.
    """
    original_receive = transport_class._sock_recv

    def receive_data(transport: Any) -> tuple[bytes, Exception | None]:
        data, error = original_receive(transport)
        return data, None if data else error

    transport_class._sock_recv = receive_data


_deliver_data_before_errors(KafkaTCPTransport)
_deliver_data_before_errors(KafkaSSLTransport)


def build_common_settings(address: Address, connection: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that consumers and producers share."""
    return {
        "bootstrap_servers": address.servers,
        "bootstrap_timeout_ms": TIMEOUT_MS,
        "api_version": connection.get("api_version"),
        "client_id": "nid-stream",
        "metrics_enabled": False,
        "reconnect_backoff_ms": 500,
        "reconnect_backoff_max_ms": 5000,
        **build_security_settings(connection),
    }


def disable_topic_creation(cluster: Any) -> None:
    """Disable topic auto-creation in the `cluster` metadata object.

    kafka-python 3.0 accepts `allow_auto_create_topics`, but does not pass it to that object.
    """
    cluster.config["allow_auto_create_topics"] = False


@contextlib.contextmanager
def _capture_connection_errors() -> Iterator[dict[int | None, Exception]]:
    """Capture connection errors by thread id. kafka-python only logs them, then times out.

    A configuration error replaces an earlier error, which may come from another broker or from a
    connection reset.
    """
    causes: dict[int | None, Exception] = {}

    def capture_error(record: logging.LogRecord) -> bool:
        for value in record.args or ():
            if isinstance(value, Exception) and (
                record.thread not in causes or is_configuration_error(value)
            ):
                causes[record.thread] = value
        return True

    logger = logging.getLogger("kafka.net.manager")
    logger.addFilter(capture_error)
    try:
        yield causes
    finally:
        logger.removeFilter(capture_error)


def connect_consumer[Client: KafkaConsumer](
    consumer_class: type[Client], address: Address, connection: Mapping[str, Any], **settings: Any
) -> Client:
    """Return a connected consumer with auto-commit and topic auto-creation disabled."""
    settings |= build_common_settings(address, connection)
    # Allocate and initialize separately: a failed constructor leaves its network thread running.
    consumer: Any = object.__new__(consumer_class)
    with _capture_connection_errors() as causes:
        try:
            consumer.__init__(enable_auto_commit=False, **settings)
            consumer.bootstrap(TIMEOUT_MS, refresh=False)
        except Exception as error:
            cause = None
            if hasattr(consumer, "_net"):
                cause = causes.get(consumer._net._io_thread.ident)
                consumer._manager.close()
                consumer._net.close()
            if isinstance(error, errors.KafkaTimeoutError) and cause:
                raise cause from None
            raise
    disable_topic_creation(consumer._cluster)
    return consumer


def update_metadata(cluster: Any, timeout_ms: int) -> None:
    """Fetch the cluster's metadata. The consumer's own calls for that have no timeout."""
    done_event = threading.Event()
    future = cluster.request_update()
    future.add_both(lambda _: done_event.set())
    if not done_event.wait(timeout_ms / 1000):
        raise errors.KafkaConnectionError(f"the broker did not respond within {timeout_ms} ms")
    if future.failed() and not isinstance(future.exception, errors.UnknownTopicOrPartitionError):
        raise future.exception


def find_partitions(
    cluster: Any, topic: str, timeout_ms: int, is_topic_verified: bool = False
) -> set[int]:
    """Return the current partitions of `topic`. Raise `NidStreamError` if it does not exist."""
    # A request for all topics cannot auto-create a misspelt one, whatever the broker's settings.
    cluster.need_all_topic_metadata = not is_topic_verified
    update_metadata(cluster, timeout_ms)
    if not cluster.partitions_for_topic(topic):
        update_metadata(cluster, timeout_ms)  # The first response may belong to an earlier request.
    if not (partitions := cluster.partitions_for_topic(topic)):
        close_matches = difflib.get_close_matches(topic, cluster.topics(), 1)
        raise NidStreamError(
            f"there is no topic {topic}, or this user may not see it"
            + (f" (did you mean {close_matches[0]}?)" if close_matches else "")
        )
    cluster.add_topic(topic)
    cluster.need_all_topic_metadata = False
    return set(partitions)


def require_topic(address: Address, connection: Mapping[str, Any]) -> None:
    """Raise the underlying error unless the cluster is reachable and has `address.topic`."""
    with connect_consumer(KafkaConsumer, address, connection) as consumer:
        find_partitions(consumer._cluster, address.topic, TIMEOUT_MS)


def is_configuration_error(error: Exception) -> bool:
    """Return whether `error` indicates incorrect settings rather than an outage."""
    error_types = (NidStreamError, errors.SaslAuthenticationFailedError, errors.AuthorizationError)
    return isinstance(error, (*error_types, errors.UnsupportedSaslMechanismError)) or bool(
        _CERTIFICATE_ERROR.search(str(error))
    )
