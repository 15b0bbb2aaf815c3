"""How a stack's status changes in the course of a run. Pure functions, in the order of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from reconciler.daemon.run.basis import RunBasis
from reconciler.daemon.run.outcomes import RunStalled, RunStopped
from reconciler.daemon.stack_status import (
    CUT_OFF,
    FLAP_THRESHOLD,
    UNHEALTHY,
    DriftStatus,
    HoldStatus,
    PendingPlan,
    RetryStatus,
    Soak,
    StackStatus,
    StateSummary,
)
from reconciler.daemon.stacks.impact import RevisionImpact
from reconciler.daemon.status import Phase, Trigger
from reconciler.daemon.views import DriftView
from reconciler.daemon.workers.messages import Applied, ChangeSummary, Planned
from reconciler.engine.plan import Cause
from reconciler.engine.secrets import Secrets
from reconciler.policy.model import Decision
from reconciler.reports.lines import counted
from reconciler.sources.base import Revision

_NAMED = 5
_LEAVE_DRIFT = ("move", "import")
"""The steps that change only the state, so that an object's drift outlasts them."""


def skip_revision(status: StackStatus, revision: Revision) -> StackStatus:
    """A revision that does not concern the stack. If it was in sync, it still is."""
    in_sync = status.settled_at and status.phase in (Phase.SYNCED, Phase.DRIFTED)
    synced = revision.id if in_sync and not status.plan.id else status.synced_revision
    return replace(status, revision=revision, synced_revision=synced)


def begun(request: RunBasis) -> StackStatus:
    status, asked, digest = request.status, request.operator, request.definition.digest
    retry, drift, handled = status.retry, status.drift, status.handled
    is_new = request.impact is RevisionImpact.INPUTS or status.settings != digest
    is_sync = request.trigger is Trigger.SYNC
    is_another_try = request.impact is RevisionImpact.ANOTHER_TRY
    if is_new or is_sync or is_another_try or asked.accept != handled.accept:
        retry = RetryStatus(failure=retry.failure)
        drift = replace(drift, timer_changes={}, healed_since_check=(), flapping=False)
        # An acceptance is of things as they are now, so it lasts for one run, however that ends.
        handled = replace(handled, accept=asked.accept)
    if request.revision and status.revision and request.revision.id != status.revision.id:
        drift = replace(drift, heal_requested=False)
    if is_sync:
        drift, handled = replace(drift, heal_requested=True), replace(handled, sync=asked.sync)
    status = replace(status, retry=retry, drift=drift, handled=handled)
    if request.revision is None:
        return status
    if is_new:
        status = with_holds(status, replace(status.holds, by_commit={}))
        status = replace(status, settings=digest, changed_by=request.revision.id)
        status = replace(status, first_planned_at=None, settled_at=None)
        status = replace(status, soak=replace(status.soak, synced_since=None))
    promotion = status.promotion if request.is_withheld else None
    return replace(status, revision=request.revision, pin=request.pin, promotion=promotion)


def with_holds(status: StackStatus, holds: HoldStatus) -> StackStatus:
    return replace(status, holds=holds)


def has_new_drift(status: StackStatus, found: Planned) -> bool:
    known = {replace(one, event=None, since=None) for one in status.drift.objects}
    return any(replace(one, event=None) not in known for one in found.drift)


def sync_expired(status: StackStatus) -> StackStatus:
    return replace(status, drift=replace(status.drift, heal_requested=False))


def throttled(status: StackStatus, providers: Iterable[str], now: datetime) -> StackStatus:
    times = status.drift.throttled_at | dict.fromkeys(providers, now)
    return replace(status, drift=replace(status.drift, throttled_at=times))


def plan_failed(status: StackStatus) -> StackStatus:
    return replace(status, plan=PendingPlan())


def creates_named(status: StackStatus, unsettled: dict[str, str]) -> StackStatus:
    return replace(status, unsettled=unsettled)


