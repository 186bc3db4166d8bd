"""Read RSS and Atom feeds, and select their encoding.

Items are parsed separately, so that a malformed item does not affect the others.
"""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from typing import Any, cast

import webencodings

from nid_stream.config.reading import DEFAULT_READ_OPTIONS
from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, describe_decode_error
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.chunks import Chunk, Cursor, batch_items, iter_indexed_chunks
from nid_stream.sources.formats.input_stream import InputStream
from nid_stream.text.tokens.markup import strip_markup
from nid_stream.utils.log_deduplicator import LogDeduplicator

_XML_ENCODING_DECLARATION = re.compile(rb"""\s*<\?xml[^>]{0,200}?encoding\s*=\s*["']([\w.:-]+)""")


def select_encoding(head: bytes, user_encoding: str | None, charset: str | None = None) -> str:
    """Return the codec name for the feed that starts with `head`.

    The server's `charset` outranks the XML declaration (RFC 7303), and `user_encoding` outranks
    both. A feed that is labelled UTF-8 is always UTF-8: any other codec would silently garble it.
    """
    declaration = _XML_ENCODING_DECLARATION.match(head)
    declared_codec = _get_codec_name(declaration[1].decode()) if declaration else None
    server_codec = _get_codec_name(charset or "")
    if head.startswith(codecs.BOM_UTF8) or (declared_codec or server_codec) == "utf-8":
        return "utf-8"
    return _get_codec_name(user_encoding or "") or server_codec or declared_codec or "utf-8"


def _get_codec_name(label: str) -> str | None:
    """Return the codec that browsers use for `label`: "Shift_JIS" includes Microsoft extensions."""
    web_encoding = webencodings.lookup(label)
    try:
        name = codecs.lookup(web_encoding.codec_info.name if web_encoding else label).name
        # The label was readable as ASCII, so ignore codecs that are not ASCII-compatible, such as
        # UTF-16.
        return ("gb18030" if name == "gbk" else name) if "<?".encode(name) == b"<?" else None
    except LookupError, UnicodeError:
        return None


_MAX_PROLOG_CHARS = 1 << 17
_COLUMNS = ("content", "title", "published", "updated", "id", "link", "outlet")
_ROOT_NAME = r"(?:[\w.-]+:)?(?:rss|feed|RDF)"
_ROOT_TAG = re.compile(rf"<({_ROOT_NAME})(?:\s[^<>]{{0,10000}})?>")
_AMPERSAND = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)", re.DOTALL
)
_CDATA_OR_COMMENT = r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
_ITEM_TAG = re.compile(
    rf"{_CDATA_OR_COMMENT}|<(/?)((?:[\w.-]+:)?(?:item|entry))(?:\s[^<>]*)?>", re.DOTALL
)
_MEDIA_PREFIX = re.compile(r"""xmlns:([\w.-]+)\s*=\s*["']https?://search\.yahoo\.com/mrss""")
_TAG = re.compile(rf"{_CDATA_OR_COMMENT}|<(/?)(?:([\w.-]++):)?([\w.-]++)([^<>]*+)>", re.DOTALL)
_CAPTION = re.compile(r"<figcaption\b.*?(?:</figcaption>|\Z)", re.DOTALL)
_CHARACTER_REFERENCES = re.compile(r"(?:&#(?:\d+|x[\da-fA-F]+);)+")
_DECODE_ERROR_MARKER = "\udcff"
"""Replaces bytes that do not decode, so that only their item is rejected. No text contains it."""

codecs.register_error(
    "nid_stream.feed", lambda error: (_DECODE_ERROR_MARKER, cast("Any", error).end)
)


def escape_ampersands(xml: str) -> str:
    """Escape each bare "&" and HTML-only entity, the most common errors in feed XML."""
    return _AMPERSAND.sub(lambda match: "&amp;" if match[0] == "&" else match[0], xml)


