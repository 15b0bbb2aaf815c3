"""Masks a stack's new secrets in the plans, runs and output that were stored before they were any.

The views are rewritten as plain JSON, by the names of their fields, so that those of any age and
kind are covered. Ids, actions and the like stay as they are, even if a secret is the same word.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import sqlalchemy as sql
from msgspec import json

from reconciler.daemon.database.connection import Database
from reconciler.daemon.database.run_search import RESOURCE, stored_term
from reconciler.daemon.database.stacks import StackPart
from reconciler.daemon.database.tables import (
    approved_plans,
    previews,
    run_terms,
    runs,
    stack_parts,
    timelines,
)
from reconciler.engine.secrets import Secrets
from reconciler.engine.unescaping import searchable

_FREE_TEXT = frozenset(["text", "reason", "notes", "message", "summary"])
_PLAN_LINES = frozenset(["lines", "outputs"])
_NAMES = re.compile(r'[-+~<=/ ]*((resource|data) "\S+" "\S+" {$|[\w-]+ +(= |{$))')
"""The start of a plan's line that names a block or an attribute."""


def mask_stored(database: Database, stack: str, source: str, secrets: Secrets) -> None:
    with database.reading() as connection:
        changes = [
            *_rewrites(connection, stack, source, secrets),
            *_term_deletions(connection, stack, secrets),
        ]
    if changes:
        with database.writing(stack) as connection:
            for change in changes:
                connection.execute(change)


def _rewrites(
    connection: sql.Connection, stack: str, source: str, secrets: Secrets
) -> Iterator[sql.Executable]:
    own_runs = runs.c.stack == stack
    own_plan = (stack_parts.c.stack == stack) & (stack_parts.c.part == StackPart.PLAN.value)
    for column, is_own in (
        (runs.c.plan, own_runs),
        (runs.c.summary, own_runs),
        (timelines.c.entries, timelines.c.run.in_(sql.select(runs.c.id).where(own_runs))),
        (stack_parts.c.body, own_plan),
        (approved_plans.c.plan, approved_plans.c.stack == stack),
        (approved_plans.c.difference, approved_plans.c.stack == stack),
        (previews.c.preview, previews.c.source == source),
    ):
        keys = list(column.table.primary_key)
        query = sql.select(column, *keys).where(is_own).execution_options(yield_per=10)
        for stored, *row in connection.execute(query):
            if stored and secrets.may_be_in(_searchable(stored), whole=False):
                if column is approved_plans.c.difference:
                    masked = secrets.redact(stored.decode()).encode()
                else:
                    masked = json.encode(_masked(json.decode(stored), secrets))
                if masked != stored:
                    # A preview that has been planned again meanwhile is left as it is.
                    same = [key == value for key, value in zip(keys, row, strict=True)]
                    update = sql.update(column.table).where(column == stored, *same)
                    yield update.values({column: masked})


def _searchable(stored: bytes) -> str:
    """Most lines of a large plan repeat, so each is searched once. No string spans a JSON key."""
    return searchable(b"".join(set(stored.split(b'"text":'))).decode())


def _term_deletions(
    connection: sql.Connection, stack: str, secrets: Secrets
) -> Iterator[sql.Executable]:
    """An address whose key is a secret leaves the index, or else a search could guess at it."""
    own_runs = sql.select(runs.c.number).where(runs.c.stack == stack)
    own = run_terms.c.kind == RESOURCE, run_terms.c.run.in_(own_runs)
    for term in connection.scalars(sql.select(stored_term).where(*own).distinct()):
        if secrets.redact_keys(term) != term:
            yield run_terms.delete().where(*own, stored_term == term)


def _masked(view: object, secrets: Secrets, field: str = "", is_line: bool = False) -> object:
    if isinstance(view, dict):
        return {
            name: _masked(one, secrets, name, field in _PLAN_LINES) for name, one in view.items()
        }
    if isinstance(view, list):
        return [_masked(one, secrets, field) for one in view]
    if not isinstance(view, str):
        return view
    if field not in _FREE_TEXT or (is_line and view.startswith("  # ")):
        return secrets.redact_keys(view)
    names = found[0] if is_line and (found := _NAMES.match(view)) else ""
    if secrets.redact(names) == names:  # A line of a secret document may look like an attribute.
        return secrets.redact(view)
    return names + secrets.redact(view[len(names) :])
