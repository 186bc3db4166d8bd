"""Ids keep their meaning, named topics are pinned, subjects are learned, order does not matter."""

import contextlib
import json

import numpy as np
import pytest

from nid_stream import Archive, NidStreamError, Record, Snapshot, TopicModel
from nid_stream.cli import main
from tests import feeds
from tests.backfill.helpers import train_by_backfill
from tests.commands import DaemonProcess, read_latest_snapshot, run_command, wait_until, write_lines

STEADY_SUBJECTS = ["bank", "goal", "vote"]


def generate_overlapping_bags(subject, count, seed):
    """Return a feed in which one foreign subject shares a quarter of its words with any other."""
    common = feeds.generate_bags(["abroad"], count, seed + 100, length=10)
    pairs = zip(feeds.generate_bags([*STEADY_SUBJECTS, subject], count, seed), common, strict=True)
    return [bag | extra if next(iter(bag)).startswith(subject) else bag for bag, extra in pairs]


def get_topic(snapshot, topic_id):
    return snapshot.topics[snapshot.topic_ids.index(topic_id)]


def get_top_words(snapshot, topic_id):
    return {word.word for word in get_topic(snapshot, topic_id).words[:10]}


def get_named_topics(snapshot):
    return {item.name: item for item in snapshot.topics if item.name}


def learn_in_batches(model, documents, batch_size):
    for start in range(0, len(documents), batch_size):
        model.learn_many(documents[start : start + batch_size])
        yield model.refresh()


@pytest.mark.parametrize("batch_size", [20, 500])
def test_an_id_does_not_drift_to_a_replacing_subject(batch_size):
    model = TopicModel(4, half_life=500)
    model.learn_many(generate_overlapping_bags("coup", 5200, 0))
    coup = feeds.get_subject_topic_ids(model.refresh())["coup"]
    initial_words = get_top_words(model.snapshot, coup)
    for snapshot in learn_in_batches(
        model, generate_overlapping_bags("trade", 3000, 1), batch_size
    ):
        assert (
            coup not in snapshot.topic_ids
            or len(initial_words & get_top_words(snapshot, coup)) >= 4
        )
    assert feeds.get_subject_topic_ids(model.snapshot)["trade"] > coup


@pytest.mark.parametrize(("initial_count", "half_life"), [(400, 500), (400, None), (5200, 500)])
@pytest.mark.parametrize("n_topics", [4, 5])
def test_a_named_topic_is_unchanged_while_inactive_and_then_resumes(
    initial_count, half_life, n_topics
):
    model = TopicModel(n_topics, half_life)
    model.learn_many(generate_overlapping_bags("coup", initial_count, 0))
    coup = feeds.get_subject_topic_ids(model.refresh())["coup"]
    model.name_topic(coup, "The coup")
    initial_words = get_top_words(model.snapshot, coup)
    for snapshot in learn_in_batches(model, generate_overlapping_bags("trade", 4000, 1), 200):
        assert len(snapshot.topics) <= n_topics
        assert len(initial_words & get_top_words(snapshot, coup)) >= 8
    assert not any(word.startswith("trade") for word in get_top_words(model.snapshot, coup))
    assert n_topics == 4 or "trade" in feeds.get_subject_topic_ids(model.snapshot)
    model.learn_many([bag | {"junta": 3} for bag in feeds.generate_bags(["coup"], 450, 2)])
    resumed_topic = get_topic(model.refresh(), coup)
    assert (resumed_topic.label, resumed_topic.recent_share > 0.9) == ("The coup", True)
    assert "junta" in [word.word for word in resumed_topic.words]


def test_a_lower_limit_retires_unnamed_topics_first():
    model = TopicModel(4)
    model.learn_many(feeds.generate_bags([*STEADY_SUBJECTS * 5, "rare"], 1000))
    rare = feeds.get_subject_topic_ids(model.refresh())["rare"]
    model.name_topic(rare, "Rare")
    model.configure(n_topics=2)
    assert rare in model.refresh().topic_ids
    assert len(model.snapshot.topics) == 2


@pytest.mark.parametrize("settings", [{}, {"half_life": 1000}, {"refine": False}], ids=str)
@pytest.mark.parametrize("initial_count", [0, 5500])
def test_a_subject_learns_the_rest_of_its_words_and_keeps_its_id(settings, initial_count, tmp_path):
    model = TopicModel(4, **settings)
    model.learn_many(feeds.generate_texts([*STEADY_SUBJECTS, "rain"], initial_count))
    model.configure(subjects={"Weather": ["RainAF", "rainag", "unheard"]})
    model.learn_many(feeds.generate_texts([*STEADY_SUBJECTS, "rain"], 300, 1))
    topic_id = get_named_topics(model.refresh())["Weather"].id
    model.save(tmp_path / "model")
    model = TopicModel.load(tmp_path / "model")
    model.learn_many(feeds.generate_texts([*STEADY_SUBJECTS, "rain"], 1500, 2))
    ids = feeds.get_subject_topic_ids(model.refresh())
    assert (ids["rain"], len(ids), len(model.snapshot.topics)) == (topic_id, 4, 4)
    assert get_named_topics(model.snapshot)["Weather"].words[0].word == "rainaa"


