"""One run of one stack, as the main process conducts it.

Each step either returns or raises a `RunStopped`, whose type says what happens next. Every path
leads to one exit, which sets the status, the next run and the metrics. The stack's worker plans,
judges and applies.
"""

from __future__ import annotations

import time
from datetime import datetime, timedelta
from typing import Any

from msgspec import structs

from reconciler.daemon.database.runs import CUT_OFF
from reconciler.daemon.run import state_guards, transitions
from reconciler.daemon.run.in_place import confirm_files
from reconciler.daemon.run.outcomes import (
    RunDeferred,
    RunFailed,
    RunStopped,
    RunSuperseded,
    WaitingForStack,
)
from reconciler.daemon.run.recorder import RunRecorder
from reconciler.daemon.run.request import ControllerView, RunRequest, RunResult, Services
from reconciler.daemon.status import Phase, Trigger
from reconciler.daemon.workers.handle import WorkerLost
from reconciler.daemon.workers.messages import (
    Applied,
    Failed,
    FailureKind,
    Job,
    Planned,
    Progress,
    WorkerCommand,
)
from reconciler.daemon.workers.session import WorkerSession
from reconciler.language.diagnostics import DiagnosticError
from reconciler.policy.model import Decision, Verdict
from reconciler.sources.base import Revision

_LOCK_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 3600.0
_STATUS_BY_DECISION = {
    Decision.HOLD: Phase.HELD,
    Decision.DENY: Phase.DENIED,
    Decision.WAIT: Phase.WAITING,
}


