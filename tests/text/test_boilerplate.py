import pytest

from nid_stream.text import Encoder
from tests.text.conftest import encode_texts, extract_words, learn_texts


@pytest.mark.parametrize(
    ("template", "word"),
    [
        ("{} Click here to subscribe to our newsletter.", "subscribe"),
        ("{}\n Reuter", "reuter"),
        ("{} (Evening Courier {number} page{number})", "courier"),
        ("Advertisement\n\n{}\n\nAdvertisement\n\nAdvertisement", "advertisement"),
        ("{} {name} Send Facebook Twitter Whatsapp Tumblr Digg Reddit Mail Print", "tumblr"),
        ("LONDON (Newswire) - {}", "newswire"),
        ("Enlarge this image toggle caption {name}\n\n{}", "toggle"),
        ("{} {name} contributed material to this report.", "contributed"),
        ("{} {name} unsubscribe from daily mailings at any point using settings", "unsubscribe"),
    ],
)
def test_a_passage_in_unrelated_stories_is_dropped(article_generator, template, word):
    articles = [article_generator.generate_article() for _ in range(60)]
    texts = [
        template.format(article, name=article_generator.generate_word().title(), number=index)
        for index, article in enumerate(articles)
    ]
    encoder = Encoder(9)
    rows = learn_texts(encoder, texts)
    assert word in rows[0]
    assert not any(word in row for row in rows[20:])
    for row, baseline_row in zip(rows, learn_texts(Encoder(9), articles), strict=True):
        assert baseline_row.items() <= row.items()
    assert encode_texts(encoder.freeze(), texts[-1:]) == rows[-1:]
    prose = f"{article_generator.generate_article()} They {word} gladly."
    assert word in learn_texts(encoder, [prose])[0]


@pytest.mark.parametrize(
    "credit",
    [
        "(Reporting by Ann Lee in Rome and Bo Chan; Editing by Cy Park)",
        "Additional reporting by Ann Lee, writing by Bo Chan",
    ],
)
def test_credits_are_dropped_from_the_first_document(credit):
    words = extract_words(f"Gold prices rose sharply. {credit}")
    assert words == ["gold", "prices", "rose", "sharply"]


@pytest.mark.parametrize("punctuation", ["", "?"])
def test_the_template_of_a_teaser_is_dropped(article_generator, punctuation):
    titles = [
        " ".join(article_generator.generate_word() for _ in range(5)) + punctuation
        for _ in range(60)
    ]
    texts = [
        f"{article_generator.generate_article()}\n"
        f"Now Playing {title} Replay Clip\nComing Shortly {title} 03:08"
        for title in titles
    ]
    rows = learn_texts(Encoder(9), texts)
    template_words = {"playing", "replay", "clip", "shortly"}
    assert template_words <= rows[0].keys()
    for row, title in zip(rows[20:], titles[20:], strict=True):
        assert not template_words & row.keys()
        assert title.split()[0] in row


@pytest.mark.parametrize("counter", ["{} of 12", "{}/12"])
@pytest.mark.parametrize("punctuation", ["", "."])
def test_a_gallery_keeps_its_captions_and_one_title(article_generator, counter, punctuation):
    captions = [article_generator.generate_word() for _ in range(12)]
    text = " ".join(
        f"Show Slide {counter.format(index)} Pictures: Harbour floods {caption}"
        f" on June {index}, 2013{punctuation}"
        for index, caption in enumerate(captions, 1)
    )
    expected_words = ["pictures", "harbour", "floods", *captions]
    assert learn_texts(Encoder(9), [text]) == [dict.fromkeys(expected_words, 1)]


def test_dates_and_scores_are_not_slide_counters():
    text = "Talks began March 3, 1987 and failed March 9, 1987. Leeds 2-1 Hull, Leeds 3-0 York."
    counts = learn_texts(Encoder(9), [text])[0]
    assert counts["march"] == counts["leeds"] == 2


def test_reporting_by_inside_a_sentence_is_not_a_credit():
    text = "Critics fault the biased reporting by Kremlin media outlets."
    assert "kremlin" in extract_words(text)


def test_a_story_keeps_its_recurring_quotation(article_generator):
    quotation = "We shall rebuild every bridge, she vowed."
    texts = [
        f"{article_generator.generate_article(0)} {quotation}"
        if index % 4 == 0
        else article_generator.generate_article()
        for index in range(400)
    ]
    assert all("bridge" in row for row in learn_texts(Encoder(9), texts)[::4])


@pytest.mark.parametrize(
    ("template", "sentence_count"),
    [
        ("Prime Minister Zora Quill {}", 8),
        ("Quill crisis - {}", 1),
        ("Quill. {} Ask Quill why {name}.", 8),
    ],
)
def test_a_recurring_name_is_kept(article_generator, template, sentence_count):
    texts = [
        template.format(
            article_generator.generate_article(sentence_count=sentence_count),
            name=article_generator.generate_word(),
        )
        for _ in range(99)
    ]
    rows = learn_texts(Encoder(9), texts)
    assert all(row["quill"] == template.count("Quill") for row in rows)


def test_a_corpus_of_stock_sentences_keeps_its_words(article_generator):
    pools = [
        [article_generator.generate_sentence(subject) for _ in range(12)] for subject in range(5)
    ]
    texts = [
        " ".join(article_generator.random.sample(pools[index % 5], 4)) for index in range(1000)
    ]
    assert all(sum(row.values()) == 32 for row in learn_texts(Encoder(9, deduplicate=False), texts))
