import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nid_stream import Snapshot
from nid_stream.config.loading import CONFIG_FILE_SETTINGS
from tests.commands import (
    COMMAND,
    generate_articles,
    read_latest_snapshot,
    run_command,
    write_lines,
)


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("learned")
    articles = [
        article | {"title": article["title"] + " \x1b[2J\x9b31m\u202e"}
        for article in generate_articles(800)
    ]
    feed = write_lines(directory / "news.jsonl", articles)
    assert run_command("run", feed, "--state", directory / "state", "--topics", 4).status == 0
    return directory


@pytest.fixture
def state_directory(trained_directory, tmp_path):
    return shutil.copytree(trained_directory / "state", tmp_path / "state")


def test_topics_shows_every_topic_and_no_control_character(state_directory):
    output = run_command("topics", state_directory, "--headlines").output
    snapshot = read_latest_snapshot(state_directory)
    assert all(topic["phrases"][0] in output for topic in snapshot["topics"])
    assert " - " in output
    assert output.replace("\n", "").isprintable()
    assert json.loads(run_command("topics", state_directory, "--json").output) == snapshot


def test_infer_prints_a_line_for_every_record_in_order(state_directory, tmp_path):
    first, second = generate_articles(2, 5000)
    records = [first, "{broken", {"id": "e", "text": ""}, second, first, {"text": "unseen"}]
    result = run_command("infer", state_directory, write_lines(tmp_path / "new.jsonl", records))
    lines = [json.loads(line) for line in result.output.splitlines()]
    assert [line["id"] for line in lines] == ["a5000", None, "e", "a5001", "a5000", None]
    assert [bool(line["topics"]) for line in lines] == [True, False, False, True, True, False]
    assert "JSON" in lines[1]["error"]
    expected = Snapshot.load(state_directory).transform_one(f"{first['title']}\n{first['text']}")
    assert lines[0]["topics"] == pytest.approx({str(k): v for k, v in expected.items()}, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "row_template", "read_arguments"),
    [
        (
            "a.jsonl",
            '{{"ref":"{id}","text":"x","z":["{text}"]}}',
            "--text-field z.0 --id-field ref",
        ),
        ("a.csv", "{id},{text} é", "--id-field 1 --text-field 2 --encoding cp1252"),
    ],
)
def test_infer_inherits_read_options_and_still_reads_standard_files(
    tmp_path, name, row_template, read_arguments
):
    feed, state_directory = tmp_path / name, tmp_path / "state"
    rows = [row_template.format(**article) + "\n" for article in generate_articles(400)]
    feed.write_text("".join(rows), "cp1252")
    options = read_arguments.split()
    assert run_command("run", feed, "--state", state_directory, "--topics", 4, *options).status == 0
    output = run_command("infer", state_directory, feed).output
    assert output == run_command("infer", state_directory, feed, *options).output
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["id"] for line in lines if line["topics"]] == [f"a{n}" for n in range(400)]

    text = generate_articles(1)[0]["text"]
    for other_name, content in {"b.csv": f"text,id\n{text},é", "b": text}.items():
        (tmp_path / other_name).write_text(content, "utf-8")
        result_row = json.loads(run_command("infer", state_directory, tmp_path / other_name).output)
        assert result_row["id"] == (None if other_name == "b" else "é")
        assert result_row["topics"] == pytest.approx(lines[0]["topics"], abs=0.01)


def test_names_and_hiding_survive_more_learning_and_can_be_undone(state_directory, tmp_path):
    first, second = read_latest_snapshot(state_directory)["topics"][:2]
    assert run_command("name", state_directory, first["id"], "Central banks").status == 0
    assert run_command("hide", state_directory, second["id"]).status == 0
    assert "Central banks" in run_command("topics", state_directory).output
    feed = write_lines(tmp_path / "more.jsonl", generate_articles(600, 800))
    run_command("run", feed, "--state", state_directory)
    rows = run_command("topics", state_directory).output.splitlines()[3:]
    assert "Central banks" in "".join(rows)
    assert len(rows) == 3
    assert str(second["id"]) not in [row.split()[0] for row in rows]
    assert "(hidden)" in run_command("topics", state_directory, "--all").output
    run_command("name", state_directory, first["id"], "")
    run_command("hide", state_directory, second["id"], "--undo")
    topics = read_latest_snapshot(state_directory)["topics"]
    assert not any(topic["name"] or topic["hidden"] for topic in topics)


def test_the_demo_finds_topics_and_stories_in_real_news(tmp_path):
    result = run_command("demo", "--state", tmp_path / "state")
    assert read_latest_snapshot(tmp_path / "state")["documents"]["read"] == 3824
    assert "trump" in result.output
    assert "korea" in result.output
    assert "Brexit" in result.output.partition("The biggest stories")[2]


