"""One stack inside its worker: a warm engine, and the worker's half of each run."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from msgspec import structs

from reconciler.configuration.model import Configuration
from reconciler.daemon.change_events.ids import IdPacker, ObjectIds, events_by_object
from reconciler.daemon.stack_status import Usage
from reconciler.daemon.workers import describing
from reconciler.daemon.workers.inventory import InventoryBuilder
from reconciler.daemon.workers.judging import bind_trailers, changes_to_compare, policy_context
from reconciler.daemon.workers.messages import (
    Applied,
    Failed,
    FailureKind,
    Job,
    Planned,
    Report,
    WorkerCommand,
)
from reconciler.daemon.workers.preparation import StackPreparer
from reconciler.daemon.workers.requests import (
    StoredAddresses,
    left_out,
    snoozed_drift,
    snoozed_moves,
)
from reconciler.daemon.workers.secret_feed import SecretFeed
from reconciler.daemon.workers.timeline import TimelineBuffer
from reconciler.engine.engine import Engine
from reconciler.engine.plan import DISPOSABLE_TYPES, Change, Plan, PlanOptions, RefreshScope
from reconciler.engine.planning.recovery import UnsettledError
from reconciler.engine.secrets import Secrets
from reconciler.engine.stack import Stack
from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import DiagnosticError
from reconciler.policy.guards import loses_objects
from reconciler.policy.judge import held_destroys, judge
from reconciler.policy.model import Decision, Verdict
from reconciler.policy.plan_id import fingerprint
from reconciler.providers.host import ProviderHost
from reconciler.providers.traffic import Traffic
from reconciler.reports.summary import has_changes, summarize, visible_changes
from reconciler.sources.checkout.checkout import Checkout, check_out
from reconciler.state.errors import LockedError, StaleError
from reconciler.state.last_backend import BackendChangedError
from reconciler.state.model import Snapshot, State

_CAUSES = {
    LockedError: FailureKind.LOCKED,
    StaleError: FailureKind.STALE,
    UnsettledError: FailureKind.NEEDS_PERSON,
    BackendChangedError: FailureKind.NEEDS_PERSON,
}
_MAX_ERRORS = 20


def now() -> datetime:
    return datetime.now(UTC)


def plan_options(job: Job, engine: Engine) -> PlanOptions:
    """A command on a daemon's stack starts from these too, and adds its flags."""
    stored = StoredAddresses(job, engine)
    is_minimal = job.minimal_refresh and not job.is_earlier
    return PlanOptions(
        refresh_scope=RefreshScope.SINCE_LAST_PLAN if is_minimal else RefreshScope.ALL,
        revision=job.changed_by,
        settings=job.settings,
        first_planned_at=job.first_planned_at,
        settled_at=job.settled_at,
        is_background=job.is_check,
        seen=job.seen,
        heal_drift=job.heal_drift,
        snoozed=stored.snoozed(job.snoozed),
        requests=() if job.is_earlier else stored.requests(job.commands),
        is_rollback=job.is_pinned and job.settled_at is None,
        suspended=stored.named(job.suspended),
        resume_provisioning=not job.spec.policy.replace_tainted,
        trailers=job.holds.spent,
        by_commit=job.holds.by_commit,
    )