class Run:
    def __init__(self, turn: RunRequest, services: Services, fleet: ControllerView) -> None:
        self._turn, self._services, self._fleet = turn, services, fleet
        self._name, self._settings = turn.memory.name, turn.definition.entry
        self._accepting = turn.orders.accept != turn.memory.accept_done
        self._memory = transitions.begun(turn)
        self._chronicle = RunRecorder(turn, services)
        self._plan_seconds = 0.0
        self._replaced = False

    def reconcile(self) -> RunResult:
        try:
            revision = self._take_revision()
            with self._services.pool.converse(self._job(revision)) as worker:
                planned = self._plan(worker, revision)
                self._claim_state(planned)
                self._take_note(planned)
                if planned.verdict and self._may_apply(planned, planned.verdict):
                    self._apply(worker, planned)
            self._memory = transitions.settled(self._memory, planned, self._turn.trigger)
        except RunStopped as halt:
            return self._exit(halt)
        except DiagnosticError as problem:
            return self._exit(RunFailed(str(problem)))
        return self._exit(None)

    def _take_revision(self) -> Revision:
        turn = self._turn
        if turn.cycle:
            raise RunFailed(f"The stacks depend on each other: {turn.cycle}")
        if turn.revision is None:
            raise RunFailed(turn.feed.error)
        if not self._accepting:
            state_guards.check_source(self._memory, turn.feed.source.identity)
        return turn.revision

    def _job(self, revision: Revision) -> Job:
        memory, turn = self._memory, self._turn
        trailers = turn.feed.source.allowed_destroys
        return Job(
            spec=turn.definition.spec,
            revision=revision,
            key=self._services.key,
            lease=self._services.peers.lease(self._name),
            state=memory.state,
            settled_at=memory.settled_at,
            heal_drift=self._settings.drift.heal or memory.healing,
            left_alone=memory.left_alone,
            allowed_destroys=trailers(memory.synced_revision or None, revision),
            approved=turn.orders.approved,
            accept=self._accepting,
            try_lock=memory.status is Phase.WAITING,
            shown_plan=memory.plan_id if turn.trigger is Trigger.TIMER else "",
        )

    def _plan(self, worker: WorkerSession, revision: Revision) -> Planned:
        started, limit = time.time(), self._settings.plan_timeout
        report = worker.receive(limit)
        self._plan_seconds = self._chronicle.phase_ended("plan")
        if report is None:
            worker.send(WorkerCommand.ABORT)
            raise RunFailed(f"The plan took longer than plan_timeout, {limit:g}s, and was ended.")
        if revision.in_place and not (isinstance(report, Planned) and report.verdict is None):
            inputs = report.inputs if isinstance(report, Planned) else (self._memory.path,)
            confirm_files(self._turn.feed, revision, inputs, started)
        if isinstance(report, Planned):
            return report
        is_bystander = isinstance(report, WorkerLost) and not report.alone
        if is_bystander or not self._fleet.is_current(self._turn):
            raise RunSuperseded
        halt = self._halt_for(report)
        if isinstance(halt, RunFailed):
            self._remember(plan_id="", pending={})
            if blocker := self._fleet.blocker(self._name, folder_gone=False):
                raise WaitingForStack(f"{blocker}\nThat may be why the plan fails:\n{halt.reason}")
        raise halt

    def _claim_state(self, planned: Planned) -> None:
        memory, found, identity = self._memory, planned.state, self._turn.feed.source.identity
        if not self._accepting:
            state_guards.check_state(memory, found)
            if not memory.state.backend:
                orphan = self._fleet.predecessor(self._name, identity)
                state_guards.check_predecessor(self._name, found, orphan)
        claims = state_guards.claims_of(found)
        if planned.verdict or self._accepting or claims != state_guards.claims_of(memory.state):
            rival = self._services.stacks.claim(self._name, claims, by_force=self._accepting)
            if rival:
                self._replaced = planned.folder_gone
                raise state_guards.claimed_by(rival, self._name, found)
        self._remember(state=found, source_identity=identity)

    def _take_note(self, planned: Planned) -> None:
        before = self._memory
        self._memory = transitions.planned(before, planned, self._services.clock())
        self._chronicle.planned(planned, before, self._memory)
        for order in ("approved", "rejected"):
            # An answer is to one plan. It does not come back to life if that plan does.
            if (answered := getattr(self._turn.orders, order)) not in ("", self._memory.plan_id):
                self._services.stacks.spend(self._name, order, answered)

    def _may_apply(self, planned: Planned, verdict: Verdict) -> bool:
        orders, memory = self._turn.orders, self._memory
        if verdict.decision is Decision.OBSERVE:
            if not planned.visible:
                return False
            status = Phase.DRIFTED if memory.drift else Phase.PENDING
            raise RunDeferred(status, f"Observing only. The plan has {planned.summary}.")
        if verdict.plan_id == orders.rejected:
            approve = f"`reconciler approve {self._name} {orders.rejected}`"
            way_on = f"Change the configuration, or apply it after all with {approve}."
            raise RunDeferred(
                Phase.DENIED, f"The plan was rejected by {orders.rejecter}.\n{way_on}"
            )
        if planned.visible and (blocker := self._fleet.blocker(self._name, planned.folder_gone)):
            raise WaitingForStack(blocker)
        if verdict.decision is not Decision.APPLY:
            opens_in = self._until(verdict.opens_at)
            raise RunDeferred(_STATUS_BY_DECISION[verdict.decision], verdict.explanation, opens_in)
        if planned.visible:
            self._pace_attempts()
        if not self._fleet.is_current(self._turn):
            raise RunSuperseded
        return True

    def _pace_attempts(self) -> None:
        memory = self._memory
        if memory.attempts >= self._settings.retry.attempts:
            raise state_guards.out_of_attempts(memory)
        left = self._until(memory.retry_at)
        is_due = self._services.once or self._turn.trigger in (Trigger.RETRY, Trigger.APPROVAL)
        if left and not is_due:
            raise RunDeferred(Phase.FAILED, memory.failure, left)

    def _apply(self, worker: WorkerSession, planned: Planned) -> None:
        before = self._memory
        if planned.visible:
            # The attempt is on disk before it starts, so one that kills the daemon counts too.
            attempt = {"attempts": before.attempts + 1, "failure": CUT_OFF, "retry_at": None}
            self._memory = self._chronicle.applying(structs.replace(before, **attempt), planned)
            self._fleet.publish(self._memory)
        worker.send(WorkerCommand.APPLY)
        while isinstance(report := worker.receive(), Progress):
            self._chronicle.progress(report.entries)
        self._chronicle.phase_ended("apply")
        if isinstance(report, Applied):
            self._memory = transitions.applied(self._memory, planned, report)
            self._chronicle.applied(planned, report, before, self._memory)
            if not (report.errors or report.interrupted):
                return self._conclude_apply()
        halt = self._halt_for(report)
        if isinstance(halt, RunFailed) and planned.visible:
            raise self._after_failed_attempt(halt.reason)
        self._remember(attempts=before.attempts, failure=before.failure)
        raise halt

    def _conclude_apply(self) -> None:
        if self._turn.orders.approved:
            self._services.stacks.spend(self._name, "approved", self._turn.orders.approved)
        self._services.stacks.claim(self._name, state_guards.claims_of(self._memory.state))

    def _after_failed_attempt(self, failure: str) -> RunStopped:
        retry, attempts = self._settings.retry, self._memory.attempts
        first = retry.delay
        if "delay" not in retry.model_fields_set:
            first = min(first, self._settings.drift.interval or first)
        delay = min(first * 2 ** min(attempts - 1, 30), max(first, _LONGEST_RETRY_SECONDS))
        self._remember(failure=failure, retry_at=self._services.clock() + timedelta(seconds=delay))
        return RunFailed(failure, delay)

    def _halt_for(self, report: object) -> RunStopped:
        match report:
            case WorkerLost():
                return RunFailed(report.why)
            case Applied(errors=errors) if errors:
                return RunFailed(errors)
            case Applied():
                return RunDeferred(Phase.PENDING, "The apply was stopped.", 0)
            case Failed(cause=FailureKind.LOCKED):
                return RunDeferred(Phase.WAITING, report.message, _LOCK_RETRY_SECONDS)
            case Failed(cause=FailureKind.NEEDS_PERSON):
                return state_guards.needs_person(report.message, self._name)
            case Failed(cause=FailureKind.ERROR):
                return RunFailed(report.message)
        return RunSuperseded()

    def _exit(self, halt: RunStopped | None) -> RunResult:
        turn, now = self._turn, self._services.clock()
        if isinstance(halt, RunSuperseded):
            if not self._chronicle.is_open:
                return RunResult(memory=turn.memory, again=True)
            halt = RunDeferred(Phase.PENDING, "The plan was out of date before it began.", 0)
        outcome = self._chronicle.outcome(halt)
        if isinstance(halt, RunFailed) and self._memory.attempts >= self._settings.retry.attempts:
            halt = state_guards.out_of_attempts(self._memory)
        memory = transitions.ended(self._memory, turn.memory, halt, now)
        memory, saved = self._chronicle.close(memory, outcome, halt.seconds if halt else None)
        return RunResult(
            memory=memory,
            saved=saved,
            retry_in=halt.seconds if halt else None,
            plan_seconds=self._plan_seconds,
            blocked=isinstance(halt, WaitingForStack),
            replaced=self._replaced,
        )

    def _until(self, moment: datetime | None) -> float | None:
        return max(0.0, (moment - self._services.clock()).total_seconds()) if moment else None

    def _remember(self, **changes: Any) -> None:
        self._memory = structs.replace(self._memory, **changes)
