"""Train and score a model for each topic count and prior, and recommend a topic count."""

import dataclasses
import itertools
import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from nid_stream.config.commands import EvaluationSettings
from nid_stream.errors import NidStreamError
from nid_stream.evaluation.holdout import Holdout
from nid_stream.model.estimator import TopicModel
from nid_stream.persistence.storage import StateTree
from nid_stream.snapshot.result import Snapshot
from nid_stream.topics.scores import Scorer, Scores

logger = logging.getLogger(__name__)

MIN_DOCUMENTS_PER_TOPIC = 20
_PERPLEXITY_TOLERANCE_FACTOR = 1.005  # perplexities within this factor of the best are ties
_NPMI_TOLERANCE = 0.02


@dataclasses.dataclass(frozen=True)
class Trial:
    """The result for one topic count and prior.

    Attributes
    ----------
    n_topics
        The requested topic count.
    prior
        The requested prior's name or repr.
    found
        The number of topics learned, at most `n_topics`.
    fitted_family
        The family of the fitted prior.
    scores
        The scores on the held-out documents.
    own_perplexity
        Perplexity under the model's fitted prior instead of the scorer's.
    seconds
        The wall time of training.
    """

    n_topics: int
    prior: str
    found: int
    fitted_family: str
    scores: Scores
    own_perplexity: float
    seconds: float

    def to_dict(self) -> StateTree:
        """Return the JSON object that `evaluate --json` prints."""
        return {
            "n_topics": self.n_topics,
            "prior": self.prior,
            "found": self.found,
            "fitted_family": self.fitted_family,
            "scores": self.scores.to_dict(),
            "own_perplexity": self.own_perplexity,
            "seconds": self.seconds,
        }


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The trials, the `recommended` topic count, and the `reason` for it."""

    trials: tuple[Trial, ...]
    recommended: int
    reason: str

    def to_dict(self) -> StateTree:
        """Return the JSON object that `evaluate --json` prints."""
        return {
            "trials": [trial.to_dict() for trial in self.trials],
            "recommended": self.recommended,
            "reason": self.reason,
        }


def evaluate(
    data: Holdout,
    topic_counts: Any = EvaluationSettings.topic_counts,
    priors: Any = EvaluationSettings.priors,
    *,
    seed: int = 0,
    **settings: Any,
) -> Evaluation:
    """Train and score a `TopicModel` for each combination of topic count and prior.

    Parameters
    ----------
    data
        The result of `hold_out`.
    topic_counts
        A count with under 20 training documents per topic is skipped.
    priors
        Prior names or prior objects.
    seed
        Seeds the models and the scorer.
    **settings
        Passed to every `TopicModel`.

    Examples
    --------
    >>> from nid_stream.evaluation import hold_out
    >>> from nid_stream.priors import Dirichlet, draw_corpus
    >>> data = hold_out(draw_corpus(Dirichlet(0.5), 500, n_topics=3).texts())
    >>> evaluate(data, topic_counts=[3], priors=["dirichlet"]).recommended
    3
    """
    grid = EvaluationSettings.from_raw_values(topic_counts=topic_counts, priors=priors)
    sorted_counts, priors = sorted(grid.topic_counts), grid.priors
    max_topic_count = data.training.shape[0] // MIN_DOCUMENTS_PER_TOPIC
    limit_message = (
        f"{data.training.shape[0]:,} training documents support {max_topic_count} topics at most"
    )
    if sorted_counts[0] > max_topic_count:
        raise NidStreamError(f"{limit_message}: try fewer topics or more documents")
    if skipped_counts := [count for count in sorted_counts if count > max_topic_count]:
        logger.warning("%s: skipping %s", limit_message, ", ".join(map(str, skipped_counts)))
    scorer = Scorer(data.training, data.held_out, data.labels, seed)
    supported_counts = [count for count in sorted_counts if count <= max_topic_count]
    cases = list(itertools.product(supported_counts, priors))
    trials = []
    for trial_number, (topic_count, prior) in enumerate(cases, 1):
        prior_name = prior if isinstance(prior, str) else repr(prior)
        progress = (topic_count, prior_name, trial_number, len(cases))
        logger.info("trying %d topics, %s (%d of %d)", *progress, extra={"progress": True})
        start_time = time.perf_counter()
        model = TopicModel(n_topics=topic_count, prior=prior, seed=seed, **settings)
        model.learn_counts(data.training, data.words)
        snapshot = model.refresh()
        seconds = time.perf_counter() - start_time
        if snapshot.topic_ids:
            topic_word = aligned(snapshot, data.words)
            own_perplexity = scorer.compute_perplexity(topic_word, snapshot.prior, snapshot.shares)
            trial = Trial(
                n_topics=topic_count,
                prior=prior_name,
                found=len(topic_word),
                fitted_family=snapshot.prior.family,
                scores=scorer.score(topic_word),
                own_perplexity=own_perplexity,
                seconds=seconds,
            )
            trials.append(trial)
    if not trials:
        raise NidStreamError("no topics formed: evaluation needs more documents")
    return Evaluation(tuple(trials), *recommend_topic_count(trials))


def recommend_topic_count(trials: Sequence[Trial]) -> tuple[int, str]:
    """Return a topic count and the reason. Each count uses its trial of lowest perplexity.

    On real text, perplexity often has no plateau. NPMI coherence then decides.
    """
    by_perplexity = sorted(trials, key=lambda trial: -trial.scores.perplexity)
    scores_by_count = {trial.n_topics: trial.scores for trial in by_perplexity}
    max_count, min_perplexity = max(scores_by_count), by_perplexity[-1].scores.perplexity
    if len(scores_by_count) == 1:
        return max_count, "it is the only count tried"
    plateau_count = min(
        count
        for count in scores_by_count
        if scores_by_count[count].perplexity <= min_perplexity * _PERPLEXITY_TOLERANCE_FACTOR
    )
    if plateau_count < max_count:
        return plateau_count, "more topics do not predict held-out words better"
    max_npmi = max(scores.npmi for scores in scores_by_count.values())
    max_coherent_count = max(
        count
        for count in scores_by_count
        if scores_by_count[count].npmi >= max_npmi - _NPMI_TOLERANCE
    )
    if max_coherent_count < max_count:
        return max_coherent_count, "more topics predict better, but are less coherent"
    return max_count, "it predicts best and is still coherent, so a larger count may do better"


def aligned(snapshot: Snapshot, words: Sequence[str]) -> np.ndarray:
    """Return the topic-word matrix of `snapshot`, of shape (topics, len(words)).

    Column i belongs to `words[i]`, and is zero if the snapshot lacks that word. Rows are not
    renormalized.

    Examples
    --------
    >>> from nid_stream import TopicModel
    >>> from nid_stream.priors import Dirichlet, draw_corpus
    >>> corpus = draw_corpus(Dirichlet(0.5), 500, n_topics=3)
    >>> model = TopicModel(n_topics=3)
    >>> model.learn_counts(corpus.counts, corpus.words)
    >>> aligned(model.refresh(), corpus.words[:10]).shape
    (3, 10)
    """
    columns = snapshot.columns_of(words)
    result = np.zeros((len(snapshot.topics), len(columns)))
    if len(snapshot.words):
        np.take(snapshot.topic_word, columns, axis=1, out=result, mode="clip")
        result *= columns >= 0
    return result
