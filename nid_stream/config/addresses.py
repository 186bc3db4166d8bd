"""Parsers for Kafka topic addresses, listen addresses and notification URLs."""

import re
from typing import Any, NamedTuple

from nid_stream.config.parsers import make_integer_parser
from nid_stream.errors import NidStreamError
from nid_stream.utils.redaction import redact_urls

KAFKA_SCHEME = "kafka://"
LOOPBACK_HOST = "127.0.0.1"

_BROKER_PATTERN = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?P<port>\d{1,5}))?")
_TOPIC_PATTERN = re.compile(r"(?!\.{1,2}$)[A-Za-z0-9._-]{1,249}")
_LISTEN_PATTERN = re.compile(r"(?:(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:/\s]*)):)?(?P<port>\d{1,5})")
_URL_SEPARATOR_PATTERN = re.compile(r",\s+|[\s,]+(?=[a-z0-9]+://)", re.IGNORECASE)

parse_port = make_integer_parser(0, 65535)


class Address(NamedTuple):
    """A Kafka topic and its comma-separated bootstrap servers."""

    servers: str
    topic: str

    def __str__(self) -> str:
        return f"{KAFKA_SCHEME}{self.servers}/{self.topic}"

    def is_same_topic(self, other: Address) -> bool:
        """Return whether both addresses have the same topic name and a broker in common."""
        shared_brokers = self._normalize_brokers() & other._normalize_brokers()
        return self.topic == other.topic and bool(shared_brokers)

    def _normalize_brokers(self) -> set[str]:
        return {
            server.replace("localhost", LOOPBACK_HOST).removesuffix(":9092")
            for server in self.servers.lower().split(",")
        }


def parse_address(address: str) -> Address:
    """Parse a Kafka address, which may list several brokers, or raise `NidStreamError`.

    >>> parse_address("kafka://one:9092,two:9092/news")
    Address(servers='one:9092,two:9092', topic='news')
    """
    if "@" in address:
        raise NidStreamError(
            f"{redact_urls(address)}: set Kafka's user and password in the config file's [kafka] "
            "table or the environment, not in the address"
        )
    servers, _, topic = address[len(KAFKA_SCHEME) :].partition("/")
    matches = [_BROKER_PATTERN.fullmatch(server) for server in servers.split(",")]
    if not (
        address.lower().startswith(KAFKA_SCHEME)
        and all(match and int(match["port"] or 0) < 2**16 for match in matches)
        and _TOPIC_PATTERN.fullmatch(topic)
    ):
        raise NidStreamError(f"{redact_urls(address)} is not of the form kafka://HOST:PORT/TOPIC")
    return Address(servers, topic)


def parse_listen_address(value: Any) -> tuple[str, int]:
    """Parse `[HOST:]PORT` into a host and a port.

    >>> parse_listen_address(8000), parse_listen_address("[::1]:80")
    (('127.0.0.1', 8000), ('::1', 80))
    """
    if not (match := _LISTEN_PATTERN.fullmatch(str(value).strip())):
        raise ValueError("must be PORT or HOST:PORT")
    return match["ipv6"] or match["host"] or LOOPBACK_HOST, parse_port(match["port"])


def parse_notification_urls(value: Any) -> list[str]:
    """Split a string or a list into distinct URLs, without "off". The URLs are not validated."""
    entries = value if isinstance(value, list | tuple) else [value or ""]
    urls = (url.strip() for entry in entries for url in _URL_SEPARATOR_PATTERN.split(str(entry)))
    return [url for url in dict.fromkeys(urls) if url not in ("", "off")]
