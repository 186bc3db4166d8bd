"""The rate limit on each receiver's messages."""

import pytest

from nid_stream.alerts import channel
from tests.alerts.publisher import EventPublisher
from tests.alerts.samples import build_event, format_time_ago


@pytest.fixture
def publisher(tmp_path, webhook):
    return EventPublisher(tmp_path, webhook)


def get_titles(webhook):
    return [message["title"] for message in webhook.messages]


def test_a_few_alerts_go_separately_and_more_as_a_digest_with_the_largest_first(publisher, webhook):
    publisher.publish(
        *[build_event()] * 3, build_event(kind="ended"), build_event(time=format_time_ago(hours=2))
    )
    match = build_event("Match", kind="matched", watch="port", articles=99)
    publisher.publish(match, *(build_event(f"Size {size}", articles=size) for size in (4, 9, 5)))
    assert get_titles(webhook) == ["Breaking"] * 3 + ["3 breaking stories and 1 watch match"]
    lines = webhook.messages[-1]["message"].splitlines()[::4]
    assert lines == [*(f"Breaking: Size {size}" for size in (9, 5, 4)), "Watch “port”: Match"]


def test_a_steady_stream_slows_to_a_digest_a_minute(publisher, webhook, monkeypatch):
    for _ in range(25):
        publisher.publish(build_event())
    assert get_titles(webhook) == ["Breaking"] * channel.BURST_SIZE
    assert not publisher.notifier.is_delivered
    now = channel.time.monotonic
    monkeypatch.setattr(channel.time, "monotonic", lambda: now() + channel.SECONDS_PER_MESSAGE)
    publisher.wait_until_idle()
    assert get_titles(webhook)[channel.BURST_SIZE :] == ["15 breaking stories"]
    assert publisher.notifier.is_delivered


def test_an_undated_backlog_is_held_until_the_run_ends(publisher, webhook):
    for _ in range(8):
        publisher.publish(*[build_event(time=None)] * 5, is_prompt=False)
    publisher.notifier.begin_shutdown()
    publisher.wait_until_idle()
    assert get_titles(webhook) == ["5 breaking stories", "35 breaking stories"]
