"""The delivery state of each alert, for each receiver."""

import time

import pytest

from nid_stream.alerts import channel, delivery_state
from nid_stream.state.outbox import ALERT_QUEUE
from tests.alerts.publisher import EventPublisher
from tests.alerts.samples import build_event
from tests.commands import read_lines
from tests.webhook import Webhook


def build_events(count):
    return [build_event(f"Ferry {index}.") for index in range(count)]


def count_deliveries(webhook, count):
    return [webhook.text.count(f"Ferry {index}.") for index in range(count)]


def advance_wall_clock(monkeypatch, seconds):
    get_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_time() + seconds)


@pytest.mark.parametrize(("status", "count"), [(400, 3), (413, 9), (422, 9)])
def test_a_rejected_alert_is_set_aside_and_the_others_arrive_once(
    tmp_path, webhook, caplog, status, count
):
    webhook.status = lambda request: status if "Ferry 1." in request["message"] else 200
    with Webhook() as other_webhook:
        publisher = EventPublisher(tmp_path, webhook, other_webhook)
        publisher.publish(*build_events(count))
        assert count_deliveries(other_webhook, count) == [1] * count
        assert publisher.notifier.is_delivered
        statuses = EventPublisher(tmp_path, webhook, other_webhook).notifier.get_statuses()
    assert count_deliveries(webhook, count) == [1, 0] + [1] * (count - 2)
    assert [(row["rejected"], row["problem"]) for row in statuses] == [(1, None), (0, None)]
    (rejection,) = read_lines(tmp_path / "outbox/alerts/rejected.jsonl")
    assert rejection["event"]["headline"] == "Ferry 1."
    assert "receiver 1 (JSON) rejected the alert" in caplog.text
    assert ALERT_QUEUE.list_versions(tmp_path) == []


def test_alerts_that_a_rejected_digest_only_counted_are_sent_later(tmp_path, webhook, monkeypatch):
    monkeypatch.setattr(channel, "MAX_DIGEST_ALERTS", 2)
    webhook.status = lambda request: 400 if "Ferry 1." in request["message"] else 200
    EventPublisher(tmp_path, webhook).publish(*build_events(5))
    assert count_deliveries(webhook, 5) == [1, 0, 1, 1, 1]


@pytest.mark.parametrize("status", [301, 401, 403, 404, 500])
def test_a_restart_sends_only_the_alerts_that_were_not_accepted(tmp_path, webhook, status):
    webhook.status = lambda request: status if "Ferry 1." in request["message"] else 200
    webhook.error_headers = {"Location": "/login"}
    publisher = EventPublisher(tmp_path, webhook)
    publisher.publish(*build_events(3))
    assert f"HTTP status {status}" in publisher.notifier.get_statuses()[0]["problem"]
    webhook.status = 200
    EventPublisher(tmp_path, webhook).wait_until_idle()
    assert count_deliveries(webhook, 3) == [1, 1, 1]


def test_retry_after_outlasts_shutdown_and_a_restart(tmp_path, webhook, monkeypatch):
    webhook.status, webhook.error_headers = 429, {"Retry-After": 3600}
    EventPublisher(tmp_path, webhook).publish(build_event())
    webhook.status = 200
    publisher = EventPublisher(tmp_path, webhook)
    publisher.notifier.begin_shutdown()
    publisher.wait_until_idle()
    assert (webhook.attempt_count, publisher.notifier.is_sending) == (1, False)
    advance_wall_clock(monkeypatch, 3600)
    publisher.wait_until_idle()
    assert len(webhook.messages) == 1


def test_only_the_alerts_of_a_run_without_receivers_expire(tmp_path, webhook, monkeypatch, caplog):
    undelivered_event, expired_event, recent_event = build_events(3)
    webhook.status = 500
    EventPublisher(tmp_path, webhook).publish(undelivered_event)
    EventPublisher(tmp_path).publish(expired_event)
    advance_wall_clock(monkeypatch, 2000)
    EventPublisher(tmp_path).publish(recent_event)
    advance_wall_clock(monkeypatch, 2000)
    webhook.status = 200
    EventPublisher(tmp_path, webhook, max_age_seconds=3600).wait_until_idle()
    assert count_deliveries(webhook, 3) == [1, 0, 1]
    assert "waited longer than --notify-age" in caplog.text


def test_a_backlog_is_read_in_bounded_batches(tmp_path, webhook, monkeypatch):
    monkeypatch.setattr(channel, "MAX_BATCH_BYTES", 1)
    for _ in range(2):
        EventPublisher(tmp_path).publish(*build_events(5))
    EventPublisher(tmp_path, webhook).wait_until_idle()
    assert [message["title"] for message in webhook.messages] == ["5 breaking stories"] * 2


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b'{"a": 7}', {"a": delivery_state.ReceiverState(7)}), (b"[1]", {}), (b'{"a": {', {})],
)
def test_a_released_or_damaged_state_file_opens(tmp_path, content, expected):
    ALERT_QUEUE.get_directory(tmp_path).mkdir(parents=True)
    (tmp_path / "outbox/alerts/sent.json").write_bytes(content)
    assert delivery_state.read_states(tmp_path) == expected


def test_the_file_of_rejections_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery_state, "MAX_REJECTED_BYTES", 100)
    ALERT_QUEUE.get_directory(tmp_path).mkdir(parents=True)
    delivery_state.append_rejections(tmp_path, [{"index": index} for index in range(50)])
    rows = read_lines(tmp_path / "outbox/alerts/rejected.jsonl")
    assert [row["index"] for row in rows] == [47, 48, 49]
