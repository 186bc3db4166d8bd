"""AllSides in order of date, with 50 topics, through the commands.

First, `backfill` on two workers is compared with `run` on the same file, less a held-out tenth.
Perplexity is scored on the words, as this package tokenises them, that five documents have.
Stories are compared by the adjusted Rand index, which is 1 if they hold the same articles. An
announcement is the same if the same article raised it.

The timed archive is made of copies of that file, changed so that they are not duplicates. Times
are those of the whole command, the cluster's start included. "Topics only" adds `--no-stories`
and `--keep-articles off`. The command's own process runs alongside the workers, so with as many
workers as cores it competes with them for CPU time.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from benchmarks import corpora as datasets
from benchmarks.tables import format_table
from nid_stream import Archive, Record
from nid_stream.evaluation import Scorer, aligned
from nid_stream.text import Encoder
from tests.commands import COMMAND

TOPIC_COUNT = 50
CASES = {"Defaults": (), "Topics only": ("--no-stories", "--keep-articles", "off")}
_SECONDS_PER_YEAR = 365 * 86_400


def run(corpora_directory: Path, max_documents: int | None = None, copy_count: int = 8) -> str:
    """Return the quality and speed tables. The timed input is `copy_count` corpus copies."""
    records = datasets.read_corpus(corpora_directory, "AllSides")[0][:max_documents]
    is_held_out = np.random.default_rng(0).permutation(len(records)) < min(len(records) // 10, 3000)
    training = [records[row] for row in np.flatnonzero(~is_held_out)]
    held_out = [records[row] for row in np.flatnonzero(is_held_out)]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        quality_table = compare_quality(directory, training, held_out)
        return f"{quality_table}\n{measure_speed(directory, training, copy_count)}"


def compare_quality(directory: Path, training: list[Record], held_out: list[Record]) -> str:
    """Compare the topics, stories and announcements of `backfill` with those of `run`."""
    scorer, words = _build_scorer(training, held_out)
    source = _write_records(directory / "allsides.jsonl", training)
    archives = {"`run`": _learn_archive("run", [source], directory / "run")}
    for shard_count in (2, 32):
        options = "--workers", 2, "--share-count", shard_count
        archives[f"{shard_count} shards"] = _learn_archive(
            "backfill", [source], directory / f"{shard_count}", *options
        )
    reference_story_ids = _get_story_ids(archives["`run`"])
    reference_article_ids = _get_announcing_article_ids(archives["`run`"])
    rows = [
        (
            name,
            archive.snapshot.n_documents,
            scorer.compute_perplexity(aligned(archive.snapshot, words)),
            adjusted_rand_score(reference_story_ids, _get_story_ids(archive)),
            len(_get_announcing_article_ids(archive)),
            len(_get_announcing_article_ids(archive) & reference_article_ids),
        )
        for name, archive in archives.items()
    ]
    header = "Learned", "Perplexity", "Stories against `run`'s", "Announcements", "Also `run`'s"
    return format_table(("Case", *header), rows)


def measure_speed(directory: Path, training: list[Record], copy_count: int) -> str:
    """Time `backfill` with one worker and with two."""
    paths = [
        _write_records(
            directory / f"copy-{copy_index:03}.jsonl", _copy_records(training, copy_index)
        )
        for copy_index in range(copy_count)
    ]
    rows = []
    for name, options in CASES.items():
        seconds = []
        for worker_count in (1, 2):
            with tempfile.TemporaryDirectory(dir=directory) as state_directory:
                started = time.perf_counter()
                archive = _learn_archive(
                    "backfill", paths, Path(state_directory), "--workers", worker_count, *options
                )
                seconds.append(time.perf_counter() - started)
                learned_count = archive.snapshot.n_documents
        rows.append((name, learned_count, *seconds, seconds[0] / seconds[1]))
    return format_table(("Case", "Learned", "One worker, s", "Two workers, s", "Ratio"), rows)


def _copy_records(records: list[Record], copy_index: int) -> list[Record]:
    """Return a copy of `records` whose times span the year 2000 + `copy_index`.

    Odd copies reverse the word order, so that they are not near-duplicates of the previous copy.
    """
    texts = [record.text for record in records]
    if copy_index % 2:
        texts = [" ".join(text.split()[::-1]) for text in texts]
    return [
        record._replace(
            text=f"{texts[row]} {copy_index}",
            time=(30 + copy_index + row / len(records)) * _SECONDS_PER_YEAR,
            id=f"{record.id}-{copy_index}",
        )
        for row, record in enumerate(records)
    ]


def _write_records(path: Path, records: list[Record]) -> Path:
    with path.open("wb") as file:
        file.writelines(orjson.dumps(record._asdict()) + b"\n" for record in records)
    return path


def _get_story_ids(archive: Archive) -> list[int]:
    rows = sorted(archive.article_rows(limit=0), key=lambda row: row["id"])
    return [-1 if row["story"] is None else row["story"] for row in rows]


def _get_announcing_article_ids(archive: Archive) -> set[str]:
    return {row["headlines"][-1]["id"] for row in archive.event_rows(kind="breaking", limit=0)}


def _build_scorer(training: list[Record], held_out: list[Record]) -> tuple[Scorer, list[str]]:
    encoder, records = Encoder(2_000_000, deduplicate=False), training + held_out
    bags, _ = encoder.encode_texts(
        [str(record.text) for record in records], [record.title for record in records]
    )
    counts = sparse.csr_matrix((bags.counts, bags.words, bags.indptr))
    common_slots = np.flatnonzero(counts[: len(training)].getnnz(axis=0) >= 5)
    counts = counts[:, common_slots]
    words = [encoder.words[slot] for slot in common_slots]
    return Scorer(counts[: len(training)], counts[len(training) :]), words


def _learn_archive(
    subcommand: str, paths: list[Path], state_directory: Path, *options: object
) -> Archive:
    arguments = [subcommand, *paths, "--state", state_directory, "--topics", TOPIC_COUNT, *options]
    command = [*COMMAND, *map(str, arguments), "--log-level", "error"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Archive(state_directory)
