"""`nid-stream run` reads each set once, from a file, with its default settings. Times are truncated
to the day and each day is shuffled, because finer times leak the labels. The score is the
B-cubed F1 of each labelled article's final story, as a mean over three shuffles. All of AllSides is
read, and the 2,430 articles of its editors' roundups are scored. Wikipedia's labels mix single
events with whole wars, so that set mostly shows whether too much is merged. The thresholds were
chosen on these three sets, so expect somewhat lower figures on other feeds.

The baseline is online TF-IDF clustering as Event Registry describes it. BERTopic clusters each
whole set at once on `all-MiniLM-L6-v2`, with the better of two smallest cluster sizes (2 and 10),
and each outlier is a story of its own. Both get the first shuffle. BERTopic's time is that of
embedding and one clustering, without loading or compiling, and ours is that of the whole process.
It is left out where a sample shows that embedding alone would take over ten minutes.

For announcements, 16 well-known AllSides stories are each defined by a start date and a pattern
(model-labelled). A story counts as announced by the first `breaking` event within 60 days, most of
whose headlines belong to it. The delay is the number of its articles that had been read by then.
"""

import datetime
import functools
import gzip
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import corpora as datasets
from benchmarks import story_peers
from benchmarks.peers import time_call
from benchmarks.processes import COMMAND, time_command
from benchmarks.systems import warm_up
from benchmarks.tables import format_table

Rows = list[dict[str, Any]]

_SHUFFLE_COUNT, _EMBEDDING_SAMPLE_SIZE, _MAX_EMBEDDING_SECONDS = 3, 128, 600


def run(corpora_directory: Path) -> str:
    warm_up()
    embedder, scores, announcements = story_peers.load_embedder(), [], []
    for name, rows in _load_labeled_sets(corpora_directory).items():
        orders = [_shuffle_within_days(rows, seed) for seed in range(_SHUFFLE_COUNT)]
        runs = [_run_nid_stream(order) for order in orders]
        first_order, seconds = orders[0], statistics.median(seconds for _, _, seconds in runs)
        texts = [f"{row.get('title', '')}\n{row.get('text', '')}".strip() for row in first_order]
        nid_scores = [
            compute_b_cubed_f1(order, predicted_ids)
            for order, (predicted_ids, _, _) in zip(orders, runs, strict=True)
        ]
        singleton_f1 = compute_b_cubed_f1(first_order, list(range(len(first_order))))
        days = [_parse_day_ordinal(row["time"]) for row in first_order]
        baseline_f1 = compute_b_cubed_f1(first_order, story_peers.cluster_online_tfidf(texts, days))
        bertopic_f1, bertopic_seconds = _measure_bertopic(first_order, texts, embedder)
        scores.append(
            (
                name,
                statistics.mean(nid_scores),
                singleton_f1,
                baseline_f1,
                bertopic_f1,
                seconds,
                bertopic_seconds,
            )
        )
        if name.startswith("AllSides"):
            reference_stories = json.loads(
                (corpora_directory / "stories" / "allsides_breaking.json").read_text()
            )
            for shuffle_number, (order, (_, events, _)) in enumerate(
                zip(orders, runs, strict=True), 1
            ):
                delays = [
                    delay
                    for story in reference_stories
                    if (delay := _compute_announcement_delay(story, order, events))
                ]
                events_per_thousand = 1000 * len(events) / len(order)
                announcements.append(
                    (
                        shuffle_number,
                        len(delays),
                        float(statistics.median(delays)),
                        events_per_thousand,
                    )
                )
    header = "Set, nid_stream, Each article alone, Baseline, BERTopic, Our seconds, BERTopic's"
    announcement_header = (
        "Shuffle",
        "Announced, of 16",
        "Median delay",
        "Events in 1,000 articles",
    )
    score_table = format_table(header.split(", "), scores)
    return f"{score_table}\n{format_table(announcement_header, announcements)}"


def compute_b_cubed_f1(rows: Rows, story_ids: list[int]) -> float:
    """Return the B-cubed F1 of the labelled rows."""
    pairs = [
        (row["story"], story_id)
        for row, story_id in zip(rows, story_ids, strict=True)
        if row["story"]
    ]
    true_ids, predicted_ids = (
        np.unique(column, return_inverse=True)[1] for column in zip(*pairs, strict=True)
    )
    _, pair_indices, sizes = np.unique(
        true_ids * len(true_ids) + predicted_ids, return_inverse=True, return_counts=True
    )
    precision, recall = (
        np.mean(sizes[pair_indices] / np.bincount(ids)[ids]) for ids in (predicted_ids, true_ids)
    )
    return float(2 * precision * recall / (precision + recall))


