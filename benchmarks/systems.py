"""Adapters of nid_stream to the `System` interface, and cached measurements of any system."""

import dataclasses
import functools
import logging
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.peers import System, time_call, to_bags_of_words
from nid_stream import TopicModel, priors
from nid_stream.evaluation import Scores, aligned

logger = logging.getLogger(__name__)

MAIN_CASE = ("AllSides", 50)
_MAX_RUNS, _TIME_BUDGET_SECONDS = 3, 3.0


class NidStream(System):
    """One pass through `learn_counts`, and a final refresh. `TopicModel` takes `settings`."""

    name = "nid_stream"

    def __init__(self, k: int, seed: int = 0, **settings: Any) -> None:
        super().__init__(k, seed)
        self.settings = settings

    def set_up(self) -> None:
        warm_up()
        self.words = [f"{word:06d}" for word in range(self.n_words)]  # sorted, as the real ones are
        self.model = TopicModel(n_topics=self.k, seed=self.seed, **self.settings)

    def learn(self, documents: Any) -> None:
        self.model.learn_counts(documents, self.words)
        self.model.refresh()

    def get_topic_word(self) -> np.ndarray:
        return aligned(self.model.snapshot, self.words)

    def infer(self, documents: Any) -> Any:
        return self.model.snapshot.transform_counts(documents, self.words)

    def build_single_query(self, counts: Any) -> Callable[[], Any]:
        bag = {self.words[word]: count for word, count in to_bags_of_words(counts)[0]}
        return functools.partial(self.model.transform_one, bag)


class NidStreamText(NidStream):
    """One pass over the raw records, with stories, and a last refresh."""

    def fit_text(self, corpus: datasets.Corpus) -> Self:
        """Learn `corpus.records`. Only `topic_word` is restricted to `corpus.words`."""
        self.n_words = len(corpus.words)
        self.set_up()
        self.words = corpus.words
        self.seconds, _ = time_call(
            lambda: [self.model.learn_records(corpus.records), self.model.refresh()]
        )
        self.topic_word = self.get_topic_word()
        return self


@functools.cache
def warm_up() -> None:
    """Load the kernels, so that timings exclude compilation and start-up."""
    corpus = priors.draw_corpus(priors.Dirichlet(1), 6000, n_topics=5, n_words=500)
    model, texts = TopicModel(n_topics=5), corpus.texts()[:500]
    model.learn_counts(corpus.counts, corpus.words)
    model.learn_many(texts)
    model.learn_counts(corpus.counts[corpus.proportions[:, 0] > 0.8], corpus.words)  # a surge
    model.refresh()
    model.transform_many(texts)


@dataclasses.dataclass(frozen=True)
class Result:
    """A system's measurements. `seconds` includes tokenising. `trace` has (seconds, perplexity)."""

    name: str
    seconds: float
    scores: Scores
    trace: list[tuple[float, float]]
    system: System | None
    """Retained only for `MAIN_CASE`, whose inference is timed too."""


@functools.cache
def measure_system(
    corpora_directory: Path,
    corpus_name: str,
    k: int,
    system_class: type[System],
    max_documents: int | None,
) -> Result:
    """Time and score a system. The result is cached and shared between sections."""
    split = datasets.split_corpus(corpora_directory, corpus_name, max_documents)
    times: list[float] = []
    while len(times) < _MAX_RUNS and sum(times) < _TIME_BUDGET_SECONDS:
        system = fit_system(system_class(k), split.training)
        times.append(system.seconds)
    tokenization_seconds = (
        0.0
        if system_class is NidStreamText
        else time_tokenization(corpora_directory, corpus_name, max_documents)
    )
    system.seconds = tokenization_seconds + statistics.median(times)
    scores = split.scorer.score(system.topic_word)
    logger.info("%s, k=%d: %s took %.1f s", corpus_name, k, system.name, system.seconds)
    trace = [
        (tokenization_seconds + seconds, split.scorer.compute_perplexity(topics))
        for seconds, topics in system.intermediate_results
    ]
    trace.append((system.seconds, scores.perplexity))
    retained_system = system if (corpus_name, k) == MAIN_CASE else None
    return Result(system.name, system.seconds, scores, trace, retained_system)


def fit_system(system: System, corpus: datasets.Corpus) -> System:
    """Fit `system` to `corpus` and return it. `NidStreamText` gets raw text, others counts."""
    return (
        system.fit_text(corpus) if isinstance(system, NidStreamText) else system.fit(corpus.counts)
    )


@functools.cache
def time_tokenization(
    corpora_directory: Path, corpus_name: str, max_documents: int | None
) -> float:
    """Return the seconds that `CountVectorizer` takes on the training texts, best of two."""
    records = datasets.split_corpus(corpora_directory, corpus_name, max_documents).training.records
    texts = list(map(datasets.get_full_text, records))
    return min(time_call(datasets.create_vectorizer().fit_transform, texts)[0] for _ in range(2))


def find_fastest(results: list[Result]) -> Result:
    """Return the result that took the least time."""
    return min(results, key=lambda result: result.seconds)
