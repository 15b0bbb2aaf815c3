"""The default policy, which decides each change that no rule matches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reconciler.engine.causes.attribution import undoing_drift
from reconciler.engine.plan import (
    DISPOSABLE_TYPES,
    Cause,
    Change,
    DriftKind,
    Plan,
    PlanOptions,
    Reason,
)
from reconciler.policy.model import Finding
from reconciler.policy.wording import about


def drift_holds(plan: Plan, changes: Sequence[Change]) -> Iterator[Finding]:
    """Changes that would overwrite what happened outside. Only an approval releases them."""
    drift = {found.key: found for found in plan.drift}
    drifted = [(change, drift[change.key]) for change in changes if change.key in drift]
    if vanished := [
        c for c, found in drifted if found.protected and found.kind is DriftKind.DELETED
    ]:
        why = "An object with prevent_destroy has vanished, and would be created again empty:"
        yield about("protected", why, vanished, "If it can be restored, restore it.")
    undoing = [
        change
        for change in undoing_drift(plan, changes)
        if not plan.options.heals(change.moved_from or change.address) and change not in vanished
        if not (change.request and (change.action.creates or change.only_provisions))
    ]
    if undoing:
        start = "The drift is snoozed" if plan.options.heal_drift else "Healing is off"
        why = f"{start}, and this would also undo what was changed outside:"
        remedy = "To keep that, put it in the configuration or in ignore_changes."
        yield about("undoes_drift", why, undoing, remedy)


def may_destroy(change: Change, options: PlanOptions) -> bool:
    """Whether a delete or a replacement is applied without anyone releasing it."""
    if change.key.deposed or (change.record and change.record.failed_creation):
        return True
    is_repair = change.cause in (Cause.DRIFT, Cause.REPAIR)
    if options.is_rollback and not is_repair:
        return False
    # Whoever asks for one object to be replaced has not seen what that does to the others.
    is_asked_for = change.cause is Cause.COMMIT or (
        change.cause is Cause.OPERATOR and not options.requests
    )
    if change.address.type not in DISPOSABLE_TYPES:
        is_triggered = change.action.replaces and change.reason is Reason.TRIGGERED
        return is_triggered and is_asked_for
    return change.teardown is None or is_asked_for or (change.action.replaces and is_repair)
