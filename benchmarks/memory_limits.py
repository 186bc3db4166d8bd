"""`nid-stream run` reads synthetic articles with watches that each match one article in 20. The
usual size is 3 kB. Memory is the peak of a fresh process.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.processes import run_isolated
from benchmarks.tables import format_measurement, format_measurement_table
from nid_stream.alerts.watches import add_watch
from nid_stream.cli import main

_WORD_COUNT, _WATCH_COUNT, _SUBJECT_COUNT = 300, 20, 20


def run(corpora_directory: Path, article_count: int = 5000) -> str:
    rows = []
    for size_factor, watch_factor in ((1, 1), (10, 1), (1, 10), (10, 10)):
        watch_count = _WATCH_COUNT * watch_factor
        with tempfile.TemporaryDirectory() as directory:
            input_path, state_directory = Path(directory, "news.jsonl"), Path(directory, "state")
            _write_articles(input_path, article_count, _WORD_COUNT * size_factor)
            for index in range(watch_count):
                add_watch(state_directory, f"watch{index}", f"subject{index % _SUBJECT_COUNT}")
            arguments = ["run", str(input_path), "--state", str(state_directory)]
            status, peak_gb = run_isolated(main, arguments)
        if status:
            raise RuntimeError(f"nid-stream {' '.join(arguments)} exited with status {status}")
        case = f"{article_count:,} articles of {3 * size_factor} kB, {watch_count} watches"
        rows.append(format_measurement(case, peak_gb, "GB"))
    return format_measurement_table(rows)


def _write_articles(path: Path, article_count: int, word_count: int) -> None:
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (_SUBJECT_COUNT, 1000, 10), np.uint8)
    letters[..., -1] = ord(" ")
    with path.open("w") as file:
        for index in range(article_count):
            subject = index % _SUBJECT_COUNT
            text = letters[subject, rng.geometric(0.005, word_count) % 1000].tobytes().decode()
            print(json.dumps({"title": f"subject{subject} {text[:40]}", "text": text}), file=file)
