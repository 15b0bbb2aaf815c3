"""Each stack's status, requests and claims, and the large views that only pages read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from enum import StrEnum

import msgspec
import sqlalchemy as sql

from reconciler.daemon.clock import Clock
from reconciler.daemon.database.approvals import withdraw_in
from reconciler.daemon.database.connection import Database, among
from reconciler.daemon.database.objects import ObjectTable
from reconciler.daemon.database.pauses import PauseTable
from reconciler.daemon.database.tables import claims, stack_parts, stacks
from reconciler.daemon.operations import Operations
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.daemon.views import Inventory, PlanView

_decode_status = msgspec.json.Decoder(StackStatus).decode


class StackPart(StrEnum):
    PLAN = "plan"
    INVENTORY = "inventory"
    COMMIT_STATUSES = "commit_statuses"


class StackTable:
    def __init__(self, database: Database) -> None:
        self.objects = ObjectTable(database)
        self._clock = Clock()
        self.pauses = PauseTable(database, self._clock)
        self._database = database
        self._put_status = database.upsert(stacks, "status")
        self._put_part = database.upsert(stack_parts, "body")
        self._claim = database.upsert(claims)
        self._take_over = database.upsert(claims, "stack")

    def statuses(self, names: Collection[str] | None = None) -> dict[str, StackStatus]:
        query = sql.select(stacks.c.name, stacks.c.status).where(among(stacks.c.name, names))
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
        return {n: _decode_status(status) for n, status in rows if names is None or n in names}

    def names(self) -> list[str]:
        """Each new stack reads them all, which is far quicker in one row than in thousands."""
        joined = self._database.scalar(sql.select(sql.func.aggregate_strings(stacks.c.name, "/")))
        return joined.split("/") if joined else []

    def status(self, name: str) -> StackStatus | None:
        found = self._database.scalar(sql.select(stacks.c.status).where(stacks.c.name == name))
        return _decode_status(found) if found else None

    def put(self, statuses: Collection[StackStatus]) -> None:
        if statuses:
            with self._database.writing(*[status.name for status in statuses]) as connection:
                self.put_in(connection, statuses)

    def put_in(self, connection: sql.Connection, statuses: Collection[StackStatus]) -> None:
        rows = [{"name": m.name, "status": msgspec.json.encode(m)} for m in statuses]
        connection.execute(self._put_status, rows)

    def put_parts_in(
        self, connection: sql.Connection, name: str, parts: Mapping[StackPart, bytes]
    ) -> None:
        for part, body in parts.items():
            connection.execute(self._put_part, {"stack": name, "part": part.value, "body": body})

    def forget(self, name: str) -> None:
        """Deletes the stack with its claims and its own pause. Its runs stay."""
        with self._database.writing(name) as connection:
            connection.execute(stacks.delete().where(stacks.c.name == name))
            withdraw_in(connection, name)

    def plan(self, name: str) -> PlanView | None:
        body = self.part(name, StackPart.PLAN)
        return msgspec.json.decode(body, type=PlanView) if body else None

    def inventory(self, name: str) -> Inventory:
        return msgspec.json.decode(self.part(name, StackPart.INVENTORY) or b"{}", type=Inventory)

    def requests(self, name: str | None = None) -> dict[str, OperatorRequests]:
        """Reads all stacks' requests, or one's, which a pause may cover before it is stored."""
        query = sql.select(*[column for column in stacks.c if column is not stacks.c.status])
        with self._database.reading() as connection:
            rows = connection.execute(query if name is None else query.where(stacks.c.name == name))
            found = {row.pop("name"): row for row in map(dict, rows.mappings())}
        for row in found.values():
            row["operations"] = _operations(row["operations"]).in_force(self._clock.now())
        pauses = self.pauses.read(name)
        return {
            stack: OperatorRequests(pauses=pauses.covering(stack), **found.get(stack, {}))
            for stack in (found if name is None else [name])
        }

    def put_requests(self, name: str | None, **requests: str) -> None:
        """For one stack, or for all."""
        update = stacks.update().values(requests)
        self._database.write(update if name is None else update.where(stacks.c.name == name))

    def change_operations(self, name: str, change: Callable[[Operations], Operations]) -> None:
        """The row is locked meanwhile, so that no other replica's command is lost."""
        with self._database.writing() as connection:
            known = self.operations_in(connection, name).in_force(self._clock.now())
            self.put_operations_in(connection, name, change(known))

    def operations_in(self, connection: sql.Connection, name: str) -> Operations:
        query = sql.select(stacks.c.operations).where(stacks.c.name == name).with_for_update()
        return _operations(connection.scalar(query))

    def put_operations_in(self, connection: sql.Connection, name: str, new: Operations) -> None:
        text = msgspec.json.encode(new).decode()
        connection.execute(stacks.update().where(stacks.c.name == name).values(operations=text))

    def clear_answer(self, name: str, answer: str, plan_id: str) -> None:
        """Withdraws an approval or a rejection, unless one of another plan has replaced it."""
        still_there = (stacks.c.name == name) & (stacks.c[answer] == plan_id)
        with self._database.writing(name) as connection:
            connection.execute(stacks.update().where(still_there).values({answer: ""}))
            if answer == "approved":
                withdraw_in(connection, name, plan_id)

    def claim(self, name: str, subjects: Collection[str], by_force: bool = False) -> str | None:
        """Makes these the stack's only claims, or names another stack that holds one of them."""
        with self._database.reading() as connection:
            holders = self._holders(connection, subjects)
        if holders == dict.fromkeys(subjects, name):
            return None
        with self._database.writing(name) as connection:
            connection.execute(claims.delete().where(claims.c.stack == name))
            rows = [{"subject": subject, "stack": name} for subject in subjects]
            connection.execute(self._take_over if by_force else self._claim, rows)
            rivals = set(self._holders(connection, subjects).values()) - {name}
            if rivals:
                connection.rollback()
            return min(rivals, default=None)

    def rival(self, name: str, subjects: Collection[str]) -> str | None:
        """Another stack that has claimed one of these."""
        with self._database.reading() as connection:
            return min(set(self._holders(connection, subjects).values()) - {name}, default=None)

    def claim_holders(self) -> dict[str, str]:
        with self._database.reading() as connection:
            return self._holders(connection, None)

    def _holders(
        self, connection: sql.Connection, subjects: Collection[str] | None
    ) -> dict[str, str]:
        rows = connection.execute(claims.select().where(among(claims.c.subject, subjects)))
        return {row.subject: row.stack for row in rows}

    def part(self, name: str, part: StackPart) -> bytes | None:
        wanted = (stack_parts.c.stack == name) & (stack_parts.c.part == part.value)
        return self._database.scalar(sql.select(stack_parts.c.body).where(wanted))


def _operations(text: str | None) -> Operations:
    return msgspec.json.decode(text, type=Operations) if text else Operations()
