"""A synthetic month of news with date-only times: four themes, three outlets, planted stories."""

import itertools
import random
from typing import NamedTuple

from nid_stream import Archive
from tests.commands import run_command, write_lines
from tests.web.state_builders import HOSTILE_LINKS, HOSTILE_TEXTS

_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_WORDS = ["".join(parts) + "x" for parts in itertools.product(_SYLLABLES[::2], repeat=3)]

THEME_WORDS = [_WORDS[start : start + 300] for start in range(0, 1200, 300)]
OUTLETS = ["Harbour Post", "Valley Times", "Le Quotidien"]
DAY_COUNT, ARTICLES_PER_DAY = 30, 30
WATCH_NAME = "Private watch"

_RARE_WORDS = _WORDS[1200:]
_WEIGHTS = [1 / (rank + 8) for rank in range(300)]


class PlantedStory(NamedTuple):
    title: str
    keywords: str
    theme: int
    articles_by_day: dict[int, int]

    @property
    def size(self):
        return sum(self.articles_by_day.values())


DAM = PlantedStory(
    "Dam bursts in Kärnten",
    "Agathe Lindqvist reservoir spillway flooding evacuated hydropower Drava",
    0,
    {5: 20, 6: 14, 7: 6},
)
STRIKE = PlantedStory(
    "Ferry crews strike",
    "Osvaldo Brightwater deckhands walkout picket crossings wages harbourmaster",
    1,
    {29: 6, 30: 9},
)
MERGER = PlantedStory(
    "Confidential merger of Quillfeather",
    "Marguerite Thistlewood takeover shareholders bidder regulator premium boardroom",
    3,
    {29: 5, 30: 5},
)
HOSTILE = PlantedStory(
    "The <video> tag $head " + "unbroken" * 14,  # Ingestion strips other markup from titles.
    "Zebulon Nightjar glacier expedition crevasse sherpa avalanche summit",
    2,
    {15: 5, 16: 5},
)


def _generate_article(rng, article_id, day, theme, story=None):
    """Return an article. Its unique words keep it out of stories it is not planted in."""
    unique_words, link = rng.sample(_RARE_WORDS, 12), f"https://news.example/{article_id}"
    title = (
        f"{story.title}, {unique_words[0]}" if story else " ".join(unique_words[:6]).capitalize()
    )
    words = rng.choices(THEME_WORDS[theme], _WEIGHTS, k=30)
    words += story.keywords.split() * 2 + unique_words if story else unique_words * 3
    rng.shuffle(words)
    if story is HOSTILE:
        link = [*HOSTILE_LINKS, 'HTTPS://news.example/a"onmouseover="alert(1)'][article_id % 5]
    # The first outlet publishes most of the first theme.
    outlet = OUTLETS[0] if theme == 0 and rng.random() < 0.7 else rng.choice(OUTLETS)
    return {
        "id": f"a{article_id:05}",
        "title": title,
        "text": " ".join(words),
        "date": f"2024-{3 + (day - 1) // 31:02d}-{(day - 1) % 31 + 1:02d}",
        "link": link,
        "outlet": HOSTILE_TEXTS[article_id % 4] if story is HOSTILE else outlet,
    }


def generate_articles(days=range(1, DAY_COUNT + 1), themes=(0, 1, 2, 3)):
    """Return the articles of `days` in date order. Day 32 is 1 April."""
    records = []
    for day in days:
        rng = random.Random(day)
        subjects = [(themes[index % len(themes)], None) for index in range(ARTICLES_PER_DAY)]
        for story in (DAM, STRIKE, MERGER, HOSTILE):
            subjects += [(story.theme, story)] * story.articles_by_day.get(day, 0)
        records += [
            _generate_article(rng, 1000 * day + index, day, *subject)
            for index, subject in enumerate(subjects)
        ]
    return records


def run_ingestion(state_directory, feed_path, records, topic_count=4):
    result = run_command(
        "run", write_lines(feed_path, records), "--state", state_directory, "--topics", topic_count
    )
    assert result.status == 0, result.log


def find_story_row(state_directory, story):
    """Return the archive's row of a planted story."""
    return Archive(state_directory).story_rows(story.keywords.split()[0], limit=1, hidden=True)[0]


def find_topic_row(state_directory, theme):
    return Archive(state_directory).topic_rows(THEME_WORDS[theme][0], hidden=True)[0]
