import shutil
import stat

import pytest

from nid_stream import TopicModel
from nid_stream.config.model import LIVE_HALF_LIFE
from nid_stream.state.directory import StateDirectory
from nid_stream.state.reader import StateReader
from tests.commands import (
    DaemonProcess,
    generate_articles,
    get_subject_words,
    read_latest_snapshot,
    read_lines,
    read_outcome_counts,
    run_command,
    write_lines,
)


def run_successfully(feed, state_directory, *options):
    result = run_command("run", feed, "--state", state_directory, *options)
    assert result.status == 0, result.log
    return result


def load_model(state_directory):
    return TopicModel.load(state_directory)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def list_checkpoints(state_directory):
    return sorted((state_directory / "checkpoints").glob("*.npz"))


def test_a_second_run_learns_only_what_is_new(feed, state_directory):
    run_successfully(feed, state_directory, "--topics", 4)
    write_lines(feed, generate_articles(100, 600), "a")
    assert "read 100 records: 100 learned" in run_successfully(feed, state_directory).log
    counts = read_outcome_counts(state_directory)
    assert counts["read"] == counts["learned"] == 700
    assert len(read_latest_snapshot(state_directory)["topics"]) == 4


def test_a_run_with_nothing_new_changes_nothing(feed, state_directory):
    run_successfully(
        feed, state_directory, "--topics", 4, "--shares", state_directory.with_name("shares.jsonl")
    )
    files_before = read_files(state_directory.parent)
    assert "nothing new" in run_successfully(feed, state_directory).log
    run_successfully(feed, state_directory, "--topics", 4)
    assert read_files(state_directory.parent) == files_before


def test_positions_persist_across_a_run_without_their_source(feed, state_directory, tmp_path):
    run_successfully(feed, state_directory)
    run_successfully(
        write_lines(tmp_path / "other.jsonl", generate_articles(10, 600)), state_directory
    )
    run_successfully(feed, state_directory)
    assert read_outcome_counts(state_directory)["read"] == 610


def test_insufficient_input_is_saved_and_the_missing_count_is_logged(tmp_path, state_directory):
    feed = write_lines(tmp_path / "news.jsonl", generate_articles(3))
    assert "more documents are needed" in run_successfully(feed, state_directory).log
    snapshot = read_latest_snapshot(state_directory)
    assert (snapshot["topics"], snapshot["documents"]["learned"]) == ([], 3)
    run_successfully(write_lines(feed, generate_articles(500, 3), "a"), state_directory)
    assert read_latest_snapshot(state_directory)["topics"]


def test_topics_half_life_and_stop_words_can_change(feed, state_directory):
    run_successfully(feed, state_directory, "--topics", 4)
    word = read_latest_snapshot(state_directory)["topics"][0]["words"][0]["word"]
    run_successfully(
        feed, state_directory, "--topics", 3, "--half-life", "7d", "--stop-words", word
    )
    topics = read_latest_snapshot(state_directory)["topics"]
    assert len(topics) == 3
    assert word not in [entry["word"] for topic in topics for entry in topic["words"]]
    run_successfully(feed, state_directory)
    model = load_model(state_directory)
    assert (model.n_topics, model.half_life, tuple(model.stop_words)) == (3, "7d", (word,))


@pytest.mark.parametrize("change", [["--seed", "1"], ["--no-damping"]])
def test_an_immutable_setting_cannot_change(feed, state_directory, change):
    run_successfully(feed, state_directory)
    files_before = read_files(state_directory)
    result = run_command("run", feed, "--state", state_directory, *change)
    assert (result.status, result.log.count("\n")) == (1, 1)
    assert change[0].split("-")[-1] in result.log
    assert read_files(state_directory) == files_before


