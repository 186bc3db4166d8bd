import json

import pytest

import nid_stream
from nid_stream.alerts.watcher import Watcher
from nid_stream.state.directory import StateDirectory
from tests.alerts.samples import build_article, format_time_ago, query_match_events
from tests.archive.helpers import create_state, ingest_records, resume_state, run_json_query
from tests.commands import DaemonProcess, generate_articles, read_lines, run_command, write_lines


def test_watches_are_saved_listed_replaced_and_removed(state):
    assert "new directory" in run_command("watch", state, "port", "harbour").output
    run_command("watch", state, "Île", "ferry", "strike")
    run_command("watch", state, "port", "dredging")
    assert run_command("watch", state).output == "port  dredging\nÎle   ferry strike\n"
    assert run_command("watch", state, "port", "--remove").status == 0
    watch_row = json.loads(run_command("watch", state, "--json").output)
    assert watch_row == {"name": "Île", "query": "ferry strike"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["port", "?!"], "no word"),
        (["port", "x" * 501], "at most 500"),
        (["", "harbour"], "name must be"),
        (["port"], "then a query"),
        (["port", "--remove"], "no watch called port"),
        (["--remove"], "takes a watch's name"),
    ],
)
def test_an_invalid_watch_is_rejected(tmp_path, arguments, cause):
    result = run_command("watch", tmp_path, *arguments)
    assert (result.status, cause in result.log) == (1, True)
    assert run_command("watch", tmp_path).output == "There are no watches.\n"


def test_a_watch_matches_each_article_that_a_search_finds_once(tmp_path, state):
    titles = [
        "SÃO PAULO votes",
        "Paulo visits Sao Tome",
        "华为发布手机",
        "NEAR miss",
        "Paulo rests",
    ]
    queries = {"city": "são paulo", "firm": "华为", "syntax": 'near( "miss*'}
    for name, query in queries.items():
        run_command("watch", state, name, query)
    feed = tmp_path / "news.jsonl"
    for start in (0, 10):  # The second run's articles are older, and fall among the first's.
        times = [format_time_ago(days=index, hours=start) for index in range(5)]
        records = [build_article(start + n, titles[n], time=times[n]) for n in range(5)]
        write_lines(feed, records, "a")
        result = run_command("run", feed, "--state", state)
        assert "watch firm matched: 华为发布手机" in result.log
    events = query_match_events(state)
    assert len(events) == 8
    for name, query in queries.items():
        ids = [event["headlines"][0]["id"] for event in events if event["watch"] == name]
        assert sorted(ids) == sorted(row["id"] for row in run_json_query("articles", state, query))
    assert "[firm] 华为发布手机" in run_command("events", state).output


def test_a_watch_sees_the_whole_text_without_its_markup(tmp_path, state):
    run_command("watch", state, "firm", "Émile harbour-works")
    prefix = "The council met on a wet evening, and talked of many things. " * 30
    suffixes = [
        "Emile won the <b>harbour</b> works.",
        '<a title="Emile">Harbour works</a>',
        "Emile",
    ]
    records = [
        {"id": str(index), "title": "Council meets", "text": prefix + suffix}
        for index, suffix in enumerate(suffixes)
    ]
    feed = write_lines(
        tmp_path / "news.jsonl",
        [*generate_articles(1100), *records, *generate_articles(1100, 1100)],
    )
    run_command("run", feed, "--state", state, "--no-deduplicate")
    assert [event["headlines"][0]["id"] for event in query_match_events(state)] == ["0"]


def test_a_watch_sees_a_title_without_its_markup(state):
    run_command("watch", state, "firm", "café-owners")
    run_command("watch", state, "entity", "eacute")
    nid_stream.learn([nid_stream.Record("They met.", "<i>Caf&eacute;</i> owners strike")], state)
    assert [event["watch"] for event in query_match_events(state)] == ["firm"]


def test_a_backlog_of_matches_is_published_in_bounded_snapshots(tmp_path, state, monkeypatch):
    monkeypatch.setattr("nid_stream.alerts.watcher.MAX_PUBLICATION_BYTES", 200_000)
    for name in ("port", "boats"):
        run_command("watch", state, name, "ferry")
    records = [build_article(n, f"Ferry {n}") for n in range(1100)]
    feed, events_path = write_lines(tmp_path / "news.jsonl", records), tmp_path / "out.jsonl"
    log = run_command("run", feed, "--state", state, "--events", events_path).log
    expected = sorted((name, row["title"]) for name in ("port", "boats") for row in records)
    for events in (query_match_events(state), read_lines(events_path)):
        assert sorted((e["watch"], e["headline"]) for e in events if "watch" in e) == expected
    for path in state.glob("snapshots/*.json"):
        matches = json.loads(path.read_bytes()).get("matches", [])
        assert len(json.dumps(matches, separators=(",", ":"))) <= 200_000
    assert "earlier events" in log


