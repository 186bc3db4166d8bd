"""The view that compares topic shares between outlets."""

from nid_stream.web.views.scope import Json, Scope

_RECENT_DAYS = 30
_DEFAULT_OUTLET_COUNT, _MAX_OUTLET_OPTIONS = 6, 300


def build_comparison_view(scope: Scope) -> Json:
    """Return topic shares overall and per outlet: `scope.compare`, or else the largest."""
    archive, filters = scope.archive, scope.get_recent_filters(_RECENT_DAYS) | {"outlet": None}
    outlet_rows = archive.outlet_rows(limit=_MAX_OUTLET_OPTIONS, **filters)
    default_outlets = [
        scope.outlet,
        *(row["outlet"] for row in outlet_rows[:_DEFAULT_OUTLET_COUNT]),
    ]
    outlet_names = list(dict.fromkeys(filter(None, scope.compare or default_outlets)))
    rows = archive.coverage_rows(outlet_names, with_labels=False, **filters) if outlet_names else []
    shares = {(row["outlet"], row["topic"]): row["share"] for row in rows}
    article_counts = {row["outlet"]: row["articles"] for row in outlet_rows}
    return {
        "days": None if scope.has_period else _RECENT_DAYS,
        "offered": outlet_rows,
        "outlets": [
            {"outlet": name, "articles": article_counts.get(name)} for name in outlet_names
        ],
        "topics": [
            {
                **{key: topic[key] for key in ("id", "label", "share")},
                "shares": [shares.get((name, topic["id"]), 0) for name in outlet_names],
            }
            for topic in archive.topic_rows(**filters)
        ],
    }
