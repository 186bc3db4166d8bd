"""Each command is timed as a whole process on all of AllSides, as one uncompressed JSON Lines file,
with 50 topics. The best of three counts. The peer is the fastest pipeline of any kind that we know:
it reads the same file, and runs `CountVectorizer` and one pass of `MiniBatchNMF.fit`, without its
start-up. Reuters-21578 is a wire of much shorter texts. The live run has learned 12,000 articles,
and follows a file that grows by one article a second for 70 seconds, with default intervals.
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import corpora as datasets
from benchmarks import peers
from benchmarks.processes import COMMAND, time_command
from benchmarks.systems import MAIN_CASE, warm_up
from benchmarks.tables import format_cell, format_table

CORPUS_NAME, TOPIC_COUNT = MAIN_CASE
_TOPICS_ONLY_OPTIONS = ("--no-stories", "--keep-articles", "off")
_ROUND_COUNT, _INITIAL_ARTICLE_COUNT, _LIVE_SECONDS = 3, 12_000, 70


def run(corpora_directory: Path) -> str:
    warm_up()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        news_path, wire_path = (
            datasets.decompress_corpus(corpora_directory, corpus, directory)
            for corpus in (CORPUS_NAME, "Reuters-21578")
        )
        cases = {
            "`run`, topics only": (news_path, *_TOPICS_ONLY_OPTIONS),
            "`run --no-stories`": (news_path, "--no-stories"),
            "`run --keep-articles off`": (news_path, *_TOPICS_ONLY_OPTIONS[1:]),
            "`run`": (news_path,),
            "`run --half-life 30d`": (news_path, "--half-life", "30d"),
            "`run --shares`": (news_path, "--shares", directory / "state.jsonl"),
            "`run` on Reuters-21578": (wire_path,),
            "`run --half-life 14d` on Reuters-21578": (wire_path, "--half-life", "14d"),
        }
        rounds = [
            {case: _time_run(directory, *arguments) for case, arguments in cases.items()}
            for _ in range(_ROUND_COUNT)
        ]
        peer_times = {
            path: min(peers.time_call(_run_peer, path)[0] for _ in range(2))
            for path in (news_path, wire_path)
        }
        times = {
            case: (min(round_times[case] for round_times in rounds), peer_times[cases[case][0]])
            for case in cases
        }
        _time_run(directory, news_path)
        inferences = (
            time_command(*COMMAND, "infer", directory / "state", news_path)
            for _ in range(_ROUND_COUNT)
        )
        times["`infer`"] = min(seconds for seconds, _ in inferences), peer_times[news_path]
        live_cpu_percent = _measure_live_cpu_percent(
            directory, news_path.read_bytes().splitlines(keepends=True)
        )
    rows = [
        (case, command_seconds, peer_seconds, f"{format_cell(peer_seconds / command_seconds)}×")
        for case, (command_seconds, peer_seconds) in times.items()
    ]
    results_table = format_table(("Command", "Seconds", "The peer's seconds", "Speed"), rows)
    return f"{results_table}\nThe live run uses {format_cell(live_cpu_percent)}% of one core."


def _time_run(directory: Path, source: Path, *options: object) -> float:
    shutil.rmtree(directory / "state", ignore_errors=True)
    (directory / "state.jsonl").unlink(missing_ok=True)
    return time_command(
        *COMMAND, "run", source, "--state", directory / "state", "--topics", TOPIC_COUNT, *options
    )[0]


def _run_peer(path: Path) -> None:
    with path.open("rb") as lines:
        texts = [f"{row.get('title', '')}\n{row['text']}" for row in map(json.loads, lines)]
    peers.SklearnNmfFit(TOPIC_COUNT).fit(datasets.create_vectorizer().fit_transform(texts))


def _measure_live_cpu_percent(directory: Path, lines: list[bytes]) -> float:
    """Return the CPU usage of a live run after start-up, in percent of one core."""
    feed_path = directory / "feed.jsonl"
    feed_path.write_bytes(b"".join(lines[:_INITIAL_ARTICLE_COUNT]))
    _time_run(directory, feed_path)
    command = [*COMMAND, "run", feed_path, "--state", directory / "state", "--follow"]
    with (
        psutil.Popen(command, stderr=subprocess.DEVNULL) as process,
        feed_path.open("ab", 0) as file,
    ):
        cpu_seconds = []
        for line in lines[_INITIAL_ARTICLE_COUNT : _INITIAL_ARTICLE_COUNT + 15 + _LIVE_SECONDS]:
            file.write(line)
            time.sleep(1)
            cpu_seconds.append(sum(process.cpu_times()[:4]))
        process.terminate()
    return 100 * (cpu_seconds[-1] - cpu_seconds[-1 - _LIVE_SECONDS]) / _LIVE_SECONDS
