"""Records one run in the log, the metrics and the history, and sends its notifications.

A drift check that finds things as they were costs one counter, and is written nowhere.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import starmap
from secrets import token_hex

from msgspec.structs import replace

from reconciler.daemon.approvals import Tally
from reconciler.daemon.database.stacks import StackPart
from reconciler.daemon.history import DRIFTED, with_failures, with_objects, with_skipped
from reconciler.daemon.metrics import table
from reconciler.daemon.operations import Asked
from reconciler.daemon.run.faults import fault_reason
from reconciler.daemon.run.logger import RunLogger
from reconciler.daemon.run.outcomes import RunFailed, RunStalled, RunStopped, WaitingForRetry
from reconciler.daemon.run.request import RunRequest, Services
from reconciler.daemon.stack_status import StackStatus, commit_views, revision_view
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.daemon.views import RunObject, RunSummary, TimelineEntry
from reconciler.daemon.workers.messages import Applied, ChangeSummary, InventoryUpdate, Planned
from reconciler.engine.events import Outcome

_ROUTINE = (Trigger.TIMER, Trigger.EVENT, Trigger.START, Trigger.RETRY)
"""Runs that are worth a place in the history only if they find or do something new."""
_MOST_NOTES = 50


class RunRecorder:
    def __init__(self, request: RunRequest, services: Services) -> None:
        self.is_open = False
        """The run is in the history as under way."""
        self._request, self._services, self._metrics = request, services, services.metrics
        self._name = request.status.name
        self._run = RunSummary(
            id=token_hex(6),
            stack=self._name,
            trigger=request.trigger,
            revision=revision_view(request.revision),
            started=services.clock.now(),
            requester=_requester(request),
        )
        self._logger = RunLogger(self._run)
        self._started = self._phase_started = services.clock.monotonic()
        self._parts: dict[StackPart, bytes] = {}
        self._inventories: list[InventoryUpdate] = []
        self._view: bytes | None = None
        self._unwritten: list[TimelineEntry] = []
        self._batches = 0
        self._changed_something = False
        self._changes: Sequence[ChangeSummary] = ()

    def phase_ended(self, phase: str) -> float:
        now = self._services.clock.monotonic()
        seconds, self._phase_started = now - self._phase_started, now
        self._metrics.observe(table.RUN_DURATION, seconds, phase)
        return seconds

    def creates_accepted(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            self._logger.create_accepted(address)
            self.noted([f"The interrupted create of {address} was forgotten."])

    def throttled(self, providers: Sequence[str]) -> None:
        self._logger.throttled(providers)

    def noted(self, notes: Sequence[str]) -> None:
        """They are logged when the run ends, since a run that starts again leaves no trace."""
        self._run = replace(self._run, notes=(*self._run.notes, *notes))

    def planned(self, planned: Planned, before: StackStatus, status: StackStatus) -> None:
        known = {drift.address for drift in before.drift.objects}
        fresh = [drift for drift in status.drift.objects if drift.address not in known]
        for resource_type, count in Counter(drift.resource_type for drift in fresh).items():
            self._metrics.count(table.DRIFT_DETECTED, self._name, resource_type, by=count)
        self._logger.drifted(fresh)
        if self._request.events:
            told = {(drift.address, drift.event) for drift in before.drift.objects}
            named = [
                d for d in status.drift.objects if d.event and (d.address, d.event) not in told
            ]
            self.noted([str(drift) for drift in named[:_MOST_NOTES]])
        if not self._request.trigger.is_routine:
            self._logger.warned(planned.warnings)
        self.noted(planned.notes)
        self._changes = planned.steps
        self._take_inventory(planned.inventory)
        concerned = {drift.address: DRIFTED for drift in fresh}
        concerned |= {step.address: step.action for step in planned.steps}
        self._run = with_objects(self._run, starmap(RunObject, concerned.items()))
        if planned.verdict and status.plan.id:
            verdict, self._view = planned.verdict, planned.view
            self._name_operations(status)
            self._run = replace(
                self._run,
                summary=planned.summary,
                causes=dict(Counter(step.cause for step in planned.steps if step.cause)),
                released_by=tuple(dict.fromkeys(planned.holds.released.values())),
                plan_id=verdict.plan_id,
                verdict=verdict.decision.value,
            )
            if planned.view:
                self._parts[StackPart.PLAN] = planned.view
            is_new_plan = status.plan.id != before.plan.id
            if before.phase in (Phase.FAILED, Phase.STALLED):  # A check between tries is no try.
                is_new_plan = not self._request.trigger.is_check
            if is_new_plan:
                self._logger.planned(planned)

    def approved(self, count: Tally) -> None:
        self._run = replace(self._run, approver=count.approvers, approvals=count.counted)

    def _name_operations(self, status: StackStatus) -> None:
        """Records who asked for what the plan does, in every run that it takes to get it done."""
        asked = self._request.operator.operations
        given: dict[str, Asked] = {str(one): one for one in status.open_commands(asked)}
        if status.pin and not status.settled_at:
            given[f"pin {status.pin.revision.id[:12]}"] = status.pin
        if bypass := self._request.bypass(status):
            given["sync --now"] = bypass
        if given:
            people = dict.fromkeys([self._run.requester, *(one.by for one in given.values())])
            texts = [
                f"{text} ({one.reason})" if one.reason else text for text, one in given.items()
            ]
            requester = ", ".join(filter(None, people))
            self._run = replace(self._run, requester=requester, command="; ".join(texts))

    def applying(self, status: StackStatus, planned: Planned) -> StackStatus:
        """Raises if the attempt cannot be recorded."""
        now = self._services.clock.now()
        status = replace(
            status, phase=Phase.APPLYING, reason=planned.summary, since=now, last_run=self._run.id
        )
        self._note_commits()
        self._run = replace(self._run, attempt=status.retry.attempts)
        self._services.writes.flush()
        self._write(status, with_run=True)
        self.is_open = True
        self._logger.applying(self._run, status.retry.attempts)
        return self._services.notifier.post_status(status)

    def progress(self, entries: Sequence[TimelineEntry], write: bool = True) -> None:
        for entry in entries:
            self._logger.happened(entry)
            if entry.when and entry.outcome:
                self._count_provisioner(entry)
        self._run = with_failures(self._run, entries)
        self._unwritten += entries
        if write and self.is_open:
            self._batches += 1
            self._services.writes.add(partial(self._write_batch, self._batches, self._unwritten))
            self._unwritten = []

    def applied(
        self, planned: Planned, result: Applied, before: StackStatus, status: StackStatus
    ) -> None:
        self.progress(result.entries, write=False)
        self._logger.warned([text for text in result.warnings if text not in planned.warnings])
        self.noted(planned.dropped)
        self._changed_something = planned.visible
        if result.errors:
            self._changes = [planned.steps[position] for position in sorted(result.undone)]
        self._take_inventory(result.inventory)
        self._run = with_skipped(self._run, {planned.steps[at].address for at in result.undone})
        done = Counter(before.plan.changes) - Counter(status.plan.changes)
        self._run = replace(self._run, applied=dict(done))
        for action, count in done.items():
            self._metrics.count(table.APPLIED_CHANGES, self._name, action, by=count)
        steps = (step for n, step in enumerate(planned.steps) if n not in result.undone)
        causes = Counter(step.cause for step in steps if step.cause and step.action != "read")
        for cause, count in causes.items():
            self._metrics.count(table.CHANGE_CAUSES, self._name, cause, by=count)
        left = set(status.drift.unhealed)
        healed = Counter(d.resource_type for d in before.drift.objects if d.address not in left)
        for resource_type, count in healed.items():
            self._metrics.count(table.DRIFT_HEALED, self._name, resource_type, by=count)

    def fault(self, fault: Exception) -> RunFailed:
        self._logger.fault()
        return RunFailed(fault_reason(fault))

    def outcome(self, stop: RunStopped | None) -> RunOutcome:
        if stop is None:
            return RunOutcome.APPLIED if self._changed_something else RunOutcome.UNCHANGED
        before, limit = self._request.status, self._request.definition.entry.retry.attempts
        is_resumed = before.phase is Phase.PENDING and before.retry.attempts >= limit
        was_stalled = before.phase is Phase.STALLED or is_resumed
        is_new_stop = isinstance(stop, RunStalled) and not was_stalled
        return (
            RunOutcome.FAILED if isinstance(stop, RunFailed) or is_new_stop else RunOutcome.DEFERRED
        )

    def close(
        self, status: StackStatus, outcome: RunOutcome, stop: RunStopped | None
    ) -> tuple[StackStatus, bool]:
        """Records the end of the run. Returns the status, and whether it is saved or queued."""
        request, before = self._request, self._request.status
        now = self._services.clock.monotonic()
        seconds = now - self._started
        self._metrics.count(table.RUNS, self._name, request.trigger, outcome)
        if outcome is RunOutcome.APPLIED and request.changed_at is not None:
            self._metrics.observe(table.CHANGE_TO_APPLIED, now - request.changed_at)
        self._run = replace(
            self._run,
            finished=self._services.clock.now(),
            outcome=outcome,
            status=status.phase,
            reason=status.reason,
        )
        is_news = request.trigger not in _ROUTINE or _essentials(status) != _essentials(before)
        if isinstance(stop, WaitingForRetry):  # The history has the failure already.
            is_news = _drifted(status) != _drifted(before)
        is_notable = self.is_open or bool(self._run.notes) or is_news
        if is_notable:
            self._note_commits()
            status = replace(status, last_run=self._run.id)
        self._logger.noted(self._run.notes)
        is_worth_recalling = self._services.once or status.phase is not Phase.SYNCED
        if is_notable or (request.trigger is Trigger.START and is_worth_recalling):
            self._logger.ended(self._run, seconds, stop.seconds if stop else None)
        status = replace(status, last_duration=round(seconds, 3))
        if self._services.peers.owns(self._name):  # Or else its successor has a newer status.
            status = self._services.notifier.notify_run(status, self._run, self._changes)
        if is_notable or self._parts or self._inventories or _durable(status) != _durable(before):
            self._services.writes.write_or_add(partial(self._write, status, with_run=is_notable))
            return status, True
        return status, False

    def _take_inventory(self, update: InventoryUpdate | None) -> None:
        if update:
            self._inventories.append(update)
            if update.view is not None:
                self._parts[StackPart.INVENTORY] = update.view

    def _note_commits(self) -> None:
        """It may call git, so it is left until the run is known to go into the history."""
        status, revision = self._request.status, self._request.revision
        if revision and not self.is_open:
            seen = status.revision.id if status.revision else ""
            since = status.synced_revision or (seen if seen != revision.id else "")
            found = self._request.source.commits(since, revision)
            commits = commit_views(found)
            self._run = replace(self._run, commits=commits, commit_count=len(commits))

    def _count_provisioner(self, entry: TimelineEntry) -> None:
        labels = self._name, entry.step, entry.when
        self._metrics.count(table.PROVISIONER_RUNS, *labels, entry.outcome)
        if entry.outcome == Outcome.FAILURE:
            self._metrics.count(table.PROVISIONER_FAILURES, *labels)
        if entry.outcome != Outcome.SKIPPED:
            self._metrics.observe(table.PROVISIONER_DURATION, entry.seconds, entry.step)

    def _write_batch(self, position: int, entries: Sequence[TimelineEntry]) -> None:
        with self._services.database.writing(self._name) as connection:
            self._services.runs.append_in(connection, self._run.id, position, entries)

    def _write(self, status: StackStatus, with_run: bool) -> None:
        stacks, runs = self._services.stacks, self._services.runs
        with self._services.database.writing(self._name) as connection:
            stacks.put_in(connection, [status])
            stacks.put_parts_in(connection, self._name, self._parts)
            for update in self._inventories:
                stacks.objects.put_in(connection, self._name, update.objects, update.is_whole)
            if with_run and self.is_open:
                runs.update_in(connection, self._run)
            elif with_run:
                runs.add_in(connection, self._run, self._view)
            if self._unwritten and with_run:
                runs.append_in(connection, self._run.id, self._batches + 1, self._unwritten)
        self._parts, self._inventories = {}, []


def record_dropped(services: Services, status: StackStatus, notes: tuple[str, ...]) -> None:
    """Gives commands that no run has come to an entry of their own in the history."""
    now = services.clock.now()
    run = RunSummary(
        id=token_hex(6),
        stack=status.name,
        trigger=Trigger.OPERATOR,
        revision=revision_view(status.revision),
        started=now,
        finished=now,
        outcome=RunOutcome.DEFERRED,
        status=status.phase,
        reason=notes[0],
        notes=notes,
    )

    def write() -> None:
        with services.database.writing(run.stack) as connection:
            services.runs.add_in(connection, run, None)

    RunLogger(run).noted(notes)
    services.writes.add(write)


def _essentials(status: StackStatus) -> tuple[object, ...]:
    """An error's details may differ each time, as with a request id, so only its start counts."""
    plan_id = "" if status.phase in (Phase.FAILED, Phase.STALLED) else status.plan.id
    return status.phase, status.reason.partition("\n")[0], plan_id, _drifted(status)


def _drifted(status: StackStatus) -> list[str]:
    return [drift.address for drift in status.drift.objects]


def _durable(status: StackStatus) -> StackStatus:
    drift = replace(status.drift, last_check=None, longest_interval=0.0)
    state = replace(status.state, masked=0)  # A token that is new at every check changes it.
    return replace(status, last_success=None, drift=drift, last_duration=0.0, state=state)


def _requester(request: RunRequest) -> str:
    asked = request.operator
    if request.trigger is Trigger.RESUME or asked.accept != request.status.handled.accept:
        return asked.resumed_by
    if request.trigger is Trigger.OPERATOR:
        return asked.operations.last_by
    return asked.synced_by if request.trigger is Trigger.SYNC else ""
