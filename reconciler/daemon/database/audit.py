"""The audit trail. Rows are only ever added, and the database refuses to change or delete one.

An entry is written before its command takes effect, so the outcome is a second row.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase

import msgspec
import sqlalchemy as sql
from msgspec.structs import replace

from reconciler.daemon.audit import AuditEntry, AuditOutcome
from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.run_search import like_pattern, term_of
from reconciler.daemon.database.tables import entries, outcomes
from reconciler.daemon.history import RunQuery
from reconciler.daemon.rights import ANY_STACK, StackGlobs
from reconciler.state.locks import current_user


class AuditTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, entry: AuditEntry) -> None:
        """The write can be repeated. An entry whose outcome is known needs no `finish`."""
        self._database.write(self._database.upsert(entries), row_of(entry))

    def finish(self, entry_id: str, outcome: AuditOutcome, message: str = "") -> None:
        """The first outcome of an entry stands, so the write can be repeated."""
        row = {"entry": entry_id, "outcome": outcome, "message": message.encode(errors="replace")}
        self._database.write(self._database.upsert(outcomes), row)

    def page(
        self, query: RunQuery, limit: int, before: str, visible: StackGlobs
    ) -> list[AuditEntry]:
        with self._database.reading() as connection:
            wanted = _with_outcomes.where(*_conditions(connection, query, visible)).limit(limit)
            if before:
                edge = sql.select(entries.c.number).where(entries.c.id == term_of(before))
                wanted = wanted.where(entries.c.number < edge.correlate(None).scalar_subquery())
            return [_entry(row) for row in connection.execute(wanted)]


def shell_entry(
    action: str, reason: str, *stacks: str, outcome: AuditOutcome = AuditOutcome.UNKNOWN
) -> AuditEntry:
    """For a command that works on the daemon's files and database, and not through its API."""
    return AuditEntry(
        time=datetime.now(UTC),
        who=current_user(),
        via="shell",
        action=action,
        stacks=stacks,
        reason=reason,
        outcome=outcome,
    )


def row_of(entry: AuditEntry) -> dict[str, object]:
    return {
        "id": entry.id,
        "time": entry.time.timestamp(),
        "who": term_of(entry.who.lower()),
        "email": term_of(entry.email.lower()),
        "stacks": " ".join(entry.stacks),
        "body": msgspec.json.encode(entry),
    }


_with_outcomes = (
    sql.select(entries.c.number, entries.c.body, outcomes.c.outcome, outcomes.c.message)
    .outerjoin(outcomes)
    .order_by(entries.c.number.desc())
)


def _entry(row: sql.Row[int, bytes, str | None, bytes]) -> AuditEntry:
    entry = msgspec.json.decode(row.body, type=AuditEntry)
    if row.outcome is None:
        return entry
    return replace(entry, outcome=AuditOutcome(row.outcome), message=row.message.decode())


def _conditions(
    connection: sql.Connection, query: RunQuery, visible: StackGlobs
) -> Iterator[sql.ColumnElement[bool]]:
    first, last = query.period
    if first:
        yield entries.c.time >= first.timestamp()
    if last:
        yield entries.c.time <= last.timestamp()
    if query.person:
        pattern = like_pattern(query.person.lower())
        yield sql.or_(*(one.like(pattern, escape="\\") for one in (entries.c.who, entries.c.email)))
    if query.stack or not visible.is_all:
        # Entries hold globs, which SQL cannot compare with globs. But few of them are different.
        selections = [
            stacks
            for stacks in connection.scalars(sql.select(entries.c.stacks).distinct())
            if visible and stacks
            if stacks == ANY_STACK or all(one in visible for one in stacks.split(" "))
        ]
        yield _about(connection, query.stack or ANY_STACK, selections, None)


def _about(
    connection: sql.Connection, stack: str, selections: list[str], before: int | None
) -> sql.ColumnElement[bool]:
    """Selects a stack's entries, and those of the names that it had before a rename."""
    own = [
        stacks
        for stacks in selections
        if any(fnmatchcase(one, stack) or fnmatchcase(stack, one) for one in stacks.split(" "))
    ]
    earlier = entries.c.number < before if before else sql.true()
    found = entries.c.stacks.in_(own) & earlier
    if pairs := [stacks for stacks in own if stacks.endswith(f" {stack}")]:
        renames = _with_outcomes.where(entries.c.stacks.in_(pairs), earlier)
        for row in connection.execute(renames).all():
            if (entry := _entry(row)).action == "rename" and entry.outcome is AuditOutcome.DONE:
                found |= _about(connection, entry.stacks[0], selections, row.number)
    return found
