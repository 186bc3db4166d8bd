"""Browser tests of the topic views, on snapshots with fixed content."""

import pytest
from playwright.sync_api import expect

from nid_stream import Archive
from tests.web.pages import fits_viewport_width, read_axis, read_chart
from tests.web.state_builders import (
    HOSTILE_TEXTS,
    build_event,
    build_hostile_topics,
    build_topic,
    publish_snapshot,
    write_status,
)


def test_the_page_follows_a_feed_from_before_its_first_snapshot(served_state, open_page):
    state_directory, url = served_state
    page = open_page(url)
    expect(page.locator("#notice")).to_contain_text("Waiting for the first topics")
    expect(page.locator("#pill")).to_have_text("Not running")

    write_status(state_directory)
    publish_snapshot(state_directory, [])
    expect(page.locator("#notice")).to_contain_text("6 articles learned so far, and about 4 more")
    expect(page.locator("#pill")).to_have_text("Live")

    steady_topic = build_topic(0, 0.5)
    quake = build_topic(1, 0.1, label="quake", recent_share=0.3, surging=True)
    minor_topic = build_topic(9, 0.002, recent_share=0.01)
    surge = build_event("surging", quake, 4700, rising=["tremor", "rubble", "rescue"])
    publish_snapshot(state_directory, [steady_topic, quake, minor_topic], [surge], version=2)
    expect(page.locator("#rising li")).to_have_text(["quakeSurging3.0×"])
    expect(page.locator("#changes li")).to_have_text(["Surgedtremor, rubble, in quake1 hour ago"])

    page.locator(".beat .name").nth(1).focus()
    quake_after_surge = quake | {"recent_share": 0.06, "surging": False}
    publish_snapshot(
        state_directory, [steady_topic, quake_after_surge, build_topic(2, 0.6)], [surge], version=3
    )
    expect(page.locator("#rising")).to_be_hidden()
    expect(page.locator(".beat .badge")).to_have_count(0)
    expect(page.locator(".beat .name:focus")).to_have_text("quake")


def test_only_a_topic_that_was_not_in_the_news_before_is_new(served_state, open_page):
    state_directory, url = served_state
    _, split_topic, old_topic, flood = topics = [build_topic(topic_id) for topic_id in range(4)]
    old_topic["history"], flood["history"] = old_topic["history"][20:], flood["history"][-3:]
    births = [
        build_event("born", old_topic, 2000),
        build_event("born", flood, 4500),
        build_event("split", split_topic, 4800),
    ]
    publish_snapshot(state_directory, topics, births)
    page = open_page(url)
    expect(page.locator(".beat:has(.badge) .name")).to_have_text([flood["label"]])
    expect(page.locator("#changes a")).to_have_text(
        [entry["label"] for entry in (split_topic, flood, old_topic)]
    )


@pytest.mark.parametrize(
    ("n_topics", "width", "scheme", "has_times"),
    [(10, 1400, "light", True), (10, 320, "dark", False), (200, 800, "dark", True)],
)
def test_every_topic_is_listed_and_the_first_are_charted(
    served_state, open_page, n_topics, width, scheme, has_times
):
    state_directory, url = served_state
    topics = [
        build_topic(topic_id, (1 + topic_id / n_topics) / n_topics, has_times)
        for topic_id in range(n_topics)
    ]
    publish_snapshot(state_directory, topics)
    page = open_page(url, width, color_scheme=scheme)
    assert read_axis(page) == ("time" if has_times else "documents", [16] * 5)
    page.get_by_text("From the start").click()
    assert read_axis(page)[1] == [48] * 5
    expect(page.locator(":focus")).to_have_text("From the start")
    if n_topics > 12:
        expect(page.locator(".beat")).to_have_count(12)
        page.get_by_text(f"Show all {n_topics} topics").press("Enter")
        expect(page.locator(".beat .name:focus")).to_have_text(topics[-13]["label"])
    expect(page.locator(".beat .name")).to_have_text([entry["label"] for entry in topics[::-1]])
    assert fits_viewport_width(page)

    backgrounds = {"light": "rgb(246, 246, 244)", "dark": "rgb(14, 17, 22)"}
    expect(page.locator("body")).to_have_css("background-color", backgrounds.pop(scheme))
    page.click("#theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", *backgrounds.values())


def test_a_topic_chart_uses_the_document_axis_when_times_are_out_of_order(served_state, open_page):
    state_directory, url = served_state
    unordered_topic = build_topic(0)
    unordered_topic["history"][5]["time"] = "2030-01-01T00:00:00Z"
    publish_snapshot(state_directory, [unordered_topic])
    page = open_page(url + "#topic-0")
    assert read_axis(page, "topic-chart") == ("time", [16])
    page.get_by_text("From the start").click()
    assert read_axis(page, "topic-chart") == ("documents", [48])


