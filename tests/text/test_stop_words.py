import random

import pytest

from nid_stream.text import STOP_WORDS, Encoder
from tests.text.conftest import encode_texts, extract_words, learn_texts

GERMAN = "Die Regierung hat sich nicht auf einen Haushalt geeinigt, und das war für die Bahn teuer"
ENGLISH = "The man said that he would not die in a war which they had lost, and took his hat"


def test_the_english_list_omits_news_subjects():
    assert {"the", "said", "according", "tuesday"} <= STOP_WORDS
    text = "state world fire bill computer research war right home power interest system"
    assert extract_words(text) == text.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (GERMAN, "regierung haushalt geeinigt bahn teuer"),
        (ENGLISH, "man die war lost hat"),
        ("Man dies in war", "man dies war"),
        ("china bank nato asia " * 9, "china bank nato asia"),
        (
            "Poliisi kertoo, että mies ei ole vielä kotona mutta hän on turvassa",
            "poliisi mies kotona turvassa",
        ),
        (
            "O estado não tem dinheiro para os hospitais, disse ele à imprensa",
            "estado dinheiro hospitais imprensa",
        ),
        (
            "Le président a déclaré que les impôts ne seront pas dans le budget",
            "président impôts budget",
        ),
        ("El gobierno dijo que no hay acuerdo con los sindicatos por ahora", "gobierno sindicatos"),
        ("Президент заявил, что война не будет для них долгой", "президент война долгой"),
        ("सरकार ने कहा कि संसद में बजट पर चर्चा है", "सरकार संसद बजट चर्चा"),
    ],
)
def test_function_words_are_dropped_in_each_language(text, expected):
    assert extract_words(text) == expected.split()


@pytest.mark.parametrize("german_share", [1, 9])
def test_headlines_in_a_mixed_feed(german_share):
    encoder = Encoder(1000, deduplicate=False)
    learn_texts(encoder, ([GERMAN] * german_share + [ENGLISH] * (10 - german_share)) * 5)
    headlines = ["Die Bahn war teuer", "Man lost in the war"]
    expected = [{"bahn": 1, "teuer": 1}, {"man": 1, "lost": 1, "war": 1}]
    assert encode_texts(encoder.freeze(), headlines) == expected
    assert learn_texts(encoder, headlines) == expected


def test_an_ambiguous_headline_defaults_to_the_language_of_the_feed():
    encoder = Encoder(1000, deduplicate=False)
    last_row = learn_texts(encoder, [GERMAN] * 30 + ["Die Piloten streiken"])[-1]
    assert last_row.keys() == {"piloten", "streiken"}


def test_a_bilingual_text_uses_both_stop_lists():
    assert not {"nicht", "und", "would", "which"} & set(extract_words(f"{GERMAN}. {ENGLISH}"))


def test_custom_stop_words_are_tokenized_like_text():
    stop_words = ["REUTERS", "Cafe\u0301", "U.S.", "Straße", "acme's"]
    assert extract_words("Reuters café US strasse Acme gold", stop_words=stop_words) == ["gold"]


@pytest.mark.parametrize("function_share", [0.3, 0.02])
def test_unlisted_function_words_are_detected_by_frequency(article_generator, function_share):
    generator = random.Random(0)
    function_words = ["þá", "að", "við", "því"]
    content_words = [article_generator.generate_word() for _ in range(20_000)]
    texts = [
        " ".join(
            generator.choice(
                function_words if generator.random() < function_share else content_words
            )
            for _ in range(100)
        )
        + " þá Íran"
        for _ in range(200)
    ]
    encoder = Encoder(100_000)
    last_row = learn_texts(encoder, texts)[-1]
    assert "íran" in last_row
    assert ("þá" in last_row) == (function_share < 0.1)
    assert encode_texts(encoder.freeze(), texts[-1:]) == [last_row]


def test_a_small_vocabulary_of_short_words_is_kept():
    generator = random.Random(0)
    words = ["oil", "gas", "tax", "gold", "coal", "bond", "loan", "debt"]
    texts = [" ".join(generator.choices(words, k=50)) for _ in range(300)]
    rows = learn_texts(Encoder(99, deduplicate=False), texts)
    assert all(sum(row.values()) == 50 for row in rows)
