import json
import subprocess

from nid_stream import TopicModel
from nid_stream.config.model import LIVE_HALF_LIFE
from nid_stream.sources import read_records
from nid_stream.state.reader import StateReader
from tests.brokers import find_free_port
from tests.commands import (
    DaemonProcess,
    fetch_metrics,
    fetch_page,
    generate_articles,
    get_subject_words,
    read_latest_snapshot,
    run_command,
    write_lines,
)


def read_topic(state_directory, topic_id):
    topics = read_latest_snapshot(state_directory)["topics"]
    return next(topic for topic in topics if topic["id"] == topic_id)


def test_a_live_run_reports_metrics_health_and_logs_and_applies_names(feed, state_directory):
    port = find_free_port()
    options = ["--follow", "--serve", port, "--refresh-interval", "0.2s", "--log-format", "json"]
    with DaemonProcess(state_directory, feed, "--topics", 4, *options) as daemon:
        daemon.wait_until_read(600)
        write_lines(feed, [*generate_articles(1, 600), "{broken"], "a")
        daemon.wait_until_read(602)
        assert fetch_page(port, "/healthz")[0] == 200
        daemon.wait_until(
            lambda: fetch_metrics(port).get(("nid_stream_documents_total", "rejected"))
        )
        metrics = fetch_metrics(port)
        assert metrics["nid_stream_documents_total", "learned"] == 601
        assert metrics["nid_stream_refresh_seconds_count",] >= 2
        assert metrics["nid_stream_snapshot_age_seconds",] >= 0

        first_id, second_id = (
            topic["id"] for topic in read_latest_snapshot(state_directory)["topics"][:2]
        )
        assert run_command("name", state_directory, first_id, "Central", "banks").status == 0
        assert run_command("hide", state_directory, second_id).status == 0
        assert read_topic(state_directory, first_id)["label"] == "Central banks"

        write_lines(
            feed, [{"zzz": article["text"]} for article in generate_articles(200, 700)], "a"
        )
        daemon.wait_until(lambda: fetch_page(port, "/healthz")[0] == 503)
        pages = fetch_page(port, "/healthz")[1] + fetch_page(port, "/metrics")[1]
        assert not any(word in pages for word in ("zzz", *get_subject_words(0)[:20]))
        daemon.wait_until(lambda: not StateReader(state_directory).read_status()["healthy"])
        assert StateReader(state_directory).read_status()["sources"][0]["state"] == "paused"
        entries = [json.loads(line) for line in daemon.log.splitlines()]
        assert any(entry["level"] == "error" and "paused" in entry["message"] for entry in entries)

    assert run_command("run", feed, "--state", state_directory, "--text-field", "zzz").status == 0
    assert read_latest_snapshot(state_directory)["documents"]["learned"] == 801
    assert read_topic(state_directory, first_id)["name"] == "Central banks"
    assert read_topic(state_directory, second_id)["hidden"]


def test_a_slow_pipe_is_published_while_it_stays_open(state_directory):
    with DaemonProcess(
        state_directory, "-", "--refresh-interval", 0.1, stdin=subprocess.PIPE
    ) as daemon:
        with daemon.process.stdin as pipe:
            for start in (0, 40):
                pipe.writelines(
                    f"{json.dumps(article)}\n".encode() for article in generate_articles(40, start)
                )
                pipe.flush()
                daemon.wait_until_read(start + 40)
        assert daemon.process.wait(60) == 0


def test_the_refresh_interval_triggers_no_refresh_during_a_backlog(tmp_path, state_directory):
    feed, port = write_lines(tmp_path / "long.jsonl", generate_articles(8000)), find_free_port()
    with DaemonProcess(
        state_directory, feed, "--follow", "--serve", port, "--refresh-interval", 0.001
    ) as daemon:
        daemon.wait_until_read(8000)
        refresh_count = fetch_metrics(port)["nid_stream_refresh_seconds_count",]
    model = TopicModel(half_life=LIVE_HALF_LIFE)
    assert refresh_count <= len(model.learn_records(list(read_records([feed])))) + 2
