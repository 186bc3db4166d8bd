"""Backups, restores, and archives that do not match their checkpoint."""

import contextlib
import errno
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest

from nid_stream import Archive
from nid_stream.archive import schema
from nid_stream.archive.schema import ARCHIVE_FILENAME
from nid_stream.state import backup
from nid_stream.state.identity import Identity
from tests.archive.helpers import check_integrity, generate_dated_articles
from tests.commands import (
    COMMAND,
    DaemonProcess,
    read_latest_snapshot,
    run_command,
    write_lines,
)


def learn_articles(state, start, count=20, *options):
    """Append articles to the source beside `state`, run on it, and return the new version."""
    source = write_lines(state.parent / "news.jsonl", generate_dated_articles(count, start), "a")
    result = run_command("run", source, "--state", state, *options)
    assert result.status == 0, result.log
    return read_latest_snapshot(state)["version"]


def write_backup(state, name="backup"):
    result = run_command("backup", state, state.parent / name)
    assert result.status == 0, result.log
    return state.parent / name


def read_article_ids(state):
    return sorted(int(row["id"][1:]) for row in Archive(state).article_rows(hidden=True))


@pytest.fixture
def state(tmp_path):
    learn_articles(tmp_path / "state", 0, 200)
    return tmp_path / "state"


def test_a_backup_is_private_and_has_the_outbox_watches_and_names(state):
    topic_id = read_latest_snapshot(state)["topics"][0]["id"]
    assert run_command("name", state, topic_id, "Ferries").status == 0
    assert run_command("watch", state, "ferries", "ferry").status == 0
    (state / "outbox/events").mkdir(parents=True, exist_ok=True)
    (state / "outbox/events/00000001.json").write_text("[]")
    for name in ("counters.json", "notes.json"):
        (state / name).write_text("{}")
    (state.parent / "backup").mkdir(0o755)
    copy = write_backup(state)
    assert (copy / "counters.json").exists()
    assert not (copy / "notes.json").exists()
    for name in ("names.json", "watches.json", "latest.json", "outbox/events/00000001.json"):
        assert (copy / name).read_bytes() == (state / name).read_bytes()
    assert {path.stat().st_mode & 0o777 for path in (copy, *copy.rglob("*"))} == {0o600, 0o700}
    assert read_article_ids(copy) == list(range(200))


