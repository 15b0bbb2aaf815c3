"""Signs of an accident, which hold a plan whatever the rules allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reconciler.engine.plan import DISPOSABLE_TYPES, Action, Change, DriftKind, Plan, Reason
from reconciler.language.addresses import Mode
from reconciler.policy.model import (
    DEFAULT_MAX_DESTROY,
    Decision,
    Finding,
    Policy,
    PolicyContext,
)
from reconciler.policy.renames import find_renames
from reconciler.policy.wording import about, listing, moved_blocks

_BLOCK_GONE = (Reason.NO_BLOCK, Reason.NO_MODULE, Reason.NO_MOVE_TARGET)


def counts_as_loss(change: Change) -> bool:
    disposable = change.address.type in DISPOSABLE_TYPES
    return change.action is Action.DELETE or (change.action.replaces and not disposable)


def liftable_guards(
    plan: Plan,
    policy: Policy,
    context: PolicyContext,
    pending: Sequence[Change],
    unreleased: Sequence[Change],
) -> Iterator[tuple[Finding, Sequence[Change]]]:
    """Each with the changes whose release by a trailer would lift it."""
    lost = [change for change in unreleased if counts_as_loss(change)]
    deleted = [change for change in lost if change.action is Action.DELETE]
    if policy.max_destroy is None and len(lost) > DEFAULT_MAX_DESTROY:
        yield _too_many(lost, DEFAULT_MAX_DESTROY), lost
    if deleted and (context.folder_gone or not _has_resources(plan)):
        why = "The configuration has no resources left:"
        why = "The stack's folder is gone:" if context.folder_gone else why
        yield about("emptied", why, deleted), deleted
    if protected := [change for change in deleted if _was_protected(change)]:
        why = "A block that had prevent_destroy when it was last applied is gone:"
        yield about("prevent_destroy", why, protected), protected
    if pairs := find_renames(deleted, pending):
        why = "This looks like a rename, as the same is created under another address:"
        old = [old for old, _ in pairs]
        yield about("rename", why, old, moved_blocks(pairs)), old


def firm_guards(plan: Plan, policy: Policy, pending: Sequence[Change]) -> Iterator[Finding]:
    """Those that only an approval lifts."""
    limit = policy.max_destroy
    if limit is not None and len(lost := list(filter(counts_as_loss, pending))) > limit:
        yield _too_many(lost, limit)
    gone = sorted(
        str(found.key)
        for found in plan.outside_changes
        if found.kind is DriftKind.DELETED and found.key.address.type not in DISPOSABLE_TYPES
    )
    # Without healing, the state keeps them anyway, and only other changes could do harm.
    if gone and (pending or plan.options.heal_drift):
        kept = sum(
            key.address.mode is Mode.MANAGED and key.address.type not in DISPOSABLE_TYPES
            for key in plan.snapshot.state.objects
        )
        if len(gone) > (DEFAULT_MAX_DESTROY if limit is None else limit) or len(gone) >= kept > 1:
            yield Finding(
                "vanished",
                Decision.HOLD,
                f"{len(gone)} of {kept} objects read as gone at once:{listing(gone)}",
                "Check the stack's account, region and credentials. The state keeps them for now.",
                tuple(gone),
            )


def _too_many(lost: Sequence[Change], limit: int) -> Finding:
    return about("max_destroy", f"{len(lost)} would go, and max_destroy is {limit}:", lost)


def _has_resources(plan: Plan) -> bool:
    return any(
        resource.mode is Mode.MANAGED
        for tree in plan.configuration.root.walk()
        for resource in tree.module.resources.values()
    )


def _was_protected(change: Change) -> bool:
    gone = change.block_gone or change.reason in _BLOCK_GONE
    return gone and change.record is not None and change.record.prevent_destroy
