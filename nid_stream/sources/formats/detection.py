"""Detect the format of an input from its first bytes and its name, and reject unsupported ones."""

import codecs
import itertools
import re

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, parse_lenient_json
from nid_stream.records.fields.names import has_text_or_title
from nid_stream.sources.formats.bag_of_words import UCI_HEADER, is_ldac
from nid_stream.sources.formats.delimited import TableDialect
from nid_stream.sources.formats.envelopes import unwrap_records
from nid_stream.sources.formats.exports import reader as exports
from nid_stream.sources.formats.file_names import FORMAT_BY_SUFFIX, get_format_suffix
from nid_stream.sources.formats.input_stream import READ_BLOCK_BYTES, InputStream

_CONVERT_HINT = "convert it to JSON Lines or CSV"
_COUNTS_HINT = "save the counts in the UCI or LDA-C format"
_UNSUPPORTED_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "an old or locked Office file: save it as .xlsx or .docx",
    rb"%PDF-": "a PDF document: save it as text, or download it as DOCX or RTF",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": "a 7z, RAR or LZ4 archive: unpack it",
    rb"Obj\x01": f"an Avro file: {_CONVERT_HINT}",
    rb"ORC[\x00-\x1f]": f"an ORC file: {_CONVERT_HINT}",
    rb"ARROW1\0": f"an Arrow or Feather file: {_CONVERT_HINT}",
    rb"SQLite format 3\0": f"an SQLite database: {_CONVERT_HINT}",
    rb"\x80[\x02-\x05]": f"a Python pickle: {_CONVERT_HINT}",
    rb"version https://git-lfs": "only a Git LFS pointer: fetch the data with `git lfs pull`",
    rb"WARC/\d": f"a web archive (WARC): extract the articles, and {_CONVERT_HINT}",
    rb"From \S+ [^\r\n]*\d{4}\r?\n[\w-]+: ": f"a mailbox: {_CONVERT_HINT}",
    rb"(?:--\s++)++(?:MySQL|MariaDB|PostgreSQL database) dump": f"an SQL dump: {_CONVERT_HINT}",
    rb"(?:CREATE TABLE|INSERT INTO) [^\s(]++ ?(?:\(|VALUES)": f"an SQL script: {_CONVERT_HINT}",
    rb"TY  - \w+\s|@\w+\{[^\s,]+,\s+\w+ *=": f"a bibliography (RIS or BibTeX): {_CONVERT_HINT}",
    rb"_{40,}+\s(?s:.{0,200000}?)\nProQuest document ID: ": "from ProQuest: export it as a table",
    rb"%%MatrixMarket": f"a Matrix Market file: {_COUNTS_HINT}",
    rb"(?:[-+]?\d+(?: \d+:\d[\d.e-]*+)++ *\r?\n){2}": f"an SVMlight file: {_COUNTS_HINT}",
    rb"\[?\{'\w+': ": "a Python literal, with single quotes: write it with json.dump",
}
_UNSUPPORTED_FORMAT = re.compile(
    b"|".join(b"(%s)" % signature for signature in _UNSUPPORTED_SIGNATURES)
)
_CONTROL_BYTES = bytes([*range(8), *range(14, 26)])


def reject_unsupported_format(name: str, head: bytes) -> None:
    """Raise `NidStreamError` if `head` has an unsupported signature or is binary data."""
    if (match := _UNSUPPORTED_FORMAT.match(head)) and match.lastindex:
        description = list(_UNSUPPORTED_SIGNATURES.values())[match.lastindex - 1]
        raise NidStreamError(f"{name} is {description}")
    sample = head[:4096]
    if len(sample) - len(sample.translate(None, _CONTROL_BYTES)) > 2 + len(sample) // 50:
        raise NidStreamError(
            f"{name} is not in a format that can be read; "
            "if it is UTF-16 text, give --encoding utf-16-le"
        )


_FEED_START = re.compile(rb"(?:<!--.*?-->\s*|<[?!][^<]*+)*+<(?:\w+:)?(?:rss|feed|RDF)\b", re.DOTALL)
_HTML_START = re.compile(rb"(?:<\?xml[^<>]*+>\s*+)?<(?:!doctype html|html[\s>])", re.IGNORECASE)
# A line with only one or two opening tags.
_MARKUP_START = re.compile(
    rb"<(?:!DOCTYPE (?!html)|(?:[\w:]++(?: [\w:]++=[^<>]*+)?><?){1,2}[\r\n]\s*+<)"
)
_JSON_START = re.compile(rb'\x1e?(?:\{\s*(?:["}]|\Z)|\[\s*(?:[\[{"\]]|\Z))')
_SINGLE_COLUMN_HEADER = re.compile(
    rb'(?:\xef\xbb\xbf)?"?(?:text|title|headline|body|content)"?[\r\n]'
)
_SHORT_CELL = rb"(?: ?[^\s,;|]++){0,3}+ ?"
_SHORT_CELL_ROW = re.compile(rb"^%s(?:[,;|\t]%s)++$" % (_SHORT_CELL, _SHORT_CELL), re.MULTILINE)
_SENTENCE_END = re.compile(r"""[.!?]["'”’)]*(?:\s|$)|[。！？।]""")


