"""Synthetic articles in the layouts of Nexis, Factiva and the TREC collections."""

import gzip
import random
from xml.sax.saxutils import escape

import pytest

from nid_stream.errors import NidStreamError
from nid_stream.records.record import Record
from nid_stream.records.times import to_epoch_seconds

from .helpers import build_zip, read_to_end

OUTLET = "The Valley Post"
ARTICLES = [
    ("Café owners fight rent rise", 4, ["Rents rose by a tenth.", "MAYOR: We will help."]),
    ("Tram line opens", 5, ["IN THE END it took six years.", "Body of work: 9 stops & a depot."]),
]


def format_accession_number(day):
    return f"VALPO0002024060{day}ek6400001"


def build_nexis_numbered(title, day, paragraphs):
    return [
        f"        {day - 3} of 2 DOCUMENTS",
        f"        {OUTLET}",
        f"        June {day}, 2024 Tuesday 3:05 PM GMT\n        Late Edition",
        title,
        "BYLINE: Staff",
        "LENGTH: 12 words",
        *paragraphs,
        "GRAPHIC: A photo",
        "LOAD-DATE: June 9, 2024",
        "LANGUAGE: ENGLISH",
        "        Copyright 2024 Valley Press\n        All Rights Reserved",
    ]


def build_nexis_german(title, day, paragraphs):
    header = [f"   Dokument {day - 3} von 2", OUTLET, f"Dienstag {day}. Juni 2024 15:05", title]
    return [*header, "LÄNGE: 12 Wörter", *paragraphs, "UPDATE: 9. Juni 2024", "SPRACHE: GERMAN"]


def build_nexis_uni(title, day, paragraphs):
    cover = ["Job Number: 1", "Documents (2)", "1. Tram", "May 1, 2024 to Jun 9, 2024"] * (day == 4)
    header = [title, OUTLET, f"June {day}, 2024 Tuesday 3:05 PM GMT", "Copyright 2024 Valley Press"]
    metadata = ["Section:\xa0NEWS; Pg. 2", "Length:\xa012 words", "Byline:\xa0Staff"]
    footer = ["Graphic", "A photo", "Classification", "Load-Date:\xa0June 9, 2024"]
    return [*cover, *header, *metadata, "Body", *paragraphs, *footer, "End of Document"]


def build_factiva_plain(title, day, paragraphs):
    header = ["City", title, "By Staff Writers and Agencies Abroad", "1,012 words"]
    metadata = [f"{day} June 2024", "03:05 PM", OUTLET, "VALPO", "2", "English", "(c) 2024 Valley"]
    return [*header, *metadata, *paragraphs, f"Document {format_accession_number(day)}"]


def build_factiva_coded(title, day, paragraphs):
    header = ["SE", "City", "HD", title, "WC", "12 mots", "PD", f"{day} juin 2024", "ET", "15:05"]
    body = ["SN", OUTLET, "LP", paragraphs[0], "TD", *paragraphs[1:]]
    return [*header, *body, "NS", "gcat : News", "AN", f"Document {format_accession_number(day)}"]


def encode_text(paragraphs):
    return "\n\n".join(paragraphs).replace("\n", "\r\n").encode("utf-8-sig")


def encode_docx(paragraphs):
    runs = (escape(text).replace("\n", "</w:t><w:br/><w:t>") for text in paragraphs)
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in runs)
    return build_zip({"word/document.xml": f'<w:document xmlns:w="urn:word">{body}</w:document>'})


def encode_rtf(paragraphs):
    body = "\\par\n".join(text.replace("\n", " ") for text in paragraphs)
    escaped = "".join(
        character if character.isascii() else f"\\u{ord(character)}?" for character in body
    )
    return ("{\\rtf1\\ansi{\\fonttbl{\\f0 Arial;}}" + escaped + "}").encode()


def encode_html(paragraphs):
    fragments = (escape(text).replace("\n", "<br>") for text in paragraphs)
    body = "\n".join(f'<p class="articleParagraph"><span>{text}</span></p>' for text in fragments)
    return f"<html><style>p {{}}</style><body>{body}</body></html>".encode()