def history_masked(status: StackStatus, digest: str, secrets: Secrets) -> StackStatus:
    """The last failure is quoted again by each run that does not try anew."""
    retry = replace(status.retry, failure=secrets.redact(status.retry.failure))
    return replace(status, masked_history=digest, retry=retry)


def claimed(status: StackStatus, state: StateSummary, source_identity: str) -> StackStatus:
    return replace(status, state=state, state_is_stale=False, source_identity=source_identity)


def planned(status: StackStatus, found: Planned, now: datetime) -> StackStatus:
    """Drift that a failed apply wrote into the state no longer shows in a plan, and is carried."""
    drift, verdict = status.drift, found.verdict
    still_to_do = {step.address for step in found.steps}.union(drift.suspended)
    carried = still_to_do.intersection(drift.unhealed) - {one.address for one in found.drift}
    needs_approval = verdict and (verdict.by_approval or verdict.decision is Decision.HOLD)
    is_pending = found.visible or needs_approval
    plan_id = verdict.plan_id if verdict and is_pending else ""
    since = {one.address: one.since for one in drift.objects}
    dated = tuple(replace(one, since=since.get(one.address) or now) for one in found.drift)
    objects = _with_known_events(dated, drift.objects)
    if not found.is_minimal:
        drift = replace(drift, last_check=now, longest_interval=0.0, reads=found.reads)
    return replace(
        status,
        inputs=found.inputs,
        seen=found.seen,
        first_planned_at=status.first_planned_at or found.time,
        usage=found.usage,
        folder_gone=found.folder_gone,
        holds=found.holds,
        plan=PendingPlan(id=plan_id, changes=_by_action(found.steps)),
        drift=replace(
            drift,
            objects=(*objects, *[one for one in drift.objects if one.address in carried]),
            unhealed=tuple(address for address in drift.unhealed if address in still_to_do),
            snoozed=found.snoozed,
            snoozed_moves=found.snoozed_moves,
        ),
    )


def _with_known_events(found: Iterable[DriftView], before: Iterable[DriftView]) -> list[DriftView]:
    """Unchanged drift keeps its event, since a later one, such as our own write, is no cause."""
    known = {(one.address, one.lines): one for one in before if one.event}
    return [known.get((one.address, one.lines), one) if known else one for one in found]


def only_heals(status: StackStatus, found: Planned) -> bool:
    """Whether the plan puts objects back, in a stack that has no revision of its own to apply."""
    repairs = any(step.cause in (Cause.DRIFT, Cause.REPAIR) or step.command for step in found.steps)
    return bool(status.settled_at and (repairs or status.drift.objects))


def attempt_started(status: StackStatus) -> StackStatus:
    """Its failure stands until the attempt ends, and so is what a restart after a crash finds."""
    retry = RetryStatus(attempts=status.retry.attempts + 1, failure=CUT_OFF)
    return replace(status, retry=retry, state_is_stale=True)


def attempt_failed(status: StackStatus, failure: str, due_at: datetime) -> StackStatus:
    return replace(status, retry=replace(status.retry, failure=failure, due_at=due_at))


def attempt_withdrawn(status: StackStatus, before: RetryStatus) -> StackStatus:
    """The apply ended early without failing, so it does not count."""
    retry = replace(status.retry, attempts=before.attempts, failure=before.failure)
    return replace(status, retry=retry)


def applied(status: StackStatus, found: Planned, result: Applied) -> StackStatus:
    undone = [found.steps[position] for position in sorted(result.undone)]
    steps = (step for step in found.steps if not (step.command and step.only_provisions))
    writes = {step.address for step in steps if step.action not in _LEAVE_DRIFT}
    done = writes - {step.address for step in undone}
    left = tuple(one for one in status.drift.objects if one.address not in done)
    return replace(
        status,
        inputs=result.inputs,
        state=result.state,
        state_is_stale=False,
        plan=PendingPlan(changes=_by_action(undone)),
        drift=replace(status.drift, objects=left, unhealed=tuple(one.address for one in left)),
    )


