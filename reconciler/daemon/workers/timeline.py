"""Collects an apply's events, so that they cross to the main process in batches."""

from __future__ import annotations

import time
from collections import Counter, deque

from reconciler.daemon.views import TimelineEntry
from reconciler.engine import events
from reconciler.engine.plan import Action, Change
from reconciler.engine.secrets import Secrets
from reconciler.state.model import ObjectKey, State
from reconciler.system.limits import MAX_RUN_OUTPUT_BYTES, MIB

_LINE_OVERHEAD = 100
_DROPPED = f"(more than {MAX_RUN_OUTPUT_BYTES // MIB} MiB of output: the rest is dropped)"


class TimelineBuffer:
    def __init__(self, started: float, secrets: Secrets) -> None:
        self._started = started
        self._redact = secrets.redact_keys
        self._entries: deque[TimelineEntry] = deque()
        self._room = MAX_RUN_OUTPUT_BYTES
        self._succeeded: Counter[ObjectKey] = Counter()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.ProvisionerOutput) and self._room < 0:
            return
        at, address = round(time.monotonic() - self._started, 3), self._redact(str(event.key))
        match event:
            case events.OperationStarted():
                entry = TimelineEntry(at, "started", address, event.action.value)
            case events.OperationFinished(action=action, outcome=outcome):
                seconds = round(event.seconds, 3)
                entry = TimelineEntry(at, "finished", address, action, "", outcome, seconds)
                if outcome is events.Outcome.SUCCESS:
                    self._succeeded[event.key] += 1
            case events.ProvisionerStarted():
                entry = TimelineEntry(at, "started", address, event.provisioner, event.when)
            case events.ProvisionerFinished():
                ending = event.when, event.outcome, round(event.seconds, 3), event.reason
                entry = TimelineEntry(at, "finished", address, event.provisioner, *ending)
            case events.ProvisionerOutput():
                self._room -= len(event.line) + _LINE_OVERHEAD
                line = event.line if self._room >= 0 else _DROPPED
                entry = TimelineEntry(at, "output", address, event.provisioner, text=line)
        self._entries.append(entry)

    def drain(self) -> list[TimelineEntry]:
        return [self._entries.popleft() for _ in range(len(self._entries))]

    def carried_out(self, change: Change, state: State) -> bool:
        """For an apply that did not get through, given the state that it left."""
        if change.action is Action.NO_OP:
            return change.key in state.objects
        if change.action is Action.FORGET:
            return change.key not in state.objects
        needed = 2 if change.action is Action.DELETE_THEN_CREATE else 1
        return self._succeeded[change.key] >= needed
