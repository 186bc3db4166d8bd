"""The same splits as above, from raw text and without stories, with stages switched off. "Random
start" replaces every proposal of the moments, first topics and candidates alike, by word
frequencies with random noise, and refines them in the same way.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import corpora as datasets
from benchmarks.quality import CASES
from benchmarks.systems import NidStreamText
from benchmarks.tables import format_table
from nid_stream.spectral.moments import Moments
from nid_stream.spectral.recovery import Components
from nid_stream.topics.selection import candidates, proposals

RANDOM_START_STAGE = "Refinement from a random start"
STAGES: dict[str, dict[str, Any]] = {
    "The paper's estimator": {"refine": False, "damping": False},
    "plus scaling and damping": {"refine": False},
    "plus refinement (the default)": {},
    RANDOM_START_STAGE: {},
}


def run(corpora_directory: Path, max_documents: int | None = None) -> str:
    rows = []
    for name, k in CASES:
        split = datasets.split_corpus(corpora_directory, name, max_documents)
        for stage, settings in STAGES.items():
            with _patch_random_start() if stage == RANDOM_START_STAGE else contextlib.nullcontext():
                system = NidStreamText(k, stories=False, **settings).fit_text(split.training)
            scores = split.scorer.score(system.topic_word)
            measurements = system.seconds, scores.perplexity, scores.npmi, scores.nmi
            rows.append(
                (f"{name}, k={k}", stage, *measurements, system.model._pipeline.next_topic_id)
            )
    return format_table(
        ("Corpus", "Stage", "Seconds", "Perplexity", "NPMI", "NMI", "Ids issued"), rows
    )


@contextlib.contextmanager
def _patch_random_start() -> Iterator[None]:
    with (
        mock.patch.object(proposals, "recover_components", _sample_random_components),
        mock.patch.object(candidates, "recover_components", _sample_random_components),
    ):
        yield


def _sample_random_components(
    moments: Moments, k: int, _: Any, rng: np.random.Generator, *start: Any
) -> Components:
    topics = moments.mean[:, None] * rng.exponential(size=(len(moments.words), k))
    return Components((topics / topics.sum(axis=0)).astype(np.float32), np.full(k, 1 / k))
