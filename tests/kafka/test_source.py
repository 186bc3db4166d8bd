import random

import pytest
from kafka import TopicPartition

from nid_stream.errors import NidStreamError
from nid_stream.records.record import RejectedRecord
from nid_stream.sources.kafka import fetcher, session
from tests.commands import generate_articles, wait_until

from .reading import open_source, poll_items, read_to_end


def get_sorted_ids(items):
    return sorted(item["id"] if isinstance(item, dict) else item.id for item in items)


def test_every_partition_and_codec_is_read(any_broker):
    topic = any_broker.create_topic()
    for index, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        any_broker.produce(
            topic, generate_articles(40, 40 * index), config={"compression.type": codec}
        )
    items, _ = read_to_end(any_broker, topic)
    assert get_sorted_ids(items) == get_sorted_ids(generate_articles(200))


def test_json_text_tombstone_and_binary_values(any_broker):
    topic = any_broker.create_topic()
    dated_article = {"text": "rates rise", "time": "2020-01-01T00:00:00Z"}
    values = [dated_article, b"plain words", None, b"\x00\x00\x00\x00\x07\xfe\xff"]
    any_broker.produce(topic, values, partition=0, timestamp=1_700_000_000_000)
    (dated_record, plain_record, tombstone, avro), _ = read_to_end(any_broker, topic)
    assert dated_record.time == 1_577_836_800
    assert (plain_record.text, plain_record.time, plain_record.id) == (
        "plain words",
        1_700_000_000,
        f"{topic}:0:1",
    )
    assert not tombstone.text
    assert isinstance(avro, RejectedRecord)
    assert "partition 0 offset 3" in avro.location


def test_resuming_from_any_position_gives_each_record_once(any_broker):
    topic = any_broker.create_topic()
    any_broker.produce(topic, generate_articles(300))
    generator, consumed_items, position = random.Random(0), [], None
    for _ in range(3):
        with open_source(any_broker, topic, position) as source:
            consumed_items += poll_items(source, generator.randint(1, 70))
            extra_items = wait_until(lambda source=source: source.poll(9))
            retained_count = generator.randint(0, len(extra_items))
            source.unread(len(extra_items) - retained_count)
            consumed_items = consumed_items + extra_items[:retained_count]
            position = source.get_position()
    remaining_items, end_position = read_to_end(any_broker, topic, position)
    items = consumed_items + remaining_items
    assert get_sorted_ids(items) == get_sorted_ids(generate_articles(300))
    assert read_to_end(any_broker, topic, end_position) == ([], end_position)


def test_only_the_requested_offset_range_is_read(any_broker):
    topic = any_broker.create_topic()
    any_broker.produce(topic, generate_articles(50), partition=1)
    any_broker.produce(topic, generate_articles(50, 50), partition=0)
    items, position = read_to_end(any_broker, topic, ranges={1: (10, 25)})
    assert get_sorted_ids(items) == get_sorted_ids(generate_articles(15, 10))
    assert (position["offsets"]["0"], position["offsets"]["1"]) == (0, 25)


def test_saved_offsets_are_mirrored_to_the_group(any_broker):
    topic = any_broker.create_topic()
    any_broker.produce(topic, generate_articles(30))
    with open_source(any_broker, topic, group=topic) as source:
        poll_items(source, 20)
        source.acknowledge_position(source.get_position())
        poll_items(source, 10)
        wait_until(lambda: any_broker.sum_committed_offsets(topic, topic), 30)
    assert any_broker.sum_committed_offsets(topic, topic) == 20


def test_aborted_and_open_transactions_are_not_read(managed_broker):
    topic = managed_broker.create_topic(partitions=1)
    producer = managed_broker.create_producer(**{"transactional.id": "writer"})
    producer.init_transactions(30)
    end_actions = [
        producer.commit_transaction,
        producer.abort_transaction,
        producer.commit_transaction,
    ]
    for index, end_action in enumerate([*end_actions, producer.abort_transaction, producer.flush]):
        producer.begin_transaction()
        producer.produce(topic, f"transaction {index}".encode())
        producer.flush(30)
        end_action(30)
    items, _ = read_to_end(managed_broker, topic)
    assert [item.text for item in items] == ["transaction 0", "transaction 2"]
    producer.abort_transaction(30)


def test_partitions_added_later_are_read(managed_broker):
    topic = managed_broker.create_topic(partitions=1)
    managed_broker.produce(topic, generate_articles(5))
    with open_source(managed_broker, topic) as source:
        poll_items(source, 5)
        with managed_broker.open_admin_client() as admin:
            admin.create_partitions({topic: 3})
        wait_until(lambda: len(managed_broker.list_partitions(topic)) == 3, 60)
        managed_broker.produce(topic, generate_articles(9, 5))
        assert get_sorted_ids(poll_items(source, 9)) == get_sorted_ids(generate_articles(9, 5))
        assert source.lag == 0


def test_a_misspelt_topic_is_an_error_and_is_not_created(any_broker):
    topic = any_broker.create_topic()
    with pytest.raises(NidStreamError, match=f"no topic {topic}x.*did you mean {topic}"):
        read_to_end(any_broker, topic + "x")
    later_topic = any_broker.create_topic()  # A broker creates topics asynchronously, in order.
    assert any_broker.list_topics().keys() & {topic + "x", later_topic} == {later_topic}


