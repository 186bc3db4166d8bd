"""A run's metrics in the Prometheus text format. They contain no document content."""

import contextlib
import datetime
import threading
import time
from collections.abc import Iterator

import orjson
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from nid_stream.daemon.monitor import Monitor
from nid_stream.state.reader import COUNTERS_FILENAME
from nid_stream.utils import atomic

_STEP_DESCRIPTIONS = {
    "refresh": "Refreshes, with the learning of the batch that triggered one.",
    "checkpoint": "Checkpoints written.",
    "publication": "Snapshots written to the state directory.",
}


class MetricsCollector(Collector):
    """Reads the `Monitor` on each scrape."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._path, self._lock = monitor.state_directory / COUNTERS_FILENAME, threading.Lock()
        self._max_counts: dict[str, int] = {}
        with contextlib.suppress(OSError, ValueError):
            self._max_counts = orjson.loads(self._path.read_bytes())
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        """Return the response body for /metrics."""
        return generate_latest(self._registry)

    def _update_max_counts(self) -> dict[str, int]:
        """Update and return the maximum count of each outcome, over this run and earlier ones.

        After a crash, the counts revert to the checkpoint's. Prometheus would treat that as a
        counter reset and count the state's whole history again, so each counter stays at its
        maximum until the count exceeds it.
        """
        with self._lock:
            current_counts = self._monitor.outcome_counts.items()
            increased_counts = {
                outcome: count
                for outcome, count in current_counts
                if outcome != "read" and count > self._max_counts.get(outcome, -1)
            }
            if increased_counts:
                self._max_counts = self._max_counts | increased_counts
                with contextlib.suppress(OSError):  # The loop reports a full disk.
                    atomic.write_bytes(self._path, orjson.dumps(self._max_counts))
            return self._max_counts

    def collect(self) -> Iterator[Metric]:
        monitor = self._monitor
        document_counter = CounterMetricFamily(
            "nid_stream_documents", "Records since the state began.", labels=["outcome"]
        )
        for outcome, count in self._update_max_counts().items():
            document_counter.add_metric([outcome], count)
        yield document_counter
        lag_gauge = GaugeMetricFamily(
            "nid_stream_source_lag", "Records waiting.", labels=["source"]
        )
        up_gauge = GaugeMetricFamily(
            "nid_stream_source_up", "0 if paused or failing.", labels=["source"]
        )
        for source in monitor.source_statuses:
            up_gauge.add_metric([source["name"]], source["state"] not in ("paused", "failing"))
            if source["lag"] is not None:
                lag_gauge.add_metric([source["name"]], source["lag"])
        yield from (lag_gauge, up_gauge)
        for step, description in _STEP_DESCRIPTIONS.items():
            yield SummaryMetricFamily(
                f"nid_stream_{step}_seconds", description, *monitor.timings[step]
            )
        gauges = [
            ("healthy", "1 while /healthz passes.", float(monitor.is_healthy())),
            (
                "documents_per_second",
                "Records read, over the last ten seconds.",
                monitor.records_per_second,
            ),
        ]
        if latest_snapshot := monitor.latest_snapshot:
            published_at = datetime.datetime.fromisoformat(latest_snapshot["published"])
            age_seconds = time.time() - published_at.timestamp()
            gauges += [
                ("snapshot_age_seconds", "Time since the last publication.", age_seconds),
                ("snapshot_version", "The latest version.", latest_snapshot["version"]),
                ("topics", "Topics in the latest snapshot.", len(latest_snapshot["topics"])),
            ]
        for name, description, value in gauges:
            yield GaugeMetricFamily(f"nid_stream_{name}", description, value)
