import datetime
import os
import random
import shutil

import httpx
import pytest

import nid_stream
from nid_stream import Record
from nid_stream.config.run import SavedOptions
from nid_stream.state.writer import SnapshotWriter
from nid_stream.web import server
from tests.brokers import broker
from tests.commands import run_command
from tests.web import march
from tests.web.state_builders import THEMES, format_time_at

__all__ = ["broker"]

_BROWSER_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-sync"]
_SHORTEN_TIMERS_SCRIPT = (
    "{ const wait = setTimeout; setTimeout = (f, ms) => wait(f, ms > 200 ? ms / 8 : ms); }"
)
"""Divides the page's polling and debounce delays by 8."""


def _generate_records(rng, start, stop):
    """Yield single-theme records whose titles look like spreadsheet formulas."""
    for index in range(start, stop):
        words = rng.choices(rng.choice(THEMES), [1 / rank for rank in range(1, 61)], k=40)
        time = datetime.datetime.fromisoformat(format_time_at(index)).timestamp()
        title = f"=1+1 é {words[0]}"
        yield Record(" ".join(words), title, time, str(index), f"https://news.example/{index}")


@pytest.fixture(scope="session")
def trained_state(tmp_path_factory):
    """A state directory with snapshots of a trained model, and that model."""
    state_directory = tmp_path_factory.mktemp("learned")
    writer, rng = SnapshotWriter(state_directory), random.Random(0)
    model = nid_stream.TopicModel(n_topics=len(THEMES), deduplicate=False)
    for start in (0, 1000):
        records = list(_generate_records(rng, start, start + 1000))
        for snapshot in [*model.learn_records(records), model.refresh()]:
            if snapshot.version > writer.version:
                writer.store_snapshot(snapshot)
                writer.announce_versions(max_snapshots=100, options=SavedOptions())
    return state_directory, model


@pytest.fixture(scope="session")
def march_state(tmp_path_factory):
    """The state directory of a run over `tests.web.march`. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("month")
    (directory / "state").mkdir()
    assert run_command("watch", directory / "state", march.WATCH_NAME, "ferry").status == 0
    march.run_ingestion(directory / "state", directory / "march.jsonl", march.generate_articles())
    return directory / "state"


@pytest.fixture(scope="session")
def march_url(march_state):
    web_server = server.start_server(march_state, "127.0.0.1", 0)
    yield web_server.url
    web_server.stop()


@pytest.fixture(scope="session")
def api_client(march_url):
    with httpx.Client(base_url=march_url, trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory):
    state_directory = tmp_path_factory.mktemp("site")
    web_server = server.start_server(state_directory, "127.0.0.1", 0)
    yield state_directory, web_server.url
    web_server.stop()


@pytest.fixture
def served_state(_shared_server):
    """An empty state directory, and the URL at which it is served."""
    for path in _shared_server[0].iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return _shared_server


@pytest.fixture
def start_test_server(tmp_path):
    """A factory for servers on `tmp_path`, which are stopped after the test."""
    servers = []

    def start_and_register(host="127.0.0.1", port=0, **options):
        servers.append(server.start_server(tmp_path, host, port, **options))
        return servers[-1]

    yield start_and_register
    for web_server in servers:
        web_server.stop()


@pytest.fixture(scope="package")
def browser():
    # Not session-scoped: while Playwright is open, no other test can run an event loop.
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip("no browser: install Chromium, or name it in $CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=_BROWSER_FLAGS)


@pytest.fixture
def open_page(browser):
    """A page factory. A script error, CSP violation or external request fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    contexts, errors = [], []

    def open_url(url, width=1400, before_load=None, **options):
        viewport = {"width": width, "height": 900}
        options = {"viewport": viewport, "locale": "en-GB", "timezone_id": "UTC", **options}
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        base_url = url.partition("#")[0].removesuffix("docs")
        page.on("pageerror", errors.append)
        page.on(
            "console",
            lambda message: "Security Policy" in message.text and errors.append(message.text),
        )
        page.on(
            "request",
            lambda request: request.url.startswith(base_url) or errors.append(request.url),
        )
        page.add_init_script(_SHORTEN_TIMERS_SCRIPT)
        if before_load:
            before_load(page)
        page.goto(url)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert errors == []
