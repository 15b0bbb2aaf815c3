"""Copies one database into another that holds no stacks, in one transaction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import sqlalchemy as sql

from reconciler.daemon.database import tables

_BATCH_ROWS = 200
_CONTINUE_NUMBERING = sql.text(
    "SELECT setval(pg_get_serial_sequence('runs', 'number'), max(number)) FROM runs"
)
"""Runs keep their numbers, by which their terms refer to them. The target is PostgreSQL."""
_HISTORY = (
    tables.keys,
    tables.credentials,
    tables.stacks,
    tables.pauses,
    tables.pause_exemptions,
    tables.stack_parts,
    tables.claims,
    tables.objects,
    tables.approvals,
    tables.previews,
    tables.approved_plans,
    tables.runs,
    tables.run_terms,
    tables.timelines,
)


class Transfer:
    def __init__(self, source: sql.Connection, target: sql.Connection) -> None:
        self._source, self._target = source, target

    def history(self) -> int:
        """Replaces the target's keys too. Returns the number of runs."""
        for table in reversed(_HISTORY):
            self._target.execute(table.delete())
        for table in _HISTORY:
            self._copy(table)
        self._target.execute(_CONTINUE_NUMBERING)
        self._copy(tables.entries)
        self._copy(tables.outcomes)
        return self._target.scalar(sql.select(sql.func.count()).select_from(tables.runs)) or 0

    def _copy(self, table: sql.Table) -> None:
        """The target's own audit entries stay, so ours get their numbers from its sequence."""
        columns = [column for column in table.c if column is not tables.entries.c.number]
        rows = self._source.execute(sql.select(*columns).order_by(*table.primary_key))
        for batch in rows.mappings().partitions(_BATCH_ROWS):
            self.add(table, [dict(row) for row in batch])

    def add(self, table: sql.Table, rows: Sequence[Mapping[str, object]]) -> None:
        if rows:
            self._target.execute(table.insert(), rows)