def settled(status: StackStatus, found: Planned, trigger: Trigger) -> StackStatus:
    """Nothing is left to apply."""
    drift = status.drift
    if trigger.is_check and (found.steps or drift.timer_changes):
        drift = _with_changes_counted(drift, found, trigger)
    return replace(
        status,
        settled_at=status.settled_at or found.time,
        synced_revision=status.revision.id if status.revision else "",
        drift=replace(drift, heal_requested=False),
        holds=HoldStatus(spent=status.holds.spent),
        retry=RetryStatus(),
    )


def _with_changes_counted(drift: DriftStatus, found: Planned, trigger: Trigger) -> DriftStatus:
    """An address's count starts again only once a whole interval has passed without a change."""
    runs, suspended, is_event = drift.timer_changes, drift.suspended, trigger is Trigger.EVENT
    changed = {step.address: runs.get(step.address, 0) + 1 for step in found.steps}
    kept = runs if is_event else {*suspended, *drift.healed_since_check}
    counts = {address: count for address, count in runs.items() if address in kept} | changed
    more_left = sum(count >= FLAP_THRESHOLD for count in counts.values()) > len(suspended)
    return replace(
        drift,
        timer_changes=counts,
        healed_since_check=tuple(sorted({*drift.healed_since_check, *changed})) if is_event else (),
        flapping=drift.flapping or (more_left and not found.drift),
    )


def ended(
    status: StackStatus, before: StackStatus, stop: RunStopped | None, now: datetime
) -> StackStatus:
    phase, reason = (stop.phase, stop.reason) if stop else _resting_phase(status)
    if phase is Phase.SYNCED:
        status = replace(status, last_success=now)
        if status.promotion:
            phase, reason = Phase.WAITING, status.promotion.reason
    if phase in UNHEALTHY or status.pin:
        status = replace(status, soak=Soak())
    elif stop is None:
        healthy, synced = status.soak.healthy_since or now, status.soak.synced_since or now
        status = replace(status, soak=Soak(healthy_since=healthy, synced_since=synced))
    if phase in (Phase.DENIED, Phase.DRIFTED):
        status = replace(status, drift=replace(status.drift, heal_requested=False))
    since = before.since if phase is before.phase is status.phase else now
    stall = stop.stall if isinstance(stop, RunStalled) else None
    return replace(status, phase=phase, reason=reason, stall=stall, since=since or now)


def _resting_phase(status: StackStatus) -> tuple[Phase, str]:
    sync = f"`reconciler sync {status.name}`"
    drifted = [drift.address for drift in status.drift.objects]
    flapping = [a for a in status.drift.suspended if status.drift.flapping or a in drifted]
    if flapping:
        return Phase.DRIFTED, (
            f"Something else keeps changing {_some(flapping)}.\nAfter {FLAP_THRESHOLD} checks in a "
            f"row had to change it, it is left alone until a new revision or {sync}. "
            "Stop the other writer, or use ignore_changes."
        )
    if drifted:
        lines = [f"{counted(len(drifted), 'object')} changed outside: {_some(drifted)}."]
        if snoozed := list(status.drift.snoozed):
            unsnooze = f"`reconciler unsnooze {status.name}`"
            lines.append(f"The drift of {_some(snoozed)} is snoozed. {unsnooze} ends that early.")
        if len(snoozed) < len(drifted):
            lines.append(
                f"Healing is off. Unless the stack is in observe mode, {sync} undoes the drift."
            )
        return Phase.DRIFTED, "\n".join(lines)
    return Phase.SYNCED, ""


def _some(addresses: list[str]) -> str:
    more = f" and {len(addresses) - _NAMED} more" if len(addresses) > _NAMED else ""
    return ", ".join(addresses[:_NAMED]) + more


def _by_action(steps: Iterable[ChangeSummary]) -> dict[str, int]:
    return dict(Counter(step.action for step in steps if step.action != "read"))
