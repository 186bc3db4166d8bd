import json
import sqlite3

import pytest

from nid_stream import Archive
from nid_stream.archive import schema
from nid_stream.archive.writing import articles, deduplication
from nid_stream.model import settling
from nid_stream.records.record import RecordBatch
from tests.archive.helpers import (
    check_integrity,
    convert_to_records,
    generate_dated_articles,
    ingest_records,
    resume_state,
    run_json_query,
)
from tests.commands import (
    generate_articles,
    get_subject_words,
    read_latest_snapshot,
    read_lines,
    run_command,
    write_lines,
)


def classify_records(state_directory, records):
    digests = deduplication.compute_digests(RecordBatch.from_records(records))
    return state_directory.archive.classify_digests(digests, deduplicate=True)


def run_on_records(tmp_path, name, records, *options):
    feed, state = write_lines(tmp_path / f"{name}.jsonl", records), tmp_path / "state"
    result = run_command("run", feed, "--state", state, *options)
    assert result.status == 0, result.log
    return read_latest_snapshot(state)["documents"]


def test_a_copy_gets_a_row_and_a_record_that_is_read_again_does_not(tmp_path):
    originals = generate_dated_articles(400)
    copy = originals[7] | {"id": "copy", "outlet": "Another"}
    run_on_records(tmp_path, "first", originals, "--topics", 4)
    counts = run_on_records(
        tmp_path, "second", [*originals[::-1], copy, copy, *generate_dated_articles(10, 400)]
    )
    assert (counts["learned"], counts["duplicate"]) == (410, 402)
    rows = {row["id"]: row for row in run_json_query("articles", tmp_path / "state")}
    assert len(rows) == Archive(tmp_path / "state").summary()["articles"] == 411
    assert [article_id for article_id, row in rows.items() if row["duplicate"]] == ["copy"]
    assert rows["copy"]["topic"] == rows["a7"]["topic"] is not None


@pytest.mark.parametrize("max_articles", [100, "off"])
def test_duplicates_are_detected_after_their_articles_are_deleted(tmp_path, max_articles):
    options = "--topics", 4, "--keep-articles", max_articles
    run_on_records(tmp_path, "first", generate_dated_articles(400), *options)
    archive = Archive(tmp_path / "state")
    expected_ids = [f"a{index}" for index in range(399, 299, -1)] if max_articles == 100 else []
    assert [row["id"] for row in archive.article_rows()] == expected_ids
    assert sum(row["articles"] for row in archive.timeline_rows()) == 400
    check_integrity(archive.folder)
    records = convert_to_records(generate_dated_articles(401))
    with resume_state(archive.folder) as (state_directory, _):
        probe_records = [records[0]._replace(id="copy"), records[1], records[400]]
        statuses = classify_records(state_directory, probe_records)
    assert statuses == [deduplication.COPY, deduplication.REREAD, deduplication.NEW]


@pytest.mark.parametrize("initial_max_articles", ["off", 1000])
def test_with_articles_off_the_archive_holds_no_text(tmp_path, initial_max_articles):
    secret = {
        "title": "Harbour strike, day one",
        "text": "It ends at noon",
        "link": "https://a.b/c",
    }
    wire_copies = [secret | {"id": f"w{n}", "outlet": f"Outlet {n}"} for n in range(12)]
    records = [*generate_articles(400), *wire_copies]
    run_on_records(tmp_path, "first", records, "--keep-articles", initial_max_articles)
    run_on_records(tmp_path, "second", generate_articles(5, 400), "--keep-articles", "off")
    file_bytes = b"".join(
        path.read_bytes() for path in (tmp_path / "state").glob("archive.sqlite*")
    )
    assert [text for text in secret.values() if text.encode() in file_bytes] == []


def test_without_deduplication_every_record_is_learned_and_kept(tmp_path):
    counts = run_on_records(tmp_path, "twice", generate_dated_articles(200) * 2, "--no-deduplicate")
    assert counts["learned"] == len(run_json_query("articles", tmp_path / "state")) == 400


def test_the_oldest_digests_are_evicted_beyond_the_capacity(tmp_path, monkeypatch):
    monkeypatch.setattr(deduplication, "DIGEST_CAPACITY", 200)
    monkeypatch.setattr(deduplication, "_EVICTION_INTERVAL", 50)
    run_on_records(tmp_path, "first", generate_dated_articles(300), "--keep-articles", 10)
    with resume_state(tmp_path / "state") as (state_directory, _):
        statuses = classify_records(
            state_directory, convert_to_records(generate_dated_articles(300))
        )
    assert statuses == [deduplication.NEW] * 100 + [deduplication.REREAD] * 200


def test_a_corrupt_checkpoint_rolls_the_archive_back_to_the_previous_one(tmp_path):
    run_on_records(tmp_path, "news", generate_dated_articles(400), "--topics", 4)
    archive = Archive(tmp_path / "state")
    expected = archive.article_rows(), archive.timeline_rows()
    run_on_records(tmp_path, "more", generate_dated_articles(900, 400))
    max((archive.folder / "checkpoints").iterdir()).write_bytes(b"cut")
    with resume_state(archive.folder):
        assert archive.article_rows() == expected[0]
        shares = [[row["share"] for row in rows] for rows in (archive.timeline_rows(), expected[1])]
        assert shares[0] == shares[1]
    assert run_on_records(tmp_path, "more", generate_dated_articles(900, 400))["learned"] == 1300
    assert archive.summary()["articles"] == 1300