def test_field_options_persist_but_an_encoding_applies_only_to_the_same_sources(
    tmp_path, state_directory
):
    latin1_file, utf8_file = tmp_path / "first.csv", tmp_path / "second.csv"
    latin1_file.write_bytes("text,story\nx,café olé\n".encode("latin-1"))
    utf8_file.write_bytes("text,story\nx,señor müller\n".encode())
    run_successfully(latin1_file, state_directory, "--text-field", "story", "--encoding", "latin-1")
    run_successfully(latin1_file, state_directory)
    run_successfully(utf8_file, state_directory)
    assert set(load_model(state_directory).snapshot.words) >= {"café", "müller"}


def test_a_changed_field_option_warns_that_earlier_records_are_not_reread(
    tmp_path, state_directory
):
    feed = write_lines(tmp_path / "a.jsonl", [{"title": "Rates", "words": "They rose"}])
    log = run_successfully(feed, state_directory, "--title-field", "title").log
    assert "not read again" not in log
    log = run_successfully(feed, state_directory, "--text-field", "words").log
    assert "were read without --text-field, and are not read again" in log
    assert "new --state directory" in log
    log = run_successfully(feed, state_directory, "--text-field", "words").log
    assert "not read again" not in log


def test_an_empty_value_unsets_a_saved_option(feed, state_directory):
    option_values = {
        "format": "jsonl",
        "encoding": "ascii",
        "date-order": "day-first",
        "group": "ours",
        "text-field": "text",
        "shares": state_directory.with_name("shares.jsonl"),
    }
    run_successfully(
        feed, state_directory, *(f"--{name}={value}" for name, value in option_values.items())
    )
    assert run_successfully(feed, state_directory).log.count("keeping") == len(option_values)
    run_successfully(feed, state_directory, *(f"--{name}=" for name in [*option_values, "publish"]))
    assert "keeping" not in run_successfully(feed, state_directory).log


@pytest.mark.parametrize(("options", "expected"), [([], LIVE_HALF_LIFE), (["off"], None)])
def test_a_live_run_sets_a_half_life_unless_it_was_disabled(
    feed, state_directory, options, expected
):
    run_successfully(feed, state_directory, *(f"--half-life={option}" for option in options))
    assert load_model(state_directory).half_life is None
    with DaemonProcess(state_directory, feed, "--follow") as daemon:
        daemon.wait_until(lambda: "half-life" in daemon.log)
        assert (f"{LIVE_HALF_LIFE:,} documents" in daemon.log) == bool(expected)
        assert daemon.stop() == 0
    assert load_model(state_directory).half_life == expected


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:900] + b"x" + b[901:]])
def test_a_damaged_checkpoint_falls_back_to_the_previous_one(feed, state_directory, damage):
    run_successfully(feed, state_directory, "--topics", 2)
    run_successfully(
        write_lines(feed, generate_articles(900, 600), "a"), state_directory, "--topics", 4
    )
    lost_snapshot = read_latest_snapshot(state_directory)
    newest_checkpoint = list_checkpoints(state_directory)[-1]
    newest_checkpoint.write_bytes(damage(newest_checkpoint.read_bytes()))
    log = run_successfully(feed, state_directory, "--topics", 4).log
    assert "going back to the checkpoint before" in log
    assert read_latest_snapshot(state_directory)["documents"] == lost_snapshot["documents"]
    assert read_latest_snapshot(state_directory)["version"] > lost_snapshot["version"]
    events = read_lines(state_directory / "events.jsonl")
    issued_topic_ids = [event["topic"] for event in events if event["kind"] in ("born", "split")]
    assert len(issued_topic_ids) == len(set(issued_topic_ids)) > 4


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_a_state_without_a_valid_checkpoint_is_never_reinitialized(feed, state_directory, damage):
    run_successfully(feed, state_directory)
    for path in list_checkpoints(state_directory):
        damage(path)
    files_before = read_files(state_directory)
    result = run_command("run", feed, "--state", state_directory)
    assert result.status == 1
    assert "backup" in result.log
    assert read_files(state_directory) == files_before