def test_options_override_the_environment_which_overrides_the_config_file(
    trained_directory, tmp_path, monkeypatch
):
    config_path, stop_words = tmp_path / "config.toml", tmp_path / "stop.txt"
    stop_words.write_text("\ufeffbabax\r\nbabex\r\n")
    config_path.write_text(
        f"sources = ['{trained_directory / 'news.jsonl'}']\n"
        f"state = '{tmp_path / 'state'}'\n"
        "topics = 4\n"
        f"stop-words-file = '{stop_words}'\n"
    )
    assert "4 topics" in run_command("run", "--config", config_path).output
    topics = read_latest_snapshot(tmp_path / "state")["topics"]
    words = {entry["word"] for topic in topics for entry in topic["words"]}
    assert words & {"babax", "babex", "babix"} == {"babix"}
    monkeypatch.setenv("NID_STREAM_TOPICS", "3")
    assert "3 topics" in run_command("run", "--config", config_path).output
    assert "2 topics" in run_command("run", "--config", config_path, "--topics", 2).output


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("frobnicate", "invalid choice"),
        ("run --state new", "a source is required"),
        ("run news.jsonl", "--state"),
        ("run missing.jsonl --state new", "missing.jsonl"),
        ("run news.jsonl --state news.jsonl", "is a file"),
        ("run news.jsonl --state news.jsonl/below", "news.jsonl"),
        ("run news.jsonl --state new --topics 0", "--topics must be"),
        ("run news.jsonl --state new --half-life soon", "--half-life must be"),
        ("run news.jsonl --state new --topic 5", "--topic"),
        ("run news.jsonl --state new --serve here", "--serve must be"),
        ("run news.jsonl --state new --publish out.json", "kafka://HOST:PORT/TOPIC"),
        ("run news.jsonl --state new --shares no/such/directory", "--shares must be"),
        ("run news.jsonl --state new --shares news.jsonl", "must be a new file"),
        ("run news.jsonl --state new --stop-words list.txt", "--stop-words-file"),
        ("run news.jsonl --state new --follow --stop-at-end", "mutually exclusive"),
        ("run kafka://nowhere --state new", "kafka://HOST:PORT/TOPIC"),
        ("run --config news.jsonl", "not a TOML file"),
        ("run --config missing.toml", "missing.toml"),
        ("run --config misspelt.toml", "did you mean half_life"),
        ("run --config mistyped.toml", "topics in the config file must be"),
        ("topics nowhere", "nowhere is not a state directory"),
        ("infer nowhere news.jsonl", "nowhere"),
        ("infer state missing.jsonl", "missing.jsonl"),
        ("name state 999 Banks", "no topic 999"),
        ("hide state first", "invalid int"),
    ],
)
def test_a_user_error_prints_one_line(state_directory, monkeypatch, arguments, expected_message):
    monkeypatch.chdir(state_directory.parent)
    write_lines("news.jsonl", generate_articles(3))
    write_lines("misspelt.toml", ['halflife = "7d"'])
    write_lines("mistyped.toml", ["topics = [1]"])
    result = run_command(*arguments.split())
    assert result.status in (1, 2)
    assert (result.output, result.log.count("\n")) == ("", 1)
    assert expected_message in result.log


def test_the_manual_names_every_option_of_run():
    manual = "".join(path.read_text() for path in (Path(__file__).parents[2] / "docs").glob("*.md"))
    flags = [setting.flag for setting in CONFIG_FILE_SETTINGS if not setting.config_only]
    assert [
        flag for flag in flags if flag not in manual and flag.replace("--", "--no-") not in manual
    ] == []


def test_every_time_is_seconds_or_a_duration():
    time_settings = [s for s in CONFIG_FILE_SETTINGS if s.name.endswith(("_interval", "_time"))]
    assert len(time_settings) == 5
    assert {
        setting.parse_value(value) for setting in time_settings for value in (60, "60", "1m")
    } == {60}


def test_a_closed_pipe_prints_no_error(state_directory):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(
        [*COMMAND, "topics", state_directory], stdout=writer, stderr=subprocess.PIPE, timeout=120
    )
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["topics", "."]])
def test_help_and_topics_import_no_slow_dependency(state_directory, arguments):
    importtime_command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    result = subprocess.run(
        importtime_command,
        cwd=state_directory,
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    imported_modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported_modules
    slow_modules = {"numpy", "numba", "scipy", "river", "kafka", "fastapi", "urllib3"}
    assert not imported_modules & slow_modules


@pytest.mark.parametrize("key", ["state", "shares", "stop_words_file"])
def test_a_path_in_the_config_file_must_be_text(tmp_path, key):
    (tmp_path / "config.toml").write_text(f"{key} = 2024")
    result = run_command("run", "news.jsonl", "--config", tmp_path / "config.toml")
    assert f"{key} in the config file must be a path string" in result.log


@pytest.mark.parametrize("entry", [{"name": 5}, {"hidden": "false"}, {"hiden": True}])
def test_an_invalid_names_file_is_reported_and_not_applied(
    trained_directory, state_directory, entry
):
    previous_topics = read_latest_snapshot(state_directory)["topics"]
    (state_directory / "names.json").write_text(json.dumps({previous_topics[0]["id"]: entry}))
    result = run_command("run", trained_directory / "news.jsonl", "--state", state_directory)
    assert "names.json is damaged" in result.log
    assert read_latest_snapshot(state_directory)["topics"] == previous_topics
