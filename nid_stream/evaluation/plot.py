"""Plot evaluation scores against the topic count."""

import os
from typing import TYPE_CHECKING

from nid_stream.utils.figures import create_figure

if TYPE_CHECKING:
    from nid_stream.evaluation.sweep import Evaluation

_SCORE_TITLES = {
    "perplexity": "Perplexity (lower is better)",
    "pmi": "PMI",
    "npmi": "NPMI",
    "diversity": "Diversity",
    "nmi": "Label agreement (NMI)",
}


def plot_evaluation(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    """Save a panel per score with a line per prior. The suffix of `path` selects the format."""
    trials = evaluation.trials
    first_scores = trials[0].scores.to_dict()
    score_names = [name for name in _SCORE_TITLES if first_scores[name] is not None]
    figure = create_figure(2.8 * len(score_names), 3.2)
    for score_name, axes in zip(score_names, figure.subplots(1, len(score_names)), strict=True):
        for prior in dict.fromkeys(trial.prior for trial in trials):
            points = [
                (trial.n_topics, trial.scores.to_dict()[score_name])
                for trial in trials
                if trial.prior == prior
            ]
            axes.semilogx(*zip(*points, strict=True), marker="o", markersize=4, label=prior)
        axes.axvline(evaluation.recommended, color="grey", linestyle=":", label="recommended")
        topic_counts = sorted({trial.n_topics for trial in trials})
        axes.set_xticks(topic_counts, map(str, topic_counts))
        axes.minorticks_off()
        axes.set(title=_SCORE_TITLES[score_name], xlabel="topics")
    lines, labels = axes.get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.savefig(path)
