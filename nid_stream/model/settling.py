"""Decide when the first topics are stable enough for archived articles to keep their shares."""

import datetime

from nid_stream.config.parsers import parse_duration
from nid_stream.snapshot.result import Snapshot
from nid_stream.topics.constants import SETTLING_DOCUMENTS

_SETTLING_HALF_LIVES = 2


def has_settled(snapshot: Snapshot | None, half_life: float | str | None) -> bool:
    """Return whether enough documents are learned, or the first have decayed too far to refit."""
    if snapshot is None or not snapshot.topics:
        return False
    if snapshot.n_documents >= SETTLING_DOCUMENTS:
        return True
    if not isinstance(half_life, str):
        return half_life is not None and snapshot.n_documents >= _SETTLING_HALF_LIVES * half_life
    starts = [point.time for topic in snapshot.topics for point in topic.history[:1] if point.time]
    if not starts or snapshot.time is None:
        return False
    age = snapshot.time - datetime.datetime.fromisoformat(min(starts)).timestamp()
    return age >= _SETTLING_HALF_LIVES * parse_duration(half_life)
