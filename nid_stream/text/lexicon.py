"""An immutable copy of an encoder, for encoding documents without learning from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import LongList, StateTree
from nid_stream.text import bags
from nid_stream.text.filters.boilerplate import BoilerplateFilter
from nid_stream.text.reader import Reader
from nid_stream.text.stop_words.languages import LanguageDetector
from nid_stream.text.tokens.tokenizing import Tokenizer, Tokens
from nid_stream.text.vocabulary import Vocabulary


class Lexicon:
    """Encodes texts with a fixed vocabulary. Thread-safe. Created by `Encoder.freeze`."""

    def __init__(
        self,
        reader: Reader,
        vocabulary: Vocabulary,
        language_detector: LanguageDetector,
        boilerplate_filter: BoilerplateFilter,
    ) -> None:
        self._reader, self._vocabulary = reader, vocabulary
        self._language_detector, self._boilerplate_filter = language_detector, boilerplate_filter
        self.words: Sequence[str] = tuple(vocabulary.words)

    def __len__(self) -> int:
        return len(self.words)

    def encode_texts(self, texts: Sequence[str], titles: Sequence[str | None]) -> Documents:
        """Count the in-vocabulary words of each title and text."""
        return self.count_words(texts, titles)[0]

    def count_words(
        self, texts: Sequence[str], titles: Sequence[str | None]
    ) -> tuple[Documents, np.ndarray]:
        """Return `encode_texts`, and each document's length including out-of-vocabulary words."""
        stop_lists = self._reader.get_stop_lists()

        def encode_chunk(tokens: Tokens) -> tuple[Documents, np.ndarray]:
            entries = stop_lists.find_entries(tokens.folded_keys)
            self._language_detector.drop_stop_words(tokens, stop_lists, entries, learn=False)
            self._boilerplate_filter.drop_boilerplate(tokens)
            indptr, slots = self._vocabulary.find_tokens(tokens)
            return bags.count_slots(indptr, slots, len(self)), indptr[1:] - indptr[:-1]

        documents, lengths = zip(*self._reader.map_chunks(texts, titles, encode_chunk), strict=True)
        return Documents.concatenate(documents), np.concatenate(lengths)

    def find_slots(self, words: Sequence[str]) -> np.ndarray:
        """Return the slot of each word, without normalization, or -1."""
        return self._vocabulary.find_words(words)

    def get_state(self) -> StateTree:
        return {
            "reader": self._reader.get_state(),
            "words": LongList(self.words),
            "languages": self._language_detector.get_state(),
            "boilerplate": self._boilerplate_filter.get_state(),
        }

    @classmethod
    def from_state(cls, tree: StateTree, tokenizer: Tokenizer | None = None) -> Lexicon:
        return cls(
            Reader.from_state(tree["reader"], tokenizer),
            Vocabulary(list(tree["words"])),
            LanguageDetector().restore_state(tree["languages"]),
            BoilerplateFilter(learns=False).restore_state(tree["boilerplate"]),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.get_state(), self._reader.tokenizer)
