"""Build a state directory with millions of articles, without learning them all.

A model learns a real corpus. Each synthetic story then takes the title, time and topic shares of
one real article, and each of its articles a different excerpt of that article's text. They are
stored through `ArchiveWriter`, as learned articles are.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from nid_stream.archive.writing.deduplication import compute_digests
from nid_stream.archive.writing.writer import ArchiveWriter
from nid_stream.compute.sparse import Documents
from nid_stream.config.model import ModelSettings
from nid_stream.config.run import OutputSettings, SavedOptions
from nid_stream.daemon.ingestor import Ingestor
from nid_stream.model.pipeline import ModelPipeline
from nid_stream.records.record import DUPLICATE, LEARNED, Record, RecordBatch
from nid_stream.snapshot.story import Story, StoryEvent
from nid_stream.snapshot.summary import Headline, format_timestamp
from nid_stream.snapshot.updates import Assignments, ModelUpdate, TopicFit
from nid_stream.state.contents import State
from nid_stream.state.directory import StateDirectory

OUTLETS = [
    f"{region} {paper}"
    for paper in ("Courier", "Gazette", "Herald", "Journal", "Observer", "Post", "Times", "Wire")
    for terrain in ("Coast", "Hill", "Lake", "River", "Valley")
    for region in (f"{side} {terrain}" for side in ("North", "South", "East", "West", "Upper"))
]
FIRST_STORY_ID = 10**8
"""Lowest synthetic story id. It is above every id that the model issues."""

_BATCH_SIZE, _BATCHES_PER_PUBLICATION = 10_000, 10
_MAX_STORY_SIZE, _MIN_ANNOUNCED_STORY_SIZE = 3000, 8


def get_or_build_archive(
    corpora_directory: Path, temporary_directory: Path, article_count: int
) -> Path:
    """Return the state directory, and build it first if it does not exist.

    Its path is the environment variable `ARCHIVE_FOLDER`, or else inside `temporary_directory`.
    """
    state_directory = Path(os.environ.get("ARCHIVE_FOLDER") or temporary_directory / "drawn")
    if not state_directory.exists():
        build_archive(
            state_directory,
            datasets.read_corpus(corpora_directory, "AllSides")[0][-article_count // 50 :],
            article_count,
        )
    return state_directory


def build_archive(path: Path, real_records: Sequence[Record], article_count: int) -> None:
    """Create a state directory of `article_count` articles. Only `real_records` are learned."""
    generator, state = np.random.default_rng(0), State(ModelPipeline(ModelSettings(n_topics=50)))
    state.options = SavedOptions(output=OutputSettings(keep_snapshots=1))
    model = state.model
    real_records = [record for record in real_records if record.time and record.title]
    with StateDirectory(path) as state_directory:
        state_directory.resume_archive(state)
        ingestor = Ingestor(state, state_directory.archive)
        for start in range(0, len(real_records), 1000):
            ingestor.ingest(RecordBatch.from_records(real_records[start : start + 1000]))
        ingestor.refresh()
        shares = model.snapshot.transform_records(real_records).astype(np.float32)
        batches = np.array_split(np.arange(len(real_records)), max(article_count // _BATCH_SIZE, 1))
        for batch_number, source_rows in enumerate(batches, 1):
            count = (article_count - model.next_serial) // (len(batches) - batch_number + 1)
            sizes = np.cumsum(generator.zipf(2.3, count).clip(max=_MAX_STORY_SIZE))
            sizes = np.diff([0, *sizes[sizes < count], count])
            selected_rows = generator.choice(source_rows, len(sizes))
            _add_stories(
                state_directory.archive,
                state,
                [real_records[row] for row in selected_rows],
                shares[selected_rows],
                sizes,
            )
            if batch_number % _BATCHES_PER_PUBLICATION == 0 or batch_number >= len(batches):
                state_directory.save_checkpoint(state)
                state_directory.publish_snapshot(state)
        # Publish once more, so that the latest snapshot has no backlog of events.
        state.is_unpublished = True
        state_directory.save_checkpoint(state)
        state_directory.publish_snapshot(state)


def _generate_story_articles(
    sources: Sequence[Record], sizes: np.ndarray, generator: np.random.Generator, first_serial: int
) -> Iterator[list[Record]]:
    count = int(sizes.sum())
    outlet_indices = (len(OUTLETS) ** generator.random(count) - 1).astype(int).tolist()
    draws = zip(
        itertools.count(first_serial), outlet_indices, *generator.random((2, count)).tolist()
    )
    for source, size in zip(sources, sizes.tolist(), strict=True):
        title, story = str(source.title), []
        slug = "-".join(title.lower().split())[:60]
        for serial, outlet_index, offset_fraction, delay in itertools.islice(draws, size):
            start = source.text.find(" ", int(offset_fraction * max(len(source.text) - 700, 0))) + 1
            time = source.time + 86_400 * size**0.4 * delay**2
            link = f"https://outlet{outlet_index}.example/news/{serial}/{slug}"
            text = source.text[start : start + 700]
            story.append(Record(text, title, time, f"drawn-{serial}", link, OUTLETS[outlet_index]))
        yield sorted(story, key=lambda record: record.time)


def _add_stories(
    writer: ArchiveWriter,
    state: State,
    sources: Sequence[Record],
    shares: np.ndarray,
    sizes: np.ndarray,
) -> None:
    snapshot, first_serial = state.model.snapshot, state.model.next_serial
    generator = np.random.default_rng(first_serial)
    stories = list(_generate_story_articles(sources, sizes, generator, first_serial))
    records = list(itertools.chain.from_iterable(stories))
    serials = first_serial + np.arange(len(records))
    story_ids = FIRST_STORY_ID + first_serial + np.arange(len(sizes))
    batch = RecordBatch.from_records(records)
    digests = compute_digests(batch)
    writer.classify_digests(digests, deduplicate=True)
    writer.add_digests(digests)
    writer.add_articles(serials.tolist(), batch)
    outcomes = np.where(generator.random(len(records)) < 0.1, DUPLICATE, LEARNED)
    get_shares = np.repeat(shares, sizes, axis=0).__getitem__
    fit = TopicFit(snapshot, serials, get_shares, Documents.create_empty(), state.model.is_settled)
    writer.apply_update(
        ModelUpdate([Assignments(serials, outcomes, np.repeat(story_ids, sizes))], fit)
    )
    state.model.count_skipped(len(records))  # Advance the model's `next_serial`.
    topics = np.array(snapshot.topic_ids)[shares.argmax(axis=1)].tolist()
    story_summaries = [
        _build_story(story_id, story, topic)
        for story_id, story, topic in zip(story_ids.tolist(), stories, topics, strict=True)
        if len(story) > 1
    ]
    writer.apply_update(ModelUpdate(stories=story_summaries))
    for story in story_summaries:
        if story.announced:
            state.story_events += [_build_event("breaking", story, story.first)]
            state.story_events += [_build_event("ended", story, story.last)]


def _build_story(story_id: int, records: list[Record], topic: int) -> Story:
    first, last = records[0], records[-1]
    label = ", ".join(sorted(first.title.lower().split(), key=len)[-3:])
    counts = len(records), len({record.outlet for record in records})
    times = format_timestamp(first.time), format_timestamp(last.time)
    latest_headlines = tuple(
        Headline(record.title, record.id, record.link, format_timestamp(record.time))
        for record in records[-5:]
    )
    is_announced = len(records) >= _MIN_ANNOUNCED_STORY_SIZE
    return Story(
        story_id,
        first.title,
        first.link,
        label,
        *counts,
        *times,
        topic,
        is_announced,
        latest_headlines,
    )


def _build_event(kind: str, story: Story, time: str | None) -> StoryEvent:
    story_fields = (
        story.headline,
        story.link,
        story.label,
        story.articles,
        story.outlets,
        story.topic,
    )
    return StoryEvent(kind, story.id, None, *story_fields, time, 0, story.headlines)
