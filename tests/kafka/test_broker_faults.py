"""Log truncation, compaction, open transactions and authorization errors on a fake broker."""

import threading

import pytest

from nid_stream.errors import NidStreamError
from nid_stream.sinks.kafka import KafkaSink
from nid_stream.sources.kafka import fetcher
from tests.commands import wait_until

from .fake_servers import COMMIT_MARKER, COMPACTED_MARKER
from .reading import open_source, poll_items, read_to_end


def join_texts(items):
    return "".join(item.text for item in items)


def test_a_control_batch_emptied_by_compaction_is_skipped(scripted_broker):
    for batch in ("ab", COMPACTED_MARKER, "cd", COMPACTED_MARKER):
        scripted_broker.append_batch(batch)
    items, position = read_to_end(scripted_broker, "news")
    assert (join_texts(items), position["offsets"]) == ("abcd", {"0": 6})


@pytest.mark.parametrize("replacement_values", ["x", "xy", "vwxyz"])
@pytest.mark.parametrize("truncated_batch", ["cd", COMMIT_MARKER], ids=["records", "marker"])
@pytest.mark.parametrize("restart", [False, True])
def test_records_that_replace_a_truncated_log_are_read(
    scripted_broker, caplog, replacement_values, truncated_batch, restart
):
    scripted_broker.append_batch("ab")
    scripted_broker.append_batch(truncated_batch)
    with open_source(scripted_broker, "news") as source:
        poll_items(source, 2 if truncated_batch is COMMIT_MARKER else 4)
        wait_until(
            lambda: (
                not source.poll(1)
                and source.get_position()["offsets"]["0"] == scripted_broker.end_offset
            )
        )
        if restart:
            source.close()
        scripted_broker.elect_leader(retained_batch_count=1)
        scripted_broker.append_batch(replacement_values)
        if restart:
            assert (
                join_texts(read_to_end(scripted_broker, "news", source.get_position())[0])
                == replacement_values
            )
        else:
            assert join_texts(poll_items(source, len(replacement_values))) == replacement_values
    assert caplog.text.count("lost 2 offsets (2 to 3)") == (truncated_batch is not COMMIT_MARKER)


def test_a_new_leader_with_the_whole_log_repeats_nothing(scripted_broker, caplog):
    scripted_broker.append_batch("ab")
    scripted_broker.elect_leader(retained_batch_count=1)
    scripted_broker.append_batch(COMMIT_MARKER)
    items, position = read_to_end(scripted_broker, "news")
    assert join_texts(items) == "ab"
    assert read_to_end(scripted_broker, "news", position) == ([], position)
    assert "lost" not in caplog.text


def test_the_fetch_wait_grows_for_slow_tiered_storage(scripted_broker):
    scripted_broker.append_batch("ab")
    scripted_broker.storage_delay_ms = 2000
    assert join_texts(read_to_end(scripted_broker, "news")[0]) == "ab"


def test_an_open_transaction_counts_as_lag_and_then_times_out(scripted_broker, monkeypatch):
    scripted_broker.append_batch("ab")
    scripted_broker.open_transaction_offset = scripted_broker.end_offset
    scripted_broker.append_batch("cde")
    with open_source(scripted_broker, "news") as source:
        poll_items(source, 2)
        assert (source.lag, source.blocked_count, source.error_message) == (3, 3, None)
        monkeypatch.setattr(fetcher, "OPEN_TRANSACTION_TIMEOUT_SECONDS", 0.0)
        wait_until(lambda: not source.poll(1) and source.error_message)
        assert "open transaction at offset 2" in source.error_message
        scripted_broker.open_transaction_offset = None
        assert join_texts(poll_items(source, 3)) == "cde"
        wait_until(lambda: not (source.poll(1) or source.error_message or source.lag))


def test_a_missing_acl_is_named(scripted_broker):
    scripted_broker.append_batch("ab")
    scripted_broker.is_authorized = False
    with (
        pytest.raises(NidStreamError, match="ACL to Read news"),
        open_source(scripted_broker, "news") as source,
    ):
        poll_items(source)
    with pytest.raises(NidStreamError, match="ACL to Write to news"):
        KafkaSink(scripted_broker.get_address("news"), {}).deliver([(b"1", b"topics")])


def test_a_misspelt_output_topic_is_not_created(scripted_broker):
    with pytest.raises(NidStreamError, match="did you mean news"):
        KafkaSink(scripted_broker.get_address("newz"), {}).deliver([(b"1", b"topics")])
    assert list(scripted_broker.topics) == ["news"]


def test_a_failed_connection_leaves_no_thread(scripted_broker):
    scripted_broker.is_valid_login = lambda login: False
    login = {"sasl_mechanism": "PLAIN", "sasl_plain_username": "ann", "sasl_plain_password": "x"}
    initial_threads = set(threading.enumerate())
    with pytest.raises(NidStreamError, match="SaslAuthenticationFailed"):
        read_to_end(
            scripted_broker, "news", connection={"security_protocol": "SASL_PLAINTEXT", **login}
        )
    wait_until(lambda: set(threading.enumerate()) <= initial_threads, 30)
