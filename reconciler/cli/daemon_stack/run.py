"""A plan or an apply that a command makes on a daemon's stack, under that stack's policy.

The job, the plan's options and the policy's context come from the functions that the daemon's own
runs use. The command adds only its flags, and the approval of the person who confirms it.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import click
from msgspec.structs import replace

from reconciler.cli.daemon_stack.history import CommandRecord, new_run
from reconciler.cli.daemon_stack.opening import DaemonStack
from reconciler.cli.daemon_stack.refusals import (
    refusal,
    require_open,
    require_own_state,
    require_still_files,
)
from reconciler.cli.output.progress import ticking
from reconciler.configuration.inputs import Input, VariableValue, root_values
from reconciler.configuration.loader import NoConfigurationError
from reconciler.daemon.approvals import Tally
from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.history import with_objects, with_skipped
from reconciler.daemon.run import duplicates, transitions
from reconciler.daemon.run.approvals import count_approvals
from reconciler.daemon.run.basis import RunBasis
from reconciler.daemon.run.job import job_for
from reconciler.daemon.run.trailers import with_new_trailers
from reconciler.daemon.stack_status import StateSummary
from reconciler.daemon.stacks.discovery import entry_key
from reconciler.daemon.stacks.impact import Comparison, impact_of
from reconciler.daemon.stacks.layout import StackLayout, StackPath
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.daemon.views import RunObject
from reconciler.daemon.workers import describing
from reconciler.daemon.workers.inventory import summarize_state
from reconciler.daemon.workers.judging import bind_trailers, policy_context
from reconciler.daemon.workers.messages import Job
from reconciler.daemon.workers.runner import now, plan_options
from reconciler.daemon.workers.timeline import TimelineBuffer
from reconciler.engine.engine import Engine
from reconciler.engine.events import Event, Observer
from reconciler.engine.plan import Action, ApplyResult, Plan, PlanMode, PlanOptions, RefreshScope
from reconciler.language.values import UNKNOWN, Value, identical, unmark_deep
from reconciler.policy.guards import loses_objects
from reconciler.policy.judge import judge
from reconciler.policy.model import Decision, PolicyContext, Verdict
from reconciler.policy.plan_id import plan_id
from reconciler.reports.summary import has_changes, summarize, visible_changes
from reconciler.sources.base import with_folders

_BATCH_SECONDS = 0.25
_MEANINGS = {
    Decision.APPLY: "The daemon would apply this plan.",
    Decision.HOLD: "The daemon would hold this plan for an approval.",
    Decision.DENY: "The daemon would refuse this plan.",
    Decision.WAIT: "The daemon would apply this plan once a window opens.",
    Decision.OBSERVE: "The daemon only observes this stack.",
}


class CommandRun:
    """To apply a plan, call `require_open`, `review` and `applying`, in that order."""

    def __init__(self, stack: DaemonStack, engine: Engine, is_preview: bool) -> None:
        """A preview shows what the daemon would do. An apply replaces what the daemon resumes."""
        self._stack, self._engine, self._is_preview = stack, engine, is_preview
        self._basis = _basis(stack)
        self._job = _job(stack, self._basis)
        if (approved := self._basis.operator.approved) and not self._approvals(approved).missing:
            self._job = replace(self._job, approved=approved)
        self._verdict: Verdict | None = None
        self.may_be_empty = self._job.may_be_empty
        """The stack has had a state, so a folder that is gone is planned as empty."""

    def options(self, asked: PlanOptions) -> PlanOptions:
        """Drift that the daemon leaves alone is left alone here too, unless a flag is about it."""
        options = plan_options(self._job, self._engine)
        if asked.mode is not PlanMode.NORMAL:
            options = replace(options, heal_drift=True, snoozed=frozenset(), suspended=frozenset())
        return replace(
            options,
            mode=asked.mode,
            targets=asked.targets,
            excludes=asked.excludes,
            replace=asked.replace,
            import_id=asked.import_id,
            variables=self._overridden(),
            refresh=asked.refresh,
            refresh_scope=asked.refresh_scope,
            resume_provisioning=options.resume_provisioning and self._is_preview,
            first_planned_at=asked.first_planned_at or options.first_planned_at,
            suspended=options.suspended - set(asked.replace),
        )

    def verdict_text(self, plan: Plan) -> str:
        if not plan.needs_apply:
            return "Verdict: apply. There is nothing to do."
        verdict = judge(plan, self._job.spec.policy, self._context(plan))
        heading = f"Verdict: {verdict.decision}. {_MEANINGS[verdict.decision]}"
        return "\n".join(filter(None, [heading, verdict.explanation]))

    def require_open(self, accept_unsettled: bool) -> None:
        if accept_unsettled:
            detail = f"Use `reconciler resume --accept {self._stack.name}`."
            raise refusal("The flag --accept-unsettled is not for a daemon's stack", detail)
        require_open(self._stack)

    def plan_again(self, saved: Plan, plan: Callable[[PlanOptions], Plan]) -> Plan:
        """A saved plan may be of any files, so it stands only if the stack's own give the same."""
        engine = self._engine
        own = self._values(self._stack.stack.inputs)
        values = {name: unmark_deep(value) for name, value in saved.variables.items()}
        others = [VariableValue(n, values[n]) for n in _differing(values, own)]
        engine.stack = replace(engine.stack, inputs=[*engine.stack.inputs, *others])
        kept = saved.records.kept
        fresh = plan(replace(saved.options, first_planned_at=kept.time if kept else None))
        context = self._context(fresh)
        if fresh.snapshot.version != saved.snapshot.version:
            raise refusal("The plan is stale", "The state has changed since. Plan again.")
        if plan_id(fresh, context) != plan_id(saved, context):
            detail = f"A new plan of {self._stack.files} has different changes. Plan again."
            raise refusal("The saved plan is not the stack's plan", detail)
        return fresh

    def review(self, plan: Plan) -> str:
        """Raises if no approval gets the plan applied now. Returns why it is held, if it is."""
        is_whole = plan.options.refresh and plan.options.refresh_scope is RefreshScope.ALL
        if not is_whole and plan.options.mode is not PlanMode.IMPORT:
            flag = "--minimal-refresh" if plan.options.refresh else "--refresh=false"
            detail = (
                "The stack's policy needs a plan that has read every object. Leave the flag out."
            )
            raise refusal(f"A daemon's stack is not applied with {flag}", detail)
        require_own_state(self._stack, self._state(plan))
        if not plan.needs_apply:
            return ""
        verdict = judge(plan, self._job.spec.policy, self._context(plan))
        self._verdict = verdict
        if verdict.decision is Decision.HOLD:
            self._approved(plan, verdict)
            hold = verdict.explanation
        elif self._job.approved == _require_apply(verdict).plan_id:
            return ""
        else:
            hold = self._held_by_daemon(plan, verdict)
        if hold and (rule := self._job.spec.policy.approvals) and rule.needs_identity:
            raise refusal(
                "The policy holds this plan, and a prompt cannot approve it",
                f"{hold}\n{self._approvals(verdict.plan_id).explanation}\nOnly a plan that the "
                "daemon holds can get approvals, so commit the change.",
            )
        return hold

    @contextmanager
    def applying(self, plan: Plan, command: str, confirmed: bool) -> Iterator[RecordedApply]:
        """Records the apply that the body makes. `confirmed` means that a person said yes."""
        stack, verdict = self._stack, self._verdict
        if not confirmed and plan.options.mode is PlanMode.NORMAL and loses_objects(plan):
            require_still_files(stack)
        require_open(stack)  # The prompt may have been open for a long time.
        changes = visible_changes(plan) if verdict else []
        run = new_run(stack, plan.secrets.redact_keys(command), "")
        view = None
        if verdict:
            count = self._approvals(verdict.plan_id)
            if self._job.approved == verdict.plan_id and count.missing:
                raise refusal("The plan is no longer approved", count.explanation or "Plan again.")
            approvers = [] if count.missing else [count.approvers]
            verdict, summary = self._approved(plan, verdict), str(summarize(changes))
            steps = describing.steps_of(changes, plan.secrets)
            run = replace(
                run,
                summary=summary,
                causes=dict(Counter(step.cause for step in steps if step.cause)),
                released_by=tuple(
                    dict.fromkeys(bind_trailers(plan, self._job)[0].released.values())
                ),
                notes=tuple(describing.dropped_notes(plan)),
                plan_id=verdict.plan_id,
                verdict=verdict.decision.value,
                approver=", ".join(approvers + [run.requester] * (confirmed or not approvers)),
                approvals=count.counted if approvers else (),
            )
            run = with_objects(run, [RunObject(step.address, step.action) for step in steps])
            view = describing.plan_view(plan, changes, steps, summary, verdict)
        record = CommandRecord(stack, run, plan.secrets)
        is_change = verdict and has_changes(plan)
        with record.running(view, RunOutcome.APPLIED if is_change else RunOutcome.UNCHANGED):
            yield RecordedApply(stack, self._engine, plan, record)
            if verdict and stack.database:
                with suppress(DatabaseError):  # The daemon's next plan drops the approval as well.
                    StackTable(stack.database).clear_answer(stack.name, "approved", verdict.plan_id)

    def _approvals(self, plan_id: str) -> Tally:
        status = replace(self._basis.status, revision=self._stack.files.revision)
        return count_approvals(self._basis, status, plan_id, self._stack.database, now())

    def _overridden(self) -> tuple[str, ...]:
        own, given = self._stack.stack.inputs, self._engine.stack.inputs
        return _differing(self._values(given), self._values(own)) if len(given) > len(own) else ()

    def _values(self, inputs: Sequence[Input]) -> Mapping[str, Value]:
        """A required variable that these inputs do not set is unknown."""
        engine = self._engine
        try:
            module = engine.load().root.module
        except NoConfigurationError:
            return {}
        sources = replace(engine.stack.variable_sources, inputs=inputs)
        return root_values(module, sources, defaults=dict.fromkeys(module.variables, UNKNOWN))[0]

    def _state(self, plan: Plan) -> StateSummary:
        return summarize_state(plan.snapshot, plan.snapshot.backend, self._job.key)

    def _context(self, plan: Plan, approved: str = "") -> PolicyContext:
        job = replace(self._job, state=self._state(plan), approved=approved or self._job.approved)
        return policy_context(job, self._stack.tree, bind_trailers(plan, job)[0])

    def _approved(self, plan: Plan, verdict: Verdict) -> Verdict:
        """Raises unless one approval gets the plan applied now. The check has passed it already."""
        context = self._context(plan, approved=verdict.plan_id)
        return _require_apply(judge(plan, replace(self._job.spec.policy, check=None), context))

    def _held_by_daemon(self, plan: Plan, verdict: Verdict) -> str:
        """The daemon's hold stands, whatever the command's own verdict is.

        Flags can cut a held plan into parts that would each pass, and only the daemon sees what
        other stacks are doing.
        """
        stack = self._stack
        if stack.database is None or stack.status().phase is not Phase.HELD:
            return ""
        if (held := StackTable(stack.database).plan(stack.name)) is None:
            return ""
        if held.id == verdict.plan_id:
            return held.verdict.explanation
        keys = [each.key for each in plan.pending] + [each.key for each in plan.outside_changes]
        ours = {plan.secrets.redact_keys(str(key)) for key in keys}
        if not (shared := [change.address for change in held.changes if change.address in ours]):
            return ""
        return f"The daemon holds a plan that also changes {shared[0]}.\n{held.verdict.explanation}"


