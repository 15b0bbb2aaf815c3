"""Keeps the plugin processes of all workers within one budget of memory.

Workers report their processes, and ask before they start one. A run that is let in reserves what
its stack needed last time, so it seldom waits again while it holds processes. Only the first run
in the queue is considered, so small stacks cannot starve a large one. It is let in regardless of
the budget if no other run is at work with plugins, which rules out deadlock.
"""

from __future__ import annotations

import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from reconciler.daemon.workers.messages import EndPlugin, RoomGranted, RoomWanted
from reconciler.providers.limiter import PluginStatus
from reconciler.system import memory

_DEFAULT_BYTES = 10**9
_PLANNED_SHARE = 0.85
"""The rest of the budget is left for processes that grow beyond what was expected."""
_UNKNOWN_BYTES = 400 * 10**6
"""What a provider is taken to need until one of its processes has been measured."""
_RECENT_SIZES = 9
_HUNG_SECONDS = 15.0
_PATIENCE_SECONDS = 60.0
"""After this long, pushes no longer go ahead of a check."""
_PUSH_SECONDS = 3600.0
"""For this long after a push, its stack's processes are kept in preference to others."""
_MEASURE_BUSY_SECONDS, _MEASURE_IDLE_SECONDS = 0.4, 10.0


def default_budget() -> int:
    limit = memory.container_limit()
    return limit // 2 if limit else _DEFAULT_BYTES


class PluginOwner(Protocol):
    """A worker."""

    def send(self, name: str, message: RoomGranted | EndPlugin) -> None: ...


class _Plugin(Struct, eq=False):
    owner: PluginOwner
    status: PluginStatus
    size: int = 0
    peak: int = 0
    measured_at: float = -math.inf
    evicted_at: float | None = None


class _Run(Struct, eq=False):
    stack: str
    owner: PluginOwner
    is_push: bool
    on_wait: Callable[[bool], None]
    active_at: float
    requests: list[RoomWanted] = []
    waiting_since: float | None = None
    waited: float = 0.0
    claimed: int = 0
    """The expected size of its processes when it was last allowed to start one, with that one."""
    peak: int = 0


