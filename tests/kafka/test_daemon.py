import json
import random
import signal
import threading
import time

import pytest
from kafka.errors import KafkaError
from kafka.producer.sender import Sender

from nid_stream.sinks import kafka as kafka_sink
from tests.brokers import NoidaBroker, find_free_port
from tests.commands import (
    DaemonProcess,
    fetch_page,
    generate_articles,
    read_latest_snapshot,
    run_command,
    wait_until,
    write_lines,
)


@pytest.fixture
def state_directory(tmp_path):
    return tmp_path / "state"


def test_run_reads_from_and_publishes_to_kafka(any_broker, state_directory, monkeypatch):
    for name, value in any_broker.environment.items():
        monkeypatch.setenv(name, value)
    topic, snapshot_topic, shares_topic = (any_broker.create_topic() for _ in range(3))
    # Shuffled, so that the first fit sees every subject whichever partition is read first.
    articles = random.Random(0).sample(generate_articles(600), 600)
    any_broker.produce(topic, [*articles, None, b'{"broken'])
    arguments = ["run", any_broker.get_address(topic), "--state", state_directory, "--stop-at-end"]
    outputs = ["--publish", any_broker.get_address(snapshot_topic)]
    outputs += ["--shares", any_broker.get_address(shares_topic)]
    initial_threads = set(threading.enumerate())
    result = run_command(*arguments, *outputs, "--topics", 4)
    assert result.status == 0, result.log
    wait_until(
        lambda: (
            not any(
                isinstance(thread, Sender) for thread in {*threading.enumerate()} - initial_threads
            )
        ),
        30,
    )
    any_broker.produce(topic, generate_articles(10, 600))
    assert run_command(*arguments).status == 0

    expected_counts = {"read": 612, "learned": 610, "duplicate": 0, "empty": 1, "rejected": 1}
    assert read_latest_snapshot(state_directory)["documents"] == expected_counts
    snapshot_messages = any_broker.read_messages(snapshot_topic)
    assert [int(message.key) for message in snapshot_messages] == [
        *range(1, read_latest_snapshot(state_directory)["version"] + 1)
    ]
    assert json.loads(snapshot_messages[-1].value) == read_latest_snapshot(state_directory)
    shares_by_key = {
        message.key: json.loads(message.value) for message in any_broker.read_messages(shares_topic)
    }
    totals = [sum(value["topics"].values()) for value in shares_by_key.values()]
    assert sorted(totals) == pytest.approx([0] + [1] * 610, abs=1e-4)
    group = "nid-stream-" + json.loads((state_directory / "identity.json").read_text())["id"]
    assert any_broker.sum_committed_offsets(group, topic) == 612
    infer_result = run_command("infer", state_directory, any_broker.get_address(topic))
    assert len(infer_result.output.splitlines()) == 612


def test_an_avro_topic_is_not_skipped(broker, state_directory):
    topic = broker.create_topic()
    broker.produce(topic, [b"\x00\x00\x00\x00\x07\x12headlines\xfe"] * 20)
    options = ["--state", state_directory, "--stop-at-end", "--group", "g"]
    result = run_command("run", broker.get_address(topic), *options)
    assert result.status == 1
    assert "Avro" in result.log.splitlines()[-1]
    assert broker.sum_committed_offsets("g", topic) == 0


def test_a_misspelt_topic_ends_a_live_run(broker, state_directory):
    result = run_command(
        "run", broker.get_address(broker.create_topic() + "x"), "--state", state_directory
    )
    assert result.status == 1
    assert "there is no topic" in result.log.splitlines()[-1]


@pytest.mark.parametrize(
    "address_template", ["KAFKA://{0}/news", "kafka://localhost:{1}/news", "kafka://{0},{0}/news"]
)
def test_a_source_topic_cannot_be_an_output_or_a_second_source(
    broker, state_directory, address_template
):
    address = broker.get_address(broker.create_topic("news"))
    equivalent_address = address_template.format(broker.servers, broker.port)
    arguments = ["run", "--state", state_directory, "--stop-at-end", equivalent_address]
    assert "both a source" in run_command(*arguments, "--shares", address).log
    assert "the same topic" in run_command(*arguments, address).log
    result = run_command("backfill", equivalent_address, address, "--state", state_directory)
    assert "the same topic" in result.log


def test_topics_of_one_name_on_two_clusters_keep_their_own_offsets(
    broker, state_directory, tmp_path
):
    with NoidaBroker(tmp_path / "second") as second_broker:
        broker.produce(broker.create_topic("news"), generate_articles(30))
        second_broker.produce(second_broker.create_topic("news"), generate_articles(12, 30))
        first_address = broker.get_address("news")
        second_address = second_broker.get_address("news")
        for addresses in (
            [first_address],
            [second_address, first_address],
            [first_address, second_address],
            [second_address],
        ):
            result = run_command("run", *addresses, "--state", state_directory, "--stop-at-end")
            assert result.status == 0, result.log
    assert read_latest_snapshot(state_directory)["documents"]["read"] == 42


