"""The command, on real schedulers and worker processes."""

import collections
import contextlib
import logging
import os
import signal
from pathlib import Path
from unittest import mock

import dask
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream

from nid_stream import Archive, NidStreamError, Snapshot
from nid_stream.backfill import dask_executor, rounds
from nid_stream.backfill.dask_executor import DaskExecutor, start_local_cluster
from nid_stream.backfill.refinement import refine_shard
from nid_stream.backfill.sharding import KafkaShard
from nid_stream.backfill.survey import survey_shard
from nid_stream.backfill.tasks import Job, Task
from nid_stream.config.model import ModelSettings
from nid_stream.model.open_block import BlockLimits
from nid_stream.sources import ReadOptions
from tests.backfill.helpers import (
    generate_articles_with_stories,
    read_document_counts,
    train_by_backfill,
)
from tests.brokers import NoidaBroker
from tests.commands import (
    DaemonProcess,
    generate_articles,
    has_ended,
    read_latest_snapshot,
    read_lines,
    run_command,
    wait_until,
    write_lines,
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Yield a client of an external cluster, whose workers share no directory."""
    with (
        mock.patch.dict(os.environ),  # Nannies set their workers' variables in this process.
        # Otherwise the timer from one test's kill closes the nanny that restarts a later test's.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
            silence_logs=logging.CRITICAL,
        ) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


def run_backfill_on_cluster(cluster, *arguments):
    return run_command(
        "backfill", *arguments, "--scheduler", cluster.scheduler.address, "--topics", 4
    )


def test_a_local_backfill_writes_a_resumable_state(tmp_path):
    state_directory, source = tmp_path / "state", tmp_path / "news.jsonl"
    write_lines(source, [*generate_articles(3000), "{broken", *generate_articles(3000, 3000)])
    result = run_command(
        "backfill", source, "--state", state_directory, "--workers", 2, "--topics", 4
    )
    assert result.status == 0 and "4 topics from 6,000 documents" in result.output
    assert "reading: 0 of 2 shards done" in result.log and result.log.count("text from text") == 1
    dead_letters = read_lines(state_directory / "dead-letters.jsonl")
    assert [letter["raw"] for letter in dead_letters] == ["{broken"]
    events = read_latest_snapshot(state_directory)["events"]
    assert [event["kind"] for event in events] == ["born"] * 4
    assert not list(state_directory.glob(".*"))
    listing = run_command("articles", state_directory, "--limit", 0, "--json")
    assert len(listing.output.splitlines()) == 6000
    assert run_command("report", state_directory, "-o", tmp_path / "report.html").status == 0

    assert "nothing new to read" in run_command("run", source, "--state", state_directory).log
    write_lines(source, generate_articles(500, 6000), "a")
    assert run_command("run", source, "--state", state_directory).status == 0
    snapshot = read_latest_snapshot(state_directory)
    assert list(snapshot["documents"].values()) == [6501, 6500, 0, 0, 1]
    assert [topic["id"] for topic in snapshot["topics"]] == [0, 1, 2, 3] and not snapshot["events"]

    second_result = run_command("backfill", source, "--state", state_directory)
    assert second_result.status == 1 and "already has a state" in second_result.log
    assert read_latest_snapshot(state_directory) == snapshot


def test_every_round_gives_each_worker_a_shard(cluster, tmp_path):
    source = write_lines(tmp_path / "news.jsonl", generate_articles(600))
    with get_task_stream(cluster) as stream:
        assert run_backfill_on_cluster(cluster, source, "--state", tmp_path / "state").status == 0
    workers = collections.defaultdict(set)
    for task in stream.data:
        if isinstance(task["key"], tuple):
            workers[task["key"][0]].add(task["worker"])
    assert len(workers) > rounds.REFINEMENT_ROUND_COUNT and set(map(len, workers.values())) == {2}


KILLED_FUNCTION_NAMES = (survey_shard.__name__, refine_shard.__name__)


class WorkerKiller(WorkerPlugin):
    """Kills the worker that first starts a task of each of two rounds."""

    def __init__(self, marker_directory):
        self.marker_directory = marker_directory

    def transition(self, key, start, finish, **_):
        function_name = key[0].partition("-")[0]
        if finish == "executing" and function_name in KILLED_FUNCTION_NAMES and key[1] == 2:
            try:
                (self.marker_directory / function_name).touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def list_spool_files(dask_worker):
    return list(Path(dask_worker.local_directory).glob(".nid-stream*"))


def test_the_shards_of_killed_workers_are_redone_and_count_once(cluster, tmp_path):
    source = write_lines(tmp_path / "news.jsonl", generate_articles(2000))
    cluster.register_plugin(WorkerKiller(tmp_path), name="killer")
    result = run_backfill_on_cluster(
        cluster, source, "--state", tmp_path / "state", "--share-count", 4
    )
    assert result.status == 0 and all((tmp_path / name).exists() for name in KILLED_FUNCTION_NAMES)
    actual = Snapshot.load(tmp_path / "state")
    expected = train_by_backfill(source, 4, n_topics=4).snapshot
    assert actual.documents == expected.documents and actual.n_documents == 2000
    np.testing.assert_allclose(actual.word_counts, expected.word_counts)
    np.testing.assert_allclose(actual.topic_word, expected.topic_word, atol=1e-5)
    cluster.wait_for_workers(2, timeout=120)
    assert not any(cluster.run(list_spool_files).values())
    cluster.unregister_worker_plugin("killer")


def test_a_worker_that_is_killed_between_pages_loses_and_repeats_no_article(
    cluster, tmp_path, monkeypatch
):
    fetch, pending_kills = DaskExecutor._fetch_pages, {"digests": 1, "articles": 2}

    def kill_and_fetch(executor, shard_index, page_kinds, page_index):
        if shard_index == 1 and pending_kills.get(page_kinds[0]) == page_index:
            del pending_kills[page_kinds[0]]
            worker_address = executor._shard_workers[shard_index]
            os.kill(
                cluster.run(os.getpid, workers=[worker_address])[worker_address], signal.SIGKILL
            )
            wait_until(lambda: worker_address not in cluster.nthreads())
        return fetch(executor, shard_index, page_kinds, page_index)

    monkeypatch.setattr(DaskExecutor, "_fetch_pages", kill_and_fetch)
    monkeypatch.setattr(rounds, "MAX_BLOCK_DOCUMENTS", 150)
    articles = generate_articles_with_stories(1000)
    source = write_lines(tmp_path / "news.jsonl", articles + articles[:200])
    result = run_backfill_on_cluster(
        cluster, source, "--state", tmp_path / "backfill", "--share-count", 2
    )
    assert result.status == 0 and not pending_kills
    assert run_command("run", source, "--state", tmp_path / "single").status == 0
    actual, expected = (
        sorted((row["id"], row["story"]) for row in Archive(tmp_path / name).article_rows(limit=0))
        for name in ("backfill", "single")
    )
    assert actual == expected and len(actual) == 1000
    cluster.wait_for_workers(2, timeout=120)


def test_a_local_worker_rejoins_even_if_its_restart_exceeds_dasks_timeout():
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        start_local_cluster(1) as client,
    ):
        [(address, process_id)] = client.run(os.getpid).items()
        os.kill(process_id, signal.SIGKILL)
        wait_until(lambda: client.nthreads().keys() - {address}, 60)
        assert client.submit(os.getpid).result(60) != process_id


def test_the_shard_count_does_not_depend_on_an_absent_local_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(dask_executor, "start_local_cluster", lambda _: start_local_cluster(1))
    monkeypatch.setattr(rounds, "learn_shards", mock.Mock(side_effect=NidStreamError("planned")))
    source = write_lines(tmp_path / "news.jsonl", generate_articles(3000))
    result = run_command("backfill", source, "--state", tmp_path / "state", "--workers", 2)
    assert "2 shards, 1 at a time" in result.log


def test_a_local_cluster_restores_the_environment(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    expected = os.environ.copy()
    with start_local_cluster(1) as client:
        assert client.submit(os.getenv, "OMP_NUM_THREADS").result(60) == "1"
    assert os.environ == expected


def test_a_kafka_shard_merges_its_partitions_by_time(tmp_path):
    articles = generate_articles_with_stories(1500)
    with NoidaBroker(tmp_path / "broker") as broker:
        topic = broker.create_topic(partitions=3)
        for partition in range(3):
            broker.produce(topic, articles[partition::3], partition=partition)
        ranges = dict.fromkeys(range(3), (0, 500))
        shard = KafkaShard("news", broker.get_address(topic), ReadOptions(), ranges, {})
        record_ids = [record.id for batch in shard.read_batches([]) for record in batch]
    assert record_ids == [article["id"] for article in articles]


def test_a_run_resumes_from_a_kafka_backfill(cluster, tmp_path):
    state_directory = tmp_path / "state"
    source = write_lines(tmp_path / "old.jsonl", generate_articles(200, 5000))
    with NoidaBroker(tmp_path / "broker") as broker:
        topic = broker.create_topic(partitions=3)
        broker.produce(topic, generate_articles(700), partition=0)
        broker.produce(topic, generate_articles(2, 700), partition=1)
        sources = [source, broker.get_address(topic), "--state", state_directory]
        assert run_backfill_on_cluster(cluster, *sources, "--share-count", 3).status == 0
        assert read_document_counts(state_directory) == [902, 902, 0, 0, 0]
        broker.produce(topic, generate_articles(90, 1000))
        assert run_command("run", *sources, "--stop-at-end").status == 0
        assert read_document_counts(state_directory) == [992, 992, 0, 0, 0]
        missing_topic_result = run_backfill_on_cluster(
            cluster, broker.get_address("absent"), "--state", tmp_path / "other"
        )
        assert missing_topic_result.status == 1
        assert "there is no topic absent" in missing_topic_result.log


def test_a_worker_error_is_reported_and_a_corrected_command_succeeds(cluster, tmp_path):
    source = write_lines(tmp_path / "news.jsonl", [*generate_articles(300), *["{broken"] * 150])
    result = run_backfill_on_cluster(cluster, source, "--state", tmp_path / "state")
    assert result.status == 1 and "a run of mostly unusable records" in result.log
    result = run_backfill_on_cluster(
        cluster, source, "--state", tmp_path / "state", "--skip-unusable"
    )
    assert result.status == 0
    assert read_latest_snapshot(tmp_path / "state")["documents"]["rejected"] == 150


def test_an_interrupted_backfill_leaves_no_state_and_no_process(tmp_path):
    state_directory = tmp_path / "state"
    source = write_lines(tmp_path / "news.jsonl", generate_articles(3000))
    arguments = [source, "--workers", 1, "--share-count", 200]
    with DaemonProcess(state_directory, *arguments, subcommand="backfill") as backfill:
        backfill.wait_until(lambda: list(state_directory.glob(".nid-stream-*/.nid-stream-*")))
        parent = psutil.Process(backfill.process.pid)
        processes = [parent, *parent.children(recursive=True)]
        sockets = [socket for process in processes for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        for process in processes:  # as a terminal does
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGINT)
        assert backfill.process.wait(60) == 130
        assert "no state was written" in backfill.log and "Traceback" not in backfill.log
    wait_until(lambda: all(map(has_ended, processes)), 30)
    assert not {path.name for path in state_directory.iterdir()} & {"checkpoints", "latest.json"}
    assert not list(state_directory.glob(".*"))
    assert not Archive(state_directory).summary()["articles"]
    assert run_command("run", source, "--state", state_directory).status == 0
    assert read_latest_snapshot(state_directory)["documents"]["read"] == 3000


def test_a_killed_backfill_shows_no_articles_and_can_be_run_again(cluster, tmp_path):
    state_directory = tmp_path / "state"
    source = write_lines(tmp_path / "news.jsonl", generate_articles(3000))
    arguments = [source, "--scheduler", cluster.scheduler.address, "--share-count", 8]
    with DaemonProcess(state_directory, *arguments, subcommand="backfill") as backfill:
        backfill.wait_until(lambda: "tagging" in backfill.log)
        backfill.process.kill()
        backfill.process.wait(60)
    assert list(state_directory.glob(".*")) and not Archive(state_directory).summary()["articles"]
    assert run_backfill_on_cluster(cluster, source, "--state", state_directory).status == 0
    assert (
        Archive(state_directory).summary()["articles"]
        == read_latest_snapshot(state_directory)["documents"]["learned"]
        == 3000
    )
    assert not list(state_directory.glob(".*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-"], "cannot be sharded"),
        (["absent.jsonl"], "absent.jsonl"),
        (["a.jsonl", "--workers", 0], "--workers must be from 1"),
        (["a.jsonl", "--workers", 2, "--scheduler", "tcp://127.0.0.1:1"], "pass only one"),
    ],
)
def test_invalid_arguments_are_rejected_before_the_state_is_created(tmp_path, arguments, message):
    result = run_command("backfill", *arguments, "--state", tmp_path / "state")
    assert result.status == 1 and message in result.log
    assert not (tmp_path / "state").exists()


def test_task_and_shard_reprs_contain_no_password():
    keywords = {"connection": {"sasl_plain_password": "swordfish"}}
    shard = KafkaShard("kafka:news", "kafka://127.0.0.1:1/news", ReadOptions(), {}, keywords)
    task = Task(Job(ModelSettings(), BlockLimits(1, 1)), 0, shard)
    assert "swordfish" not in repr(task) + repr(shard)
