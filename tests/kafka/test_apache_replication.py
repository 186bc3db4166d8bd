"""Leader changes among three Apache Kafka brokers. Node 1, the controller, is never stopped."""

import json

import pytest
from kafka.protocol.admin import ElectionType

from tests.brokers import ApacheBroker
from tests.commands import (
    DaemonProcess,
    generate_articles,
    read_latest_snapshot,
    run_command,
    wait_until,
)

from .reading import open_source, poll_items, read_to_end


@pytest.fixture(scope="module")
def _shared_cluster(_apache_enabled, tmp_path_factory):
    broker = ApacheBroker(tmp_path_factory.mktemp("cluster"), broker_count=3)
    for settings in broker.settings:
        settings |= {"broker.heartbeat.interval.ms": 500, "broker.session.timeout.ms": 5000}
    with broker:
        yield broker


@pytest.fixture
def brokers(_shared_cluster):
    return _shared_cluster.start()


def wait_for_leaders(brokers, topic, expected):
    def get_leaders():
        partitions = brokers.list_topics()[topic].partitions
        return [partitions[index].leader for index in sorted(partitions)]

    wait_until(lambda: get_leaders() == expected, 120)


def test_a_killed_leader_loses_and_repeats_no_record(brokers, tmp_path):
    topic = brokers.create_topic(replicas=[[2, 3, 1], [3, 1, 2], [1, 2, 3]])
    snapshot_topic, state_directory = brokers.create_topic(replicas=[[2, 3, 1]]), tmp_path / "state"
    arguments = [brokers.get_address(topic), "--publish", brokers.get_address(snapshot_topic)]
    arguments += ["--topics", 4]
    brokers.produce(topic, generate_articles(600))
    with DaemonProcess(state_directory, *arguments, "--refresh-interval", "0.1s") as daemon:
        daemon.wait_until_read(600)
        brokers.produce(topic, generate_articles(3000, 600))
        brokers.cluster.nodes[2].stop_process(force=True)
        wait_for_leaders(brokers, topic, [3, 3, 1])
        brokers.produce(topic, generate_articles(600, 3600))
        daemon.wait_until_read(4200)
        daemon.wait_until(
            lambda: (
                json.loads(brokers.read_messages(snapshot_topic)[-1].value)
                == read_latest_snapshot(state_directory)
            )
        )
        assert daemon.stop() == 0
        assert "has lost" not in daemon.log
        assert "recreated" not in daemon.log
    result = run_command(
        "run", brokers.get_address(topic), "--state", state_directory, "--stop-at-end"
    )
    assert result.status == 0, result.log
    counts = read_latest_snapshot(state_directory)["documents"]
    assert counts["learned"] == counts["read"] == 4200
    versions = list(
        dict.fromkeys(int(message.key) for message in brokers.read_messages(snapshot_topic))
    )
    assert versions == [*range(1, read_latest_snapshot(state_directory)["version"] + 1)]


def test_records_that_replace_a_truncated_log_are_read(brokers, caplog):
    topic, nodes = brokers.create_topic(replicas=[[2, 3], [1, 2]]), brokers.cluster.nodes
    brokers.produce(topic, generate_articles(4), partition=0)
    with open_source(brokers, topic) as source:
        poll_items(source, 4)
        nodes[3].stop_process()
        brokers.produce(topic, generate_articles(3, 4), partition=0)
        poll_items(source, 3)
        position = source.get_position()
        nodes[2].stop_process()
        wait_for_leaders(brokers, topic, [-1, 1])
        brokers.produce(topic, generate_articles(1, 50), partition=1)
        assert [item.id for item in poll_items(source, 1)] == ["a50"]
        wait_until(
            lambda: not source.poll(1) and "0 has no leader" in (source.error_message or ""), 60
        )

        brokers.cluster.start_nodes(3)
        with brokers.open_admin_client() as admin:
            admin.elect_leaders(ElectionType.UNCLEAN, {topic: [0]})
        wait_for_leaders(brokers, topic, [3, 1])
        brokers.produce(topic, generate_articles(5, 100), partition=0)
        expected = [article["id"] for article in generate_articles(5, 100)]
        assert [item.id for item in poll_items(source, 5)] == expected
    # On resuming, the new log is longer than the old one: only the epoch shows the truncation.
    resumed_ids = [item.id for item in read_to_end(brokers, topic, position)[0]]
    assert sorted(resumed_ids) == [*expected, "a50"]
    assert caplog.text.count("lost 3 offsets (4 to 6)") == 2
