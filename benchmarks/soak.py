"""A live run reads synthetic 24-word documents from Apache Kafka. Each has a word never seen
before, and one in a thousand is malformed. Through the first half of the stream the daemon is
killed with SIGKILL at random moments. The next run is backed up, reads on, and then its state
directory is replaced by the backup. One process then reads the second half while the broker is
restarted, and the medians of its memory and its state directory's size are compared between the
first and last interval. The archive retains 100,000 articles, and must have each once. Its size is
reported separately, since it also stores a hash of every article, and every story. No key may
name two different snapshots or events. The pause is the longest interval between two publications
while records arrive continuously, and includes the refresh interval of 0.5 s.
"""

import collections
import contextlib
import itertools
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks import tables
from nid_stream import Archive
from nid_stream.archive.schema import ARCHIVE_FILENAME
from tests.brokers import TIMEOUT_SECONDS, ApacheBroker
from tests.commands import COMMAND, DaemonProcess, get_subject_words, read_latest_snapshot

_SUBJECT_COUNT, _WORDS_PER_DOCUMENT, _MALFORMED_EVERY = 12, 24, 1000
_WORDS = np.array([get_subject_words(subject) for subject in range(_SUBJECT_COUNT)], dtype=object)
_DIGITS_TO_LETTERS = str.maketrans("0123456789", "abcdefghij")
_BATCH_SIZE, _RETAINED_ARTICLES = 20_000, 100_000
_CONSUMER_GROUP = "soak"
_TRICKLE_BATCH_SIZE, _TRICKLE_SECONDS, _BASELINE_SECONDS = 10, 0.05, 5
_OPTIONS = ["--group", _CONSUMER_GROUP, "--refresh-interval", "0.5s", "--checkpoint-interval", "1s"]


def _generate_messages(start: int, stop: int) -> list[bytes]:
    generator = np.random.default_rng(start)
    subjects = generator.integers(_SUBJECT_COUNT, size=(stop - start, 1))
    ranks = (
        generator.random((stop - start, _WORDS_PER_DOCUMENT - 1)) ** 2 * _WORDS.shape[1]
    ).astype(int)
    return [
        f'{{"text": "{" ".join(words)} q{str(index).translate(_DIGITS_TO_LETTERS)}"}}'.encode()
        if (index + 1) % _MALFORMED_EVERY
        else b'{"text": "cut sh'
        for index, words in enumerate(_WORDS[subjects, ranks].tolist(), start)
    ]


def _delete_committed_records(broker: ApacheBroker, topic: str) -> None:
    """Delete the records below the committed offsets, to bound the broker's disk usage."""
    with (
        broker.create_consumer(group_id=_CONSUMER_GROUP) as consumer,
        broker.open_admin_client() as admin,
    ):
        offsets = {
            key: consumer.committed(key, timeout_ms=TIMEOUT_SECONDS * 1000) or 0
            for key in broker.list_partitions(topic)
        }
        admin.delete_records(offsets)


def _measure_state_megabytes(state_directory: Path) -> float:
    byte_count = 0
    for path in state_directory.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            is_excluded = path.suffix == ".partial" or path.name.startswith(ARCHIVE_FILENAME)
            byte_count += 0 if is_excluded else path.stat().st_size
    return byte_count / 1e6


def _produce_and_sample(
    broker: ApacheBroker, topic: str, daemon: DaemonProcess, start: int, stop: int
) -> Iterator[tuple[float, float]]:
    """Produce messages `start` to `stop`, at most two batches ahead of `daemon`.

    After each batch, yield the daemon's resident memory and its state directory's size, in MB.
    """
    for batch_start in range(start, stop, _BATCH_SIZE):
        broker.produce(topic, _generate_messages(batch_start, min(batch_start + _BATCH_SIZE, stop)))
        daemon.wait_until(
            lambda batch_start=batch_start: daemon.read_count >= batch_start - _BATCH_SIZE
        )
        yield (
            psutil.Process(daemon.process.pid).memory_info().rss / 1e6,
            _measure_state_megabytes(daemon.state_directory),
        )


def _measure_pause(daemon: DaemonProcess, action: Callable[[], object]) -> float:
    """Return the longest interval between publications that overlaps `action`, in seconds."""
    latest_path, times = daemon.state_directory / "latest.json", []

    def wait_for_publication() -> None:
        modified_time = latest_path.stat().st_mtime_ns
        daemon.wait_until(lambda: latest_path.stat().st_mtime_ns != modified_time)
        times.append(time.monotonic())

    wait_for_publication()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(action)
        while not future.done():
            wait_for_publication()
        future.result()
    return float(np.diff(times).max())


def _back_up_during_run(
    broker: ApacheBroker, topic: str, daemon: DaemonProcess, start: int, destination: Path
) -> tuple[int, float, float]:
    """Back up `daemon` while producing messages from index `start` on.

    Return the next message index, and the longest pause before and during the backup.
    """
    command = [*COMMAND, "backup", daemon.state_directory, destination]

    def measure_pauses() -> tuple[float, float]:
        return (
            _measure_pause(daemon, lambda: time.sleep(_BASELINE_SECONDS)),
            _measure_pause(
                daemon,
                lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=600),
            ),
        )

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(measure_pauses)
        while not future.done():
            broker.produce(topic, _generate_messages(start, start + _TRICKLE_BATCH_SIZE))
            start += _TRICKLE_BATCH_SIZE
            time.sleep(_TRICKLE_SECONDS)
        return start, *future.result()


