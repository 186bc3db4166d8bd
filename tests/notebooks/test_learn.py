import gc
import runpy
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nid_stream
from nid_stream import NidStreamError, Record, Snapshot, TopicModel
from nid_stream.cli import main
from nid_stream.sources.in_memory import InMemorySource
from tests.commands import generate_articles, read_latest_snapshot, write_lines


def test_a_frame_and_its_file_give_the_same_archive(frame, tmp_path):
    frame.to_csv(path := tmp_path / "news.csv", index=False)
    assert not main(["run", str(path), "--state", str(tmp_path / "run"), "--topics", "4"])
    expected = nid_stream.Archive(tmp_path / "run")
    assert len(expected.snapshot.topics) == 4
    for data in (frame, frame.to_dict("records"), path, [str(path)], tmp_path.glob("*.csv")):
        archive = nid_stream.learn(data, n_topics=4)
        assert archive.snapshot.topics == expected.snapshot.topics
        assert archive.article_rows() == expected.article_rows()


def test_texts_are_not_interpreted_as_sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines("weather", generate_articles(5))
    for texts in (["ferries", "harbours"], ["weather", "rain all week"], iter(["weather", None])):
        assert nid_stream.learn(texts).snapshot.documents["read"] == 2
    with pytest.raises(NidStreamError, match="wether"):
        nid_stream.learn(["weather", "wether"])
    assert (
        nid_stream.learn(["渡轮停航*", "详见https://news.example/1"]).snapshot.documents["read"]
        == 2
    )
    with pytest.raises(NidStreamError, match="missing"):
        nid_stream.learn(["missing.csv"])


def test_the_commands_resume_from_its_state(frame, tmp_path):
    state = tmp_path / "state"
    ids = nid_stream.learn(frame, state, topics=4, half_life="30d").snapshot.topic_ids
    feed = write_lines(tmp_path / "more.jsonl", generate_articles(50, start=600))
    assert not main(["run", str(feed), "--state", str(state)])
    assert not main(["report", str(state), "-o", str(tmp_path / "report.html")])
    assert read_latest_snapshot(state)["documents"]["learned"] == 650
    assert Snapshot.load(state).topic_ids == ids
    model = TopicModel.load(state)
    assert (model.half_life, model.documents["learned"]) == ("30d", 650)


def test_a_cell_that_runs_again_learns_only_what_is_new(frame, tmp_path):
    for rows, expected_read_count in [
        (frame[:100], 100),
        (frame[:100], 100),
        (frame[:150], 150),
        (frame[590:], 160),
    ]:
        archive = nid_stream.learn(rows, tmp_path, deduplicate=False)
        assert archive.snapshot.documents["read"] == expected_read_count


def test_ctrl_c_keeps_what_was_learned_and_stops_the_cell(tmp_path, monkeypatch):
    articles, poll = generate_articles(4000, length=12), InMemorySource.poll

    def poll_with_interrupt(source, limit):
        if source.get_position()["records"]:
            signal.raise_signal(signal.SIGINT)
        return poll(source, limit)

    with monkeypatch.context() as patch:
        patch.setattr(InMemorySource, "poll", poll_with_interrupt)
        with pytest.raises(KeyboardInterrupt):
            nid_stream.learn(articles, tmp_path, n_topics=4)
    assert 0 < TopicModel.load(tmp_path).documents["read"] < 4000
    assert nid_stream.learn(articles, tmp_path).snapshot.documents["read"] == 4000


def test_a_temporary_state_lasts_as_long_as_its_archive(frame):
    with ThreadPoolExecutor(1) as pool:  # Only the main thread may listen for signals.
        archive = pool.submit(nid_stream.learn, frame[:30]).result(300)
    state_directory = archive.folder
    assert len(archive.articles()) == 30
    del archive
    gc.collect()
    assert not state_directory.exists()


def test_records_accept_string_times_and_integer_ids():
    [row] = nid_stream.learn([Record("Ferry strike", time="2024-03-01", id=7)]).article_rows()
    assert (row["id"], row["time"]) == ("7", "2024-03-01T00:00:00Z")


def test_fields_can_be_named_and_invalid_rows_are_counted(frame):
    invalid_frame = frame[:40].rename(columns={"body_text": "copy"}).astype({"copy": object})
    invalid_frame.loc[3, "copy"] = 7
    documents = nid_stream.learn(invalid_frame, text_field="copy").snapshot.documents
    assert (documents["learned"], documents["rejected"]) == (39, 1)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (["a text"], {"n_topic": 5}, "did you mean n_topics"),
        (["a text"], {"half_life": "soon"}, "half_life must be"),
        (["a text"], {"follow": True}, "needs a source"),
        ([{"text": "a text"}], {"text_field": "copy"}, "no field 'copy'"),
        ([{"colour": "red"}], {}, "no text field found; the fields are: colour"),
        ({"text": ["a text"]}, {}, "not one dict"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(data, settings, message):
    with pytest.raises(NidStreamError, match=message):
        nid_stream.learn(data, **settings)


def test_the_worked_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "notebook.py"))
    assert namespace["articles"]["outlet"].nunique() > 1
    assert {path.name for path in tmp_path.glob("*.png")} == {"timeline.png", "outlets.png"}
