"""The archive routes, and the conformance of responses to the OpenAPI document."""

import httpx
import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nid_stream import Archive
from tests.web.march import DAM, OUTLETS, STRIKE, THEME_WORDS, find_story_row, find_topic_row


@pytest.mark.parametrize("name", ["story", "article", "event"])
def test_each_filter_reaches_the_archive(api_client, march_state, name):
    dam, query = find_story_row(march_state, DAM), getattr(Archive(march_state), f"{name}_rows")
    path, extra_parameters = {"story": "stories"}.get(name, f"{name}s"), {"limit": 50}
    if name == "event":
        extra_parameters["kind"] = "breaking"
    unfiltered_rows = api_client.get(f"api/{path}", params=extra_parameters).json()
    for filters in (
        {"since": "2024-03-04", "until": "2024-03-06"},
        {"query": "karnten DAM"},
        {"topic": find_story_row(march_state, STRIKE)["topic"]},
        {"story": dam["id"]},
        {"outlet": OUTLETS[0].upper(), "until": "2024-03-10"},
    ):
        rows = api_client.get(f"api/{path}", params=filters | extra_parameters).json()
        assert rows == query(**filters, **extra_parameters)
        assert rows not in ([], unfiltered_rows)


def test_articles_are_paginated(api_client, march_state):
    parameters = {
        "story": find_story_row(march_state, DAM)["id"],
        "oldest_first": True,
        "limit": 15,
    }
    ids = []
    while page := api_client.get("api/articles", params=parameters).json():
        ids += [article["id"] for article in page]
        parameters["after"] = page[-1]["cursor"]
    assert ids == sorted(set(ids))
    assert len(ids) == DAM.size


def test_events_default_to_topic_events(api_client, march_state):
    def fetch_event_kinds(**parameters):
        return {event["kind"] for event in api_client.get("api/events", params=parameters).json()}

    assert not any("story" in event for event in api_client.get("api/events").json())
    assert fetch_event_kinds(kind=["breaking", "born"]) == {"breaking", "born"}
    story_kinds = fetch_event_kinds(about="stories")
    strike_id = find_story_row(march_state, STRIKE)["id"]
    assert "breaking" in fetch_event_kinds(story=strike_id) & story_kinds
    assert fetch_event_kinds(about="all") == fetch_event_kinds() | story_kinds > {"matched"}


def test_outlets_and_periods_are_compared(api_client, march_state):
    parameters = {"outlet": OUTLETS[:2], "period": ["2024-03-01..2024-03-10", "2024-03"]}
    parameters["topic"] = find_topic_row(march_state, 0)["id"]
    rows = api_client.get("api/compare", params=parameters).json()
    groups = [(row["outlet"], row["until"]) for row in rows]
    assert groups == [(name, end) for end in ("2024-03-10", "2024-03-31") for name in OUTLETS[:2]]
    assert rows[0]["share"] > 2 * rows[1]["share"]


def test_the_timeline_has_a_row_for_each_topic_and_step(api_client):
    rows = api_client.get("api/timeline", params={"step": "week", "since": "2024-03-18"}).json()
    assert [row["time"] for row in rows] == ["2024-03-18"] * 4 + ["2024-03-25"] * 4


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("stories?since=March", "'March' is not a date"),
        ("timeline?since=2025&until=2024", "before it begins"),
        ("compare?period=2024-13", "'2024-13' is not a date"),
        ("articles?after=next", "a cursor must be a whole number"),
        ("articles?q=ferry", "query.q"),
        ("articles?limit=0", "query.limit"),
        (f"articles?query={'a' * 501}", "at most 500"),
        (f"stories/{10**30}", "path.story"),
    ],
    ids=range(8),
)
def test_an_invalid_parameter_is_named(api_client, path, expected_message):
    response = api_client.get(f"api/{path}")
    assert response.status_code == 422
    assert expected_message in response.json()["detail"]


@settings(max_examples=60)
@given(
    view=st.sampled_from(["front", "stories", "topic", "story", "search", "outlets"]),
    parameters=st.fixed_dictionaries(
        {},
        optional={
            "since": st.dates().map(str),
            "until": st.dates().map(str),
            "q": st.text(),
            "outlet": st.text(),
            "compare": st.lists(st.text(), max_size=2),
            "id": st.integers(-2, 9) | st.integers(),
            "after": st.integers().map(str),
        },
    ),
)
def test_any_view_query_returns_200_or_422(api_client, view, parameters):
    response = api_client.get("api/dashboard", params={"view": view, **parameters})
    assert response.status_code in (200, 422)


def forbid_extra_properties(schema):
    """Return `schema` with undeclared object properties forbidden."""
    if isinstance(schema, list):
        return list(map(forbid_extra_properties, schema))
    if not isinstance(schema, dict):
        return schema
    constraint = {"additionalProperties": False} if schema.get("type") == "object" else {}
    return constraint | {key: forbid_extra_properties(value) for key, value in schema.items()}


def test_every_response_matches_its_openapi_schema(api_client, march_state, served_state):
    document, status_codes = api_client.get("openapi.json").json(), set()

    def validate_response(response, route):
        method = response.request.method.lower()
        declaration = document["paths"][route][method]["responses"][str(response.status_code)]
        content = declaration["content"][response.headers["content-type"].partition(";")[0]]
        is_json = "json" in response.headers["content-type"]
        schema = forbid_extra_properties(
            {**content["schema"], "components": document["components"]}
        )
        assert content["schema"]
        jsonschema.validate(response.json() if is_json else response.text, schema)
        status_codes.add(response.status_code)

    dam, version = find_story_row(march_state, DAM), api_client.get("api/snapshots").json()[-1]
    ids = {"story": dam["id"], "topic": dam["topic"], "version": version}
    parameters = {"/api/search": {"word": THEME_WORDS[0][0]}, "/api/events": {"about": "all"}}
    for route in document["paths"].keys() - {"/api/infer"}:
        response = api_client.get(route.format(**ids), params=parameters.get(route))
        assert response.content != b"[]"
        validate_response(response, route)
        if "{" in route:
            for invalid_id in (999_999, "first"):
                validate_response(
                    api_client.get(route.format(**dict.fromkeys(ids, invalid_id))), route
                )
    for body in ({"texts": [THEME_WORDS[0][0], ""]}, {"text": "a"}, {"texts": ["a" * 2**22]}):
        validate_response(api_client.post("api/infer", json=body), "/api/infer")
    (served_state[0] / "latest.json").write_text("{")
    validate_response(
        httpx.get(served_state[1] + "api/snapshot", trust_env=False, timeout=60), "/api/snapshot"
    )
    assert status_codes == {200, 404, 413, 422, 503}
    assert "HTTPValidationError" not in document["components"]["schemas"]
