"""The pauses in force, which all replicas share."""

from __future__ import annotations

import sqlalchemy as sql

from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.tables import pause_exemptions, pauses
from reconciler.daemon.pauses import Pause, Pauses

_IS_GLOB = pauses.c.stack.is_(None)


class PauseTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._put = database.upsert(pauses, "paused_by")
        self._exempt = database.upsert(pause_exemptions)

    def read(self, name: str | None = None) -> Pauses:
        """All of them, or enough to tell about one stack."""
        with self._database.reading() as connection:
            return _read(connection, name)

    def pause_stack(self, name: str, by: str) -> None:
        with self._database.writing() as connection:
            connection.execute(self._put, {"selection": name, "stack": name, "paused_by": by})

    def resume_stack(self, name: str) -> None:
        """Lifts its own pause, and exempts it from those that select it among others."""
        with self._database.writing() as connection:
            connection.execute(pauses.delete().where(pauses.c.stack == name))
            for pause in _read(connection, name).globs:
                if pause.selects(name):
                    connection.execute(self._exempt, {"selection": pause.selection, "stack": name})

    def carry_in(self, connection: sql.Connection, old: str, new: str) -> None:
        """A paused stack stays paused under a new name, which gets a pause of its own if needed."""
        known = _read(connection, None)
        is_covered = known.paused_by(new) and old not in known.named
        if (by := known.paused_by(old)) and not is_covered:
            connection.execute(self._put, {"selection": new, "stack": new, "paused_by": by})

    def pause_glob(self, selection: str, by: str) -> None:
        """Pausing a selection again ends its exemptions."""
        with self._database.writing() as connection:
            connection.execute(pauses.delete().where(pauses.c.selection == selection))
            connection.execute(self._put, {"selection": selection, "paused_by": by})

    def resume_glob(self, selection: str) -> None:
        with self._database.writing() as connection:
            connection.execute(pauses.delete().where(pauses.c.selection == selection))


def _read(connection: sql.Connection, name: str | None) -> Pauses:
    query = sql.select(pauses, pause_exemptions.c.stack.label("exempt")).outerjoin(pause_exemptions)
    if name is not None:
        query = query.where(_IS_GLOB | (pauses.c.stack == name))
    rows = connection.execute(query.order_by(pauses.c.selection)).all()
    globs = {row.selection: row.paused_by for row in rows if row.stack is None}
    return Pauses(
        {row.stack: row.paused_by for row in rows if row.stack},
        tuple(
            Pause(glob, by, frozenset(r.exempt for r in rows if r.selection == glob and r.exempt))
            for glob, by in globs.items()
        ),
    )
