"""Fetch Apache Kafka with Maven, and run a KRaft cluster whose listeners are on 127.0.0.1."""

import base64
import contextlib
import hashlib
import json
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
CACHE_DIRECTORY = Path(__file__).parents[2] / ".kafka"

_POM_PATH = Path(__file__).with_name("pom.xml")
_FETCH_TIMEOUT_SECONDS, _START_TIMEOUT_SECONDS, _STOP_TIMEOUT_SECONDS = 600, 180, 60
_STARTED_MESSAGE = "Kafka Server started"
_JAVA_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    # This logger writes _STARTED_MESSAGE.
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


class ClusterError(Exception):
    """Kafka could not be fetched or started."""


def find_free_ports(count: int) -> list[int]:
    """Return `count` distinct TCP ports that are unused on `HOST`."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in sockets]


def _find_program(name: str, product: str) -> str:
    if path := shutil.which(name):
        return path
    raise ClusterError(f"Apache Kafka needs {product}: install it, so that `{name}` is on PATH")


def _run_program(arguments: list[str], action: str, timeout: float) -> None:
    try:
        result = subprocess.run(
            arguments, capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise ClusterError(f"cannot {action}: timed out after {timeout} s") from None
    if result.returncode:
        raise ClusterError(f"cannot {action}:\n{result.stdout}{result.stderr}".strip())


def fetch_jars() -> Path:
    """Return the directory of the jars that pom.xml names. Maven runs only if it is absent."""
    directory = CACHE_DIRECTORY / f"jars-{hashlib.sha256(_POM_PATH.read_bytes()).hexdigest()[:12]}"
    if directory.exists():
        return directory
    maven = _find_program("mvn", "Maven")
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as temporary_directory:
        output_directory = Path(temporary_directory, "jars")
        arguments = [maven, "--batch-mode", "--quiet", "--strict-checksums"]
        arguments += ["--file", str(_POM_PATH)]
        arguments += ["dependency:copy-dependencies", f"-DoutputDirectory={output_directory}"]
        _run_program(arguments, "fetch Apache Kafka", _FETCH_TIMEOUT_SECONDS)
        try:
            output_directory.rename(directory)
        except OSError:
            if not directory.exists():  # Otherwise a concurrent fetch finished first.
                raise
    return directory


def _build_java_command(main_class: str, *arguments: object) -> list[str]:
    java = _find_program("java", "Java")
    class_path = str(fetch_jars() / "*")
    return [java, *_JAVA_OPTIONS, "-cp", class_path, main_class, *map(str, arguments)]


def build_settings(broker_ports: list[int], controller_port: int) -> list[dict[str, object]]:
    """Return the settings of one node per broker port. Node 1 is also the only controller."""
    nodes: list[dict[str, object]] = [
        {
            "node.id": node_id,
            "process.roles": "broker",
            "listeners": f"PLAINTEXT://{HOST}:{port}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{HOST}:{controller_port}",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": len(broker_ports),
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": len(broker_ports),
            "transaction.state.log.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 2**23,  # The default takes 128 MiB of the heap.
        }
        for node_id, port in enumerate(broker_ports, 1)
    ]
    nodes[0]["process.roles"] = "broker,controller"
    nodes[0]["listeners"] = f"{nodes[0]['listeners']},CONTROLLER://{HOST}:{controller_port}"
    return nodes


class Node:
    """One Kafka process. Its settings, log and data are in `directory`."""

    def __init__(self, directory: Path, settings: Mapping[str, object], cluster_id: str) -> None:
        self._directory, self._cluster_id = directory, cluster_id
        self._settings = {**settings, "log.dirs": directory / "data"}
        self._process: subprocess.Popen[bytes] | None = None
        self.log_path = directory / "server.log"

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def spawn_process(self) -> None:
        """Format the storage if it is new, and start the process without waiting for it."""
        path = self._directory / "server.properties"
        command = _build_java_command("kafka.Kafka", path)
        self._directory.mkdir(parents=True, exist_ok=True)
        # JSON's string escapes are valid in a Java properties file, which is read as Latin-1.
        lines = [f"{key}={json.dumps(str(value))[1:-1]}\n" for key, value in self._settings.items()]
        path.write_text("".join(lines))
        if not (self._directory / "data" / "meta.properties").exists():
            arguments = ["format", "--config", path, f"--cluster-id={self._cluster_id}"]
            formatter = _build_java_command("kafka.tools.StorageTool", *arguments)
            _run_program(formatter, f"format {self._directory}", _START_TIMEOUT_SECONDS)
        with self.log_path.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_started(self) -> None:
        """Read the log, since an open port could belong to another process."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while _STARTED_MESSAGE not in (log := self.log_path.read_text(errors="replace")):
            if not self.is_running or time.monotonic() > deadline:
                raise ClusterError(f"Kafka did not start; {self.log_path} ends:\n{log[-3000:]}")
            time.sleep(0.1)

    def stop_process(self, *, force: bool = False) -> None:
        """Send SIGTERM, and SIGKILL after `_STOP_TIMEOUT_SECONDS`; with `force`, only SIGKILL."""
        if self._process is None:
            return
        try:
            if not force:
                self._process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_STOP_TIMEOUT_SECONDS)
        finally:
            self._process.kill()
            self._process.wait(_STOP_TIMEOUT_SECONDS)


class Cluster:
    """One node per mapping in `settings`. Data in `directory` persists across restarts."""

    def __init__(self, directory: Path, settings: list[dict[str, object]]) -> None:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.nodes = {
            node_id: Node(directory.absolute() / f"node-{node_id}", node_settings, cluster_id)
            for node_id, node_settings in enumerate(settings, 1)
        }

    def start_nodes(self, *node_ids: int) -> None:
        """Start those of `node_ids` that are not running; by default, of all nodes."""
        nodes = [self.nodes[node_id] for node_id in node_ids or self.nodes]
        stopped_nodes = [node for node in nodes if not node.is_running]
        try:
            for node in stopped_nodes:
                node.spawn_process()
            for node in stopped_nodes:
                node.wait_until_started()
        except BaseException:
            self.stop_nodes(force=True)
            raise

    def stop_nodes(self, *, force: bool = False) -> None:
        """Stop node 1 last: a broker's controlled shutdown needs the controller."""
        with contextlib.ExitStack() as stack:
            for node in self.nodes.values():
                stack.callback(node.stop_process, force=force)

    def __enter__(self) -> Self:
        self.start_nodes()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_nodes()
