"""Apache Kafka's own compaction, retention, topic creation and message size limit."""

import json
import random
import time

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import KafkaError

from nid_stream.sinks.kafka import KafkaSink
from nid_stream.sources.kafka import fetcher
from nid_stream.state.outbox import MAX_MESSAGE_BYTES
from tests.commands import (
    generate_articles,
    read_latest_snapshot,
    run_command,
    wait_until,
    write_lines,
)

from .reading import open_source, poll_items, read_to_end


def set_topic_configs(broker, topic, configs):
    with broker.open_admin_client() as admin:
        admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, configs)])


def count_empty_control_batches(broker, topic):
    """Count them in partition 0's segment files, since no consumer exposes control batches."""
    batch_count = 0
    for path in broker.directory.glob(f"node-1/data/{topic}-0/*.log"):
        try:
            data = path.read_bytes()
        except FileNotFoundError:  # Compaction replaced the segment.
            continue
        # Kafka's RecordBatch: length at byte 8, attributes at 21, record count at 57.
        while len(data) >= 61:
            batch_count += bool(data[22] & 0x20) and data[57:61] == bytes(4)
            data = data[12 + int.from_bytes(data[8:12]) :]
    return batch_count


def test_a_compacted_transactional_topic_is_read_to_its_end(apache_broker, caplog):
    topic = apache_broker.create_topic(partitions=1)
    producer = apache_broker.create_producer(**{"transactional.id": topic})
    producer.init_transactions(60)

    def write_transaction(values, end_transaction):
        producer.begin_transaction()
        for key, value in values.items():
            producer.produce(topic, value, key)
        assert producer.flush(60) == 0
        end_transaction(60)

    write_transaction({"a": "old a", "b": "old b"}, producer.commit_transaction)
    wait_until(lambda: len(read_to_end(apache_broker, topic)[0]) == 2, 60)
    _, position = read_to_end(apache_broker, topic)
    write_transaction({"a": "new a", "c": "old c"}, producer.commit_transaction)
    # A second producer fences the first, and aborts its open transaction. Compaction empties that
    # marker's batch but retains it, as the last batch of the producer's new epoch.
    successor = apache_broker.create_producer(**{"transactional.id": topic})
    write_transaction({"a": "aborted a"}, successor.init_transactions)
    apache_broker.produce(topic, [b"new b"], key="b")
    apache_broker.produce(topic, [b"new c"], key="c")
    configs = {"cleanup.policy": "compact", "segment.ms": "100", "delete.retention.ms": "0"}
    set_topic_configs(apache_broker, topic, configs | {"min.cleanable.dirty.ratio": "0"})

    def roll_segment_and_check_marker():
        apache_broker.produce(topic, [b"filler"], key="filler")
        time.sleep(0.5)
        return count_empty_control_batches(apache_broker, topic)

    wait_until(roll_segment_and_check_marker, 120)
    for start in (None, position):
        texts = [item.text for item in read_to_end(apache_broker, topic, start)[0]]
        assert texts[:4] == ["new a", "new b", "new c", "filler"]
    assert not [record for record in caplog.records if record.name.startswith("nid_stream")]


def test_retention_that_passes_a_running_source_is_reported(apache_broker, monkeypatch, caplog):
    monkeypatch.setattr(fetcher, "_MAX_CHUNK_MESSAGES", 5)
    topic = apache_broker.create_topic(partitions=1)
    key = TopicPartition(topic, 0)
    apache_broker.produce(topic, generate_articles(100))
    with open_source(apache_broker, topic) as source:
        items = poll_items(source, 5)  # The fetcher stops a few chunks ahead.
        set_topic_configs(apache_broker, topic, {"retention.ms": "1"})
        with apache_broker.create_consumer() as consumer:
            wait_until(lambda: consumer.beginning_offsets([key], 60_000)[key] == 100, 60)
        wait_until(lambda: "removed by retention" in caplog.text, 60)
        # A timestamp in the future exempts this record from retention.
        apache_broker.produce(
            topic, generate_articles(1, 100), timestamp=int(time.time() + 3000) * 1000
        )
        wait_until(lambda: items.extend(source.poll(100)) or items[-1].id == "a100", 60)
    read_count = len(items) - 1
    assert [item.id for item in items[:-1]] == [f"a{index}" for index in range(read_count)]
    assert f"a gap of {100 - read_count} offsets ({read_count} to 99)" in caplog.text


def test_a_deleted_topic_is_not_created_again(apache_broker):
    topic = apache_broker.create_topic()
    sink = KafkaSink(apache_broker.get_address(topic), {})
    sink.deliver([(b"1", b"first")])
    with open_source(apache_broker, topic) as source:
        poll_items(source, 1)
        with apache_broker.open_admin_client() as admin:
            admin.delete_topics([topic])
        wait_until(
            lambda: not source.poll(1) and f"no topic {topic}" in (source.error_message or ""), 60
        )
    with pytest.raises(KafkaError):
        sink.deliver([(b"2", b"second")])
    later_topic = apache_broker.create_topic()  # A broker creates topics asynchronously, in order.
    assert apache_broker.list_topics().keys() & {topic, later_topic} == {later_topic}


def test_a_message_of_the_maximum_size_is_accepted(apache_broker):
    topic, value = apache_broker.create_topic(), random.Random(0).randbytes(MAX_MESSAGE_BYTES)
    sink = KafkaSink(apache_broker.get_address(topic), {}, ordered=True)
    sink.deliver([(b"1", b"small"), (b"2", value), (b"3", value)])
    sink.close()
    values = [message.value for message in apache_broker.read_messages(topic)]
    assert values == [b"small", value, value]


def test_a_snapshot_of_300_topics_is_published(apache_broker, tmp_path):
    generator, letters = random.Random(0), "bcdfgklmnprtvz"
    vocabularies = [
        ["".join(generator.choices(letters, k=12)) for _ in range(20)] for _ in range(300)
    ]
    articles = [
        {
            "title": " ".join(generator.choices(vocabulary, k=12)),
            "text": " ".join(generator.choices(vocabulary, k=30)),
            "url": f"https://news.example/{generator.randbytes(60).hex()}",
        }
        for vocabulary in vocabularies * 20
    ]
    topic, state_directory = apache_broker.create_topic(), tmp_path / "state"
    input_path = write_lines(tmp_path / "news.jsonl", articles)
    arguments = [input_path, "--state", state_directory, "--topics", 300]
    result = run_command("run", *arguments, "--publish", apache_broker.get_address(topic))
    assert result.status == 0, result.log
    published_snapshot = json.loads(apache_broker.read_messages(topic)[-1].value)
    saved_snapshot = read_latest_snapshot(state_directory)
    assert (state_directory / "latest.json").stat().st_size > MAX_MESSAGE_BYTES
    assert published_snapshot["abridged"] is True
    assert published_snapshot["version"] == saved_snapshot["version"]
    published_labels = [topic["label"] for topic in published_snapshot["topics"]]
    assert len(published_labels) == 300
    assert published_labels == [topic["label"] for topic in saved_snapshot["topics"]]