def test_lost_publications_are_restored_under_a_new_version(feed, state_directory):
    run_successfully(feed, state_directory)
    previous_snapshot = read_latest_snapshot(state_directory)
    (state_directory / "latest.json").write_text("{")
    shutil.rmtree(state_directory / "snapshots")
    run_successfully(feed, state_directory)
    assert read_latest_snapshot(state_directory)["topics"] == previous_snapshot["topics"]
    assert read_latest_snapshot(state_directory)["version"] > previous_snapshot["version"]


def test_a_second_writer_is_rejected(feed, state_directory):
    with StateDirectory(state_directory):
        result = run_command("run", feed, "--state", state_directory)
    assert result.status == 1
    assert "in use" in result.log


def test_a_foreign_directory_with_reserved_names_is_not_modified(feed, state_directory):
    state_directory.mkdir()
    (state_directory / "events.jsonl").write_text("mine")
    assert run_command("run", feed, "--state", state_directory).status == 1
    assert read_files(state_directory) == {state_directory / "events.jsonl": b"mine"}


def test_the_state_is_private(feed, state_directory):
    state_directory.mkdir(mode=0o755)
    run_successfully(write_lines(feed, ["{broken"], "a"), state_directory)
    paths = [state_directory, *state_directory.rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_the_state_and_the_shares_are_not_read_as_sources(feed, state_directory):
    for _ in range(2):
        run_successfully(feed.parent, state_directory, "--shares", feed.with_name("shares.jsonl"))
    assert read_outcome_counts(state_directory)["read"] == 600


def test_snapshots_are_pruned_but_history_and_events_are_retained(feed, state_directory):
    run_successfully(feed, state_directory, "--topics", 4, "--keep-snapshots", 2)
    for start in range(600, 2400, 600):
        run_successfully(write_lines(feed, generate_articles(600, start), "a"), state_directory)
    latest_version = read_latest_snapshot(state_directory)["version"]
    assert StateReader(state_directory).list_versions() == [latest_version - 1, latest_version]
    assert len(list((state_directory / "snapshots").iterdir())) == 4
    assert len(list_checkpoints(state_directory)) == 2
    history = read_lines(state_directory / "history.jsonl")
    events = read_lines(state_directory / "events.jsonl")
    assert history[0]["version"] == events[0]["version"] == 1
    assert history[-1]["documents"] > 1800


def test_events_of_unpublished_snapshots_are_not_lost(tmp_path, state_directory):
    feed = write_lines(tmp_path / "news.jsonl", generate_articles(3000))
    run_successfully(feed, state_directory, "--topics", 4, "--refresh-interval", "1h")
    snapshot = read_latest_snapshot(state_directory)
    assert snapshot["version"] == len(list_checkpoints(state_directory)) == 1
    announced_topic_ids = {
        event["topic"] for event in snapshot["events"] if event["kind"] in ("born", "split")
    }
    assert read_lines(state_directory / "events.jsonl")[0]["documents"] < 1000
    assert announced_topic_ids >= {t["id"] for t in snapshot["topics"]}
    top_words = {topic["words"][0]["word"] for topic in snapshot["topics"]}
    assert all(top_words & set(get_subject_words(subject)) for subject in range(4))


def test_a_state_directory_containing_the_sources_is_rejected_and_not_modified(feed):
    files_before = read_files(feed.parent)
    for source in (feed, feed.parent):
        assert "in its state " in run_command("run", source, "--state", feed.parent).log
    assert read_files(feed.parent) == files_before


def test_a_run_with_nothing_new_replaces_lost_snapshots(feed, state_directory):
    run_successfully(feed, state_directory)
    previous_snapshot = read_latest_snapshot(state_directory)
    shutil.rmtree(state_directory / "snapshots")
    run_successfully(feed, state_directory)
    assert read_latest_snapshot(state_directory)["topics"] == previous_snapshot["topics"]
    assert read_latest_snapshot(state_directory)["version"] == previous_snapshot["version"] + 1
    assert run_command("infer", state_directory, feed).status == 0
