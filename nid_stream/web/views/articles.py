"""Paginated article lists."""

from typing import Any

from nid_stream.web.views.scope import Json, Scope

PAGE_SIZE = 30

_MAX_LEAD_CHARACTERS = 200
_DISPLAY_FIELDS = ("title", "link", "time", "outlet", "duplicate")


def build_page(scope: Scope, **filters: Any) -> Json:
    """Return the articles after the cursor `scope.after`, and the cursor of the `next` page."""
    rows = scope.archive.article_rows(limit=PAGE_SIZE + 1, after=scope.after, **filters)
    story_ids = () if "story" in filters else {row["story"] for row in rows} - {None}
    story_sizes = scope.archive.story_sizes(story_ids)
    return {
        "rows": [_build_entry(row, story_sizes.get(row["story"], 0)) for row in rows[:PAGE_SIZE]],
        "next": rows[PAGE_SIZE - 1]["cursor"] if len(rows) > PAGE_SIZE else None,
    }


def _build_entry(row: Json, story_size: int) -> Json:
    lead = row["lead"] or ""
    if len(lead) > _MAX_LEAD_CHARACTERS:
        lead = lead[:_MAX_LEAD_CHARACTERS].rsplit(" ", 1)[0] + "…"
    return {
        **{name: row[name] for name in _DISPLAY_FIELDS},
        "lead": lead,
        "story": {"id": row["story"], "articles": story_size} if story_size > 1 else None,
    }
