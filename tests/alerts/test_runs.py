"""Alerts and events, from the command line to a webhook or a file."""

import random
import signal
import sys

import pytest

from nid_stream.alerts import delivery
from nid_stream.alerts.receiver import Receiver
from nid_stream.state import outbox
from nid_stream.state.directory import StateDirectory
from nid_stream.state.writer import SnapshotWriter
from tests.alerts.samples import build_article, format_time_ago, query_match_events
from tests.archive.helpers import run_json_query
from tests.commands import DaemonProcess, generate_articles, read_lines, run_command, write_lines
from tests.webhook import Webhook

SECRET = "opensesame"
STORY_WORDS = [
    *("tug", "hull", "crew", "salvage", "cargo", "reef", "gale"),
    *("lifeboat", "diesel", "spill", "pilot", "anchor", "tide"),
]


@pytest.fixture
def run_feed(tmp_path, state):
    """Append articles to a feed, and run on it with a watch for ferries."""
    run_command("watch", state, "port", "ferry")

    def run(records, *options):
        feed = write_lines(tmp_path / "news.jsonl", records, "a")
        return run_command("run", feed, "--state", state, *options)

    return run


@pytest.fixture(autouse=True)
def disable_shutdown_retries(monkeypatch):
    monkeypatch.setattr(delivery, "_SHUTDOWN_RETRY_SECONDS", 0.0)


@pytest.mark.parametrize("fields", [{}, {"time": format_time_ago(hours=30)}])
def test_a_run_that_ends_alerts_once_on_fresh_or_undated_news(run_feed, webhook, fields):
    run_feed([build_article(0, "Ferry sails", **fields)], "--notify", webhook.url)
    run_feed([], "--notify", webhook.url)
    assert webhook.text.splitlines() == [
        "Watch “port”",
        "Ferry sails",
        "https://news.example/0",
        "1 article from 1 outlet: The Harbour Post",
    ]


def test_a_backlog_of_matches_is_alerted_once(run_feed, state, webhook, monkeypatch):
    monkeypatch.setattr("nid_stream.alerts.watcher.MAX_PUBLICATION_BYTES", 1400)
    records = [build_article(index, f"Ferry {index}") for index in range(12)]
    run_feed(records, "--notify", webhook.url)
    run_feed([], "--notify", webhook.url)
    assert len({event["version"] for event in query_match_events(state)}) > 2
    links = [word for word in webhook.text.split() if word.startswith("https://")]
    assert sorted(links) == sorted(record["link"] for record in records)
    assert not outbox.ALERT_QUEUE.list_versions(state)


