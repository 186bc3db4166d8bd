"""The search view: matching topics, stories and articles, in the period or the whole archive."""

from nid_stream.web.views import articles, stories
from nid_stream.web.views.scope import Json, Scope
from nid_stream.web.word_lookup import split_normalized_words

_MAX_STORIES, _MAX_TOPICS = 5, 8


def build_search_view(scope: Scope) -> Json:
    """Return the topics, stories and articles that match `scope.q`."""
    filters = {"query": scope.q, **scope.filters}
    story_rows = stories.find_multi_article_stories(scope, _MAX_STORIES + 1, **filters)
    ranking = stories.StoryRanking(story_rows)
    topics = scope.archive.topic_rows(**filters) or _find_topics_by_prefix(scope)
    return {
        "topics": topics[:_MAX_TOPICS],
        "stories": stories.build_listing(scope, ranking, _MAX_STORIES),
        "articles": articles.build_page(scope, **filters),
    }


def _find_topics_by_prefix(scope: Scope) -> list[Json]:
    """Match topics by word prefix, since the archive matches only whole words."""
    prefixes = split_normalized_words(scope.q or "")
    if not prefixes:
        return []

    def matches_prefixes(topic: Json) -> bool:
        words = split_normalized_words(" ".join([topic["label"], *topic["words"]]))
        return all(any(word.startswith(prefix) for word in words) for prefix in prefixes)

    return list(filter(matches_prefixes, scope.archive.topic_rows(**scope.filters)))
