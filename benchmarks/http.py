"""Time the HTTP API, the report and the dashboard.

A run with 50 topics and `--serve` learns 5,000 AllSides articles, then follows a file that grows
by 100 articles a second. Meanwhile a client on one connection posts 20 unseen articles a second
to `/api/infer`, one at a time, and times each round trip.

The report is timed as a whole process. First paint runs from navigation, in headless Chromium
with an empty cache, to the frame that shows the front page's stories and topics; the chart follows.
Each visit is a new server's first, so no view is ready for it. Each figure is the median of five:
with 20 topics on a tenth of AllSides, with 200 topics on all of it, and on the archive benchmark's
3 million articles, which `ARCHIVE_FOLDER` can keep between the two.
"""

import contextlib
import functools
import re
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import orjson

from benchmarks import corpora as datasets
from benchmarks import synthetic_archive, tables
from benchmarks.processes import COMMAND
from nid_stream import Archive, Record
from nid_stream.web import server

_ARTICLES_PER_SECOND = 100
_REQUESTS_PER_SECOND = 20
_BROWSER_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-sync"]
_PAINT_TIMING_SCRIPT = """
const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
const painted = async (ready) => {
  while (!ready()) {
    if (performance.now() > 60e3) throw new Error("the page was never painted");
    await frame();
  }
  await frame();
  return performance.now();
};
window.painted = Promise.all([
  painted(() => document.querySelector(".beat")),
  painted(() => window.Chart?.getChart("front-chart")),
]);
"""


def _encode_jsonl(records: Sequence[Record]) -> bytes:
    return b"".join(orjson.dumps(record._asdict()) + b"\n" for record in records)


def _request_json(connection: HTTPConnection, path: str, body: bytes | None = None) -> Any:
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
    return orjson.loads(connection.getresponse().read())


def _get_read_count(connection: HTTPConnection) -> int:
    return _request_json(connection, "/api/snapshot").get("documents", {}).get("read", 0)


@contextlib.contextmanager
def _start_live_run(feed_path: Path, state_directory: Path) -> Iterator[HTTPConnection]:
    options = ["--state", str(state_directory), "--follow", "--topics", "50", "--serve", "0"]
    command = [*COMMAND, "run", str(feed_path), *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            ports = (re.search(r"http://127.0.0.1:(\d+)/", line) for line in process.stderr)
            yield HTTPConnection("127.0.0.1", int(next(filter(None, ports))[1]))
        finally:
            process.terminate()
            process.communicate()


def _wait_until_read(connection: HTTPConnection, document_count: int) -> None:
    deadline = time.monotonic() + 300
    while _get_read_count(connection) < document_count:
        if time.monotonic() > deadline:
            raise SystemExit(f"timed out waiting for a snapshot of {document_count} documents")
        time.sleep(0.2)


def _append_records(feed_path: Path, records: Sequence[Record]) -> None:
    started = time.monotonic()
    with feed_path.open("ab", buffering=0) as file:
        for index, record in enumerate(records):
            time.sleep(max(started + index / _ARTICLES_PER_SECOND - time.monotonic(), 0))
            file.write(_encode_jsonl([record]))


def _measure_latencies(
    records: Sequence[Record], directory: Path, backlog_size: int, seconds: int
) -> list[float]:
    """Return the latencies of `/api/infer` in milliseconds, measured while the feed grows.

    Exit unless at least two snapshot versions answered, which shows that the run was learning.
    """
    feed_path, total_count = directory / "feed.jsonl", backlog_size + seconds * _ARTICLES_PER_SECOND
    feed_path.write_bytes(_encode_jsonl(records[:backlog_size]))
    unseen_records = records[total_count : total_count + seconds * _REQUESTS_PER_SECOND]
    bodies = [
        orjson.dumps({"texts": [datasets.get_full_text(record)]}) for record in unseen_records
    ]
    latencies, versions = [], set()
    with _start_live_run(feed_path, directory / "live") as connection:
        _wait_until_read(connection, backlog_size)
        _request_json(connection, "/api/infer", bodies[0])
        writer_thread = threading.Thread(
            target=_append_records, args=(feed_path, records[backlog_size:total_count])
        )
        writer_thread.start()
        for body in bodies:
            started = time.perf_counter()
            response = _request_json(connection, "/api/infer", body)
            latencies.append(1000 * (time.perf_counter() - started))
            if response["results"][0]["topics"]:
                versions.add(response["version"])
            time.sleep(max(started + 1 / _REQUESTS_PER_SECOND - time.perf_counter(), 0))
        writer_thread.join()
        _wait_until_read(connection, total_count)
    if len(versions) < 2:
        raise SystemExit("no new snapshot answered a request: the run was not learning")
    return latencies


@contextlib.contextmanager
def _serve_dashboard(state_directory: Path) -> Iterator[str]:
    http_server = server.start_server(state_directory, "127.0.0.1", 0)
    try:
        with contextlib.closing(HTTPConnection("127.0.0.1", http_server.port)) as connection:
            _request_json(connection, "/api/status")
        yield http_server.url
    finally:
        http_server.stop()


def _measure_first_paints(
    open_page: Callable[[], contextlib.AbstractContextManager[str]], repeat_count: int
) -> list[float]:
    """Return the median milliseconds to the front page, and to the chart."""
    from playwright.sync_api import sync_playwright

    if (chromium_path := shutil.which("chromium")) is None:
        raise SystemExit("the dashboard's benchmark needs chromium on the PATH")
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=_BROWSER_FLAGS)
        for _ in range(repeat_count):
            with open_page() as url, browser.new_context() as context:
                page = context.new_page()
                page.add_init_script(_PAINT_TIMING_SCRIPT)
                page.goto(url)
                times.append(page.evaluate("window.painted"))
    return [statistics.median(column) for column in zip(*times, strict=True)]


