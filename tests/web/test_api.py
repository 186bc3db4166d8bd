import httpx
import orjson
import pytest

from nid_stream import Snapshot
from nid_stream.web.api import schemas
from nid_stream.web.app import MAX_BODY_BYTES
from tests.web.march import DAM, THEME_WORDS, find_story_row, find_topic_row
from tests.web.state_builders import build_topic, publish_snapshot

JSON_HEADERS = {"Content-Type": "application/json"}


def test_the_snapshot_is_the_content_of_latest_json(api_client, march_state):
    response = api_client.get("api/snapshot")
    assert response.content == (march_state / "latest.json").read_bytes()
    assert response.headers["content-type"] == "application/json"


def test_the_etag_matches_until_the_next_snapshot(served_state):
    state_directory, url = served_state
    publish_snapshot(state_directory, [build_topic(0)])
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        conditional_headers = {"If-None-Match": client.get("api/snapshot").headers["etag"]}
        assert client.get("api/snapshot", headers=conditional_headers).status_code == 304
        publish_snapshot(state_directory, [build_topic(0)], version=2)
        assert client.get("api/snapshot", headers=conditional_headers).json()["version"] == 2


def test_earlier_versions_can_be_read(api_client):
    versions = api_client.get("api/snapshots").json()
    assert versions
    for version in versions:
        assert api_client.get(f"api/snapshots/{version}").json()["version"] == version
    for missing_version in (versions[-1] + 1, -1, 10**400):
        assert api_client.get(f"api/snapshots/{missing_version}").status_code == 404


def test_a_topics_history_ends_with_its_recent_share(api_client, march_state):
    first_topic = Snapshot.load(march_state).topics[0]
    rows = api_client.get("api/history", params={"topic": first_topic.id, "points": 3}).json()
    points = [schemas.HistoryRow(**row) for row in rows]
    assert [point.topic for point in points] == [first_topic.id] * 3
    assert points[0].documents < points[1].documents < points[2].documents
    assert points[-1].share == pytest.approx(first_topic.recent_share, abs=1e-4)


def test_events_can_be_followed_by_version(api_client, march_state):
    events = [schemas.TopicEventRow(**row) for row in api_client.get("api/events").json()]
    assert {event.topic for event in events} >= set(Snapshot.load(march_state).topic_ids)
    assert api_client.get("api/events", params={"after": events[-1].version}).json() == []
    assert len(api_client.get("api/events", params={"limit": 2}).json()) == 2


def test_inference_agrees_with_the_library(api_client, march_state):
    texts = [" ".join(THEME_WORDS[0][:9]), "", "nothing known", " ".join(THEME_WORDS[1][:9])]
    response = schemas.Inferred(**api_client.post("api/infer", json={"texts": texts}).json())
    snapshot = Snapshot.load(march_state)
    assert response.version == snapshot.version
    assert [bool(result.topics) for result in response.results] == [True, False, False, True]
    for result, expected in zip(response.results, snapshot.transform_many(texts), strict=True):
        shares = {str(key): value for key, value in expected.items()}
        assert result.topics == pytest.approx(shares, abs=1e-7)
        assert result.topic == max(expected, key=expected.get, default=None)
    assert api_client.post("api/infer", json={"texts": []}).json()["results"] == []


def test_search_takes_rare_words_and_names_in_any_case_and_without_accents(api_client, march_state):
    def search_topic_ids(words):
        return [row["topic"] for row in api_client.get("api/search", params={"word": words}).json()]

    assert search_topic_ids(THEME_WORDS[2][60].upper())[0] == find_topic_row(march_state, 2)["id"]
    for name in ("Kärnten", "karnten", "Agathe Lindqvist", "Frau Lindqvist's"):
        assert search_topic_ids(name)[0] == find_story_row(march_state, DAM)["topic"]
    assert search_topic_ids("unheard") == search_topic_ids(" ") == []


@pytest.mark.parametrize(
    ("body", "headers", "expected_message"),
    [
        (b'{"texts": ["a"]}', {}, "Content-Type"),
        (b'{"texts": ["a"]}', {"Content-Type": "text/plain"}, "Content-Type"),
        (b'{"texts": [', JSON_HEADERS, "as JSON"),
        (b'["a"]', JSON_HEADERS, '{"texts"'),
        (b'{"text": "a"}', JSON_HEADERS, "body.texts: Field required"),
        (b'{"texts": "a"}', JSON_HEADERS, "valid list"),
        (b'{"texts": ["a", NaN]}', JSON_HEADERS, "body.texts.1"),
        (
            orjson.dumps({"texts": ["a"] * (schemas.MAX_TEXT_COUNT + 1)}),
            JSON_HEADERS,
            "at most 1000",
        ),
    ],
    ids=range(8),
)
def test_an_invalid_body_gets_a_one_line_error(api_client, body, headers, expected_message):
    response = api_client.post("api/infer", content=body, headers=headers)
    assert response.status_code == 422
    assert expected_message in response.json()["detail"]


def test_inference_accepts_a_lone_surrogate(api_client):
    body = b'{"texts": ["%s \\ud83d"]}' % THEME_WORDS[0][0].encode()
    response = api_client.post("api/infer", content=body, headers=JSON_HEADERS)
    assert response.json()["results"][0]["topics"]


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_rejected(api_client, chunked):
    body = orjson.dumps({"texts": ["a" * MAX_BODY_BYTES]})
    response = api_client.post(
        "api/infer", content=iter([body]) if chunked else body, headers=JSON_HEADERS
    )
    assert response.status_code == 413


def test_no_server_errors_before_the_first_snapshot(served_state):
    with httpx.Client(base_url=served_state[1], trust_env=False, timeout=60) as client:
        assert client.get("api/snapshot").status_code == 404
        assert client.get("api/status").json() == {"revision": None, "run": None}
        for path in ("snapshots", "history", "events", "stories", "articles", "search?word=a"):
            assert client.get(f"api/{path}").json() == []
        response = client.post("api/infer", json={"texts": ["a"]})
        assert (response.json()["version"], response.json()["results"][0]["topics"]) == (None, {})


def test_a_damaged_state_directory_is_reported_without_its_path(served_state):
    state_directory, url = served_state
    (state_directory / "snapshots").mkdir()
    for name in ("latest.json", "snapshots/00000001.json"):
        (state_directory / name).write_text('{"version"')
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        paths = ("snapshot", "snapshots/1", "search?word=a", "dashboard?view=front")
        responses = [client.get(f"api/{path}") for path in paths]
        for response in (client.post("api/infer", json={"texts": ["a"]}), *responses):
            assert response.status_code == 503
            assert ".json is damaged" in response.json()["detail"]
            assert state_directory.name not in response.text
