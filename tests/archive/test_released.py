import pytest

from nid_stream import Archive
from tests import feeds
from tests.commands import read_lines, run_command, write_lines
from tests.released.test_formats_1_and_2 import (
    SUBJECTS,
    release_directory,  # noqa: F401
)


@pytest.fixture
def state(release_directory):  # noqa: F811
    return release_directory / "state"


def test_an_old_states_journals_are_queryable_before_and_after_a_run(state):
    archive, events = Archive(state), read_lines(state / "events.jsonl")
    history, timeline = archive.history_rows(), archive.timeline_rows()
    assert archive.event_rows() == events != []
    assert len(history) == sum(
        len(point["topics"]) for point in read_lines(state / "history.jsonl")
    )
    assert sum(row["share"] for row in timeline) == pytest.approx(1, abs=1e-3)
    assert not (state / "archive.sqlite").exists()

    new_records = [{"text": text} for text in feeds.generate_texts(SUBJECTS, 40, seed=1)]
    feed = write_lines(state.with_name("news.jsonl"), new_records, "a")
    assert run_command("run", feed, "--state", state).status == 0
    assert archive.event_rows(about="topics") == read_lines(state / "events.jsonl")
    assert archive.history_rows()[: len(history)] == history
    assert [row["topic"] is None for row in archive.article_rows()] == [False] * 40