def _learn_state(records: Sequence[Record], n_topics: int, directory: Path) -> Path:
    feed_path = directory / f"{n_topics}.jsonl"
    state_directory = directory / f"{n_topics}-state"
    feed_path.write_bytes(_encode_jsonl(records))
    run_arguments = ["run", feed_path, "--state", state_directory, "--topics", str(n_topics)]
    subprocess.run([*COMMAND, *run_arguments], check=True, capture_output=True)
    return state_directory


def _measure_pages(state_directory: Path, report_path: Path, repeat_count: int) -> list[object]:
    seconds = []
    for _ in range(repeat_count):
        started = time.perf_counter()
        report_arguments = ["report", str(state_directory), "-o", str(report_path)]
        subprocess.run([*COMMAND, *report_arguments], check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    dashboard_paint_ms = _measure_first_paints(
        functools.partial(_serve_dashboard, state_directory), repeat_count
    )
    report_paint_ms = _measure_first_paints(
        functools.partial(contextlib.nullcontext, report_path.as_uri()), repeat_count
    )
    topic_count = len(orjson.loads((state_directory / "latest.json").read_bytes())["topics"])
    report_measurements = statistics.median(seconds), report_path.stat().st_size / 1e6
    return [
        topic_count,
        Archive(state_directory).summary()["articles"],
        *dashboard_paint_ms,
        *report_measurements,
        report_paint_ms[0],
    ]


def run(
    corpora_directory: Path,
    max_documents: int | None = None,
    backlog_size: int = 5000,
    seconds: int = 25,
    repeat_count: int = 5,
    article_count: int = 3_000_000,
) -> str:
    """Return the tables. `max_documents` truncates the corpus, for a quick run."""
    records = datasets.read_corpus(corpora_directory, "AllSides")[0][:max_documents]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        latencies = _measure_latencies(records, directory, backlog_size, seconds)
        state_directories = [
            _learn_state(records[: len(records) // 10], 20, directory),
            _learn_state(records, 200, directory),
            synthetic_archive.get_or_build_archive(corpora_directory, directory, article_count),
        ]
        page_rows = [
            _measure_pages(state_directory, directory / "report.html", repeat_count)
            for state_directory in state_directories
        ]
    case = "`POST /api/infer`, one article, median"
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    header = (
        *("Topics", "Articles", "First paint (ms)", "With its chart (ms)"),
        *("Report (s)", "Report (MB)", "Report's first paint (ms)"),
    )
    median_row = tables.format_measurement(case, statistics.median(latencies), " ms")
    percentile_99 = tables.format_cell(percentiles[98])
    return "\n".join(
        [
            tables.format_measurement_table([median_row]),
            f"Of {len(latencies)} requests, 99% took at most {percentile_99} ms.\n",
            tables.format_table(header, page_rows),
        ]
    )
