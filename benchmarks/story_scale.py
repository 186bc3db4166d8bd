"""A synthetic feed of 100,000 short articles a day runs for 30 days through `learn_records`, with
default settings and a live run's half-life. Each day brings 20,000 new stories with names of their
own, a few of them large, and some go on into the next day. The time is the process's CPU time for
each article over three days, and memory is its peak so far.
"""

import time
from pathlib import Path

import numpy as np

from benchmarks.processes import get_peak_memory_gb, run_isolated
from benchmarks.tables import format_table
from nid_stream import Record, TopicModel
from nid_stream.config.model import LIVE_HALF_LIFE

_START_TIMESTAMP, _BATCH_SIZE = 1.7e9, 1000


def run(corpora_directory: Path, articles_per_day: int = 100_000) -> str:
    daily_measurements, _ = run_isolated(_measure_days, articles_per_day)
    rows = [
        (
            day,
            1e6
            * sum(seconds for seconds, _, _ in daily_measurements[day - 3 : day])
            / (3 * articles_per_day),
            *daily_measurements[day - 1][1:],
        )
        for day in (10, 20, 30)
    ]
    return format_table(("Day", "µs an article", "Memory (GB)", "`breaking` events that day"), rows)


def _measure_days(articles_per_day: int) -> list[tuple[float, float, int]]:
    model, daily_measurements = TopicModel(half_life=LIVE_HALF_LIFE), []
    for day in range(30):
        records, started = _generate_day(day, articles_per_day), time.process_time()
        event_kinds = [
            event.kind
            for start in range(0, articles_per_day, _BATCH_SIZE)
            for snapshot in model.learn_records(records[start : start + _BATCH_SIZE])
            for event in snapshot.story_events
        ]
        daily_measurements.append(
            (time.process_time() - started, get_peak_memory_gb(), event_kinds.count("breaking"))
        )
    return daily_measurements


def _generate_day(day: int, article_count: int) -> list[Record]:
    """Generate articles with six of their story's eight words, and 18 from a common vocabulary."""
    rng, n_stories = np.random.default_rng(day), article_count // 5
    ranks = (n_stories * rng.random(article_count) ** 3).astype(np.int64)
    story_ids = (day - (rng.random(article_count) < 0.2)) * n_stories + ranks
    story_word_ids = (
        10**6
        + 8 * (story_ids[:, None] + n_stories)
        + rng.random((article_count, 8)).argsort()[:, :6]
    )
    word_ids = np.hstack(
        [story_word_ids, (30_000 ** rng.random((article_count, 18))).astype(np.int64)]
    )
    letters = np.full((article_count, word_ids.shape[1], 8), ord(" "), np.uint8)
    letters[..., :7] = (
        ord("a") + (word_ids * 2654435761 % 26**7)[..., None] // 26 ** np.arange(7) % 26
    )
    texts = (row.tobytes().decode() for row in letters)
    return [
        Record(
            text[64:],
            text[:64],
            _START_TIMESTAMP + 86400 * (day + index / article_count),
            outlet=f"outlet {index % 300}",
        )
        for index, text in enumerate(texts)
    ]
