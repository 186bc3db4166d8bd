import errno
import os
import resource
import threading

import pytest

from nid_stream.daemon.monitor import Monitor
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.state import dead_letters, outbox
from tests.brokers import find_free_port
from tests.commands import (
    DaemonProcess,
    fetch_page,
    generate_articles,
    read_latest_snapshot,
    read_lines,
    read_outcome_counts,
    run_command,
    wait_until,
    write_lines,
)


def test_every_record_is_counted_and_rejects_become_dead_letters(feed, state_directory):
    new_articles = [*generate_articles(1), *generate_articles(5, 600)]
    write_lines(feed, ["{broken", {"id": "x", "text": ""}, *new_articles, "[1"], "a")
    result = run_command("run", feed, "--state", state_directory)
    assert "609 records: 605 learned, 1 duplicate, 1 empty, 2 rejected" in result.log
    first_reject, _ = read_lines(state_directory / "dead-letters.jsonl")
    assert "601" in first_reject["where"]
    assert "JSON" in first_reject["reason"]
    assert first_reject["raw"].strip() == "{broken"


def test_unusual_characters_and_long_fields_reach_every_output(tmp_path, state_directory):
    suffixes = ["\ud83d", "\x00", "\N{PILE OF POO}", "x" * 5000]
    articles = [
        {name: f"{value} {suffixes[index % 4]}" for name, value in article.items()}
        for index, article in enumerate(generate_articles(600))
    ]
    shares = tmp_path / "shares.jsonl"
    feed = write_lines(tmp_path / "odd.jsonl", [*articles, {"id": "y" * 2**21, "text": "babax"}])
    result = run_command(
        "run", feed, "--state", state_directory, "--shares", shares, "--retry-time", 0.1
    )
    assert result.status == 0, result.log
    assert len(read_lines(shares)) == 601 - read_outcome_counts(state_directory)["rejected"] > 400
    assert max(map(len, shares.read_bytes().splitlines())) < outbox.MAX_MESSAGE_BYTES


def test_dead_letters_are_bounded_and_keep_the_newest(feed, state_directory, monkeypatch):
    monkeypatch.setattr(dead_letters, "MAX_FILE_BYTES", 20_000)
    write_lines(feed, [f"{{broken {index}" for index in range(5000)], "a")
    assert run_command("run", feed, "--state", state_directory, "--skip-unusable").status == 0
    assert read_outcome_counts(state_directory)["rejected"] == 5000
    assert sum(path.stat().st_size for path in state_directory.glob("dead-letters*")) <= 40_000
    assert "4999" in read_lines(state_directory / "dead-letters.jsonl")[-1]["raw"]


def test_a_schema_change_stops_at_its_first_record_and_loses_none(feed, state_directory):
    write_lines(feed, [{"zzz": article["text"]} for article in generate_articles(300, 600)], "a")
    result = run_command("run", feed, "--state", state_directory)
    assert result.status == 1
    assert "paused" in result.log.splitlines()[-1]
    assert "zzz" in result.log.splitlines()[-1]
    assert read_outcome_counts(state_directory)["read"] == 600
    assert run_command("run", feed, "--state", state_directory, "--text-field", "zzz").status == 0
    counts = read_outcome_counts(state_directory)
    assert counts["learned"] == counts["read"] == 900


@pytest.mark.parametrize("content", [b"{broken\n{lines\n", b"\xff\xfe\x00\x01" * 50])
def test_a_file_of_which_nothing_can_be_read_is_an_error(tmp_path, state_directory, content):
    (tmp_path / "news.jsonl").write_bytes(content)
    result = run_command("run", tmp_path / "news.jsonl", "--state", state_directory, "--seed", 5)
    assert result.status == 1
    assert "news.jsonl" in result.log.splitlines()[-1]
    feed = write_lines(tmp_path / "good.jsonl", generate_articles(5))
    assert run_command("run", feed, "--state", state_directory, "--seed", 6).status == 0


def inject_error(monkeypatch, owner, name, failing_call_indices, error):
    original_function, call_counter = getattr(owner, name), iter(range(10**6))

    def call_then_raise(*arguments):
        result = original_function(*arguments)
        if (
            threading.current_thread().name != "nid-stream-monitor"
            and next(call_counter) in failing_call_indices
        ):
            raise error
        return result

    monkeypatch.setattr(owner, name, call_then_raise)


@pytest.mark.parametrize("step", ["learn_batch", "refresh"])
def test_a_failed_refresh_is_retried_from_the_checkpoint(feed, state_directory, monkeypatch, step):
    run_command("run", feed, "--state", state_directory)
    write_lines(feed, generate_articles(1500, 600), "a")
    inject_error(monkeypatch, ModelPipeline, step, {0}, FloatingPointError("no convergence"))
    result = run_command("run", feed, "--state", state_directory)
    assert result.status == 0
    assert "cannot refresh the topics: FloatingPointError: no convergence" in result.log
    counts = read_outcome_counts(state_directory)
    assert counts["learned"] == counts["read"] == 2100