@pytest.mark.parametrize("has_published", [False, True])
def test_a_backlog_of_matches_is_published_once_after_a_crash(state, monkeypatch, has_published):
    monkeypatch.setattr("nid_stream.alerts.watcher.MAX_PUBLICATION_BYTES", 3000)
    for name in "abc":
        run_command("watch", state, name, "ferry")
    records = [nid_stream.Record(f"Ferry {n}") for n in range(10)]
    with resume_state(state, n_topics=2) as (state_directory, contents):
        watcher = Watcher(state_directory, contents)
        ingest_records(state_directory, contents, records, watcher).refresh()
        watcher.emit_matches()
        assert contents.match_backlog
        state_directory.save_checkpoint(contents)
        if has_published:
            state_directory.publish_snapshot(contents)
    nid_stream.learn(records, state)
    matches = sorted((event["watch"], event["headline"]) for event in query_match_events(state))
    assert matches == [(name, record.text) for name in "abc" for record in records]


def test_retention_does_not_delete_an_article_before_its_match(tmp_path, state):
    run_command("watch", state, "port", "ferry")
    records = [build_article(n, f"Ferry {n}") for n in range(10)]
    feed, events_path = write_lines(tmp_path / "news.jsonl", records), tmp_path / "out.jsonl"
    run_command("run", feed, "--state", state, "--keep-articles", 2, "--events", events_path)
    assert sum(event["kind"] == "matched" for event in read_lines(events_path)) == 10


def test_a_reissued_notice_is_not_a_repeat(tmp_path, state):
    run_command("watch", state, "port", "ferry")
    notice, feed = build_article(0, "Ferry suspended"), tmp_path / "news.jsonl"
    for index, hours in enumerate([2160, 2159, 50, 10, 9]):
        fields = {"id": str(index), "time": format_time_ago(hours=hours)}
        run_command("run", write_lines(feed, [notice | fields], "a"), "--state", state)
    # The match at 50 hours is too old for an alert, so it does not suppress the one at 10.
    repeats = [event["repeat"] for event in query_match_events(state)]
    assert repeats == [False, True, False, False, True]


def test_matches_are_deleted_with_their_articles(tmp_path, state):
    run_command("watch", state, "port", "ferry")
    feed = tmp_path / "news.jsonl"
    for start in (0, 3):
        indices = range(start, start + 3)
        records = [
            build_article(n, f"Ferry {n}", time=format_time_ago(days=9 - n)) for n in indices
        ]
        write_lines(feed, records, "a")
        run_command("run", feed, "--state", state, "--keep-articles", 3)
    headlines = [event["headline"] for event in query_match_events(state)]
    assert headlines == ["Ferry 3", "Ferry 4", "Ferry 5"]


def test_a_run_logs_why_it_cannot_apply_the_watches(tmp_path, state):
    run_command("watch", state, "port", "ferry")
    feed = write_lines(tmp_path / "news.jsonl", [build_article(0, "Ferry sails")])
    result = run_command("run", feed, "--state", state, "--keep-articles", "off")
    assert (result.status, "--keep-articles is off" in result.log) == (0, True)
    (state / "watches.json").write_text('{"port": 3}')
    result = run_command("run", feed, "--state", state)
    assert (result.status, "watches.json is damaged" in result.log) == (0, True)


def test_removing_or_changing_a_watch_discards_its_pending_matches(state):
    for name in ("kept", "removed", "changed"):
        run_command("watch", state, name, "ferry")
    with StateDirectory(state) as state_directory:
        contents = create_state(n_topics=2)
        state_directory.resume_archive(contents)
        watcher = Watcher(state_directory, contents)
        texts = ["Ferry sails", *(record["text"] for record in generate_articles(1100))]
        ingest_records(state_directory, contents, list(map(nid_stream.Record, texts)), watcher)
        run_command("watch", state, "removed", "--remove")
        run_command("watch", state, "changed", "dredging")
        watcher.emit_matches()
    assert [event["watch"] for event in contents.matches] == ["kept"]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_removing_a_watch_discards_its_backlog(state, monkeypatch, is_restarted):
    monkeypatch.setattr("nid_stream.alerts.watcher.MAX_PUBLICATION_BYTES", 1)
    for name in ("kept", "removed"):
        run_command("watch", state, name, "ferry")
    records = [nid_stream.Record(f"Ferry {n}") for n in range(3)]
    with resume_state(state, n_topics=2) as (state_directory, contents):
        watcher = Watcher(state_directory, contents)
        ingest_records(state_directory, contents, records, watcher).refresh()
        watcher.emit_matches()
        run_command("watch", state, "removed", "--remove")
        if is_restarted:
            watcher = Watcher(state_directory, contents)
        assert watcher.emit_matches()
        assert not watcher.emit_matches()
    assert [entry["watches"] for entry in contents.match_backlog] == [["kept"], ["kept"]]


def test_a_running_daemon_reloads_added_and_removed_watches(tmp_path, state, webhook):
    feed = write_lines(
        tmp_path / "news.jsonl", [*generate_articles(50), build_article(0, "Ferry was late")]
    )
    options = "--follow", "--refresh-interval", 0.1, "--notify", webhook.url
    with DaemonProcess(state, feed, *options) as daemon:
        daemon.wait_until_read(51)
        assert run_command("watch", state, "port", "ferry").status == 0
        write_lines(feed, [build_article(1, "Ferry sails")], "a")
        daemon.wait_until(lambda: "Ferry sails" in webhook.text)
        run_command("watch", state, "port", "--remove")
        write_lines(feed, [build_article(2, "Ferry docks")], "a")
        daemon.wait_until_read(53)
    assert [event["headline"] for event in query_match_events(state)] == ["Ferry sails"]
