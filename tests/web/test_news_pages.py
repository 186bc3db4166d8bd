"""Browser tests of dashboard navigation, on the state directory of a real run."""

import re

import pytest
from playwright.sync_api import expect

from nid_stream import Archive
from tests.web import march
from tests.web.march import DAM, HOSTILE, OUTLETS, STRIKE, find_story_row, find_topic_row
from tests.web.pages import fits_viewport_width, read_axis, read_chart, write_report


def test_the_front_page_leads_with_what_is_breaking_then_stories_then_topics(
    march_state, march_url, open_page
):
    page = open_page(march_url)
    expect(page.locator("#breaking")).to_contain_text(STRIKE.title)
    expect(page.locator("#breaking")).not_to_contain_text(DAM.title)
    strike = page.locator("#front-stories .story", has_text=STRIKE.title)
    expect(strike.locator(".size strong")).to_have_text(str(STRIKE.size))
    expect(strike).to_contain_text("3 outletsbegan yesterday")
    topic_card = page.locator(".beat", has_text=STRIKE.title)
    expect(topic_card.locator(".name")).to_have_text(
        find_topic_row(march_state, STRIKE.theme)["label"]
    )
    top_offsets = [
        page.locator(f"#{element_id}").bounding_box()["y"]
        for element_id in ("breaking", "shares", "topics")
    ]
    assert top_offsets == sorted(top_offsets)


def test_a_story_has_its_articles_in_time_order_its_growth_and_its_outlets(
    march_state, march_url, open_page
):
    story = find_story_row(march_state, DAM)["id"]
    page = open_page(f"{march_url}#story-{story}", timezone_id="America/Los_Angeles")
    expect(page.locator("#story-head h1")).to_contain_text(DAM.title)
    daily_counts = [point["y"] for point in read_chart(page, "growth-chart")[0]]
    assert daily_counts[:4] == [*DAM.articles_by_day.values(), 0]
    assert set(page.locator("#story-outlets .clip").all_text_contents()) == set(OUTLETS)
    dates = page.locator("#story-articles .byline > :nth-child(2)")
    expect(dates).to_have_text(["5 Mar 2024"] * 20 + ["6 Mar 2024"] * 10)
    page.get_by_text("Later articles").click()
    expect(dates).to_have_text(["6 Mar 2024"] * 4 + ["7 Mar 2024"] * 6)
    expect(page.get_by_text("Later articles")).to_have_count(0)


def test_topic_pagination_lists_every_article_once(march_state, march_url, open_page):
    topic = find_topic_row(march_state, 1)["id"]
    page = open_page(f"{march_url}#topic-{topic}?since=2024-03-20&until=2024-03-30")
    expected_rows = Archive(march_state).article_rows(topic=topic, since="2024-03-20")
    links = page.locator("#topic-articles a.title")
    assert len(expected_rows) > 60
    for start in range(0, len(expected_rows), 30):
        if start:
            page.get_by_text("Older articles").click()
        expect(links).to_have_text([row["title"] for row in expected_rows[start : start + 30]])
    page.go_back()
    expect(links.first).to_have_text(expected_rows[start - 30]["title"])


def test_the_period_filters_every_view_and_back_restores_it(march_state, march_url, open_page):
    page = open_page(march_url)
    expect(page.locator("#breaking")).to_be_visible()
    page.fill("#until", "2024-03-14")
    expect(page).to_have_url(f"{march_url}#?until=2024-03-14")
    page.fill("#since", "2024-03-06")
    expect(page.locator("#front-stories .card-head")).to_contain_text(re.compile(r"6\W+14 Mar"))
    first_story = page.locator("#front-stories .story").first
    expect(first_story).to_contain_text(DAM.title)
    expect(first_story.locator(".size")).to_have_text(f"20of {DAM.size}")
    expect(page.locator("#breaking")).to_be_hidden()
    assert read_axis(page) == ("date", [9] * 4)
    topics = Archive(march_state).topic_rows(since="2024-03-06", until="2024-03-14")
    expect(page.locator(".beat .name")).to_have_text([topic["label"] for topic in topics])
    expect(page.locator(".beat strong")).to_have_text([f"{topic['share']:.1%}" for topic in topics])

    page.locator(".beat .name").first.click()
    expect(page.locator("#topic-articles .byline").first).to_contain_text("14 Mar 2024")
    for _ in range(3):
        page.go_back()
    expect(page.locator("#breaking")).to_be_visible()
    expect(page.locator("#periods [aria-current]")).to_have_text("Latest")


