"""Topic views: current ones from the snapshot, or those of a period from the archive.

In both cases a topic has a `share`, a `baseline` share for comparison, and a `history` of
[documents, time, share]. The archive's history is by date, and its `documents` is None.
"""

import collections
from statistics import fmean

from nid_stream.web.views import articles, stories
from nid_stream.web.views.scope import Json, Scope, add_days, count_days

_HEADLINES_PER_TOPIC, _STORIES_PER_TOPIC = 3, 5
_MAX_CHANGES, _MAX_RISING_WORDS = 5, 2
_MIN_CHART_DAYS = 7
_MIN_CORRELATION = 0.05
_NEW_TOPIC_BUCKET_COUNT, _NEW_TOPIC_SHARE_RATIO = 6, 3
"""A topic is new if born in this many last buckets and its mean share rose by over this ratio."""
_BIRTH_EVENT_KINDS = ("born", "split")


def build_summaries(scope: Scope, largest_stories: list[Json]) -> list[Json]:
    """Return the topics, each with its first entries in `largest_stories`, or else headlines."""
    stories_by_topic = collections.defaultdict(list)
    for story in largest_stories:
        stories_by_topic[story["topic"]].append(
            {key: story[key] for key in ("id", "headline", "articles")}
        )
    topics = (
        _build_current_metrics(scope, list(scope.current_topics.values()))
        if scope.is_latest
        else _build_period_metrics(scope)
    )
    for topic in topics:
        topic["stories"] = stories_by_topic[topic["id"]][:_HEADLINES_PER_TOPIC]
        topic["headlines"] = [] if topic["stories"] else _find_headlines(scope, topic["id"])
    return topics


def _find_headlines(scope: Scope, topic_id: int) -> list[Json]:
    """Return the snapshot's typical headlines, or the latest that match `scope.filters`."""
    if scope.is_latest:
        rows = scope.current_topics[topic_id]["headlines"][:_HEADLINES_PER_TOPIC]
    else:
        rows = scope.archive.article_rows(
            topic=topic_id, limit=_HEADLINES_PER_TOPIC, **scope.filters
        )
    return [{"title": row["title"], "link": row["link"]} for row in rows if row["title"]]


def build_detail_view(scope: Scope) -> Json:
    """Return topic `scope.id`, current or ended, with its stories and articles, unless hidden."""
    row = None if scope.id is None else scope.archive.topic_row(scope.id, **scope.filters)
    if row is None:
        return {"topic": None}
    current_topic = scope.current_topics.get(row["id"])
    if current_topic and scope.is_latest:
        metrics = _build_current_metrics(scope, [current_topic])
    else:
        metrics = _build_period_metrics(scope, row["id"])
    ranking = stories.find_largest_stories(scope, _STORIES_PER_TOPIC + 1, row["id"])
    has_successor = row["successor"] is not None
    return {
        "topic": {"history": [], **row, **(metrics[0] if metrics else {})},
        "successor": scope.archive.topic_row(row["successor"]) if has_successor else None,
        "profile": current_topic and _build_profile(scope, current_topic),
        "stories": stories.build_listing(scope, ranking, _STORIES_PER_TOPIC),
        "articles": articles.build_page(scope, topic=row["id"], **scope.filters),
    }


def list_changes(scope: Scope) -> list[Json]:
    """Return the period's last `_MAX_CHANGES` topic events, latest first."""
    events = scope.topic_events[: -_MAX_CHANGES - 1 : -1]
    return [
        {
            **{key: event[key] for key in ("kind", "topic", "label", "time")},
            "other": scope.get_topic_reference(event["other"]),
            "rising": event.get("rising", [])[:_MAX_RISING_WORDS],
        }
        for event in events
    ]


def _build_current_metrics(scope: Scope, topics: list[Json]) -> list[Json]:
    birth_positions = {
        event["topic"]: event["documents"]
        for event in scope.topic_events
        if event["kind"] in _BIRTH_EVENT_KINDS
    }
    earlier_bucket_ends = scope.bucket_ends[:-_NEW_TOPIC_BUCKET_COUNT]
    return [
        {
            "id": topic["id"],
            "label": topic["label"],
            "share": topic["recent_share"],
            "baseline": topic["share"],
            "history": [
                [point["documents"], point["time"], point["share"]] for point in topic["history"]
            ],
            "birth": birth_positions.get(topic["id"], 0),
            "new": bool(earlier_bucket_ends)
            and _is_new(topic, birth_positions.get(topic["id"], 0), earlier_bucket_ends[-1]),
            "surging": topic.get("surging", False) and topic["recent_share"] > topic["share"],
        }
        for topic in topics
    ]


def _is_new(topic: Json, birth_position: int, cutoff: int) -> bool:
    """Return whether the topic was born after `cutoff` documents and its share has risen.

    Birth alone is not enough: during warm-up, many topics are born for long-running subjects.
    """
    earlier_shares = [point["share"] for point in topic["history"] if point["documents"] <= cutoff]
    recent_shares = [point["share"] for point in topic["history"] if point["documents"] > cutoff]
    share_threshold = _NEW_TOPIC_SHARE_RATIO * fmean(earlier_shares or [0])
    return birth_position > cutoff and fmean(recent_shares or [0]) > share_threshold


def _build_period_metrics(scope: Scope, topic_id: int | None = None) -> list[Json]:
    """Return topic metrics. `baseline` is the share in the preceding period of equal length."""
    archive = scope.archive
    first_day, last_day = scope.date_range
    filters: Json = {"topic": topic_id, "outlet": scope.outlet, "with_labels": False}
    day_count = count_days(first_day, last_day)
    baseline_rows = archive.topic_rows(
        since=add_days(first_day, -day_count), until=add_days(first_day, -1), **filters
    )
    baselines = {row["id"]: row["share"] for row in baseline_rows}
    margin_days = max(_MIN_CHART_DAYS - day_count + 1, 0) // 2
    timeline = archive.timeline_rows(
        step="auto",
        since=add_days(first_day, -margin_days),
        until=add_days(last_day, margin_days),
        **filters,
    )
    histories = _build_histories(timeline)
    return [
        {
            **{key: row[key] for key in ("id", "label", "share", "articles")},
            "baseline": baselines.get(row["id"]),
            "history": histories.get(row["id"], []),
        }
        for row in archive.topic_rows(topic=topic_id, **scope.filters)
    ]


def _build_histories(timeline: list[Json]) -> dict[int, list[list]]:
    """Group `timeline` by topic, filling gaps between a topic's first and last row with 0."""
    times = sorted({row["time"] for row in timeline})
    shares: dict[int, dict[str, float]] = collections.defaultdict(dict)
    for row in timeline:
        shares[row["topic"]][row["time"]] = row["share"]
    histories = {}
    for topic_id, shares_by_time in shares.items():
        start, stop = times.index(min(shares_by_time)), times.index(max(shares_by_time)) + 1
        histories[topic_id] = [
            [None, time, shares_by_time.get(time, 0)] for time in times[start:stop]
        ]
    return histories


def _build_profile(scope: Scope, topic: Json) -> Json:
    return {
        "words": [[word["word"], round(word["weight"], 5)] for word in topic["words"]],
        "distinctive": [word["word"] for word in topic["distinctive"]],
        "headlines": topic["headlines"] if scope.is_latest else [],
        "related": [
            related | {"label": scope.current_topics[related["id"]]["label"]}
            for related in topic["related"]
            if related["id"] in scope.current_topics and related["correlation"] >= _MIN_CORRELATION
        ],
    }
