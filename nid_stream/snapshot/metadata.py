"""The metadata that is stored for a document, and its conversion to a headline."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nid_stream.snapshot.summary import Headline, format_timestamp
from nid_stream.text.tokens.markup import strip_title_markup

_MAX_TITLE_LENGTH = 160


class DocumentMetadata(NamedTuple):
    """A document's fields other than its words. `time` is in epoch seconds, or NaN if unknown."""

    title: str | None
    id: str | None
    link: str | None
    time: float
    serial: int

    @classmethod
    def from_state(cls, values: Sequence[Any]) -> DocumentMetadata:
        """Build an instance from a row of a saved `LongList`, in which NaN is stored as None."""
        title, record_id, link, time, serial = values
        return cls(title, record_id, link, math.nan if time is None else time, serial)


def extract_times(metadata: Sequence[DocumentMetadata]) -> np.ndarray:
    """Return the `time` of each entry, as an array of shape (len(metadata),)."""
    return np.fromiter(map(operator.itemgetter(3), metadata), float, len(metadata))


def build_headline(metadata: DocumentMetadata) -> Headline:
    """Return the `Headline` that represents a document in a snapshot."""
    return Headline(
        format_title(metadata), metadata.id, metadata.link, format_timestamp(metadata.time)
    )


def format_title(metadata: DocumentMetadata) -> str:
    """Return the title as one line of plain text, truncated at a word boundary if too long."""
    text = " ".join(strip_title_markup(metadata.title or "").split())
    if len(text) <= _MAX_TITLE_LENGTH:
        return text
    return text[:_MAX_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"
