"""Query current and ended topics, with their shares and labels in a period."""

import operator

import orjson

from nid_stream.archive import full_text
from nid_stream.archive.queries import coverage
from nid_stream.archive.queries.labels import PeriodLabeler
from nid_stream.archive.queries.selection import Row, Selection

COLUMNS = (
    *("id", "label", "share", "articles", "words", "hidden"),
    *("current", "born", "ended", "successor", "matched"),
)
COVERAGE_COLUMNS = ("outlet", "since", "until", "topic", "label", "share", "articles")

_get_coverage_fields = operator.itemgetter("id", "label", "share", "articles")
_MIN_MATCH_FRACTION = 0.05
"""The fraction of matching articles that a topic must lead, if its own words do not match."""


def _build_topic_rows(selection: Selection) -> dict[int, Row]:
    """Return each topic outside `excluded_topics`, by id, with its share of the period."""
    shares = coverage.query_shares(selection)
    topic_condition = "1" if selection.topic is None else f"topic = {selection.topic}"
    rows = selection.execute(
        f"SELECT topic, coalesce(name, label), words, is_hidden, is_current, born, ended, successor"
        f" FROM topics t WHERE {topic_condition}"
        f" AND {selection.build_visibility_condition('topic')}"
    )
    return {
        topic: {
            "id": topic,
            "label": label,
            **shares.get(topic, {"share": 0.0, "articles": 0}),
            "words": orjson.loads(top_words or "[]"),
            "hidden": bool(is_hidden),
            "current": bool(is_current),
            "born": born,
            "ended": ended,
            "successor": None if successor in selection.excluded_topics else successor,
            "matched": None,
        }
        for topic, label, top_words, is_hidden, is_current, born, ended, successor in rows
    }


def _apply_period_labels(selection: Selection, topics: list[Row]) -> list[Row]:
    """Relabel `topics` if the period has an end. Otherwise they keep their latest labels."""
    if not selection.until:
        return topics
    labeler = PeriodLabeler(selection)
    return [row | {"label": labeler.build_label(row["id"], selection.period)} for row in topics]


def query_topics(selection: Selection) -> list[Row]:
    """Return the period's topics by share or, with a query, the matching topics by match count."""
    topics = _build_topic_rows(selection)
    if not selection.query:
        active_topics = [topic for topic in topics.values() if topic["share"]]
        active_topics.sort(key=lambda topic: -topic["share"])
        return _apply_period_labels(selection, active_topics)
    sample = selection.group_sample("topic")
    min_match_count = _MIN_MATCH_FRACTION * sum(count for count, _ in sample.values())
    search_rows = selection.execute(
        "SELECT rowid FROM topic_search(?)", full_text.build_match_expression(selection.query)
    )
    matching_ids = {topic for (topic,) in search_rows}
    is_unbounded = not (selection.since or selection.until)
    sort_keys = []
    for topic_id, topic in topics.items():
        count, key = sample.get(topic_id, (0, None))
        is_present = topic["share"] or (is_unbounded and topic["current"])
        if (topic_id in matching_ids and is_present) or (count and count >= min_match_count):
            topic["matched"] = None if key is None else selection.get_headline(key)
            sort_keys.append((-count, -topic["share"], topic_id))
    return _apply_period_labels(selection, [topics[key[-1]] for key in sorted(sort_keys)])


def query_topic_detail(selection: Selection) -> Row | None:
    """Return `selection.topic`, with the `heir` that its successors lead to, if that is current."""
    if not (topic := _build_topic_rows(selection).get(selection.topic or 0)):
        return None
    heir, successor_id = None, topic["successor"]
    while successor_id is not None and successor_id not in selection.excluded_topics:
        topic_id = successor_id
        label, is_current, successor_id = selection.execute(
            "SELECT coalesce(name, label), is_current, successor FROM topics WHERE topic = ?",
            topic_id,
        ).fetchone() or (None, False, None)
        heir = {"id": topic_id, "label": label} if is_current else None
    return _apply_period_labels(selection, [topic])[0] | {"heir": heir}


def query_coverage(selection: Selection) -> list[Row]:
    """Return the topics of one outlet and period as rows with `COVERAGE_COLUMNS`."""
    first, last = map(coverage.format_day, selection.period.day_range)
    group = selection.outlet, first if selection.since else None, last if selection.until else None
    return [
        dict(zip(COVERAGE_COLUMNS, (*group, *_get_coverage_fields(topic)), strict=True))
        for topic in query_topics(selection)
    ]
