"""Extract the text of DOCX, RTF and HTML documents, with a blank line after each paragraph."""

import re
from typing import IO
from xml.etree import ElementTree

from nid_stream.sources.formats.exports.factiva import HEADLINE_MARKER
from nid_stream.text.tokens.markup import strip_markup

_DOCX_TAG_TEXT = {"p": "\n\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_HEADLINE_TAG = re.compile(r"""<\w++ class=["']\w+Headline["']>""")
_INLINE_TAG = re.compile(r"</?(?:span|a|b|i|font)(?:\s[^<>]*+)?>", re.IGNORECASE)


def extract_docx_text(xml: IO[bytes]) -> str:
    """Return the text in a DOCX file's `word/document.xml`."""
    fragments = []
    for _, element in ElementTree.iterparse(xml):
        name = element.tag.rpartition("}")[2]
        fragments.append((element.text or "") if name == "t" else _DOCX_TAG_TEXT.get(name, ""))
        element.clear()
    return "".join(fragments)


def extract_rtf_text(data: bytes) -> str:
    """Return the text of an RTF document, in which each cell of a table is a paragraph."""
    from striprtf.striprtf import rtf_to_text

    text: str = rtf_to_text(re.sub(r"\\cell\b", r"\\par", data.decode("latin-1")))
    valid_text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return valid_text.replace("\n", "\n\n")


def extract_html_text(html: str) -> str:
    """Return the text of a web page."""
    html = _HEADLINE_TAG.sub(HEADLINE_MARKER, " ".join(html.split()))
    return strip_markup(re.sub(r"(?i)<br ?/?>", "\n", _INLINE_TAG.sub("", html)))
