import collections
import types

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nid_stream.stories import articles, constants
from nid_stream.text.encoder import WordSequences


@given(st.integers(0, 2**32), st.lists(st.integers(0, 1500), min_size=1, max_size=4))
def test_each_term_is_counted_once_in_order_of_first_use(seed, lengths):
    """The terms have similar low bits, so that they collide in the hash table."""
    rng, indptr = np.random.default_rng(seed), np.append(0, np.cumsum(lengths))
    terms = (rng.integers(32, size=200) * 8192 + rng.integers(8185, 8192, 200)).astype(np.int32)
    slots = rng.integers(len(terms), size=indptr[-1], dtype=np.int32)
    tokens = types.SimpleNamespace(indptr=indptr, flags=np.zeros(len(slots), np.uint8))
    positions = np.arange(len(slots), dtype=np.int32)
    counter = articles.TermCounter()
    counter._terms = terms
    result = counter.count_terms(
        WordSequences(tokens, indptr, slots, positions, np.array(lengths)), []
    )
    for row, article_terms in enumerate(np.split(terms[slots], indptr[1:-1])):
        expected = collections.Counter()
        for position, term in enumerate(article_terms[: constants.MAX_TOKEN_POSITION + 1].tolist()):
            expected[term] += constants.HEADLINE_WEIGHT if position < 20 else 1
        counts = result.counts[result.indptr[row] : result.indptr[row + 1]]
        assert counts[["term", "count"]].tolist() == list(expected.items())
        assert result.headline_lengths[row] == len(set(article_terms[:20]))
