"""Parse Factiva exports: HTML and documents, with or without field codes, and XML."""

import collections
import itertools
import re
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from nid_stream.sources.formats.exports.articles import (
    Article,
    ExportFormat,
    extract_leading_date,
    split_nonblank_lines,
)

HEADLINE_MARKER = "\ue000"
"""Inserted before a headline that was identified from HTML markup."""

_ACCESSION_NUMBER = re.compile(
    r"^[^\S\n]*+(?:AN[^\S\n]++)?[^\W\d]++ ([A-Za-z\d]{8}\d{8}[a-z\d]{9})[^\S\n]*+$", re.MULTILINE
)
_FIELD_CODE = re.compile(
    r"(SE|CLM|HD|BY|CR|WC|PD|ET|SN|SC|NGC|GC|ED|PG|VOL|LA|CY|LP|TD|CT|RF|ART|CX|CO|IN|NS|RE|IPC"
    r"|IPD|PUB|AN)(?:$|(\s+))"
)
_WORD_COUNT = r"\d[\d,. ]{0,8}[^\W\d]+"
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?: [AP]M)?(?: [A-Z]{2,4})?")
_COPYRIGHT = re.compile(r"©|\(c\)|copyright", re.IGNORECASE)
_BYLINE = re.compile(r"(?:By|Von|Par|Por) [A-Z]")


def _parse_article(section: str) -> Article:
    lines = split_nonblank_lines(section)
    accession_number = lines[-1].split()[-1]
    has_codes = any(re.match(r"PD(?:\s|$)", line) for line in lines) and (
        lines[-1].startswith("AN") or lines[-2] == "AN"
    )
    article = (
        _parse_with_field_codes(lines) if has_codes else _parse_without_field_codes(lines[:-1])
    )
    title = article.title and article.title.replace(HEADLINE_MARKER, "")
    return article._replace(title=title, id=accession_number)


def _parse_with_field_codes(lines: list[str]) -> Article:
    values: dict[str, list[str]] = collections.defaultdict(list)
    code = ""
    for line in lines:
        match = _FIELD_CODE.match(line)
        # In body text, "IN THE END" is not a field code, but "IN i8396 : Software" is.
        is_body_text = match and code in ("LP", "TD") and match[2] == " " and " : " not in line
        if match and not (is_body_text and match[1] not in ("TD", "PUB", "AN")):
            code, line = match[1], line[match.end() :]
        values[code] += [line] if line else []
    title, date, time_of_day, outlet = (" ".join(values[code]) for code in ("HD", "PD", "ET", "SN"))
    text = "\n".join(values["LP"] + values["TD"])
    return Article(text, title, _join_date_and_time(date, time_of_day), outlet=outlet)


def _parse_without_field_codes(lines: list[str]) -> Article:
    """Parse the sequence: section, headline, byline, word count, date, outlet and text."""
    pairs = enumerate(itertools.pairwise(lines))
    word_count_index = next(
        (
            index
            for index, (first_line, second_line) in pairs
            if re.fullmatch(_WORD_COUNT, first_line) and extract_leading_date(second_line)
        ),
        None,
    )
    if word_count_index is None:
        return Article("\n".join(lines).replace(HEADLINE_MARKER, ""))
    title_candidates = [line for line in lines[:word_count_index][-3:] if not _BYLINE.match(line)]
    title = max(title_candidates, key=_score_headline, default=None)
    date, *remaining_lines = lines[word_count_index + 1 :]
    time_of_day = (
        remaining_lines.pop(0)
        if remaining_lines and _TIME_OF_DAY.fullmatch(remaining_lines[0])
        else ""
    )
    # The outlet code, page and language precede the copyright line.
    copyright_index = next(
        (index for index, line in enumerate(remaining_lines[:10]) if _COPYRIGHT.search(line)), 0
    )
    text = "\n".join(remaining_lines[copyright_index + 1 :])
    outlet = remaining_lines[0] if remaining_lines else None
    return Article(text, title, _join_date_and_time(date, time_of_day), outlet=outlet)


def _score_headline(line: str) -> tuple[bool, int, int]:
    """Return a sort key. In a section name or byline, only short words like "and" are lowercase."""
    lowercase_word_count = sum(word.islower() and len(word) > 3 for word in line.split())
    return HEADLINE_MARKER in line, lowercase_word_count, len(line)


def _join_date_and_time(date: str, time_of_day: str) -> str:
    valid_time = time_of_day if _TIME_OF_DAY.fullmatch(time_of_day) else ""
    return f"{extract_leading_date(date) or date} {valid_time}"


def iter_xml_articles(file: IO[bytes]) -> Iterator[Article]:
    """Yield the articles of an export in XML."""
    for _, element in ElementTree.iterparse(file):
        if element.tag.rpartition("}")[2] == "article":
            paragraphs = _find_texts(element, "leadParagraph/{*}*")
            paragraphs += _find_texts(element, "tailParagraphs/{*}*")
            title, time, accession_number, outlet = (
                " ".join(_find_texts(element, name))
                for name in ("headline", "publicationDate", "accessionNo", "sourceName")
            )
            yield Article("\n".join(paragraphs), title, time, accession_number, None, outlet)
            element.clear()


def _find_texts(article: ElementTree.Element, path: str) -> list[str]:
    return [
        " ".join("".join(element.itertext()).split()) for element in article.iterfind("{*}" + path)
    ]


TEXT_FORMAT = ExportFormat(
    "Factiva",
    re.compile(
        rf"^[^\S\n]*+(?:PD\s|{_WORD_COUNT}[^\S\n]*+\n\s*+[^\n]{{0,30}}\d{{4}})", re.MULTILINE
    ),
    _ACCESSION_NUMBER,
    _parse_article,
)
