"""Tests with "apache" in their id need Java, and run only if NID_STREAM_TEST_APACHE_KAFKA=1.

NID_STREAM_TEST_BROKER=HOST:PORT adds an external broker to the tests that take `any_broker`.
"""

import os

import pytest
from kafka.net.inet import KafkaNetSocket
from kafka.net.transport import KafkaTCPTransport

from nid_stream.broker import client
from nid_stream.sources.kafka import fetcher, group, session
from tests.brokers import Broker, MockCluster, broker

from .fake_servers import JsonService, ScriptedBroker, serve_in_thread
from .secured_broker import SecuredBroker

__all__ = ["broker"]

EXTERNAL_SERVERS = os.environ.get("NID_STREAM_TEST_BROKER")


@pytest.fixture(scope="session")
def _apache_enabled():
    if os.environ.get("NID_STREAM_TEST_APACHE_KAFKA") != "1":
        pytest.skip("needs Apache Kafka: run `make test-kafka`")


@pytest.fixture(scope="session")
def _shared_apache_broker(_apache_enabled, tmp_path_factory):
    with SecuredBroker(tmp_path_factory.mktemp("kafka")) as running_broker:
        yield running_broker


@pytest.fixture
def apache_broker(_shared_apache_broker):
    """The session's Apache Kafka broker, restarted if an earlier test left it stopped."""
    return _shared_apache_broker.start()


@pytest.fixture(params=["noida", "apache"])
def managed_broker(request):
    """Each broker that supports the admin API and can be restarted."""
    return request.getfixturevalue({"noida": "broker", "apache": "apache_broker"}[request.param])


@pytest.fixture(params=["noida", "mock", "apache", *(["external"] if EXTERNAL_SERVERS else [])])
def any_broker(request):
    """Each broker in turn."""
    if fixture_name := {"noida": "broker", "apache": "apache_broker"}.get(request.param):
        return request.getfixturevalue(fixture_name)
    return MockCluster() if request.param == "mock" else Broker(EXTERNAL_SERVERS)


@pytest.fixture(autouse=True)
def _patch_intervals(monkeypatch):
    """Detect topic changes quickly, and let the final commit finish on a loaded machine."""
    monkeypatch.setattr(fetcher, "BOUNDS_REFRESH_INTERVAL_SECONDS", 0.2)
    monkeypatch.setattr(group, "_CLOSE_TIMEOUT_SECONDS", 60.0)


@pytest.fixture
def scripted_broker():
    with serve_in_thread(ScriptedBroker()) as server:
        yield server


@pytest.fixture
def json_service(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with serve_in_thread(JsonService()) as server:
        yield server


@pytest.fixture
def short_timeouts(monkeypatch):
    """Shorten timeouts for tests that expect one. Other tests would time out under load."""
    for module in (client, session):
        monkeypatch.setattr(module, "TIMEOUT_MS", 1000)


@pytest.fixture(autouse=True, scope="module")
def _close_leaked_sockets():
    """Close the sockets that kafka-python leaks after a failed connection or handshake."""
    sockets, original_socket, original_init = [], KafkaNetSocket.socket, KafkaTCPTransport.__init__

    def create_tracked_socket(*arguments):
        sockets.append(sock := original_socket(*arguments))
        return sock

    def init_tracked_transport(transport, net, sock, **options):
        sockets.append(sock)
        original_init(transport, net, sock, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(KafkaNetSocket, "socket", create_tracked_socket)
        patch.setattr(KafkaTCPTransport, "__init__", init_tracked_transport)
        yield
    for sock in sockets:
        sock.close()