def test_a_full_disk_loses_nothing_of_the_transaction(tmp_path, monkeypatch):
    insert_articles, is_disk_full = articles.insert_articles, True

    def insert_unless_disk_full(*arguments):
        if is_disk_full:
            raise sqlite3.OperationalError("database or disk is full")
        insert_articles(*arguments)

    monkeypatch.setattr(articles, "insert_articles", insert_unless_disk_full)
    with resume_state(tmp_path, n_topics=4) as (state_directory, state):
        ingest_records(state_directory, state, convert_to_records(generate_dated_articles(700)))
        with pytest.raises(OSError, match="disk is full"):
            state_directory.save_checkpoint(state)
        assert Archive(tmp_path).article_rows() == []
        assert list((tmp_path / "checkpoints").iterdir()) == []
        is_disk_full = False
        state_directory.save_checkpoint(state)
    assert len(Archive(tmp_path).article_rows()) == 700
    check_integrity(tmp_path)


def test_a_backlog_keeps_its_past_topics_and_tags_only_with_published_ones(tmp_path):
    """Four pairs of subjects follow each other, with `--topics 3`."""
    records = generate_dated_articles(4000)
    for index, record in enumerate(records):
        old_words = get_subject_words(index % 4)
        new_words = get_subject_words(index // 1000 * 2 + index % 2)
        word_mapping = dict(zip(old_words, new_words, strict=True))
        for field in ("title", "text"):
            record[field] = " ".join(word_mapping[word] for word in record[field].split())
    shares, state = tmp_path / "shares.jsonl", tmp_path / "state"
    options = ["--topics", 3, "--half-life", 150, "--refresh-interval", "1h", "--shares", shares]
    run_on_records(tmp_path, "news", records, *options)

    topics_by_version = {
        content["version"]: {topic["id"] for topic in content["topics"]}
        for content in (json.loads(path.read_bytes()) for path in state.glob("snapshots/*.json"))
    }
    archive, lines = Archive(state), read_lines(shares)
    tags = {row["topic"] for row in archive.article_rows()}
    latest_topics = topics_by_version[read_latest_snapshot(state)["version"]]
    assert latest_topics < tags <= set().union(*topics_by_version.values())
    assert [line["id"] for line in lines] == [record["id"] for record in records]
    assert all(
        set(map(int, line["topics"])) <= topics_by_version[line["version"]] for line in lines
    )
    assert {row["topic"] for row in archive.history_rows()} >= tags

    early_topic = archive.topic_rows(until="2024-02")[0]
    assert early_topic["label"].split()[0].strip(",") in get_subject_words(0) + get_subject_words(1)
    assert not archive.topic_row(early_topic["id"])["current"]
    assert archive.topic_rows(early_topic["words"][0])[0]["matched"]


def test_shares_include_the_leading_topic_and_a_duplicate_flag(tmp_path, monkeypatch):
    monkeypatch.setattr(settling, "SETTLING_DOCUMENTS", 300)
    originals, shares = generate_dated_articles(900), tmp_path / "shares.jsonl"
    extra_records = [originals[0], originals[1] | {"id": "copy"}, {"id": "blank", "text": ""}]
    run_on_records(
        tmp_path, "news", [*originals, *extra_records], "--topics", 4, "--shares", shares
    )
    lines = read_lines(shares)
    assert [line["duplicate"] for line in lines] == [False] * 900 + [True, True, False]
    assert lines[0]["key"] == lines[900]["key"] != lines[901]["key"]
    assert (lines[-1]["topics"], lines[-1]["topic"], lines[-1]["fit"]) == ({}, None, 0)
    state = tmp_path / "state"
    labels = {topic["id"]: topic["label"] for topic in read_latest_snapshot(state)["topics"]}
    inferred_lines = run_command("infer", state, tmp_path / "news.jsonl").output.splitlines()
    for line, inference in zip(lines[600:-1], map(json.loads, inferred_lines[600:-1]), strict=True):
        assert line["label"] == labels[line["topic"]] == inference["label"]
        assert (line["time"], line["version"]) == (inference["time"], inference["version"])
        assert line["fit"] == pytest.approx(inference["fit"], abs=0.1)


def test_an_out_of_vocabulary_text_has_a_low_fit_regardless_of_its_shares(learned_state, tmp_path):
    recipe = "Melt butter, soften onions, add rice, ladle hot stock, stir, season with parmesan"
    texts = [
        generate_articles(1, 5000)[0],
        {"text": f"{recipe} {get_subject_words(0)[0]} {get_subject_words(0)[1]}"},
    ]
    output = run_command("infer", learned_state, write_lines(tmp_path / "new.jsonl", texts)).output
    in_domain, out_of_domain = map(json.loads, output.splitlines())
    assert in_domain["topic"] == out_of_domain["topic"]
    assert out_of_domain["fit"] < 0.25 < 0.7 < in_domain["fit"]


def test_undated_articles_keep_their_input_position(tmp_path):
    records = generate_dated_articles(30)
    del records[14]["time"]
    run_on_records(tmp_path, "news", records)
    rows = run_json_query(
        "articles", tmp_path / "state", "--since", "2024-01-02", "--until", "2024-01-02"
    )
    assert [(row["id"], row["time"]) for row in rows][5] == ("a14", None)


def test_an_archive_from_a_later_release_is_rejected(tmp_path):
    with resume_state(tmp_path):
        pass
    database = sqlite3.connect(tmp_path / schema.ARCHIVE_FILENAME)
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(ValueError, match="upgrade nid-stream"):
        Archive(tmp_path).article_rows()
