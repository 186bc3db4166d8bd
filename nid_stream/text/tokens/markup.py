"""Strip HTML from text that may or may not be HTML.

A parser would also remove the "<b and c>" of a formula, and the "<ARV>" or "<Acme Corp>" by which
wire services name a company. So only text that matches the pattern of a real tag is removed.
"""

import html
import re
from html.entities import html5

_INLINE_TAGS = "a|abbr|b|cite|code|em|font|i|mark|s|small|span|strong|u|wbr"
_BLOCK_TAGS = (
    "article|blockquote|body|br|caption|center|dd|div|dl|dt|figcaption|figure|footer|h[1-6]|head"
    "|header|hr|html|img|li|ol|p|pre|section|sub|sup|table|tbody|td|th|thead|title|tr|ul"
)
_TAG_NAME = r"[a-zA-Z][\w:-]*+"
# A tag may be truncated by the end of the text, as in summaries.
_ATTRIBUTES = r"""\s[^<>=]*+=(?:\s*+"[^"]{0,2000}+"(?=[\s/>])|[^<>=]++=?|=)*+(?:>|\Z)"""

_MARKUP = re.compile(
    rf"""<(?:
        (?i:(?P<code>script|style)(?:\s[^<>]*+)?>.*?(?:</(?P=code)\s*>|\Z))
      | !--.*?(?:-->|\Z)
      | !\[CDATA\[
      | [!?][a-zA-Z\[][^<>]*+>
      | (?P<inline>/?(?i:{_INLINE_TAGS})(?:\s*+/?>|{_ATTRIBUTES})(?!<[^/]))
      | /{_TAG_NAME}\s*+>
      | {_TAG_NAME}(?:\s*+/>|{_ATTRIBUTES})
      | (?:(?i:{_INLINE_TAGS}|{_BLOCK_TAGS})|[a-z][a-z0-9:-]*+)\s*+>
      | (?:audio|video|details|iframe|input|button|option|div|p|table|td)\s[a-z\s-]*+>
    )""",
    re.VERBOSE | re.DOTALL,
)
_UNAMBIGUOUS_MARKUP = re.compile(
    r"</|/>|<[!?]|<(?:br|p)>|<[^<>=]*+=|\A\s*<(?:div|b|i|h\d)>", re.IGNORECASE
)
_ENTITY = re.compile(r"&(?:amp;){0,4}(?:#\d{1,7};?|#[xX][\da-fA-F]{1,6};?|[a-zA-Z]\w{1,31};|nbsp)")


def strip_markup(text: str) -> str:
    """Return `text` without tags, scripts, styles or comments, and with entities decoded.

    >>> strip_markup("<b>AT&amp;T</b> buys <ARV> if a < b")
    'AT&T buys <ARV> if a < b'
    """
    text = _strip_tags(text)
    if "&" in text:
        # Feeds often escape their HTML, so decoding can uncover more tags.
        text = _strip_tags(_ENTITY.sub(_decode_entity, text))
    return text


def strip_title_markup(title: str) -> str:
    """Apply `strip_markup`, but retain an unclosed bare tag, which is the headline's subject.

    >>> strip_title_markup("The &lt;video&gt; tag"), strip_title_markup("<i>Hamlet</i> opens")
    ('The <video> tag', 'Hamlet opens')
    """
    decoded = _ENTITY.sub(_decode_entity, title) if "&" in title else title
    has_markup = "<" in decoded and _UNAMBIGUOUS_MARKUP.search(decoded)
    return strip_markup(title) if has_markup else decoded


def _strip_tags(text: str) -> str:
    if "<" not in text:
        return text
    return _MARKUP.sub(lambda tag: "" if tag["inline"] else "\n\n", text).strip()


def _decode_entity(entity: re.Match[str]) -> str:
    name = entity[0][1:].replace("amp;", "") or "amp;"
    if name.startswith("#"):
        return html.unescape(f"&{name}")
    return html5.get(name, " " if name.islower() else entity[0])
