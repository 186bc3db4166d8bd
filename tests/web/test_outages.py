"""Browser tests of failures in a source, the state directory, the server or a proxy."""

import contextlib
import http.server
import re
import shutil
import ssl
import threading

import httpx
import trustme
from playwright.sync_api import expect

from tests.brokers import find_free_port
from tests.commands import (
    COMMAND,
    DaemonProcess,
    fetch_page,
    generate_articles,
    start_process,
    wait_until,
    write_lines,
)
from tests.web import march
from tests.web.march import STRIKE, find_topic_row
from tests.web.pages import read_axis, read_chart
from tests.web.state_builders import build_topic, publish_snapshot

CREDENTIALS = {"username": "editor", "password": "secret"}


class CallbackHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.build_response(self)
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def run_http_server(handle_request, tls=None):
    """Yield the port of a loopback server that responds with `handle_request(request)`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), CallbackHandler) as server:
        server.build_response = handle_request
        if tls:
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def run_daemon_with_server(state_directory, *arguments, **options):
    port = find_free_port()
    with DaemonProcess(state_directory, *arguments, "--serve", port, **options) as daemon:
        daemon.wait_until(lambda: fetch_page(port, "/healthz")[0])
        yield daemon, f"http://127.0.0.1:{port}/"


def test_failing_feeds_and_a_moved_directory_are_named(tmp_path, open_page):
    failing_paths, input_directory = set(), tmp_path / "drop"
    input_directory.mkdir()
    write_lines(input_directory / "news.jsonl", generate_articles(20))

    def serve_feed(request):
        body = b'<rss version="2.0"><channel><title>Wire</title></channel></rss>'
        status = 500 if request.path in failing_paths else 200
        return status, {"content-type": "application/rss+xml"}, body

    with run_http_server(serve_feed) as port:
        feeds = [f"http://127.0.0.1:{port}/{name}" for name in ("north", "south", "west")]
        arguments = [*feeds, input_directory, "--follow", "--poll-interval", "0.1s"]
        state, environment = tmp_path / "state", {"no_proxy": "*"}
        with run_daemon_with_server(state, *arguments, environment=environment) as (_, url):
            page = open_page(url + "#feed")
            expect(page.locator(".sources")).to_contain_text("drop", timeout=180_000)
            expect(page.locator("#pill")).to_have_text("Live")
            failing_paths |= {"/north", "/west"}
            expect(page.locator("#pill")).to_have_text("2 sources failing")
            expect(page.locator("#alert > *")).to_contain_text(["/north", "/west"])
            input_directory.rename(tmp_path / "moved")
            expect(page.locator("#alert > *", has_text=str(input_directory))).to_have_count(1)
            expect(page.locator("#alert")).not_to_contain_text("/south")


def test_a_failing_kafka_source_is_named_until_it_recovers(broker, tmp_path, open_page):
    name = broker.create_topic()
    broker.produce(name, generate_articles(300))
    arguments = [broker.get_address(name), "--topics", 4, "--refresh-interval", "0.1s"]
    with run_daemon_with_server(tmp_path / "state", *arguments) as (daemon, url):
        daemon.wait_until_read(300)
        page = open_page(url)
        expect(page.locator("#pill")).to_have_text("Live")
        broker.stop()
        expect(page.locator("#pill")).to_have_text("Feed problem", timeout=120_000)
        expect(page.locator("#alert > *")).to_contain_text([name])
        expect(page.locator(".beat")).to_have_count(4)
        broker.start()
        broker.produce(name, generate_articles(50, 300))
        expect(page.locator("#summary")).to_contain_text("350 articles", timeout=120_000)
        expect(page.locator("#pill")).to_have_text("Live")
        expect(page.locator("#alert")).to_be_hidden()


def test_the_demo_shows_stories_breaking_and_says_when_it_has_ended(tmp_path, open_page):
    state = tmp_path / "state"
    with run_daemon_with_server(state, "--rate", 2000, subcommand="demo") as (daemon, url):
        daemon.wait_until_read(3824)
        page = open_page(url)
        expect(page.locator("#pill")).to_have_text("Feed ended")
        expect(page.locator("#breaking .headline").first).to_be_visible()
        page.fill("#query", "Angela Merkel")
        expect(page.locator(".found").first).to_be_visible()
        expect(page.locator("#search-view .story").first).to_contain_text("Merkel")
        assert daemon.log.count("the replay has ended") == 1
        assert daemon.stop() == 0


def test_requests_made_during_an_outage_are_retried(
    march_state, start_test_server, tmp_path, open_page
):
    shutil.copytree(march_state, tmp_path, dirs_exist_ok=True)
    web_server = start_test_server()
    paste_page, search_page = open_page(web_server.url + "#text"), open_page(web_server.url)
    expect(paste_page.locator("#paste")).to_be_visible()
    read_chart(search_page)
    web_server.stop()
    paste_page.fill("#paste", " ".join(march.THEME_WORDS[2][:30]))
    search_page.fill("#query", "ferry crews")
    expect(paste_page.locator("#paste-result")).to_contain_text("does not answer")
    expect(search_page).to_have_url(web_server.url + "#search?q=ferry+crews")
    expect(search_page.locator("#pill")).to_have_text("Offline")
    expect(search_page.locator(".beat")).to_have_count(4)

    start_test_server(port=web_server.port)
    expect(paste_page.locator("#paste-result a").first).to_have_text(
        find_topic_row(march_state, 2)["label"]
    )
    expect(search_page.locator("#search-view .story")).to_contain_text([STRIKE.title])
    expect(search_page.locator("#alert")).to_be_hidden()


def test_a_failed_chart_library_request_is_retried(march_url, open_page):
    aborted_requests = []

    def abort_twice(page):
        page.route("**/chart.js", lambda route: aborted_requests.append(route.abort()), times=2)

    assert len(read_chart(open_page(march_url, before_load=abort_twice))) == 4
    assert len(aborted_requests) == 2


def test_a_damaged_snapshot_is_reported_until_it_is_replaced(served_state, open_page):
    state_directory, url = served_state
    publish_snapshot(state_directory, [build_topic(0)])
    latest_path = state_directory / "latest.json"
    latest_path.write_bytes(latest_path.read_bytes()[:500])
    page = open_page(url)
    expect(page.locator("#pill")).to_have_text("Damaged")
    expect(page.locator("#alert")).to_contain_text("latest.json is damaged")
    expect(page.locator("#notice")).to_be_hidden()
    publish_snapshot(state_directory, [build_topic(0)], version=2)
    expect(page.locator(".beat")).to_have_count(1)
    expect(page.locator("#alert")).to_be_hidden()


def test_serve_requires_the_token_of_the_config_file(served_state, open_page, tmp_path):
    publish_snapshot(served_state[0], [build_topic(0)])
    (config := tmp_path / "run.toml").write_text('token = "secret"\ntopics = 30')
    command = [*COMMAND, "serve", served_state[0], "--port", "0", "--config", config]
    log_path = tmp_path / "serve.log"
    with log_path.open("w") as log, start_process(command, stderr=log) as process:
        try:
            url = wait_until(lambda: re.search(r"http://\S+/", log_path.read_text()), 60)[0]
            assert httpx.get(url, trust_env=False, timeout=60).status_code == 401
            expect(open_page(url, http_credentials=CREDENTIALS).locator(".beat")).to_have_count(1)
        finally:
            process.terminate()
            process.wait(60)


def test_a_changed_token_is_not_an_outage(start_test_server, open_page, tmp_path):
    publish_snapshot(tmp_path, [build_topic(0)])
    web_server = start_test_server(token="secret")
    page = open_page(web_server.url, http_credentials=CREDENTIALS)
    assert read_axis(page) == ("time", [16])
    web_server.stop()
    start_test_server(port=web_server.port, token="another")
    expect(page.locator("#pill")).to_have_text("Signed out")
    with page.expect_request(web_server.url):
        page.get_by_text("Sign in again").click()


def test_the_pages_work_behind_a_tls_proxy_under_a_prefix(
    march_state, start_test_server, tmp_path, open_page
):
    shutil.copytree(march_state, tmp_path, dirs_exist_ok=True)
    web_server, authority = start_test_server(token="secret"), trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    upstream = httpx.Client(base_url=web_server.url, trust_env=False, timeout=120)

    def forward_request(request):
        body = request.rfile.read(int(request.headers.get("content-length", 0)))
        headers = {**request.headers, "Host": "localhost", "Accept-Encoding": "identity"}
        try:
            path = request.path.removeprefix("/desk/")
            response = upstream.request(request.command, path, headers=headers, content=body)
        except httpx.TransportError:
            return 502, {}, b"Bad Gateway"
        return response.status_code, response.headers, response.content

    with upstream, run_http_server(forward_request, tls) as port:
        url, client_context = f"https://127.0.0.1:{port}/desk/", ssl.create_default_context()
        authority.configure_trust(client_context)
        with httpx.Client(
            base_url=url, verify=client_context, trust_env=False, timeout=60
        ) as client:
            assert client.get("api/stories").status_code == 401
            assert client.get("api/stories", headers={"Authorization": "Bearer secret"}).json()

        page = open_page(url, http_credentials=CREDENTIALS, ignore_https_errors=True)
        assert len(read_chart(page)) == 4
        page.get_by_role("link", name="API").click()
        page.get_by_text("/api/status").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"revision"')
        page.goto(url + "#text")
        page.fill("#paste", " ".join(march.THEME_WORDS[2][:30]))
        expect(page.locator("#paste-result a").first).to_have_text(
            find_topic_row(march_state, 2)["label"]
        )
        web_server.stop()
        expect(page.locator("#pill")).to_have_text("Offline")
