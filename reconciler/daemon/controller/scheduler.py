"""Decides which stack runs next. It starts no thread and takes no lock, and the clock is passed in.

A stack is in the queue at most once, so triggers that pile up merge into one run. Whatever a
person or a commit asked for goes ahead of drift checks, and waits for the stacks before it. A stack
whose last plan hung takes no ordinary place until something new is asked of it.
"""

from __future__ import annotations

import heapq
import math
import zlib
from collections.abc import Callable, Collection, Mapping

from reconciler.daemon.controller.places import Lane, Places
from reconciler.daemon.status import Trigger

_RANK = {trigger: rank for rank, trigger in enumerate(Trigger)}
_QUICK_CHECK_SECONDS = 10.0
_FEWEST_MOMENTS = 10


class RunScheduler:
    def __init__(self, clock: Callable[[], float], concurrency: int) -> None:
        self.before: Mapping[str, Collection[str]] = {}
        """For each stack, all those that it depends on."""
        self.usual_seconds: dict[str, float] = {}
        """How long a plan takes, for the stacks of which that is known."""
        self._clock = clock
        self._places = Places(concurrency)
        self.running = self._places.runs
        self._urgent: dict[str, Trigger] = {}
        self._checks: dict[str, Trigger] = {}
        self._slow: dict[str, Trigger] = {}
        self._hung: set[str] = set()
        self._alarms: dict[str, tuple[float, Trigger]] = {}
        self._event_alarms: dict[str, float] = {}
        """They are kept apart, so that no change event puts off a drift check or a retry."""
        self._by_time: list[tuple[float, str]] = []
        """A heap that may still hold alarms that were replaced."""

    def request(self, name: str, trigger: Trigger, is_new: bool = True) -> None:
        """`is_new` is false for a run that only takes up what the last one left."""
        if is_new and not trigger.is_routine:
            self._hung.discard(name)
        is_slow = name in self._hung and name not in self._urgent
        queued = self._urgent.get(name) or self._slow.pop(name, self._checks.get(name, trigger))
        trigger = min(trigger, queued, key=_RANK.__getitem__)
        if trigger.is_check and not is_slow:
            self._checks[name] = trigger
        else:
            self._checks.pop(name, None)
            (self._slow if is_slow else self._urgent)[name] = trigger

    def request_in(self, name: str, trigger: Trigger, seconds: float) -> None:
        """A stack has one alarm, and any run but the check of a change event cancels it."""
        due = self._clock() + seconds
        self._alarms[name] = due, trigger
        heapq.heappush(self._by_time, (due, name))

    def request_event_in(self, name: str, seconds: float) -> None:
        if (due := self._clock() + seconds) < self._event_alarms.get(name, math.inf) - 1:
            self._event_alarms[name] = due
            heapq.heappush(self._by_time, (due, name))

    def until_alarm(self, name: str) -> float:
        return self._alarms[name][0] - self._clock() if name in self._alarms else math.inf

    def stretch_check(self, name: str, factor: float) -> None:
        """Multiplies the time until the next check, which keeps the checks as spread as before."""
        due, trigger = self._alarms.get(name, (0.0, None))
        if trigger is Trigger.TIMER:
            self.request_in(name, trigger, max(0.0, due - self._clock()) * factor)

    def check_in(self, name: str, interval: float) -> float:
        """Seconds until the next drift check. Each name has its own moment in the interval.

        The moments are whole seconds. Checks that run in a row find their code in the CPU's caches
        and their threads awake, and cost far less than the same checks one by one.
        """
        phase = zlib.crc32(name.encode()) / 2**32 * interval
        phase -= phase % min(1.0, interval / _FEWEST_MOMENTS)
        return interval - (self._clock() - phase) % interval

    def cancel(self, name: str) -> None:
        for queue in (self._urgent, self._checks, self._slow, self._alarms, self._event_alarms):
            queue.pop(name, None)

    def forget(self, name: str) -> None:
        self.cancel(name)
        self._hung.discard(name)
        self.usual_seconds.pop(name, None)

    def take(self) -> tuple[str, Trigger] | None:
        """The next run that may start now. The caller reports its end to `finish`."""
        self._ring()
        if not self._has_queued or (chosen := self._choose()) is None:
            return None
        name, lane = chosen
        trigger = self._urgent.get(name) or self._slow.get(name) or self._checks[name]
        self._places.occupy(name, trigger, lane, self._clock(), self.usual_seconds.get(name, 0.0))
        alarm = self._alarms.get(name) if trigger is Trigger.EVENT else None
        self.cancel(name)
        if alarm:
            self._alarms[name] = alarm
        return name, trigger

    def find_overruns(self) -> list[str]:
        return self._places.find_overruns(self._clock())

    def plans_to_end(self) -> list[str]:
        return self._places.plans_to_end(self._urgent)

    def finish(self, name: str, planned: bool = True) -> None:
        if self.running.pop(name).overran and not planned:
            self._hung.add(name)
        else:
            self._hung.discard(name)

    def until_next_alarm(self) -> float:
        alarm = self._by_time[0][0] if self._by_time else math.inf
        return max(0.0, min(alarm, self._places.next_change()) - self._clock())

    @property
    def idle(self) -> bool:
        return not (self.running or self._has_queued)

    @property
    def _has_queued(self) -> bool:
        return bool(self._urgent or self._checks or self._slow)

    @property
    def has_alarms(self) -> bool:
        return bool(self._alarms)

    def _ring(self) -> None:
        now = self._clock()
        while self._by_time and self._by_time[0][0] <= now:
            due, name = heapq.heappop(self._by_time)
            if name in self._alarms and self._alarms[name][0] == due:
                self.request(name, self._alarms.pop(name)[1])
            if self._event_alarms.get(name) == due:
                del self._event_alarms[name]
                self.request(name, Trigger.EVENT)

    def _choose(self) -> tuple[str, Lane] | None:
        places = self._places
        if places.has_ordinary(for_check=False) and (name := _first(self._urgent, self._is_next)):
            return name, Lane.ORDINARY
        if places.has_ordinary(for_check=True) and (name := _first(self._checks, self._is_idle)):
            return name, Lane.ORDINARY
        if places.has_extra(self._clock()) and (name := _first(self._checks, self._is_quick)):
            return name, Lane.EXTRA
        if self._slow and places.has_slow() and (name := _first(self._slow, self._is_next)):
            return name, Lane.SLOW
        return None

    def _is_idle(self, name: str) -> bool:
        return name not in self.running

    def _is_quick(self, name: str) -> bool:
        return self._is_idle(name) and self.usual_seconds.get(name, 0.0) <= _QUICK_CHECK_SECONDS

    def _is_next(self, name: str) -> bool:
        return self._is_idle(name) and not any(map(self._goes_first, self.before.get(name, ())))

    def _goes_first(self, name: str) -> bool:
        """Nobody waits in the queue for a run that has overrun, since it may never end."""
        if run := self.running.get(name):
            return not run.overran and (not run.trigger.is_check or name in self._urgent)
        return name in self._urgent


def _first(queue: Collection[str], may_start: Callable[[str], bool]) -> str | None:
    return next(filter(may_start, queue), None)
