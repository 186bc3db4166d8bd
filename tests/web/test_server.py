import itertools
import os
import re
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from nid_stream.cli import main
from nid_stream.config.addresses import parse_listen_address
from nid_stream.errors import NidStreamError
from tests.commands import has_ended, start_process, wait_until
from tests.web.state_builders import write_status


def fetch_url(url, **options):
    return httpx.get(url, trust_env=False, timeout=60, **options)


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("[::1]:8000", 200),
        ("127.0.0.1", 200),
        ("news.example", 400),
        ("localhost.news.example", 400),
        ("127.0.0.1.news.example:8000", 400),
    ],
)
def test_loopback_rejects_foreign_host_headers(served_state, host, status):
    assert fetch_url(served_state[1] + "api/status", headers={"Host": host}).status_code == status


@pytest.mark.parametrize("token", [None, ""])
def test_a_non_loopback_address_requires_a_token(start_test_server, token):
    with pytest.raises(NidStreamError, match="NID_STREAM_TOKEN"):
        start_test_server("0.0.0.0", token=token)


def test_the_token_is_required_on_every_path_except_healthz(start_test_server):
    url = start_test_server("0.0.0.0", token="s3:cret", metrics=lambda: b"up 1\n").url
    valid_headers = {"Authorization": "Bearer s3:cret", "Host": "news.example"}
    document = fetch_url(url + "openapi.json", headers=valid_headers).json()
    paths = [path[1:] for path in document["paths"]]
    assert {"api/infer", "metrics", "healthz"} < set(paths)
    with httpx.Client(base_url=url, trust_env=False) as client:
        for path in [*paths, "", "docs", "openapi.json", "api/dashboard", "static/dashboard.js"]:
            assert client.get(path).status_code == (200 if path == "healthz" else 401), path
        for invalid_header in (
            b"Bearer s3",
            b"Bearer ",
            b"s3:cret",
            b"Basic !",
            b"Basic \xe9",
            b"Bearer \xe9",
        ):
            headers = {"Authorization": invalid_header.strip()}
            assert client.get("metrics", headers=headers).status_code == 401
        assert client.get("metrics", auth=("s3:cret", "")).status_code == 401
        assert client.get("metrics", auth=("anyone", "s3:cret")).text == "up 1\n"


def test_every_response_forbids_inline_and_external_content(served_state):
    for path in ("", "docs", "api/status", "missing"):
        headers = fetch_url(served_state[1] + path).headers
        assert "default-src 'none'; script-src 'self';" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["x-content-type-options"] == "nosniff"


def test_only_the_listed_files_are_served(served_state):
    chart_url = served_state[1] + "static/chart.js"
    etag = fetch_url(chart_url).headers["etag"]
    assert fetch_url(chart_url, headers={"If-None-Match": etag}).status_code == 304
    for name in ("dashboard.html", "..%2Fapp.py"):
        assert fetch_url(served_state[1] + "static/" + name).status_code == 404


def test_health_and_metrics_come_from_the_callbacks(start_test_server):
    health_results = [True]
    url = start_test_server(
        healthy=lambda: health_results[-1], metrics=lambda: "lag{é} 3\n".encode()
    ).url
    assert fetch_url(url + "healthz").status_code == 200
    health_results.append(False)
    wait_until(lambda: fetch_url(url + "healthz").status_code == 503)
    health_results.append(True)
    wait_until(lambda: fetch_url(url + "healthz").status_code == 200)
    health_results.clear()  # Now the callback raises IndexError.
    wait_until(lambda: fetch_url(url + "healthz").status_code == 503)
    metrics = fetch_url(url + "metrics")
    assert metrics.text == "lag{é} 3\n"
    assert "version=0.0.4" in metrics.headers["content-type"]


