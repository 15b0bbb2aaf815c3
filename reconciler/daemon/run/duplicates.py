"""Collects the evidence for the guards in `policy.duplicates`, and remembers people's answers."""

from __future__ import annotations

from datetime import datetime, timedelta

from msgspec.structs import replace

from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.renames.detection import possible_renames
from reconciler.daemon.run.basis import RunBasis
from reconciler.daemon.stack_status import FirstApply, StackStatus, StateSummary
from reconciler.daemon.stacks.layout import StackLayout
from reconciler.daemon.status import Trigger
from reconciler.daemon.workers.messages import Planned
from reconciler.policy.duplicates import Guard
from reconciler.policy.model import Decision, DuplicateEvidence
from reconciler.sources.base import Revision, Source

_OLD_FOLDER = timedelta(days=1)


def first_commit(
    database: Database | None, name: str, source: Source, revision: Revision, store: bool = True
) -> str:
    """The commit at which any replica first read the source. If none has, it is this one."""
    key = f"first commit {name} {source.identity}"
    stored = database.stored_key(key) if database else None
    if database and store and not stored:
        stored = database.key(key, revision.id.encode())
    return stored.decode() if stored else revision.id


def begun(status: StackStatus, request: RunBasis) -> StackStatus:
    """A stack that has had a state is never asked, even if the loss of that state is accepted."""
    if _has_had_state(status, status.state) or request.definition.spec.declared_new:
        return replace(
            status, duplicates=replace(status.duplicates, first_apply=FirstApply.CLEARED)
        )
    return status


def with_renames(status: StackStatus, layout: StackLayout, stacks: StackTable) -> StackStatus:
    renames = possible_renames(status, layout, stacks)
    return replace(status, duplicates=replace(status.duplicates, renames=renames))


def evidence(
    status: StackStatus,
    request: RunBasis,
    revision: Revision,
    database: Database | None,
    now: datetime,
) -> DuplicateEvidence:
    """Adds what the stack's own source shows. For a command, it stores nothing."""
    known = status.duplicates.evidence
    if status.duplicates.first_apply is FirstApply.CLEARED or not revision.is_commit:
        return known
    source, folder = request.source, request.definition.spec.path
    var_file = request.definition.spec.var_file
    store = request.trigger is not Trigger.COMMAND
    first = first_commit(database, request.definition.entry.source, source, revision, store)
    return replace(
        known,
        old_folder=source.predates(var_file or folder, revision, first, now - _OLD_FOLDER),
        clone_folder=str(source.clone / folder) if source.clone else "",
    )


def planned(status: StackStatus, before: StackStatus, found: Planned) -> StackStatus:
    known, verdict = status.duplicates, found.verdict
    is_free = verdict and verdict.decision is Decision.APPLY and not verdict.by_approval
    if (is_free and _creates(found)) or _has_had_state(status, found.state):
        known = replace(known, first_apply=FirstApply.CLEARED)
    elif verdict and any(one.cause == Guard.APPLIED_BEFORE for one in verdict.findings):
        known = replace(known, first_apply=FirstApply.HELD)
    elif known.first_apply is FirstApply.UNDECIDED:
        known = replace(known, first_apply=FirstApply.DEFERRED)
    if found.state.managed and not found.folder_gone:
        known = replace(known, renames=(), not_renames=())
    if found.folder_gone != before.folder_gone:
        known = replace(known, held_with_folder=before.holds.held if found.folder_gone else {})
    return replace(status, duplicates=replace(known, just_renamed=False, old_workspace=""))


def apply_started(status: StackStatus, found: Planned) -> StackStatus:
    """An approval can end until now. From now on its answer outlasts even an apply that fails."""
    known = status.duplicates
    if not (found.verdict and found.verdict.by_approval):
        return status
    if _creates(found):
        known = replace(known, first_apply=FirstApply.CLEARED)
    known = replace(known, renames=(), not_renames=(*known.not_renames, *known.renames))
    return replace(status, duplicates=known)


def _creates(found: Planned) -> bool:
    return any(step.action == "create" for step in found.steps)


def _has_had_state(status: StackStatus, state: StateSummary) -> bool:
    return bool(state.managed if status.duplicates.evidence.was_stateless else state.lineage)
