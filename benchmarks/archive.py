"""The archive holds AllSides, and synthetic articles cut from it, with 200 outlets and
stories of 1 to 3,000 articles. Each query's time is the median of five calls on `Archive`, for a
page of 50 rows where it has pages. The time added to `nid-stream run` is measured on uncompressed
AllSides with k=50, against a run whose archive writes nothing. Set `ARCHIVE_FOLDER` to keep the
synthetic state directory between runs: building it takes several minutes.
"""

import functools
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import corpora as datasets
from benchmarks import synthetic_archive
from benchmarks.peers import time_call
from benchmarks.processes import COMMAND, time_command
from benchmarks.tables import (
    MeasurementRow,
    format_cell,
    format_measurement,
    format_measurement_table,
    format_table,
)
from nid_stream import Archive
from nid_stream.archive.schema import ARCHIVE_FILENAME

_NO_ARCHIVE_SCRIPT = """
import sys
from nid_stream.archive.writing import deduplication
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.cli import main

ArchiveWriter.classify_digests = lambda self, digests, _: [deduplication.NEW] * len(digests)
deduplication.compute_digests = lambda batch: [None] * len(batch)
ArchiveWriter.add_articles = ArchiveWriter.apply_update = lambda self, *arguments: []
sys.exit(main())
"""


def run(corpora_directory: Path, article_count: int = 3_000_000, round_count: int = 3) -> str:
    with tempfile.TemporaryDirectory() as temporary_directory:
        state_directory = synthetic_archive.get_or_build_archive(
            corpora_directory, Path(temporary_directory), article_count
        )
        archive = Archive(state_directory)
        archived_count, query_times_ms = archive.summary()["articles"], time_queries(archive)
        kilobytes_per_article = (
            (state_directory / ARCHIVE_FILENAME).stat().st_size / archived_count / 1000
        )
        measurements = [
            format_measurement(
                f"The slowest query, on {archived_count:,} articles",
                max(query_times_ms.values()),
                " ms",
            ),
            format_measurement("The size of an article", kilobytes_per_article, " kB"),
            _measure_archive_overhead(corpora_directory, Path(temporary_directory), round_count),
        ]
    query_table = format_table(("Query", "Time (ms)"), query_times_ms.items())
    return f"{format_measurement_table(measurements)}\n{query_table}"


def time_queries(archive: Archive) -> dict[str, float]:
    """Return the median duration of each query in milliseconds, by row label."""
    return {
        name: 1000 * statistics.median(time_call(query)[0] for _ in range(5))
        for name, query in _build_queries(archive).items()
    }


def _build_queries(archive: Archive) -> dict[str, Callable[[], Any]]:
    bind = functools.partial
    topics, story_id = archive.topic_rows(), archive.story_rows(limit=1)[0]["id"]
    large_outlet, small_outlet = synthetic_archive.OUTLETS[0], synthetic_archive.OUTLETS[-2]
    periods = {
        "a day": {"since": "2019-12-18", "until": "2019-12-18"},
        "a month": {"since": "2019-11", "until": "2019-11"},
        "five years": {"since": "2015-03-10", "until": "2020-03-20"},
    }
    filters: dict[str, dict[str, Any]] = {
        "all": {},
        **periods,
        "a large topic": {"topic": topics[0]["id"]},
        "a small topic": {"topic": topics[-1]["id"]},
        "the largest story": {"story": story_id},
        "a large outlet": {"outlet": large_outlet},
        "a small outlet": {"outlet": small_outlet},
        "a common word": {"query": "Trump"},
        "a name": {"query": "Angela Merkel"},
        "a word that is absent": {"query": "zzyzxq"},
        "a word in a small outlet": {"query": "Trump", "outlet": small_outlet},
        "a word in a small topic": {"query": "Trump", "topic": topics[-1]["id"]},
    }
    list_methods = {
        "Articles": archive.article_rows,
        "Stories": archive.story_rows,
        "Events": archive.event_rows,
    }
    queries = {
        f"{list_name}: {name}": bind(method, limit=50, **filter_arguments)
        for list_name, method in list_methods.items()
        for name, filter_arguments in filters.items()
    }
    for name in ("all", *periods, "a large outlet"):
        queries[f"Topics: {name}"] = bind(archive.topic_rows, **filters[name])
        queries[f"Timeline: {name}"] = bind(archive.timeline_rows, step="auto", **filters[name])
    return queries | {
        "Topics: a common word": bind(archive.topic_rows, "Trump"),
        "Events: breaking": bind(archive.event_rows, kind="breaking", limit=50),
        "Timeline: a topic by day": bind(archive.timeline_rows, topic=topics[0]["id"]),
        "One story, with its growth and outlets": bind(archive.story_row, story_id),
        "One topic": bind(archive.topic_row, topics[0]["id"]),
        "Outlets: five years": bind(archive.outlet_rows, limit=50, **periods["five years"]),
        "Five outlets compared": bind(archive.coverage_rows, synthetic_archive.OUTLETS[:5]),
        "Two years compared": bind(archive.coverage_rows, periods=["2019", "2020"]),
    }


def _measure_archive_overhead(
    corpora_directory: Path, directory: Path, round_count: int
) -> MeasurementRow:
    feed_path = datasets.decompress_corpus(corpora_directory, "AllSides", directory)
    programs = {"bare": (sys.executable, "-c", _NO_ARCHIVE_SCRIPT), "archive": COMMAND}
    times: dict[str, list[float]] = {name: [] for name in programs}
    for round_index in range(round_count):
        for name, program in programs.items():
            state_directory = directory / f"{name}{round_index}"
            run_arguments = ("run", feed_path, "--topics", 50, "--state", state_directory)
            times[name].append(time_command(*program, *run_arguments)[0])
    baseline_seconds, archive_seconds = map(statistics.median, times.values())
    times_label = f"{format_cell(baseline_seconds)} s, then {format_cell(archive_seconds)} s"
    case = f"Time that the archive adds to `run` ({times_label})"
    return format_measurement(case, 100 * (archive_seconds / baseline_seconds - 1), "%")
