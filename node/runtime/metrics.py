"""Prometheus metrics. They are read from the ledger at each scrape, so any one process gives the whole node's."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from boneage.node.ledger import OUTAGES, backlog, drift, models
from boneage.node.ledger.drift import Findings, Flag
from boneage.node.ledger.models import InService
from boneage.node.runtime.broker.notifier import BROKER_DOWN
from boneage.node.runtime.heartbeat import Role
from boneage.node.runtime.monitoring import Status, examine
from boneage.node.runtime.node import Node

_RECENT_IMAGES = 200


def exposition(node: Node) -> tuple[bytes, str]:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_LedgerCollector(node))
    ProcessCollector(registry=registry)
    return generate_latest(registry), CONTENT_TYPE_LATEST


class _LedgerCollector(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        health, state = examine(self._node)
        try:
            metrics = list(_from_ledger(self._node, state)) if state else []
        except OUTAGES:
            metrics = []
        yield GaugeMetricFamily("boneage_ledger_up", "Whether the ledger answered.", bool(metrics))
        yield GaugeMetricFamily("boneage_healthy", "Whether /health is ok.", health.ok)
        yield from metrics


def _from_ledger(node: Node, state: Status) -> Iterator[Metric]:
    queues = {"live": state.live, "backfill": state.backfill}
    yield gauge("waiting_jobs", "Images not yet finished.", "queue", {k: v.count for k, v in queues.items()})
    ages = {name: queue.oldest_seconds for name, queue in queues.items()}
    yield gauge("oldest_waiting_job_seconds", "Age of the oldest unfinished image.", "queue", ages)
    counts = {name: owed.count for name, owed in state.undelivered.items()}
    yield gauge("undelivered_objects", "Report objects not yet confirmed.", "destination", counts)
    ages = {name: owed.oldest_seconds for name, owed in state.undelivered.items()}
    yield gauge("oldest_undelivered_seconds", "Age of the oldest unconfirmed object.", "destination", ages)
    running = {role.value: sum(process.role == role for process in state.processes) for role in Role}
    yield gauge("processes", "Processes with a recent heartbeat.", "role", running)
    yield GaugeMetricFamily("boneage_notices", "Notices that await an administrator.", state.notices)
    yield GaugeMetricFamily("boneage_spool_free_bytes", "Free space on the spool's disk.", state.free_bytes)
    yield gauge("certificate_expiry_timestamp_seconds", "When a certificate expires.", "setting", state.certificates)
    about = "A step of the clock within the last day, negative if back."
    yield GaugeMetricFamily("boneage_clock_step_seconds", about, state.clock_step_seconds)
    broker_up = not any(BROKER_DOWN in process.warnings for process in state.processes)
    yield GaugeMetricFamily("boneage_broker_up", "Whether every sender hears the broker.", broker_up)

    images = CounterMetricFamily("boneage_images", "Images by their first outcome.", labels=["outcome", "reason"])
    for labels, count in ({("assessed", ""): 0} | state.outcomes).items():
        images.add_metric([str(label) for label in labels], count)
    yield images

    about = f"Latency of each stage over the latest {_RECENT_IMAGES} images."
    latency = Metric("boneage_stage_seconds", about, "summary")
    with node.ledger.reading() as session:
        for stage, seconds in backlog.recent_latencies(session, _RECENT_IMAGES).items():
            for share in (0.5, 0.95):
                value = seconds[int(share * len(seconds))]
                latency.add_sample(latency.name, {"stage": stage, "quantile": str(share)}, value)
    yield latency
    with node.ledger.reading() as session:
        serving, scanners = models.in_service(session), drift.findings(session)
    yield from _of_models_and_scanners(serving, scanners)


def _of_models_and_scanners(serving: InService, scanners: Sequence[Findings]) -> Iterator[Metric]:
    in_service = GaugeMetricFamily("boneage_model", "The live model, and any that shadows.", labels=["role", "model"])
    for role, model_id in serving._asdict().items():
        if model_id:
            in_service.add_metric([role, model_id], 1)
    yield in_service
    flags = GaugeMetricFamily("boneage_scanner_flag", "Whether a scanner has this flag.", labels=["scanner", "flag"])
    for each, flag in itertools.product(scanners, Flag):
        flags.add_metric([each.scanner, flag], flag in each.flags)
    yield flags
    for name in ("distance", "drift", "refusal_rate", "bias_months", "mae_months"):
        values = {each.scanner: value for each in scanners if (value := getattr(each, name)) is not None}
        yield gauge(f"scanner_{name}", str(Findings.model_fields[name].description), "scanner", values)


def gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"boneage_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
