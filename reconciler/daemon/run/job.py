"""Builds the job of a run. A command on a daemon's stack builds its own job here too."""

from __future__ import annotations

import hmac
from datetime import datetime

from reconciler.daemon.lease import Lease
from reconciler.daemon.run.basis import RunBasis
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.status import Phase, Trigger
from reconciler.daemon.workers.messages import Job
from reconciler.sources.base import Revision


def may_refresh_minimally(request: RunBasis, status: StackStatus, now: datetime) -> bool:
    """Only a plain push may leave the other objects to drift checks, and only if those keep up.

    The check of a change event needs no recent drift check, since it is not meant to replace one.
    """
    before, drift = request.status, status.drift
    is_asked = request.operator.accept != before.handled.accept or request.operator.approved
    if request.trigger not in (Trigger.REVISION, Trigger.EVENT) or is_asked or drift.heal_requested:
        return False
    if status.open_commands(request.operator.operations) or status.pin != before.pin:
        return False
    if status.settings != before.settings or drift.last_check is None:
        return False
    if request.trigger is Trigger.EVENT:
        return before.phase is not Phase.FAILED  # Reading a few objects must not clear a failure.
    return bool(drift.interval) and (now - drift.last_check).total_seconds() < drift.interval


def stack_key(key: bytes, first_name: str) -> bytes:
    """It tells nothing of the daemon's key or another stack's, and a rename leaves it alone."""
    return hmac.digest(key, f"the key of the stack {first_name}".encode(), "sha256")


def job_for(
    request: RunBasis, status: StackStatus, revision: Revision, key: bytes, lease: Lease | None
) -> Job:
    """`status` is the request's, once `transitions.begun` has been applied to it."""
    snoozes = [snooze.addresses for snooze in request.operator.operations.snoozes]
    return Job(
        spec=request.definition.spec,
        revision=revision,
        key=key,
        stack_key=stack_key(key, status.first_name or status.name),
        lease=lease,
        state=status.state,
        changed_by=status.changed_by or revision.id,
        settings=status.settings,
        first_planned_at=status.first_planned_at,
        settled_at=status.settled_at,
        seen=status.seen,
        is_check=request.trigger.is_check,
        heal_drift=request.definition.entry.drift.heal or status.drift.heal_requested,
        suspended=status.drift.suspended,
        snoozed={glob: status.drift.snoozed_moves.get(glob, ()) for glob in snoozes},
        is_pinned=request.pin is not None,
        holds=status.holds,
        accept=request.operator.accept != request.status.handled.accept,
        named_creates=tuple(request.status.unsettled),
        try_lock=status.phase is Phase.WAITING,
        shown_plan=status.plan.id if request.trigger.is_check else "",
        may_be_empty=bool(status.state.lineage) or status.may_have_objects,
        follow_backend=status.duplicates.just_renamed,
        follow_workspace=status.duplicates.old_workspace,
        duplicates=status.duplicates.evidence,
    )
