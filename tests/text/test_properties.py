"""Property tests of markup, the scanner and the encoder, on text that targets their edge cases."""

import html
import itertools
import pickle
import unicodedata
from unittest import mock

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nid_stream.text import Encoder, keys, reader
from nid_stream.text.tokens.markup import strip_markup
from nid_stream.text.tokens.scanner import MAX_WORD_LENGTH, WORD
from nid_stream.text.tokens.tokenizing import tokenize
from tests.text.conftest import ArticleGenerator, encode_texts, learn_texts

SPECIAL_CHARACTERS = [
    *"aAUSsnßΣςİIı19.,'’-&_:/@|(<> \n\r\0\xad\u0301\u093cﬁｶﾞ中のは정부أك",
    "\ud800",
]
TRIGGER_WORDS = (
    "U.S www com :// MORE Photo by Reuters AP Read Related Ann Lee Reporting Slide of New May the "
    "und 'da <p> </p> &amp; &#10; <!--"
)
fragments = st.lists(
    st.sampled_from(
        [
            *SPECIAL_CHARACTERS,
            *TRIGGER_WORDS.split(),
            *(f"{word} " for word in TRIGGER_WORDS.split()),
        ]
    )
    | st.characters(),
    max_size=30,
).map("".join)
words = st.lists(st.text("bcdfgé中", min_size=1, max_size=5), min_size=1, max_size=8)

_ARTICLE_GENERATOR = ArticleGenerator()
PASSAGES = [
    *(_ARTICLE_GENERATOR.generate_article(sentence_count=3) for _ in range(8)),
    "Click here to subscribe to our evening newsletter.",
    "Die Regierung hat sich nicht auf einen Haushalt geeinigt, und das war teuer.",
    "Show Slide 1 of 9 Harbour floods Show Slide 2 of 9 Harbour floods",
    "\nNow Playing floods hit old Rome Replay\nUp Next floods hit old Rome\n",
    "North Korea and the Bank of England",
]
texts = st.lists(st.sampled_from(PASSAGES) | fragments, max_size=4).map(" ".join)
feeds = st.lists(st.tuples(texts, st.none() | fragments), max_size=20)


def tokenize_to_pairs(texts, titles=None):
    tokens = tokenize(texts, titles or [None] * len(texts))
    pairs = list(zip(tokens.keys.tolist(), tokens.flags.tolist(), strict=True))
    return [pairs[start:stop] for start, stop in itertools.pairwise(tokens.indptr)]


@given(fragments.map(lambda text: text.replace("<", "").replace("&", "")))
def test_text_without_tags_or_entities_is_unchanged(text):
    assert strip_markup(text) == text


@given(words, st.data(), st.booleans())
def test_markup_around_words_leaves_just_the_words(words, data, is_escaped):
    wrappers = st.sampled_from(
        [
            "<p>{}</p>",
            " <b>{}</b> ",
            '<div class="a > b" id=c>{}</div>',
            "<!-- <p>hidden -->{}<br/>",
            "<script>if (a < b) hidden()</script>{} ",
        ]
    )
    page = "".join(data.draw(wrappers).format(word) for word in words)
    assert strip_markup(html.escape(page) if is_escaped else page).split() == words


@given(words, st.data())
def test_entities_decode_to_their_characters(words, data):
    text, forms = " ".join(words), st.sampled_from(["{0}", "&#{1};", "&#x{1:x};"])
    assert strip_markup("".join(data.draw(forms).format(c, ord(c)) for c in text)) == text


@settings(max_examples=300)
@given(st.lists(st.tuples(fragments, st.none() | fragments), max_size=5))
@example([("-", None), ("a'", "/"), ("by", None), ("Reuters/", None), ("MORE", None)])
def test_tokenization_is_independent_of_adjacent_documents(documents):
    batch_tokens = tokenize_to_pairs(
        [text for text, _ in documents], [title for _, title in documents]
    )
    assert batch_tokens == [tokenize_to_pairs([text], [title])[0] for text, title in documents]


@settings(max_examples=300)
@given(fragments)
def test_a_word_has_the_key_of_its_spelling(text):
    tokens = tokenize([text], [None])
    positions = np.flatnonzero(tokens.flags & WORD)
    spellings = tokens.spell(positions)
    assert keys.compute_keys(spellings).tolist() == tokens.keys[positions].tolist()
    assert all(len(word) <= MAX_WORD_LENGTH and word.split() == [word] for word in spellings)


@settings(max_examples=300)
@given(st.text("auUSzÀäÞßÿ×÷ł", min_size=1, max_size=18), st.text("aS1 .,:'-&\n", max_size=4))
@example("abcdefghijklmnop", "")
@example("Abc", ". S")
def test_the_fast_path_and_the_general_path_agree(word, suffix):
    # A word that follows a token without a space never takes the fast path.
    assert tokenize_to_pairs([f"10,{word}{suffix}"]) == tokenize_to_pairs([f"10, {word}{suffix}"])


@given(st.text("aeéñüçğİåßйё한국ガ .'-"))
def test_composed_and_decomposed_text_have_the_same_tokens(text):
    assert tokenize_to_pairs([unicodedata.normalize("NFD", text)]) == tokenize_to_pairs([text])


@settings(max_examples=40)
@given(feeds, st.lists(st.integers(0, 20), max_size=4), st.sampled_from([None, str.split]))
def test_batches_threads_and_saving_do_not_change_what_is_learned(feed, split_indices, tokenizer):
    texts, titles = [text for text, _ in feed], [title for _, title in feed]
    reference_encoder = Encoder(9, tokenizer=tokenizer)
    batched_encoder = Encoder(9, tokenizer=tokenizer)
    rows = []
    expected = learn_texts(reference_encoder, texts, titles)
    with mock.patch.multiple(reader, _CHUNK_CHARACTERS=300, get_thread_count=lambda: 3):
        for start, stop in itertools.pairwise([0, *sorted(split_indices), len(feed)]):
            rows += learn_texts(batched_encoder, texts[start:stop], titles[start:stop])
            batched_encoder = pickle.loads(pickle.dumps(batched_encoder))
    assert rows == expected
    np.testing.assert_equal(batched_encoder.get_state(), reference_encoder.get_state())
    slots, lexicon = np.arange(min(len(reference_encoder), 12)), reference_encoder.freeze()
    assert batched_encoder.build_phrases(slots) == reference_encoder.build_phrases(slots)
    assert encode_texts(batched_encoder.freeze(), texts) == [
        encode_texts(lexicon, [text])[0] for text in texts
    ]
