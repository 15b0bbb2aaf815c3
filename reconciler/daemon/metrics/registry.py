"""Holds the values of the metrics, and hands them to prometheus_client for each scrape.

Hundreds of stacks have tens of thousands of series, and most are unchanged since the last scrape.
Formatting them all would take the interpreter from the daemon's other threads for a long time.
So each metric of each stack is a collector of its own, whose output is kept until a value changes.
"""

from __future__ import annotations

import platform
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from itertools import product
from typing import TypeAlias

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from reconciler import __version__
from reconciler.configuration.model import When
from reconciler.daemon.clock import Clock
from reconciler.daemon.metrics import table
from reconciler.daemon.metrics.table import Metric
from reconciler.daemon.stack_status import StackStatus, Usage
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.engine.events import Outcome
from reconciler.provisioners.catalog import PROVISIONER_NAMES

Labels: TypeAlias = tuple[str, ...]
_NO_OWNER = ""


class _Series(Collector):
    """The series of one metric that share their first label, the owner, which `values` omits."""

    def __init__(self, metric: Metric, owner: str, values: Mapping[Labels, float]) -> None:
        self._metric = metric
        self._owner = owner
        self.values = values

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        metric = self._metric
        kind = CounterMetricFamily if metric.kind is table.COUNTER else GaugeMetricFamily
        family = kind(metric.name, metric.help, labels=metric.labels)
        for rest, value in self.values.items():
            # A stack that is named after a folder may have a name that is not valid UTF-8.
            labels = [text.encode(errors="replace").decode() for text in (self._owner, *rest)]
            family.add_metric(labels, value)
        yield family

    @cached_property
    def samples(self) -> bytes:
        """The exposition without its HELP and TYPE lines, which a metric may have only once."""
        return generate_latest(self).split(b"\n", 2)[2]


class Metrics:
    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        self._lock = threading.Lock()
        self._library = CollectorRegistry()
        ProcessCollector(registry=self._library)
        self._histograms = {m: self._histogram(m) for m in table.METRICS if m.buckets}
        self._series: dict[Metric, dict[str, _Series]] = {
            metric: {} for metric in table.METRICS if metric.kind is not table.HISTOGRAM
        }
        self._probes: dict[Metric, Callable[[], float]] = {}
        self._usage: dict[str, Usage] = {}
        self._overdue_at: dict[str, datetime | None] = {}
        self._set(table.BUILD_INFO, __version__, {(platform.python_version(),): 1})
        for phase in table.PHASES:
            self._histograms[table.RUN_DURATION].labels(phase)
        for provisioner in PROVISIONER_NAMES:
            self._histograms[table.PROVISIONER_DURATION].labels(provisioner)

    def count(self, metric: Metric, owner: str, *labels: str, by: float = 1) -> None:
        with self._lock:
            values = self._values(metric, owner)
            self._set(metric, owner, {**values, labels: values.get(labels, 0) + by})

    def set(self, metric: Metric, owner: str, value: float) -> None:
        with self._lock:
            self._set(metric, owner, {(): value})

    def observe(self, metric: Metric, seconds: float, *labels: str) -> None:
        histogram = self._histograms[metric]
        (histogram.labels(*labels) if labels else histogram).observe(seconds)

    def probe(self, metric: Metric, read: Callable[[], float]) -> None:
        """Has `read` give the value of a metric without labels at each scrape."""
        self._probes[metric] = read

    def show(self, status: StackStatus) -> None:
        """Sets all of a stack's gauges, and starts its counters."""
        with self._lock:
            self._overdue_at[status.name] = status.overdue_at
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
                self._overdue_at.pop(owner, None)

    def exposition(self) -> bytes:
        now = self._clock.now()
        probed = {metric: read() for metric, read in self._probes.items()}
        with self._lock:
            for metric, value in probed.items():
                self._set(metric, _NO_OWNER, {(): value})
            for name, at in self._overdue_at.items():
                self._set(table.DRIFT_CHECK_OVERDUE, name, {(): 1} if at and now > at else {})
            current = {metric: owners.copy() for metric, owners in self._series.items()}
        # The lock is not held while formatting, so that a scrape never makes a run wait.
        parts = []
        for metric, owners in current.items():
            parts.append(generate_latest(_Series(metric, _NO_OWNER, {})))
            parts += [series.samples for series in owners.values()]
        return b"".join([*parts, generate_latest(self._library)])

    def _values(self, metric: Metric, owner: str) -> Mapping[Labels, float]:
        series = self._series[metric].get(owner)
        return series.values if series else {}

    def _set(self, metric: Metric, owner: str, values: Mapping[Labels, float]) -> None:
        if values != self._values(metric, owner):
            self._series[metric][owner] = _Series(metric, owner, values)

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