def test_a_refresh_that_keeps_failing_leaves_the_last_snapshot(feed, state_directory, monkeypatch):
    run_command("run", feed, "--state", state_directory)
    before = read_latest_snapshot(state_directory)
    write_lines(feed, generate_articles(50, 600), "a")
    inject_error(
        monkeypatch, ModelPipeline, "refresh", range(100), FloatingPointError("no convergence")
    )
    result = run_command("run", feed, "--state", state_directory, "--retry-time", "0.3s")
    assert result.status == 1
    assert "no convergence" in result.log.splitlines()[-1]
    assert read_latest_snapshot(state_directory) == before


@pytest.mark.parametrize("call_index", range(18))
def test_a_disk_that_is_full_at_any_write_loses_and_repeats_nothing(
    feed, state_directory, monkeypatch, call_index
):
    write_lines(feed, ["{broken"], "a")
    monkeypatch.setattr("nid_stream.utils.retry._INITIAL_DELAY_SECONDS", 0.01)
    inject_error(
        monkeypatch, os, "fsync", {call_index}, OSError(errno.ENOSPC, "No space left on device")
    )
    arguments = ["run", feed, "--state", state_directory, "--topics", 4]
    if (result := run_command(*arguments)).status:
        assert "No space left" in result.log
        assert run_command(*arguments).status == 0
    assert read_outcome_counts(state_directory)["read"] == 601
    assert len(read_lines(state_directory / "dead-letters.jsonl")) == 1
    born_topic_ids = [
        event["topic"]
        for event in read_lines(state_directory / "events.jsonl")
        if event["kind"] == "born"
    ]
    assert len(born_topic_ids) == len(set(born_topic_ids)) >= 4
    assert not list(state_directory.rglob("*.partial"))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_live_run_recovers_from_a_full_disk(feed, state_directory):
    port = find_free_port()
    with DaemonProcess(
        state_directory, feed, "--follow", "--serve", port, "--refresh-interval", "0.1s"
    ) as daemon:
        daemon.wait_until_read(600)
        limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (10_000, limits[1]))
        write_lines(feed, generate_articles(50, 600), "a")
        daemon.wait_until(lambda: fetch_page(port, "/healthz")[0] == 503)
        assert "cannot save to" in daemon.log
        assert daemon.read_count == 600
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)
        daemon.wait_until_read(650)
        daemon.wait_until(lambda: fetch_page(port, "/healthz")[0] == 200)


def test_health_fails_while_the_loop_is_stuck(tmp_path):
    monitor = Monitor(tmp_path, stuck_time=0.5)
    wait_until(lambda: not monitor.is_healthy(), 10)
    assert "stuck" in monitor.get_errors()[0]
    monitor.record_heartbeat()
    assert monitor.is_healthy()


@pytest.mark.parametrize("record_count", [200, 3000])
def test_a_paused_file_blocks_no_other_file_and_loses_no_record(
    feed, state_directory, tmp_path, record_count
):
    write_lines(feed, ["{broken"], "a")
    changed_records = [
        {"zzz": article["text"]} for article in generate_articles(record_count, 1000)
    ]
    invalid_file = write_lines(
        tmp_path / "bad.jsonl", [*generate_articles(3, 600), *changed_records]
    )
    later_file = write_lines(
        tmp_path / "later.jsonl",
        [*generate_articles(50, 700), "{a", "{b", *generate_articles(1, 800)],
    )
    for _ in range(2):
        result = run_command("run", feed, invalid_file, later_file, "--state", state_directory)
        assert (result.status, result.log.count("is paused")) == (1, 1)
        assert "bad.jsonl, line 4" in result.log.splitlines()[-1]
        counts = read_outcome_counts(state_directory)
        assert (counts["learned"], counts["read"]) == (654, 657)
    result = run_command("run", invalid_file, "--state", state_directory, "--text-field", "zzz")
    assert result.status == 0
    assert read_outcome_counts(state_directory)["read"] == 657 + record_count


def test_each_file_that_cannot_be_read_is_reported_once(feed, state_directory, tmp_path):
    invalid_files = [write_lines(tmp_path / f"{name}.csv", ["who,what", "1,2"]) for name in "abc"]
    sources = [*invalid_files[:2], feed, invalid_files[2]]
    result = run_command("run", *sources, "--state", state_directory)
    assert [result.log.count(str(path)) for path in invalid_files] == [1, 1, 1]
    assert (result.status, read_outcome_counts(state_directory)["read"]) == (1, 600)
