"""Previews, and the plans in them that people have approved. Any replica may read and write."""

from __future__ import annotations

from datetime import datetime

import sqlalchemy as sql
from msgspec import Struct

from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.tables import approved_plans, previews


class PreviewRow(Struct, frozen=True):
    preview: bytes
    progress: bytes
    asked: str
    """A random token. A new one asks for a new plan."""
    answered: str
    """The token of the last request that a plan has answered."""


class ApprovedPlan(Struct, frozen=True):
    stack: str
    source: str
    id: str
    digest: str
    spent_on: str = ""
    """The id of the merged plan that it was compared with, which happens once."""
    difference: bytes | None = None

    @property
    def key(self) -> str:
        """Its approvals are stored under this key."""
        return f"preview:{self.source}:{self.id}:{self.digest}"


class PreviewTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def active(self, source: str) -> dict[str, str]:
        columns = previews.c
        is_due = columns.is_active | (columns.asked != columns.answered)
        query = sql.select(columns.id, columns.asked)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(columns.source == source, is_due))
            return dict(rows.tuples().all())

    def read(self, source: str, name: str) -> PreviewRow | None:
        with self._database.reading() as connection:
            row = connection.execute(previews.select().where(_named(source, name))).first()
        if row is None:
            return None
        return PreviewRow(row.preview, row.progress, row.asked, row.answered)

    def newest(self, sources: list[str], limit: int) -> list[bytes]:
        """Lists those that are still followed first."""
        query = sql.select(previews.c.preview).where(previews.c.source.in_(sources))
        query = query.order_by(previews.c.is_active.desc(), previews.c.updated.desc())
        return list(self._database.scalars(query.limit(limit)))

    def is_allowed(self, source: str, commit: str) -> bool:
        query = sql.select(previews.c.id).filter_by(source=source, allowed=commit).limit(1)
        return self._database.scalar(query) is not None

    def put(self, source: str, name: str, now: datetime, **columns: object) -> None:
        """Sets these columns, and leaves the others as they are."""
        columns["updated"] = now.timestamp()
        blank = {"source": source, "id": name, "is_active": True, "preview": b"", "progress": b"{}"}
        self._database.write(self._database.upsert(previews, *columns), blank | columns)

    def delete(self, source: str, name: str) -> None:
        self._database.write(previews.delete().where(_named(source, name)))

    def prune(self, older_than: datetime, followed: list[str]) -> None:
        """What was active when its source lost `pull_requests` goes too."""
        is_over = ~previews.c.is_active | previews.c.source.not_in(followed)
        is_old = previews.c.updated < older_than.timestamp()
        self._database.write(previews.delete().where(is_over, is_old))


class ApprovedPlanTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, approved: ApprovedPlan, plan: bytes, now: datetime) -> None:
        row = _identity(approved) | {"approved": now.timestamp(), "plan": plan}
        self._database.write(self._database.upsert(approved_plans, "approved"), row)

    def find(self, **equal: str) -> list[ApprovedPlan]:
        """Lists the one that was approved last first."""
        query = sql.select(*[approved_plans.c[name] for name in ApprovedPlan.__struct_fields__])
        query = query.filter_by(**equal).order_by(approved_plans.c.approved.desc())
        with self._database.reading() as connection:
            return [ApprovedPlan(*row) for row in connection.execute(query)]

    def plan(self, approved: ApprovedPlan) -> bytes | None:
        query = sql.select(approved_plans.c.plan).filter_by(**_identity(approved))
        return self._database.scalar(query)

    def spend(self, approved: ApprovedPlan, plan_id: str, difference: str) -> bool:
        """Spends all that the request has for the stack. Returns False if it was spent."""
        mine = {"stack": approved.stack, "source": approved.source, "id": approved.id}
        update = approved_plans.update().filter_by(**mine, spent_on="")
        update = update.values(spent_on=plan_id, difference=difference.encode(errors="replace"))
        return bool(self._database.write(update))

    def delete(self, approved: ApprovedPlan) -> None:
        self._database.write(approved_plans.delete().filter_by(**_identity(approved)))


def _named(source: str, name: str) -> sql.ColumnElement[bool]:
    return (previews.c.source == source) & (previews.c.id == name)


def _identity(approved: ApprovedPlan) -> dict[str, object]:
    return {column.name: getattr(approved, column.name) for column in approved_plans.primary_key}
