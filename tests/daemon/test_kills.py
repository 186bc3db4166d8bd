import random
import signal
import sys

import pytest

from nid_stream import Archive
from nid_stream.state.reader import StateReader
from tests.archive.helpers import check_integrity
from tests.brokers import find_free_port
from tests.commands import (
    DaemonProcess,
    fetch_metrics,
    generate_articles,
    read_latest_snapshot,
    read_lines,
    run_command,
    write_lines,
)

OPTIONS = ["--topics", 4, "--refresh-interval", 0.001, "--checkpoint-interval", 0.001]

# Loads the kernels once, then forks runs that each kill themselves just before a random rename
# or sync: that is, within a checkpoint or a publication. Others are killed by a timer.
KILL_LOOP_SCRIPT = """
import os, random, signal, sys, tempfile, threading
from nid_stream.cli import main

with tempfile.TemporaryDirectory() as directory:
    main([*sys.argv[1:], "--state", directory, "--shares", os.path.join(directory, "shares")])
generator, kills = random.Random(0), 0
while True:
    calls, delay = generator.randint(1, 30), generator.uniform(0.01, 0.1)
    if not (child := os.fork()):
        signal.alarm(120)  # The timeout of the parent's waitpid.
        def kill_self():
            os.kill(os.getpid(), signal.SIGKILL)
        def wrap_with_kill(original):
            def call(*arguments):
                global calls
                calls -= 1
                return original(*arguments) if calls else kill_self()
            return call
        if kills < 16 and kills % 4:
            os.fsync, os.replace = wrap_with_kill(os.fsync), wrap_with_kill(os.replace)
        elif kills < 16:
            threading.Timer(delay, kill_self).start()
        os._exit(main(sys.argv[1:]))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status != -signal.SIGKILL:
        print(f"killed {kills} times", file=sys.stderr)
        sys.exit(status)
    kills += 1
"""


@pytest.fixture(scope="module")
def long_feed(tmp_path_factory):
    """Return an input file, and the snapshot of an uninterrupted run on it."""
    directory = tmp_path_factory.mktemp("kills")
    records = [*generate_articles(15_000), *generate_articles(50, 14_000), {"text": ""}]
    for index in random.Random(0).sample(range(100, len(records)), 40):
        records.insert(index, "{broken")
    feed = write_lines(directory / "news.jsonl", records)
    assert run_command("run", feed, "--state", directory / "state", "--topics", 4).status == 0
    return feed, read_latest_snapshot(directory / "state")


def get_topic_words(snapshot):
    return [(topic["share"], topic["words"]) for topic in snapshot["topics"]]


def read_archived_articles(state_directory):
    """Return each article's story id, and its topic's label and article count, by article id."""
    archive = Archive(state_directory)
    topics = {topic["id"]: (topic["label"], topic["articles"]) for topic in archive.topic_rows()}
    rows = archive.article_rows()
    assert len({row["id"] for row in rows}) == len(rows) == 15_000
    return {row["id"]: (row["story"], topics[row["topic"]]) for row in rows}


def test_kills_at_random_moments_change_neither_counts_nor_topics(long_feed, state_directory):
    feed, expected_snapshot = long_feed
    shares = state_directory.with_name("shares.jsonl")
    kill_loop_command = [sys.executable, "-c", KILL_LOOP_SCRIPT]
    with DaemonProcess(
        state_directory, feed, *OPTIONS, "--shares", shares, command=kill_loop_command
    ) as daemon:
        assert daemon.process.wait(300) == 0
        assert int(daemon.log.split("killed ")[-1].split()[0]) >= 5
    snapshot = read_latest_snapshot(state_directory)
    assert snapshot["documents"] == expected_snapshot["documents"]
    assert get_topic_words(snapshot) == get_topic_words(expected_snapshot)
    assert {line["id"] for line in read_lines(shares)} >= {f"a{n}" for n in range(15_000)}
    events = read_lines(state_directory / "events.jsonl")
    issued_topic_ids = [event["topic"] for event in events if event["kind"] in ("born", "split")]
    assert len(issued_topic_ids) == len(set(issued_topic_ids))
    assert set(issued_topic_ids) >= {topic["id"] for topic in snapshot["topics"]}
    assert not list(state_directory.rglob("*.partial"))
    expected_articles = read_archived_articles(feed.with_name("state"))
    assert read_archived_articles(state_directory) == expected_articles
    check_integrity(state_directory)


def test_ctrl_c_checkpoints_and_the_run_resumes_to_the_same_topics(long_feed, state_directory):
    feed, expected_snapshot = long_feed
    with DaemonProcess(state_directory, feed, *OPTIONS) as daemon:
        daemon.wait_until((state_directory / "checkpoints").exists)
        assert daemon.stop(signal.SIGINT) == 130
        assert "Traceback" not in daemon.log
        read_count = daemon.read_count
    result = run_command("run", feed, "--state", state_directory)
    assert f"after {read_count:,} records" in result.log
    assert read_latest_snapshot(state_directory)["documents"] == expected_snapshot["documents"]
    assert read_latest_snapshot(state_directory)["topics"] == expected_snapshot["topics"]


def test_sigterm_saves_what_a_live_run_has_not_yet_published(feed, state_directory):
    port = find_free_port()

    def get_read_count():
        metrics = fetch_metrics(port)
        return sum(metrics[key] for key in metrics if key[0] == "nid_stream_documents_total")

    with DaemonProcess(
        state_directory, feed, "--follow", "--refresh-interval", "1h", "--serve", port
    ) as daemon:
        daemon.wait_until_read(600)
        write_lines(feed, ["{broken", *generate_articles(20, 600)], "a")
        daemon.wait_until(lambda: get_read_count() == 621)
        # Reading a later record proves that the loop has decided whether to publish those.
        write_lines(feed, generate_articles(1, 620), "a")
        daemon.wait_until(lambda: get_read_count() == 622)
        assert daemon.read_count == 600
        assert daemon.stop() == 0
        assert daemon.read_count == 622
    assert StateReader(state_directory).read_status() is None
    assert "nothing new" in run_command("run", feed, "--state", state_directory).log