def _count_keys(broker: ApacheBroker, topic: str) -> tuple[int, int]:
    """Return the number of keys in `topic` that have several values, and the number of all keys."""
    values_by_key = collections.defaultdict(set)
    for message in broker.read_messages(topic):
        values_by_key[message.key].add(hash(message.value))
    return sum(len(values) > 1 for values in values_by_key.values()), len(values_by_key)


def run(
    corpora_directory: Path,
    document_count: int = 600_000,
    kill_count: int = 20,
    restart_count: int = 5,
) -> str:
    """Measure counts, memory and disk usage across SIGKILLs, a restore and broker restarts."""
    generator, midpoint = random.Random(0), document_count // 2
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ApacheBroker(Path(temporary_directory, "broker")) as broker,
    ):
        state_directory, topic = Path(temporary_directory, "state"), broker.create_topic()
        arguments = [broker.get_address(topic), *_OPTIONS, "--keep-articles", _RETAINED_ARTICLES]
        output_topics = {name: broker.create_topic() for name in ("--publish", "--events")}
        for option, output_topic in output_topics.items():
            arguments += [option, broker.get_address(output_topic)]
        for index in range(kill_count):
            start, stop = midpoint * index // kill_count, midpoint * (index + 1) // kill_count
            with DaemonProcess(state_directory, *arguments) as daemon:
                initial_count = daemon.read_count
                broker.produce(topic, _generate_messages(start, stop))
                daemon.wait_until(
                    lambda count=initial_count, daemon=daemon: daemon.read_count > count
                )
                time.sleep(generator.uniform(0, 1.5))
                assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL
            _delete_committed_records(broker, topic)

        backup_directory = Path(temporary_directory, "backup")
        with DaemonProcess(state_directory, *arguments) as daemon:
            # The kills leave a long backlog, so each wait covers only one batch of it.
            for count in (*range(0, midpoint, _BATCH_SIZE), midpoint):
                daemon.wait_until(lambda count=count, daemon=daemon: daemon.read_count >= count)
            start, *pauses = _back_up_during_run(broker, topic, daemon, midpoint, backup_directory)
            # What the run publishes from here on is lost with its directory.
            resume_index = start + document_count // 100
            broker.produce(topic, _generate_messages(start, resume_index))
            daemon.wait_until(lambda: daemon.read_count >= resume_index)
            assert daemon.stop() == 0
        assert resume_index < document_count, "document_count is too small for the backup phase"
        shutil.rmtree(state_directory)
        shutil.copytree(backup_directory, state_directory)
        restored_version = read_latest_snapshot(state_directory)["version"]

        memory_sizes, disk_sizes, archive_sizes = [], [], []
        with DaemonProcess(state_directory, *arguments) as daemon:
            # The group's offsets are ahead of the backup until the restored run commits its own.
            daemon.wait_until(lambda: daemon.read_count >= resume_index)
            assert read_latest_snapshot(state_directory)["version"] > restored_version
            boundaries = (
                np.linspace(resume_index, document_count, restart_count + 1).astype(int).tolist()
            )
            for start, stop in itertools.pairwise(boundaries):
                sizes = np.median(
                    list(_produce_and_sample(broker, topic, daemon, start, stop)), axis=0
                )
                memory_sizes.append(sizes[0])
                disk_sizes.append(sizes[1])
                archive_sizes.append((state_directory / ARCHIVE_FILENAME).stat().st_size)
                _delete_committed_records(broker, topic)
                broker.stop()
                broker.start()
            daemon.wait_until(lambda: daemon.read_count >= document_count)
            assert daemon.stop() == 0
        key_counts = [_count_keys(broker, output_topic) for output_topic in output_topics.values()]
        counts = read_latest_snapshot(state_directory)["documents"]
        archive = Archive(state_directory)
        retained_ids = {row["id"] for page in archive.article_pages() for row in page}
        tagged_count = sum(topic["articles"] for topic in archive.topic_rows())
        archived_counts = (len(retained_ids), archive.summary()["articles"], tagged_count)

    article_count = counts["learned"] + counts["duplicate"]
    retained_count = min(_RETAINED_ARTICLES, article_count)
    expected_archived_counts = (retained_count, retained_count, article_count)
    bytes_per_article = (archive_sizes[-1] - archive_sizes[0]) / (boundaries[-1] - boundaries[1])
    expected_counts = (document_count, document_count // _MALFORMED_EVERY)
    actual_counts = (counts["read"], counts["rejected"])
    failures_label = f"{kill_count} kills, a restore and {restart_count} broker restarts"
    return tables.format_measurement_table(
        [
            (
                f"Records read and rejected, after {failures_label}",
                "{:,} and {:,}, of {:,} and {:,} sent".format(*actual_counts, *expected_counts),
            ),
            (
                "In the archive: distinct articles, all articles, and those in its daily shares",
                "{:,}, {:,} and {:,}, of {:,}, {:,} and {:,} due".format(
                    *archived_counts, *expected_archived_counts
                ),
            ),
            (
                "Keys that name two different snapshots, and two different events",
                "{:,} of {:,}, and {:,} of {:,}".format(*itertools.chain(*key_counts)),
            ),
            (
                "Longest pause before the backup, and during it",
                "{:.2f} s and {:.2f} s".format(*pauses),
            ),
            tables.format_measurement(
                "Growth of the full archive, for each article", bytes_per_article, " bytes"
            ),
            *(
                tables.format_measurement(
                    f"Growth of {resource} ({sizes[0]:.0f} MB, then {sizes[-1]:.0f} MB)",
                    100 * (sizes[-1] / sizes[0] - 1),
                    "%",
                )
                for resource, sizes in (
                    ("memory", memory_sizes),
                    ("the rest of the directory", disk_sizes),
                )
            ),
        ]
    )
