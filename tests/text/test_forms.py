import random

import pytest

from nid_stream import TopicModel
from nid_stream.text import Encoder
from nid_stream.text.forms import group_forms
from tests.text.conftest import learn_texts


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("en", "bank banks | woman women | vote voted voting | iran | iraq"),
        ("de", "land länder landes | kind kindern | wien"),
        ("fi", "poliisi poliisin | helsinki helsingissä | hallitus hallituksen | iran | irak"),
        ("fi", "mies miehen | nainen naisen | rantanen rantasen | sota sodan | biden bidenin"),
        ("en", "москва москве москвы | конец конца | иран | ирак"),
        ("uk", "країна країні | депутат депутатів | війна війну"),
        ("ar", "السوق بالسوق والسوق | الحكومة للحكومة | اسرائيل لاسرائيل"),
        ("hi", "किसान किसानों | लड़की लडकी"),
        ("tr", "belediye belediyesi | seçim seçimler"),
        ("vi", "cảng | cảnh | 港口 | 港湾"),
    ],
)
def test_forms_of_one_word_are_grouped_and_other_words_are_not(language, words):
    families = [family.split() for family in words.split("|")]
    all_words = [word for family in families for word in family]
    assert group_forms(all_words, language) == [
        all_words.index(family[0]) for family in families for _ in family
    ]


def test_a_phrase_does_not_repeat_a_word_in_another_form(article_generator):
    encoder = Encoder(9)
    generate_word = article_generator.generate_word
    texts = [f"{generate_word()} and central banks in {generate_word()}, bank" for _ in range(30)]
    learn_texts(encoder, texts)
    for ranked_words, expected in [
        ("banks bank central", ["central banks"]),
        ("bank banks central", ["bank"]),
    ]:
        assert encoder.build_phrases(encoder.assign_slots(ranked_words.split(), False)) == expected


FEEDS = {
    "ru": ("и в не что он", "москва москве москвы москву", "футбол футбола футболе"),
    "fi": ("ja ei että hän mutta", "poliisi poliisin poliisille", "kaupunki kaupungin kaupungissa"),
    "de": ("und nicht auf für sich", "land länder landes", "kind kinder kindern"),
    "en": ("the and of with that", "bank banks banking", "vote votes voted"),
}


def generate_documents(language, article_generator):
    function_words, *families = (group.split() for group in FEEDS[language])
    generator = random.Random(0)
    for index in range(400):
        words = generator.choices(families[index % 2], k=10)
        words += generator.choices(article_generator.subjects[index % 2], k=10)
        yield generator.sample(function_words + words, 25), words


@pytest.mark.parametrize("language", FEEDS)
def test_no_list_of_a_topic_has_two_forms_but_all_forms_are_learned(language, article_generator):
    model = TopicModel(n_topics=2)
    model.learn_many(
        [" ".join(text) for text, _ in generate_documents(language, article_generator)]
    )
    snapshot = model.refresh()
    families = [set(group.split()) for group in FEEDS[language][1:]]
    assert len(snapshot.topics) == 2
    for topic, weights in zip(snapshot.topics, snapshot.topic_word, strict=True):
        family = next(family for family in families if topic.words[0].word in family)
        word_lists = [[word for word, _ in words] for words in (topic.words, topic.distinctive)]
        assert [len(words) for words in (*word_lists, topic.phrases)] == [25, 10, 12]
        for words in (*word_lists, " ".join(topic.phrases).split(), topic.label.split(", ")):
            assert len(family.intersection(words)) == 1
        assert weights[snapshot.columns_of(list(family))].min() > 0.05
        expected_weights = weights[snapshot.columns_of(word_lists[0])]
        assert [weight for _, weight in topic.words] == pytest.approx(expected_weights, rel=1e-3)


def test_forms_of_counted_words_are_not_grouped(article_generator):
    model = TopicModel(n_topics=2)
    model.learn_many(
        [dict.fromkeys(words, 1) for _, words in generate_documents("en", article_generator)]
    )
    top_words = {frozenset(word for word, _ in topic.words[:3]) for topic in model.refresh().topics}
    assert top_words == {frozenset(group.split()) for group in FEEDS["en"][1:]}
