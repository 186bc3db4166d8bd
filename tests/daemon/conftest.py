import pytest

from tests.commands import generate_articles, write_lines


@pytest.fixture
def state_directory(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def feed(tmp_path):
    return write_lines(tmp_path / "news.jsonl", generate_articles(600))
