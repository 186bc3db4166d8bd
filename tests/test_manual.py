"""Every Python example in the manual runs, and every link has a target."""

import csv
import datetime
import re
from pathlib import Path

import pytest

from tests.commands import generate_articles, run_command

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
EXAMPLES = {
    f"{name}-{index}": source
    for name, page in sorted(PAGES.items())
    for index, source in enumerate(
        re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    )
}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """Create the files that the examples name: a CSV file, its state directory and an export."""
    directory = tmp_path_factory.mktemp("manual")
    source, state_directory = directory / "news.csv", directory / "news"
    outlets = ["dw.com", "tass.com", "bbc.co.uk"]
    with source.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["id", "title", "text", "date", "outlet"])
        writer.writeheader()
        for index, article in enumerate(generate_articles(600)):
            date = datetime.date(2024, 2, 1) + datetime.timedelta(days=index // 10)
            writer.writerow(article | {"date": date, "outlet": outlets[index % 3]})
    assert run_command("run", source, "--state", state_directory, "--topics", 4).status == 0
    export_options = "--format", "pyldavis", "--output", directory / "topics-export"
    assert run_command("export", state_directory, *export_options).status == 0
    return directory


@pytest.mark.parametrize("name", EXAMPLES)
def test_python_example_runs(name, example_directory, monkeypatch):
    if "pyLDAvis" in EXAMPLES[name]:
        pytest.importorskip("pyLDAvis", reason="`make test` installs it without its dependencies")
    monkeypatch.chdir(example_directory)
    exec(EXAMPLES[name], {})


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_to_files(name):
    targets = re.findall(r"\]\((?!https?:)([^)#`\s]+)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
