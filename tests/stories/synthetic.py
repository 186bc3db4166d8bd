"""A synthetic feed of unrelated articles, into which tests insert news events."""

import numpy as np

from nid_stream.config.model import ModelSettings
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.records.inputs import validate_batch
from nid_stream.records.record import Record, RecordBatch

DAY, START = 86400.0, 1_500_000_000.0


def generate_words(rng, count, letters="bcdfgklmnprstvz", vowels="aeiou"):
    return ["".join(rng.choice(list(x)) for x in [letters, vowels] * 3) for _ in range(count)]


COMMON_WORDS = np.array(generate_words(np.random.default_rng(0), 4000))


def generate_background(days, articles_per_day=20, first_day=0, seed=0):
    rng = np.random.default_rng([seed, first_day])
    rows = COMMON_WORDS[rng.integers(len(COMMON_WORDS), size=(days * articles_per_day, 36))]
    return [
        Record(
            " ".join(row[6:]),
            " ".join(row[:6]),
            START + DAY * (first_day + n / articles_per_day),
            f"b{first_day}-{n}",
        )
        for n, row in enumerate(rows)
    ]


def generate_event(name, day, count, hours=1.0, seed=0, vocabulary=None):
    """Return articles that share a name and a dozen other words, each from its own outlet."""
    event_words = vocabulary or generate_words(
        np.random.default_rng(list(name.encode())), 12, "hjqwx"
    )
    rng, articles = np.random.default_rng([seed, int(day)]), []
    for n in range(count):
        title = [name.title(), *rng.choice(event_words, 4, replace=False)]
        text = rng.permutation(
            [name.title()] * 3 + event_words + list(rng.choice(COMMON_WORDS, 15))
        )
        time, record_id = START + DAY * day + 3600 * hours * n, f"{name}{day}-{n}"
        link = f"https://example.org/{record_id}"
        articles.append(
            Record(" ".join(text), " ".join(title), time, record_id, link, f"Paper {n}")
        )
    return articles


def merge_by_time(*feeds):
    return sorted((record for feed in feeds for record in feed), key=lambda record: record.time)


class Replay:
    """Learns records, and collects all that the model returns about their stories."""

    def __init__(self, records=(), **settings):
        self.model = ModelPipeline(ModelSettings.from_raw_values(n_topics=3, **settings))
        self.record_ids = []
        self.story_ids = []
        self.successors = {}
        self.stories = {}
        self.events = []
        self.learn_records(records)

    def learn_records(self, records, refresh=True):
        self.record_ids += [record.id for record in records]
        for update in self.model.learn_batch(validate_batch(RecordBatch.from_records(records))):
            self.apply_update(update)
        if refresh:
            self.apply_update(self.model.refresh())

    def apply_update(self, update):
        for assignments in update.assignments:
            self.story_ids += assignments.story_ids.tolist()
            self.successors.update(assignments.merges)
            self.stories.update((story.id, story) for story in assignments.stories)
        self.stories.update((story.id, story) for story in update.stories)
        if update.snapshot:
            self.events += update.snapshot.story_events

    def get_story_ids(self, records):
        story_ids = dict(zip(self.record_ids, self.story_ids, strict=True))
        return {self.resolve_story_id(story_ids[record.id]) for record in records}

    def resolve_story_id(self, story_id):
        while story_id in self.successors:
            story_id = self.successors[story_id]
        return story_id

    def get_events(self, kind="breaking"):
        return [event for event in self.events if event.kind == kind]