@pytest.mark.parametrize("remove_name", [False, True])
def test_a_subject_that_is_configured_again_has_its_name_and_one_topic(remove_name):
    subjects = {"Money": ["bankab"]}
    model = TopicModel(3, subjects=subjects)
    model.learn_many(feeds.generate_texts(STEADY_SUBJECTS, 600))
    topic_id = get_named_topics(model.refresh())["Money"].id
    model.configure(subjects={})
    if remove_name:
        model.name_topic(topic_id, None)
    model.refresh()
    model.configure(subjects=subjects)
    snapshot = model.refresh()
    assert feeds.get_subject_topic_ids(snapshot).keys() == {*STEADY_SUBJECTS}
    assert get_named_topics(snapshot)["Money"].id == feeds.get_subject_topic_ids(snapshot)["bank"]
    assert remove_name or get_named_topics(snapshot)["Money"].id == topic_id


def test_a_hidden_topic_that_drifts_into_a_new_id_stays_hidden_until_it_is_shown(tmp_path):
    def generate_drifted_records(steps, count):
        texts = feeds.generate_texts(STEADY_SUBJECTS, count, steps)
        for rank in range(steps):
            texts = [
                text.replace(feeds.make_word("bank", rank), feeds.make_word("loan", rank))
                for text in texts
            ]
        return [{"text": text} for text in texts]

    def read_hidden_ids():
        return [item["id"] for item in read_latest_snapshot(state)["topics"] if item["hidden"]]

    state = tmp_path / "state"
    path = write_lines(tmp_path / "news.jsonl", generate_drifted_records(0, 5200))
    arguments = "run", path, "--state", state, "--topics", 3, "--half-life", 300
    run_command(*arguments)
    bank = feeds.get_subject_topic_ids(Snapshot.load(state))["bank"]
    run_command("hide", state, bank)
    write_lines(
        path,
        [record for steps in range(1, 11) for record in generate_drifted_records(steps, 500)],
        "a",
    )
    assert "loan" not in run_command(*arguments).log
    [successor] = read_hidden_ids()
    assert successor == feeds.get_subject_topic_ids(Snapshot.load(state))["loan"] != bank
    assert "loan" not in run_command("articles", state, "--limit", 0).output
    run_command("hide", state, successor, "--undo")
    assert not read_hidden_ids()


def test_a_subject_whose_words_are_unseen_is_reported_once_and_starts_when_they_come(caplog):
    model = TopicModel(4, subjects={"Quakes": ["quakeab"]})
    for seed in range(2):
        model.learn_many(feeds.generate_texts(STEADY_SUBJECTS, 400, seed))
        assert not get_named_topics(model.refresh())
    assert ["'Quakes'" in message for message in caplog.messages] == [True]
    model.learn_many(feeds.generate_texts(["quake"], 10))
    assert get_named_topics(model.refresh())["Quakes"].words[0].word.startswith("quake")


@pytest.mark.parametrize("subjects", [{"Energy": []}, {"": ["oil"]}, "oil,gas", {"A": [1]}, 3])
def test_a_malformed_subject_is_rejected(subjects):
    with pytest.raises(NidStreamError, match="subjects"):
        TopicModel(subjects=subjects)


def test_more_subjects_than_topics_are_rejected():
    with pytest.raises(NidStreamError, match="exceeds n_topics"):
        TopicModel(2, subjects="A=a;B=b").configure(n_topics=1)


def test_the_command_takes_subjects_on_a_resumed_state_and_remembers_them(tmp_path):
    path = write_lines(
        tmp_path / "news.jsonl", [{"text": t} for t in feeds.generate_texts(STEADY_SUBJECTS, 600)]
    )
    arguments = ["run", str(path), "--state", str(tmp_path / "state"), "--topics", "3"]
    assert not main(arguments)
    assert not main(
        [*arguments, "--subject", "Money, banks=bankac, bankad", "--subject", "Sport=goalab"]
    )
    write_lines(
        path, [{"text": text} for text in feeds.generate_texts(STEADY_SUBJECTS, 500, 1)], "a"
    )
    assert not main(arguments)
    topics = json.loads((tmp_path / "state" / "latest.json").read_text())["topics"]
    top_words = {item["name"]: item["words"][0]["word"] for item in topics}
    assert top_words == {"Money, banks": "bankaa", "Sport": "goalaa", None: "voteaa"}
    assert len(get_named_topics(Snapshot.load(tmp_path / "state"))) == 2


