"""A hidden topic, current or ended, never appears in the dashboard or the report."""

import shutil

import httpx
import pytest
from playwright.sync_api import expect

from nid_stream import Archive
from tests.commands import run_command
from tests.web import march
from tests.web.march import MERGER, STRIKE, find_story_row, find_topic_row
from tests.web.pages import write_report

TOPIC_NAME = "Project Nightshade"


@pytest.fixture
def hidden_topic_id(march_state, served_state):
    """The id of a named, hidden topic in a served copy of the March state directory."""
    shutil.copytree(march_state, served_state[0], dirs_exist_ok=True)
    topic = find_topic_row(march_state, MERGER.theme)["id"]
    assert run_command("name", served_state[0], topic, TOPIC_NAME).status == 0
    assert run_command("hide", served_state[0], topic).status == 0
    return topic


def assert_topic_is_absent(served_state, topic_id, tmp_path):
    state_directory, url = served_state
    titles = [
        row["title"] for row in Archive(state_directory).article_rows(topic=topic_id, hidden=True)
    ]
    story_id = find_story_row(state_directory, MERGER)["id"]
    period = {"since": "2024-03", "until": "2024-04"}
    views = [{"view": name} for name in ("front", "stories", "outlets", "text")]
    views += [{"view": "topic", "id": topic_id}, {"view": "story", "id": story_id}]
    views += [{"view": "search", "q": words} for words in ("merger", "Nightshade", "night")]
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        bodies = [
            client.get("api/dashboard", params=view | filters).raise_for_status().text
            for view in views
            for filters in ({}, period)
        ]
    for options in ((), ("--since", "2024-03")):
        bodies.append(write_report(state_directory, tmp_path, *options).read_text())
    all_output = "".join(bodies)
    assert STRIKE.title in all_output
    assert len(titles) > 100
    hidden_texts = TOPIC_NAME, march.WATCH_NAME, MERGER.title, *titles
    assert [text for text in hidden_texts if text in all_output] == []


def test_a_hidden_topic_is_excluded_before_and_after_it_ends(
    served_state, hidden_topic_id, open_page, tmp_path
):
    assert_topic_is_absent(served_state, hidden_topic_id, tmp_path)
    # A named topic never ends.
    assert run_command("name", served_state[0], hidden_topic_id, "").status == 0
    april = march.generate_articles(range(31, 46), themes=(0, 1, 2))
    march.run_ingestion(served_state[0], tmp_path / "april.jsonl", april, topic_count=3)
    assert not Archive(served_state[0]).topic_row(hidden_topic_id, hidden=True)["current"]
    assert_topic_is_absent(served_state, hidden_topic_id, tmp_path)
    page = open_page(f"{served_state[1]}#topic-{hidden_topic_id}")
    expect(page.locator("#notice")).to_contain_text(f"There is no topic {hidden_topic_id} to show")


def test_a_pasted_text_of_a_hidden_topic_gets_a_notice(served_state, hidden_topic_id, open_page):
    page = open_page(served_state[1] + "#text")
    page.fill("#paste", " ".join(march.THEME_WORDS[MERGER.theme][:40]))
    expect(page.locator("#paste-result")).to_have_text(
        "This text is mainly about a topic that is hidden."
    )


def test_the_api_includes_hidden_topics_by_default(served_state, hidden_topic_id):
    with httpx.Client(base_url=served_state[1], trust_env=False, timeout=60) as client:
        for path in ("topics", "stories", "articles", "events", "timeline", "compare"):
            key = "id" if path == "topics" else "topic"
            assert hidden_topic_id in {row[key] for row in client.get(f"api/{path}").json()}
            rows = client.get(f"api/{path}", params={"hidden": False}).json()
            assert rows
            assert hidden_topic_id not in {row[key] for row in rows}
        assert client.get("api/history", params={"topic": hidden_topic_id}).json()
