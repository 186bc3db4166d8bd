import pandas as pd
import pytest
from river import base, checks, datasets, feature_extraction, linear_model, preprocessing

from nid_stream import STOP_WORDS, TopicModel
from tests import feeds

[UNIT_TEST_PARAMETERS] = TopicModel._unit_test_params()


def test_rivers_checks_pass_with_no_skips_and_topics_that_really_form():
    model = TopicModel(**UNIT_TEST_PARAMETERS)
    assert not model._unit_test_skips()
    assert base.tags.TEXT_INPUT not in model._tags
    checks.check_estimator(model)
    for x, _ in datasets.TrumpApproval().take(30):
        model.learn_one(x)
    assert sum(model.transform_one(x).values()) == pytest.approx(1)


def test_a_classifier_learns_from_topics_of_a_bag_of_words():
    words = feature_extraction.BagOfWords(stop_words=STOP_WORDS, ngram_range=(1, 2))
    topics = TopicModel(2)
    pipeline = words | topics | preprocessing.StandardScaler() | linear_model.LogisticRegression()
    is_correct = []
    for text in feeds.generate_texts(["bank", "goal"], 600):
        is_correct.append(pipeline.predict_one(text) == text.startswith("bank"))
        pipeline.learn_one(f"the {text}", text.startswith("bank"))
    assert all(is_correct[-100:])
    assert "bankaa bankab" in topics.snapshot.words
    assert "the" not in topics.snapshot.words


def test_mini_batches_pass_through_a_pipeline_as_data_frames():
    texts = pd.Series(feeds.generate_texts(["bank", "goal"], 400), index=range(100, 500))
    pipeline = feature_extraction.BagOfWords() | (model := TopicModel(2))
    pipeline.learn_many(texts)
    shares = pipeline.transform_many(texts[:5])
    assert list(shares.index) == list(range(100, 105))
    assert tuple(shares.columns) == model.snapshot.topic_ids
    assert shares.loc[100].to_dict() == pytest.approx(pipeline.transform_one(texts[100]))
    assert model.transform_many(texts[:5]).to_numpy() == pytest.approx(shares.to_numpy(), abs=1e-4)
