"""Encode a stream of texts as bags of words, while learning the vocabulary and the filters."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nid_stream.compute.sparse import Documents
from nid_stream.persistence.storage import LongList, StateTree
from nid_stream.text import bags, forms
from nid_stream.text.filters.boilerplate import BoilerplateFilter
from nid_stream.text.filters.duplicates import DuplicateFilter
from nid_stream.text.keys import compute_lowercase_keys
from nid_stream.text.lexicon import Lexicon
from nid_stream.text.phrases import PhraseCounter
from nid_stream.text.reader import Reader
from nid_stream.text.stop_words.languages import LanguageDetector
from nid_stream.text.stop_words.lists import compute_custom_keys
from nid_stream.text.tokens.tokenizing import Tokenizer, Tokens, tokenize
from nid_stream.text.vocabulary import Vocabulary
from nid_stream.utils.undo_log import UndoLog


class WordSequences(NamedTuple):
    """The words of a chunk of documents, in text order. A duplicate has no words."""

    tokens: Tokens
    indptr: np.ndarray  # start offset of each document in `slots` and `positions`
    slots: np.ndarray
    positions: np.ndarray  # index of each word in `tokens`
    ring_rows: np.ndarray  # row of each document, or its original, in `DuplicateFilter`; or -1


class Encoder:
    """A stateful text encoder. Not thread-safe. Results do not depend on the batch size.

    The vocabulary grows past `max_words` until its owner calls `trim`.

    >>> encoder = Encoder(max_words=1000)
    >>> bags, is_duplicate = encoder.encode_texts(["<p>The U.S. bank's rates</p>"], ["Rates rise"])
    >>> encoder.words, bags.counts.tolist()
    (['rates', 'rise', 'u.s.', 'bank'], [2.0, 1.0, 1.0, 1.0])
    """

    def __init__(
        self,
        max_words: int,
        stop_words: Iterable[str] = (),
        tokenizer: Tokenizer | None = None,
        deduplicate: bool = True,
    ) -> None:
        self.max_words = max_words
        self._reader = Reader((), tokenizer)
        self.configure(stop_words, deduplicate)
        self._vocabulary = Vocabulary([])
        self._is_counted = np.zeros(0, np.bool_)  # by slot; resized lazily
        self._language_detector = LanguageDetector()
        self._boilerplate_filter = BoilerplateFilter()
        self._duplicate_filter = DuplicateFilter()
        self._phrase_counter = PhraseCounter()

    def __len__(self) -> int:
        return len(self._vocabulary)

    @property
    def words(self) -> list[str]:
        """The word in each slot."""
        return self._vocabulary.words

    @property
    def has_custom_tokenizer(self) -> bool:
        return self._reader.tokenizer is not None

    def configure(self, stop_words: Iterable[str], deduplicate: bool) -> None:
        """Set the stop words and deduplication for subsequent documents."""
        self._reader = dataclasses.replace(self._reader, stop_words=tuple(sorted(set(stop_words))))
        self.deduplicate = deduplicate

    def run_custom_tokenizer(
        self, texts: Sequence[str], titles: Sequence[str | None]
    ) -> Tokens | None:
        """Run the custom tokenizer, if any. No state changes, so an exception from it is safe."""
        tokenizer = self._reader.tokenizer
        return None if tokenizer is None else tokenize(texts, titles, tokenizer)

    def encode_texts(
        self,
        texts: Sequence[str],
        titles: Sequence[str | None],
        duplicate_mask: np.ndarray | None = None,
        observer: Callable[[WordSequences], None] | None = None,
        custom_tokens: Tokens | None = None,
    ) -> tuple[Documents, np.ndarray]:
        """Return the word counts of each title and text, and a boolean mask of the duplicates.

        Duplicates get empty rows. `duplicate_mask` marks those that the caller has already
        identified. `observer` is called with the words of each chunk of documents, in order.
        `custom_tokens` is the result of `run_custom_tokenizer`, if the caller has already run it.
        """
        stop_lists = self._reader.get_stop_lists()
        is_duplicate = np.zeros(len(texts), np.bool_)
        if self.deduplicate and duplicate_mask is not None:
            is_duplicate |= duplicate_mask

        def look_up_stop_words(tokens: Tokens) -> tuple[Tokens, np.ndarray]:
            return tokens, stop_lists.find_entries(tokens.folded_keys)

        chunks, document_offset = [], 0
        for tokens, entries in (
            self._reader.map_chunks(texts, titles, look_up_stop_words, is_caller_busy=True)
            if custom_tokens is None
            else [look_up_stop_words(custom_tokens)]
        ):
            self._language_detector.drop_stop_words(tokens, stop_lists, entries, learn=True)
            self._boilerplate_filter.drop_boilerplate(tokens)
            ring_rows = np.full(len(tokens.indptr) - 1, -1, np.int64)
            if self.deduplicate:
                chunk_mask = is_duplicate[document_offset : document_offset + len(ring_rows)]
                self._duplicate_filter.drop_duplicates(tokens, chunk_mask, ring_rows)
            document_offset += len(ring_rows)
            indptr, slots, positions = self._vocabulary.add_tokens(tokens)
            if observer:
                observer(WordSequences(tokens, indptr, slots, positions, ring_rows))
            self._phrase_counter.observe(tokens, slots, positions, len(self))
            chunks.append(bags.count_slots(indptr, slots, len(self)))
        return Documents.concatenate(chunks), is_duplicate

    def assign_slots(
        self, words: Sequence[str], is_counted: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return the slots of `words`, without normalization. New words get slots in this order.

        `is_counted` marks the words that arrived as counts, as opposed to those that another
        encoder extracted from text.
        """
        slots = self._vocabulary.add_words(words)
        self.get_counted_mask()[slots] |= is_counted
        return slots

    def trim(self, keep_mask: np.ndarray) -> None:
        """Drop the words where `keep_mask` is false, and renumber the remaining slots in order."""
        self._is_counted = self.get_counted_mask()[keep_mask]
        self._phrase_counter.trim(keep_mask)
        self._vocabulary = self._vocabulary.select_words(keep_mask)

    def save_slots(self, undo_log: UndoLog) -> None:
        """Save all that `trim` changes. It replaces arrays, and modifies none in place."""
        undo_log.save_attributes(self)
        undo_log.save_attributes(self._phrase_counter)

    def repair(self) -> None:
        """Restore the invariants after `encode_texts` or `assign_slots` has raised.

        The duplicate filter is reset, or it would drop the failed texts when they are passed again.
        """
        self._vocabulary = Vocabulary(self.words, self._vocabulary.keys[: len(self)])
        self._duplicate_filter = DuplicateFilter()

    def compute_ignored_mask(self) -> np.ndarray:
        """Return a mask of the slots that came only from text and are now custom stop words."""
        if not self._reader.stop_words:
            return np.zeros(len(self), np.bool_)
        uses_scanner = self._reader.tokenizer is None
        keys = (
            self._vocabulary.keys[: len(self)]
            if uses_scanner
            else compute_lowercase_keys(self.words)
        )
        stop_keys = compute_custom_keys(self._reader.stop_words, uses_scanner, self._reader.edition)
        return np.isin(keys, stop_keys) & ~self.get_counted_mask()

    def group_word_forms(self, slots: np.ndarray) -> list[int]:
        """Return a group ID for each of `slots`, shared only by inflected forms of one word.

        Words that arrived as counts or from a custom tokenizer are each a group of their own.
        """
        group_ids = np.arange(len(slots))
        if self._reader.tokenizer is None:
            scanned_indices = np.flatnonzero(~self.get_counted_mask()[slots])
            language = self._language_detector.detect_language(self._vocabulary.keys[slots])
            scanned_words = self._get_words(slots[scanned_indices])
            group_ids[scanned_indices] = scanned_indices[forms.group_forms(scanned_words, language)]
        return group_ids.tolist()

    def build_phrases(self, slots: np.ndarray) -> list[str]:
        """Join ranked words into display phrases: "korea", "north" becomes "north korea".

        A word or phrase is omitted if an earlier one contains another form of any of its words.
        """
        words, group_ids = self._get_words(slots), self.group_word_forms(slots)
        phrases: list[str] = []
        used_groups: set[int] = set()
        for phrase in self._phrase_counter.join_words(slots, self._vocabulary.keys):
            phrase_groups = {group_ids[index] for index in phrase.indices}
            if used_groups.isdisjoint(phrase_groups):
                phrases.append(phrase.format_text(words))
                used_groups |= phrase_groups
        return phrases

    def _get_words(self, slots: np.ndarray) -> list[str]:
        return list(map(self.words.__getitem__, slots.tolist()))

    def freeze(self) -> Lexicon:
        """Return an immutable `Lexicon` with this encoder's current slots and filters."""
        return Lexicon(
            self._reader,
            self._vocabulary.copy(),
            self._language_detector.copy(),
            self._boilerplate_filter.freeze(),
        )

    def get_state(self) -> StateTree:
        return {
            "max_words": self.max_words,
            "deduplicate": self.deduplicate,
            "reader": self._reader.get_state(),
            "words": LongList(self.words),
            "counted": np.packbits(self.get_counted_mask()),
            "languages": self._language_detector.get_state(),
            "boilerplate": self._boilerplate_filter.get_state(),
            "duplicates": self._duplicate_filter.get_state(),
            "phrases": self._phrase_counter.get_state(len(self)),
        }

    @classmethod
    def from_state(cls, tree: StateTree, tokenizer: Tokenizer | None = None) -> Encoder:
        encoder = cls(tree["max_words"], deduplicate=tree["deduplicate"])
        encoder._reader = Reader.from_state(tree["reader"], tokenizer)
        encoder._vocabulary = Vocabulary(list(tree["words"]))
        encoder._is_counted = np.unpackbits(tree["counted"]).view(np.bool_)
        encoder._language_detector = LanguageDetector().restore_state(tree["languages"])
        encoder._boilerplate_filter = BoilerplateFilter().restore_state(tree["boilerplate"])
        encoder._duplicate_filter = DuplicateFilter.from_state(tree["duplicates"])
        encoder._phrase_counter = PhraseCounter.from_state(tree["phrases"])
        return encoder

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.get_state(), self._reader.tokenizer)

    def get_counted_mask(self) -> np.ndarray:
        """Return a writable mask of the slots whose words have arrived as counts."""
        if len(self._is_counted) < len(self):
            self._is_counted = np.pad(self._is_counted, (0, 2 * len(self) - len(self._is_counted)))
        return self._is_counted[: len(self)]
