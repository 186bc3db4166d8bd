"""The settings of `TopicModel`."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from nid_stream.config.parsers import (
    AMBIGUOUS_DURATION_PATTERN,
    SECONDS_PER_UNIT,
    make_integer_parser,
    parse_boolean,
    parse_duration,
)
from nid_stream.config.schema import Settings, declare_setting
from nid_stream.errors import NidStreamError

DEFAULT_TOPIC_COUNT = 20
MAX_TOPICS = 300
LIVE_HALF_LIFE = 5000
"""The half-life, in documents, of a live run for which the user has set none."""

PRIOR_NAMES = (
    "auto",
    "dirichlet",
    "stable",
    "inverse-gaussian",
    "generalized-gamma",
    "single-topic",
)


def _parse_topic_count(value: Any) -> int | str:
    return "auto" if value == "auto" else make_integer_parser(1, MAX_TOPICS)(value)


def _parse_refresh_every(value: Any) -> int | None:
    return None if value is None else make_integer_parser(1, 1_000_000)(value)


def _parse_half_life(value: Any) -> float | str | None:
    """Return a document count, a duration in the largest unit that divides it, or None."""
    if value is None or str(value).lower() in ("none", "off"):
        return None
    try:
        if re.fullmatch(r"[\d.e+]+", str(value).strip()) and 1 <= float(value) < math.inf:
            return int(float(value)) if float(value).is_integer() else float(value)
        seconds = parse_duration(value)
    except ValueError:
        if AMBIGUOUS_DURATION_PATTERN.fullmatch(str(value).strip()):
            raise
        raise ValueError(
            "must be a number of documents, a duration such as 12h or 7d, or off"
        ) from None
    seconds = max(seconds, 1e-6)  # Anything shorter would be saved as "0s", which is invalid.
    unit = next((unit for unit in "dhm" if seconds % SECONDS_PER_UNIT[unit] == 0), "s")
    return f"{seconds / SECONDS_PER_UNIT[unit]:f}".rstrip("0").rstrip(".") + unit


def parse_prior(value: Any) -> Any:
    """Return `value` if it is one of `PRIOR_NAMES` or a prior object."""
    if value not in PRIOR_NAMES and not hasattr(value, "weights"):
        raise ValueError(f"must be one of {', '.join(PRIOR_NAMES)}, or a prior object")
    return value


def _parse_words(value: Any) -> list[str]:
    """Return a sorted list. River cannot clone an estimator with an empty tuple as a parameter."""
    words = value.split(",") if isinstance(value, str) else list(() if value is None else value)
    if not all(isinstance(word, str) for word in words):
        raise ValueError("must contain only strings")
    return sorted({word.strip() for word in words} - {""})


def _parse_subjects(value: Any) -> dict[str, list[str]]:
    """Parse a mapping, or "NAME=WORD,WORD" entries in a list or separated by semicolons."""
    entries = value.split(";") if isinstance(value, str) else value or ()
    if isinstance(entries, Mapping):
        pairs = list(entries.items())
    else:
        pairs = [str(entry).partition("=")[::2] for entry in entries if str(entry).strip()]
    subjects: dict[str, list[str]] = {}
    for name, words in pairs:
        if not (isinstance(name, str) and name.strip() and (words := _parse_words(words))):
            raise ValueError("must have a name and words for each subject, as in Energy=oil,gas")
        subjects[name.strip()] = _parse_words([*subjects.get(name.strip(), ()), *words])
    return subjects


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    """The parameters of `TopicModel`, except `tokenizer`.

    Never rename a field: each name is a key in saved models and a parameter in the manual.
    """

    n_topics: int | str = declare_setting(
        DEFAULT_TOPIC_COUNT,
        "the maximum number of topics to publish, or auto",
        _parse_topic_count,
        option="topics",
    )
    subjects: Mapping[str, list[str]] = declare_setting(
        {},
        'a named topic and its seed words, as in "Energy=oil,gas"; repeatable',
        _parse_subjects,
        option="subject",
        metavar="NAME=WORDS",
        separator=";",
    )
    half_life: float | str | None = declare_setting(
        None,
        "the half-life of a document's weight: documents (5000), event time (7d) or off",
        _parse_half_life,
        metavar="LENGTH",
    )
    prior: Any = declare_setting(
        "auto",
        f"the family of topic proportions: {', '.join(PRIOR_NAMES)}",
        parse_prior,
        immutable=True,
    )
    """One of `PRIOR_NAMES`, or a `nid_stream.priors.Prior`."""
    refine: bool = declare_setting(
        True, "refine the spectral topics by EM", parse_boolean, immutable=True
    )
    damping: bool = declare_setting(
        True,
        "damp repeated words and scale frequent ones in the moments",
        parse_boolean,
        immutable=True,
    )
    seed: int = declare_setting(
        0, "the random seed", make_integer_parser(0, 2**63 - 1), immutable=True
    )
    stop_words: Sequence[str] = declare_setting(
        (), "words to ignore, in addition to the built-in ones", _parse_words, separator=", "
    )
    deduplicate: bool = declare_setting(
        True, "learn duplicate and near-duplicate texts once", parse_boolean
    )
    max_words: int = declare_setting(
        100_000, "the maximum vocabulary size", make_integer_parser(2, 2_000_000), immutable=True
    )
    refresh_every: int | None = declare_setting(
        None,
        "the maximum number of documents between refreshes; by default 300 at first, and more "
        "as the model's memory grows",
        _parse_refresh_every,
        metavar="N",
    )
    stories: bool = declare_setting(
        True, "cluster articles into stories, and announce breaking ones", parse_boolean
    )

    def validate_subject_count(self) -> None:
        """Raise `NidStreamError` if there are more subjects than topics."""
        subject_count, is_auto = len(self.subjects), isinstance(self.n_topics, str)
        if subject_count > (MAX_TOPICS if is_auto else int(self.n_topics)):
            limit = f"the maximum of {MAX_TOPICS}" if is_auto else f"n_topics={self.n_topics}"
            raise NidStreamError(
                f"len(subjects)={subject_count} exceeds {limit}: each subject needs its own topic"
            )

    def apply_changes(self, changes: Mapping[str, Any]) -> Self:
        """Parse `changes`, and return the settings of an existing model with them applied."""
        declarations = self._index_declarations()
        if unknown_names := changes.keys() - declarations.keys():
            raise NidStreamError(
                f"there is no setting that can be changed called {min(unknown_names)}"
            )
        values = {name: self.parse_value(name, value) for name, value in changes.items()}
        for name, value in values.items():
            if declarations[name].immutable and value != getattr(self, name):
                raise NidStreamError(
                    f"{name} is {getattr(self, name)} in the saved state and cannot become "
                    f"{value}: leave it out, or start a new state"
                )
        return dataclasses.replace(self, **values)
