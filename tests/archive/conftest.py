import pytest

from tests.archive.helpers import generate_dated_articles
from tests.commands import run_command, write_lines


@pytest.fixture(scope="session")
def learned_state(tmp_path_factory):
    """The state of a run on 1,200 articles, ten a day from 1 January 2024. Do not change it."""
    directory = tmp_path_factory.mktemp("archive")
    feed = write_lines(directory / "news.jsonl", generate_dated_articles(1200))
    assert run_command("run", feed, "--state", directory / "state", "--topics", 4).status == 0
    return directory / "state"
