"""Queries at day boundaries, and on nearly empty archives."""

import pytest

from nid_stream import Archive, NidStreamError
from tests.archive.helpers import generate_dated_articles, resume_state, run_json_query
from tests.commands import generate_articles, run_command, write_lines


def run_on_records(directory, records, *options):
    feed, state = write_lines(directory / "news.jsonl", records), directory / "state"
    assert run_command("run", feed, "--state", state, *options).status == 0
    return state


def test_the_last_instant_of_a_day_belongs_to_that_day(tmp_path):
    copies = [generate_articles(1)[0] | {"id": n, "time": "2024-03-15T23:59:59.999Z"} for n in "ab"]
    state = run_on_records(tmp_path, copies)
    day = "--since", "2024-03-15", "--until", "2024-03-15"
    last_second = "2024-03-15T23:59:59Z"
    assert [row["time"] for row in run_json_query("articles", state, *day)] == [last_second] * 2
    assert [row["last"] for row in run_json_query("stories", state, *day)] == [last_second]


def test_no_date_format_is_parsed_as_only_its_first_second(learned_state):
    archive = Archive(learned_state)
    assert len(archive.article_rows(since="20240105", until="20240105")) == 10
    with pytest.raises(NidStreamError, match="is not a date"):
        archive.article_rows(until="2024-W02")


def test_periods_accepts_a_single_string(learned_state):
    archive = Archive(learned_state)
    assert archive.coverage_rows(periods="2024-02") == archive.coverage_rows(periods=["2024-02"])


def test_before_the_first_topics_outlets_are_known_and_nothing_can_be_compared(tmp_path):
    state = run_on_records(tmp_path, generate_dated_articles(3))
    assert run_command("articles", state, "--outlet", "harbour post").log == ""
    assert "no outlet is called" in run_command("articles", state, "--outlet", "harbour").log
    assert "no article of this period has a topic" in run_command("compare", state).log


def test_querying_an_archive_without_articles_logs_the_cause(tmp_path):
    state = run_on_records(tmp_path, generate_dated_articles(3), "--keep-articles", "off")
    assert "--keep-articles off" in run_command("articles", state).log


def test_topics_events_are_exported_in_the_order_of_their_publication(tmp_path):
    state = run_on_records(tmp_path, generate_dated_articles(100), "--topics", 4)
    backdated_event = run_json_query("events", state)[0] | {
        "kind": "surging",
        "time": "2023-01-01T00:00:00Z",
    }
    with resume_state(state) as (state_directory, loaded_state):
        state_directory.archive.add_events([backdated_event])
        state_directory.save_checkpoint(loaded_state)
    assert run_json_query("events", state)[0] == backdated_event
    assert run_command("export", state, "-o", tmp_path, "--table", "events").status == 0
    assert (tmp_path / "events.csv").read_text().splitlines()[-1].startswith("surging")