def _load_labeled_sets(corpora_directory: Path) -> dict[str, Rows]:
    def read_rows(*paths: Path) -> Rows:
        return [
            json.loads(line)
            for path in paths
            for line in gzip.decompress(path.read_bytes()).splitlines()
        ]

    stories_directory = corpora_directory / "stories"
    roundups = json.loads((stories_directory / "allsides_roundups.json").read_text())
    articles = read_rows(*datasets.find_corpus_files(corpora_directory, "AllSides"))
    return {
        "Aggregator headlines": read_rows(stories_directory / "aggregator.jsonl.gz"),
        "AllSides roundups": [{**row, "story": roundups.get(row["id"])} for row in articles],
        "Wikipedia summaries": read_rows(stories_directory / "wikipedia.jsonl.gz"),
    }


def _shuffle_within_days(rows: Rows, seed: int) -> Rows:
    rows = [{**row, "time": row["time"][:10]} for row in rows]
    draws = np.random.default_rng(seed).random(len(rows))
    return [rows[index] for index in np.lexsort((draws, [row["time"] for row in rows]))]


def _run_nid_stream(rows: Rows) -> tuple[list[int], Rows, float]:
    """Return each row's story, the `breaking` events, and the seconds that the run took."""

    def run_query(*arguments: object) -> Rows:
        command = [*COMMAND, *map(str, arguments), "--limit", "0", "--json"]
        return list(map(json.loads, subprocess.check_output(command).splitlines()))

    with tempfile.TemporaryDirectory() as directory:
        source, state_directory = Path(directory, "news.jsonl"), Path(directory, "state")
        fields = ("id", "title", "text", "time", "source")
        lines = (json.dumps({name: row[name] for name in fields if name in row}) for row in rows)
        source.write_text("\n".join(lines))
        seconds, _ = time_command(*COMMAND, "run", source, "--state", state_directory)
        story_by_article = {
            row["id"]: row["story"] for row in run_query("articles", state_directory)
        }
        events = run_query("events", state_directory, "--kind", "breaking")
    predicted_ids = (story_by_article.get(row["id"]) for row in rows)
    return (
        [-1 - index if story is None else story for index, story in enumerate(predicted_ids)],
        events,
        seconds,
    )


def _measure_bertopic(
    rows: Rows, texts: list[str], embedder: Any
) -> tuple[float | None, float | None]:
    sample = texts[:: len(texts) // _EMBEDDING_SAMPLE_SIZE]
    seconds, _ = time_call(embedder.encode, sample)
    if seconds * len(texts) / len(sample) > _MAX_EMBEDDING_SECONDS:
        return None, None
    embedding_seconds, embeddings = time_call(embedder.encode, texts)
    results = []
    for min_size in (2, 10):  # The second run has nothing left to compile.
        cluster = functools.partial(story_peers.cluster_with_bertopic, min_topic_size=min_size)
        seconds, labels = time_call(cluster, texts, embeddings)
        story_ids = [-1 - index if label < 0 else label for index, label in enumerate(labels)]
        results.append(compute_b_cubed_f1(rows, story_ids))
    return max(results), embedding_seconds + seconds


def _parse_day_ordinal(iso_date: str) -> int:
    return datetime.date.fromisoformat(iso_date[:10]).toordinal()


def _compute_announcement_delay(story: dict[str, str], rows: Rows, events: Rows) -> int | None:
    start_day = _parse_day_ordinal(story["start"])
    index_by_article_id = {
        row["id"]: index
        for index, row in enumerate(rows)
        if 0 <= _parse_day_ordinal(row["time"]) - start_day <= 75
        and re.search(story["pattern"], f"{row['title']} {row['text'][:600]}".lower())
    }
    for event in events:
        ids = [headline["id"] for headline in event["headlines"]]
        is_in_period = 0 <= _parse_day_ordinal(event["time"]) - start_day <= 60
        if is_in_period and 2 * len(index_by_article_id.keys() & ids) > len(ids):
            trigger_index = next(index for index, row in enumerate(rows) if row["id"] == ids[-1])
            return sum(index <= trigger_index for index in index_by_article_id.values())
    return None
