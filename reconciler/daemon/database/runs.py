"""Past and present runs. A timeline is stored in the batches in which it arrived."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

import msgspec
import sqlalchemy as sql
from msgspec.structs import replace

from reconciler.daemon.database.connection import Database, among
from reconciler.daemon.database.run_search import (
    OUTCOME,
    RESOURCE,
    matching,
    stored_term,
    term_of,
    term_rows,
)
from reconciler.daemon.database.tables import run_terms, runs, timelines
from reconciler.daemon.history import RunQuery
from reconciler.daemon.rights import StackGlobs
from reconciler.daemon.stack_status import CUT_OFF
from reconciler.daemon.status import Phase, RunOutcome, Trigger
from reconciler.daemon.views import PlanView, RunObject, RunSummary, Timeline, TimelineEntry

_KEPT_OBJECTS, _KEPT_COMMITS = 5, 20
_COMMAND_CUT_OFF = "The command ended before it could record its result."
_decode_summary = msgspec.json.Decoder(RunSummary).decode
_decode_entries = msgspec.json.Decoder(list[TimelineEntry]).decode


class RunTable:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._insert = runs.insert()
        self._update = runs.update().where(runs.c.id == sql.bindparam("run"))
        self._number = sql.select(runs.c.number).where(runs.c.id == sql.bindparam("run"))
        self._put_term = database.upsert(run_terms, "action", "result")
        self._drop_outcome = run_terms.delete().where(
            run_terms.c.run == sql.bindparam("number"), run_terms.c.kind == OUTCOME
        )
        self._append = database.upsert(timelines, "entries")  # A commit can succeed unheard.

    def add_in(self, connection: sql.Connection, run: RunSummary, plan: bytes | None) -> None:
        fixed = {"id": run.id, "stack": run.stack, "started": run.started.timestamp(), "plan": plan}
        key = connection.execute(self._insert, fixed | progress_of(run)).inserted_primary_key
        assert key
        connection.execute(self._put_term, term_rows(key[0], run, run.objects))

    def update_in(self, connection: sql.Connection, run: RunSummary) -> None:
        connection.execute(self._update, {"run": run.id} | progress_of(run))
        if number := connection.scalar(self._number, {"run": run.id}):
            connection.execute(self._drop_outcome, {"number": number})
            with_results = [one for one in run.objects if one.result]
            connection.execute(self._put_term, term_rows(number, run, with_results))

    def append_in(
        self, connection: sql.Connection, run: str, position: int, entries: Sequence[TimelineEntry]
    ) -> None:
        batch = {"run": run, "position": position, "entries": msgspec.json.encode(entries)}
        connection.execute(self._append, batch)

    def search(
        self,
        wanted: RunQuery,
        limit: int,
        before: str | None = None,
        visible: StackGlobs | None = None,
    ) -> list[RunSummary]:
        """Newest first. An object that is asked for by its address leads each run's objects."""
        with self._database.reading() as connection:
            numbers = matching(connection, wanted, limit, before, visible)
            query = sql.select(runs.c.number, runs.c.summary).where(runs.c.number.in_(numbers))
            rows = connection.execute(query.order_by(runs.c.number.desc()))
            found = {number: _decode_summary(text) for number, text in rows}
            if wanted.resource and found:
                _name_first(connection, found, wanted.resource)
        return list(found.values())

    def summary(self, run: str) -> RunSummary | None:
        found = self._database.scalar(sql.select(runs.c.summary).where(runs.c.id == run))
        return _decode_summary(found) if found else None

    def plan(self, run: str) -> PlanView | None:
        found = self._database.scalar(sql.select(runs.c.plan).where(runs.c.id == run))
        return msgspec.json.decode(found, type=PlanView) if found else None

    def timeline(self, run: str, after: int) -> Timeline | None:
        newer = (timelines.c.run == run) & (timelines.c.position > after)
        with self._database.reading() as connection:
            # In this order, a timeline that is called finished has all of its entries.
            finished = connection.scalar(sql.select(runs.c.finished).where(runs.c.id == run))
            query = timelines.select().where(newer).order_by(timelines.c.position)
            batches = connection.execute(query).all()
        if finished is None:
            return None
        entries = [entry for batch in batches for entry in _decode_entries(batch.entries)]
        return Timeline(tuple(entries), batches[-1].position if batches else after, finished)

    def close_unfinished(self, stacks: Collection[str], now: datetime) -> None:
        """Marks as failed the runs that the last owner of these stacks left open."""
        with self._database.writing(*stacks) as connection:
            unfinished = sql.select(runs.c.summary).where(
                ~runs.c.finished, among(runs.c.stack, stacks)
            )
            for run in map(_decode_summary, connection.scalars(unfinished).all()):
                if run.stack in stacks:
                    self._cut_off_in(connection, run, now)

    def close_command(self, run_id: str, now: datetime) -> str | None:
        """For a command whose process has ended. Returns its stack, if it recorded a run."""
        run = self.summary(run_id)
        if run and not run.finished:
            with self._database.writing() as connection:
                self._cut_off_in(connection, run, now)
        return run.stack if run else None

    def prune(self, older_than: datetime, keep: int) -> None:
        rank = sql.func.row_number().over(partition_by=runs.c.stack, order_by=runs.c.number.desc())
        ranked = sql.select(runs.c.number, runs.c.started, rank.label("rank")).subquery()
        too_old = (ranked.c.started < older_than.timestamp()) & (ranked.c.rank > 1)
        spent = sql.select(ranked.c.number).where(too_old | (ranked.c.rank > keep))
        self._database.write(runs.delete().where(runs.c.number.in_(spent)))

    def _cut_off_in(self, connection: sql.Connection, run: RunSummary, now: datetime) -> None:
        """The run ends with its last recorded event, since nobody knows when it was killed."""
        batches = sql.select(timelines.c.entries).where(timelines.c.run == run.id)
        last = connection.scalar(batches.order_by(timelines.c.position.desc()).limit(1))
        seconds = max((entry.at for entry in _decode_entries(last or b"[]")), default=0.0)
        ended = replace(
            run,
            finished=min(now, run.started + timedelta(seconds=seconds)),
            reason=_COMMAND_CUT_OFF if run.trigger is Trigger.COMMAND else CUT_OFF,
            outcome=RunOutcome.FAILED,
            status=Phase.FAILED,
        )
        self.update_in(connection, ended)


def progress_of(run: RunSummary) -> dict[str, object]:
    """The summary is read for every row of the history, so only the terms have the whole lists."""
    brief = replace(run, objects=run.objects[:_KEPT_OBJECTS], commits=run.commits[:_KEPT_COMMITS])
    return {"finished": run.finished is not None, "summary": msgspec.json.encode(brief)}


def _name_first(connection: sql.Connection, found: dict[int, RunSummary], address: str) -> None:
    terms = run_terms.c
    about = terms.kind == RESOURCE, stored_term == term_of(address), terms.run.in_(list(found))
    for row in connection.execute(run_terms.select().where(*about)):
        first, run = RunObject(address, row.action, row.result), found[row.run]
        others = [one for one in run.objects if one.address != address]
        found[row.run] = replace(run, objects=(first, *others))
