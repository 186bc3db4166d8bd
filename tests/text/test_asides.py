import pytest

from nid_stream.text import Encoder
from tests.text.conftest import learn_texts


def extract_added_words(article_generator, passage):
    before, after = article_generator.generate_article(), article_generator.generate_article()
    baseline_counts = learn_texts(Encoder(9), [f"{before} {after}"])[0]
    counts = learn_texts(Encoder(9), [f"{before} {passage} {after}"])[0]
    return " ".join(word for word in counts if word not in baseline_counts)


@pytest.mark.parametrize(
    ("passage", "expected"),
    [
        ("Ferries wait. Ann Lee/Getty Images\n\n", "ferries wait"),
        ("Ferries wait. (Ann Lee/AFP/Getty Images)", "ferries wait"),
        ("Ferries wait. REUTERS/Ann Lee/File Photo\n\n", "ferries wait"),
        ("Ferries wait. (AP Photo/Ann Lee)", "ferries wait"),
        ("Ferries wait. (Photo: Ann Lee, Harbour Gazette)", "ferries wait"),
        ("Ferries wait. Photo by Ann Lee\n\n", "ferries wait"),
        ("Ferries wait. Photo credit: Ann Lee\n\n", "ferries wait"),
        ("Ferries wait. Ann Lee | Getty Images\n\n", "ferries wait"),
        ("Ferries wait. Ann Lee / Reuters\n\n", "ferries wait"),
        ("\n\nALSO READ | Pears ripen early\n\nFerries wait.", "ferries wait"),
        ("\n\nLire aussi\xa0: Pears ripen early\n\nFerries wait.", "ferries wait"),
        ("\n\nLire aussi\u202f: Pears ripen early\n\nFerries wait.", "ferries wait"),
        ("Ferries wait. Foto: Ann Lee\n\n", "ferries wait"),
        ("\n\nRELATED: Pears ripen early\n\nFerries wait.", "ferries wait"),
        ("\n\nRead more:\n\nPears ripen early\n\nFerries wait.", "ferries wait"),
        ("\n\nLue myös: Pears ripen early\n\nFerries wait.", "ferries wait"),
        (
            "Mayor Ann Lee Ann Mary LeePears ripen | Plums fail MORE resigned.",
            "mayor ann lee resigned",
        ),
        ("Mayor Ann Lee Ann Lee Pears ripen early MORE resigned.", "mayor ann lee resigned"),
    ],
)
def test_credits_and_teasers_are_dropped_from_the_first_document(
    article_generator, passage, expected
):
    assert extract_added_words(article_generator, passage) == expected


@pytest.mark.parametrize(
    ("passage", "expected"),
    [
        ("A Reuters/Ipsos poll and an Ipsos/Reuters poll.", "reuters ipsos poll"),
        ("Photo: Ann Lee opens a pier.", "photo ann lee opens pier"),
        ("A frugal (read: stingy) mayor.\n\n", "frugal read stingy mayor"),
        ("Ann Lee wants MORE ferries.", "ann lee ferries"),
        ("Rules of the EPA/NHTSA.", "rules epa nhtsa"),
        ("A race between Lee/Bloomberg.", "race lee bloomberg"),
        ("Lee/Bloomberg Feud Widens.", "lee bloomberg feud widens"),
        ("The Israel/Gaza border.", "israel gaza border"),
    ],
)
def test_prose_that_resembles_an_aside_is_retained(article_generator, passage, expected):
    assert extract_added_words(article_generator, passage) == expected


def test_a_headline_or_summary_keeps_its_label(article_generator):
    text = article_generator.generate_article()
    article = learn_texts(Encoder(9), [text], ["WATCH: Floods hit Rome"])[0]
    summary = learn_texts(Encoder(9), ["Watch: floods hit Rome"], ["Weather"])[0]
    assert "floods" in article and "floods" in summary


def test_a_headline_that_ends_with_its_agency_keeps_its_words(article_generator):
    text = article_generator.generate_article()
    assert "pears" in learn_texts(Encoder(9), [text], ["Farms: Pears Ripen | Reuters"])[0]