@pytest.mark.usefixtures("short_timeouts")
def test_an_outage_is_reported_and_reading_resumes(broker):
    topic = broker.create_topic()
    broker.produce(topic, generate_articles(30))
    with open_source(broker, topic) as source:
        first_items = poll_items(source, 30)
        broker.stop()
        wait_until(lambda: source.poll(1) == [] and source.error_message, 30)
        assert broker.servers in source.error_message
        broker.start()
        broker.produce(topic, generate_articles(30, 30))
        items = first_items + poll_items(source, 30)
        assert get_sorted_ids(items) == get_sorted_ids(generate_articles(60))
        wait_until(lambda: source.poll(1) == [] and not source.error_message, 30)


@pytest.mark.usefixtures("short_timeouts")
def test_a_bounded_read_times_out_on_a_stopped_broker(broker):
    broker.stop()
    with pytest.raises(NidStreamError, match=f"cannot read kafka://{broker.servers}/news"):
        read_to_end(broker, "news", retry_timeout=0.0)


def test_a_stalled_partition_gets_a_new_consumer(broker, monkeypatch, caplog):
    topic = broker.create_topic()
    broker.produce(topic, generate_articles(30))
    sessions, original_fetch = [], session.ConsumerSession.fetch_messages

    def fetch_with_a_stall(self, *arguments, **kwargs):
        sessions.append(self)
        if self is sessions[0]:
            self._consumer.pause(TopicPartition(topic, 1))
        return original_fetch(self, *arguments, **kwargs)

    monkeypatch.setattr(session.ConsumerSession, "fetch_messages", fetch_with_a_stall)
    monkeypatch.setattr(fetcher, "STALL_TIMEOUT_SECONDS", 0.5)
    assert get_sorted_ids(read_to_end(broker, topic)[0]) == get_sorted_ids(generate_articles(30))
    assert "partition 1 has stalled" in caplog.text


def test_repeated_fetch_errors_time_out_although_the_broker_responds(broker, monkeypatch):
    topic = broker.create_topic()
    broker.produce(topic, generate_articles(30))
    monkeypatch.setattr("kafka.record.default_records.calc_crc32c", lambda _: 0)
    with pytest.raises(NidStreamError, match="failed crc check"):
        read_to_end(broker, topic, retry_timeout=0.5)


def test_a_leaderless_partition_does_not_block_the_others(broker, monkeypatch):
    topic = broker.create_topic()
    broker.produce(topic, generate_articles(30))
    with open_source(broker, topic) as source:
        with monkeypatch.context() as patch:
            patch_target = "kafka.cluster.ClusterMetadata.available_partitions_for_topic"
            patch.setattr(patch_target, lambda *_: {0, 2})
            first_items = poll_items(source, 20)
            assert "partition 1 has no leader" in source.error_message
        items = first_items + poll_items(source, 10)
        assert get_sorted_ids(items) == get_sorted_ids(generate_articles(30))


def test_offsets_removed_by_retention_are_reported_with_the_gap(managed_broker, caplog):
    topic = managed_broker.create_topic(partitions=1)
    managed_broker.produce(topic, generate_articles(10))
    _, position = read_to_end(managed_broker, topic)
    managed_broker.produce(topic, generate_articles(40, 10))
    with managed_broker.open_admin_client() as admin:
        admin.delete_records({TopicPartition(topic, 0): 35})
    items, _ = read_to_end(managed_broker, topic, position)
    assert get_sorted_ids(items) == get_sorted_ids(generate_articles(15, 35))
    assert "a gap of 25 offsets" in caplog.text


def recreate_topic(broker, topic, records):
    with broker.open_admin_client() as admin:
        admin.delete_topics([topic])
    wait_until(lambda: topic not in broker.list_topics(), 60)
    broker.produce(broker.create_topic(topic), records)


@pytest.mark.parametrize("record_count", [12, 30, 90])
def test_a_topic_recreated_between_runs_is_read_from_its_start(
    managed_broker, caplog, record_count
):
    topic = managed_broker.create_topic()
    managed_broker.produce(topic, generate_articles(30))
    _, position = read_to_end(managed_broker, topic)
    recreate_topic(managed_broker, topic, generate_articles(record_count, 100))
    items, _ = read_to_end(managed_broker, topic, position)
    assert get_sorted_ids(items) == get_sorted_ids(generate_articles(record_count, 100))
    assert f"read to offset 30 and the new one ends at {record_count}" in caplog.text


@pytest.mark.parametrize("record_count", [12, 90])
def test_a_topic_recreated_during_a_run_is_read_from_its_start(managed_broker, record_count):
    topic = managed_broker.create_topic()
    managed_broker.produce(topic, generate_articles(30))
    with open_source(managed_broker, topic) as source:
        poll_items(source, 30)
        wait_until(lambda: source._fetcher._was_idle, 30)
        recreate_topic(managed_broker, topic, generate_articles(record_count, 100))
        items = poll_items(source, record_count)
        assert get_sorted_ids(items) == get_sorted_ids(generate_articles(record_count, 100))


def test_a_changed_topic_id_shows_a_recreated_topic(broker, monkeypatch):
    topic = broker.create_topic()
    broker.produce(topic, generate_articles(30))
    # noida-db has no topic ids.
    monkeypatch.setattr("kafka.cluster.ClusterMetadata.topic_id", lambda *_: "first")
    _, position = read_to_end(broker, topic)
    assert read_to_end(broker, topic, position)[0] == []
    monkeypatch.setattr("kafka.cluster.ClusterMetadata.topic_id", lambda *_: "second")
    assert len(read_to_end(broker, topic, position)[0]) == 30
