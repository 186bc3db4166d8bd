import numpy as np
import pytest

from nid_stream import NidStreamError, Record, TopicModel, priors
from nid_stream.backfill import history, rounds
from nid_stream.backfill.reading import read_shard
from nid_stream.backfill.refinement import refine_shard
from nid_stream.backfill.sampling import sample_recent_documents
from nid_stream.backfill.survey import survey_shard
from nid_stream.evaluation import Scorer, aligned
from tests.backfill.helpers import (
    DAY_SECONDS,
    START_TIME,
    SerialExecutor,
    generate_dated_articles,
    get_word_counts,
    identify_subject,
    train_by_backfill,
    train_by_streaming,
)
from tests.commands import generate_articles, write_lines


@pytest.fixture(scope="module")
def source_path(tmp_path_factory):
    return write_lines(
        tmp_path_factory.mktemp("archive") / "news.jsonl", generate_dated_articles(6000)
    )


@pytest.fixture(scope="module")
def saved_model_path(source_path):
    path = source_path.with_name("model.npz")
    train_by_backfill(source_path, 3, n_topics=4).save(path)
    return path


def build_records(articles):
    return [
        Record(article["text"], article["title"], article.get("time"), article["id"])
        for article in articles
    ]


@pytest.mark.parametrize("shard_count", [1, 2, 7])
def test_documents_and_words_are_counted_as_in_one_process(tmp_path, shard_count):
    lines = generate_articles(900)
    lines[100:100] = ["{broken", {"text": ""}, lines[99]]
    lines[700:700] = ["{broken too", {"text": "the and of"}]
    path = write_lines(tmp_path / "news.jsonl", lines)
    actual = train_by_backfill(path, shard_count, n_topics=4)
    expected = train_by_streaming(path, n_topics=4)
    assert actual.documents == expected.documents == actual.snapshot.documents
    assert list(actual.documents.values()) == [905, 900, 1, 2, 2]
    assert get_word_counts(actual) == pytest.approx(get_word_counts(expected))
    assert sorted(map(identify_subject, actual.snapshot.topics)) == [0, 1, 2, 3]


@pytest.mark.parametrize("sample_size", [1500, 30_000])
def test_shards_with_different_words_fit_as_well_as_one_process(tmp_path, monkeypatch, sample_size):
    monkeypatch.setattr(rounds, "REFINEMENT_SAMPLE_SIZE", sample_size)
    corpus = priors.draw_corpus(priors.Dirichlet(0.5), 6500, n_topics=8, n_words=1500)
    texts = corpus.texts()
    by_topic = np.argsort(corpus.proportions[:6000].argmax(axis=1), kind="stable")
    sorted_path = write_lines(tmp_path / "cut.jsonl", [{"text": texts[row]} for row in by_topic])
    shuffled_path = write_lines(tmp_path / "mixed.jsonl", [{"text": text} for text in texts[:6000]])
    scorer = Scorer(corpus.counts[:6000], corpus.counts[6000:])
    actual, expected = (
        scorer.compute_perplexity(aligned(model.snapshot, corpus.words))
        for model in (
            train_by_backfill(sorted_path, 8, n_topics=8),
            train_by_streaming(shuffled_path, n_topics=8),
        )
    )
    assert actual < 1.02 * expected


def test_a_run_resumes_with_the_same_topic_ids(saved_model_path):
    model = TopicModel.load(saved_model_path)
    subjects_by_id = {topic.id: identify_subject(topic) for topic in model.snapshot.topics}
    snapshots = [
        *model.learn_records(build_records(generate_dated_articles(4000, 6000))),
        model.refresh(),
    ]
    assert {topic.id: identify_subject(topic) for topic in model.snapshot.topics} == subjects_by_id
    assert not [event for snapshot in snapshots for event in snapshot.events]
    assert model.snapshot.shares == pytest.approx([0.25] * 4, abs=0.01)
    # Nothing in the window is counted twice, and nothing before it is lost.
    topics = model._pipeline.get_state()["engine"]["learner"]["topics"]
    assert topics["mass"].sum() == pytest.approx(10_000 * 40, rel=0.005)


