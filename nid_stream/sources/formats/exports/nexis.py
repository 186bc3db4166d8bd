"""Parse Nexis exports, in the Nexis Uni layout and the older layout with numbered articles."""

import re

from nid_stream.sources.formats.exports.articles import (
    Article,
    ExportFormat,
    find_date_line,
    split_nonblank_lines,
)

_DOCUMENT_NUMBER = (
    r"^[^\S\n]*+(?:FOCUS - )?(?:\d+ of \d+ DOCUMENTS?|Do[ck]umento? \d+ [a-z]{2,3} \d+)"
    r"[^\S\n]*+$"
)
_DOCUMENT_NUMBER_LINE = re.compile(_DOCUMENT_NUMBER, re.MULTILINE)
# Match only known labels: transcripts start each paragraph with an uppercase speaker name.
_FOOTER_LABELS = "LOAD-DATE|LANGUAGE|UPDATE|SPRACHE|DATE-CHARGEMENT|LANGUE|TAAL|IDIOMA|LINGUA"
_LABEL = re.compile(
    rf"({_FOOTER_LABELS}|HEADLINE|HIGHLIGHT|BODY|BYLINE|SECTION|LENGTH|DATELINE|SOURCE|SERIES|URL"
    r"|GRAPHIC|AUTOR|RUBRIK|LÄNGE|GRAFIK|AUTEUR|RUBRIQUE|LONGUEUR|ENCART|ORIGINE-DEPECHE"
    r"|GRAPHIQUE):\s*"
)
_SENTENCE_END = re.compile(r"""[.!?]["'”’]?$""")
_END_MARKERS = "End of Document|Ende des Dokuments|Fin du document"
_FOOTER_START = re.compile(rf"Load-Date:|(?:Graphic|Classification|{_END_MARKERS})$")
_MAX_HEADER_LINES = 25


def _parse_numbered_article(section: str) -> Article | None:
    """Parse the sequence: outlet, date, headline, labelled metadata, text and more metadata."""
    if not (number_match := _DOCUMENT_NUMBER_LINE.match(section)):
        return None
    blocks = re.split(r"\n\s*\n", section[number_match.end() :])
    paragraphs = list(filter(None, (" ".join(block.split()) for block in blocks)))
    date_index, date = find_date_line(paragraphs, range(min(5, len(paragraphs))))
    outlet = paragraphs[date_index - 1] if date_index > 0 else None
    remaining_paragraphs = paragraphs[date_index + 1 :]
    first_label_index = next(
        (index for index, text in enumerate(remaining_paragraphs[:4]) if _LABEL.match(text)), 1
    )
    metadata = {"HEADLINE": " ".join(remaining_paragraphs[:first_label_index])}
    body: list[str] = []
    for paragraph in remaining_paragraphs[first_label_index:]:
        label = _LABEL.match(paragraph)
        # "UPDATE: The mayor has resigned." is body text.
        if not label or (
            body and label[1] in ("UPDATE", "SOURCE") and _SENTENCE_END.search(paragraph)
        ):
            body.append(paragraph)
        elif label[1] in ("HIGHLIGHT", "BODY"):
            body.append(paragraph[label.end() :])
        elif label[1] in _FOOTER_LABELS.split("|") and body:
            break
        else:
            metadata[label[1]] = paragraph[label.end() :]
    if body and body[-1].startswith("Copyright "):
        body.pop()
    return Article("\n".join(body), metadata["HEADLINE"], date, None, metadata.get("URL"), outlet)


def _parse_uni_article(section: str) -> Article:
    """Parse the sequence: headline, outlet, date, metadata, the line "Body" and text.

    A cover page may come first, so the header is searched backwards.
    """
    lines = split_nonblank_lines(section)
    start = lines.index("Body") if "Body" in lines else len(lines) - 1
    header, body = lines[:start][-_MAX_HEADER_LINES:], lines[start + 1 :]
    end = next((index for index, line in enumerate(body) if _FOOTER_START.match(line)), None)
    # A highlight in the metadata may also start with a date.
    length_indices = (index for index, line in enumerate(header) if line.startswith("Length:"))
    indices = range(max(length_indices, default=len(header)))
    date_index, date = find_date_line(header, reversed(indices))
    text = "\n".join(body[:end])
    if date_index <= 0:
        return Article(text, header[0] if header else None)
    title = header[max(0, date_index - 2)]
    outlet = header[date_index - 1] if date_index > 1 else None
    return Article(text, title, date, outlet=outlet)


NUMBERED_FORMAT = ExportFormat(
    "Nexis",
    _DOCUMENT_NUMBER_LINE,
    re.compile(f"(?={_DOCUMENT_NUMBER})", re.MULTILINE),
    _parse_numbered_article,
    ends_at_boundary=False,
)
UNI_FORMAT = ExportFormat(
    "Nexis",
    re.compile(r"^[^\S\n]*+Body[^\S\n]*+$", re.MULTILINE),
    re.compile(rf"^[^\S\n]*+(?:{_END_MARKERS})[^\S\n]*+$", re.MULTILINE),
    _parse_uni_article,
)
