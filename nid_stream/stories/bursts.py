"""Maintain decayed term counts, and detect when a story's terms far exceed their baseline rate."""

import math
from typing import Any

import numpy as np

from nid_stream.compute.jit import subroutine
from nid_stream.stories import constants as c

_MAX_UNIT = 1e12


@subroutine
def decay_counts(stream: Any, terms: np.ndarray, days: float) -> None:
    """Decay every count by one article and by `days`."""
    article_count = stream.baseline_count / stream.baseline_unit
    stream.document_unit *= 2 ** (1 / c.IDF_HALF_LIFE_ARTICLES)
    stream.recent_unit *= 2 ** max(
        days / c.RECENT_HALF_LIFE_DAYS, c.MIN_RECENT_HALVINGS / (article_count + 50)
    )
    stream.baseline_unit *= 2 ** (days / c.BASELINE_HALF_LIFE_DAYS)
    stream.burst_threshold = max(
        stream.burst_threshold - c.MAX_ANNOUNCEMENT_RATE * c.BURST_THRESHOLD_STEP,
        c.MIN_BURST_THRESHOLD,
    )
    if max(stream.document_unit, stream.recent_unit) > _MAX_UNIT:
        for term in terms:
            if term.baseline_count or term.document_frequency:
                term.document_frequency = _rescale_count(
                    term.document_frequency, stream.document_unit
                )
                term.recent_count = _rescale_count(term.recent_count, stream.recent_unit)
                term.baseline_count = _rescale_count(term.baseline_count, stream.baseline_unit)
        stream.document_count /= stream.document_unit
        stream.recent_count /= stream.recent_unit
        stream.baseline_count /= stream.baseline_unit
        stream.document_unit = stream.recent_unit = stream.baseline_unit = 1.0


@subroutine
def _rescale_count(count: float, unit: float) -> float:
    return count / unit if count > 1e-6 * unit else 0.0


@subroutine
def add_term_counts(
    stream: Any,
    terms: np.ndarray,
    counts: np.ndarray,
    story_weights: np.ndarray,
    has_story_weights: bool,
    is_timely: bool,
) -> None:
    """Add an article's `counts` to `terms`.

    `story_weights` is nonzero for the terms that the article's story already has, if that story is
    emerging. Their document frequency is not raised, or the names in a large story would lose
    their weight. If `has_story_weights` is false, the array is all zero and is not read.
    """
    recent_increment = stream.recent_unit if is_timely else 0.0
    stream.document_count += stream.document_unit
    stream.recent_count += recent_increment
    stream.baseline_count += stream.baseline_unit
    for entry in counts:
        term = terms[np.uint32(entry.term)]
        is_story_term = has_story_weights and story_weights[np.uint32(entry.term)] != 0
        term.document_frequency += 0.0 if is_story_term else stream.document_unit
        term.recent_count += recent_increment
        term.baseline_count += stream.baseline_unit


@subroutine
def try_announce(stream: Any, terms: np.ndarray, story: Any, centroid: np.ndarray) -> bool:
    """Return whether `story` is breaking. If so, mark it announced and start its cooldown."""
    if (
        story.is_in_cooldown
        or story.distinct_count < c.MIN_BREAKING_ARTICLES
        or story.recent_count < c.MIN_BREAKING_RECENT_COUNT
    ):
        return False
    top_entries = centroid[: min(np.int64(story.centroid_length), c.BURST_TERM_COUNT)]
    max_deviance = 0.0
    for entry in top_entries:
        max_deviance = max(max_deviance, _compute_deviance(stream, terms[entry.term]))
    if max_deviance <= stream.burst_threshold:
        return False
    for entry in top_entries:
        if _compute_deviance(stream, terms[entry.term]) > max_deviance / 2:
            terms[entry.term].cooldown_end = stream.elapsed_days + c.TERM_COOLDOWN_DAYS
    stream.burst_threshold += c.BURST_THRESHOLD_STEP
    story.is_in_cooldown = story.is_announced = True
    return True


@subroutine
def _compute_deviance(stream: Any, term: Any) -> float:
    """Return the Poisson deviance of a term's recent count from its earlier rate."""
    recent_count = term.recent_count / stream.recent_unit
    recent_article_count = stream.recent_count / stream.recent_unit
    earlier_count = max(term.baseline_count / stream.baseline_unit - recent_count, 0.0) + 0.5
    earlier_article_count = max(
        stream.baseline_count / stream.baseline_unit - recent_article_count, 1.0
    )
    expected = recent_article_count * (earlier_count / earlier_article_count + c.MIN_TERM_RATE)
    if recent_count <= c.MIN_RATE_RATIO * expected or stream.elapsed_days < term.cooldown_end:
        return 0.0
    return float(2 * (recent_count * math.log(recent_count / expected) - recent_count + expected))
