"""Tells of one run: in the log, the metrics and the history, and to people outside.

A drift check that finds things as they were costs one counter, and is written nowhere.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from secrets import token_hex

from msgspec.structs import replace

from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.database.stacks import StackPart
from reconciler.daemon.metrics import table
from reconciler.daemon.run.logger import RunLogger
from reconciler.daemon.run.outcomes import RunFailed, RunStalled, RunStopped
from reconciler.daemon.run.request import RunRequest, Services
from reconciler.daemon.stack_status import StackStatus, revision_view
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.daemon.views import RunSummary, TimelineEntry
from reconciler.daemon.workers.messages import Applied, Planned
from reconciler.engine.events import Outcome

_ROUTINE = (Trigger.TIMER, Trigger.START, Trigger.RETRY)
"""Runs that are worth a place in the history only if they find or do something new."""


class RunRecorder:
    def __init__(self, turn: RunRequest, services: Services) -> None:
        self.is_open = False
        """The run is in the history as under way."""
        self._turn, self._services, self._metrics = turn, services, services.metrics
        self._name = turn.memory.name
        self._run = RunSummary(
            id=token_hex(6),
            stack=self._name,
            trigger=turn.trigger,
            revision=revision_view(turn.revision),
            started=services.clock(),
        )
        self._narrator = RunLogger(self._run)
        self._started = self._phase_started = time.monotonic()
        self._parts: dict[StackPart, bytes] = {}
        self._view: bytes | None = None
        self._unwritten: list[TimelineEntry] = []
        self._batches = 0
        self._changed_something = False

    def phase_ended(self, phase: str) -> float:
        now = time.monotonic()
        seconds, self._phase_started = now - self._phase_started, now
        self._metrics.observe(table.RUN_DURATION, seconds, phase)
        return seconds

    def planned(self, planned: Planned, before: StackStatus, memory: StackStatus) -> None:
        known = {drift.address for drift in before.drift}
        fresh = [drift for drift in memory.drift if drift.address not in known]
        for resource_type, count in Counter(drift.resource_type for drift in fresh).items():
            self._metrics.count(table.DRIFT_DETECTED, self._name, resource_type, by=count)
        self._narrator.drifted(fresh)
        if self._turn.trigger not in (Trigger.TIMER, Trigger.RETRY):
            self._narrator.warned(planned.warnings)
        if planned.inventory:
            self._parts[StackPart.INVENTORY] = planned.inventory
        if planned.verdict and memory.plan_id:
            verdict, self._view = planned.verdict, planned.view
            self._run = replace(
                self._run,
                summary=planned.summary,
                plan_id=verdict.plan_id,
                verdict=verdict.decision.value,
                approver=self._turn.orders.approver if verdict.by_approval else "",
            )
            if planned.view:
                self._parts[StackPart.PLAN] = planned.view
            is_untold = memory.plan_id != before.plan_id
            if before.status in (Phase.FAILED, Phase.STALLED):  # A check between tries is no try.
                is_untold = self._turn.trigger is not Trigger.TIMER
            if is_untold:
                self._narrator.planned(planned)

    def applying(self, memory: StackStatus, planned: Planned) -> StackStatus:
        """Raises if the attempt cannot be recorded."""
        now = self._services.clock()
        memory = replace(
            memory, status=Phase.APPLYING, reason=planned.summary, since=now, last_run=self._run.id
        )
        self._write(memory, with_run=True)
        self.is_open = True
        self._narrator.applying(self._run.approver, memory.attempts)
        return replace(memory, posted=self._services.teller.post_status(memory))

    def progress(self, entries: Sequence[TimelineEntry], write: bool = True) -> None:
        for entry in entries:
            self._narrator.happened(entry)
            if entry.when and entry.outcome:
                self._count_provisioner(entry)
        self._unwritten += entries
        if write and self.is_open:
            self._try_to_write(None, with_run=False)

    def applied(
        self, planned: Planned, result: Applied, before: StackStatus, memory: StackStatus
    ) -> None:
        self.progress(result.entries, write=False)
        self._narrator.warned([text for text in result.warnings if text not in planned.warnings])
        self._changed_something = planned.visible
        if result.inventory:
            self._parts[StackPart.INVENTORY] = result.inventory
        for action, count in (Counter(before.pending) - Counter(memory.pending)).items():
            self._metrics.count(table.APPLIED_CHANGES, self._name, action, by=count)
        left = set(memory.unhealed)
        healed = Counter(d.resource_type for d in before.drift if d.address not in left)
        for resource_type, count in healed.items():
            self._metrics.count(table.DRIFT_HEALED, self._name, resource_type, by=count)

    def outcome(self, halt: RunStopped | None) -> RunOutcome:
        if halt is None:
            return RunOutcome.APPLIED if self._changed_something else RunOutcome.UNCHANGED
        is_new_stop = isinstance(halt, RunStalled) and self._turn.memory.status is not Phase.STALLED
        return (
            RunOutcome.FAILED if isinstance(halt, RunFailed) or is_new_stop else RunOutcome.DEFERRED
        )

    def close(
        self, memory: StackStatus, outcome: RunOutcome, retry_in: float | None
    ) -> tuple[StackStatus, bool]:
        """Also says whether the memory is in the database."""
        turn, before = self._turn, self._turn.memory
        seconds = time.monotonic() - self._started
        self._metrics.count(table.RUNS, self._name, turn.trigger, outcome)
        if outcome is RunOutcome.APPLIED and turn.changed_at is not None:
            self._metrics.observe(table.CHANGE_TO_APPLIED, time.monotonic() - turn.changed_at)
        self._run = replace(
            self._run,
            finished=self._services.clock(),
            outcome=outcome,
            status=memory.status,
            reason=memory.reason,
        )
        is_news = self.is_open or turn.trigger not in _ROUTINE or _gist(memory) != _gist(before)
        if is_news:
            memory = replace(memory, last_run=self._run.id)
        is_worth_recalling = self._services.once or memory.status is not Phase.SYNCED
        if is_news or (turn.trigger is Trigger.START and is_worth_recalling):
            self._narrator.ended(self._run, seconds, retry_in)
        memory = replace(memory, last_duration=round(seconds, 3))
        if self._services.peers.owns(self._name):  # Or else its successor has newer news.
            memory = self._services.teller.tell(memory, self._run)
        if is_news or self._parts or _lasting(memory) != _lasting(before):
            return memory, self._try_to_write(memory, with_run=is_news)
        return memory, False

    def _count_provisioner(self, entry: TimelineEntry) -> None:
        labels = self._name, entry.step, entry.when
        self._metrics.count(table.PROVISIONER_RUNS, *labels, entry.outcome)
        if entry.outcome == Outcome.FAILURE:
            self._metrics.count(table.PROVISIONER_FAILURES, *labels)
        if entry.outcome != Outcome.SKIPPED:
            self._metrics.observe(table.PROVISIONER_DURATION, entry.seconds, entry.step)

    def _try_to_write(self, memory: StackStatus | None, with_run: bool) -> bool:
        """What has been done stays done, whether or not it can be recorded."""
        try:
            self._write(memory, with_run)
        except DatabaseError as problem:
            self._narrator.unrecorded(str(problem))
            return False
        return True

    def _write(self, memory: StackStatus | None, with_run: bool) -> None:
        stacks, runs = self._services.stacks, self._services.runs
        with self._services.database.writing(self._name) as connection:
            if memory:
                stacks.put_in(connection, [memory])
                stacks.put_parts_in(connection, self._name, self._parts)
            if with_run and self.is_open:
                runs.update_in(connection, self._run)
            elif with_run:
                runs.add_in(connection, self._run, self._view)
            if self._unwritten and (with_run or self.is_open):
                runs.append_in(connection, self._run.id, self._batches + 1, self._unwritten)
        self._batches += 1
        self._unwritten = []
        if memory:
            self._parts = {}


def _gist(memory: StackStatus) -> tuple[object, ...]:
    """An error's details may differ each time, as with a request id, so only its start counts."""
    drifted = [drift.address for drift in memory.drift]
    plan_id = "" if memory.status in (Phase.FAILED, Phase.STALLED) else memory.plan_id
    return memory.status, memory.reason.partition("\n")[0], plan_id, drifted


def _lasting(memory: StackStatus) -> StackStatus:
    return replace(memory, last_success=None, last_drift_check=None, last_duration=0.0)
