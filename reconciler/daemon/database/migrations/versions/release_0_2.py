"""Release 0.2.0: grouped statuses, a searchable history, wide pauses and several approvals."""

from __future__ import annotations

import json
from datetime import UTC, datetime

import sqlalchemy as sql
from alembic import op

from reconciler.daemon.database.migrations.nested_status import nest_statuses
from reconciler.daemon.database.migrations.run_terms import index_runs
from reconciler.daemon.database.tables import approvals

revision = "0011"
down_revision = "0002"


def upgrade() -> None:
    for name in ("synced_by", "resumed_by", "operations"):
        op.add_column("stacks", sql.Column(name, sql.Text, nullable=False, server_default=""))
    op.create_index("runs_by_start", "runs", ["started", "number"])
    nest_statuses()
    index_runs(op.get_bind())
    _pauses()
    _approvals()


def _pauses() -> None:
    """Each person's pause of a selection is a row, and no longer a column of the stack's."""
    op.execute(
        "INSERT INTO pauses (selection, stack, paused_by)"
        " SELECT name, name, paused_by FROM stacks WHERE paused_by <> ''"
    )
    # SQLite before 3.35 cannot drop a column. One that is left has a default, and does no harm.
    dialect = op.get_bind().dialect
    if dialect.name != "sqlite" or (dialect.server_version_info or ()) >= (3, 35):
        op.drop_column("stacks", "paused_by")


def _approvals() -> None:
    """A plan can have several approvals. One that is in force becomes the first of its plan."""
    connection, now = op.get_bind(), datetime.now(UTC).isoformat()
    in_force = sql.text("SELECT name, approved, approver FROM stacks WHERE approved <> ''")
    for stack, plan_id, approver in connection.execute(in_force).all():
        body = json.dumps({"by": {"name": approver, "role": "operator"}, "time": now}).encode()
        row = {"stack": stack, "key": plan_id, "approver": approver, "body": body}
        connection.execute(approvals.insert(), row)
