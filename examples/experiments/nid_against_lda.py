"""The paper's Figure 5 and Tables 3 and 4: NID priors against spectral LDA.

Usage: python nid_against_lda.py SOURCE [MAX_DOCUMENTS]
"""

import functools
import sys
from pathlib import Path
from typing import NamedTuple

from corpus_file import load_holdout
from matplotlib.figure import Figure

from nid_stream import TopicModel
from nid_stream.evaluation import Holdout, Scorer, aligned
from nid_stream.priors import Dirichlet, InverseGaussian, Prior, Stable

CANDIDATE_PRIORS = {
    "LDA, α0 = 1": [Dirichlet(1)],
    "NID, α0 = 1": [InverseGaussian(1, 1)],
    "LDA, tuned": [Dirichlet(alpha0) for alpha0 in (0.1, 0.3, 1, 3, 10, 30)],
    "NID, tuned": [*map(Stable, (0.1, 0.3, 0.5)), *(InverseGaussian(a, 1) for a in (1, 4, 16))],
}


class PriorResult(NamedTuple):
    prior: Prior
    validation_perplexity: float
    perplexity: float
    pmi: float


def compare_priors(holdout: Holdout, k: int) -> dict[str, PriorResult]:
    """Run the paper's estimator. Half of the held-out documents tune it, and the rest score it."""
    validation_scorer, test_scorer = (
        Scorer(holdout.training, holdout.held_out[start::2]) for start in (0, 1)
    )

    @functools.cache
    def evaluate_prior(prior: Prior) -> PriorResult:
        model = TopicModel(k, prior=prior, refine=False, damping=False)
        model.learn_counts(holdout.training, holdout.words)
        snapshot = model.refresh()
        topics = aligned(snapshot, holdout.words)
        validation_perplexity, test_perplexity = (
            scorer.compute_perplexity(topics, prior, snapshot.shares)
            for scorer in (validation_scorer, test_scorer)
        )
        return PriorResult(
            prior, validation_perplexity, test_perplexity, test_scorer.score(topics).pmi
        )

    return {
        name: min(map(evaluate_prior, priors), key=lambda result: result.validation_perplexity)
        for name, priors in CANDIDATE_PRIORS.items()
    }


def plot_results(
    results_by_topic_count: dict[int, dict[str, PriorResult]], output_directory: Path
) -> None:
    """Plot Figure 5: perplexity and PMI against the number of topics."""
    figure = Figure((8, 3), layout="constrained")
    perplexity_axes, pmi_axes = figure.subplots(1, 2)
    for name, style in zip(CANDIDATE_PRIORS, ("o-", "s-", "x--", "+--"), strict=True):
        outcomes = [results_by_model[name] for results_by_model in results_by_topic_count.values()]
        perplexity_axes.plot(
            list(results_by_topic_count),
            [outcome.perplexity for outcome in outcomes],
            style,
            label=name,
        )
        pmi_axes.plot(list(results_by_topic_count), [outcome.pmi for outcome in outcomes], style)
    perplexity_axes.set(xlabel="topics", ylabel="perplexity")
    pmi_axes.set(xlabel="topics", ylabel="PMI")
    perplexity_axes.legend()
    figure.savefig(output_directory / "nid-against-lda.png", dpi=80)


if __name__ == "__main__":
    corpus = load_holdout(sys.argv[1], *map(int, sys.argv[2:]))
    topic_counts = [k for k in (5, 10, 20, 50) if 20 * k <= corpus.training.shape[0]]
    results = {k: compare_priors(corpus, k) for k in topic_counts}
    plot_results(results, Path())
    for k, results_by_model in results.items():
        for name, (prior, _, perplexity, pmi) in results_by_model.items():
            print(f"k={k}, {name}: perplexity {perplexity:,.0f}, PMI {pmi:.3f}, {prior}")