ENCODERS = {
    "a.TXT": encode_text,
    "a.txt.gz": lambda paragraphs: gzip.compress(encode_text(paragraphs)),
    "a.DOCX": encode_docx,
    "a.rtf": encode_rtf,
    "a.html": encode_html,
    "a.zip": lambda paragraphs: build_zip({"Files (2).DOCX": encode_docx(paragraphs)}),
}
LAYOUTS = [
    build_nexis_numbered,
    build_nexis_german,
    build_nexis_uni,
    build_factiva_plain,
    build_factiva_coded,
]


def build_paragraphs(layout):
    return [paragraph for article in ARTICLES for paragraph in layout(*article)]


def build_expected_records(has_ids):
    return [
        Record("\n".join(texts), title, to_epoch_seconds(f"2024-06-0{day}T15:05"))._replace(
            id=format_accession_number(day) if has_ids else None, outlet=OUTLET
        )
        for title, day, texts in ARTICLES
    ]


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_in_every_file_format(read_file_items, tmp_path, layout, name):
    records = build_expected_records(has_ids="factiva" in layout.__name__)
    assert read_file_items(name, ENCODERS[name](build_paragraphs(layout))) == records
    (tmp_path / "other.jsonl").write_text('{"text": "z"}')
    assert read_to_end(tmp_path)[0] == [*records, Record("z")]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_records_do_not_depend_on_read_boundaries(read_file_items, small_reads, layout):
    records = read_file_items("a.txt", encode_text(build_paragraphs(layout)))
    assert records == build_expected_records(has_ids="factiva" in layout.__name__)


@pytest.mark.parametrize("layout", [build_nexis_uni, build_factiva_plain, build_factiva_coded])
def test_a_truncated_export_is_an_error(read_file_items, layout):
    with pytest.raises(NidStreamError, match="truncated"):
        read_file_items("a.txt", encode_text(build_paragraphs(layout)[:-2]))


def test_a_factiva_page_marks_its_headline(read_file_items):
    paragraphs = build_factiva_plain("@Tram", 5, ["It opens."])
    paragraphs[0] = "Transport and the City; Front Page"
    page = encode_html(paragraphs).replace(b"<span>@", b"<span class='enHeadline'>")
    assert read_file_items("a.html", page)[0].title == "Tram"


def test_factiva_xml(read_file_items):
    articles = "".join(
        f"<ppsarticle><article><accessionNo>{format_accession_number(day)}</accessionNo>"
        f"<headline><paragraph>\n <hlt>{title[:4]}</hlt>{title[4:]}</paragraph></headline>"
        f"<leadParagraph><paragraph>{texts[0]}</paragraph></leadParagraph>"
        f"<publicationDate><dateTime>2024-06-0{day}T15:05:00Z</dateTime></publicationDate>"
        f"<sourceName>{OUTLET}</sourceName><region><name>Europe</name></region>"
        f"<tailParagraphs><paragraph>{escape(texts[1])}</paragraph></tailParagraphs>"
        "</article></ppsarticle>"
        for title, day, texts in ARTICLES
    )
    xml = f'<PPSResponse xmlns="urn:pps"><ppsarticleResultSet>{articles}</ppsarticleResultSet>'
    assert read_file_items("a.xml", xml + "</PPSResponse>") == build_expected_records(has_ids=True)
    with pytest.raises(NidStreamError, match=r"a\.xml is truncated"):
        read_file_items("a.xml", xml)


