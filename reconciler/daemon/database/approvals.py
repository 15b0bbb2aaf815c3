"""The approvals that have been given, by stack and key. The key of a pending plan is its id.

The stack's own row names the one plan whose approvals are in force, and wakes its owner.
"""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import sqlalchemy as sql
from msgspec.structs import replace

from reconciler.daemon.approvals import Approval
from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.tables import approvals, stacks
from reconciler.daemon.rights import Caller


class ApprovalTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, stack: str, key: str) -> list[Approval]:
        """Oldest first."""
        with self._database.reading() as connection:
            bodies = connection.scalars(sql.select(approvals.c.body).where(_at(stack, key)))
            found = [msgspec.json.decode(body, type=Approval) for body in bodies]
        return sorted(found, key=lambda approval: (approval.time, approval.by.name))

    def add(self, stack: str, key: str, approval: Approval) -> None:
        """It takes the place of an earlier one by the same caller."""
        with self._database.writing() as connection:
            self._add_in(connection, stack, key, approval)

    def approve_plan(self, stack: str, plan_id: str, given: Sequence[Approval]) -> None:
        """Adds to the approvals of the stack's pending plan, and ends a rejection."""
        own_row = stacks.c.name == stack
        with self._database.writing() as connection:
            in_force = sql.select(stacks.c.approved).where(own_row).with_for_update()
            if (before := connection.scalar(in_force)) != plan_id:
                withdraw_in(connection, stack, before or "", plan_id)
            for approval in given:
                self._add_in(connection, stack, plan_id, approval)
                answer = {"approved": plan_id, "approver": approval.by.name, "rejected": ""}
                connection.execute(stacks.update().where(own_row).values(answer))

    def withdraw(self, stack: str, key: str) -> None:
        with self._database.writing() as connection:
            withdraw_in(connection, stack, key)

    def withdraw_by(self, stack: str, key: str, names: Sequence[str]) -> None:
        theirs = approvals.c.approver.in_(names)
        with self._database.writing() as connection:
            connection.execute(approvals.delete().where(_at(stack, key), theirs))

    def update_person(self, person: Caller) -> None:
        """Gives all of the person's approvals their present groups."""
        with self._database.writing() as connection:
            for stack, key, one in _all_in(connection):
                if one.by.subject == person.subject and one.by.groups != person.groups:
                    by = replace(one.by, groups=person.groups)
                    self._add_in(connection, stack, key, replace(one, by=by))

    def withdraw_person(self, identity: str) -> set[str]:
        """Withdraws all that someone has approved, and returns the stacks."""
        with self._database.writing() as connection:
            theirs = [row for row in _all_in(connection) if identity in row[2].by.identities]
            for stack, key, one in theirs:
                is_own = approvals.c.approver == one.by.name
                connection.execute(approvals.delete().where(_at(stack, key), is_own))
        return {stack for stack, _, _ in theirs}

    def _add_in(self, connection: sql.Connection, stack: str, key: str, given: Approval) -> None:
        row = {"stack": stack, "key": key, "approver": given.by.name}
        upsert = self._database.upsert(approvals, "body")
        connection.execute(upsert, {**row, "body": msgspec.json.encode(given)})


def withdraw_in(connection: sql.Connection, stack: str, *keys: str) -> None:
    """Without keys, it withdraws all of the stack's approvals."""
    connection.execute(approvals.delete().where(_at(stack, *keys)))


def _all_in(connection: sql.Connection) -> list[tuple[str, str, Approval]]:
    """Only pending plans have approvals, so they are few. The rows are locked."""
    rows = connection.execute(approvals.select().with_for_update())
    return [(row.stack, row.key, msgspec.json.decode(row.body, type=Approval)) for row in rows]


def _at(stack: str, *keys: str) -> sql.ColumnElement[bool]:
    return (approvals.c.stack == stack) & (approvals.c.key.in_(keys) if keys else sql.true())
