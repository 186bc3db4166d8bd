"""Learn a few synthetic documents, to compile the topic and story kernels into the cache."""

import gc
from contextlib import AbstractContextManager

import numpy as np

from nid_stream.compute import precompilation
from nid_stream.model.estimator import TopicModel
from nid_stream.snapshot.metadata import DocumentMetadata
from nid_stream.stories.articles import TermCounter
from nid_stream.stories.tracker import ArticleBatch, ArticleChunk, StoryTracker
from nid_stream.text.encoder import Encoder, WordSequences
from nid_stream.text.tokens.scanner import WORD
from nid_stream.text.tokens.tokenizing import Tokens

_TOPIC_COUNT, _WORDS_PER_TOPIC, _DOCUMENT_COUNT = 4, 30, 700


def precompile_in_subprocess() -> AbstractContextManager[None]:
    """Return a context that runs this module in a child process if kernels must be compiled."""
    return precompilation.precompile_in_subprocess(__name__)


def warm_up_topics() -> None:
    """Run a model through its first refreshes, and infer the topics of two documents."""
    generator = np.random.default_rng(0)
    word_offsets = _WORDS_PER_TOPIC * generator.integers(_TOPIC_COUNT, size=(_DOCUMENT_COUNT, 1))
    word_ids = word_offsets + generator.integers(_WORDS_PER_TOPIC, size=(_DOCUMENT_COUNT, 12))
    documents = [{f"word{word_id}": 1 for word_id in row} for row in word_ids.tolist()]
    model = TopicModel(n_topics=_TOPIC_COUNT)
    model.learn_many(documents)
    model.refresh().transform_many(documents[:2])


def warm_up_stories() -> None:
    """Assign a one-word article to a story, without calling the text kernels."""
    encoder, indptr, zero = Encoder(max_words=1), np.arange(2), np.zeros(1, np.int64)
    tokens = Tokens(indptr, zero, zero, np.array([WORD], np.uint8), lambda _: [])
    words = WordSequences(
        tokens, indptr, encoder.assign_slots(["word"]), zero.astype(np.uint32), zero
    )
    terms = TermCounter().count_terms(words, encoder.words)
    chunk = ArticleChunk(terms, [DocumentMetadata(None, None, None, np.nan, 0)], [None])
    StoryTracker(encoder).assign_batch(ArticleBatch(zero, zero, [chunk]))


if __name__ == "__main__":
    gc.disable()  # Compilation creates many long-lived objects, and this process exits soon.
    warm_up_topics()
    warm_up_stories()
