"""Signs of an accident, which hold a plan whatever the rules allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reconciler.engine.plan import DISPOSABLE_TYPES, Action, Change, DriftKind, Plan, Reason
from reconciler.language.addresses import Mode, ProviderConfigAddress
from reconciler.language.values import Null
from reconciler.policy.model import (
    DEFAULT_MAX_DESTROY,
    Decision,
    Finding,
    Policy,
    PolicyContext,
)
from reconciler.policy.releases import destroys
from reconciler.policy.renames import find_renames
from reconciler.policy.wording import about, listing, moved_blocks
from reconciler.state.model import ObjectKey

_BLOCK_GONE = (Reason.NO_BLOCK, Reason.NO_MODULE, Reason.NO_MOVE_TARGET)


def counts_as_loss(change: Change) -> bool:
    disposable = change.address.type in DISPOSABLE_TYPES
    return change.action is Action.DELETE or (change.action.replaces and not disposable)


def loses_objects(plan: Plan) -> bool:
    return any(map(counts_as_loss, destroys(plan)))


def liftable_guards(
    plan: Plan,
    policy: Policy,
    context: PolicyContext,
    pending: Sequence[Change],
    unreleased: Sequence[Change],
) -> Iterator[tuple[Finding, Sequence[Change]]]:
    """Yields each hold with the changes whose release by a trailer would lift it."""
    lost = [change for change in unreleased if counts_as_loss(change)]
    deleted = [change for change in lost if change.action is Action.DELETE]
    if policy.max_destroy is None and len(lost) > DEFAULT_MAX_DESTROY:
        yield _too_many(lost, DEFAULT_MAX_DESTROY), lost
    if deleted and (context.folder_gone or not _has_resources(plan)):
        why = "The configuration has no resources left:"
        why = "The stack's variable file is gone:" if context.var_file_gone else why
        why = "The stack's folder is gone:" if context.folder_gone else why
        yield about("emptied", why, deleted), deleted
    if protected := [change for change in deleted if _was_protected(change)]:
        why = "A block that had prevent_destroy when it was last applied is gone:"
        yield about("prevent_destroy", why, protected), protected
    if pairs := find_renames(deleted, pending):
        why = "This looks like a rename, as an identical object is created at another address:"
        old = [old for old, _ in pairs]
        yield about("rename", why, old, moved_blocks(pairs)), old


def firm_guards(plan: Plan, policy: Policy, pending: Sequence[Change]) -> Iterator[Finding]:
    """Yields the holds that only an approval lifts."""
    limit = policy.max_destroy
    if limit is not None and len(lost := list(filter(counts_as_loss, pending))) > limit:
        yield _too_many(lost, limit)
    # Without healing, the state keeps what reads as gone for as long as its block wants it.
    is_dropped = any(found.key not in plan.prior.objects for found in plan.outside_changes)
    if pending or is_dropped or plan.options.heal_drift:
        yield from _wrong_account(plan, DEFAULT_MAX_DESTROY if limit is None else limit)


def _wrong_account(plan: Plan, limit: int) -> Iterator[Finding]:
    """Each provider configuration is counted by itself, since each looks in its own place."""
    gone: dict[ProviderConfigAddress, set[ObjectKey]] = {}
    for found in plan.outside_changes:
        if found.kind is DriftKind.DELETED and found.key.address.type not in DISPOSABLE_TYPES:
            gone.setdefault(found.provider, set()).add(found.key)
    is_excess = sum(map(len, gone.values())) > limit
    for provider, keys in gone.items():
        served = (change for change in plan.changes if change.provider == provider)
        total = len(keys.union(change.key for change in served if _may_hold_data(change)))
        why = f"{len(keys)} of the {total} objects of {provider} seem to be gone"
        if provider in plan.redirected:
            why += ", and its configuration or account is not that of the last apply"
        elif not is_excess and (len(keys) < 2 or 2 * len(keys) < total):
            continue
        names = sorted(map(str, keys))
        remedy = "Check the stack's account, region and credentials. The state keeps them for now."
        yield Finding("vanished", Decision.HOLD, f"{why}:{listing(names)}", remedy, tuple(names))


def _may_hold_data(change: Change) -> bool:
    is_stored = change.address.mode is Mode.MANAGED and not isinstance(change.before, Null)
    return is_stored and change.address.type not in DISPOSABLE_TYPES and change.importing is None


def _too_many(lost: Sequence[Change], limit: int) -> Finding:
    why = f"The plan destroys {len(lost)} of the stack's objects, and max_destroy is {limit}:"
    return about("max_destroy", why, lost)


def _has_resources(plan: Plan) -> bool:
    return any(
        resource.mode is Mode.MANAGED
        for tree in plan.configuration.root.walk()
        for resource in tree.module.resources.values()
    )


def _was_protected(change: Change) -> bool:
    gone = change.block_gone or change.reason in _BLOCK_GONE
    return gone and change.record is not None and change.record.prevent_destroy
