"""Every system learns the same shuffled documents with the same number of topics, and one scorer
judges its topics on a held-out tenth. Times run from texts in memory to the final topics, so they
include tokenising and leave out start-up. Ours include finding the stories. A training that
takes under three seconds is repeated up to three times, and the median counts. tomotopy makes 200
Gibbs sweeps, and the others one pass. Our one pass includes EM sweeps over a window of documents.

BERTopic runs on `all-MiniLM-L6-v2`, with one k-means cluster for each section. It has no word
probabilities, so only its time and its label agreement (NMI) are given. It is run on the short
AG News texts alone, because embedding the other two corpora takes many minutes.

On 20 Newsgroups the figures vary with where a dozen long posts of encoded binary data fall, so the
last table repeats that case on five splits, the first of which is the one above.
"""

from pathlib import Path

import numpy as np

from benchmarks import corpora as datasets
from benchmarks import peers, story_peers
from benchmarks.systems import (
    MAIN_CASE,
    NidStream,
    NidStreamText,
    Result,
    fit_system,
    measure_system,
)
from benchmarks.tables import format_table
from nid_stream.evaluation.plot import create_figure
from nid_stream.topics.scores import compute_nmi

CASES = (MAIN_CASE, ("20 Newsgroups", 20), ("AG News", 4))
PLOT_PATH = Path(__file__).parent.parent / "docs" / "images" / "perplexity.png"

_NMF_SYSTEMS = (peers.SklearnNmf, peers.SklearnNmfFit)
_SYSTEMS = (
    NidStreamText,
    *peers.ONE_PASS_LDA_SYSTEMS,
    peers.SklearnLda,
    *_NMF_SYSTEMS,
    peers.Tomotopy,
)


def run(
    corpora_directory: Path, max_documents: int | None = None, plot_path: Path = PLOT_PATH
) -> str:
    cases = {
        f"{name}, k={k}": [
            measure_system(corpora_directory, name, k, system_class, max_documents)
            for system_class in _SYSTEMS
        ]
        for name, k in CASES
    }
    header = ("Corpus", "System", "Seconds", "Perplexity", "NPMI", "PMI", "Diversity", "NMI")
    rows = [
        (
            case,
            measurement.name,
            measurement.seconds,
            scores.perplexity,
            scores.npmi,
            scores.pmi,
            scores.diversity,
            scores.nmi,
        )
        for case, results in cases.items()
        for measurement, scores in ((result, result.scores) for result in results)
    ]
    seconds, agreement = _measure_bertopic(
        datasets.split_corpus(corpora_directory, CASES[-1][0], max_documents), CASES[-1][1]
    )
    rows.append((rows[-1][0], "BERTopic", seconds, None, None, None, None, agreement))
    _plot_perplexity(dict(list(cases.items())[:2]), plot_path)
    image_markdown = f"![Perplexity against training time](images/{plot_path.name})\n"
    return "\n".join(
        [
            format_table(header, rows),
            image_markdown,
            _compare_across_splits(corpora_directory, max_documents),
        ]
    )


def _measure_bertopic(split: datasets.Split, k: int) -> tuple[float, float]:
    from bertopic import BERTopic
    from sklearn.cluster import KMeans

    training, held_out = (
        list(map(datasets.get_full_text, corpus.records))
        for corpus in (split.training, split.held_out)
    )
    embedder = story_peers.load_embedder()

    def learn(texts: list[str]) -> BERTopic:
        clusterer = KMeans(k, n_init=10, random_state=0)
        return BERTopic(embedding_model=embedder, hdbscan_model=clusterer).fit(texts)

    learn([text[:30] for text in training[:4200]])  # warm-up, large enough for UMAP's JIT
    seconds, model = peers.time_call(learn, training)
    return seconds, compute_nmi(model.transform(held_out)[0], split.held_out.labels.astype(str))


def _compare_across_splits(corpora_directory: Path, max_documents: int | None) -> str:
    (name, k), system_classes, rows = CASES[1], (NidStreamText, peers.Tomotopy), []
    for seed in range(5):
        split = datasets.split_corpus(corpora_directory, name, max_documents, seed)
        nid_scores, gibbs_scores = (
            split.scorer.score(fit_system(system_class(k), split.training).topic_word)
            if seed
            else measure_system(corpora_directory, name, k, system_class, max_documents).scores
            for system_class in system_classes
        )
        rows.append(
            (nid_scores.perplexity, gibbs_scores.perplexity, nid_scores.npmi, gibbs_scores.npmi)
        )
    labeled_rows = [*enumerate(rows, 1), ("mean", np.mean(rows, axis=0).tolist())]
    header = ("Split", "Perplexity", "tomotopy's", "NPMI", "tomotopy's")
    return format_table(header, [(label, *row) for label, row in labeled_rows])


def time_learning(corpora_directory: Path, k: int, max_documents: int | None) -> float:
    """Return the seconds that this package takes on the AllSides training counts."""
    split = datasets.split_corpus(corpora_directory, MAIN_CASE[0], max_documents)
    return NidStream(k).fit(split.training.counts).seconds


def _plot_perplexity(cases: dict[str, list[Result]], plot_path: Path) -> None:
    figure = create_figure(9, 4)
    for (title, results), axes in zip(cases.items(), figure.subplots(1, len(cases)), strict=True):
        for result, marker in zip(results, "*osD^vP.", strict=True):
            marker_size = 15 if result.name == NidStream.name else 7
            points = zip(*result.trace, strict=True)
            axes.semilogx(
                *points, marker=marker, markersize=marker_size, label=result.name.replace("`", "")
            )
        axes.set(title=title, xlabel="training time (s)", ylabel="held-out perplexity")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize=8
    )
    plot_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot_path, dpi=100)