def test_a_refused_or_failed_backup_leaves_no_files(state, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(backup, "_copy_archive", raise_disk_full)
    initial_paths = set(tmp_path.rglob("*"))
    for source, destination, message in (
        (state, state / "backup", "is inside"),
        (state, tmp_path, "not an empty directory"),
        (state, tmp_path / "news.jsonl", "not an empty directory"),
        (tmp_path, tmp_path / "backup", "not a state directory"),
        (state, tmp_path / "backup", "No space left"),
    ):
        result = run_command("backup", source, destination)
        assert result.status == 1
        assert message in result.log
    new_names = {path.name for path in set(tmp_path.rglob("*")) - initial_paths}
    assert new_names <= {f"{ARCHIVE_FILENAME}-wal", f"{ARCHIVE_FILENAME}-shm"}


@pytest.mark.parametrize(
    ("step_name", "expected_count"), [("open_for_reading", 260), ("_copy_files", 200)]
)
def test_a_backup_is_consistent_if_a_run_replaces_every_checkpoint(
    state, monkeypatch, step_name, expected_count
):
    original_step, starts = getattr(backup, step_name), [240, 220, 200]

    def learn_before_step(*arguments):
        while starts:
            learn_articles(state, starts.pop())
        return original_step(*arguments)

    monkeypatch.setattr(backup, step_name, learn_before_step)
    copy = write_backup(state)
    assert read_article_ids(copy) == list(range(expected_count))
    assert read_latest_snapshot(copy)["documents"]["read"] == expected_count
    learn_articles(copy, 260)
    assert read_article_ids(copy) == list(range(280))
    check_integrity(copy)


def test_a_backup_of_a_live_run_resumes_with_each_article_once(state, tmp_path):
    source, options = tmp_path / "news.jsonl", ["--follow", "--refresh-interval", "0.1s"]
    with DaemonProcess(state, source, *options) as daemon:
        write_lines(source, generate_dated_articles(100, 200), "a")
        daemon.wait_until_read(300)
        write_lines(source, generate_dated_articles(100, 300), "a")
        copy = write_backup(state)
        daemon.wait_until_read(400)
    learn_articles(copy, 400)
    assert read_article_ids(copy) == list(range(420))


def test_no_restore_reissues_a_version_or_a_story_id(state, tmp_path):
    first_version = read_latest_snapshot(state)["version"]
    copy, plain_copy = write_backup(state), shutil.copytree(state, tmp_path / "plain")
    version = learn_articles(state, 200)
    assert version == first_version + 1
    for index, source in enumerate((copy, copy, plain_copy)):
        max_story_id = max(row["story"] for row in Archive(state).article_rows())
        restored_state = shutil.copytree(source, tmp_path / f"restored{index}")
        previous_version, version = version, learn_articles(restored_state, 220 + 20 * index)
        assert version > previous_version
        rows = Archive(restored_state).article_rows()
        assert max(row["story"] for row in rows) > max_story_id
        state = restored_state
    assert learn_articles(state, 280) == version + 1


def test_a_restore_that_skips_unchanged_files_is_detected(tmp_path):
    state, identity = tmp_path / "state", Identity()
    state.mkdir()
    identity.write_original(state)
    copy = shutil.copytree(state, tmp_path / "copy")
    identity.write_original(state)
    assert not Identity.read_file(state).is_copy(state)
    for path in copy.iterdir():
        target = state / path.name
        if not target.exists() or target.read_bytes() != path.read_bytes():
            shutil.copy2(path, target)
    assert Identity.read_file(state).is_copy(state)


def test_skipped_versions_are_translated_and_not_counted():
    identity = Identity(skipped_versions=[(5, 100), (100, 200), (203, 300)])
    assert [identity.translate_version(version) for version in (4, 5, 6, 203)] == [4, 200, 201, 300]
    assert [identity.count_versions(3, version) for version in (4, 200, 300)] == [1, 2, 5]


def test_no_version_is_reissued_after_many_copies_without_a_publication():
    identity, previous_version = Identity(version=4), 5
    for _ in range(150):
        identity.skip_to_clock()
        version = identity.translate_version(5)
        assert version > previous_version
        previous_version = version
    assert identity.count_versions(4, version) == 1
    identity.version = version
    identity.skip_to_clock()
    assert len(identity.skipped_versions) == 100


def test_a_state_without_a_marker_keeps_its_version_sequence(state):
    content = json.loads((state / "identity.json").read_text())
    del content["marker"], content["skipped_versions"]
    (state / "identity.json").write_text(json.dumps(content))
    copy = write_backup(state)
    assert learn_articles(state, 200) == content["version"] + 1
    assert learn_articles(copy, 220) > content["version"] + 1


def test_a_mismatched_archive_is_refused_until_it_is_deleted(state, tmp_path):
    older, fork, other = write_backup(state, "older"), write_backup(state, "fork"), tmp_path / "b"
    for directory in (state, fork, other):
        learn_articles(directory, 200, 20 * (directory == state))
    newer = write_backup(state, "newer")
    for start in (220, 240, 260):
        learn_articles(newer, start)
    unpublished = write_backup(state, "unpublished")
    with contextlib.closing(sqlite3.connect(unpublished / ARCHIVE_FILENAME)) as database, database:
        database.execute("UPDATE facts SET value = value - 1 WHERE name = 'version'")
    run_arguments = ["run", tmp_path / "news.jsonl", "--state", state]
    for source, message in (
        (older, "is older than the checkpoint"),
        (fork, "is from another copy"),
        (other, "has the articles of state"),
        (newer, "is newer than the checkpoint"),
        (unpublished, "lacks what was published"),
        (None, "is empty"),
    ):
        for path in state.glob(f"{ARCHIVE_FILENAME}*"):
            path.unlink()
        content = (source / ARCHIVE_FILENAME).read_bytes() if source else b""
        (state / ARCHIVE_FILENAME).write_bytes(content)
        for arguments in (run_arguments, run_arguments, ["backup", state, tmp_path / "refused"]):
            result = run_command(*arguments)
            assert result.status == 1
            assert message in result.log
            assert f"delete {ARCHIVE_FILENAME}" in result.log
    (state / ARCHIVE_FILENAME).unlink()
    assert "continuing without earlier articles" in run_command(*run_arguments).log
    learn_articles(state, 280)
    assert read_article_ids(state) == list(range(220, 300))


def test_an_interrupted_replacement_of_a_deleted_archive_is_not_refused(state, monkeypatch):
    def raise_disk_full(_):
        raise sqlite3.OperationalError("database or disk is full")

    with contextlib.closing(sqlite3.connect(state / ARCHIVE_FILENAME)) as database:
        with database:
            database.execute("UPDATE texts SET title = 'only in the log'")
        stale_log = (state / f"{ARCHIVE_FILENAME}-wal").read_bytes()
    (state / ARCHIVE_FILENAME).unlink()
    (state / f"{ARCHIVE_FILENAME}-wal").write_bytes(stale_log)
    with monkeypatch.context() as patch:
        patch.setattr(schema, "create_tables", raise_disk_full)
        assert (
            "disk is full" in run_command("run", state.parent / "news.jsonl", "--state", state).log
        )
    learn_articles(state, 200)
    assert read_article_ids(state) == list(range(200, 220))
    check_integrity(state)


def test_undated_articles_follow_the_last_dated_one_after_a_restart(state, tmp_path):
    articles = [article | {"time": None} for article in generate_dated_articles(10, 200)]
    source = write_lines(tmp_path / "news.jsonl", articles, "a")
    assert run_command("run", source, "--state", state).status == 0
    assert len(Archive(state).article_rows(since="2024", until="2024")) == 210


def test_a_read_only_copy_is_queried_with_its_write_ahead_log(state):
    with (
        contextlib.closing(sqlite3.connect(state / ARCHIVE_FILENAME)) as database,
        tempfile.TemporaryDirectory() as name,
    ):
        with database:
            database.execute("UPDATE texts SET title = 'only in the log'")
        ignore = shutil.ignore_patterns("*-shm")
        copy = shutil.copytree(state, Path(name), ignore=ignore, dirs_exist_ok=True)
        for path in (copy, *copy.rglob("*")):
            path.chmod(0o555)
        user_id = os.geteuid()
        os.seteuid(user_id or 65534)  # Root bypasses file permissions.
        try:
            assert {row["title"] for row in Archive(copy).article_rows()} == {"only in the log"}
        finally:
            os.seteuid(user_id)


def test_a_read_only_state_is_backed_up_unless_a_subdirectory_is_unreadable(state):
    (state / "outbox/events").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        directory, user_id = Path(name), os.geteuid()
        directory.chmod(0o777)
        source = shutil.copytree(state, directory / "state")
        for path in (source, *source.rglob("*")):
            path.chmod(0o555)
        write_backup(state)  # Imports the modules that the unprivileged user may not read.

        def write_unprivileged_backup(destination_name):
            os.seteuid(user_id or 65534)  # Root bypasses file permissions.
            try:
                backup.write_backup(source, directory / destination_name)
            finally:
                os.seteuid(user_id)

        write_unprivileged_backup("complete")
        assert read_article_ids(directory / "complete") == list(range(200))
        for subdirectory in ("snapshots", "outbox/events"):
            (source / subdirectory).chmod(0o111)
            with pytest.raises(PermissionError, match=subdirectory):
                write_unprivileged_backup("incomplete")
            (source / subdirectory).chmod(0o555)
        assert not (directory / "incomplete").exists()


@pytest.mark.parametrize(
    ("command", "method_name", "column_name"),
    [
        ("stories", "story_rows", "headline"),
        ("articles", "article_rows", "title"),
        ("events", "event_rows", "about"),
    ],
)
def test_tables_stay_aligned_with_long_story_ids(
    tmp_path, monkeypatch, command, method_name, column_name
):
    fields = ("time", "first", "last", "topic", "outlet", "cursor")
    row = dict.fromkeys(fields) | {"kind": "breaking", "published": "2027-01-08T12:00:00Z"}
    row |= {"articles": 2, "outlets": 1, "duplicate": False, "title": "Ferry", "headline": "Ferry"}
    rows = [row | {"id": story_id, "story": story_id} for story_id in (7, 32 * 10**12)]
    monkeypatch.setattr(Archive, method_name, lambda *_, **__: rows)
    learn_articles(tmp_path / "state", 0)
    result = run_command(command, tmp_path / "state", "--limit", "2")
    heading, *lines = result.output.splitlines()
    assert [line.index("Ferry") for line in lines] == [heading.index(column_name)] * 2


def test_a_query_works_when_no_byte_can_be_written(state):
    result = subprocess.run(
        [*COMMAND, "articles", state, "--json", "--limit", "0"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert len(result.stdout.splitlines()) == 200, result.stderr
