"""Write a release's fixture from invented text: `python generate.py formatN.tar.xz`.

Run it with the release's source tree as PYTHONPATH. It also rewrites `keys.txt`. It uses only the
command line and the manual's API, and the tests run the same functions on the current code.
"""

import io
import json
import math
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing, redirect_stdout
from pathlib import Path

import numpy as np

from nid_stream import Archive, Snapshot, TopicModel, priors
from nid_stream.cli import main
from tests.commands import (
    COMMAND,
    generate_articles,
    get_subject_words,
    read_latest_snapshot,
    wait_until,
    write_lines,
)
from tests.stories.synthetic import DAY, START, generate_event
from tests.webhook import Webhook

KEYS_PATH = Path(__file__).with_name("keys.txt")
ARTICLES_PER_DAY = 20
QUERY_TEXTS = [" ".join(get_subject_words(subject)[:8]) for subject in range(4)]


def make_articles(first_day, day_count, story_name):
    """Return dated articles on four subjects, and a story that breaks two days before the end."""
    first = first_day * ARTICLES_PER_DAY
    articles = [
        article | {"time": START + DAY * index / ARTICLES_PER_DAY, "outlet": f"Paper {index % 3}"}
        for index, article in enumerate(
            generate_articles(day_count * ARTICLES_PER_DAY, first, 20), first
        )
    ]
    fields = ("text", "title", "time", "id", "link", "outlet")
    for record in generate_event(story_name, first_day + day_count - 2, 12):
        articles.append(dict(zip(fields, record, strict=False)))
    articles.append(articles[-1] | {"id": f"copy-{story_name}", "outlet": "Wire"})
    return sorted(articles, key=lambda article: article["time"])


def run_command(*arguments):
    """Run a command in this process, and return its standard output."""
    with redirect_stdout(io.StringIO()) as output:
        assert not main(list(map(str, arguments)))
    return output.getvalue()


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_state(directory):
    """Write `state`, whose last run was killed with undelivered output and an open block."""
    state, source = directory / "state", directory / "news.jsonl"
    run = ["run", source, "--state", state, "--refresh-interval", "1d"]
    write_lines(source, [*make_articles(0, 16, "ferry"), "{not JSON"])
    run_command("watch", state, "ferries", "ferry")
    run_command("watch", state, "energy", *get_subject_words(0)[:2])
    subject = f"Energy={','.join(get_subject_words(0)[:3])}"
    settings = ["--topics", 4, "--half-life", "30d", "--keep-snapshots", 2, "--subject", subject]
    (removed := directory / "removed").mkdir()
    outputs = ["--shares", removed / "shares.jsonl", "--events", removed / "events.jsonl"]
    run_command(*run, *settings, *outputs)
    named, hidden = [
        topic["id"] for topic in read_latest_snapshot(state)["topics"] if not topic["name"]
    ][:2]
    run_command("name", state, named, "Harbour news")
    run_command("hide", state, hidden)

    # Without `removed`, the events and shares stay queued, as the alerts do for status 500.
    for path in list(removed.iterdir()):
        path.rename(directory / path.name)
    removed.rmdir()
    count = append_articles(source, make_articles(16, 9, "volcano"))
    with Webhook(status=500) as webhook:
        run += ["--follow", "--checkpoint-interval", 0.2]
        run += ["--notify", webhook.url, "--notify-age", "36500d"]
        with subprocess.Popen([*COMMAND, *map(str, run)]) as process:
            try:
                # A live run publishes once at its start, and then not until --refresh-interval.
                wait_until(
                    lambda: (
                        read_latest_snapshot(state)["documents"]["read"] == count
                        and webhook.attempt_count
                    )
                )
                count = append_articles(source, make_articles(25, 3, "glacier"))
                wait_until(lambda: count_checkpointed_records(state) == count)
            finally:
                process.kill()


def append_articles(source, articles):
    """Append `articles` in one write, and return the number of lines in `source`."""
    with source.open("ab", buffering=0) as file:
        file.write("".join(f"{json.dumps(article)}\n" for article in articles).encode())
    return len(source.read_text().splitlines())


def count_checkpointed_records(state):
    try:
        return TopicModel.load(state).documents["read"]
    except FileNotFoundError:  # The run replaced the checkpoint during the call.
        return None


def write_files(directory):
    write_state(directory)
    TopicModel.load(directory / "state").save(directory / "model.npz")
    Snapshot.load(directory / "state").save(directory / "snapshot.npz")


def query_files(directory):
    """Return the results of the read-only commands and queries, as JSON data."""
    state, answers = directory / "state", {}
    for command in ("topics", "watch"):
        answers[command] = parse_lines(run_command(command, state, "--json"))
    for command in ("stories", "articles", "events", "compare"):
        answers[command] = parse_lines(run_command(command, state, "--json", "--all", "--limit", 0))
    archive, model = Archive(state), TopicModel.load(directory / "model.npz")
    answers |= {
        "visible_articles": [row["id"] for row in archive.article_rows()],
        "search": archive.article_rows("ferry", hidden=True),
        "story_row": archive.story_row(answers["stories"][0]["id"]),
        "topic_rows": archive.topic_rows(hidden=True),
        "topic_row": archive.topic_row(archive.topic_rows()[0]["id"]),
        "timeline_rows": archive.timeline_rows(step="week"),
        "outlet_rows": archive.outlet_rows(),
        "history_rows": archive.history_rows(),
        "summary": archive.summary(),
        "snapshot": Snapshot.load(directory / "snapshot.npz").to_dict(),
        "published_snapshot": Snapshot.load(state).to_dict(),
        "model_snapshot": model.snapshot.to_dict(),
        "documents": dict(model.documents),
        "shares": model.transform_many(QUERY_TEXTS),
    }
    return json.loads(json.dumps(answers))


