"""Run one Apache Kafka broker on 127.0.0.1, with the manual's topics, until it is interrupted."""

import argparse
import contextlib
import os
import signal
import socket
import sys
import time
from pathlib import Path

from kafka import KafkaAdminClient
from scripts.kafka.cluster import (
    CACHE_DIRECTORY,
    HOST,
    Cluster,
    ClusterError,
    build_settings,
    find_free_ports,
)

TOPICS = ("news", "news-topics", "news-events")


def _create_topics(servers: str) -> None:
    with contextlib.closing(KafkaAdminClient(bootstrap_servers=servers)) as admin:
        for topic in set(TOPICS) - set(admin.list_topics()):
            admin.create_topics({topic: {"num_partitions": 3, "replication_factor": 1}})
        admin.wait_for_topics(TOPICS, timeout_ms=60_000)


def _run_broker(port: int, directory: Path) -> None:
    try:
        with socket.create_server((HOST, port)):
            (controller_port,) = find_free_ports(1)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ClusterError(f"cannot listen on {HOST}:{port}: {cause}") from None
    with Cluster(directory, build_settings([port], controller_port)) as cluster:
        _create_topics(f"{HOST}:{port}")
        print(f"Kafka is on {HOST}:{port}, with {', '.join(TOPICS)}. Ctrl-C stops it.", flush=True)
        while cluster.nodes[1].is_running:
            time.sleep(0.5)
        raise ClusterError(f"Kafka has exited; see {cluster.nodes[1].log_path}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.kafka", description=__doc__)
    parser.add_argument("--port", type=int, default=9092, help="default: %(default)s")
    parser.add_argument(
        "--directory", type=Path, default=CACHE_DIRECTORY, help="for the broker's data and log"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.port < 2**16:
        parser.error(f"--port must be from 1 to 65535, not {arguments.port}")
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            _run_broker(arguments.port, arguments.directory)
    except ClusterError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
