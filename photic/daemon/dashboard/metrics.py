"""The station's status in Prometheus's text format."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector


class _StatusCollector(Collector):
    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield GaugeMetricFamily("photic_uptime_seconds", "Since the station started.", status["uptime_s"])
        yield GaugeMetricFamily("photic_disk_free_bytes", "On the data folder's disk.", status["free_bytes"])
        yield GaugeMetricFamily("photic_undelivered_alerts", "Notices in the outbox.", status["undelivered"])
        alerts = GaugeMetricFamily("photic_alert", "Each active alert's rank.", labels=["name", "level"])
        for alert in status["alerts"]:
            alerts.add_metric([alert["name"], alert["level"]], alert["rank"])
        yield alerts
        yield from _instrument_metrics(status["instruments"])


def _instrument_metrics(instruments: dict[str, Any]) -> Iterator[Metric]:
    by = ["instrument"]
    up = GaugeMetricFamily(
        "photic_instrument_up", "1 if every source is connected.", labels=[*by, "simulated"]
    )
    sources = GaugeMetricFamily("photic_source_up", "1 if connected.", labels=[*by, "source"])
    behind = GaugeMetricFamily("photic_unprocessed_records", "How far processing is behind.", labels=by)
    unsynced = GaugeMetricFamily("photic_unsynced_records", "Records not yet on the disk.", labels=by)
    restarts = CounterMetricFamily("photic_restarts", "Of the instrument's process.", labels=by)
    rows = CounterMetricFamily("photic_rows", "Published in this run.", labels=[*by, "stream"])
    losses = CounterMetricFamily("photic_losses", "In this run.", labels=[*by, "reason"])
    for name, own in instruments.items():
        up.add_metric([name, str(own["simulated"]).lower()], own["state"] == "running")
        restarts.add_metric([name], own["restarts"])
        if "records" in own:
            behind.add_metric([name], own["records"] - own["processed_records"])
            unsynced.add_metric([name], own["records"] - own["synced_records"])
        for source, state in own["sources"].items():
            sources.add_metric([name, source], state["state"] == "connected")
        for family, counts in ((rows, own.get("rows", {})), (losses, own["losses"])):
            for label, count in counts.items():
                family.add_metric([name, label], count)
    yield from (up, sources, behind, unsynced, restarts, rows, losses)


def render_metrics(status: dict[str, Any]) -> bytes:
    return generate_latest(_StatusCollector(status))
