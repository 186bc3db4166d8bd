import pandas as pd
import pytest

from tests.commands import generate_articles


@pytest.fixture(scope="session")
def frame():
    """Articles as an export has them: over a month, and from two outlets with two subjects each."""
    articles = pd.DataFrame(generate_articles(600)).rename(
        columns={"title": "Headline", "text": "body_text"}
    )
    hosts = ["north.example", "south.example"]
    articles["url"] = [f"https://www.{hosts[index % 2]}/{index}" for index in articles.index]
    articles["published_at"] = pd.date_range("2024-03-01", "2024-03-31", periods=len(articles))
    articles["published_at"] = articles["published_at"].dt.round("s")
    articles["clicks"] = articles.index * 3
    return articles
