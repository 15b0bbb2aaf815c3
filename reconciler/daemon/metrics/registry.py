"""The metrics' values, and their text.

Hundreds of stacks have tens of thousands of series, nearly all unchanged since the last scrape.
Formatting each one every time takes half a second, so the text of a stack's series is kept until
one of them changes. Histograms and process metrics are few, and are left to prometheus_client.
"""

from __future__ import annotations

import platform
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import product
from typing import TypeAlias

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest

from reconciler import __version__
from reconciler.configuration.model import When
from reconciler.daemon.metrics import table
from reconciler.daemon.metrics.table import Kind, Metric
from reconciler.daemon.stack_status import StackStatus, Usage
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.engine.events import Outcome
from reconciler.provisioners.catalog import PROVISIONER_NAMES

Labels: TypeAlias = tuple[str, ...]
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_NO_OWNER = ""


class _Series:
    """Those of one metric that share their first label, which `values` leaves out."""

    __slots__ = ("text", "values")

    def __init__(self, values: Mapping[Labels, float]) -> None:
        self.values = values
        self.text: str | None = None


class Metrics:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._library = CollectorRegistry()
        ProcessCollector(registry=self._library)
        self._histograms = {m: self._histogram(m) for m in table.METRICS if m.buckets}
        self._series: dict[Metric, dict[str, _Series]] = {
            metric: {} for metric in table.METRICS if metric.kind is not Kind.HISTOGRAM
        }
        self._probes: dict[Metric, Callable[[], float]] = {}
        self._usage: dict[str, Usage] = {}
        self._set(table.BUILD_INFO, __version__, {(platform.python_version(),): 1})
        for phase in table.PHASES:
            self._histograms[table.RUN_DURATION].labels(phase)
        for provisioner in PROVISIONER_NAMES:
            self._histograms[table.PROVISIONER_DURATION].labels(provisioner)

    def count(self, metric: Metric, owner: str, *labels: str, by: float = 1) -> None:
        with self._lock:
            values = self._values(metric, owner)
            self._set(metric, owner, {**values, labels: values.get(labels, 0) + by})

    def observe(self, metric: Metric, seconds: float, *labels: str) -> None:
        histogram = self._histograms[metric]
        (histogram.labels(*labels) if labels else histogram).observe(seconds)

    def probe(self, metric: Metric, read: Callable[[], float]) -> None:
        """For a metric without labels, which is read at each scrape."""
        self._probes[metric] = read

    def show(self, status: StackStatus) -> None:
        """Sets all of a stack's gauges, and starts its counters."""
        with self._lock:
            for metric, values in _gauges(status).items():
                self._set(metric, status.name, values)
            if status.phase is not Phase.ORPHANED and self._usage.get(status.name) != status.usage:
                self._usage[status.name] = status.usage
                for metric, series in _counters(status.usage).items():
                    known = self._values(metric, status.name)
                    self._set(metric, status.name, {**dict.fromkeys(series, 0), **known})

    def drop(self, label: str, owner: str) -> None:
        """Removes the series of a stack or a source."""
        with self._lock:
            for metric, owners in self._series.items():
                if metric.labels[:1] == (label,):
                    owners.pop(owner, None)
            if label == "stack":
                self._usage.pop(owner, None)

    def exposition(self) -> bytes:
        probed = {metric: read() for metric, read in self._probes.items()}
        with self._lock:
            for metric, value in probed.items():
                self._set(metric, _NO_OWNER, {(): value})
            current = {metric: owners.copy() for metric, owners in self._series.items()}
        parts = []
        for metric, owners in current.items():
            parts.append(
                f"# HELP {metric.name} {metric.help}\n# TYPE {metric.name} {metric.kind}\n"
            )
            for owner, series in owners.items():
                if series.text is None:
                    series.text = _text(metric, owner, series.values)
                parts.append(series.text)
        return "".join(parts).encode(errors="replace") + generate_latest(self._library)

    def _values(self, metric: Metric, owner: str) -> Mapping[Labels, float]:
        series = self._series[metric].get(owner)
        return series.values if series else {}

    def _set(self, metric: Metric, owner: str, values: Mapping[Labels, float]) -> None:
        if values != self._values(metric, owner):
            self._series[metric][owner] = _Series(values)

    def _histogram(self, metric: Metric) -> Histogram:
        return Histogram(
            metric.name, metric.help, metric.labels, registry=self._library, buckets=metric.buckets
        )


def _gauges(status: StackStatus) -> dict[Metric, dict[Labels, float]]:
    if status.phase is Phase.ORPHANED:
        return {table.STACK_STATUS: {(status.phase,): 1}}
    shown_drift = status.drift.objects[: table.MAX_DRIFT_SERIES]
    return {
        table.STACK_STATUS: {(status.phase,): 1},
        table.REVISION_INFO: {(status.revision.id,): 1} if status.revision else {},
        table.DRIFTED_RESOURCES: {(): len(status.drift.objects)},
        table.RESOURCE_DRIFT: {(drift.address, drift.kind): 1 for drift in shown_drift},
        table.PENDING_CHANGES: {(a,): status.plan.changes.get(a, 0) for a in table.ACTIONS},
        table.MANAGED_RESOURCES: {(): status.state.managed},
        table.TAINTED_RESOURCES: {(): status.state.tainted},
        table.LAST_SUCCESS: {(): _timestamp(status.last_success)},
        table.LAST_DRIFT_CHECK: {(): _timestamp(status.drift.last_check)},
        table.DRIFT_CHECK_INTERVAL: {(): status.drift.interval},
        table.LAST_RUN_DURATION: {(): status.last_duration},
    }


_EVERY_RUN = list(product([t for t in Trigger if t is not Trigger.COMMAND], RunOutcome))
_EVERY_PROVISIONER = list(product(sorted(PROVISIONER_NAMES), When))
_EVERY_ACTION = list(product(table.ACTIONS))


def _counters(usage: Usage) -> dict[Metric, Iterable[Labels]]:
    types = list(product(usage.resource_types))
    return {
        table.RUNS: _EVERY_RUN,
        table.APPLIED_CHANGES: _EVERY_ACTION,
        table.PROVISIONER_FAILURES: _EVERY_PROVISIONER,
        table.PROVISIONER_RUNS: [(*used, end) for used in usage.provisioners for end in Outcome],
        table.DRIFT_DETECTED: types,
        table.DRIFT_HEALED: types,
    }


def _timestamp(moment: datetime | None) -> float:
    return round(moment.timestamp(), 3) if moment else 0


def _text(metric: Metric, owner: str, values: Mapping[Labels, float]) -> str:
    if not metric.labels:
        return f"{metric.name} {values[()]}\n"
    start = f'{metric.name}{{{metric.labels[0]}="{owner.translate(_ESCAPES)}"'
    names = metric.labels[1:]
    return "".join([f"{start}{_pairs(names, rest)}}} {value}\n" for rest, value in values.items()])


@lru_cache(maxsize=4096)
def _pairs(names: Labels, values: Labels) -> str:
    pairs = zip(names, values, strict=True)
    return "".join([f',{name}="{value.translate(_ESCAPES)}"' for name, value in pairs])
