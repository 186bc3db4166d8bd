import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nid_stream import Archive, Record
from nid_stream.daemon.ingestor import Ingestor
from tests.archive.helpers import add_story_articles, resume_state
from tests.commands import run_command

TEXTS = {
    "merkel": Record("Talks with Merkel ran late.", "Angela hosts the summit"),
    "other": Record("Angela Rayner spoke.", "NOT a drill: rates AND prices (near) highs"),
    "kärnten": Record("Die Straße bleibt gesperrt.", "Unwetter in Kärnten"),
    "łódź": Record("Tromsø i Łódź podpisały umowę", None),
    "greek": Record("", "Σεισμός στην Ελλάδα"),
    "russian": Record("", "Ёлки в Москве"),
    "huawei": Record("华为发布新款芯片，售价5G手机", "科技新闻"),
    "not huawei": Record("中华大地为之一新", None),
    "korean": Record("정부는 대책을 발표했다", None),
    "hindi": Record("सरकार ने फ़िल्म पर रोक लगाई", None),
    "arabic": Record("ارتفاع الأَسعار", None),
    "markup": Record("<p>AT&amp;T buys <b>Nokia</b>🎉</p>", "Deal\x1b[2J done \ud83d"),
    "long": Record("first " + "filler " * 300 + "last", "Long read"),
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("search")
    records = [record._replace(id=name) for name, record in TEXTS.items()]
    with resume_state(path) as (state_directory, state):
        add_story_articles(state_directory, state, records, range(len(records)))
        Ingestor(state, state_directory.archive).refresh()
        state_directory.save_checkpoint(state)
        state_directory.publish_snapshot(state)
    return Archive(path)


@pytest.mark.parametrize(
    ("query", "expected_ids"),
    [
        ("angela MERKEL", ["merkel"]),
        ('"Angela"', ["other", "merkel"]),
        ("Karnten strasse", ["kärnten"]),
        ("Ka\u0308rnten", ["kärnten"]),
        ("lodz tromso", ["łódź"]),
        ("ΕΛΛΑΔΑ σεισμος", ["greek"]),
        ("елки", ["russian"]),
        ("华为", ["huawei"]),
        ("芯片 ５ｇ", ["huawei"]),
        ("정부", ["korean"]),
        ("फिल्म", ["hindi"]),
        ("الاسعار", ["arabic"]),
        ("AT&T nokia", ["markup"]),
        ("first", ["long"]),
        ("NOT drill", ["other"]),
        ("rates AND NEAR(", ["other"]),
        ("angela OR nokia", []),
        ("merk*", []),
        ("words:angela", []),
        ("'; DROP TABLE texts; --", []),
        ("*", []),
    ],
)
def test_a_search_returns_the_expected_articles(archive, query, expected_ids):
    assert [row["id"] for row in archive.article_rows(query)] == expected_ids


@given(st.text(st.characters(codec=None), max_size=12))
@example("\0")
def test_no_query_text_is_parsed_as_syntax(archive, text):
    for query_rows in (
        archive.article_rows,
        archive.story_rows,
        archive.topic_rows,
        archive.event_rows,
    ):
        assert query_rows(f"absent {text}") == query_rows(outlet=f"absent{text}") == []


def test_leads_are_truncated_plain_text_and_output_has_no_terminal_escapes(archive):
    rows = {row["id"]: row for row in archive.article_rows()}
    assert rows["markup"]["lead"] == "AT&T buys Nokia🎉"
    assert rows["long"]["lead"].endswith(" filler…") and len(rows["long"]["lead"]) < 400
    assert rows["long"]["time"] is None
    for options in ([], ["--json"]):
        output = run_command("articles", archive.folder, "nokia", *options).output
        assert "Deal" in output and "\x1b" not in output