def detect_format(
    stream: InputStream,
    field_mapper: FieldMapper,
    is_in_collection: bool,
    explicit_format: str | None,
) -> str:
    """Return the format name of `stream`. `explicit_format` is the user's option, if any.

    With `is_in_collection`, as in a directory or an archive, a text file is usually one document.
    """
    head = stream.head.removeprefix(codecs.BOM_UTF8).lstrip()
    suffix_format = FORMAT_BY_SUFFIX.get(get_format_suffix(stream.name))
    if stream.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if stream.head[257:262] == b"ustar" and b"\0" in stream.head[:257]:
        return "tar"
    if explicit_format:
        return "zip" if explicit_format == "xlsx" else explicit_format
    if stream.head.startswith(b"PAR1") and (suffix_format == "parquet" or b"\0" in head[:4096]):
        return "parquet"
    if is_ldac(head):
        return "ldac"
    reject_unsupported_format(stream.name, head)
    if _FEED_START.match(head[:65536]):
        return "feed"
    if exports.is_markup_export(head):
        return "export"
    is_html = bool(_HTML_START.match(head))
    if is_html and suffix_format not in (None, "text", "feed"):
        raise NidStreamError(
            f"{stream.name} is a web page, despite its extension: did a download fail?"
        )
    if suffix_format in ("json", "jsonl") or _is_json(head):
        return _detect_json_format(head, field_mapper, suffix_format)
    if suffix_format and suffix_format != "text":
        return suffix_format
    if head.startswith(b"<?xml") and b"<html" not in head[:4096]:
        return "feed"
    if UCI_HEADER.match(stream.head):
        return "uci"
    if not is_html and _is_table(stream, field_mapper, suffix_format):
        return "csv"
    if exports.detect_export_format(head.decode(field_mapper.encoding, "replace")):
        return "export"
    is_single_page = is_html and head.count(b"</html>") <= 1
    if is_single_page or (head and get_format_suffix(stream.name) in ("html", "htm")):
        return "text"
    if is_in_collection and not _is_document_list(head):
        return "text"
    if _MARKUP_START.match(head):
        raise NidStreamError(
            f"{stream.name} is XML or SGML, but no feed or known export: convert it to JSON Lines "
            "or CSV, or give --format text or --format lines"
        )
    return "lines"


def _is_json(head: bytes) -> bool:
    # '["Hamlet" opens] in Paris' is a headline.
    first_line = head[:4096].splitlines()[0] if head else b""
    is_headline = re.match(rb'\["[^"]*"\s*[^\s,\]]|\[\[\w', first_line)
    return bool(_JSON_START.match(head)) and not is_headline


def _detect_json_format(head: bytes, field_mapper: FieldMapper, suffix_format: str | None) -> str:
    """Return "jsonl" for one record per line, and "json" for any other JSON."""
    lines = [line[0] for line in itertools.islice(re.finditer(rb"[^\r\n]+", head), 20)]
    is_only_value = len(lines) == 1 and suffix_format != "jsonl"
    for index, line in enumerate(lines):
        try:
            value = parse_lenient_json(line.decode(field_mapper.encoding, "replace"))
        except InvalidRecordError:
            starts_array = (
                line.startswith(b"[")
                and _JSON_START.match(line)
                and len(line.strip(b"[ ")) < READ_BLOCK_BYTES
            )
            if index == 0 and (starts_array or line.rstrip().endswith((b"{", b"["))):
                return "json"
            if len(lines) > 1 and lines[1][:1].isspace():
                return "json"
            continue
        if unwrap_records(value, field_mapper, is_only_value) is not None or (
            type(value) is list and len(lines) == 1
        ):
            return "json"
        if type(value) is dict and line[:1] in b"{\x1e":
            return "jsonl"
    is_array = head.startswith(b"[") and len(lines) == 1
    is_document = is_array or (suffix_format != "jsonl" and not head.startswith(b'"'))
    return "json" if is_document else "jsonl"


def _is_table(stream: InputStream, field_mapper: FieldMapper, suffix_format: str | None) -> bool:
    """Return whether text without a table extension starts with a table header."""
    head, explicit_fields = stream.head[:8192], field_mapper.options.explicit_fields
    if not suffix_format and _SINGLE_COLUMN_HEADER.match(head):
        return True
    if not (explicit_fields or _SHORT_CELL_ROW.search(head.replace(b"\r", b"\n"))):
        return False
    header = TableDialect(head, field_mapper).header
    if explicit_fields:
        return bool(header.role_count or not suffix_format)
    if not has_text_or_title(field_mapper.select_fields(header.names)):
        return False
    has_short_names = all(len(name.split()) <= 3 for name in header.names)
    return has_short_names and (
        header.role_count > 1 or (header.data_start_row == 1 and header.column_count > 1)
    )


def _is_document_list(head: bytes) -> bool:
    """Return whether text is too long for one article, or has lines that are not sentences."""
    if len(head) >= READ_BLOCK_BYTES // 2:
        return True
    lines = head.rstrip().splitlines()
    if len(lines) < 10 or not all(map(bytes.strip, lines)):
        return False
    sentence_count = len(_SENTENCE_END.findall(head.decode(errors="replace")))
    return len(lines) >= 300 or sentence_count < len(lines) / 5
