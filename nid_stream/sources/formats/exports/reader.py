"""Detect the format of an export, and split it into records."""

import codecs
import contextlib
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import IO, cast
from xml.etree import ElementTree

from nid_stream.config.reading import DEFAULT_READ_OPTIONS
from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_BYTES, TOO_LARGE_MESSAGE
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, describe_decode_error
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.chunks import Chunk, Cursor, batch_items, iter_indexed_chunks
from nid_stream.sources.formats.exports import factiva, nexis, text_extraction, trec
from nid_stream.sources.formats.exports.articles import Article, ExportFormat
from nid_stream.sources.formats.input_stream import InputStream, translate_read_error
from nid_stream.utils.log_deduplicator import LogDeduplicator

_RTF_SIGNATURE = b"{\\rtf"
_FACTIVA_XML = re.compile(rb"<(?:\w+:)?ppsarticleResultSet\b")
_TREC_START = re.compile(
    rb"(?:<[?!][^<>]*+>\s*+)*+(?:<\w++>\s*+)??<(?:DOC>|(?i:doc id=[^<>]*+>|doc>\s*+<docno>))"
)
_HTML_EXPORT = re.compile(rb"""class=["']articleParagraph|<DOC NUMBER=""")
_TEXT_FORMATS = (nexis.NUMBERED_FORMAT, nexis.UNI_FORMAT, factiva.TEXT_FORMAT)


def is_markup_export(head: bytes) -> bool:
    """Return whether `head` starts an XML, SGML or HTML export, or an RTF document."""
    if not head.startswith(b"<"):
        return head.startswith(_RTF_SIGNATURE)
    return bool(
        _TREC_START.match(head) or _FACTIVA_XML.search(head, 0, 4096) or _HTML_EXPORT.search(head)
    )


def detect_export_format(text: str) -> ExportFormat | None:
    """Return the export format that `text` matches, or None."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return next(
        (
            export_format
            for export_format in _TEXT_FORMATS
            if export_format.boundary.search(text) and export_format.signature.search(text)
        ),
        None,
    )


def read_export(stream: InputStream, field_mapper: FieldMapper, start: Cursor) -> Iterator[Chunk]:
    """Yield chunks of articles from `start`."""
    items = _iter_items(_iter_articles(stream, field_mapper), field_mapper)
    return iter_indexed_chunks(batch_items(items), start)


def iter_docx_items(xml: IO[bytes], field_mapper: FieldMapper) -> Iterator[Item]:
    """Yield the articles in a DOCX file's `word/document.xml`."""
    with _translate_conversion_errors(field_mapper):
        text = text_extraction.extract_docx_text(xml)
    return _iter_items(_iter_document_articles(text, field_mapper), field_mapper)


def _iter_items(articles: Iterable[Article], field_mapper: FieldMapper) -> Iterator[Item]:
    # Exports have a fixed schema, so the user's field options do not apply.
    convert_row = FieldMapper(
        DEFAULT_READ_OPTIONS,
        field_mapper.name,
        LogDeduplicator(silent=True),
        field_mapper.time_reader,
    ).build_table_converter(("text", "title", "time", "id", "link", "outlet"))
    for article_number, article in enumerate(articles, 1):
        try:
            yield convert_row(article)
        except InvalidRecordError as error:
            location = f"{field_mapper.name}, article {article_number}"
            yield create_rejected(location, str(error), article.text)


def _iter_articles(stream: InputStream, field_mapper: FieldMapper) -> Iterator[Article]:
    head = stream.head.removeprefix(codecs.BOM_UTF8).lstrip()
    with _translate_conversion_errors(field_mapper):
        if head.startswith(_RTF_SIGNATURE):
            text = text_extraction.extract_rtf_text(b"".join(_read_limited_blocks(stream)))
            yield from _iter_document_articles(text, field_mapper)
        elif _FACTIVA_XML.search(head, 0, 4096):
            field_mapper.log_deduplicator.log_once(field_mapper.name, "a Factiva export")
            yield from factiva.iter_xml_articles(cast("IO[bytes]", stream))
        elif _TREC_START.match(head):
            text_blocks = _decode_blocks(iter(stream.read, b""), field_mapper)
            yield from _split_articles(text_blocks, trec.SGML_FORMAT, field_mapper)
        elif head.startswith(b"<"):
            html = "".join(_decode_blocks(_read_limited_blocks(stream), field_mapper))
            text = text_extraction.extract_html_text(html)
            yield from _iter_document_articles(text, field_mapper)
        elif export_format := detect_export_format(head.decode(field_mapper.encoding, "replace")):
            text_blocks = _decode_blocks(iter(stream.read, b""), field_mapper)
            yield from _split_articles(text_blocks, export_format, field_mapper)
        else:
            raise NidStreamError(f"{field_mapper.name} is not a Nexis, Factiva or TREC export")


def _iter_document_articles(text: str, field_mapper: FieldMapper) -> Iterator[Article]:
    """Yield the articles of an export. Any other document is one article."""
    if export_format := detect_export_format(text):
        yield from _split_articles([text], export_format, field_mapper)
    else:
        yield Article(text, id=PurePath(field_mapper.name).name)


def _split_articles(
    text_blocks: Iterable[str], export_format: ExportFormat, field_mapper: FieldMapper
) -> Iterator[Article]:
    field_mapper.log_deduplicator.log_once(field_mapper.name, f"a {export_format.name} export")
    text = ""
    for text_block in itertools.chain(text_blocks, "\n"):
        text, start = text + text_block, 0
        for boundary in export_format.boundary.finditer(text, 0, text.rfind("\n") + 1):
            if boundary.end() > start and (
                article := export_format.parse_article(text[start : boundary.end()])
            ):
                yield article
            start = boundary.end()
        text = text[start:]
        if len(text) > MAX_RECORD_BYTES:
            raise NidStreamError(f"{field_mapper.name}: {TOO_LARGE_MESSAGE}")
    if not export_format.ends_at_boundary:
        yield from filter(None, [export_format.parse_article(text)])
    elif export_format.signature.search(text):
        raise NidStreamError(f"{field_mapper.name} is truncated: its last article is incomplete")


def _decode_blocks(blocks: Iterable[bytes], field_mapper: FieldMapper) -> Iterator[str]:
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(field_mapper.encoding)(), translate=True
    )
    try:
        yield from (decoder.decode(block).replace("\ufeff", "") for block in blocks)
    except UnicodeError:
        raise NidStreamError(
            f"{field_mapper.name}: {describe_decode_error(field_mapper.encoding)}"
        ) from None


def _read_limited_blocks(stream: InputStream) -> Iterator[bytes]:
    for block in iter(stream.read, b""):
        if stream.offset > MAX_DOCUMENT_BYTES:
            raise NidStreamError(
                f"{stream.name} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB"
            )
        yield block


@contextlib.contextmanager
def _translate_conversion_errors(field_mapper: FieldMapper) -> Iterator[None]:
    """Convert XML and RTF library errors to a `NidStreamError` that names the file."""
    try:
        yield
    except NidStreamError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise translate_read_error(field_mapper.name, error) from None
