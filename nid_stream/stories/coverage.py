"""The article metadata and outlets that are stored for a story."""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

from nid_stream.snapshot.metadata import DocumentMetadata

MAX_LATEST_ARTICLES = 5
MAX_OUTLETS = 2000
"""A story's outlet count saturates at this value."""


class Coverage(NamedTuple):
    """A story's most typical article, its sorted outlets, and its latest articles.

    Most stories have one article, so `history` is empty until there is a second.
    """

    typical_article: DocumentMetadata
    outlets: tuple[str, ...]
    history: tuple[DocumentMetadata, ...] = ()

    @property
    def latest_articles(self) -> tuple[DocumentMetadata, ...]:
        """The latest articles, excluding copies, in order of arrival."""
        return self.history or (self.typical_article,)

    def add_article(self, metadata: DocumentMetadata, is_typical: bool) -> Coverage:
        """Return a new coverage that includes an article, which must not be a copy."""
        typical_article = metadata if is_typical else self.typical_article
        return Coverage(
            typical_article, self.outlets, (*self.latest_articles, metadata)[-MAX_LATEST_ARTICLES:]
        )

    def add_outlet(self, outlet: str) -> Coverage:
        """Return a coverage that includes `outlet`, unless it already has `MAX_OUTLETS`."""
        outlets, index = self.outlets, bisect.bisect(self.outlets, outlet)
        if len(outlets) == MAX_OUTLETS or outlets[index - 1 : index] == (outlet,):
            return self
        return Coverage(
            self.typical_article, (*outlets[:index], outlet, *outlets[index:]), self.history
        )

    def merge_with(self, other: Coverage) -> Coverage:
        """Return the coverage after the story of `other` has merged into this one."""
        outlets = sorted({*self.outlets, *other.outlets})[:MAX_OUTLETS]
        latest_articles = sorted(
            self.latest_articles + other.latest_articles, key=lambda metadata: metadata.serial
        )
        return Coverage(
            self.typical_article, tuple(outlets), tuple(latest_articles[-MAX_LATEST_ARTICLES:])
        )

    @classmethod
    def from_state(cls, values: Sequence[Any]) -> Coverage:
        """Build an instance from its saved form, in which tuples are lists."""
        typical_article, outlets, history = values
        return cls(
            DocumentMetadata.from_state(typical_article),
            tuple(outlets),
            tuple(map(DocumentMetadata.from_state, history)),
        )
