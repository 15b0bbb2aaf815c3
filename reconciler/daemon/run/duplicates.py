"""Collects the evidence for the guards in `policy.duplicates`, and remembers people's answers."""

from __future__ import annotations

from datetime import timedelta

from msgspec.structs import replace

from reconciler.daemon.database.connection import Database
from reconciler.daemon.run.request import RunRequest, Services
from reconciler.daemon.stack_status import FirstApply, StackStatus
from reconciler.daemon.workers.messages import Planned
from reconciler.policy.duplicates import Guard
from reconciler.policy.model import Decision, DuplicateEvidence
from reconciler.sources.base import Revision

_OLD_FOLDER = timedelta(days=1)


def first_commit(database: Database, name: str, identity: str, revision: Revision) -> str:
    """The commit at which any replica first read the source. If none has, it is this one."""
    key = f"first commit {name} {identity}"
    return (database.stored_key(key) or database.key(key, revision.id.encode())).decode()


def begun(status: StackStatus, request: RunRequest) -> StackStatus:
    """A stack that has had a state is never asked, even if the loss of that state is accepted."""
    if status.state.lineage or request.definition.spec.declared_new:
        return replace(
            status, duplicates=replace(status.duplicates, first_apply=FirstApply.CLEARED)
        )
    return status


def evidence(
    status: StackStatus, request: RunRequest, revision: Revision, services: Services
) -> DuplicateEvidence:
    known = status.duplicates.evidence
    if status.duplicates.first_apply is FirstApply.CLEARED or not revision.is_commit:
        return known
    source, folder = request.poller.source, request.definition.spec.path
    first = first_commit(services.database, request.poller.name, source.identity, revision)
    return replace(
        known,
        old_folder=source.predates(folder, revision, first, services.clock.now() - _OLD_FOLDER),
        clone_folder=str(source.clone / folder) if source.clone else "",
    )


def planned(status: StackStatus, found: Planned) -> StackStatus:
    """An answer is kept before the apply starts, so it outlasts an apply that fails."""
    known, verdict = status.duplicates, found.verdict
    may_apply = verdict is not None and (verdict.by_approval or verdict.decision is Decision.APPLY)
    if found.state.lineage or (may_apply and any(s.action == "create" for s in found.steps)):
        known = replace(known, first_apply=FirstApply.CLEARED)
    elif verdict and any(one.cause == Guard.APPLIED_BEFORE for one in verdict.findings):
        known = replace(known, first_apply=FirstApply.HELD)
    return replace(status, duplicates=known)
