"""`python -m scripts.kafka`, which `make kafka` runs."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from scripts.kafka import cluster
from tests.brokers import Broker, find_free_port
from tests.commands import generate_articles, read_latest_snapshot, run_command, wait_until

ROOT = Path(__file__).parents[2]


def build_command(port, directory):
    return [sys.executable, "-m", "scripts.kafka", "--port", str(port), "--directory", directory]


def run_launcher(port, directory, **options):
    return subprocess.run(
        build_command(port, directory), cwd=ROOT, capture_output=True, timeout=120, **options
    )


@contextlib.contextmanager
def start_launcher(port, directory):
    """Yield the broker's Java process. On exit, check that SIGTERM to the launcher stops it."""
    output_path = directory / "output"
    with output_path.open("w") as output:
        process = subprocess.Popen(build_command(port, directory), cwd=ROOT, stdout=output)
    try:
        wait_until(lambda: process.poll() is not None or output_path.read_text(), 300)
        assert f"127.0.0.1:{port}" in output_path.read_text()
        (java,) = psutil.Process(process.pid).children()
        yield java
    finally:
        process.terminate()
        status = process.wait(120)
    assert (status, java.is_running()) == (0, False)


@pytest.mark.usefixtures("_apache_enabled")
def test_apache_kafka_starts_on_loopback_with_the_manuals_topics_and_keeps_its_data(tmp_path):
    port, state_directory = find_free_port(), tmp_path / "state"
    broker = Broker(f"127.0.0.1:{port}")
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.toml")]
    manual = "".join(path.read_text("utf-8") for path in paths)
    with start_launcher(port, tmp_path) as java:
        listeners = [c.laddr for c in java.net_connections() if c.status == psutil.CONN_LISTEN]
        assert [address.ip for address in listeners] == ["127.0.0.1"] * 2
        assert broker.list_topics().keys() == set(re.findall(r"localhost:9092/([\w-]+)", manual))
        broker.produce("news", generate_articles(20))
    with start_launcher(port, tmp_path):
        source, output = (f"kafka://localhost:{port}/{name}" for name in ("news", "news-topics"))
        result = run_command(
            "run", source, "--publish", output, "--state", state_directory, "--stop-at-end"
        )
        assert result.status == 0, result.log
        assert json.loads(broker.read_messages("news-topics")[-1].value) == read_latest_snapshot(
            state_directory
        )
    assert read_latest_snapshot(state_directory)["documents"]["read"] == 20


def test_missing_java_is_reported_in_one_line(tmp_path):
    result = run_launcher(find_free_port(), tmp_path, env={"PATH": str(tmp_path)})
    expected = b"Apache Kafka needs Java: install it, so that `java` is on PATH\n"
    assert (result.returncode, result.stderr) == (1, expected)


def test_missing_maven_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cluster, "CACHE_DIRECTORY", tmp_path)
    with pytest.raises(cluster.ClusterError, match="needs Maven"):
        cluster.fetch_jars()


def test_a_port_in_use_is_reported_in_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        result = run_launcher(port, tmp_path, text=True)
    assert result.returncode == 1
    assert re.fullmatch(rf"cannot listen on 127.0.0.1:{port}: .* in use\n", result.stderr)
