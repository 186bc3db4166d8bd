"""No Docker engine is used: the files are read, and their commands run outside a container."""

import configparser
import contextlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from scripts.kafka.cluster import fetch_jars
from tests.brokers import ApacheBroker, find_free_port
from tests.commands import (
    COMMAND,
    DaemonProcess,
    fetch_page,
    generate_articles,
    read_latest_snapshot,
    run_command,
    wait_until,
    write_lines,
)

ROOT = Path(__file__).parents[2]


def read_dockerfile_instructions(name):
    lines = (ROOT / "docker/Dockerfile").read_text().splitlines()
    return [line.split(None, 1)[1] for line in lines if line.startswith(name + " ")]


def test_the_image_is_built_from_files_that_exist_and_drops_root():
    ignore_patterns = (ROOT / "docker/Dockerfile.dockerignore").read_text().split()
    copied_paths = [
        source for line in read_dockerfile_instructions("COPY") for source in line.split()[:-1]
    ]
    assert {"pyproject.toml", "nid_stream", "examples"} <= set(copied_paths)
    assert all(
        (ROOT / source).exists() and f"!{source}" in ignore_patterns for source in copied_paths
    )
    assert int(read_dockerfile_instructions("USER")[-1]) > 0
    assert run_command(*json.loads(read_dockerfile_instructions("CMD")[0])).status == 0


@pytest.fixture
def compose_apache_broker(_apache_enabled, tmp_path):
    """Apache Kafka with only the Compose file's settings, its addresses moved to loopback."""
    broker = ApacheBroker(tmp_path / "kafka")
    service = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]["kafka"]
    assert (fetch_jars() / f"kafka-server-{service['image'].partition(':')[2]}.jar").exists()
    addresses = {"9092": broker.servers, "9093": f"127.0.0.1:{broker.controller_port}"}
    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
            r"(?:kafka)?:(909[23])", lambda match: addresses[match[1]], str(value)
        )
        for name, value in service["environment"].items()
    }
    assert service["volumes"] == [f"kafka:{settings['log.dirs']}"]
    assert re.findall(r"//(.*?):", settings["listeners"]) == ["127.0.0.1"] * 2
    broker.settings = [settings]
    with broker:
        yield broker


@pytest.mark.parametrize("fixture_name", ["broker", "compose_apache_broker"])
def test_the_compose_services_and_the_consumer_work_together(request, fixture_name, tmp_path):
    broker, port = request.getfixturevalue(fixture_name), find_free_port()
    text = (ROOT / "docker/compose.yaml").read_text()
    for container_value, host_value in {
        "kafka:9092": broker.servers,
        "0.0.0.0:8000": f"127.0.0.1:{port}",
        "//127.0.0.1:8000": f"//127.0.0.1:{port}",
        "/opt/nid-stream": str(ROOT),
    }.items():
        text = text.replace(container_value, host_value)
    services = yaml.safe_load(text)["services"]
    assert all(set(service.get("depends_on", ())) <= set(services) for service in services.values())
    assert services["daemon"]["ports"] == ["127.0.0.1:8000:8000"]

    def run_python(*arguments):
        return subprocess.check_output(
            [sys.executable, *map(str, arguments)], timeout=120, text=True
        )

    def run_service(name, *extra_arguments):
        return run_python(
            *services[name]["entrypoint"][1:], *services[name]["command"][:2], *extra_arguments
        )

    run_service("topics", *services["topics"]["command"][2:])
    run_service(
        "producer", write_lines(tmp_path / "news.jsonl", generate_articles(500)), "--rate", 10**6
    )
    verb, *arguments = services["daemon"]["command"]
    arguments += ["--refresh-interval=0.5s", "--checkpoint-interval=0.5s"]
    environment = {"NID_STREAM_TOKEN": "a-token-for-this-test"}
    with DaemonProcess(
        tmp_path / "state", *arguments, subcommand=verb, environment=environment
    ) as daemon:
        daemon.wait_until_read(500)
        run_python(*services["daemon"]["healthcheck"]["test"][2:])
        assert fetch_page(port, "/metrics")[0] == 401
        consumer = ROOT / "examples/snapshot_consumer.py"
        assert "born" in run_python(consumer, broker.servers, "news-topics", "--count", 1)
        group = (
            "nid-stream-" + json.loads((daemon.state_directory / "identity.json").read_text())["id"]
        )
        daemon.wait_until(lambda: broker.sum_committed_offsets(group, "news") == 500)


def test_the_systemd_unit_runs_with_the_example_config(broker, tmp_path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / "examples/nid-stream.service")
    _, *arguments, config = shlex.split(unit["Service"]["ExecStart"])
    text = (ROOT / "examples" / Path(config).name).read_text()
    state_directory = f"/var/lib/{unit['Service']['StateDirectory']}"
    assert f'state = "{state_directory}"' in text
    text = text.replace(state_directory, str(tmp_path / "state")).replace(
        "localhost:9092", broker.servers
    )
    (tmp_path / "config.toml").write_text(text.replace("serve = 8000", "serve = 0"))
    broker.produce(broker.create_topic("news"), generate_articles(20))
    broker.create_topic("news-topics")
    result = run_command(*arguments, tmp_path / "config.toml", "--stop-at-end")
    assert result.status == 0, result.log
    assert json.loads(broker.read_messages("news-topics")[-1].value) == read_latest_snapshot(
        tmp_path / "state"
    )


def test_the_commands_of_the_readme_work_in_order(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines("news.jsonl", generate_articles(500))
    write_lines(
        "today.csv", ["id,text", *(f"{a['id']},{a['text']}" for a in generate_articles(2, 500))]
    )
    broker.produce(broker.create_topic("news"), generate_articles(20, 600))
    lines = re.findall(r"^nid-stream (.*)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert lines
    for line in lines:
        port = find_free_port()
        line = line.replace("localhost:9092", broker.servers).replace(" 8000", f" {port}")
        arguments = shlex.split(line, comments=True)
        if str(port) not in arguments:
            result = run_command(*arguments)
            assert (result.status, bool(result.output)) == (0, True), result.log
            continue
        with subprocess.Popen([*COMMAND, *arguments]) as process:
            try:
                wait_until(
                    lambda p=port: process.poll() or fetch_page(p, "/api/snapshot")[0] == 200
                )
            finally:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(60)
                process.kill()
        assert process.returncode == 0, line