class Runner:
    def __init__(self, providers: ProviderHost) -> None:
        self.recorder: TimelineBuffer | None = None
        """Of the apply that is under way."""
        self._providers = providers
        self._preparer = StackPreparer(partial(self.handle_command, WorkerCommand.ABORT))
        self._engine: Engine | None = None
        self._answers: SimpleQueue[WorkerCommand] = SimpleQueue()
        self._shown: Verdict | None = None
        self._usage: tuple[object, Usage] = (None, Usage())
        self._inventory = InventoryBuilder(Secrets())
        self._ids, self._secret_feed = IdPacker(), SecretFeed()
        self._searched_state: State | None = None
        self._started = 0.0
        self._stopped = False

    def expect_job(self) -> None:
        """Commands that came too late for the last run must not answer the next."""
        self._answers = SimpleQueue()
        self._stopped = False

    def handle_command(self, command: WorkerCommand) -> None:
        """Called from another thread."""
        self._stopped |= command in (WorkerCommand.STOP, WorkerCommand.ABORT)
        self._answers.put(command)
        if self._engine and command is WorkerCommand.STOP:
            self._engine.stop()
        elif self._engine and command is WorkerCommand.ABORT:
            self._engine.abort()

    def run(self, job: Job, send: Callable[[Report], None]) -> Report:
        """Returns the last report, once the stack's files are free for another run."""
        self._started = time.monotonic()
        try:
            with check_out(job.revision, job.spec.name, job.spec.path) as tree:
                return self._run_in(tree, job, send)
        except DiagnosticError as problem:
            secrets, spec = self._secrets, job.spec  # It may have failed before it had an engine.
            secrets.learn_given(spec.secrets, spec.environment | spec.sops_environment)
            texts = describing.diagnostic_texts(problem.diagnostics, secrets)
            creates = problem.creates if isinstance(problem, UnsettledError) else {}
            named = {token: self._secrets.redact_keys(each) for token, each in creates.items()}
            cause = _CAUSES.get(type(problem), FailureKind.ERROR)
            return Failed(cause, _joined(texts), named, describing.throttled_in(self._traffic))
        except MemoryError:
            self.close()
            return Failed(
                FailureKind.ERROR,
                "Error: Out of memory\nGive the daemon more memory, or split the stack.",
            )
        except Exception as fault:
            # Its text may quote any value, so only its type and its place are shown.
            place = "".join(traceback.format_tb(fault.__traceback__)[-8:])
            why = f": {fault.strerror}" if isinstance(fault, OSError) else ""
            self.close()
            return Failed(
                FailureKind.ERROR, f"Error: Internal fault ({type(fault).__name__}{why})\n{place}"
            )

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            with suppress(Exception):  # It may be closed because it is broken.
                engine.close()

    def _run_in(self, tree: Checkout, job: Job, send: Callable[[Report], None]) -> Report:
        if self._preparer.is_new_lease(job.lease):
            self.close()
        stack = self._preparer.for_writing(job.spec, tree, job.seen_state, job.lease)
        engine = self._warm(structs.replace(stack, digest_key=job.stack_key))
        self._preparer.reclaim_lock(engine)
        return self._plan_and_apply(engine, tree, job, send)

    def _plan_and_apply(
        self, engine: Engine, tree: Checkout, job: Job, send: Callable[[Report], None]
    ) -> Report:
        try:
            plan = self._plan(engine, job)
        except DiagnosticError:
            _inputs(tree, engine, None)
            raise
        self._preparer.keep()
        self._keep_named_paths(tree, engine, plan.snapshot)
        if self._stopped:
            return Failed(FailureKind.STALE, "")
        inputs = _inputs(tree, engine, plan.configuration)
        changes = visible_changes(plan) if plan.needs_apply else []
        planned = self._judged(plan, changes, job, tree, inputs)
        if plan.is_minimal and planned.verdict and planned.verdict.decision is Decision.HOLD:
            # A person is asked about this plan by its id, which the next check must find again.
            job = structs.replace(job, minimal_refresh=False)
            return self._plan_and_apply(engine, tree, job, send)
        if not planned.awaits:
            return planned
        if job.try_lock:
            with engine.store().begin("apply"):
                pass
        send(planned)
        if self._answers.get() is not WorkerCommand.APPLY:
            return Failed(FailureKind.STALE, "")
        tree.will_write(any(map(_may_run_programs, plan.pending)))
        return self._apply(engine, plan, changes, structs.replace(job, state=planned.state), tree)

    def _keep_named_paths(self, tree: Checkout, engine: Engine, snapshot: Snapshot) -> None:
        """A container or a service may go on reading what the state or a command names."""
        tree.keep(engine.source_paths.in_commands)
        tree.keep_paths_in(snapshot.state, self._searched_state)
        self._searched_state = snapshot.state

    def _warm(self, stack: Stack) -> Engine:
        if self._engine and self._engine.stack.workspace_directory != stack.workspace_directory:
            self.close()
        if self._engine and self._engine.secrets.has_outgrown():
            self.close()
        if self._engine is None:
            self._engine = Engine(stack, self._providers, now)
            self._inventory = InventoryBuilder(self._engine.secrets)
        self._engine.stack = stack
        return self._engine

    def _plan(self, engine: Engine, job: Job) -> Plan:
        options = plan_options(job, engine)
        if job.events and self._searched_state:  # If it has moved on, everything is read anyway.
            named = events_by_object(self._searched_state, job.events)
            options = structs.replace(options, also_read=frozenset(named))
        if job.follow_backend:
            try:
                engine.store()
            except BackendChangedError:
                engine.init(migrate_state=True)
        if job.follow_workspace not in ("", job.spec.workspace):
            engine.migrate_workspace(job.follow_workspace)
        for _ in range(2 if job.accept else 0):
            try:
                return engine.plan(options, allow_empty=job.may_be_empty)
            except BackendChangedError:
                engine.init(reconfigure=True)
            except UnsettledError:
                engine.accept_unsettled(job.named_creates)
        return engine.plan(options, allow_empty=job.may_be_empty)

    def _judged(
        self, plan: Plan, changes: list[Change], job: Job, tree: Checkout, inputs: tuple[str, ...]
    ) -> Planned:
        state, inventory = self._inventory.follow(plan.snapshot, plan.schemas, job)
        if self._usage[0] is not plan.configuration:
            self._usage = plan.configuration, describing.usage_of(plan.configuration, plan.snapshot)
        holds, notes = bind_trailers(plan, job)
        found = Planned(
            state=state,
            inventory=inventory,
            inputs=inputs,
            usage=self._usage[1],
            folder_gone=tree.folder_gone or not plan.configuration.folders,
            time=plan.time,
            seen=job.seen if plan.needs_apply else tuple(sorted(plan.seen)),
            warnings=describing.diagnostic_texts(plan.warnings[:_MAX_ERRORS], plan.secrets),
            drift=describing.drift_views(plan, job.events, job.key),
            is_minimal=plan.is_minimal,
            object_ids=self._new_ids(plan.snapshot, job),
            new_secrets=self._secret_feed.follow(plan.secrets, job),
            reads=describing.reads_of(plan, self._traffic),
            throttled=describing.throttled_in(self._traffic),
            holds=structs.replace(holds, held={}),
            notes=tuple(notes),
            left_out=left_out(plan, job),
            snoozed=snoozed_drift(plan),
            snoozed_moves=snoozed_moves(plan, job),
            change_ids=changes_to_compare(plan, job),
        )
        if job.is_earlier or found.change_ids or not plan.needs_apply:
            return found
        context = policy_context(structs.replace(job, state=state), tree, holds)
        verdict = judge(plan, job.spec.policy, context)
        steps, summary = describing.steps_of(changes, plan.secrets), str(summarize(changes))
        awaits, visible = verdict.decision is Decision.APPLY, has_changes(plan)
        is_shown = verdict.plan_id == job.shown_plan and verdict == self._shown and not awaits
        self._shown, view = verdict, None
        if not is_shown:
            is_held = verdict.decision is Decision.HOLD
            compared = fingerprint(plan, context) if is_held else ""
            view = describing.plan_view(plan, changes, steps, summary, verdict, compared)
        return structs.replace(
            found,
            holds=structs.replace(holds, held=held_destroys(plan, job.spec.policy, context)),
            dropped=tuple(describing.dropped_notes(plan)),
            loses_objects=loses_objects(plan),
            verdict=verdict,
            visible=visible,
            steps=steps,
            summary=summary,
            view=view,
            awaits=awaits,
        )

    def _apply(
        self, engine: Engine, plan: Plan, changes: list[Change], job: Job, tree: Checkout
    ) -> Applied:
        recorder = self.recorder = TimelineBuffer(self._started, plan.secrets)
        result = engine.apply(plan, self._preparer.guarding(recorder))
        self._keep_named_paths(tree, engine, result.snapshot)
        undone: frozenset[int] = frozenset()
        if result.failed or result.interrupted:
            left = result.snapshot.state
            undone = frozenset(
                i for i, c in enumerate(changes) if not recorder.carried_out(c, left)
            )
        state, inventory = self._inventory.follow(result.snapshot, plan.schemas, job)
        errors = [found for found in result.diagnostics if found.is_error]
        warnings = [found for found in result.diagnostics if not found.is_error]
        return Applied(
            state=state,
            inventory=inventory,
            inputs=_inputs(tree, engine, plan.configuration),
            object_ids=self._new_ids(result.snapshot, job),
            entries=[],
            undone=undone,
            errors=_joined(describing.diagnostic_texts(errors, self._secrets)),
            warnings=describing.diagnostic_texts(warnings[:_MAX_ERRORS], self._secrets),
            interrupted=result.interrupted,
        )

    def _new_ids(self, snapshot: Snapshot, job: Job) -> ObjectIds | None:
        is_known = job.indexed_state in (None, (snapshot.backend, snapshot.version))
        return None if is_known else self._ids.ids_of(snapshot)

    @property
    def _traffic(self) -> Mapping[ProviderAddress, Traffic]:
        return self._engine.traffic if self._engine else {}

    @property
    def _secrets(self) -> Secrets:
        return self._engine.secrets if self._engine else Secrets()


def _inputs(tree: Checkout, engine: Engine, loaded: Configuration | None) -> tuple[str, ...]:
    """The paths of the source that the engine's last plan and apply depended on."""
    paths = engine.source_paths
    reads: list[Path | str] = [*engine.paths_read, *paths.named, *engine.stack.watch]
    modules = loaded.folders | loaded.linked_folders if loaded else ()
    inputs = tree.inputs(modules, reads, paths.outputs)
    # A name that is not UTF-8 has no place in JSON, and the root covers it.
    return tuple(sorted({path if path.isprintable() else "." for path in inputs}))


def _may_run_programs(change: Change) -> bool:
    return bool(change.provisioners) or change.address.type not in DISPOSABLE_TYPES


def _joined(texts: Sequence[str]) -> str:
    more = [f"And {len(texts) - _MAX_ERRORS} more errors."] if len(texts) > _MAX_ERRORS else []
    return "\n\n".join([*texts[:_MAX_ERRORS], *more])
