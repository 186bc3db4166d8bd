import pickle

import pytest

from nid_stream.text import Encoder
from nid_stream.text.filters.duplicates import RING_CAPACITY
from tests.text.conftest import learn_texts


def detect_duplicates(encoder, texts, titles=None):
    return encoder.encode_texts(texts, titles or [None] * len(texts))[1].tolist()


def test_a_duplicate_is_learned_once_and_empty_texts_are_not_duplicates():
    texts = ["Gold rises", "", "<p>GOLD  rises!</p>", "", "the", "the", "Gold rises 2"]
    bags, is_duplicate = Encoder(9).encode_texts(texts, [None] * 7)
    assert is_duplicate.nonzero()[0].tolist() == [2]
    assert bags.indptr.tolist() == [0, 2, 2, 2, 2, 2, 2, 4]


def test_deduplication_can_be_disabled_and_enabled():
    encoder = Encoder(9, deduplicate=False)
    assert learn_texts(encoder, ["Gold rises"] * 50) == [{"gold": 1, "rises": 1}] * 50
    encoder.configure((), deduplicate=True)
    assert detect_duplicates(encoder, ["Gold rises"] * 2) == [False, True]


@pytest.mark.parametrize("edit", ["words", "longer", "shorter", "headline"])
def test_an_edited_article_is_a_near_duplicate(article_generator, edit):
    texts = [article_generator.generate_article(sentence_count=12) for _ in range(200)]
    encoder = Encoder(9)
    assert not any(detect_duplicates(encoder, texts, ["First take"] * 200))

    def apply_edit(text):
        words = text.split()
        if edit == "words":
            for index in article_generator.random.sample(range(len(words)), 4):
                words[index] = article_generator.generate_word()
        elif edit == "longer":
            words += article_generator.generate_article(sentence_count=2).split()
        return " ".join(words[:-24] if edit == "shorter" else words)

    title = "UPDATE 2-Another angle" if edit == "headline" else "First take"
    edited_texts = [apply_edit(text) for text in texts]
    assert sum(detect_duplicates(encoder, edited_texts, [title] * 200)) >= 198


@pytest.mark.parametrize(
    "template",
    [
        "Shares of {0} fall after profit warning",
        "{0} Corp sets payout. Qtly div 10 cts vs 10 cts prior. Pay April 15. Record March 31. "
        "The board meets again in June to review the payout.",
        "{0} Corp sets dividend. " + "{0} Corp said its board declared a dividend of 10 cents a "
        "share, payable on April 15 to holders of record on March 31, and that it expects profit "
        "for the year to match the forecast it gave to analysts in New York in January, when it "
        "named a finance chief and said that it would sell two plants in Ohio and Texas.",
    ],
)
def test_briefs_from_one_template_are_distinct(article_generator, template):
    texts = [template.format(article_generator.generate_word().title()) for _ in range(300)]
    assert not any(detect_duplicates(Encoder(9), texts))


def test_a_long_shared_footer_does_not_make_duplicates(article_generator):
    footer = article_generator.generate_article(sentence_count=10)
    texts = [
        f"{article_generator.generate_article(sentence_count=2)}\n\n{footer}" for _ in range(100)
    ]
    assert not any(detect_duplicates(Encoder(9), texts)[20:])


def test_the_ring_is_bounded_and_round_trips_through_pickle(article_generator):
    old, recent = article_generator.generate_article(), article_generator.generate_article()
    encoder = Encoder(9)
    filler = [f"gold {index}" for index in range(RING_CAPACITY - 1)]
    assert not any(detect_duplicates(encoder, [old, recent, *filler]))
    for instance in (pickle.loads(pickle.dumps(encoder)), encoder):
        assert all(detect_duplicates(instance, [recent, f"{recent} More.", *filler]))
        assert detect_duplicates(instance, [old]) == [False]


def test_long_texts_from_a_tiny_vocabulary_are_distinct(article_generator):
    texts = [
        " ".join(article_generator.random.choices(article_generator.subjects[0][:8], k=600))
        for _ in range(200)
    ]
    assert not any(detect_duplicates(Encoder(9), texts))


NOTICE = (
    "We use cookies to deliver the Harbour Gazette. Choose accept to allow measurement, adverts "
    "and tailored content on any device. Subscribers enjoy unlimited access to our archive, "
    "puzzles, podcasts and evening briefings. Plans renew monthly until cancelled. Students, "
    "libraries and companies qualify for discounts. Manage your privacy choices in settings."
)


@pytest.mark.parametrize("length", [2, 5])
@pytest.mark.parametrize("layout", ["title", "line"])
def test_different_headlines_over_one_notice_are_learned_and_the_notice_soon_is_not(
    article_generator, length, layout
):
    titles = [
        " ".join(article_generator.generate_word() for _ in range(length)).capitalize()
        for _ in range(60)
    ]
    texts = [NOTICE if layout == "title" else f"{title}\n\n{NOTICE}" for title in titles]
    title_arguments = titles if layout == "title" else [None] * 60
    encoder = Encoder(9)
    rows = learn_texts(encoder, texts, title_arguments)
    assert all(
        row.keys() >= set(title.lower().split()) for row, title in zip(rows, titles, strict=True)
    )
    assert [list(row) for row in rows[8:]] == [title.lower().split() for title in titles[8:]]
    assert all(detect_duplicates(encoder, texts, title_arguments))


def test_headlines_that_start_alike_over_one_notice_are_learned():
    titles = ["Harbour League: Rovers beat United", "Harbour League: Rovers sack coach"]
    assert detect_duplicates(Encoder(9), [NOTICE] * 2, titles) == [False, False]


def test_an_article_under_many_headlines_of_its_own_is_learned_once(article_generator):
    article = article_generator.generate_article(0, sentence_count=12)
    words = [word for word in article_generator.subjects[0] if word in article]
    titles = [" ".join(article_generator.random.sample(words, 4)) for _ in range(30)]
    assert detect_duplicates(Encoder(9), [article] * 30, titles) == [False] + [True] * 29


def test_an_observer_receives_the_row_of_each_document_or_its_original(article_generator):
    first, second = article_generator.generate_article(), article_generator.generate_article()
    rows = []
    texts = [first, "", second, f"{second} More.", first]
    Encoder(9).encode_texts(texts, [None] * 5, observer=lambda words: rows.extend(words.ring_rows))
    assert rows == [0, -1, 1, 1, 0]