def read_feed(stream: InputStream, field_mapper: FieldMapper, start: Cursor) -> Iterator[Chunk]:
    """Yield chunks of feed items from `start`."""
    return iter_indexed_chunks(batch_items(_iter_items(stream, field_mapper)), start)


def _iter_items(stream: InputStream, field_mapper: FieldMapper) -> Iterator[Item]:
    # Feeds have a fixed schema, so the user's field options do not apply.
    convert_row = FieldMapper(
        DEFAULT_READ_OPTIONS,
        field_mapper.name,
        LogDeduplicator(silent=True),
        field_mapper.time_reader,
    ).build_table_converter(_COLUMNS)
    encoding = select_encoding(stream.head, stream.declared_encoding)
    fragments = _split_feed(stream, encoding)
    header = next(fragments, "")
    outlet = _extract_title(_parse_feed(header.replace(_DECODE_ERROR_MARKER, "\ufffd")).feed)
    if _DECODE_ERROR_MARKER in header and "\ufffd" in outlet:
        raise NidStreamError(f"{stream.name}: {_describe_feed_decode_error(stream, encoding)}")
    for item_number, fragment in enumerate(fragments, 1):
        try:
            if _DECODE_ERROR_MARKER in fragment:
                fragment = fragment.replace(_DECODE_ERROR_MARKER, "\ufffd")
                raise InvalidRecordError(_describe_feed_decode_error(stream, encoding))
            feed = _parse_feed(fragment)
            if not feed.entries:
                raise InvalidRecordError("it is not an RSS item or an Atom entry")
            is_atom = feed.get("version", "").startswith("atom")
            yield convert_row(_build_row(feed.entries[0], outlet, is_atom))
        except InvalidRecordError as error:
            yield create_rejected(f"{stream.name}, item {item_number}", str(error), fragment)


def _describe_feed_decode_error(stream: InputStream, encoding: str) -> str:
    if select_encoding(stream.head, "cp1252") == "utf-8":  # `--encoding` would have no effect.
        return "the bytes are not UTF-8, although the feed declares that encoding"
    return describe_decode_error(encoding)


def _parse_feed(xml: str) -> Any:
    import feedparser

    xml = _CHARACTER_REFERENCES.sub(_sanitize_references, _rename_media_tags(xml))
    # Pass a stream: feedparser treats a string as a URL to fetch or a path to open.
    return feedparser.parse(
        io.BytesIO(escape_ampersands(xml).encode()),
        response_headers={"content-type": "application/xml; charset=utf-8"},
        sanitize_html=False,
        resolve_relative_uris=False,
    )


def _rename_media_tags(xml: str) -> str:
    """Rename the title and description tags of media, which feedparser assigns to the item.

    They are identified by the Media RSS namespace or by their parent element.
    """
    prefixes = {"media", *_MEDIA_PREFIX.findall(xml)}
    closed_tags = set(re.findall(r"</(?:([\w.-]++):)?([\w.-]++)", xml))
    media_element = None

    def rename_tag(tag: re.Match[str]) -> str:
        nonlocal media_element
        slash, prefix, name, attributes = tag.groups("")
        if name in ("title", "description") and (media_element or prefix in prefixes):
            return f"<{slash}media{name}{attributes}>"
        if slash and media_element == (prefix, name):
            media_element = None
        elif not (slash or media_element) and (
            prefix in prefixes or name in ("image", "enclosure")
        ):
            has_end_tag = (prefix, name) in closed_tags and not attributes.endswith("/")
            media_element = (prefix, name) if has_end_tag else None
        return tag[0]

    return _TAG.sub(rename_tag, xml)


def _sanitize_references(match: re.Match[str]) -> str:
    """Join surrogate pairs and drop invalid code points, on which feedparser raises."""
    references = (reference for reference in re.findall(r"#(\w+)", match[0]) if len(reference) < 12)
    code_points = (
        int(reference[1:], 16) if reference[0] == "x" else int(reference)
        for reference in references
    )
    text = "".join(
        chr(code_point) for code_point in code_points if 0 < code_point <= sys.maxunicode
    )
    valid_text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return "".join(f"&#{ord(character)};" for character in valid_text)