@pytest.mark.parametrize(
    ("document_id", "document_start"),
    [
        ("AP900604-0001", "<DOC>\n<DOCNO> AP900604-0001 </DOCNO>\n<HEAD>Tram\nopens</HEAD>"),
        ("FT-1", "<DOC><DOCNO>FT-1</DOCNO><DATE>900604\n</DATE><HEADLINE>Tram opens</HEADLINE>"),
        (
            "LA060490-0001",
            "<DOC>\n<DOCNO>LA060490-0001</DOCNO><DATE><P>June 4, 1990, Monday, Home Edition</P>"
            "</DATE><HEADLINE><P>Tram opens</P></HEADLINE>",
        ),
        ("WSJ900604-1", "<DOC><DOCNO>WSJ900604-1</DOCNO><HL>Tram opens</HL><DATE>06/04/90</DATE>"),
        ("W_ENG_19900604.0001", '<DOC id="W_ENG_19900604.0001" type="story"><HL>Tram opens</HL>'),
    ],
)
def test_trec_documents(read_file_items, document_id, document_start):
    document = (
        f"{document_start}\n<BYLINE>Staff</BYLINE>\n<TEXT>\n<P>R&amp;D paid.</P>\n</TEXT>\n</DOC>\n"
    )
    record = Record("R&D paid.", "Tram opens", to_epoch_seconds("1990-06-04"), document_id)
    assert read_file_items("wire", document * 2) == [record] * 2
    with pytest.raises(NidStreamError, match="truncated"):
        read_file_items("wire", document + document_start)


def test_a_trec_lead_is_a_part_of_the_text(read_file_items):
    [record] = read_file_items(
        "wire", "<DOC><DOCNO>1</DOCNO><LP>It opens.</LP><TEXT>At last.</TEXT></DOC>"
    )
    assert record.text == "It opens.\nAt last."


def test_other_xml_with_doc_elements_is_rejected(read_file_items):
    with pytest.raises(NidStreamError, match="not an RSS"):
        read_file_items("a.xml", '<add>\n<doc>\n<field name="title">Tram</field></doc></add>')


def test_a_paragraph_that_starts_like_a_nexis_label_is_kept(read_file_items):
    texts = ["It opens.", "UPDATE: It has closed.", "SOURCE: “It was the rails.”", "Buses run."]
    records = read_file_items("a.txt", encode_text(build_nexis_numbered("Tram", 4, texts)))
    assert records[0].text == "\n".join(texts)


@pytest.mark.parametrize("layout", [build_nexis_numbered, build_nexis_uni])
def test_a_magazine_is_dated_by_its_month(read_file_items, layout):
    paragraphs = layout("Tram", 5, ["It opens."])
    paragraphs = ["June 2024" if "Tuesday" in text else text for text in paragraphs]
    assert read_file_items("a.txt", encode_text(paragraphs)) == [
        Record("It opens.", "Tram", to_epoch_seconds("2024-06-01"), outlet=OUTLET)
    ]


@pytest.mark.parametrize(
    ("layout", "original_marker", "translated_marker"),
    [
        (build_nexis_uni, b"End of Document", b"Ende des Dokuments"),
        (build_nexis_german, b" von ", b" sur "),
    ],
)
def test_nexis_boundaries_are_matched_in_several_languages(
    read_file_items, layout, original_marker, translated_marker
):
    data = encode_text(build_paragraphs(layout)).replace(original_marker, translated_marker)
    assert read_file_items("a.txt", data) == build_expected_records(has_ids=False)


def test_a_long_factiva_byline_is_not_the_headline(read_file_items):
    data = encode_text(build_paragraphs(build_factiva_plain)).replace(b"By Staff", b"Staff")
    assert read_file_items("a.txt", data) == build_expected_records(has_ids=True)


@pytest.mark.parametrize("name", ["a.DOCX", "a.rtf"])
def test_any_other_document_is_one_record(read_file_items, name):
    assert read_file_items(name, ENCODERS[name](["Café", "Two"])) == [
        Record("Café\n\nTwo", id=name)
    ]


@pytest.mark.parametrize("name", ["a.TXT", "a.DOCX", "a.rtf", "a.html"])
def test_missing_or_reordered_paragraphs_never_crash(read_file_items, name):
    rng = random.Random(name)
    for _ in range(60):
        paragraphs = [text for text in build_paragraphs(rng.choice(LAYOUTS)) if rng.random() < 0.7]
        paragraphs.insert(rng.randrange(len(paragraphs)), paragraphs[-1])
        try:
            assert all(
                isinstance(item, Record)
                for item in read_file_items(name, ENCODERS[name](paragraphs))
            )
        except NidStreamError as error:
            assert name in str(error)