def resume_state(directory, *options):
    """Append articles and run on, with working outputs. Return the number of new records."""
    articles = make_articles(28, 3, "comet")
    source = write_lines(directory / "news.jsonl", articles, "a")
    outputs = ["--shares", directory / "shares.jsonl", "--events", directory / "events.jsonl"]
    run_command("run", source, "--state", directory / "state", *outputs, *options)
    return len(articles)


def read_saved_file(path):
    """Return the index of a model, snapshot or checkpoint, with its zip members filled in."""
    with zipfile.ZipFile(path) as archive:

        def resolve_reference(node):
            if "$array" in node:
                return np.load(io.BytesIO(archive.read(node["$array"])))
            return json.loads(archive.read(node["$list"])) if "$list" in node else node

        return json.loads(archive.read("index.json"), object_hook=resolve_reference)


def iterate_key_paths(node, path):
    """Yield the path of each leaf, with an array's dtype. Indices and numeric keys become `*`."""
    if isinstance(node, dict) and node:
        for key, value in node.items():
            yield from iterate_key_paths(value, f"{path}.{'*' if key.isdecimal() else key}")
    elif isinstance(node, list) and node:
        for item in node:
            yield from iterate_key_paths(item, f"{path}.*")
    elif isinstance(node, np.ndarray):
        yield f"{path} {node.dtype} {node.ndim}-d"
    else:
        yield path


def read_outputs(directory):
    """Yield the name and the content of each saved file, query result and JSON output."""
    state, source = directory / "state", directory / "news.jsonl"
    checkpoint = read_saved_file(max(state.glob("checkpoints/*.npz")))
    model = read_saved_file(directory / "model.npz")
    snapshot = read_saved_file(directory / "snapshot.npz")
    yield "model", model | {"tree": model["tree"] | {"snapshot": None}}
    yield from (("snapshot", snapshot), ("snapshot.tree", model["tree"]["snapshot"]))
    checkpoint["tree"]["state"]["model"] = None
    yield "checkpoint", checkpoint
    for path in state.rglob("*.json*"):
        # The status and the receivers' positions depend on the moment of the kill.
        if path.suffix in (".json", ".jsonl") and path.name not in ("status.json", "sent.json"):
            name, text = re.sub(r"\d+", "N", str(path.relative_to(directory))), path.read_text()
            yield name, json.loads(text) if path.suffix == ".json" else parse_lines(text)
    with closing(sqlite3.connect(state / "archive.sqlite")) as database:
        for _, table, kind, *_ in database.execute("PRAGMA main.table_list").fetchall():
            if kind != "shadow" and not table.startswith("sqlite_"):
                columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
                yield f"archive.{table}", dict.fromkeys(columns)
        yield "archive.facts.name", dict(database.execute("SELECT name, value FROM facts"))
    yield "query", query_files(directory)
    for name in ("shares", "events"):
        yield f"--{name}", parse_lines((directory / f"{name}.jsonl").read_text())
    yield "infer", parse_lines(run_command("infer", state, source))
    options = ["--topics", 4, "--priors", "auto", "--json"]
    yield "evaluate", json.loads(run_command("evaluate", source, *options))
    for prior in (
        priors.Dirichlet(1),
        priors.Stable(0.5),
        priors.InverseGaussian(1, 2),
        priors.GeneralizedGamma(1, 0.5, 2),
        priors.LaplaceExponent(math.log1p, 3),
    ):
        TopicModel(prior=prior).save(directory / "prior.npz")
        saved = read_saved_file(directory / "prior.npz")["tree"]["settings"]["prior"]
        yield f"prior.{prior.family}", saved


def collect_key_paths(directory):
    """Return the sorted key paths of all outputs, without those that only lead to others."""
    outputs = read_outputs(directory)
    paths = {path for name, node in outputs for path in iterate_key_paths(node, name)}
    paths = {re.sub(r"(\.\*)+$", "", path) for path in paths}
    parents = {path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path)}
    return sorted(paths - parents)


def write_fixture(archive_path):
    directory = Path("/tmp/nid-stream-release")  # The saved options contain this path.
    directory.mkdir()
    try:
        write_files(directory)
        (directory / "answers.json").write_text(json.dumps(query_files(directory)))
        with tarfile.open(archive_path, "w:xz") as archive:
            for path in sorted(filter(Path.is_file, directory.rglob("*"))):
                if path.name != "status.json":  # It describes the process and the machine.
                    member = tarfile.TarInfo(str(path.relative_to(directory)))
                    member.size = path.stat().st_size
                    archive.addfile(member, io.BytesIO(path.read_bytes()))
        KEYS_PATH.write_text("".join(f"{path}\n" for path in collect_key_paths(directory)))
    finally:
        shutil.rmtree(directory)


if __name__ == "__main__":
    write_fixture(sys.argv[1])
