"""Tags: the (topic, share) pairs of an article's largest topics."""

import numpy as np

from nid_stream.archive import schema

MAX_TAGS, MIN_TAG_SHARE = 5, 0.05
"""An article has up to MAX_TAGS tags. All but the first need a share above MIN_TAG_SHARE."""
NO_TOPIC = -1

TAG_DTYPE = np.dtype([("topic", "<i4"), ("share", "<u2")])
ARTICLE_DTYPE = np.dtype(
    [
        ("serial", np.int64),
        ("key", np.int64),
        ("outlet", np.int64),
        ("story", np.int64),
        ("outcome", np.int8),
        ("tags", TAG_DTYPE, MAX_TAGS),
    ]
)
"""An article as the writer buffers it while its tags may change. An unused tag has share 0."""


def compute_tags(shares: np.ndarray, topic_ids: tuple[int, ...]) -> np.ndarray:
    """Convert `shares` (documents, topics) to tags, largest first. A row of zeros gets no tag."""
    tags = np.zeros((len(shares), MAX_TAGS), TAG_DTYPE)
    remaining_shares, rows = np.array(shares, np.float32), np.arange(len(shares))
    for rank in range(min(MAX_TAGS, len(topic_ids))):
        columns = remaining_shares.argmax(axis=1)
        max_shares = remaining_shares[rows, columns]
        keep_mask = max_shares > (MIN_TAG_SHARE if rank else 0)
        tags["topic"][:, rank] = np.where(keep_mask, np.array(topic_ids)[columns], 0)
        tags["share"][:, rank] = np.where(keep_mask, np.rint(max_shares * schema.SHARE_SCALE), 0)
        remaining_shares[rows, columns] = 0
    return tags


def get_leading_topics(tags: np.ndarray) -> np.ndarray:
    """Return each article's leading topic, or NO_TOPIC."""
    return np.where(tags["share"][:, 0] > 0, tags["topic"][:, 0], NO_TOPIC)


def pack_tags(tags: np.ndarray) -> list[bytearray]:
    """Return each article's `shares` blob. `sqlite3` binds `bytes` several times more slowly."""
    content, width = bytearray(tags.tobytes()), MAX_TAGS * TAG_DTYPE.itemsize
    sizes = (np.count_nonzero(tags["share"], axis=1) * TAG_DTYPE.itemsize).tolist()
    return [content[row * width : row * width + size] for row, size in enumerate(sizes)]
