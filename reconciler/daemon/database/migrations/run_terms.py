"""Indexes the history for search.

Each stored run is given the objects that its plan and its timeline name. Of a push, earlier
releases kept only the newest commit, so that is the one by which such a run is found.
"""

from __future__ import annotations

import json

import msgspec
import sqlalchemy as sql

from reconciler.daemon.database.run_search import term_rows
from reconciler.daemon.database.runs import progress_of
from reconciler.daemon.database.tables import run_terms, runs
from reconciler.daemon.history import FAILED, SKIPPED, with_objects
from reconciler.daemon.status import RunOutcome
from reconciler.daemon.views import RunObject, RunSummary

_BATCH_RUNS = 100
_RUNS = sql.text(
    "SELECT number, id, summary, plan FROM runs WHERE number > :after ORDER BY number LIMIT :size"
)
_TIMELINES = sql.text("SELECT run, entries FROM timelines WHERE run IN :runs").bindparams(
    sql.bindparam("runs", expanding=True)
)
_REWRITE = runs.update().where(runs.c.id == sql.bindparam("run"))


def index_runs(connection: sql.Connection) -> None:
    after = 0
    while batch := connection.execute(_RUNS, {"after": after, "size": _BATCH_RUNS}).all():
        after, timelines = batch[-1].number, _ends_of_steps(connection, [row.id for row in batch])
        summaries, terms = [], []
        for row in batch:
            run = msgspec.json.decode(row.summary, type=RunSummary)
            run = with_objects(run, _objects(run, row.plan, timelines.get(row.id, {})))
            summaries.append({"run": row.id} | progress_of(run))
            terms += term_rows(row.number, run, run.objects)
        connection.execute(_REWRITE, summaries)
        connection.execute(run_terms.insert(), terms)


def _ends_of_steps(connection: sql.Connection, ids: list[str]) -> dict[str, dict[str, bool]]:
    """By run and address, whether any of the steps that ended there failed."""
    ends: dict[str, dict[str, bool]] = {}
    for run, entries in connection.execute(_TIMELINES, {"runs": ids}):
        failed = ends.setdefault(run, {})
        for entry in json.loads(bytes(entries)):
            if outcome := entry.get("outcome"):
                failed[entry["address"]] = failed.get(entry["address"]) or outcome == "failure"
    return ends


def _objects(run: RunSummary, plan: bytes | None, failed: dict[str, bool]) -> list[RunObject]:
    changes = json.loads(bytes(plan)).get("changes", ()) if plan else ()
    actions = {address: "" for address in failed if failed[address]}
    actions |= {c["address"]: c["action"] for c in changes if c["action"] != "read"}
    results = {True: FAILED, False: "", None: SKIPPED if run.outcome is RunOutcome.FAILED else ""}
    return [RunObject(name, action, results[failed.get(name)]) for name, action in actions.items()]