def _build_row(entry: Any, outlet: str, is_atom: bool) -> list[str | None]:
    entry_fields = dict(entry)  # Without feedparser's aliases.
    title = entry_fields.get("title") or entry_fields.get("mediatitle")
    # Aggregators name each item's publisher.
    outlet = _extract_title(entry_fields.get("source", {})) or outlet
    link = _extract_link(entry_fields, is_atom)
    return [
        _extract_text(entry_fields),
        title,
        *map(entry_fields.get, ("published", "updated", "id")),
        link,
        outlet,
    ]


def _extract_title(element: dict[str, Any]) -> str:
    return strip_markup(element.get("title", ""))


def _extract_text(entry: dict[str, Any]) -> str:
    """Return the longest text of `entry`. A video may have only its media description."""
    texts = [element.get("value", "") for element in entry.get("content", ())]
    texts.append(entry.get("summary"))
    if texts := list(dict.fromkeys(filter(None, texts))):
        return str(max(texts, key=_measure_text_length) if len(texts) > 1 else texts[0])
    media_types = [
        media.get("medium") or media.get("type", "image")
        for media in entry.get("media_content", ())
    ]
    is_photo = media_types and all(media_type.startswith("image") for media_type in media_types)
    return "" if is_photo else str(entry.get("mediadescription", ""))


def _measure_text_length(markup: str) -> int:
    return sum(map(len, strip_markup(_CAPTION.sub("", markup)).split()))


def _extract_link(entry: dict[str, Any], is_atom: bool) -> str | None:
    """Return the link of `entry`. feedparser falls back to the id, which is a URL only in RSS."""
    link = entry.get("link")
    if entry.get("guidislink") and not any(
        candidate.get("href") == link for candidate in entry.get("links", ())
    ):
        return link if not is_atom and re.match("https?://", link or "") else None
    return link


def _split_feed(stream: InputStream, encoding: str) -> Iterator[str]:
    """Yield a feed document with only the header, then one feed document for each item.

    The DOCTYPE is dropped, so no entity is expanded.
    """
    text, opening_tags, closing_tags = "", "", ""
    has_items = False
    for decoded_block in codecs.iterdecode(iter(stream.read, b""), encoding, "nid_stream.feed"):
        text += decoded_block
        if not opening_tags:
            if not (root := _ROOT_TAG.search(text)):
                if len(text) > _MAX_PROLOG_CHARS:
                    break
                continue
            has_channel = root[1].endswith("rss")
            opening_tags = root[0] + "<channel>" * has_channel
            closing_tags = "</channel>" * has_channel + f"</{root[1]}>"
            text = text[root.start() :]
        if spans := list(_iter_item_spans(text)):
            if not has_items:
                has_items = True
                yield text[: spans[0][0]] + closing_tags
            yield from (opening_tags + text[start:end] + closing_tags for start, end in spans)
            text = text[spans[-1][1] :]
        if len(text) > MAX_RECORD_BYTES:
            raise NidStreamError(f"{stream.name}: {TOO_LARGE_MESSAGE}")
    if not opening_tags:
        raise NidStreamError(f"{stream.name} is not an RSS or Atom feed")
    if not re.search(rf"</{_ROOT_NAME}\s*>", text):
        raise NidStreamError(f"{stream.name} is truncated: the feed has no closing tag")


def _iter_item_spans(text: str) -> Iterator[tuple[int, int]]:
    opening_tag = None
    for tag in _ITEM_TAG.finditer(text):
        if opening_tag is None:
            opening_tag = tag if tag[1] == "" and not tag[0].endswith("/>") else None
        elif tag[1] == "/" and tag[2] == opening_tag[2]:
            yield opening_tag.start(), tag.end()
            opening_tag = None
