"""The metrics and status that Prometheus and the dashboard read."""

from prometheus_client.parser import text_string_to_metric_families

from nid_stream.daemon.metrics import MetricsCollector
from nid_stream.daemon.monitor import Monitor
from nid_stream.state.reader import StateReader
from tests.brokers import find_free_port
from tests.commands import DaemonProcess, fetch_page, wait_until
from tests.kafka.fake_servers import JsonService, serve_in_thread


def parse_series(page, name):
    samples = (
        sample for family in text_string_to_metric_families(page) for sample in family.samples
    )
    return {
        next(iter(sample.labels.values())): sample.value
        for sample in samples
        if sample.name == name
    }


def test_counters_do_not_decrease_when_a_run_reverts_to_its_checkpoint(tmp_path):
    scraped_counts = []
    for run_counts in ([900], [None, 400, 950, 500]):
        monitor = Monitor(tmp_path, stuck_time=60)
        metrics = MetricsCollector(monitor)
        for count in run_counts:
            monitor.outcome_counts = {"read": count, "learned": count} if count else {}
            scraped_counts.append(
                parse_series(metrics.render().decode(), "nid_stream_documents_total")
            )
    assert scraped_counts == [{"learned": count} for count in (900, 900, 900, 950, 950)]


def test_a_failing_feed_is_reported_by_name(state_directory, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    port = find_free_port()

    def get_failing_sources():
        rows = (StateReader(state_directory).read_status() or {}).get("sources", [])
        return {row["name"]: row["problem"] for row in rows if row["state"] == "failing"}

    with serve_in_thread(JsonService()) as server:
        valid_url, missing_url = f"{server.url}/good", f"{server.url}/bad"
        server.pages["/good"] = (200, [{"text": "The ferry sails again"}])
        with DaemonProcess(
            state_directory, valid_url, missing_url, "--serve", port, "--poll-interval", "0.1"
        ):
            assert wait_until(get_failing_sources) == {missing_url: "HTTP 404 Not Found"}
            up_by_source = parse_series(fetch_page(port, "/metrics")[1], "nid_stream_source_up")
            assert up_by_source == {"2 feeds": 1, valid_url: 1, missing_url: 0}
            assert fetch_page(port, "/healthz")[0] == 200
            server.pages["/bad"] = server.pages["/good"]
            wait_until(lambda: not get_failing_sources())
