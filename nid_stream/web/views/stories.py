"""Story views: breaking stories, the largest stories, and one story's details."""

from typing import Any, NamedTuple

from nid_stream.archive.schema import SECONDS_PER_DAY, parse_iso_time
from nid_stream.web.views import articles
from nid_stream.web.views.scope import Json, Scope, add_days

FRONT_CANDIDATE_COUNT = 200
"""The number of largest stories that the front view groups by topic."""

_PAGE_SIZE = 25
_MAX_BREAKING_STORIES, _MAX_BREAKING_EVENTS = 3, 20
_RECENT_DAYS = (3, 7, 30)
_MIN_RECENT_STORIES = 5
"""The shortest span in `_RECENT_DAYS` with at least this many stories is used."""
_MIN_TREND_BARS, _MAX_TREND_BARS = 7, 14
_SECONDS_PER_HOUR = 3600


class StoryRanking(NamedTuple):
    """Stories by descending size. `recent_day_count` is None unless a recent span was used."""

    rows: list[Json]
    recent_day_count: int | None = None


def find_multi_article_stories(scope: Scope, limit: int, **filters: Any) -> list[Json]:
    """Return the `limit` largest stories, less those with a single article."""
    rows = scope.archive.story_rows(limit=limit, **filters)
    return [row for row in rows if row["total_articles"] > 1]


def find_largest_stories(scope: Scope, limit: int, topic_id: int | None = None) -> StoryRanking:
    """Return the largest stories of the period, or else of the last few days."""
    for day_count in () if scope.has_period else _RECENT_DAYS:
        filters = scope.get_recent_filters(day_count)
        rows = find_multi_article_stories(scope, limit, topic=topic_id, **filters)
        if len(rows) >= _MIN_RECENT_STORIES:
            return StoryRanking(rows, day_count)
    return StoryRanking(find_multi_article_stories(scope, limit, topic=topic_id, **scope.filters))


def build_listing(scope: Scope, ranking: StoryRanking, limit: int) -> Json:
    """Return the first `limit` stories with their trends, and whether there are more."""
    details = ((row, scope.archive.story_row(row["id"])) for row in ranking.rows[:limit])
    rows = [_build_entry(scope, row, detail) for row, detail in details if detail]
    return {"rows": rows, "days": ranking.recent_day_count, "more": len(ranking.rows) > limit}


def build_list_view(scope: Scope) -> Json:
    """Return one page of the largest stories, filtered by `scope.q` or else `scope.topic`."""
    offset = _PAGE_SIZE * (scope.page - 1)
    limit = offset + _PAGE_SIZE + 1
    if scope.q:
        rows = find_multi_article_stories(scope, limit, query=scope.q, **scope.filters)
        ranking = StoryRanking(rows)
    else:
        ranking = find_largest_stories(scope, limit, scope.topic)
    stories = build_listing(scope, ranking._replace(rows=ranking.rows[offset:]), _PAGE_SIZE)
    return {"stories": stories, "topic": scope.get_topic_reference(scope.topic)}


def find_breaking_stories(scope: Scope) -> list[Json]:
    """Return the stories with a recent `breaking` event, latest first."""
    if scope.has_period:
        return []
    events = scope.archive.event_rows(
        kind="breaking", limit=_MAX_BREAKING_EVENTS, **scope.get_recent_filters(_RECENT_DAYS[0])
    )
    entries_by_id: dict[int, Json] = {}
    for event in reversed(events):
        story = scope.archive.story_row(event["story"])
        if story and story["id"] not in entries_by_id:
            entry = _build_entry(scope, story, story)
            entries_by_id[story["id"]] = entry | {"broke": event["time"]}
            if len(entries_by_id) == _MAX_BREAKING_STORIES:
                break
    return list(entries_by_id.values())


def _build_topic_reference(scope: Scope, story: Json) -> Json | None:
    """Return the story's topic. Without a period, an old story's days determine the label."""
    reference = scope.get_topic_reference(story["topic"])
    recent_start = add_days(scope.today, -_RECENT_DAYS[-1])
    if not reference or scope.until or not story["last"] or story["last"] >= recent_start:
        return reference
    first_day, last_day = story["first"][:10], story["last"][:10]
    row = scope.archive.topic_row(story["topic"], since=first_day, until=last_day)
    return row and {"id": row["id"], "label": row["label"]}


def build_detail_view(scope: Scope) -> Json:
    """Return story `scope.id`, ignoring the period, with a page of articles, oldest first."""
    story = None if scope.id is None else scope.archive.story_row(scope.id)
    if story is None:
        return {"story": None}
    topic_reference = _build_topic_reference(scope, story)
    return {
        "story": story | {"topic": topic_reference, "step": _get_step_seconds(story)},
        "articles": articles.build_page(scope, story=story["id"], oldest_first=True),
    }


def _get_step_seconds(story: Json) -> int:
    """Return the step of `story["growth"]`: a day if all times are midnight, else an hour."""
    is_hourly = any(parse_iso_time(row["time"]) % SECONDS_PER_DAY for row in story["growth"])
    return _SECONDS_PER_HOUR if is_hourly else SECONDS_PER_DAY


def _build_entry(scope: Scope, row: Json, story: Json) -> Json:
    return row | {
        "topic": scope.get_topic_reference(row["topic"]),
        "trend": _compute_trend(scope, story),
    }


def _compute_trend(scope: Scope, story: Json) -> list[int]:
    """Return article counts in equal time buckets. Without a period, the last bucket ends now."""
    growth = [(parse_iso_time(row["time"]), row["articles"]) for row in story["growth"]]
    if not growth or not story["first"]:
        return []
    step_seconds, end_seconds = _get_step_seconds(story), growth[-1][0]
    if not scope.has_period and scope.news_time:
        current_step_start = parse_iso_time(scope.news_time) // step_seconds * step_seconds
        end_seconds = max(end_seconds, current_step_start)
    step_count = (end_seconds - growth[0][0]) // step_seconds + 1
    steps_per_bar = -(-step_count // _MAX_TREND_BARS)
    bars = [0] * max(-(-step_count // steps_per_bar), _MIN_TREND_BARS)
    for time, article_count in growth:
        bars[-1 - (end_seconds - time) // (step_seconds * steps_per_bar)] += article_count
    return bars
