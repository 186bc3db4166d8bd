"""The views that a report embeds."""

import copy

from nid_stream.web.views import build_view
from nid_stream.web.views.scope import Json, Scope

_MAX_TOPIC_VIEWS = 200


def build_report_views(scope: Scope) -> dict[str, Json]:
    """Return the main views and those of the listed topics and stories, by URL fragment."""
    views = {name: build_view(name, scope) for name in ("front", "stories", "outlets", "feed")}
    front_view = views["front"]

    def add_view(name: str, entity_id: int) -> Json:
        entity_scope = copy.copy(scope)  # The copy retains the cached properties.
        entity_scope.id = entity_id
        views[f"{name}-{entity_id}"] = view = build_view(name, entity_scope)
        return view

    stories = [*front_view["breaking"], *views["stories"]["stories"]["rows"]]
    for topic in front_view["topics"][:_MAX_TOPIC_VIEWS]:
        if (view := add_view("topic", topic["id"]))["topic"]:
            stories += [*topic["stories"], *view["stories"]["rows"]]
    for entity_id in sorted({story["id"] for story in stories}):
        add_view("story", entity_id)
    return views