def test_a_health_callback_timeout_is_unhealthy(start_test_server):
    release_event = threading.Event()
    url = start_test_server(healthy=lambda: release_event.wait(60)).url
    assert fetch_url(url + "healthz").status_code == 503
    release_event.set()
    wait_until(lambda: fetch_url(url + "healthz").status_code == 200)


def test_the_health_callback_runs_at_most_ten_times_a_second(start_test_server):
    call_times = []
    url = start_test_server(healthy=lambda: call_times.append(time.monotonic()) or True).url
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        # A slow client would satisfy the limit by itself, so continue until requests share calls.
        request_count, deadline = 0, time.monotonic() + 60
        while len(call_times) < 3 or request_count <= len(call_times):
            assert time.monotonic() < deadline, f"{request_count} requests, {len(call_times)} calls"
            with ThreadPoolExecutor(4) as pool:
                responses = list(pool.map(client.get, ["healthz"] * 12, timeout=60))
            assert {response.status_code for response in responses} == {200}
            request_count += len(responses)
    assert all(later - earlier >= 0.1 for earlier, later in itertools.pairwise(call_times))


def test_without_a_callback_health_comes_from_the_status_file(served_state):
    state_directory, url = served_state
    assert fetch_url(url + "healthz").status_code == 200
    write_status(state_directory, ["the wire is paused"])
    response = fetch_url(url + "healthz")
    assert (response.status_code, response.text) == (503, "failing\n")
    assert fetch_url(url + "metrics").status_code == 404


def test_a_port_in_use_is_named_and_stop_releases_it(start_test_server):
    first_server = start_test_server()
    with pytest.raises(
        NidStreamError, match=f"127.0.0.1:{first_server.port}: Address already in use$"
    ):
        start_test_server(port=first_server.port)
    first_server.stop()
    assert start_test_server(port=first_server.port).port == first_server.port


def test_a_killed_server_restarts_on_the_same_port(start_test_server):
    web_server = start_test_server()
    killed_pid, url = web_server.pid, web_server.url
    os.kill(killed_pid, signal.SIGKILL)
    wait_until(lambda: web_server.pid != killed_pid and is_port_open(web_server.port))
    assert fetch_url(url + "healthz").status_code == 200


@pytest.mark.parametrize(
    ("setting", "signal_number", "status"),
    [("NID_STREAM_TOKEN", signal.SIGTERM, 0), ("NID_STREAM_CONFIG", signal.SIGKILL, -9)],
)
def test_serve_reads_its_token_and_leaves_no_orphan_process(
    tmp_path, setting, signal_number, status
):
    command = [sys.executable, "-m", "nid_stream", "serve", str(tmp_path), "--port", "0"]
    (config := tmp_path / "run.toml").write_text('token = "secret"\ntopics = 30')
    environment = {**os.environ, setting: str(config) if "CONFIG" in setting else "secret"}
    log_path, pattern = tmp_path / "serve.log", re.compile(r"(http://127.0.0.1:(\d+)/)")
    with log_path.open("w") as log, start_process(command, stderr=log, env=environment) as process:
        try:
            url, port = wait_until(lambda: pattern.search(log_path.read_text()), 60).groups()
            children = psutil.Process(process.pid).children(recursive=True)
            assert fetch_url(url).status_code == 401
            assert fetch_url(url, auth=("editor", "secret")).status_code == 200
        finally:
            process.send_signal(signal_number)
        assert process.wait(60) == status
    wait_until(lambda: all(map(has_ended, children)), 60)
    assert not is_port_open(int(port))
    assert len(log_path.read_text().splitlines()) == 1


def test_serve_rejects_a_missing_directory(tmp_path, capsys):
    assert main(["serve", str(tmp_path / "stat")]) == 1
    assert "not a directory" in capsys.readouterr().err


@pytest.mark.parametrize("address", ["", "localhost", "70000", "::1:80", "http://a:80", "a:b"])
def test_an_invalid_listen_address_is_rejected(address):
    with pytest.raises(ValueError, match="must be"):
        parse_listen_address(address)
