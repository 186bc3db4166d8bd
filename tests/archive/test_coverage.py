import collections
import contextlib
import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nid_stream.archive import schema
from nid_stream.archive.queries import coverage as coverage_queries
from nid_stream.archive.queries.selection import Selection
from nid_stream.archive.writing import coverage, tags

TOPICS = (0, 3, 70_000, 2**31 - 1)
OUTLETS = (None, "Harbour Post", "Valley Wire")


def generate_random_articles(rng, count):
    """Return articles from either side of the epoch, of which some have no tags."""
    articles = np.zeros(count, tags.ARTICLE_DTYPE)
    articles["key"] = (
        rng.integers(-70 * schema.SECONDS_PER_DAY, 70 * schema.SECONDS_PER_DAY, count)
        << schema.SERIAL_BITS
    )
    articles["outlet"] = rng.choice([schema.compute_outlet_key(name) for name in OUTLETS], count)
    shares = rng.dirichlet([0.3] * len(TOPICS), count) * (rng.random((count, 1)) < 0.9)
    articles["tags"] = tags.compute_tags(shares, TOPICS)
    return articles


@given(
    seed=st.integers(0, 2**32),
    first_day=st.integers(-80, 60),
    length=st.integers(0, 150),
    outlet=st.sampled_from(OUTLETS),
    topic=st.sampled_from((None, 1, *TOPICS)),
)
def test_shares_equal_naive_sums_over_the_remaining_articles(
    seed, first_day, length, outlet, topic
):
    rng, remaining_articles = np.random.default_rng(seed), np.zeros(0, tags.ARTICLE_DTYPE)
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        schema.create_tables(database)
        for generation in range(4):
            added_articles = generate_random_articles(rng, rng.integers(60))
            is_removed = rng.random(len(remaining_articles)) < 0.3
            coverage.update_coverage(
                database, added_articles, remaining_articles[is_removed], generation
            )
            remaining_articles = np.append(remaining_articles[~is_removed], added_articles)
        since, until = map(coverage_queries.format_day, (first_day, first_day + length))
        selection = Selection(database, since=since, until=until, topic=topic, outlet=outlet)
        actual = coverage_queries.query_shares(selection)

    weights, leading_counts = collections.Counter(), collections.Counter()
    for article in remaining_articles:
        day = (article["key"] >> schema.SERIAL_BITS) // schema.SECONDS_PER_DAY
        matches_outlet = outlet is None or article["outlet"] == schema.compute_outlet_key(outlet)
        article_shares = {topic_id: share for topic_id, share in article["tags"].tolist() if share}
        if article_shares and matches_outlet and first_day <= day <= first_day + length:
            total_share = sum(article_shares.values())
            for topic_id, share in article_shares.items():
                weights[topic_id] += share / total_share
            leading_counts[next(iter(article_shares))] += 1
    assert actual == {
        topic_id: {
            "share": pytest.approx(weight / leading_counts.total(), abs=1e-6),
            "articles": leading_counts[topic_id],
        }
        for topic_id, weight in weights.items()
        if topic in (None, topic_id)
    }