class RecordedApply:
    """An apply whose events go to the history, and which a pause stops like any other."""

    def __init__(
        self, stack: DaemonStack, engine: Engine, plan: Plan, record: CommandRecord
    ) -> None:
        self._stack, self._engine, self._plan, self._record = stack, engine, plan, record
        self._timeline = TimelineBuffer(time.monotonic(), plan.secrets)
        self._is_stopping = False

    def __call__(self, observer: Observer) -> ApplyResult:
        def observe(event: Event) -> None:
            self._timeline(event)
            observer(event)

        plan, record = self._plan, self._record
        try:
            with ticking(self._report, _BATCH_SECONDS):
                result = self._engine.apply(plan, self._stack.preparer.guarding(observe))
                self._stack.tree.keep_paths_in(result.snapshot.state)
        finally:
            record.add_to_timeline(self._timeline.drain())
        done = planned = [c for c in visible_changes(plan) if c.action is not Action.READ]
        if result.failed or result.interrupted:
            done = [c for c in done if self._timeline.carried_out(c, result.snapshot.state)]
            undone = {plan.secrets.redact_keys(str(c.key)) for c in set(planned) - set(done)}
            record.run = with_skipped(record.run, undone)
        record.run = replace(record.run, applied=dict(Counter(map(describing.action_name, done))))
        return result

    def _report(self) -> None:
        self._record.add_to_timeline(self._timeline.drain())
        with suppress(DatabaseError):
            if not self._is_stopping and (by := self._stack.requests().paused_by):
                self._is_stopping = True
                self._engine.stop()
                click.echo(f"Stopping, as {by} has paused the stack.", err=True)


