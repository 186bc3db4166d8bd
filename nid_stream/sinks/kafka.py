"""Send keyed messages to a Kafka topic, and wait until all in-sync replicas acknowledge them."""

from collections.abc import Mapping, Sequence
from typing import Any

from kafka import KafkaProducer, errors

from nid_stream.broker.client import (
    TIMEOUT_MS,
    build_common_settings,
    disable_topic_creation,
    require_topic,
)
from nid_stream.config.addresses import parse_address
from nid_stream.errors import NidStreamError

_REQUEST_TIMEOUT_MS = 10_000


class _Producer(KafkaProducer):
    def flush(self, timeout: float | None = None) -> None:
        """Do nothing. `close` calls this first, and a timeout here would leak the sender thread."""


class KafkaSink:
    """A sink for one topic. With `ordered`, all messages go to partition 0 to keep their order."""

    def __init__(self, address: str, connection: Mapping[str, Any], ordered: bool = False) -> None:
        self._address, self._connection = parse_address(address), connection
        self.name = str(self._address)
        self._partition = 0 if ordered else None
        self._producer: Any = None
        self._is_closed = False

    def deliver(self, messages: Sequence[tuple[bytes, bytes]]) -> None:
        """Send (key, value) `messages`. If this raises, some of them may have been delivered."""
        if self._producer is None:
            require_topic(self._address, self._connection)
            self._producer = _Producer(
                **build_common_settings(self._address, self._connection),
                acks="all",
                # The caller retries the whole delivery, with a new producer.
                retries=0,
                enable_idempotence=False,
                max_block_ms=TIMEOUT_MS,
                request_timeout_ms=_REQUEST_TIMEOUT_MS,
                batch_size=2**18,
                linger_ms=5,
            )
            disable_topic_creation(self._producer._metadata)
        producer, topic = self._producer, self._address.topic
        try:
            futures = [
                producer.send(topic, value, key, partition=self._partition)
                for key, value in messages
            ]
            for future in futures:
                future.get(_REQUEST_TIMEOUT_MS / 1000)
        except Exception as error:
            self._disconnect()
            if isinstance(error, errors.TopicAuthorizationFailedError):
                raise NidStreamError(f"this user needs an ACL to Write to {topic}") from None
            raise
        if self._is_closed:  # `close` was called while this delivery was connecting.
            self._disconnect()

    def close(self) -> None:
        """Stop the producer's thread and close its sockets."""
        self._is_closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.close(timeout=0)
