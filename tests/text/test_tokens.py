import random
import unicodedata

import numpy as np
import pytest

from nid_stream import NidStreamError
from nid_stream.text import Encoder, keys
from nid_stream.text.tokens import characters
from nid_stream.text.tokens.scanner import MAX_WORD_LENGTH, WORD
from nid_stream.text.tokens.tokenizing import tokenize
from tests.text.conftest import extract_words, learn_texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Banks raise RATES, banks", "banks raise rates"),
        ("Trump's and Trump’s voters' bank", "trump voters bank"),
        ("O'Brien don't, we'll they’re Shi'ite", "o'brien shi'ite"),
        ("The U.S. and U.S envoy told us of US aid", "u.s. envoy aid"),
        ("U.N. envoy, UN envoy", "un envoy"),
        ("covid-19 COVID‑19 G20 F-35 5G 23andMe", "covid-19 g20 f-35 5g 23andme"),
        ("e-mail oil-rich AT&T S&P", "e-mail oil rich at&t s&p"),
        ("gold 2020 3.5 1,000 21st 1990s $5M 10am x", "gold"),
        ("gold https://a.example/oil?b=c www.oil.example pic.site.com/oil tin", "gold tin"),
        ("gold ann.lee@mail.example.org tin @desk #vote", "gold tin desk vote"),
        ("[gold price](https://a.example/oil) tin", "gold price tin"),
        ("Amazon.com grew.Profits fell", "amazon grew profits fell"),
        (
            "par\xadlia\xadment\u200bvote\ufeff ﬁnance Ｔｏｋｙｏ Acme™",
            "parliament vote finance tokyo acme",
        ),
        ("café CAFÉ cafe\u0301 cafe", "café cafe"),
        ("Straße STRASSE STRAẞE", "straße"),
        ("ΣΕΙΣΜΌΣ σεισμός", "σεισμός"),
        ("İstanbul istanbul", "istanbul"),
        ("प्रधानमंत्री संसद। தமிழ்நாடு", "प्रधानमंत्री संसद தமிழ்நாடு"),
        ("NHL:ssä pelaaja", "nhl pelaaja"),
        ("l'économie d’Europe", "économie europe"),
        ("gold\0tin \ud800 zinc\udfff 🙂 ❤️", "gold tin zinc"),
        ("New York has a new mayor", "new york mayor"),
        ("Theresa May may resign in May", "theresa may resign"),
        ("政府今天宣布了新的经济政策", "政府 宣布 经济 政策"),
        ("東京で首相が経済を議論した。iPhoneの価格", "東京 首相 経済 議論 iphone 価格"),
    ],
)
def test_words_are_extracted(text, expected):
    assert extract_words(text) == expected.split()


def test_words_over_the_maximum_length_are_dropped():
    max_length_word = "k" * MAX_WORD_LENGTH
    text = f"{max_length_word} {max_length_word}k {'z' * 1_000_000}"
    assert extract_words(text) == [max_length_word]


def test_title_and_text_are_both_counted_and_kept_apart():
    assert learn_texts(Encoder(9), ["price gold"], ["Gold"]) == [{"gold": 2, "price": 1}]


def test_normal_forms_agree():
    text = "Việt Nam, 대통령 선거, São Tomé, йогурт, ガス"
    assert extract_words(unicodedata.normalize("NFD", text)) == extract_words(text)
    assert "대통령" in extract_words(text)


def test_any_token_has_the_key_of_its_spelling():
    # A saved vocabulary is its spellings, so a word whose key differed would be lost on loading.
    generator = random.Random(0)
    fragments = [*"aUSusßẞΣσςİı19.'’-&_:/@ \n\0\xad\u0301\u200cﬁｶﾞ中क्", "U.S", "www", "\ud800"]
    texts = ["".join(generator.choices(fragments, k=12)) for _ in range(20_000)]
    texts += [f"a{chr(code)}b {chr(code) * 2}" for code in range(0x3400)]
    tokens = tokenize(texts, [None] * len(texts))
    positions = np.flatnonzero(tokens.flags & WORD)
    words = tokens.spell(positions)
    mismatch_mask = keys.compute_keys(words) != tokens.keys[positions]
    assert len(words) > 20_000
    assert [words[index] for index in np.flatnonzero(mismatch_mask)] == []


def test_constant_keys_are_those_of_the_kernels():
    expected = [keys.BY_KEY, keys.UNITED_STATES_KEY, keys.DOMAIN_KEYS[0]]
    assert keys.compute_keys(["by", "u.s.", "com"]).tolist() == expected


def test_custom_tokens_are_unchanged_except_for_stop_words():
    words = extract_words(
        "<p>The|C++|New Delhi|42|Noise|x|</p>",
        tokenizer=lambda text: iter(text.split("|")),
        stop_words=["noise"],
    )
    assert words == ["C++", "New Delhi", "42", "x"]


@pytest.mark.parametrize("tokenizer", [str.lower, len, lambda text: [1]])
def test_an_invalid_tokenizer_result_raises(tokenizer):
    with pytest.raises(NidStreamError, match="tokenizer must return"):
        extract_words("gold", tokenizer=tokenizer)


def test_a_long_sequence_of_combining_marks_is_dropped():
    assert extract_words("gold" + "\u0301\u0323" * 20_000 + " tin") == ["gold", "tin"]


def test_common_characters_need_no_preprocessing():
    common_codes = [
        code for code in range(0x3000) if not characters._UNCOMMON_SPAN.match(chr(code))
    ]
    entries = characters.CHARACTER_TABLE[common_codes]
    assert entries.all()
    assert not (entries & (characters.NEEDS_NORMALIZATION | characters.NEEDS_REWRITE)).any()
