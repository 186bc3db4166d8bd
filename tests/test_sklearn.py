import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nid_stream.priors import Dirichlet, SingleTopic, draw_corpus
from nid_stream.sklearn import LatentNID
from tests import feeds


@parametrize_with_checks([LatentNID(n_topics=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_classifies_by_topic():
    corpus = draw_corpus(SingleTopic(), 1200, n_topics=4, n_words=300)
    texts, labels = corpus.texts(), corpus.proportions.argmax(axis=1)
    pipeline = make_pipeline(CountVectorizer(), LatentNID(4), LogisticRegression())
    assert pipeline.fit(texts[:1000], labels[:1000]).score(texts[1000:], labels[1000:]) > 0.95


def test_feature_names_give_the_labels():
    vectorizer = CountVectorizer()
    counts = vectorizer.fit_transform(feeds.generate_texts(["bank", "goal"], 200))
    expected = ["bankaa", "goalaa"]
    names = vectorizer.get_feature_names_out()
    for named_estimator in (
        LatentNID(2).fit(counts, feature_names=names),
        LatentNID(2).partial_fit(counts, feature_names=vectorizer.vocabulary_),
        LatentNID(2).fit(pd.DataFrame(counts.toarray(), columns=names)),
    ):
        assert sorted(named_estimator.topic_labels(n_words=1)) == expected
        labels = [topic.label[:6] for topic in named_estimator.model_.snapshot.topics]
        assert sorted(labels) == expected
    unnamed_estimator = LatentNID(3).fit(counts)
    assert sorted(unnamed_estimator.topic_labels(names, n_words=1)) == ["", *expected]
    with pytest.raises(ValueError, match="80 different names"):
        unnamed_estimator.topic_labels(names[1:])
    with pytest.raises(ValueError, match="first fit"):
        unnamed_estimator.partial_fit(counts, feature_names=names)


def test_a_topic_keeps_its_column_while_others_start_and_end():
    topics = draw_corpus(Dirichlet(0.2), 1, n_topics=6, n_words=500).topic_word
    estimator, columns = LatentNID(4, half_life=1500), {}
    for step in range(16):
        active_topics = topics[:4] if step < 7 else topics[2:]
        counts = draw_corpus(Dirichlet(0.2), 1000, seed=step, topic_word=active_topics).counts
        ids = estimator.partial_fit(counts).topic_ids_
        assert set(ids) - {-1} == set(estimator.model_.snapshot.topic_ids)
        for column in np.flatnonzero(ids >= 0):
            assert columns.setdefault(ids[column], column) == column
    assert len(columns) > 4
    distances = np.abs(topics[2:, None] - estimator.components_).sum(axis=2)
    assert distances.min(axis=1).max() < 0.3
    assert estimator.transform(100 * topics[2:]).argmax(1).tolist() == distances.argmin(1).tolist()


def test_columns_without_topics_and_documents_without_words_are_zero():
    corpus = draw_corpus(Dirichlet(0.2), 400, n_topics=3, n_words=100)
    estimator = LatentNID(50).fit(corpus.counts)
    shares, unused_mask = estimator.transform(corpus.counts), estimator.topic_ids_ == -1
    assert 0 < unused_mask.sum() < 50
    assert shares.sum(axis=1) == pytest.approx(1)
    assert not shares[:, unused_mask].any()
    assert estimator.components_.sum(axis=1) == pytest.approx(1.0 - unused_mask, abs=1e-5)
    assert not estimator.transform(np.zeros((1, 100))).any()
