"""One run of one stack, as the main process conducts it.

Each step either returns or raises a `RunStopped`, whose type says what happens next. Every path
leads to one exit, which sets the status, the next run and the metrics. The stack's worker plans,
judges and applies.
"""

from __future__ import annotations

import time
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from reconciler.daemon.approvals import Tally
from reconciler.daemon.change_events.ids import ObjectIds
from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.database.masking import mask_stored
from reconciler.daemon.run import commands, duplicates, state_guards, transitions
from reconciler.daemon.run.approvals import count_approvals
from reconciler.daemon.run.causes import has_earlier_revision, with_settled_causes
from reconciler.daemon.run.directory_edits import await_stillness, confirm_files
from reconciler.daemon.run.job import job_for, may_refresh_minimally
from reconciler.daemon.run.outcomes import (
    RunDeferred,
    RunFailed,
    RunStalled,
    RunStopped,
    RunSuperseded,
    WaitingForFiles,
    WaitingForRetry,
    WaitingForStack,
)
from reconciler.daemon.run.recorder import RunRecorder
from reconciler.daemon.run.request import ControllerView, RunRequest, RunResult, Services
from reconciler.daemon.run.trailers import bind_earlier_trailers, with_new_trailers
from reconciler.daemon.status import Phase, Stall, Trigger
from reconciler.daemon.workers.handle import WorkerLost
from reconciler.daemon.workers.messages import (
    Applied,
    Failed,
    FailureKind,
    Job,
    Planned,
    WorkerCommand,
)
from reconciler.daemon.workers.session import WorkerSession
from reconciler.engine.secrets import Secrets
from reconciler.language.diagnostics import DiagnosticError
from reconciler.policy.model import Decision, Verdict
from reconciler.sources.base import Revision

_LOCK_RETRY_SECONDS = _OUTAGE_RETRY_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 3600.0
_PHASE_BY_DECISION = {
    Decision.HOLD: Phase.HELD,
    Decision.DENY: Phase.DENIED,
    Decision.WAIT: Phase.WAITING,
}


