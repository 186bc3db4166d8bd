"""Select the text, title, time, id, link and outlet fields of a record by their names.

Conventional names are listed in priority order. Case, accents and separators are ignored.
"""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence

from nid_stream.config.reading import ROLES
from nid_stream.errors import sanitize_text

CONVENTIONAL_NAMES = {
    "text": """bodytext fulltext text contenttext body maintext plaintext content contenthtml
        contentencoded bodyhtml paragraphs article story news document selftext transcript tweet
        texts contents bodies texte texto testo tekst teksti inhalt contenu contenido conteudo
        contenuto cuerpo inhoud treść metin içerik isi 正文 内容 內容 内文 內文 本文 全文 文本
        본문 내용 текст содержание النص المحتوى description summary abstract leadparagraph lead
        hlead trailtext standfirst snippet excerpt teaser desc descriptions summaries resumen
        resumo descripcion descricao descrizione beschreibung 摘要 概要 요약 описание""",
    "title": """title headline headlinetext headlines titles heading titel titre titulo titolo
        titular manchete otsikko schlagzeile überschrift rubrik tytuł başlık baslik judul 标题
        標題 题目 タイトル 見出し 제목 заголовок название τίτλος العنوان عنوان כותרת subject""",
    "time": """publishedat published pubdate datepublished publisheddate publishdate
        publicationdate datepublish publishedtime publishtime publisheddatetime publishedon
        publishedutc pubtime firstpublicationdate 发布时间 發布時間 發佈時間 发布日期 發布日期
        公開日時 公開日 配信日時 датапубликации datedepublication fechadepublicacion
        fechapublicacion julkaistu veröffentlicht publicerad gepubliceerd publicado pubblicato
        datetime timestamp timestamps 日時 일시 time 时间 時間 時刻 시간 время
        uhrzeit zeit hora heure date dates dategmt createdat createdutc created datecreated
        createddate postedat seendate ts datum fecha päivämäärä tarih tanggal 日期 日付 일자
        날짜 작성일 дата ημερομηνία التاريخ تاريخ תאריך updatedat updated datemodified modified
        lastmodified data""",
    "id": "id guid uuid uid identifier objectid docno 编号 編號 식별자",
    "link": """link url permalink canonicalurl href sourcelink sourceurl externalurl urls lien
        enlace 链接 連結 网址 網址 リンク 링크 ссылка الرابط""",
    "outlet": """outlet outletname sourcename sourcetitle publication publicationname
        publicationtitle publisher publishername newspaper medianame source sourcecommonname
        provider providername sitename site sourcedomain domain feedtitle feedname sourceid
        quelle fuente fonte 来源 來源 媒体 媒體 언론사 источник المصدر""",
}

# A record with one field from each list may store the date and the time of day separately.
DATE_FIELD_NAMES = "date dates datum fecha data 日期 日付 일자 날짜 дата"
TIME_OF_DAY_FIELD_NAMES = "time uhrzeit zeit hora heure 时间 時間 時刻 시간 время"


@functools.lru_cache(4096)
def normalize_name(name: str) -> str:
    """Return `name` without case, accents or separators.

    >>> normalize_name(" Pub_Date"), normalize_name("Título")
    ('pubdate', 'titulo')
    """
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name[:200]).casefold()))


_ROLE_AND_RANK_BY_NAME = {
    normalize_name(name): (role, rank)
    for role, names in CONVENTIONAL_NAMES.items()
    for rank, name in enumerate(names.split())
}
_DATE_NAMES, _TIME_OF_DAY_NAMES = (
    set(map(normalize_name, names.split())) for names in (DATE_FIELD_NAMES, TIME_OF_DAY_FIELD_NAMES)
)
_QUALIFIER_PREFIX = re.compile(
    "^(?:article|news|story|document|doc|item|post|entry|web|full|raw|cleaned|clean|short"
    f"|新闻|新聞|文章|記事|{normalize_name('기사')}|{normalize_name('뉴스')})"
)
# Path components that only wrap the fields of a record (prefix) or the value of a field (suffix).
_WRAPPER_PREFIX = re.compile(
    r"^(?:(?:fields|_source|data|payload|after|attributes|properties|article|story|news"
    r"|document|doc|item|post|record|value|node|content|meta|metadata)\.)+",
    re.IGNORECASE,
)
_WRAPPER_SUFFIX = re.compile(
    r"\.(?:rendered|main|value|text|plain|html|\$date|\$oid|#text)$", re.IGNORECASE
)
_UNRELATED_OBJECT = re.compile(
    "author|user|source|publisher|image|media|error|categor|section|feed"
)

