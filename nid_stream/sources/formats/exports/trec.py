"""Parse the SGML of the TREC and Gigaword collections, with one DOC element per article."""

import re

from nid_stream.sources.formats.exports.articles import Article, ExportFormat, extract_leading_date
from nid_stream.text.tokens.markup import strip_markup

_DOC_START_TAG = re.compile(r"<DOC(?:\s[^<>]*+)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r'\b(id|url|title)="([^"]*)"')
_ROLE_BY_TAG = {
    **dict.fromkeys(("docno", "id"), "id"),
    **dict.fromkeys(("headline", "head", "hl", "ti", "title"), "title"),
    **dict.fromkeys(("date_time", "date", "date1", "pubdate", "dt"), "time"),
    "url": "link",
}
_TEXT_TAGS = ("lp", "leadpara", "ld", "text", "tx")  # Some newspapers have a separate lead element.
_ELEMENT = re.compile(
    rf"<({'|'.join([*_ROLE_BY_TAG, *_TEXT_TAGS, 'dochdr'])})(?:\s[^<>]*+)?>(.*?)(?:</\1>|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_COMPACT_DATE = re.compile(r"(?:^|[A-Z_])(\d\d|\d{4})(0[1-9]|1[0-2])([0-3]\d)(?:[-.]|$)")


def _parse_article(section: str) -> Article | None:
    if not (start_tag := _DOC_START_TAG.search(section)):
        return None
    body = section[start_tag.end() : section.rindex("<")]
    elements = [(name.lower(), value) for name, value in _ELEMENT.findall(body)]
    values_by_role: dict[str, str] = {}
    for name, value in _ATTRIBUTE.findall(start_tag[0]) + elements:
        if name in _ROLE_BY_TAG:
            values_by_role.setdefault(_ROLE_BY_TAG[name], " ".join(_strip_markup(value).split()))
    texts = [value for name, value in elements if name in _TEXT_TAGS] or [_ELEMENT.sub("", body)]
    time = _resolve_date(values_by_role.pop("time", ""), values_by_role.get("id", ""))
    return Article(
        _strip_markup("\n".join(texts)),
        title=values_by_role.get("title"),
        time=time,
        id=values_by_role.get("id"),
        link=values_by_role.get("link"),
    )


def _strip_markup(markup: str) -> str:
    return strip_markup(markup).strip()


def _resolve_date(date: str, document_id: str) -> str:
    """Return the article date. Wire services give it only in `document_id`, as in AP880212-0001.

    The id also resolves an ambiguous date such as 04/02/90.
    """
    if match := _COMPACT_DATE.search(document_id if not date or "/" in date else date):
        year, month, day = match.groups()
        century = "" if len(year) == 4 else "19" if year >= "69" else "20"
        return f"{century}{year}-{month}-{day}"
    return extract_leading_date(date) or date


SGML_FORMAT = ExportFormat(
    "TREC", _DOC_START_TAG, re.compile("</DOC>", re.IGNORECASE), _parse_article
)