@pytest.mark.parametrize("time_zone", ["America/Los_Angeles", "Pacific/Auckland"])
def test_dragging_on_the_chart_chooses_the_days_under_the_pointer(march_url, open_page, time_zone):
    page = open_page(f"{march_url}#?since=2024-03-01&until=2024-03-30", timezone_id=time_zone)
    line, box = read_chart(page)[0], page.locator("#front-chart").bounding_box()
    pixel_script = "(value) => Chart.getChart('front-chart').scales.x.getPixelForValue(value)"
    start, stop = (box["x"] + page.evaluate(pixel_script, line[day - 1]["x"]) for day in (16, 4))
    page.mouse.move(start, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(stop, box["y"] + 60, steps=2)
    page.mouse.up()
    expect(page).to_have_url(f"{march_url}#?since=2024-03-04&until=2024-03-16")
    expect(page.locator("#since")).to_have_value("2024-03-04")


def test_a_date_only_line_ends_at_the_current_share_and_date(march_url, open_page):
    page = open_page(march_url, timezone_id="America/Los_Angeles")
    last_points = [line[-1] for line in read_chart(page)]
    expect(page.locator(".beat strong")).to_have_text(
        [f"{point['y']:.1%}" for point in last_points]
    )
    axis_day = page.evaluate("(value) => new Date(value).getDate()", last_points[0]["x"])
    assert axis_day == int(last_points[0]["time"][8:10])


@pytest.mark.parametrize("query", ["Agathe Lindqvist", "karnten", "DAM bursts!"])
def test_search_finds_past_articles_stories_and_topics(march_state, march_url, open_page, query):
    page = open_page(march_url)
    page.fill("#query", query[:3])
    expect(page).to_have_url(f"{march_url}#search?q={query[:3]}")
    page.fill("#query", query)
    search_view = page.locator("#search-view")
    expect(search_view.locator("h1")).to_have_text(f"Results for “{query}”")
    expect(search_view.locator(".story .headline")).to_contain_text([DAM.title])
    expect(search_view.locator(".article .title")).to_contain_text([DAM.title] * 30)
    expect(search_view.locator(".found").first).to_contain_text(DAM.title)
    page.reload()
    expect(page.locator("#query")).to_have_value(query)
    page.go_back()
    expect(page.locator("#front-view")).to_be_visible()
    expect(page.locator("#query")).to_have_value("")


def test_a_search_without_results_in_the_period_offers_the_whole_archive(march_url, open_page):
    title = march.generate_articles([1])[0]["title"]
    page = open_page(f"{march_url}#search?q={title}&since=2024-03-20")
    expect(page.locator("#search-view h1")).to_have_text(f"Nothing found for “{title}”")
    page.get_by_text("Search the whole archive").click()
    expect(page.locator("#search-view .title")).to_have_text([title])


def test_outlets_can_be_compared_and_used_as_a_filter(march_state, march_url, open_page):
    page = open_page(f"{march_url}#outlets?compare=Valley+Times")
    page.focus("#outlets-view select")
    page.select_option("#outlets-view select", OUTLETS[2])
    expect(page.locator("thead .clip")).to_have_count(2)
    page.go_back()
    expect(page.locator("thead .clip")).to_have_count(1)
    page.select_option("#outlets-view select", OUTLETS[0])
    expect(page.locator("thead .clip")).to_have_text(["Valley Times", OUTLETS[0]])
    topic = find_topic_row(march_state, 0)
    rows = Archive(march_state).coverage_rows(["Valley Times", OUTLETS[0]], topic=topic["id"])
    shares = [topic["share"], *(row["share"] for row in rows)]
    cells = page.locator("tbody tr", has_text=topic["label"]).locator("td")
    expect(cells).to_have_text([f"{share:.1%}" for share in shares])
    assert shares[1] < shares[0] < shares[2]

    page.locator("thead a").last.click()
    expect(page.locator("#chosen-outlet")).to_contain_text(f"Only {OUTLETS[0]}")
    expect(page.locator(".beat strong").first).to_have_text(f"{shares[2]:.1%}")


def test_keyboard_navigation_opens_a_story_and_restores_focus(march_url, open_page):
    page = open_page(march_url)
    expect(page.locator("#front-view")).to_be_visible()
    page.keyboard.type("/ferry crews")
    expect(page.locator("#search-view h1")).to_have_text("Results for “ferry crews”")
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#story-head h1")).to_contain_text(STRIKE.title)
    page.go_back()
    expect(page.locator("#search-view .headline:focus")).to_contain_text(STRIKE.title)
    page.keyboard.press("Escape")
    expect(page.locator("#front-view")).to_be_visible()


def test_a_pasted_text_finds_its_topic_in_a_narrow_viewport(march_state, march_url, open_page):
    page = open_page(march_url, 360)
    page.get_by_role("link", name="Match a text").click()
    expect(page.locator("#paste")).to_be_focused()
    expect(page.locator("#paste")).to_be_in_viewport(ratio=1)
    page.fill("#paste", " ".join(march.THEME_WORDS[2][:30]))
    expect(page.locator("#paste-result a").first).to_have_text(
        find_topic_row(march_state, 2)["label"]
    )
    page.fill("#paste", "unheard of")
    expect(page.locator("#paste-result")).to_have_text("None of these words is known yet.")


@pytest.mark.parametrize(
    ("fragment", "title"),
    [
        ("story-99999999", "There is no story 99999999"),
        ("topic-999", "There is no topic 999"),
        ("?since=yesterday", "'yesterday' is not a date"),
        ("?since=2024-03-09&until=2024-03-01", "before it begins"),
    ],
)
def test_an_invalid_url_fragment_shows_the_error(march_url, open_page, fragment, title):
    page = open_page(f"{march_url}#{fragment}")
    expect(page.locator("#notice")).to_contain_text(title)
    page.get_by_text("Go to the front page").click()
    expect(page.locator("#front-view")).to_be_visible()


@pytest.mark.parametrize("is_served", [True, False], ids=["dashboard", "report"])
def test_hostile_news_is_escaped_and_fits_a_narrow_viewport(
    march_state, march_url, open_page, tmp_path, is_served
):
    story, period = find_story_row(march_state, HOSTILE), ("2024-03-15", "2024-03-16")
    if is_served:
        base_url, period_query = march_url, "?since={}&until={}".format(*period)
    else:
        report = write_report(march_state, tmp_path, "--since", period[0], "--until", period[1])
        base_url, period_query = report.as_uri(), ""
    page = open_page(base_url, 320)
    views = ["", "stories", "outlets", f"topic-{story['topic']}", f"story-{story['id']}"]
    for fragment in [*(view + period_query for view in views), "search?q=Nightjar"]:
        page.goto(f"{base_url}#{fragment}")
        name = re.match("[a-z]*", fragment)[0] or "front"
        text = "document.title" if name == "outlets" else HOSTILE.title[-100:]
        expect(page.locator(f"#{name}-view")).to_contain_text(text)
        assert fits_viewport_width(page), fragment
        assert page.locator("img, video, [onload], [onmouseover], main script").count() == 0
        links = page.locator("main a:not([href^='#'], footer *)")
        origins = links.evaluate_all("all => all.map((a) => a.origin)")
        assert set(origins) <= {"https://news.example"}
    clamped_headline = page.locator("#search-view .headline .clamp").first
    assert clamped_headline.evaluate("(text) => text.scrollHeight > text.clientHeight")
    expect(clamped_headline).to_have_css("-webkit-line-clamp", "3")
    expect(clamped_headline).to_have_attribute("title", story["headline"])


def test_the_report_of_a_period_works_offline(march_state, open_page, tmp_path):
    report = write_report(march_state, tmp_path, "--since", "2024-03-01", "--until", "2024-03-10")
    assert STRIKE.title not in report.read_text()
    page = open_page(report.as_uri(), offline=True)
    expect(page.locator("#summary strong")).to_contain_text(re.compile(r"1\W+10 Mar 2024"))
    expect(page.locator("#tabs a")).to_have_text(["Front page", "Stories", "Outlets"])
    assert read_axis(page) == ("date", [10] * 4)
    page.locator("#front-stories .headline").first.click()
    expect(page.locator("#story-articles .title")).to_contain_text([DAM.title] * 30)
    expect(page.locator("#story-articles")).to_contain_text("The report holds only these")
    page.fill("#query", "karnten dam")
    expect(page.locator("#search-view .story")).to_contain_text([DAM.title])


def test_the_openapi_page_calls_the_api_without_highlighting_long_responses(march_url, open_page):
    page = open_page(march_url + "docs")
    page.get_by_text("/api/history").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    response = page.locator(".live-responses-table .highlight-code")
    expect(response).to_contain_text('"share"')
    assert response.locator("span").count() < 5
