import importlib
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from nid_stream.priors import Stable, draw_corpus

ROOT = Path(__file__).parents[2]
EXPERIMENTS_DIRECTORY = ROOT / "examples" / "experiments"


@pytest.fixture(autouse=True)
def script_environment(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXPERIMENTS_DIRECTORY)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def uci_file(tmp_path_factory):
    corpus = draw_corpus(Stable(0.7), 1500, n_topics=4, n_words=150)
    directory, counts = tmp_path_factory.mktemp("uci"), corpus.counts.tocoo()
    triples = zip(counts.row + 1, counts.col + 1, counts.data, strict=True)
    lines = [*map(str, (*counts.shape, counts.nnz)), *(f"{d} {w} {n}" for d, w, n in triples)]
    (directory / "docword.drawn.txt").write_text("\n".join(lines) + "\n")
    (directory / "vocab.drawn.txt").write_text("\n".join(corpus.words) + "\n")
    return str(directory / "docword.drawn.txt")


@pytest.mark.parametrize("seed", range(3))
def test_the_gaussian_mixture_is_recovered(seed):
    errors = importlib.import_module("gaussian_mixture").measure_errors(160_000, seed=seed)
    assert errors["weights"] < 0.005
    assert errors["means"] < 0.05
    assert errors["variances"] < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_the_hidden_markov_model_is_recovered(seed):
    errors = importlib.import_module("hidden_markov").measure_errors(500_000, seed=seed)
    assert errors["emissions"] < 0.02
    assert errors["transitions"] < 0.04


def test_no_prior_gives_a_positive_correlation(tmp_path):
    assert importlib.import_module("prior_figures").plot_correlations(tmp_path, 10_000) < 0.01


def test_the_comparison_reads_uci_files(uci_file, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["nid_against_lda.py", uci_file, "200"])
    runpy.run_path(str(EXPERIMENTS_DIRECTORY / "nid_against_lda.py"), run_name="__main__")
    assert len(re.findall(r"k=5, .* perplexity \d+, PMI", capsys.readouterr().out)) == 4
    assert Path("nid-against-lda.png").exists()


def test_one_command_rewrites_every_table_and_figure_of_the_page(uci_file, tmp_path):
    pytest.importorskip("tomotopy")
    (tmp_path / "images").mkdir()
    page = Path(shutil.copy(ROOT / "docs" / "experiments.md", tmp_path))
    importlib.import_module("write_results").write_sections(
        {"Drawn": uci_file}, tmp_path, (4,), (5000,)
    )
    text = page.read_text("utf-8")
    assert set(re.findall(r"\(images/(.+?)\)", text)) == {p.name for p in tmp_path.glob("images/*")}
    assert "| 5,000 |" in text
    assert "Gibbs sampling |" in text
    changes = dict(re.findall(r"\| Drawn \| (.+?) \|.*?([-+][\d.]+)%", text))
    assert float(changes["NID, tuned"]) < float(changes["LDA, α0 = 1"]) == 0
