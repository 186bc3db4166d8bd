"""Tokenization settings and chunking, shared by learning and inference so that they agree."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from nid_stream.compute.threads import can_use_thread_pool, get_thread_count
from nid_stream.errors import NidStreamError
from nid_stream.persistence.storage import StateTree
from nid_stream.text.stop_words.lists import StopLists, build_stop_lists
from nid_stream.text.tokens.tokenizing import EDITION, Tokenizer, Tokens, tokenize

_CHUNK_CHARACTERS = 1 << 18  # tokenized together, so that their arrays stay in the CPU cache
_ESTIMATED_TITLE_LENGTH = 64  # characters


@dataclasses.dataclass(frozen=True)
class Reader:
    """The custom stop words and tokenizer, and the edition of the built-in rules."""

    stop_words: tuple[str, ...]
    tokenizer: Tokenizer | None
    edition: int = EDITION

    def get_stop_lists(self) -> StopLists:
        return build_stop_lists(self.stop_words, self.tokenizer is None, self.edition)

    def map_chunks[Result](
        self,
        texts: Sequence[str],
        titles: Sequence[str | None],
        transform: Callable[[Tokens], Result],
        is_caller_busy: bool = False,
    ) -> Iterator[Result]:
        """Yield `transform(tokens)` for one or more chunks of documents, in order.

        Worker threads process the next chunks concurrently. `is_caller_busy` reserves one core.
        """
        # A custom tokenizer may not be thread-safe, and must raise before anything is yielded.
        chunks = _split_into_chunks(texts) if self.tokenizer is None else [slice(None)]

        def process_chunk(rows: slice) -> Result:
            return transform(tokenize(texts[rows], titles[rows], self.tokenizer, self.edition))

        if len(chunks) == 1 or not can_use_thread_pool():
            for rows in chunks:  # `map` would swallow a tokenizer's `StopIteration`.
                yield process_chunk(rows)
            return
        with ThreadPoolExecutor(get_thread_count() - is_caller_busy, "nid-stream-text") as pool:
            pending: collections.deque[Future[Result]] = collections.deque()
            for rows in chunks:
                pending.append(pool.submit(process_chunk, rows))
                if len(pending) > 2 * get_thread_count():
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def get_state(self) -> StateTree:
        return {
            "stop_words": list(self.stop_words),
            "custom_tokenizer": self.tokenizer is not None,
            "edition": self.edition,
        }

    @classmethod
    def from_state(cls, tree: StateTree, tokenizer: Tokenizer | None) -> Reader:
        if tree["custom_tokenizer"] and tokenizer is None:
            raise NidStreamError(
                "the model was learned with a custom tokenizer: pass the same one as tokenizer="
            )
        if tokenizer is not None and not tree["custom_tokenizer"]:
            raise NidStreamError(
                "the model was learned with the built-in tokenizer, which cannot be changed"
            )
        return cls(tuple(tree["stop_words"]), tokenizer, tree["edition"])


def _split_into_chunks(texts: Sequence[str]) -> list[slice]:
    if len(texts) <= 1:
        return [slice(None)]
    lengths = np.fromiter(map(len, texts), np.int64, len(texts)) + _ESTIMATED_TITLE_LENGTH
    end_offsets = np.cumsum(lengths)
    max_split_offset = end_offsets[-1] - _CHUNK_CHARACTERS // 2
    split_offsets = np.arange(_CHUNK_CHARACTERS, max_split_offset, _CHUNK_CHARACTERS)
    boundaries = sorted({0, *np.searchsorted(end_offsets, split_offsets).tolist(), len(texts)})
    return [slice(*bounds) for bounds in itertools.pairwise(boundaries)]
