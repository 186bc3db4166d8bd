"""Build the views of the dashboard and the report from the latest snapshot and the archive.

Hidden topics, with their stories and articles, are excluded here, so no report contains them.
"""

from collections.abc import Callable

from nid_stream.web.views import outlets, search, stories, topics
from nid_stream.web.views.scope import Json, Scope

_FRONT_STORY_COUNT = 8


def _build_front_view(scope: Scope) -> Json:
    largest_stories = stories.find_largest_stories(scope, stories.FRONT_CANDIDATE_COUNT)
    return {
        "breaking": stories.find_breaking_stories(scope),
        "stories": stories.build_listing(scope, largest_stories, _FRONT_STORY_COUNT),
        "topics": topics.build_summaries(scope, largest_stories.rows),
        "changes": topics.list_changes(scope),
    }


_VIEW_BUILDERS: dict[str, Callable[[Scope], Json]] = {
    "front": _build_front_view,
    "stories": stories.build_list_view,
    "story": stories.build_detail_view,
    "topic": topics.build_detail_view,
    "search": search.build_search_view,
    "outlets": outlets.build_comparison_view,
    "text": lambda scope: {
        "topics": [scope.get_topic_reference(topic) for topic in scope.current_topics]
    },
    "feed": lambda scope: {},
}


def build_view(name: str, scope: Scope) -> Json:
    """Return the content of view `name`, with the `overview` that all views share."""
    return {"overview": scope.build_overview(), **_VIEW_BUILDERS[name](scope)}