def test_buckets_of_one_date_are_all_drawn_within_that_date(served_state, open_page):
    state_directory, url = served_state
    date_only_topic = build_topic(0)
    for point in date_only_topic["history"]:
        point["time"] = point["time"][:10] + "T00:00:00Z"
    date_only_topic["history"][-1]["share"] = date_only_topic["recent_share"] = 0.4
    publish_snapshot(state_directory, [date_only_topic])
    page = open_page(url)
    line = read_chart(page)[0]
    assert read_axis(page) == ("date", [16])
    assert [point["x"] for point in line] == sorted({point["x"] for point in line})
    assert line[-1]["y"] == 0.4
    expect(page.locator(".beat strong")).to_have_text("40.0%")


def test_related_topics_are_visible_and_above_the_minimum_correlation(served_state, open_page):
    state_directory, url = served_state
    related = [
        {"id": topic_id, "correlation": correlation}
        for topic_id, correlation in ((1, 0.5), (2, 0.3), (3, 0.004))
    ]
    other_topics = [build_topic(1, hidden=True), build_topic(2, label="rain"), build_topic(3)]
    publish_snapshot(state_directory, [build_topic(0, related=related), *other_topics])
    expect(open_page(url + "#topic-0").locator(".related li")).to_have_text(["rain0.30"])


def test_an_ended_topic_shows_its_end_time_and_successor(served_state, open_page):
    state_directory, url = served_state
    names = ("quake", "aftershocks", "disasters", "regatta")
    quake, aftershocks, disasters, regatta = (
        build_topic(topic_id, label=label) for topic_id, label in enumerate(names)
    )
    publish_snapshot(state_directory, [quake, disasters])
    page = open_page(url + "#topic-0")
    expect(page.locator("#topic-head h1")).to_have_text("quake")
    end_events = [
        build_event("merged", quake, 1500, other_id=1),
        build_event("merged", aftershocks, 3000, other_id=2),
        build_event("retired", regatta, 3000),
    ]
    publish_snapshot(state_directory, [disasters], end_events, version=2)
    expect(page.locator("#topic-head .note")).to_have_text(
        "This topic ended on 2 Mar 2024, 1:00. Its successor is aftershocks, "
        "which is now part of disasters."
    )
    page.get_by_role("link", name="disasters").click()
    expect(page.locator("#topic-head h1")).to_have_text("disasters")
    expect(page.locator("#topic-head .note")).to_have_count(0)
    page.goto(url + "#topic-3")
    expect(page.locator("#topic-head h1")).to_have_text("regatta")
    expect(page.locator("#topic-head .note")).to_contain_text("retired on 3 Mar 2024, 2:00")


def test_a_retired_topic_links_to_its_successor(served_state, open_page):
    state_directory, url = served_state
    phones, yuan = build_topic(0, label="phones"), build_topic(1, label="yuan")
    events = [
        build_event("retired", phones, 3000, other_id=1),
        build_event("born", yuan, 3000, other_id=0),
    ]
    publish_snapshot(state_directory, [yuan], events)
    archive = Archive(state_directory)
    assert archive.topic_row(0)["successor"] == 1
    assert archive.topic_row(0)["heir"] == {"id": 1, "label": "yuan"}
    assert archive.topic_row(1)["successor"] is None
    page = open_page(url)
    page.get_by_role("link", name="phones → yuan").click()
    expect(page.locator("#topic-head .note")).to_contain_text("Its successor is yuan.")


def test_search_finds_topics_by_word_prefix(served_state, open_page):
    state_directory, url = served_state
    publish_snapshot(
        state_directory, [build_topic(0, label="Zürich talks"), build_topic(1, label="rain")]
    )
    expect(open_page(url + "#search?q=zuri").locator(".found")).to_have_text(["Zürich talks"])


def test_hostile_labels_words_and_errors_are_escaped(served_state, open_page):
    state_directory, url = served_state
    topics = build_hostile_topics()
    publish_snapshot(
        state_directory, topics, [build_event("split", entry, 4700) for entry in topics]
    )
    write_status(state_directory, HOSTILE_TEXTS, HOSTILE_TEXTS[0])
    page = open_page(url, 390)
    expect(page.locator("#alert > *")).to_have_text(HOSTILE_TEXTS)
    assert fits_viewport_width(page)
    for topic_id, text in enumerate(HOSTILE_TEXTS):
        page.goto(f"{url}#topic-{topic_id}")
        expect(page.locator("#topic-head h1")).to_have_text(text)
        assert page.locator(".chip").all_text_contents() == HOSTILE_TEXTS
        links = page.locator("#topic-words a.title").evaluate_all("all => all.map((a) => a.origin)")
        assert links == ["https://news.example"]
        assert fits_viewport_width(page)
    page.click("#pill")
    expect(page.locator(".sources")).to_contain_text(HOSTILE_TEXTS[0])
    assert page.locator("img, [onload], [onerror], [onmouseover], main script").count() == 0
