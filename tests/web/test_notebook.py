import dataclasses

from nid_stream import TopicModel
from tests.web.state_builders import HOSTILE_TEXTS, build_hostile_topics


def test_snapshot_html_lists_only_visible_topics(trained_state):
    snapshot = trained_state[1].snapshot
    hidden_topic, *visible_topics = snapshot.topics
    topics = (dataclasses.replace(hidden_topic, hidden=True), *visible_topics)
    page = dataclasses.replace(snapshot, topics=topics)._repr_html_()
    assert page.count("<polyline") == len(visible_topics) > 0
    assert all(topic.label in page for topic in visible_topics)
    assert hidden_topic.label not in page


def test_snapshot_html_reports_zero_topics():
    assert "0 topics" in TopicModel().refresh()._repr_html_()


def test_hostile_text_is_escaped(trained_state, open_page, tmp_path, monkeypatch):
    snapshot = trained_state[1].snapshot
    topics = build_hostile_topics()
    for index, topic in enumerate(topics):
        topic["headlines"] = topic["headlines"][index:]
    content = {**snapshot.to_dict(), "topics": topics}
    monkeypatch.setattr(type(snapshot), "to_dict", lambda _: content)
    (tmp_path / "cell.html").write_text(snapshot._repr_html_(), "utf-8-sig")
    page = open_page((tmp_path / "cell.html").as_uri())
    assert page.locator("td b").all_text_contents() == HOSTILE_TEXTS
    origins = page.locator("a").evaluate_all("all => all.map((a) => a.origin)")
    assert origins == ["https://news.example"]
    assert page.locator("img, script, [onload], [onmouseover]").count() == 0
