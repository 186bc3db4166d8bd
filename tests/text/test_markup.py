import subprocess
import sys

import pytest

from nid_stream.text.tokens.markup import strip_markup
from tests.text.conftest import extract_words


@pytest.mark.parametrize(
    "html",
    [
        '<div class="story"><p>gold</p><p>price</p></div>',
        "gold<br>price<BR/>",
        "<b>g</b>old <a href=/x target=_blank>price</a>",
        "<span>gold</span><span>price</span>",
        '<img alt="tin > zinc" src="x.png">gold price',
        "<script>var tin = 1 < 2;</script>gold<STYLE media=all>p {color: red}</style>price",
        "<!DOCTYPE html><!-- tin <p> zinc -->gold <o:p>price</o:p>",
        "<![CDATA[gold price]]>",
        "gold&nbsp;price&hellip;&#8217;&#x201d;",
        "gold&amp;nbsp;price &amp; &madeup;",
        "&lt;p class=&quot;lead&quot;&gt;gold&lt;/p&gt;price",
        "&amp;lt;strong&amp;gt;gold price",
        "<video controls>gold</video> price",
        'gold price <a href="https://cut.example/sho',
        "gold price <script>var cut",
    ],
)
def test_markup_never_becomes_words(html):
    assert extract_words(html) == ["gold", "price"]


@pytest.mark.parametrize(
    "text",
    [
        "if a < b and c > d",
        "costs<profits and gains>losses",
        "Arvin <ARV> buys <Banco Central SA>",
        "R&D at AT&T; Q&A; fish &notable chips",
    ],
)
def test_plain_text_is_unchanged(text):
    assert strip_markup(text) == text


def test_entities_decode_to_letters():
    assert extract_words("caf&eacute; cafe&#x301; Z&uuml;rich") == ["café", "zürich"]


@pytest.mark.parametrize(
    "fragment", ["<", "<a ", '<a b="', "<a b=c ", "<!", "<p x", "&amp;", "&#9"]
)
def test_unclosed_markup_is_read_in_one_pass(fragment):
    assert extract_words(f"gold {fragment * 100_000}")[0] == "gold"


def test_markup_and_the_stop_list_do_not_import_numpy():
    code = (
        "import sys, nid_stream.text.tokens.markup; from nid_stream import STOP_WORDS;"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False, timeout=120).returncode == 0
