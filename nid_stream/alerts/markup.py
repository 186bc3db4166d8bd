"""Escape text from feeds, so that each notification service displays it literally."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

_ZERO_WIDTH_SPACE = "\u200b"
_JOINERS = "\u200c\u200d"
"""Invisible, but part of the spelling of Persian, of Indian scripts and of emoji."""

# Apprise passes these through in every format, and no single escape works for every service. A
# zero-width space after the first character disables them in all services.
_COMMAND_PATTERN = re.compile(
    r"""
    @(?=\S)                     # a mention, such as @everyone or @channel
    | <(?=[!@\#] | /?at\b | users/ | \w+:)  # a mention or link in Slack, Teams or Google Chat
    | \](?=\()                  # a link that hides its address, in Markdown
    | \{(?=\{)                  # a function in a card for Teams
    | =(?=\?)                   # an encoded word in a mail header
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MARKDOWN_SYNTAX_PATTERN = re.compile(r"[\\`*_~|<>\[\]]|&(?=#?\w+;)|^[#+=-]")
_LIST_NUMBER_PATTERN = re.compile(r"^(\d+)([.)](?: |$))")
_URL_RESERVED_CHARACTERS = ":/?#[]@!$&'()*+,;="
"""Percent-encoding one of these gives a different URL (RFC 3986, section 2.2)."""
_URL_COMMAND_PATTERN = re.compile(r"@(?=(?:everyone|here|channel|all)\b)|\](?=\()", re.IGNORECASE)
"""The start of a mention of a whole channel, or the middle of a Markdown link."""


def escape_plain_text(text: str) -> str:
    r"""Return text on one line, without control characters, mentions or other commands.

    >>> escape_plain_text("Rates\r\nrise, @everyone")
    'Rates rise, @\u200beveryone'
    """
    printable_text = "".join(c if c.isprintable() or c in _JOINERS else " " for c in text)
    return _COMMAND_PATTERN.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", " ".join(printable_text.split()))


def _escape_markdown(text: str) -> str:
    escaped_text = _MARKDOWN_SYNTAX_PATTERN.sub(r"\\\g<0>", escape_plain_text(text))
    return _LIST_NUMBER_PATTERN.sub(r"\1\\\2", escaped_text)


def sanitize_url(link: str | None) -> str | None:
    """Percent-encode what a URL cannot contain, and commands. Return None unless it is HTTP(S).

    >>> sanitize_url("https://example.org/@a_(b)!?c=<d>"), sanitize_url("javascript:alert(1)")
    ('https://example.org/@a_(b)!?c=%3Cd%3E', None)
    """
    if not link or not link.strip().lower().startswith(("http://", "https://")):
        return None
    url = quote(link.strip(), safe=f"%{_URL_RESERVED_CHARACTERS}", errors="replace")
    return _URL_COMMAND_PATTERN.sub(lambda match: quote(match[0]), url)


def _format_markdown_link(url: str) -> str:
    """Return a link labelled with the host. Unpaired parentheses would end it, so are encoded."""
    if re.search(r"[()]", re.sub(r"\([^()]*\)", "", url)):
        url = url.replace("(", "%28").replace(")", "%29")
    return f"[{_escape_markdown(url.split('/')[2])}]({url})"


class Markup(NamedTuple):
    """A message format: how to escape text, format a sanitized URL and separate lines."""

    escape_text: Callable[[str], str]
    format_link: Callable[[str], str]
    line_break: str


PLAIN = Markup(escape_plain_text, str, "\n")
CHAT = Markup(_escape_markdown, str, "\n")
"""For services that show plain messages as Markdown, and make links of bare addresses."""
MARKDOWN = Markup(_escape_markdown, _format_markdown_link, "  \n")
HTML = Markup(
    lambda text: html.escape(escape_plain_text(text)),
    lambda link: '<a href="{0}">{0}</a>'.format(html.escape(link)),
    "<br>",
)
