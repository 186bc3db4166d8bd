"""Kafka brokers on real sockets, for tests and benchmarks."""

import contextlib
import functools
import json
import socket
import subprocess
import time
import uuid
from importlib import metadata

import confluent_kafka
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from scripts.kafka.cluster import HOST, Cluster, build_settings, find_free_ports

TIMEOUT_SECONDS = 60
"""Timeout of each request to a broker."""


def find_free_port():
    return find_free_ports(1)[0]


class Broker:
    """A test client for any broker. It produces with librdkafka, to cross-check kafka-python."""

    def __init__(self, servers, connection=None):
        self.servers = servers
        self.connection = connection or {}

    @property
    def environment(self):
        version = self.connection.get("api_version")
        return {"NID_STREAM_KAFKA_API_VERSION": ".".join(map(str, version))} if version else {}

    def get_address(self, topic):
        return f"kafka://{self.servers}/{topic}"

    def open_admin_client(self):
        return contextlib.closing(KafkaAdminClient(bootstrap_servers=self.servers))

    def create_topic(self, topic=None, partitions=3, configs=None, replicas=None):
        """`replicas` lists each partition's node ids, leader first, and overrides `partitions`."""
        topic = topic or f"news-{uuid.uuid4().hex[:8]}"
        layout = {"num_partitions": partitions, "replication_factor": 1}
        if replicas:
            layout = {"assignments": dict(enumerate(replicas))}
        with self.open_admin_client() as admin:
            admin.create_topics({topic: {**layout, "configs": configs or {}}})
            admin.wait_for_topics([topic], TIMEOUT_SECONDS * 1000)
        return topic

    def list_topics(self):
        """Return librdkafka's metadata by topic. A request for all topics creates none."""
        return self.create_producer().list_topics(timeout=TIMEOUT_SECONDS).topics

    def list_partitions(self, topic):
        return [TopicPartition(topic, index) for index in self.list_topics()[topic].partitions]

    def create_producer(self, **config):
        return confluent_kafka.Producer(
            {"bootstrap.servers": self.servers, "log_level": 0, "linger.ms": 20, **config}
        )

    def produce(self, topic, values, partition=None, config=None, **fields):
        """Send dicts as JSON, and bytes and None unchanged, to `partition` or else round-robin."""
        failures = []
        producer = self.create_producer(
            **config or {}, on_delivery=lambda error, _: error and failures.append(error)
        )
        partition_count = len(
            producer.list_topics(timeout=TIMEOUT_SECONDS).topics[topic].partitions
        )
        for index, value in enumerate(values):
            payload = json.dumps(value).encode() if isinstance(value, dict) else value
            target_partition = index % partition_count if partition is None else partition
            producer.produce(topic, payload, partition=target_partition, **fields)
            if len(producer) > 20_000:
                producer.flush(TIMEOUT_SECONDS)
        assert producer.flush(TIMEOUT_SECONDS) == 0
        assert not failures

    def create_consumer(self, **config):
        return KafkaConsumer(
            bootstrap_servers=self.servers, enable_auto_commit=False, **self.connection, **config
        )

    def read_messages(self, topic):
        """Return all messages currently in `topic`."""
        with self.create_consumer() as consumer:
            topic_partitions = self.list_partitions(topic)
            consumer.assign(topic_partitions)
            consumer.seek_to_beginning()
            end_offsets = consumer.end_offsets(topic_partitions, TIMEOUT_SECONDS * 1000)
            messages = []
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while any(
                (consumer.position(key, 1000) or 0) < end for key, end in end_offsets.items()
            ):
                assert time.monotonic() < deadline, f"{topic} was not read in {TIMEOUT_SECONDS} s"
                messages += [message for batch in consumer.poll(200).values() for message in batch]
            return messages

    def sum_committed_offsets(self, group, topic):
        """Return a group's offsets, summed over the topic's partitions."""
        with self.create_consumer(group_id=group) as consumer:
            topic_partitions = self.list_partitions(topic)
            return sum(
                consumer.committed(key, timeout_ms=TIMEOUT_SECONDS * 1000) or 0
                for key in topic_partitions
            )


class NoidaBroker(Broker):
    """noida-db, which supports the admin API and persists its data in `directory`."""

    def __init__(self, directory):
        self.port, self.directory = find_free_port(), directory
        super().__init__(f"127.0.0.1:{self.port}")

    def start(self):
        # Run the binary directly: killing its console script would leave it running.
        binary = metadata.distribution("noida-db").locate_file("noida_db/noida-db")
        arguments = ["start", "--only", "kafka", "--host", "127.0.0.1"]
        arguments += ["--kafka-port", str(self.port), "--data-dir", str(self.directory)]
        self._process = subprocess.Popen(
            [binary, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection((HOST, self.port), 5):
                return self
            time.sleep(0.02)
        self.stop()
        raise RuntimeError("the broker did not start")

    def stop(self):
        """Stop the broker. Stop producers first: it acknowledges messages after its last save."""
        self._process.terminate()
        try:
            self._process.wait(TIMEOUT_SECONDS)
        finally:
            self._process.kill()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class ApacheBroker(Broker):
    """Apache Kafka, with its data in `directory`. `settings` may be edited before `start`."""

    def __init__(self, directory, broker_count=1):
        self.controller_port, *ports = find_free_ports(broker_count + 1)
        super().__init__(",".join(f"{HOST}:{port}" for port in ports))
        self.port, self.directory = ports[0], directory
        self.settings = build_settings(ports, self.controller_port)

    @functools.cached_property
    def cluster(self):
        return Cluster(self.directory, self.settings)

    def start(self):
        self.cluster.start_nodes()
        return self

    def stop(self):
        self.cluster.stop_nodes()

    __enter__ = start

    def __exit__(self, *_):
        self.cluster.stop_nodes(force=True)


class MockCluster(Broker):
    """librdkafka's mock cluster: three brokers, no admin API, four partitions per topic."""

    def __init__(self):
        self._owner = confluent_kafka.Producer({"test.mock.num.brokers": 3, "log_level": 0})
        brokers = self._owner.list_topics(timeout=TIMEOUT_SECONDS).brokers.values()
        super().__init__(
            ",".join(f"{node.host}:{node.port}" for node in brokers), {"api_version": (2, 3)}
        )

    def create_topic(self, topic=None, partitions=None):
        topic = topic or f"news-{uuid.uuid4().hex[:8]}"
        self._owner.list_topics(topic, timeout=TIMEOUT_SECONDS)
        return topic


@pytest.fixture
def broker(tmp_path):
    """Yield a broker for this test only, which the test may stop."""
    with NoidaBroker(tmp_path / "broker") as running_broker:
        yield running_broker
