"""Live, killed and replayed runs find and announce the same stories."""

import sys

import pytest

from nid_stream import Archive
from tests.archive.helpers import check_integrity, run_json_query
from tests.commands import DaemonProcess, read_latest_snapshot, read_lines, run_command, write_lines
from tests.daemon.test_kills import KILL_LOOP_SCRIPT, OPTIONS
from tests.stories.synthetic import generate_background, generate_event, merge_by_time

EVENT_START_DAYS = {"quake": 30.1, "strike": 62.3, "flood": 95.6, "verdict": 120.2}
FEED_RECORDS = [
    record._asdict()
    for record in merge_by_time(
        generate_background(130),
        *(generate_event(name, day, 9) for name, day in EVENT_START_DAYS.items()),
    )
]


def summarize_story_events(events):
    return [
        (event["kind"], event["story"], event["time"], event["headline"], event["articles"])
        for event in events
        if "story" in event
    ]


def read_stories(state_directory):
    archive = Archive(state_directory)
    return (
        [(row["id"], row["story"]) for row in archive.article_rows()],
        [row | {"topic": None} for row in archive.story_rows()],
        summarize_story_events(archive.event_rows()),
    )


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    """Return the state directory of an uninterrupted run on the whole feed."""
    directory = tmp_path_factory.mktemp("stories")
    feed = write_lines(directory / "news.jsonl", FEED_RECORDS)
    assert run_command("run", feed, "--state", directory / "state", "--topics", 4).status == 0
    breaking_events = run_json_query("events", directory / "state", "--kind", "breaking")
    assert [row["headline"].split()[0].lower() for row in breaking_events] == list(EVENT_START_DAYS)
    return directory / "state"


def test_kills_at_random_moments_change_no_story_and_lose_no_event(
    reference_directory, state_directory
):
    events_path = state_directory.with_name("sent.jsonl")
    arguments = reference_directory.with_name("news.jsonl"), *OPTIONS, "--events", events_path
    kill_loop_command = [sys.executable, "-c", KILL_LOOP_SCRIPT.replace('"--shares"', '"--events"')]
    with DaemonProcess(state_directory, *arguments, command=kill_loop_command) as daemon:
        assert daemon.process.wait(300) == 0
        assert int(daemon.log.split("killed ")[-1].split()[0]) >= 5
    assert read_stories(state_directory) == read_stories(reference_directory)
    unique_events = {event["key"]: event for event in read_lines(events_path)}.values()
    assert sorted(summarize_story_events(unique_events)) == sorted(
        summarize_story_events(run_json_query("events", reference_directory))
    )
    check_integrity(state_directory)


def test_a_live_run_announces_by_the_same_articles_as_a_replay(
    reference_directory, state_directory
):
    feed, written_count = write_lines(state_directory.with_name("live.jsonl"), []), 0
    options = "--follow", "--topics", 4, "--refresh-interval", 0.05
    breaking_events = run_json_query("events", reference_directory, "--kind", "breaking")
    for event_group in (breaking_events[:2], breaking_events[2:]):
        # Leaving the block kills the process with SIGKILL.
        with DaemonProcess(state_directory, feed, *options) as daemon:
            for breaking_event in event_group:
                write_lines(feed, FEED_RECORDS[written_count : breaking_event["documents"]], "a")
                written_count = breaking_event["documents"]
                daemon.wait_until_read(written_count)
                events = run_json_query("events", state_directory, "--kind", "breaking")
                expected = summarize_story_events([breaking_event])
                assert summarize_story_events(events)[-1:] == expected
                stories = read_latest_snapshot(state_directory)["stories"]
                assert breaking_event["story"] in [story["id"] for story in stories]
    write_lines(feed, FEED_RECORDS[written_count:], "a")
    assert run_command("run", feed, "--state", state_directory).status == 0
    assert read_stories(state_directory) == read_stories(reference_directory)


def test_events_without_times_are_listed_in_the_order_in_which_they_happened(state_directory):
    feed = write_lines(
        state_directory.with_name("news.jsonl"), [row | {"time": None} for row in FEED_RECORDS]
    )
    assert run_command("run", feed, "--state", state_directory, "--topics", 4).status == 0
    # Surging events are backdated.
    events = [row for row in run_json_query("events", state_directory) if row["kind"] != "surging"]
    assert {"born", "breaking"} <= {event["kind"] for event in events}
    assert [row["documents"] for row in events] == sorted(row["documents"] for row in events)


def test_a_published_story_keeps_its_id_when_a_kill_changes_the_order_of_reading(state_directory):
    def append_records(name, records):
        return write_lines(state_directory.with_name(name), [row._asdict() for row in records], "a")

    feeds = (
        append_records("a.jsonl", generate_background(20)),
        append_records("b.jsonl", generate_background(1, first_day=20)),
    )
    with DaemonProcess(
        state_directory, *feeds, "--follow", "--topics", 3, "--refresh-interval", 0.05
    ) as daemon:
        daemon.wait_until_read(420)
        append_records("b.jsonl", generate_event("quake", 21.1, 2))
        daemon.wait_until_read(422)
        [quake] = read_latest_snapshot(state_directory)["stories"]
    append_records("a.jsonl", generate_event("strike", 21.2, 2))
    assert run_command("run", *feeds, "--state", state_directory).status == 0
    assert Archive(state_directory).story_row(quake["id"])["headline"] == quake["headline"]


def test_no_story_id_is_used_again_after_a_damaged_checkpoint(tmp_path, state_directory):
    def run_and_get_story_ids(records):
        run_command(
            "run", write_lines(tmp_path / "news.jsonl", records), "--state", state_directory
        )
        return {row["story"] for row in Archive(state_directory).article_rows()}

    third_length = len(FEED_RECORDS) // 3
    retained_ids = run_and_get_story_ids(FEED_RECORDS[:third_length])
    lost_ids = run_and_get_story_ids(FEED_RECORDS[: 2 * third_length]) - retained_ids
    max((state_directory / "checkpoints").iterdir()).write_bytes(b"cut")
    records = FEED_RECORDS[:third_length] + FEED_RECORDS[2 * third_length :]
    new_ids = run_and_get_story_ids(records) - retained_ids
    assert min(new_ids) > max(lost_ids)
