"""AllSides is learned at k=50 by a whole `nid-stream run` process, from an uncompressed JSON Lines
file and from a three-partition topic; each time is the better of two. The broker is Apache Kafka,
on the same cores. Another run publishes its snapshots to Kafka, and is killed with SIGKILL at
random moments while the corpus arrives. A live run is then left idle, sent single documents with a
refresh interval of 2 s, and left without its broker.
"""

import gzip
import itertools
import json
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import tables
from benchmarks.corpora import find_corpus_files
from tests.brokers import ApacheBroker
from tests.commands import COMMAND, DaemonProcess, generate_articles, read_latest_snapshot

_REFRESH_INTERVAL_SECONDS = 2
_RUN_TIMEOUT_SECONDS = 1800


def _time_run(source: object, state_directory: Path, expected_count: int) -> float:
    started = time.perf_counter()
    arguments = ["run", str(source), "--state", state_directory, "--stop-at-end", "--topics", "50"]
    subprocess.run(
        [*COMMAND, *arguments], check=True, capture_output=True, timeout=_RUN_TIMEOUT_SECONDS
    )
    seconds = time.perf_counter() - started
    assert read_latest_snapshot(state_directory)["documents"]["read"] == expected_count
    return seconds


def _measure_cpu_percent(daemon: DaemonProcess, seconds: float) -> float:
    return psutil.Process(daemon.process.pid).cpu_percent(seconds)


def _count_across_kills(
    broker: ApacheBroker, lines: list[bytes], state_directory: Path, kill_count: int
) -> int:
    """Return the read count of the last snapshot in Kafka, after `kill_count` SIGKILLs."""
    generator = random.Random(0)
    topic = broker.create_topic()
    snapshot_topic = broker.create_topic()
    arguments = [broker.get_address(topic), "--publish", broker.get_address(snapshot_topic)]
    arguments += ["--topics", "50"]
    arguments += ["--refresh-interval", "0.5s", "--checkpoint-interval", "1s"]
    for index in range(kill_count):
        broker.produce(
            topic, lines[len(lines) * index // kill_count : len(lines) * (index + 1) // kill_count]
        )
        with DaemonProcess(state_directory, *arguments) as daemon:
            daemon.wait_until(
                lambda initial_count=daemon.read_count, daemon=daemon: (
                    daemon.read_count > initial_count
                )
            )
            time.sleep(generator.uniform(0, 1.0))
            assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
    final_command = [*COMMAND, "run", *arguments, "--state", str(state_directory), "--stop-at-end"]
    subprocess.run(final_command, check=True, capture_output=True, timeout=_RUN_TIMEOUT_SECONDS)
    payload_by_version: dict[int, bytes] = {}
    for message in broker.read_messages(snapshot_topic):
        assert payload_by_version.setdefault(int(message.key), message.value) == message.value
    latest_version = read_latest_snapshot(state_directory)["version"]
    assert list(payload_by_version) == [*range(1, latest_version + 1)]
    return json.loads(payload_by_version[len(payload_by_version)])["documents"]["read"]


def run(
    corpora_directory: Path,
    max_documents: int | None = None,
    cpu_sample_seconds: float = 15.0,
    kill_count: int = 10,
) -> str:
    """Measure throughput against a file's, idle CPU usage, and the delay to publication."""
    files = map(gzip.open, find_corpus_files(corpora_directory, "AllSides"))
    lines = list(itertools.islice(itertools.chain.from_iterable(files), max_documents))
    record_count = len(lines)
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ApacheBroker(Path(temporary_directory, "broker")) as broker,
    ):
        directory, topic = Path(temporary_directory), broker.create_topic()
        (directory / "news.jsonl").write_bytes(b"".join(lines))
        broker.produce(topic, lines)
        sources = {"file": directory / "news.jsonl", "kafka": broker.get_address(topic)}
        times = [
            [
                _time_run(source, directory / f"{source_name}{trial}", record_count)
                for source_name, source in sources.items()
            ]
            for trial in range(2)
        ]
        file_seconds, kafka_seconds = map(min, zip(*times, strict=True))
        published_count = _count_across_kills(broker, lines, directory / "killed", kill_count)

        interval_options = ["--refresh-interval", f"{_REFRESH_INTERVAL_SECONDS}s"]
        with DaemonProcess(
            directory / "kafka0", broker.get_address(topic), *interval_options
        ) as daemon:
            delays = []
            for index in range(6):
                broker.produce(topic, generate_articles(1, index))
                sent_at = time.perf_counter()
                daemon.wait_until_read(record_count + index + 1)
                delays.append(time.perf_counter() - sent_at)
            idle_cpu_percent = _measure_cpu_percent(daemon, cpu_sample_seconds)
            broker.stop()
            outage_cpu_percent = _measure_cpu_percent(daemon, cpu_sample_seconds)
    speed_label = (
        f"Kafka's speed as a share of a file's ({kafka_seconds:.1f} s and {file_seconds:.1f} s)"
    )
    return tables.format_measurement_table(
        [
            tables.format_measurement(speed_label, 100 * file_seconds / kafka_seconds, "%"),
            (
                f"Records in the last published snapshot, after {kill_count} kills",
                f"{published_count:,}, of {record_count:,} sent",
            ),
            tables.format_measurement("Use of a core when idle", idle_cpu_percent, "%"),
            tables.format_measurement("Use of a core in an outage", outage_cpu_percent, "%"),
            tables.format_measurement(
                # The first delay includes the daemon's start.
                "Longest of five delays from Kafka to a published snapshot",
                max(delays[1:]),
                " s",
            ),
        ]
    )
