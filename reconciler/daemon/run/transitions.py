"""How a stack's memory changes in the course of a run. Pure functions, in the order of the loop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from reconciler.daemon.run.outcomes import RunStopped
from reconciler.daemon.run.request import RunRequest
from reconciler.daemon.stack_status import FLAP_THRESHOLD, StackStatus
from reconciler.daemon.stacks.impact import RevisionImpact
from reconciler.daemon.status import Phase, Trigger
from reconciler.daemon.workers.messages import Applied, ChangeSummary, Planned
from reconciler.policy.model import Decision
from reconciler.reports.lines import counted
from reconciler.sources.base import Revision

_NAMED = 5


def skip_revision(memory: StackStatus, revision: Revision) -> StackStatus:
    """A revision that does not concern the stack. If it was in sync, it still is."""
    in_sync = memory.settled_at and memory.status in (Phase.SYNCED, Phase.DRIFTED)
    synced = revision.id if in_sync and not memory.plan_id else memory.synced_revision
    return replace(memory, revision=revision, synced_revision=synced)


def begun(turn: RunRequest) -> StackStatus:
    memory, orders, digest = turn.memory, turn.orders, turn.definition.digest
    is_new = turn.news is RevisionImpact.INPUTS or memory.settings != digest
    is_sync = turn.trigger is Trigger.SYNC
    if (
        is_new
        or is_sync
        or turn.news is RevisionImpact.ANOTHER_TRY
        or orders.accept != memory.accept_done
    ):
        memory = replace(memory, attempts=0, retry_at=None, timer_changes={}, restless=False)
        # An acceptance is of things as they are now, so it lasts for one run, however that ends.
        memory = replace(memory, accept_done=orders.accept)
    if is_sync:
        memory = replace(memory, sync_done=orders.sync, healing=True)
    if turn.revision is None:
        return memory
    if is_new:
        memory = replace(memory, settled_at=None, settings=digest, changed_by=turn.revision.id)
    return replace(memory, revision=turn.revision)


def planned(memory: StackStatus, found: Planned, now: datetime) -> StackStatus:
    """Drift that a failed apply wrote into the state no longer shows in a plan, and is carried."""
    still_to_do = {step.address for step in found.steps}.union(memory.left_alone)
    carried = still_to_do.intersection(memory.unhealed) - {drift.address for drift in found.drift}
    verdict = found.verdict
    is_pending = verdict and (found.visible or verdict.decision is Decision.HOLD)
    return replace(
        memory,
        inputs=found.inputs,
        usage=found.usage,
        folder_gone=found.folder_gone,
        plan_id=verdict.plan_id if verdict and is_pending else "",
        pending=_by_action(found.steps),
        drift=(*found.drift, *[drift for drift in memory.drift if drift.address in carried]),
        unhealed=tuple(address for address in memory.unhealed if address in still_to_do),
        last_drift_check=now,
    )


def applied(memory: StackStatus, found: Planned, result: Applied) -> StackStatus:
    undone = [found.steps[position] for position in sorted(result.undone)]
    done = {step.address for step in found.steps} - {step.address for step in undone}
    drift = tuple(drift for drift in memory.drift if drift.address not in done)
    return replace(
        memory,
        state=result.state,
        plan_id="",
        pending=_by_action(undone),
        drift=drift,
        unhealed=tuple(drift.address for drift in drift),
    )


def settled(memory: StackStatus, found: Planned, trigger: Trigger) -> StackStatus:
    """Nothing is left to apply."""
    if trigger is Trigger.TIMER:
        runs = memory.timer_changes
        left = {address: runs[address] for address in memory.left_alone}
        counts = left | {step.address: runs.get(step.address, 0) + 1 for step in found.steps}
        more_left = sum(count >= FLAP_THRESHOLD for count in counts.values()) > len(left)
        restless = memory.restless or (more_left and not found.drift)
        memory = replace(memory, timer_changes=counts, restless=restless)
    return replace(
        memory,
        settled_at=memory.settled_at or found.time,
        synced_revision=memory.revision.id if memory.revision else "",
        healing=False,
        attempts=0,
        retry_at=None,
        failure="",
    )


def ended(
    memory: StackStatus, before: StackStatus, halt: RunStopped | None, now: datetime
) -> StackStatus:
    if halt is None:
        memory = replace(memory, last_success=now)
    status, reason = (halt.status, halt.reason) if halt else _standing(memory)
    if status in (Phase.DENIED, Phase.DRIFTED):
        memory = replace(memory, healing=False)
    since = before.since if status is before.status is memory.status else now
    return replace(memory, status=status, reason=reason, since=since or now)


def _standing(memory: StackStatus) -> tuple[Phase, str]:
    sync = f"`reconciler sync {memory.name}`"
    drifted = [drift.address for drift in memory.drift]
    fought = [a for a in memory.left_alone if memory.restless or a in drifted]
    if fought:
        return Phase.DRIFTED, (
            f"Something else keeps changing {_some(fought)}.\nAfter {FLAP_THRESHOLD} checks in a "
            f"row had to change it, it is left alone until a new revision or {sync}. "
            "Stop the other writer, or use ignore_changes."
        )
    if drifted:
        return Phase.DRIFTED, (
            f"{counted(len(drifted), 'object')} changed outside: {_some(drifted)}.\n"
            f"Healing is off. Outside observe mode, {sync} undoes the drift."
        )
    return Phase.SYNCED, ""


def _some(addresses: list[str]) -> str:
    more = f" and {len(addresses) - _NAMED} more" if len(addresses) > _NAMED else ""
    return ", ".join(addresses[:_NAMED]) + more


def _by_action(steps: Iterable[ChangeSummary]) -> dict[str, int]:
    return dict(Counter(step.action for step in steps if step.action != "read"))