@pytest.mark.usefixtures("short_timeouts")
def test_output_undelivered_during_an_outage_is_sent_by_the_next_run(
    broker, state_directory, tmp_path
):
    snapshot_topic, shares_topic = broker.create_topic(), broker.create_topic()
    input_path = write_lines(tmp_path / "news.jsonl", generate_articles(600))
    arguments = ["run", input_path, "--state", state_directory]
    outputs = ["--publish", broker.get_address(snapshot_topic)]
    outputs += ["--shares", broker.get_address(shares_topic)]
    broker.stop()
    result = run_command(*arguments, *outputs, "--retry-time", "0.1s")
    assert result.status == 1
    assert broker.servers in result.log.splitlines()[-1]
    assert read_latest_snapshot(state_directory)["topics"]
    broker.start()
    assert run_command(*arguments).status == 0
    published_snapshot = json.loads(broker.read_messages(snapshot_topic)[-1].value)
    assert published_snapshot == read_latest_snapshot(state_directory)
    assert len({message.key for message in broker.read_messages(shares_topic)}) == 600


def test_kills_and_an_outage_leave_the_counts_exact(managed_broker, state_directory):
    topic, snapshot_topic = managed_broker.create_topic(), managed_broker.create_topic()
    address = managed_broker.get_address(topic)
    arguments = [address, "--publish", managed_broker.get_address(snapshot_topic), "--topics", 4]
    arguments += ["--refresh-interval", "0.05s", "--checkpoint-interval", "0.1s"]
    generator = random.Random(0)
    for start in range(0, 9000, 3000):
        managed_broker.produce(topic, generate_articles(3000, start))
        with DaemonProcess(state_directory, *arguments) as daemon:
            daemon.wait_until(
                lambda initial_count=daemon.read_count, daemon=daemon: (
                    daemon.read_count > initial_count
                )
            )
            time.sleep(generator.uniform(0, 0.15))
            assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
    managed_broker.produce(topic, generate_articles(100, 9000))
    port = find_free_port()
    with DaemonProcess(state_directory, *arguments, "--serve", port) as daemon:
        daemon.wait_until_read(9100)
        with daemon.suspend_process():
            managed_broker.read_messages(snapshot_topic)  # Meanwhile, in-flight requests complete.
            managed_broker.stop()
        daemon.wait_until(lambda: fetch_page(port, "/healthz")[0] == 503)
        managed_broker.start()
        managed_broker.produce(topic, generate_articles(100, 9100))
        daemon.wait_until_read(9200)
        daemon.wait_until(lambda: fetch_page(port, "/healthz")[0] == 200)
        assert daemon.stop() == 0
    # After a signal, a run waits only briefly for the broker; the next run sends the rest.
    assert run_command("run", address, "--state", state_directory, "--stop-at-end").status == 0
    snapshot = read_latest_snapshot(state_directory)
    assert snapshot["documents"]["learned"] == snapshot["documents"]["read"] == 9200
    values_by_version = {}
    for message in managed_broker.read_messages(snapshot_topic):
        assert values_by_version.setdefault(int(message.key), message.value) == message.value
    assert list(values_by_version) == [*range(1, snapshot["version"] + 1)]


def test_a_run_stopped_in_the_middle_of_a_delivery_ends_cleanly(broker, state_directory, tmp_path):
    shares_topic = broker.create_topic()
    input_path = write_lines(tmp_path / "news.jsonl", generate_articles(600))
    arguments = [input_path, "--follow", "--shares", broker.get_address(shares_topic)]
    arguments += ["--refresh-interval", 0.1]
    with DaemonProcess(state_directory, *arguments) as daemon:
        daemon.wait_until(lambda: len(broker.read_messages(shares_topic)) >= 600)
        broker.stop()
        write_lines(input_path, generate_articles(20, 600), "a")
        daemon.wait_until_read(620)
        assert daemon.stop() == 0
        assert "the next run will send it" in daemon.log
        assert "Traceback" not in daemon.log
    broker.start()
    assert run_command("run", input_path, "--state", state_directory).status == 0
    assert len({message.key for message in broker.read_messages(shares_topic)}) == 620


def test_a_delivery_that_times_out_leaves_no_thread(broker, monkeypatch):
    sink = kafka_sink.KafkaSink(broker.get_address(broker.create_topic()), {})
    sink.deliver([(b"1", b"first")])
    sender = sink._producer._sender
    monkeypatch.setattr(kafka_sink, "_REQUEST_TIMEOUT_MS", 100)
    broker.stop()
    with pytest.raises(KafkaError):
        sink.deliver([(b"2", b"second")])
    wait_until(lambda: not sender.is_alive(), 30)