def _basis(stack: DaemonStack) -> RunBasis:
    definition, files, status = stack.definition, stack.files, stack.status()
    changed = files.source.changed(status.revision, files.revision) if status.revision else None
    own = files.source.own_writes(changed or ())
    comparison = None if changed is None else Comparison(changed, with_folders(changed), (), own)
    requests = stack.requests()
    return RunBasis(
        definition=definition,
        trigger=Trigger.COMMAND,
        status=status,
        operator=requests,
        pin=requests.operations.pin if files.is_kept else None,
        source=files.source,
        revision=files.revision,
        impact=impact_of(status, files.revision, comparison, [definition.spec.path]),
    )


def _job(stack: DaemonStack, request: RunBasis) -> Job:
    files = stack.files
    status = duplicates.begun(transitions.begun(request), request)
    if stack.database:
        table = StackTable(stack.database)
        status = duplicates.with_renames(status, _layout(stack, table), table)
    evidence = duplicates.evidence(status, request, files.revision, stack.database, now())
    job = job_for(request, status, files.revision, stack.key, stack.lease)
    # Spending a trailer is left to the daemon, and so is one that needs an earlier commit planned.
    unbound = with_new_trailers(status.holds, request)[0].unbound
    bound = tuple(trailer for trailer in unbound if trailer.commit == files.revision.id)
    return replace(job, duplicates=evidence, holds=replace(status.holds, unbound=bound))


def _differing(values: Mapping[str, Value], own: Mapping[str, Value]) -> tuple[str, ...]:
    return tuple(name for name in values if name in own and not identical(values[name], own[name]))


def _layout(stack: DaemonStack, table: StackTable) -> StackLayout:
    """A command reads only its own source, and knows the discovered stacks from the database."""
    entries, source = stack.resolved.settings.stacks, stack.definition.entry.source
    keys = {entry_key(entry) for entry in entries if entry.discovers}
    places = {n: StackPath.of(one) for n, one in table.statuses().items() if one.entry in keys}
    places |= {one.name: StackPath(one.source, one.path) for one in entries if not one.discovers}
    places[stack.name] = StackPath.of(stack.definition)
    return StackLayout(places, {source: (stack.files.source, stack.files.revision)})


def _require_apply(verdict: Verdict) -> Verdict:
    if verdict.decision is Decision.WAIT:
        opens = verdict.opens_at
        detail = f"They open at {opens:%Y-%m-%d %H:%M} UTC." if opens else verdict.explanation
        raise refusal("The policy's windows are closed", detail)
    if verdict.decision is not Decision.APPLY:
        raise refusal("The policy does not allow this plan", verdict.explanation)
    return verdict
