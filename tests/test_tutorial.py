"""The tutorial's commands, run by a shell as written, with loopback in place of its addresses."""

import os
import re
import shlex
import signal
import subprocess
import threading
import tomllib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.brokers import find_free_port
from tests.commands import COMMAND, fetch_page, generate_articles, start_process, wait_until
from tests.webhook import Webhook

ROOT = Path(__file__).parent.parent
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
URL_PATTERN = re.compile(r"https://[^\s\"']+")
OUTLETS = ["The Harbour Post", "Coast Radio", "Island Times"]


def find_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


class FeedDirectory:
    """One RSS feed for each outlet, in a directory that is served on loopback."""

    def __init__(self, directory, port):
        self._directory, self._items = directory, [[] for _ in OUTLETS]
        self.urls = [f"http://127.0.0.1:{port}/{n}.xml" for n in range(len(OUTLETS))]

    def add_item(self, outlet_index, title, text, link):
        items = self._items[outlet_index]
        items.append(
            f"<item><title>{title}</title><description>{text}</description>"
            f"<link>https://news.example/{link}</link></item>"
        )
        channel = f"<channel><title>{OUTLETS[outlet_index]}</title>{''.join(items)}</channel>"
        (self._directory / "next").write_text(f'<rss version="2.0">{channel}</rss>')
        (self._directory / "next").replace(self._directory / f"{outlet_index}.xml")


class _UncachedRequestHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        del self.headers["If-Modified-Since"]  # The files change several times in a second.
        super().do_GET()


@pytest.fixture
def feeds(tmp_path_factory):
    directory = tmp_path_factory.mktemp("feeds")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(_UncachedRequestHandler, directory=directory)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield FeedDirectory(directory, server.server_port)
        server.shutdown()


def test_the_tutorial_produces_a_dashboard_and_an_alert(tmp_path, feeds):
    (
        install_script,
        first_run_script,
        query_script,
        export_script,
        test_alert_script,
        watch_script,
        live_script,
        events_script,
    ) = find_code_blocks("sh")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert re.search(r"\[(\w+)\]", install_script)[1] in project["optional-dependencies"]
    urls = iter(feeds.urls)
    (tmp_path / "news.toml").write_text(
        URL_PATTERN.sub(lambda _: next(urls), find_code_blocks("toml")[0])
    )
    for index, record in enumerate(generate_articles(90)):
        feeds.add_item(index % 3, record["title"], record["text"], index)
    feeds.add_item(0, "Election is called", "Voters go to the polls in May.", "election")
    (tmp_path / "nid-stream").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (tmp_path / "nid-stream").chmod(0o700)
    short_intervals = {"NID_STREAM_POLL_INTERVAL": "1", "NID_STREAM_REFRESH_INTERVAL": "0.2"}
    path_variables = {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
    }
    process_options = {
        "cwd": tmp_path,
        "env": os.environ | short_intervals | path_variables | {"no_proxy": "*"},
    }

    def run_shell(script):
        return subprocess.check_output(
            ["sh", "-ec", script], text=True, timeout=300, **process_options
        )

    assert "91 documents" in run_shell(first_run_script)
    assert "Election is called (The Harbour Post)" in run_shell(query_script)
    with Webhook() as webhook:
        export_script = URL_PATTERN.sub(f"http://{webhook.host}/hook", export_script)
        run_shell(export_script + test_alert_script + watch_script)
        assert "Hello from nid-stream" in webhook.text
        port = find_free_port()
        script = f"{export_script}exec {live_script.replace('8000', str(port))}"
        with start_process(["sh", "-ec", script], **process_options) as process:
            try:
                wait_until(lambda: process.poll() is not None or fetch_page(port, "/")[0] == 200)
                assert '"read":91' in fetch_page(port, "/api/snapshot")[1]
                feeds.add_item(0, "Central bank holds rates steady", "Prices have cooled.", "rates")
                wait_until(lambda: process.poll() is not None or "Central bank" in webhook.text)
                assert find_code_blocks("text")[0].strip() in webhook.text
                assert "[rates] Central bank holds rates steady" in run_shell(events_script)
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == 0
            finally:
                process.kill()