def test_a_backfill_learns_a_subject_that_ended_long_before_its_last_documents(tmp_path):
    texts = feeds.generate_texts(["rain"], 800) + feeds.generate_texts(STEADY_SUBJECTS, 4500)
    path = write_lines(tmp_path / "news.jsonl", [{"text": text} for text in texts])
    model = train_by_backfill(path, 3, n_topics=4, subjects={"Weather": ["rainaf", "rainag"]})
    assert feeds.get_subject_topic_ids(model.snapshot).keys() == {*STEADY_SUBJECTS, "rain"}
    weather = get_named_topics(model.snapshot)["Weather"]
    assert weather.words[0].word == "rainaa"
    assert weather.history[0].share > 0.8 > 0.1 > weather.history[-1].share


@pytest.mark.parametrize("refine", [True, False])
def test_input_grouped_by_subject_gives_every_subject_its_share(refine):
    subjects = [f"s{letter}" for letter in "abcdefghijklmnopqrst"]
    model = TopicModel(20, refine=refine)
    for seed, subject in enumerate(subjects):
        model.learn_many(feeds.generate_bags([subject], 1500, seed))
    assert feeds.get_subject_topic_ids(model.refresh()).keys() == set(subjects)
    assert not refine or model.snapshot.shares == pytest.approx([0.05] * 20, abs=0.015)


def test_one_article_is_not_a_topic():
    model = TopicModel(6, half_life=100)
    model.learn_many(feeds.generate_bags(STEADY_SUBJECTS, 5200))
    model.refresh()
    documents = feeds.generate_bags(STEADY_SUBJECTS, 2000, 1)
    documents[::97] = [feeds.generate_bags([f"odd{n}"], 1, n, 60)[0] for n in range(21)]
    snapshots = [*model.learn_records(map(Record, documents)), model.refresh()]
    assert not [event for snapshot in snapshots for event in snapshot.events]


def test_the_same_words_give_the_same_topics_as_text_or_as_counts():
    rng, subjects = np.random.default_rng(0), [f"s{letter}" for letter in "abcdefghij"]
    bags = [bag | {f"name{rng.integers(500)}": 4} for bag in feeds.generate_bags(subjects, 1500)]
    texts = [" ".join(word for word, n in bag.items() for _ in range(n)) for bag in bags]
    as_text, as_counts = (TopicModel(10, tokenizer=str.split, deduplicate=False) for _ in range(2))
    as_text.learn_many(texts)
    as_counts.learn_many(bags)
    text_snapshot, count_snapshot = as_text.refresh(), as_counts.refresh()
    aligned_topics = count_snapshot.topic_word[:, count_snapshot.columns_of(text_snapshot.words)]
    assert feeds.compute_l1_error(text_snapshot.topic_word, aligned_topics) < 0.02


@pytest.mark.parametrize("half_life", [None, 10_000])
def test_a_feed_that_changes_entirely_gets_topics_for_its_new_subjects(half_life):
    model = TopicModel(12, half_life)
    model.learn_many(
        feeds.generate_bags([f"old{letter}" for letter in "abcdefghijkl"], 12_000, length=8)
    )
    model.learn_many(feeds.generate_bags([*STEADY_SUBJECTS, "rain"], 8000))
    assert feeds.get_subject_topic_ids(model.refresh()).keys() >= {*STEADY_SUBJECTS, "rain"}


@pytest.mark.parametrize("is_running", [False, True])
def test_a_topic_that_has_ended_can_be_shown_and_hidden_again(is_running, tmp_path):
    def count_visible_articles():
        return len(Archive(state).article_rows(topic=rare, limit=1000))

    state = tmp_path / "state"
    texts = feeds.generate_texts([*STEADY_SUBJECTS * 4, "rare"], 400)
    path = write_lines(tmp_path / "news.jsonl", [{"text": text} for text in texts])
    run_command("run", path, "--state", state, "--topics", 4)
    rare = feeds.get_subject_topic_ids(Snapshot.load(state))["rare"]
    expected_count = count_visible_articles()
    run_command("hide", state, rare)
    write_lines(path, [{"text": text} for text in feeds.generate_texts(["bank"], 5, 1)], "a")
    run_command("run", path, "--state", state, "--topics", 3)
    assert rare not in Snapshot.load(state).topic_ids
    assert count_visible_articles() == 0 < expected_count

    with contextlib.ExitStack() as stack:
        if is_running:
            write_lines(path, [{"text": feeds.generate_texts(["bank"], 1, 2)[0]}], "a")
            stack.enter_context(DaemonProcess(state, path, "--follow")).wait_until_read(406)
        assert run_command("hide", state, rare, "--undo").status == 0
        wait_until(lambda: count_visible_articles() == expected_count, 60 * is_running)
        assert run_command("hide", state, rare).status == 0
        wait_until(lambda: count_visible_articles() == 0, 60 * is_running)
    assert f"topic {rare} has ended" in run_command("name", state, rare, "Rare").log