class Run:
    def __init__(self, request: RunRequest, services: Services, controller: ControllerView) -> None:
        self._request, self._services, self._controller = request, services, controller
        self._as_started = request
        """With the answers that the controller knew of, which may have been cleared since."""
        self._name, self._settings = request.status.name, request.definition.entry
        self._accepting = request.operator.accept != request.status.handled.accept
        self._status = duplicates.begun(transitions.begun(request), request)
        self._asked = request.operator.operations
        self._status = commands.begun(self._status, self._asked)
        self._recorder = RunRecorder(request, services)
        self._plan_seconds, self._has_planned = 0.0, False
        self._replaced = self._is_minimal = False
        self._if_superseded = request.status
        self._creating_since: datetime | None = None
        self._reads: dict[str, int] | None = None
        self._object_ids: ObjectIds | None = None

    def reconcile(self) -> RunResult:
        try:
            self._take_trailers()
            revision = self._take_revision()
            self._reread_answers()
            job = self._job(revision)
            while (planned := self._plan_and_apply(job)).change_ids:
                job = self._settle_causes(job, planned)
            self._status = transitions.settled(self._status, planned, self._request.trigger)
        except RunStopped as stop:
            return self._exit(stop)
        except DatabaseError as problem:
            return self._exit(RunFailed(str(problem), _OUTAGE_RETRY_SECONDS))
        except DiagnosticError as problem:
            return self._exit(RunFailed(str(problem)))
        except Exception as fault:
            return self._exit(self._recorder.fault(fault))
        return self._exit(None)

    def _plan_and_apply(self, job: Job) -> Planned:
        with self._session(job) as worker:
            planned = self._plan(worker, job.revision)
            if planned.change_ids:
                return planned
            self._mask_history(planned)
            self._check_sync(planned)
            self._check_commands(planned)
            self._claim_state(planned)
            self._record_plan(planned)
            if planned.verdict and self._may_apply(planned, planned.verdict):
                self._apply(worker, planned)
        return planned

    def _session(self, job: Job) -> AbstractContextManager[WorkerSession]:
        is_push = not (self._request.trigger.is_routine or self._request.trigger is Trigger.START)
        return self._services.pool.session(
            job, is_push, lambda is_waiting: self._controller.set_waiting(self._name, is_waiting)
        )

    def _settle_causes(self, job: Job, planned: Planned) -> Job:
        now = self._services.clock.now()
        return with_settled_causes(job, planned.change_ids, self._request, self._plan_only, now)

    def _take_trailers(self) -> None:
        holds, notes = with_new_trailers(self._status.holds, self._request)
        self._status = transitions.with_holds(self._status, holds)
        self._recorder.noted(notes)

    def _take_revision(self) -> Revision:
        request = self._request
        if request.cycle:
            raise RunFailed(f"The stacks depend on each other: {request.cycle}")
        if request.revision is None:
            raise RunFailed(request.unreadable or request.poller.error)
        if not self._accepting:
            state_guards.check_source(self._status, request.poller.source.identity)
        return request.revision

    def _reread_answers(self) -> None:
        """The last run may have cleared an approval or a rejection."""
        known = self._as_started.operator
        if known.approved or known.rejected:
            self._services.writes.flush()
            stored = self._services.stacks.requests(self._name)[self._name]
            approved = known.approved if stored.approved == known.approved else ""
            operator = replace(known, approved=approved, rejected=stored.rejected)
            self._request = replace(self._request, operator=operator)

    def _job(self, revision: Revision) -> Job:
        request, lease = self._request, self._services.peers.lease(self._name)
        self._status = duplicates.with_renames(self._status, request.layout, self._services.stacks)
        job = job_for(request, self._status, revision, self._services.key, lease)
        job = replace(job, commands=tuple(self._status.open_commands(self._asked)))
        holds, notes = bind_earlier_trailers(job, request.poller.source, self._plan_only)
        self._status = transitions.with_holds(self._status, holds)
        self._recorder.noted(notes)
        database, now = self._services.database, self._services.clock.now()
        evidence = duplicates.evidence(self._status, request, revision, database, now)
        job = replace(job, events=request.events, indexed_state=request.indexed_state)
        # A token may be new at every check, so one masks only in place of a run that has failed.
        if not request.trigger.is_check or request.status.phase is Phase.FAILED:
            job = replace(job, masked_history=self._status.masked_history)
        may_ask = has_earlier_revision(request, revision)
        minimal = not self._services.once and may_refresh_minimally(request, self._status, now)
        if (approved := request.operator.approved) and not self._approvals(approved).missing:
            job = replace(job, approved=approved)
        return replace(
            job, holds=holds, duplicates=evidence, may_ask_causes=may_ask, minimal_refresh=minimal
        )

    def _approvals(self, plan_id: str) -> Tally:
        database, now = self._services.database, self._services.clock.now()
        return count_approvals(self._request, self._status, plan_id, database, now)

    def _plan_only(self, job: Job) -> Planned | None:
        with self._session(job) as worker:
            report = worker.receive_within(self._settings.plan_timeout)
        if not self._controller.is_current(self._as_started):
            raise RunSuperseded
        return report if isinstance(report, Planned) else None

    def _plan(self, worker: WorkerSession, revision: Revision) -> Planned:
        started, limit = time.time(), self._settings.plan_timeout
        report = worker.receive_within(limit)
        self._plan_seconds = max(0.0, self._recorder.phase_ended("plan") - worker.waited)
        self._has_planned = isinstance(report, Planned)
        self._is_minimal = isinstance(report, Planned) and report.is_minimal
        if report is None:
            raise RunFailed(f"The plan took longer than plan_timeout, {limit:g}s, and was ended.")
        self._note_unsettled(report)
        if isinstance(report, Planned | Failed) and report.throttled:
            now = self._services.clock.now()
            self._status = transitions.throttled(self._status, report.throttled, now)
            self._recorder.throttled(report.throttled)
        if revision.in_place and not (isinstance(report, Planned) and report.verdict is None):
            inputs = report.inputs if isinstance(report, Planned) else (self._status.path,)
            confirm_files(self._request.poller, revision, inputs, started)
        if isinstance(report, Planned):
            self._reads, self._object_ids = report.reads, report.object_ids
            return report
        is_collateral = isinstance(report, WorkerLost) and not report.alone
        if is_collateral or not self._controller.is_current(self._as_started):
            raise RunSuperseded
        stop = self._stop_for(report)
        if isinstance(stop, RunFailed):
            self._status = transitions.plan_failed(self._status)
            if blocker := self._controller.blocker(self._name, folder_gone=False):
                raise WaitingForStack(f"{blocker}\nThat may be why the plan fails:\n{stop.reason}")
        raise stop

    def _note_unsettled(self, report: object) -> None:
        """An acceptance covers only the creates that the stack had named before it was given."""
        if self._accepting:
            self._recorder.creates_accepted(self._status.unsettled.values())
        named = report.unsettled if isinstance(report, Failed) else {}
        self._status = transitions.creates_named(self._status, named)

    def _mask_history(self, planned: Planned) -> None:
        if new := planned.new_secrets:
            secrets = Secrets()
            if new.texts and self._status.last_run:
                secrets.learn_given(sorted(new.texts, key=len), {})
                self._services.writes.flush()
                mask_stored(self._services.database, self._name, self._settings.source, secrets)
            self._status = transitions.history_masked(self._status, new.digest, secrets)

    def _check_sync(self, planned: Planned) -> None:
        """A sync that has to wait undoes only the drift that there was when it was asked for."""
        drift = self._status.drift
        is_waiting = drift.heal_requested and self._request.trigger is not Trigger.SYNC
        if is_waiting and transitions.has_new_drift(self._status, planned):
            self._if_superseded = transitions.sync_expired(self._request.status)
            raise RunSuperseded

    def _check_commands(self, planned: Planned) -> None:
        self._status = commands.ended(self._status, planned.left_out)
        if reasons := commands.unwanted(self._status, self._asked, planned):
            self._status = commands.ended(self._status, reasons)
            raise RunDeferred(
                Phase.PENDING, "A command was dropped, so the stack is planned again without it.", 0
            )

    def _claim_state(self, planned: Planned) -> None:
        status, found, identity = self._status, planned.state, self._request.poller.source.identity
        claims, stacks = state_guards.claims_of(found), self._services.stacks
        # Only an acceptance of this stall takes a state over, so no other stall replaces it.
        is_contested = status.stall is Stall.STATE_CLAIMED
        if not (self._accepting or (is_contested and stacks.rival(self._name, claims))):
            state_guards.check_state(status, found)
        is_own = claims == state_guards.claims_of(status.state) and not status.stall
        # A check needs no database, since a stack that loses its state is given a run of its own.
        # That run may have failed, or found the state locked, before it came this far.
        was_cut_short = self._request.status.phase in (Phase.FAILED, Phase.WAITING)
        if is_own and not planned.verdict and (was_cut_short or not self._request.trigger.is_check):
            is_own = not stacks.rival(self._name, claims)
        if planned.verdict or self._accepting or not is_own:
            self._services.writes.flush()
            if rival := stacks.claim(self._name, claims, by_force=self._accepting and is_contested):
                self._replaced = planned.folder_gone
                raise state_guards.claimed_by(rival, status, found)
            if self._accepting:
                self._controller.report_takeover()
        self._status = transitions.claimed(status, found, identity)

    def _record_plan(self, planned: Planned) -> None:
        before = self._status
        self._status = transitions.planned(before, planned, self._services.clock.now())
        self._status = duplicates.planned(self._status, before, planned)
        self._recorder.planned(planned, before, self._status)
        for answer in ("approved", "rejected"):
            # An answer is to one plan. It does not come back to life if that plan does.
            if (answered := getattr(self._request.operator, answer)) not in (
                "",
                self._status.plan.id,
            ):
                self._services.stacks.clear_answer(self._name, answer, answered)

    def _may_apply(self, planned: Planned, verdict: Verdict) -> bool:
        self._reread_answers()  # To the controller, a second rejection of one plan is nothing new.
        requests, status = self._request.operator, self._status
        if verdict.decision is Decision.OBSERVE:
            if not planned.visible:
                return False
            phase = Phase.DRIFTED if status.drift.objects else Phase.PENDING
            raise RunDeferred(phase, f"Observing only. The plan has {planned.summary}.")
        if verdict.plan_id == requests.rejected:
            approve = f"`reconciler approve {self._name} {requests.rejected}`"
            remedy = f"Change the configuration, or apply it after all with {approve}."
            raise RunDeferred(
                Phase.DENIED, f"The plan was rejected by {requests.rejecter}.\n{remedy}"
            )
        approvals = self._take_approvals(verdict)
        is_ordered = planned.visible and not transitions.only_heals(status, planned)
        is_ordered = is_ordered and not self._request.bypass(status)
        if is_ordered and (blocker := self._controller.blocker(self._name, planned.folder_gone)):
            raise WaitingForStack(blocker)
        if verdict.decision is not Decision.APPLY:
            due = min(filter(None, [verdict.opens_at, approvals.expires_at]), default=None)
            parts = [verdict.explanation]
            if verdict.decision is Decision.HOLD:
                parts.append(approvals.explanation)
                parts.append(self._controller.consult_previews(self._request, status, planned.view))
            reason = "\n".join(filter(None, parts))
            raise RunDeferred(_PHASE_BY_DECISION[verdict.decision], reason, self._until(due))
        if planned.visible:
            self._pace_attempts()
        if planned.loses_objects and self._request.revision:
            await_stillness(self._request.poller, self._request.revision, planned.inputs)
        if not self._controller.is_current(self._as_started):
            raise RunSuperseded
        return True

    def _take_approvals(self, verdict: Verdict) -> Tally:
        """Counts them again, since one may have expired while the stack was planned."""
        if not (verdict.by_approval or verdict.decision is Decision.HOLD):
            if self._request.operator.approved == verdict.plan_id:  # It may have been rejected.
                self._recorder.approved(self._approvals(verdict.plan_id))
            return Tally()
        count = self._approvals(verdict.plan_id)
        if verdict.by_approval:
            if count.missing:
                # New inputs can bring new authors, whom the next run has to know before it plans.
                inputs = {*(self._if_superseded.inputs or ()), *(self._status.inputs or ())}
                self._if_superseded = replace(self._if_superseded, inputs=tuple(sorted(inputs)))
                raise RunSuperseded
            self._recorder.approved(count)
        plan = replace(
            self._status.plan, approvals=count.approvals, approvals_missing=count.missing
        )
        self._status = replace(self._status, plan=plan)
        return count

    def _pace_attempts(self) -> None:
        status = self._status
        if status.retry.attempts >= self._settings.retry.attempts:
            raise state_guards.out_of_attempts(status)
        left = self._until(status.retry.due_at)
        is_due = self._services.once or self._request.trigger in (Trigger.RETRY, Trigger.APPROVAL)
        if left and not is_due:
            raise WaitingForRetry(status.retry.failure, left)

    def _apply(self, worker: WorkerSession, planned: Planned) -> None:
        before = self._status = duplicates.apply_started(self._status, planned)
        if planned.visible:
            # The attempt is on disk before it starts, so one that kills the daemon counts too.
            started = commands.attempt_started(transitions.attempt_started(before), self._asked)
            self._status = self._recorder.applying(started, planned)
            self._controller.publish(self._status)
            # If the folder was renamed, the new name may have found no objects here and gone ahead.
            # One that looks from now on finds the attempt.
            if not before.may_have_objects and self._controller.has_lost_folder(self._request):
                self._status = transitions.attempt_withdrawn(self._status, before.retry)
                raise RunSuperseded
        if any(step.action in ("create", "replace") for step in planned.steps):
            self._creating_since = self._services.clock.now()
        worker.send(WorkerCommand.APPLY)
        report = worker.follow_apply(self._recorder.progress, self._settings.longest_silence)
        self._recorder.phase_ended("apply")
        if isinstance(report, Applied):
            self._object_ids = report.object_ids
            self._status = transitions.applied(self._status, planned, report)
            self._status = commands.applied(self._status, planned, report)
            self._recorder.applied(planned, report, before, self._status)
            if not (report.errors or report.interrupted):
                return self._conclude_apply(planned)
        stop = self._stop_for(report)
        if isinstance(stop, RunFailed) and planned.visible:
            raise self._after_failed_attempt(stop.reason)
        self._status = transitions.attempt_withdrawn(self._status, before.retry)
        raise stop

    def _conclude_apply(self, planned: Planned) -> None:
        """The apply has succeeded, whether or not the database can be written just now."""
        stacks, write = self._services.stacks, self._services.writes.write_or_add
        if approved := self._request.operator.approved:
            write(partial(stacks.clear_answer, self._name, "approved", approved))
        claims = state_guards.claims_of(self._status.state)
        if claims != state_guards.claims_of(planned.state):
            write(partial(stacks.claim, self._name, claims))

    def _after_failed_attempt(self, failure: str) -> RunStopped:
        retry, attempts = self._settings.retry, self._status.retry.attempts
        first = retry.delay
        if "delay" not in retry.model_fields_set:
            first = min(first, self._settings.drift.interval or first)
        delay = min(first * 2 ** min(attempts - 1, 30), max(first, _LONGEST_RETRY_SECONDS))
        due_at = self._services.clock.now() + timedelta(seconds=delay)
        self._status = transitions.attempt_failed(self._status, failure, due_at)
        self._status = commands.attempt_failed(self._status, self._asked, failure)
        return RunFailed(failure, delay)

    def _stop_for(self, report: object) -> RunStopped:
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
                return state_guards.needs_person(report, self._name)
            case Failed(cause=FailureKind.ERROR):
                return RunFailed(report.message)
        return RunSuperseded()

    def _exit(self, stop: RunStopped | None) -> RunResult:
        request, now = self._request, self._services.clock.now()
        if isinstance(stop, RunSuperseded):
            if not self._recorder.is_open:
                return RunResult(status=self._if_superseded, again=True)
            stop = RunDeferred(Phase.PENDING, "The plan was out of date before the apply began.", 0)
        outcome = self._recorder.outcome(stop)
        if (
            isinstance(stop, RunFailed)
            and self._status.retry.attempts >= self._settings.retry.attempts
        ):
            stop = state_guards.out_of_attempts(self._status)
        status = commands.stopped(self._status, self._asked, stop) if stop else self._status
        retry_in = stop.seconds if stop else None
        if len(status.open_commands(self._asked)) < len(self._status.open_commands(self._asked)):
            # The command may have been all that stopped the stack.
            retry_in = None if isinstance(stop, RunStalled) else 0
        self._recorder.noted([*commands.notes(request.status, status, self._asked)])
        status = transitions.ended(status, request.status, stop, now)
        status, saved = self._recorder.close(status, outcome, stop)
        return RunResult(
            status=status,
            saved=saved,
            retry_in=retry_in,
            planned=self._has_planned,
            is_minimal=self._is_minimal,
            plan_seconds=self._plan_seconds,
            created_during=(self._creating_since, now) if self._creating_since else None,
            reads=self._reads,
            object_ids=self._object_ids,
            awaited=isinstance(stop, WaitingForFiles),
            blocked=isinstance(stop, WaitingForStack),
            replaced=self._replaced,
        )

    def _until(self, moment: datetime | None) -> float | None:
        return max(0.0, (moment - self._services.clock.now()).total_seconds()) if moment else None
