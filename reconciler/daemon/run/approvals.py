"""Finds the approvals and the authors of a stack's pending plan, and counts the approvals."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from reconciler.daemon.approvals import Tally, tally
from reconciler.daemon.database.approvals import ApprovalTable
from reconciler.daemon.database.connection import Database
from reconciler.daemon.operations import ObjectCommand, Operations, Pin
from reconciler.daemon.run.basis import RunBasis
from reconciler.daemon.stack_status import StackStatus
from reconciler.policy.model import ApprovalRule
from reconciler.sources.base import Author, Source, SourceError


def count_approvals(
    request: RunBasis, status: StackStatus, plan_id: str, database: Database | None, now: datetime
) -> Tally:
    rule, is_approved = request.definition.spec.policy.approvals, request.operator.approved
    given = []
    if database and is_approved and is_approved == plan_id:
        given = ApprovalTable(database).read(status.name, plan_id)
    authors = authors_of(rule, status, request.source, request.operator.operations)
    return tally(rule, given, authors, now, request.definition.operators)


def authors_of(
    rule: ApprovalRule | None, status: StackStatus, source: Source, asked: Operations
) -> Sequence[Author] | None:
    """Those who have changed the stack since it was last in sync, or None if they are unknown.

    Whoever has asked for a replacement, a rerun or a pin is an author of that change.
    """
    if not (rule and rule.not_author and status.revision):
        return None
    own = status.var_file or status.path
    inputs = (status.path, *(status.inputs or ()))
    try:
        found = source.authors(status.synced_revision, status.revision, own, inputs)
    except SourceError:
        return None
    given: list[ObjectCommand | Pin] = [*status.open_commands(asked)]
    given += [status.pin] if status.pin and not status.settled_at else []
    return [*found, *(Author(one.by, one.email or one.by, commit="") for one in given)]
