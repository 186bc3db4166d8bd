import json

import pytest

from nid_stream.cli import main
from nid_stream.evaluation import Scores, Trial
from nid_stream.evaluation.sweep import recommend_topic_count
from nid_stream.priors import Dirichlet, draw_corpus


@pytest.fixture(scope="module")
def corpus_path(tmp_path_factory):
    corpus = draw_corpus(Dirichlet(0.2), 1500, n_topics=6, n_words=1500, length=40)
    sections = corpus.proportions.argmax(axis=1).tolist()
    rows = zip(corpus.texts(), sections, strict=True)
    lines = [json.dumps({"text": text, "meta": {"section": section}}) for text, section in rows]
    path = tmp_path_factory.mktemp("news") / "news.jsonl"
    path.write_text("\n".join([*lines, "{broken"]))
    return str(path)


def test_the_sweep_recommends_the_true_count_and_plots(corpus_path, tmp_path, capsys):
    options = ["--topics", "12,3,6,200", "--priors", "auto,stable", "--label-field", "meta.section"]
    options += ["--plot", str(tmp_path / "a.svg"), "--json"]
    assert main(["evaluate", corpus_path, *options]) == 0
    output, log = capsys.readouterr()
    report = json.loads(output)
    trials = {(trial["n_topics"], trial["prior"]): trial["scores"] for trial in report["trials"]}
    assert list(trials) == [
        (topic_count, prior) for topic_count in (3, 6, 12) for prior in ("auto", "stable")
    ]
    assert report["recommended"] == 6
    assert trials[6, "auto"]["nmi"] > 0.9 > trials[3, "auto"]["nmi"]
    assert "skipping 200" in log
    assert "rejected 1" in log
    assert "label from meta.section" in log
    assert "Label agreement" in (tmp_path / "a.svg").read_text()


def test_the_table_has_no_label_column_without_labels(corpus_path, capsys):
    assert main(["evaluate", corpus_path, "--topics", "6", "--priors", "dirichlet"]) == 0
    header, row, _, recommendation = capsys.readouterr().out.splitlines()
    assert header.split()[-3:] == ["PMI", "NPMI", "diversity"]
    assert row.split()[:2] == ["6", "dirichlet"]
    assert "--topics 6" in recommendation


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--topics", "5,many"], "--topics must be an integer"),
        (["--topics", "250"], "topics at most"),
        (["--priors", "gaussian"], "--priors must be one of"),
        (["--plot", "scores.txt"], "--plot must end in"),
        (["--plot", "no/such/directory/scores.png"], "no directory"),
        (["--label-field", "desk"], "'desk' (--label-field)"),
    ],
)
def test_an_invalid_option_is_named(corpus_path, options, expected_message, capsys):
    assert main(["evaluate", corpus_path, *options]) == 1
    output, log = capsys.readouterr()
    assert expected_message in log.splitlines()[-1]
    assert not output


def test_labels_may_be_true_or_false(tmp_path, capsys):
    corpus = draw_corpus(Dirichlet(0.1), 400, n_topics=2, n_words=300, length=40)
    rows = zip(corpus.texts(), (corpus.proportions[:, 0] > 0.5).tolist(), strict=True)
    path = tmp_path / "a.json"
    path.write_text(json.dumps([{"text": text, "sport": sport} for text, sport in rows]))
    options = ["--topics", "2", "--priors", "auto", "--label-field", "sport", "--json"]
    assert main(["evaluate", str(path), *options]) == 0
    assert json.loads(capsys.readouterr().out)["trials"][0]["scores"]["nmi"] > 0.7


def test_text_file_names_are_not_used_as_labels(tmp_path, capsys):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(f"The story of {name}.")
    assert main(["evaluate", str(tmp_path), "--label-field", "section"]) == 1
    assert "no named fields" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("perplexities", "npmis", "expected"),
    [
        ((900, 801, 800), (0.3, 0.2, 0.3), 20),
        ((900, 950, 990), (0.1, 0.2, 0.3), 10),
        ((900, 800, 700), (0.3, 0.29, 0.2), 20),
        ((900, 800, 700), (0.3, 0.2, 0.29), 40),
    ],
)
def test_recommendation_uses_the_perplexity_plateau_or_else_npmi(perplexities, npmis, expected):
    trials = [
        Trial(
            n_topics=topic_count,
            prior="auto",
            found=topic_count,
            fitted_family="stable",
            scores=Scores(perplexity, 0, npmi, 1, None),
            own_perplexity=perplexity,
            seconds=1,
        )
        for topic_count, perplexity, npmi in zip((10, 20, 40), perplexities, npmis, strict=True)
    ]
    assert recommend_topic_count(trials)[0] == expected
