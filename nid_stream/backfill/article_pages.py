"""The spool page that holds a block's input to the story tracker and the archive.

Both need the documents of all shards in reading order, so the coordinator replays these pages.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nid_stream.archive.writing import texts
from nid_stream.backfill.spool import SpooledBlock
from nid_stream.records.record import RecordBatch
from nid_stream.stories.articles import ArticleTerms
from nid_stream.stories.tracker import ArticleBatch


class BlockTerms(NamedTuple):
    """A block's `ArticleChunk`s in columns, which pickle several times faster.

    `new_words` and `keep_mask` are those of the `SpooledBlock`.
    """

    chunks: list[ArticleTerms]
    metadata_columns: list[tuple[Any, ...]]
    outlets: list[str | None]
    new_words: list[str]
    keep_mask: np.ndarray


class ArticlePage(NamedTuple):
    """A block's documents, whether learned or not.

    Attributes
    ----------
    serials, outcomes : (documents,) as in `Assignments`
    content_hashes : (documents,) the hash of the title and text, or 0
    article_rows : (articles,) the indices of the documents that the archive stores
    times, outlets : of those articles
    excerpts : of those articles; None if `--keep-articles` is off
    terms : None if stories are off
    """

    serials: np.ndarray
    outcomes: np.ndarray
    content_hashes: np.ndarray
    article_rows: np.ndarray
    times: Sequence[float | None]
    outlets: Sequence[str | None]
    excerpts: texts.Columns | None
    terms: BlockTerms | None


def build_block_terms(batches: Sequence[ArticleBatch], block: SpooledBlock) -> BlockTerms:
    """Return the terms in the text stage's results for `block`."""
    chunks = [chunk for batch in batches for chunk in batch.chunks]
    metadata = itertools.chain.from_iterable(chunk.metadata for chunk in chunks)
    return BlockTerms(
        [chunk.terms for chunk in chunks],
        list(zip(*metadata, strict=True)),
        [outlet for chunk in chunks for outlet in chunk.outlets],
        block.new_words,
        block.keep_mask,
    )


def build_article_page(
    records: RecordBatch,
    content_hashes: Sequence[int | None],
    batches: Sequence[ArticleBatch],
    terms: BlockTerms | None,
    keeps_articles: bool,
) -> ArticlePage:
    """Return the page for a block's `records`, given the text stage's results for them."""
    is_article = texts.find_articles(records)
    articles = records.select(is_article)
    return ArticlePage(
        np.concatenate([np.zeros(0, np.int64), *(batch.serials for batch in batches)]),
        np.concatenate([np.zeros(0, int), *(batch.outcomes for batch in batches)]).astype(np.int8),
        np.array([content_hash or 0 for content_hash in content_hashes], np.int64),
        np.flatnonzero(is_article),
        articles.times,
        articles.outlets,
        texts.build_excerpts(articles) if keeps_articles else None,
        terms,
    )