FieldSelection = dict[str, list[int]]
"""For each role, the indices of its candidate fields in priority order."""


@functools.lru_cache(4096)
def _find_conventional_role(name: str) -> tuple[str, float] | None:
    """Return the conventional role of the field `name` and its rank (lowest first), or None."""
    for variant in (_WRAPPER_PREFIX.sub("", name), name):
        variant = _WRAPPER_SUFFIX.sub("", variant)
        normalized_name = normalize_name(variant)
        exact_match = _ROLE_AND_RANK_BY_NAME.get(normalized_name)
        unqualified_name = _QUALIFIER_PREFIX.sub("", normalized_name)
        role_and_rank = exact_match or _ROLE_AND_RANK_BY_NAME.get(unqualified_name)
        # "author.description" and "source.url" describe another object, not the record.
        is_unrelated = "." in variant and _UNRELATED_OBJECT.search(variant.lower())
        if role_and_rank and (role_and_rank[0] == "outlet" or not is_unrelated):
            role, rank = role_and_rank
            return role, rank + (0 if exact_match else 0.5)
    return None


def select_fields(names: Sequence[str], explicit_fields: Mapping[str, str]) -> FieldSelection:
    """Select candidate fields for each role. Nested fields have dotted `names`.

    `explicit_fields` maps roles to field names, and overrides the conventional names.

    >>> select_fields(["Description", "fields.bodyText", "source.id"], {})["text"]
    [1, 0]
    """
    selection = _select_with_prefix(names, explicit_fields, "")
    parent_paths = dict.fromkeys(name.rpartition(".")[0] for name in names if "." in name)
    for parent_path in list(parent_paths)[:20]:
        if not has_text_or_title(selection) and not _UNRELATED_OBJECT.search(parent_path.lower()):
            selection = _select_with_prefix(names, explicit_fields, f"{parent_path}.")
    return selection


def _select_with_prefix(
    names: Sequence[str], explicit_fields: Mapping[str, str], prefix: str
) -> FieldSelection:
    selection: FieldSelection = {role: [] for role in ROLES}
    for role, field_name in explicit_fields.items():
        exact_matches = [index for index, name in enumerate(names) if name == field_name]
        normalized_matches = [
            index
            for index, name in enumerate(names)
            if normalize_name(name) == normalize_name(field_name)
        ]
        selection[role] = (exact_matches or normalized_matches)[:1]
    explicit_indices = {index for indices in selection.values() for index in indices}
    candidates = [
        (role_and_rank, index)
        for index, name in enumerate(names)
        if (role_and_rank := _find_conventional_role(name.removeprefix(prefix)[:200]))
        and index not in explicit_indices
    ]
    for (role, _), index in sorted(candidates):
        if role not in explicit_fields:
            selection[role].append(index)
    return selection


def find_date_and_time_fields(names: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of a date field and a time-of-day field, if both exist."""
    date_indices, time_indices = (
        [index for index, name in enumerate(names) if normalize_name(name) in conventional_names]
        for conventional_names in (_DATE_NAMES, _TIME_OF_DAY_NAMES)
    )
    return (date_indices[0], time_indices[0]) if date_indices and time_indices else None


def has_text_or_title(selection: FieldSelection) -> bool:
    """Return whether `selection` has a text or title field."""
    return bool(selection["text"] or selection["title"])


def describe_selection(selection: FieldSelection, names: Sequence[str]) -> str:
    """Format `selection` for the log."""
    clauses = [
        f"{role} from {' or '.join(sanitize_text(names[index]) for index in indices[:3])}"
        for role, indices in selection.items()
        if indices
    ]
    if not selection["text"]:
        clauses.append(
            f"and no text, so headlines alone (the fields are {format_field_names(names)})"
        )
    return ", ".join(clauses)


def format_field_names(names: Sequence[str]) -> str:
    """Format up to 30 field names for a message."""
    display_names = [sanitize_text(name, 40) for name in names if name]
    return ", ".join(display_names[:30]) + (", ..." if len(display_names) > 30 else "") or "none"


def describe_missing_text(names: Sequence[str]) -> str:
    """Return the error message for an input with no text or title field."""
    field_list = format_field_names(names)
    return f"no text field found; the fields are: {field_list}. Name one with --text-field"


def describe_missing_field(role: str, field_name: str, names: Sequence[str]) -> str:
    """Return the error message for an explicit field that the input lacks."""
    field_list = format_field_names(names)
    return f"there is no field '{field_name}' (--{role}-field); the fields are: {field_list}"