def test_the_snapshot_has_recent_headlines_and_the_whole_history(saved_model_path):
    snapshot = TopicModel.load(saved_model_path).snapshot
    assert snapshot.time == pytest.approx(START_TIME + 60 * DAY_SECONDS, abs=DAY_SECONDS)
    for topic in snapshot.topics:
        assert len(topic.headlines) == 5
        assert all(int(headline.id[1:]) >= 6000 - 4096 for headline in topic.headlines)
        document_counts, times, shares = zip(
            *((point.documents, point.time, point.share) for point in topic.history), strict=True
        )
        assert document_counts[0] < 1000
        assert document_counts[-1] == 6000
        assert list(times) == sorted(times)
        assert shares == pytest.approx([0.25] * len(shares), abs=0.03)


def test_history_sampling_is_unbiased_for_round_robin_subjects(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_DOCUMENTS_PER_POINT", 25)
    path = write_lines(tmp_path / "news.jsonl", generate_articles(4800))
    for topic in train_by_backfill(path, 2, n_topics=4).snapshot.topics:
        assert np.mean([point.share for point in topic.history]) == pytest.approx(0.25, abs=0.08)


def test_duplicates_of_any_shard_are_detected_and_stop_words_can_still_change(saved_model_path):
    model = TopicModel.load(saved_model_path)
    model.learn_records(
        build_records(generate_dated_articles(5) + generate_dated_articles(5, 5990))
    )
    assert model.documents["duplicate"] == 10
    word = model.snapshot.topics[0].words[0].word
    model.configure(stop_words=[word])
    assert word not in model.refresh().words


@pytest.mark.parametrize("half_life", ["5d", 500])
@pytest.mark.parametrize("shard_count", [1, 5])
def test_a_half_life_weighs_words_as_one_process_does(tmp_path, half_life, shard_count):
    articles = generate_dated_articles(3000)
    for index, article in enumerate(articles):
        article["text"] += f" era{index // 500}"
    path = write_lines(tmp_path / "news.jsonl", articles)
    actual = get_word_counts(train_by_backfill(path, shard_count, n_topics=4, half_life=half_life))
    expected = get_word_counts(train_by_streaming(path, n_topics=4, half_life=half_life))
    era_counts = [actual[f"era{era}"] for era in range(6)]
    assert era_counts == pytest.approx([expected[f"era{era}"] for era in range(6)], rel=0.03)
    assert era_counts[4] == pytest.approx(2 * era_counts[3], rel=0.03)


def test_event_time_and_not_the_order_of_files_decides_what_is_recent(tmp_path):
    new_articles = [
        article for article in generate_dated_articles(2000, 9000) if int(article["id"][1:]) % 4 < 2
    ]
    old_articles = [
        article for article in generate_dated_articles(2000) if int(article["id"][1:]) % 4 >= 2
    ]
    paths = [
        write_lines(tmp_path / "a.jsonl", new_articles),
        write_lines(tmp_path / "b.jsonl", old_articles),
    ]
    snapshot = train_by_backfill(paths, 2, n_topics=2, half_life="4d").snapshot
    assert sorted(map(identify_subject, snapshot.topics)) == [0, 1]
    assert snapshot.n_documents == 2000
    assert snapshot.time == pytest.approx(START_TIME + 110 * DAY_SECONDS, abs=DAY_SECONDS)


def test_a_misdated_document_does_not_age_the_archive(tmp_path):
    articles = generate_dated_articles(1200)
    clean_path = write_lines(tmp_path / "clean.jsonl", articles)
    articles[500]["time"] += 3650 * DAY_SECONDS
    model = train_by_backfill(write_lines(tmp_path / "a.jsonl", articles), 3, half_life="5d")
    expected = train_by_streaming(clean_path, half_life="5d").snapshot.word_counts.sum()
    assert model.snapshot.word_counts.sum() == pytest.approx(expected, rel=0.03)


def test_a_lost_spool_changes_nothing_even_if_the_file_has_grown(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", generate_articles(100, 2000))
    paths = [path, write_lines(tmp_path / "b.jsonl", generate_articles(900))]
    expected = train_by_backfill(paths, 2, n_topics=4)

    class AppendingExecutor(SerialExecutor):
        def map_tasks(self, function, *arguments):
            if function not in (read_shard, survey_shard):
                write_lines(path, generate_articles(50, 900), "a")
            return super().map_tasks(function, *arguments)

    actual = train_by_backfill(
        paths, 2, AppendingExecutor(tmp_path / "lost", loses_spools=True), n_topics=4
    )
    assert actual.documents == expected.documents
    np.testing.assert_allclose(actual.snapshot.topic_word, expected.snapshot.topic_word, atol=1e-6)


def test_a_lost_spool_is_not_rebuilt_from_changed_records(tmp_path):
    path = write_lines(tmp_path / "news.jsonl", generate_articles(600))

    class RewritingExecutor(SerialExecutor):
        def map_tasks(self, function, *arguments):
            if function is sample_recent_documents:
                write_lines(path, generate_articles(300) + generate_articles(300, 700))
            return super().map_tasks(function, *arguments)

    with pytest.raises(NidStreamError, match="changed"):
        train_by_backfill(
            path, 1, RewritingExecutor(tmp_path / "lost", loses_spools=True), n_topics=4
        )


def test_result_size_does_not_grow_with_shard_size(tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_BLOCK_DOCUMENTS", 1000)
    sizes = []
    for article_count in (4500, 13_500):
        articles = [
            {"text": f"{article['text']} only{article['id']}"}
            for article in generate_articles(article_count, length=20)
        ]
        executor = SerialExecutor(tmp_path / str(article_count))
        path = tmp_path / f"{article_count}.jsonl"
        settings = {"n_topics": 4, "max_words": 1500, "deduplicate": False}
        model = train_by_backfill(write_lines(path, articles), 1, executor, **settings)
        assert len(model.snapshot.words) <= 1500
        assert sorted(map(identify_subject, model.snapshot.topics)) == [0, 1, 2, 3]
        sizes.append(
            {name: max(result_sizes) for name, result_sizes in executor.result_sizes.items()}
        )
    names = [survey_shard.__name__, refine_shard.__name__, sample_recent_documents.__name__]
    assert all(sizes[1][name] < 1.3 * sizes[0][name] for name in names)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_topics": 4, "refine": False, "damping": False},
        {"n_topics": 4, "prior": "single-topic"},
    ],
)
def test_other_estimators_find_the_subjects(source_path, tmp_path, settings):
    model = train_by_backfill(source_path, 2, SerialExecutor(tmp_path / "spools"), **settings)
    assert sorted(map(identify_subject, model.snapshot.topics)) == [0, 1, 2, 3]


def test_the_topic_count_can_be_estimated_from_the_moments(tmp_path):
    corpus = priors.draw_corpus(priors.Dirichlet(0.5), 6000, n_topics=7, n_words=1000)
    path = write_lines(tmp_path / "news.jsonl", [{"text": text} for text in corpus.texts()])
    assert len(train_by_backfill(path, 3, n_topics="auto").snapshot.topics) == 7


@pytest.mark.parametrize("size", [1, 9, 40])
def test_a_tiny_archive_makes_a_state_that_can_grow(tmp_path, size):
    model = train_by_backfill(
        write_lines(tmp_path / "news.jsonl", generate_articles(size)), 4, n_topics=4
    )
    assert model.documents["learned"] == size and bool(model.snapshot.topics) == (size >= 10)
    model.learn_records(build_records(generate_articles(600, size)))
    assert sorted(map(identify_subject, model.refresh().topics)) == [0, 1, 2, 3]


def test_unusable_input_is_rejected(tmp_path):
    broken_path = write_lines(
        tmp_path / "broken.jsonl", [*generate_articles(300), *["{broken"] * 150]
    )
    with pytest.raises(NidStreamError, match=r"mostly unusable.*--skip-unusable"):
        train_by_backfill(broken_path, 1)
    with pytest.raises(NidStreamError, match="no document to learn"):
        train_by_backfill(write_lines(tmp_path / "empty.jsonl", [{"text": "the and of"}] * 5), 2)
