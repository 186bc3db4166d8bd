"""Look up the topics of query words in a snapshot's full vocabulary."""

import collections
from typing import TYPE_CHECKING

from nid_stream.archive.full_text import fold_text

if TYPE_CHECKING:
    from nid_stream.snapshot.result import Snapshot


def split_normalized_words(text: str) -> list[str]:
    """Split `text` into words without case or accents, as the archive's search does."""
    return fold_text(text, fold_all=True).split()


class WordLookup:
    """A snapshot's vocabulary, indexed without case, accents or punctuation."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._columns_by_word = collections.defaultdict(list)
        for column, word in enumerate(snapshot.words):
            self._columns_by_word["".join(split_normalized_words(word))].append(column)

    def compute_topic_shares(self, query: str) -> dict[int, float]:
        """Return P(topic | word) by topic id, averaged over the known words of `query`."""
        snapshot, posteriors = self._snapshot, []
        for query_term in query.split():
            subwords = split_normalized_words(query_term)
            # "COVID-19" matches as a compound, and "Merkel's" by a subword.
            compound = "".join(subwords)
            words = [compound] if compound in self._columns_by_word else subwords
            for word in words:
                columns = self._columns_by_word.get(word, [])
                joint_probabilities = snapshot.topic_word[:, columns].sum(axis=1) * snapshot.shares
                if joint_probabilities.any():
                    posteriors.append(joint_probabilities / joint_probabilities.sum())
        if not posteriors:
            return {}
        mean_posterior = sum(posteriors[1:], posteriors[0]) / len(posteriors)
        return dict(zip(snapshot.topic_ids, mean_posterior.tolist(), strict=True))
