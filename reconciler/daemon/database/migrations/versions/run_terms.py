"""Indexes the history for search, and adds the table of the objects' attributes.

Each stored run is given the objects that its plan and its timeline name. Of a push, earlier
releases kept only the newest commit, so that is the one by which such a run is found.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sql
from alembic import op

from reconciler.daemon.database.run_search import term_of

revision = "0007"
down_revision = "0003"

_ACTIONS = ("delete", "replace", "forget", "update", "create", "import", "move", "")
_NAMED_OBJECTS = 5
_BATCH_RUNS = 100
_RUNS = sql.text(
    "SELECT number, id, summary, plan FROM runs WHERE number > :after ORDER BY number LIMIT :size"
)
_TIMELINES = sql.text("SELECT run, entries FROM timelines WHERE run IN :runs").bindparams(
    sql.bindparam("runs", expanding=True)
)
_REWRITE = sql.text("UPDATE runs SET summary = :summary WHERE number = :number")


def upgrade() -> None:
    number = sql.BigInteger().with_variant(sql.Integer, "sqlite")
    ordered = sql.Text().with_variant(sql.Text(collation="C"), "postgresql")
    terms = op.create_table(
        "run_terms",
        sql.Column("kind", sql.Text, primary_key=True),
        sql.Column("term", ordered, primary_key=True),
        sql.Column(
            "run", number, sql.ForeignKey("runs.number", ondelete="CASCADE"), primary_key=True
        ),
        sql.Column("action", sql.Text, nullable=False),
        sql.Column("result", sql.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "objects",
        sql.Column(
            "stack", sql.Text, sql.ForeignKey("stacks.name", ondelete="CASCADE"), primary_key=True
        ),
        sql.Column("key", sql.Text, primary_key=True),
        sql.Column("body", sql.LargeBinary, nullable=False),
    )
    connection, after = op.get_bind(), 0
    while batch := connection.execute(_RUNS, {"after": after, "size": _BATCH_RUNS}).all():
        after, timelines = batch[-1].number, _ends_of_steps(connection, [row.id for row in batch])
        summaries, rows = [], list[dict[str, object]]()
        for row in batch:
            run = json.loads(bytes(row.summary))
            objects = _objects(run, row.plan, timelines.get(row.id, {}))
            run |= {"objects": objects[:_NAMED_OBJECTS], "object_count": len(objects)}
            summaries.append({"number": row.number, "summary": json.dumps(run).encode()})
            rows += _term_rows(row.number, run, objects)
        connection.execute(_REWRITE, summaries)
        connection.execute(terms.insert(), rows)
    op.create_index("run_terms_by_run", "run_terms", ["run", "kind"])
    op.create_index("runs_by_start", "runs", ["started", "number"])


def _ends_of_steps(connection: sql.Connection, runs: list[str]) -> dict[str, dict[str, bool]]:
    """By run and address, whether any of the steps that ended there failed."""
    ends: dict[str, dict[str, bool]] = {}
    for run, entries in connection.execute(_TIMELINES, {"runs": runs}):
        failed = ends.setdefault(run, {})
        for entry in json.loads(bytes(entries)):
            if outcome := entry.get("outcome"):
                failed[entry["address"]] = failed.get(entry["address"]) or outcome == "failure"
    return ends


def _objects(
    run: dict[str, Any], plan: bytes | None, failed: dict[str, bool]
) -> list[dict[str, str]]:
    changes = json.loads(bytes(plan)).get("changes", ()) if plan else ()
    actions = {address: "" for address in failed if failed[address]}
    actions |= {c["address"]: c["action"] for c in changes if c["action"] in _ACTIONS}
    untouched = "skipped" if run.get("outcome") == "failed" else ""
    results = {True: "failed", False: "", None: untouched}
    objects = [
        {"address": address, "action": action, "result": results[failed.get(address)]}
        for address, action in actions.items()
    ]
    ranks = ("failed", "", "skipped")
    return sorted(objects, key=lambda o: (ranks.index(o["result"]), _ACTIONS.index(o["action"])))


def _term_rows(
    number: int, run: dict[str, Any], objects: list[dict[str, str]]
) -> list[dict[str, object]]:
    rows = {(kind, term_of(text)): ("", "") for kind, text in _terms(run) if text}
    rows |= {("resource", term_of(o["address"])): (o["action"], o["result"]) for o in objects}
    return [
        {"kind": kind, "term": term, "run": number, "action": action, "result": result}
        for (kind, term), (action, result) in rows.items()
    ]


def _terms(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    outcome, tip = run.get("outcome") or "running", run.get("revision") or {}
    yield "outcome", outcome
    yield "outcome", run.get("status", "") if outcome == "deferred" else ""
    yield "outcome", "failed-step" * any(one["result"] == "failed" for one in run["objects"])
    yield from (("cause", cause) for cause in run.get("causes", ()))
    yield "commit", tip.get("id", "").lower()
    author = tip.get("author", "") if run["trigger"] == "revision" else ""
    for name in (run.get("requester", ""), run.get("approver", ""), author):
        yield "person", name.casefold()