class PluginBudget:
    def __init__(
        self,
        clock: Callable[[], float],
        measure: Callable[[int], int | None] = memory.proportional_bytes,
    ) -> None:
        self.limit = _DEFAULT_BYTES
        self._clock, self._measure = clock, measure
        self._lock = threading.Lock()
        self._plugins: dict[int, _Plugin] = {}
        self._runs: dict[str, _Run] = {}
        """The oldest comes first."""
        self._needs: dict[str, int] = {}
        """The most that each stack's processes took together in its last run."""
        self._pushed_at: dict[str, float] = {}
        self._sizes: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_RECENT_SIZES))
        """For each provider, the peaks of the processes that were used last."""

    def begin(
        self, stack: str, owner: PluginOwner, is_push: bool, on_wait: Callable[[bool], None]
    ) -> None:
        """`on_wait` is told when the run starts and stops waiting for room. It must not block."""
        with self._lock:
            self._runs[stack] = _Run(stack, owner, is_push, on_wait, self._clock())
            if is_push:
                self._pushed_at[stack] = self._clock()

    def end(self, stack: str) -> None:
        with self._lock:
            run = self._runs.pop(stack)
            self._set_waiting(run, False)
            if run.peak:
                self._needs[stack] = run.peak
            self._share()

    def forget(self, stack: str) -> None:
        with self._lock:
            self._needs.pop(stack, None)
            self._pushed_at.pop(stack, None)

    def ask(self, owner: PluginOwner, stack: str, request: RoomWanted) -> None:
        with self._lock:
            run = self._runs.get(stack)
            if run and run.owner is owner:
                run.requests.append(request)
                self._share()
            else:  # The run was given up, and has to get on in order to end.
                owner.send(stack, RoomGranted(request.ticket))

    def report(self, owner: PluginOwner, statuses: Sequence[PluginStatus]) -> None:
        """Takes note of all the processes that a worker has."""
        with self._lock:
            before = {pid: one for pid, one in self._plugins.items() if one.owner is owner}
            for status in statuses:
                plugin = before.pop(status.pid, None) or _Plugin(owner, status)
                self._plugins[status.pid] = plugin
                was_idle, plugin.status = plugin.status.idle, status
                if status.idle and not was_idle and plugin.peak:
                    self._sizes[status.provider].append(plugin.peak)
            for pid in before:
                del self._plugins[pid]
            # Pages that were shared with a process that has ended now count for the others.
            self._take_sizes(everything=bool(before), only_new=True)
            self._share()

    def review(self) -> None:
        """To be called about once a second, since processes grow and runs hang unannounced."""
        with self._lock:
            self._take_sizes(everything=False, only_new=False)
            self._share()

    def waited(self, stack: str) -> float:
        """Returns how many seconds the stack's current run has waited for room."""
        with self._lock:
            run = self._runs[stack]
            since = run.waiting_since
            return run.waited + (0.0 if since is None else self._clock() - since)

    def used_bytes(self) -> int:
        with self._lock:
            return _total(self._plugins.values())

    def waiting_runs(self) -> int:
        with self._lock:
            return sum(bool(run.requests) for run in self._runs.values())

    def _take_sizes(self, everything: bool, only_new: bool) -> None:
        now = self._clock()
        for pid, plugin in self._plugins.items():
            interval = _MEASURE_IDLE_SECONDS if plugin.status.idle else _MEASURE_BUSY_SECONDS
            is_due = not only_new and now - plugin.measured_at >= interval
            if everything or is_due or not plugin.peak:
                size = self._measure(pid)
                plugin.size = (plugin.size or _UNKNOWN_BYTES) if size is None else size
                plugin.peak, plugin.measured_at = max(plugin.peak, plugin.size), now

    def _share(self) -> None:
        while self._admit_next():
            pass
        for run in self._runs.values():
            self._set_waiting(run, bool(run.requests))

    def _admit_next(self) -> bool:
        """Lets the first run in the queue start a process, or ends idle ones to make room."""
        held, idle, leaving = self._sort_plugins()
        costs = {run: self._cost(run, size) for run, size in held.items() if not self._hangs(run)}
        queue = [run for run in costs if run.requests]
        first = min(queue, key=lambda run: self._rank(run, costs[run] > 0), default=None)
        is_alone = not any(cost and not run.requests for run, cost in costs.items())
        claim = 0
        if first:
            claim = max(first.claimed, held[first]) + self._expected_size(first)
            costs[first] = max(claim, self._needs.get(first.stack, 0))
        excess = sum(costs.values()) + _total(idle) - int(self.limit * _PLANNED_SHARE)
        spared = 0 if is_alone or (first and first.is_push) else self.limit // 2
        has_evicted = self._evict(idle, excess, spared)
        is_hopeless = is_alone and not (has_evicted or leaving)
        if not first or (excess + leaving > 0 and not is_hopeless):
            return False
        first.claimed, first.active_at = claim, self._clock()
        first.owner.send(first.stack, RoomGranted(first.requests.pop(0).ticket))
        return True

    def _sort_plugins(self) -> tuple[dict[_Run, int], list[_Plugin], int]:
        """Returns the bytes that each run holds, the idle processes, and the bytes being freed."""
        held, idle, leaving = dict.fromkeys(self._runs.values(), 0), [], 0
        for plugin in self._plugins.values():
            status, run = plugin.status, self._runs.get(plugin.status.stack)
            if status.idle and plugin.evicted_at is not None:
                # A worker that has frozen ends nothing, and nobody waits for it for long.
                leaving += plugin.size if self._clock() - plugin.evicted_at < _HUNG_SECONDS else 0
            elif run and run.owner is plugin.owner and not (status.idle and run.requests):
                # Between its plan and its apply, a run's processes are idle but still needed.
                held[run] += plugin.size
                run.active_at = max(run.active_at, status.active_at)
                run.peak = max(run.peak, held[run])
            elif status.idle:
                idle.append(plugin)
        return held, idle, leaving

    def _cost(self, run: _Run, held: int) -> int:
        return max(held, run.claimed, self._needs.get(run.stack, 0)) if run.claimed else held

    def _hangs(self, run: _Run) -> bool:
        return not run.requests and self._clock() - run.active_at > _HUNG_SECONDS

    def _rank(self, run: _Run, holds_memory: bool) -> tuple[bool, bool]:
        """Runs that hold memory come first, and then pushes. Ties go to the oldest."""
        since = run.waiting_since
        is_overdue = since is not None and self._clock() - since > _PATIENCE_SECONDS
        return not holds_memory, not (holds_memory or run.is_push or is_overdue)

    def _expected_size(self, run: _Run) -> int:
        sizes = sorted(self._sizes[run.requests[0].provider]) or [_UNKNOWN_BYTES]
        usual = sizes[len(sizes) // 2]
        return min(usual, self._needs.get(run.stack, usual))

    def _evict(self, idle: Sequence[_Plugin], excess: int, spared: int) -> bool:
        """Ends idle processes to free `excess` bytes, but leaves `spared` bytes for pushes."""
        if excess <= 0:
            return False
        left, has_evicted = _total(idle), False
        for plugin in sorted(idle, key=self._worth):
            if excess <= 0 or (self._worth(plugin)[0] > -math.inf and left <= spared):
                break
            plugin.evicted_at, has_evicted = self._clock(), True
            plugin.owner.send("", EndPlugin(plugin.status.pid))
            excess, left = excess - plugin.size, left - plugin.size
        return has_evicted

    def _worth(self, plugin: _Plugin) -> tuple[float, float]:
        """Checks come round in turn, so the process that was just used is needed last."""
        status = plugin.status
        if status.retired:
            return -math.inf, -math.inf
        pushed_at = self._pushed_at.get(status.stack, -math.inf)
        is_recent = self._clock() - pushed_at < _PUSH_SECONDS
        return pushed_at if is_recent else -math.inf, -status.active_at

    def _set_waiting(self, run: _Run, is_waiting: bool) -> None:
        if is_waiting != (run.waiting_since is not None):
            now = self._clock()
            run.waited += 0.0 if run.waiting_since is None else now - run.waiting_since
            run.waiting_since = now if is_waiting else None
            run.on_wait(is_waiting)


def _total(plugins: Iterable[_Plugin]) -> int:
    return sum(plugin.size for plugin in plugins)
