"""Decides which stack runs next. It starts no thread and takes no lock, and the clock is passed in.

A stack is in the queue at most once, so triggers that pile up merge into one run. Whatever a
person or a commit asked for goes ahead of drift checks, and waits for the stacks before it.
"""

from __future__ import annotations

import heapq
import math
import zlib
from collections.abc import Callable, Collection, Mapping

from reconciler.daemon.status import Trigger

_RANK = {trigger: rank for rank, trigger in enumerate(Trigger)}
_REST_PER_CHECK = 9
"""A stack rests this many times as long as a check takes, so checks fill a tenth of its time."""


class Scheduler:
    def __init__(self, clock: Callable[[], float], concurrency: int) -> None:
        self.before: Mapping[str, Collection[str]] = {}
        """For each stack, all those that it depends on."""
        self.running: dict[str, Trigger] = {}
        self._clock = clock
        self._concurrency = concurrency
        self._max_checks = max(1, concurrency * 3 // 4)
        self._urgent: dict[str, Trigger] = {}
        self._checks: dict[str, Trigger] = {}
        self._alarms: dict[str, tuple[float, Trigger]] = {}
        self._by_time: list[tuple[float, str]] = []
        """A heap that may still hold alarms that were replaced."""

    def request(self, name: str, trigger: Trigger) -> None:
        if trigger is not Trigger.TIMER:
            self._checks.pop(name, None)
            self._urgent[name] = min(
                trigger, self._urgent.get(name, trigger), key=_RANK.__getitem__
            )
        elif name not in self._urgent:
            self._checks[name] = trigger

    def request_in(self, name: str, trigger: Trigger, seconds: float) -> None:
        """A stack has one alarm, and any run cancels it."""
        due = self._clock() + seconds
        self._alarms[name] = due, trigger
        heapq.heappush(self._by_time, (due, name))

    def check_in(self, name: str, interval: float, last_check_took: float) -> float:
        """Seconds until the next drift check. Each name has its own moment in the interval."""
        phase = zlib.crc32(name.encode()) / 2**32 * interval
        return max(interval - (self._clock() - phase) % interval, _REST_PER_CHECK * last_check_took)

    def cancel(self, name: str) -> None:
        for queue in (self._urgent, self._checks, self._alarms):
            queue.pop(name, None)

    def take(self) -> tuple[str, Trigger] | None:
        """The next run that may start now. The caller reports its end to `finish`."""
        self._ring()
        if len(self.running) >= self._concurrency:
            return None
        name = next(filter(self._may_start, self._urgent), None)
        if name is None and list(self.running.values()).count(Trigger.TIMER) < self._max_checks:
            name = next((name for name in self._checks if name not in self.running), None)
        if name is None:
            return None
        self.running[name] = self._urgent.get(name, Trigger.TIMER)
        self.cancel(name)
        return name, self.running[name]

    def finish(self, name: str) -> None:
        del self.running[name]

    def until_next_alarm(self) -> float:
        return max(0.0, self._by_time[0][0] - self._clock()) if self._by_time else math.inf

    @property
    def idle(self) -> bool:
        return not (self.running or self._urgent or self._checks)

    @property
    def has_alarms(self) -> bool:
        return bool(self._alarms)

    def _ring(self) -> None:
        now = self._clock()
        while self._by_time and self._by_time[0][0] <= now:
            due, name = heapq.heappop(self._by_time)
            if name in self._alarms and self._alarms[name][0] == due:
                self.request(name, self._alarms.pop(name)[1])

    def _may_start(self, name: str) -> bool:
        return name not in self.running and not any(
            other in self._urgent or self.running.get(other, Trigger.TIMER) is not Trigger.TIMER
            for other in self.before.get(name, ())
        )