def generate_breaking_story_feed(days_ago):
    """Return 25 days of news that end with a story among the words of the first subject."""
    records = [
        record | {"time": format_time_ago(days=days_ago, hours=600 - index)}
        for index, record in enumerate(generate_articles(600))
    ]
    for index in range(8):
        fields = {
            "outlet": f"Outlet {index}",
            "time": format_time_ago(days=days_ago, minutes=8 - index),
        }
        record = build_article(4 * index, f"Tanker Valdora aground at Skerry {index}", **fields)
        words = record["text"].split()[:8] + STORY_WORDS[index:] + STORY_WORDS[: index // 2]
        records.append(record | {"text": " ".join(random.Random(index).sample(words, len(words)))})
    return records


@pytest.mark.parametrize(("days_ago", "alert_count"), [(0, 1), (30, 0)])
def test_a_story_that_breaks_is_an_alert_if_it_is_fresh(
    run_feed, state, webhook, days_ago, alert_count
):
    result = run_feed(generate_breaking_story_feed(days_ago), "--notify", webhook.url)
    (event,) = run_json_query("events", state, "valdora", "--kind", "breaking")
    assert f"story {event['story']} breaking: Tanker Valdora" in result.log
    assert webhook.text.count("Tanker Valdora") == alert_count
    size = "8 articles from 8 outlets: Outlet 0, Outlet 1, Outlet 2, Outlet 3, Outlet 4 and 3 more"
    assert (f"{event['headline']}\n{event['link']}\n{size}" in webhook.text) == bool(alert_count)


def test_old_news_raises_events_and_no_alert(run_feed, state, webhook):
    records = [build_article(n, f"Ferry {n}", time=format_time_ago(days=3 + n)) for n in range(20)]
    run_feed(records, "--notify", webhook.url)
    assert (len(query_match_events(state)), webhook.attempt_count) == (20, 0)
    record = build_article(20, "Ferry 20", time=format_time_ago(days=3))
    run_feed([record], "--notify", webhook.url, "--notify-age", "1w")
    assert len(webhook.messages) == 1


def test_a_burst_is_one_digest_in_which_a_broad_watch_comes_last(run_feed, state, webhook):
    run_command("watch", state, "rare", "59")
    run_feed([build_article(n, f"Ferry {n}") for n in range(60)], "--notify", webhook.url)
    (digest,) = webhook.messages
    assert digest["title"] == "61 watch matches"
    assert digest["message"].startswith("Watch “rare”: Ferry 59")
    assert digest["message"].count("Watch “port”: Ferry") == 49
    assert "And 11 more" in digest["message"]


def test_a_hidden_topic_raises_no_alert(run_feed, state, webhook):
    records = generate_breaking_story_feed(0)
    run_feed(records[:600], "--topics", 4)
    (topic,) = {row["topic"] for row in run_json_query("articles", state) if row["id"] == "a0"}
    run_command("hide", state, topic)
    ferries = build_article(100, "Ferry hidden"), build_article(101, "Ferry shown")
    result = run_feed([*records[600:], *ferries], "--notify", webhook.url)
    assert run_json_query("events", state, "valdora", "--kind", "breaking", "--all")
    assert len(query_match_events(state, "--all")) == 2
    assert [message["message"].splitlines()[0] for message in webhook.messages] == ["Ferry shown"]
    assert "Ferry hidden" not in result.log
    assert "Tanker" not in result.log


def test_an_http_url_is_a_webhook(run_feed, webhook):
    url = f"http://{webhook.host}/a/b?key=c%2Fd+%2B&format=e"
    run_feed([build_article(0, "Ferry sails")], "--notify", url)
    assert [message["path"] for message in webhook.messages] == ["/a/b?key=c%2Fd+%2B&format=e"]


def test_addresses_come_from_options_the_environment_or_a_file(
    run_feed, tmp_path, webhook, monkeypatch
):
    url = webhook.url
    (tmp_path / "run.toml").write_text(f'notify = ["{url}1", "{url}2"]')
    run_feed([build_article(0, "Ferry 0")], "--config", tmp_path / "run.toml")
    monkeypatch.setenv("NID_STREAM_NOTIFY", f"{url}3 {url}4,{url}5")
    run_feed([build_article(1, "Ferry 1")])
    run_feed([build_article(2, "Ferry 2")], "--notify", f"{url}6", "--notify", f"{url}7")
    assert sorted(message["path"][-1] for message in webhook.messages) == list("1234567")
    monkeypatch.delenv("NID_STREAM_NOTIFY")
    assert "this run sends no alerts" in run_feed([]).log


def test_a_failing_receiver_blocks_no_other_and_is_retried_by_the_next_run(run_feed, webhook):
    with Webhook(500) as failing_webhook:
        options = "--notify", failing_webhook.url, "--notify", webhook.url
        result = run_feed([build_article(0, "Ferry sails")], *options)
        assert result.status == 0
        assert "receiver 1 (JSON): it answered with HTTP status 500" in result.log
        assert "the next run will send it" in result.log
        failing_webhook.status = 200
        run_feed([], *options)
        assert len(failing_webhook.messages) == len(webhook.messages) == 1


def test_a_run_ends_without_a_receiver_that_never_answers(run_feed, webhook, monkeypatch):
    monkeypatch.setattr(delivery, "_SHUTDOWN_TIMEOUT_SECONDS", 0.2)
    webhook.status = None
    result = run_feed([build_article(0, "Ferry sails")], "--notify", f"{webhook.url}?rto=3600")
    assert (result.status, "the next run will send it" in result.log) == (0, True)


def test_a_corrected_address_gets_what_the_wrong_one_missed(run_feed, state, webhook):
    with Webhook(404) as wrong_webhook:
        run_feed([build_article(0, "Ferry sails")], "--notify", wrong_webhook.url)
    run_feed([], "--notify", webhook.url)
    assert "Ferry sails" in webhook.text
    assert [path.name for path in (state / "outbox" / "alerts").iterdir()] == ["sent.json"]


def test_alerts_of_a_run_without_notify_wait_unless_it_is_off(run_feed, webhook):
    run_feed(generate_articles(1), "--notify", webhook.url)
    run_feed([build_article(0, "Ferry sails")])
    run_feed([build_article(1, "Ferry docks")])
    run_feed([build_article(2, "Ferry sinks")], "--notify", "off")
    run_feed([], "--notify", webhook.url)
    headlines = [message["message"].splitlines()[0] for message in webhook.messages]
    assert headlines == ["Ferry sails", "Ferry docks"]


def test_an_alert_survives_sigkill_while_its_receiver_hangs(tmp_path, state, webhook):
    run_command("watch", state, "port", "ferry")
    feed = write_lines(tmp_path / "news.jsonl", [build_article(0, "Ferry sails")])
    with Webhook(None) as hanging_webhook:
        receiver_options = "--notify", hanging_webhook.url, "--notify", webhook.url
        options = *receiver_options, "--refresh-interval", 0.1
        with DaemonProcess(state, feed, "--follow", *options) as daemon:
            daemon.wait_until(lambda: hanging_webhook.attempt_count)
            write_lines(feed, [build_article(1, "Ferry docks")], "a")
            daemon.wait_until(lambda: "Ferry docks" in webhook.text)
            assert hanging_webhook.attempt_count == 1
            webhook.status = 400
            write_lines(feed, [build_article(2, "Ferry sinks")], "a")
            daemon.wait_until(lambda: b'"rejected":1' in (state / "status.json").read_bytes())
            daemon.stop(signal.SIGKILL)
        hanging_webhook.status = 200
        run_command("run", feed, "--state", state, *options)
        assert all(title in hanging_webhook.text for title in ("Ferry sails", "Ferry docks"))
    assert len(query_match_events(state)) == 3


@pytest.mark.parametrize(
    "step",
    [
        StateDirectory.save_checkpoint,
        SnapshotWriter.store_snapshot,
        SnapshotWriter.announce_versions,
        outbox.enqueue_publication,
        Receiver.send,
    ],
)
def test_a_crash_at_any_step_loses_no_alert_and_repeats_no_event(
    run_feed, tmp_path, state, webhook, monkeypatch, step
):
    def simulate_crash(*_, **__):
        raise KeyboardInterrupt if "send" not in step.__name__ else RuntimeError

    options = "--notify", webhook.url, "--events", tmp_path / "events.jsonl"
    with monkeypatch.context() as patch:
        patch.setattr(f"{step.__module__}.{step.__qualname__}", simulate_crash)
        run_feed([build_article(0, "Ferry sails")], *options)
    assert not webhook.messages
    run_feed([], *options)
    assert len(webhook.messages) == len(query_match_events(state)) == 1
    assert [event["kind"] for event in read_lines(tmp_path / "events.jsonl")] == ["matched"]


@pytest.mark.parametrize(
    "options",
    [
        ["--notify", f"json://{SECRET}:{SECRET}@HOST/{SECRET}?-key={SECRET}"],
        ["--notify", f"json://HOST/{SECRET}?format={SECRET}"],
        ["--notify", f"nosuchservice://{SECRET}/{SECRET}"],
        ["--notify", SECRET],
        ["--notfy", f"json://HOST/{SECRET}"],
        ["--notify", "json://HOST/", f"json://HOST/{SECRET}"],
    ],
)
def test_an_address_is_never_shown_or_saved(run_feed, state, webhook, options):
    webhook.status = 403
    arguments = [option.replace("HOST", webhook.host) for option in options]
    result = run_feed([build_article(0, "Ferry sails")], *arguments, "--log-level", "debug")
    assert result.status or "HTTP status 403" in result.log
    assert SECRET not in result.log + result.output
    assert not any(SECRET.encode() in p.read_bytes() for p in state.rglob("*") if p.is_file())


def test_without_apprise_the_error_names_the_extra(run_feed, webhook, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "nid-stream[alerts]" in run_feed(generate_articles(1), "--notify", webhook.url).log


def test_every_event_goes_to_a_file_once(run_feed, tmp_path, state):
    events_path = tmp_path / "events.jsonl"
    run_feed(generate_articles(600), "--events", events_path, "--topics", 4)
    run_feed([build_article(0, "Ferry sails", time=format_time_ago(days=400))])
    written_events = read_lines(events_path)
    assert len({event.pop("key") for event in written_events}) == len(written_events)
    assert {"born", "matched"} <= {event["kind"] for event in written_events}
    event_summaries = [
        sorted(str([event["kind"], event["version"], event["label"]]) for event in events)
        for events in (written_events, run_json_query("events", state))
    ]
    assert event_summaries[0] == event_summaries[1]
    assert "one that contains shares" in run_feed([], "--shares", events_path).log
    assert run_feed([], "--events", events_path).status == 0


def test_a_wire_copy_raises_an_event_and_no_second_alert(run_feed, state, webhook):
    original = build_article(0, "Ferry sails", time=format_time_ago(hours=2))
    copy = original | {"id": "copy", "outlet": "Coast Radio", "time": format_time_ago(hours=1)}
    run_feed([original, copy], "--notify", webhook.url)
    assert [event["repeat"] for event in query_match_events(state)] == [False, True]
    (message,) = webhook.messages
    assert "2 articles from 2 outlets: The Harbour Post, Coast Radio" in message["message"]
