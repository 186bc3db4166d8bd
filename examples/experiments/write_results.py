"""Run the experiments, and rewrite the tables and figures of docs/experiments.md."""

import argparse
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import gaussian_mixture
import hidden_markov
import loss_against_time
import nid_against_lda
import prior_figures
from corpus_file import load_holdout

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
SECTIONS = ("loss", "nid", "correlations", "recovery")


def write_sections(
    sources: dict[str, str],
    docs_directory: Path = DOCS_DIRECTORY,
    topic_counts: Sequence[int] = (10, 20, 50),
    sample_counts: Sequence[int] = (10_000, 100_000, 1_000_000),
    sections: Sequence[str] = SECTIONS,
) -> None:
    """Replace the text between each section's `<!-- name -->` and `<!-- end -->` markers."""
    page_path, image_directory = docs_directory / "experiments.md", docs_directory / "images"
    section_builders = {
        "loss": lambda: _build_loss_table(
            *next(iter(sources.items())), topic_counts[-1], image_directory
        ),
        "nid": lambda: _format_table(_iter_nid_rows(sources, topic_counts, image_directory)),
        "correlations": lambda: _plot_prior_figures(sample_counts[-1], image_directory),
        "recovery": lambda: _build_recovery_table(sample_counts),
    }
    for name in sections:
        result = section_builders[name]()
        before, after = re.split(
            rf"(?s)<!-- {name} -->.*?<!-- end -->", page_path.read_text("utf-8")
        )
        page_path.write_text(f"{before}<!-- {name} -->\n\n{result}\n\n<!-- end -->{after}", "utf-8")


def _build_loss_table(corpus: str, source: str, k: int, image_directory: Path) -> str:
    results = loss_against_time.compare_methods(load_holdout(source), k, image_directory)
    return _format_table(
        {f"{corpus}, k={k}": name, "Seconds": f"{seconds:.1f}", "Log loss": f"{loss:.3f}"}
        for name, (seconds, loss) in results.items()
    )


def _iter_nid_rows(
    sources: dict[str, str], topic_counts: Sequence[int], image_directory: Path
) -> Iterable[dict[str, str]]:
    for index, (corpus, source) in enumerate(sources.items()):
        holdout, k = load_holdout(source), topic_counts[-1]
        results = nid_against_lda.compare_priors(holdout, k)
        if index == 0:
            curves = {
                count: nid_against_lda.compare_priors(holdout, count) for count in topic_counts[:-1]
            }
            nid_against_lda.plot_results(curves | {k: results}, image_directory)
        baseline = results["LDA, α0 = 1"].perplexity
        for model, result in results.items():
            yield {
                f"Corpus, k={k}": corpus,
                "Model": model,
                "Prior": f"`{result.prior}`",
                "Perplexity": f"{result.perplexity:,.0f}",
                "Against LDA, α0 = 1": f"{result.perplexity / baseline - 1:+.1%}",
                "PMI": f"{result.pmi:.3f}",
            }


def _plot_prior_figures(sample_count: int, image_directory: Path) -> str:
    prior_figures.plot_densities(image_directory, sample_count)
    prior_figures.plot_weights(image_directory)
    positive_fraction = prior_figures.plot_correlations(image_directory, sample_count // 5)
    return f"Positively correlated pairs in these samples: {positive_fraction:.1%}."


def _build_recovery_table(sample_counts: Sequence[int]) -> str:
    return _format_table(
        {"Samples": f"{n:,}"}
        | {
            f"Mixture {name}": f"{error:.3f}"
            for name, error in gaussian_mixture.measure_errors(n).items()
        }
        | {f"HMM {name}": f"{error:.3f}" for name, error in hidden_markov.measure_errors(n).items()}
        for n in sample_counts
    )


def _format_table(rows: Iterable[dict[str, str]]) -> str:
    first, *rest = rows
    lines = [first, ["---"] * len(first), *(row.values() for row in (first, *rest))]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", metavar="NAME=SOURCE", help="the first is plotted")
    parser.add_argument("--only", action="append", choices=SECTIONS, help="run only this section")
    arguments = parser.parse_args()
    write_sections(
        dict(pair.split("=", 1) for pair in arguments.corpora), sections=arguments.only or SECTIONS
    )
