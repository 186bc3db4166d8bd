"""Backfills without Dask, single-process reference models, and test corpora."""

import contextlib
import pickle
import random

from nid_stream import TopicModel
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.backfill import rounds
from nid_stream.backfill.sharding import ShardPlanner
from nid_stream.backfill.spool import PageFile
from nid_stream.backfill.tasks import TaskContext
from nid_stream.persistence import storage
from nid_stream.sources import ReadOptions, RejectedRecord, read_records
from tests.archive.helpers import create_state
from tests.commands import generate_articles, get_subject_words, read_latest_snapshot

DAY_SECONDS = 86_400
START_TIME = 1_600_000_000


class SerialExecutor:
    """Runs a round's tasks sequentially, and records the pickled size of each result."""

    def __init__(self, directory, loses_spools=False):
        self.directory, self.loses_spools, self.result_sizes = directory, loses_spools, {}
        directory.mkdir()

    def map_tasks(self, function, tasks, shared_input, title):
        for task in list(tasks):
            if self.loses_spools:
                for path in self.directory.glob("spool-*"):
                    path.unlink()
            context = TaskContext(
                self.directory / f"spool-{task.shard_index}", lambda record_count: None
            )
            payload = pickle.dumps(
                function(task, context, pickle.loads(pickle.dumps(shared_input)))
            )
            self.result_sizes.setdefault(function.__name__, []).append(len(payload))
            yield pickle.loads(payload)

    def iter_pages(self, function, task, shared_input, page_kinds, title):
        spool_prefix = self.directory / f"spool-{task.shard_index}"
        files = [PageFile(spool_prefix, page_kind) for page_kind in page_kinds]
        return zip(*files, strict=True)


def train_by_backfill(paths, shard_count, executor=None, **settings):
    paths = paths if isinstance(paths, list) else [paths]
    executor = executor or SerialExecutor(paths[0].with_name(f"spools-{shard_count}"))
    state = create_state(**settings)
    shards = ShardPlanner([str(path) for path in paths], ReadOptions()).plan_shards(1, shard_count)
    with contextlib.closing(ArchiveWriter(executor.directory)) as archive:
        rounds.learn_shards(state, shards, executor, archive, lambda rejects: None)
    storage.write_tree(executor.directory / "model", "model", state.model.get_state())
    return TopicModel.load(executor.directory / "model")


def train_by_streaming(paths, **settings):
    model = TopicModel(**settings)
    items = list(read_records(paths if isinstance(paths, list) else [paths]))
    records = [item for item in items if not isinstance(item, RejectedRecord)]
    model._pipeline.count_skipped(rejected_count=len(items) - len(records))
    model.learn_records(records)
    model.refresh()
    return model


def generate_dated_articles(count, start=0, articles_per_day=100):
    """Return synthetic articles with evenly spaced timestamps."""
    articles = enumerate(generate_articles(count, start), start)
    return [
        {**article, "time": START_TIME + index * DAY_SECONDS // articles_per_day}
        for index, article in articles
    ]


def generate_articles_with_stories(count):
    """Return dated articles in which a ten-article story starts every hundred articles.

    Fifty articles later, another outlet publishes a copy of the story's first article.
    """
    articles, rng = generate_dated_articles(count), random.Random(0)
    for start in range(105, count - 50, 100):
        names = ["".join(rng.choices("bcdfghklmnprtvz", k=6)).title() for _ in range(10)]
        for index in range(start, start + 20, 2):
            article = articles[index]
            article["title"] = " ".join(rng.sample(names, 5))
            article["text"] = " ".join(rng.sample(names, 7))
            article["outlet"] = f"Paper {index % 7}"
        articles[start + 50] |= {name: articles[start][name] for name in ("title", "text")}
        articles[start + 50]["outlet"] = "Wire"
    return articles


def identify_subject(topic):
    words = {word.word for word in topic.words}
    [subject] = [index for index in range(4) if words <= set(get_subject_words(index))]
    return subject


def read_document_counts(state_directory):
    """Return the published counts: read, learned, duplicate, empty and rejected."""
    return list(read_latest_snapshot(state_directory)["documents"].values())


def get_word_counts(model):
    return dict(zip(model.snapshot.words, model.snapshot.word_counts.tolist(), strict=True))
