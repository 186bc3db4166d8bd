"""A live run that has learned 10,000 AllSides articles follows a file, with 20 watches and two
receivers on loopback, of which one never answers. Each trial appends real articles just after a
publication, which is the worst moment, and times how long the other receiver waits for the alert.
"""

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import corpora as datasets
from benchmarks.tables import format_measurement, format_measurement_table
from nid_stream.alerts import watches
from nid_stream.sources import read_records
from tests.commands import DaemonProcess, write_lines
from tests.webhook import Webhook

_WATCH_COUNT, _ARTICLES_PER_TRIAL = 20, 10


def run(
    corpora_directory: Path,
    initial_article_count: int = 10_000,
    intervals: tuple[float, ...] = (2, 10),
) -> str:
    records = read_records(datasets.find_corpus_files(corpora_directory, "AllSides"))
    articles = ({"title": record.title, "text": record.text} for record in records)
    measurements = []
    with (
        tempfile.TemporaryDirectory() as directory,
        Webhook(None) as unresponsive_webhook,
        Webhook() as webhook,
    ):
        state_directory, feed_path = Path(directory, "state"), Path(directory, "news.jsonl")
        write_lines(feed_path, itertools.islice(articles, initial_article_count))
        for index in range(_WATCH_COUNT):
            watches.add_watch(state_directory, f"watch {index}", f"president trial{index}")
        notify_options = "--notify", unresponsive_webhook.url, "--notify", webhook.url
        for interval in intervals:
            with DaemonProcess(
                state_directory,
                feed_path,
                "--follow",
                "--refresh-interval",
                interval,
                *notify_options,
            ) as daemon:
                daemon.wait_until(lambda: daemon.read_count >= initial_article_count)
                # Discard the first trial, which only synchronises with a publication.
                delays = [
                    _measure_alert_delay(daemon, feed_path, articles, webhook) for _ in range(5)
                ][1:]
                daemon.stop()
            case = f"The slowest of {len(delays)} alerts, at `--refresh-interval {interval:g}`"
            measurements.append(format_measurement(case, max(delays), " s"))
    return format_measurement_table(measurements)


def _measure_alert_delay(
    daemon: DaemonProcess, feed_path: Path, articles: Iterator[dict], webhook: Webhook
) -> float:
    batch = list(itertools.islice(articles, _ARTICLES_PER_TRIAL))
    message_count = len(webhook.messages)
    batch[-1]["title"] = title = f"President trial0 {message_count}"
    started = time.monotonic()
    write_lines(feed_path, batch, "a")
    daemon.wait_until(lambda: title in webhook.text)
    return webhook.messages[-1]["at"] - started
