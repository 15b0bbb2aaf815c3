"""What people do: pauses, approvals, the audit trail, sign-in, and previews of pull requests."""

from __future__ import annotations

import json
from datetime import UTC, datetime

import sqlalchemy as sql
from alembic import op

revision = "0011"
down_revision = "0007"

_REFUSAL = "'The audit trail is append-only.'"


def upgrade() -> None:
    for column in _texts("synced_by", "resumed_by", "operations"):
        op.add_column("stacks", column)
    _pauses()
    _approvals()
    _audit_trail()
    op.create_table(
        "credentials",
        *_keys("id"),
        sql.Column("digest", sql.Text, nullable=False, unique=True),
        sql.Column("subject", sql.Text, nullable=False),
        sql.Column("expires", sql.Double, nullable=False),
        *_bodies("body"),
    )
    op.create_table(
        "previews",
        *_keys("source", "id"),
        sql.Column("updated", sql.Double, nullable=False),
        sql.Column("is_active", sql.Boolean, nullable=False),
        *_texts("asked", "answered", "allowed"),
        *_bodies("preview", "progress"),
    )
    op.create_table(
        "approved_plans",
        *_keys("stack", "source", "id", "digest"),
        sql.Column("approved", sql.Double, nullable=False),
        *_bodies("plan"),
        *_texts("spent_on"),
        sql.Column("difference", sql.LargeBinary),
    )


def _pauses() -> None:
    """Each person's pause of a selection is a row, and no longer a column of the stack's."""
    op.create_table(
        "pauses",
        *_keys("selection", "paused_by"),
        sql.Column("stack", sql.Text, sql.ForeignKey("stacks.name", ondelete="CASCADE")),
        *_texts("reason"),
        sql.Column("since", sql.Double),
        sql.Column("until", sql.Double),
    )
    op.create_table(
        "pause_exemptions",
        *_keys("selection", "paused_by", "stack"),
        sql.ForeignKeyConstraint(["stack"], ["stacks.name"], ondelete="CASCADE"),
        sql.ForeignKeyConstraint(
            ["selection", "paused_by"], ["pauses.selection", "pauses.paused_by"], ondelete="CASCADE"
        ),
    )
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
    approvals = op.create_table("approvals", *_keys("stack", "key", "approver"), *_bodies("body"))
    connection, now = op.get_bind(), datetime.now(UTC).isoformat()
    in_force = sql.text("SELECT name, approved, approver FROM stacks WHERE approved <> ''")
    for stack, plan_id, approver in connection.execute(in_force).all():
        body = json.dumps({"by": {"name": approver, "role": "operator"}, "time": now}).encode()
        row = {"stack": stack, "key": plan_id, "approver": approver, "body": body}
        connection.execute(approvals.insert(), row)


def _audit_trail() -> None:
    """Triggers refuse to change or delete a row of it."""
    number = sql.BigInteger().with_variant(sql.Integer, "sqlite")
    op.create_table(
        "audit_entries",
        sql.Column("number", number, primary_key=True),
        sql.Column("id", sql.Text, nullable=False, unique=True),
        sql.Column("time", sql.Double, nullable=False),
        *[sql.Column(name, sql.Text, nullable=False) for name in ("who", "email", "stacks")],
        *_bodies("body"),
    )
    op.create_index("audit_by_stacks", "audit_entries", ["stacks", "number"])
    op.create_table(
        "audit_outcomes",
        sql.Column("entry", sql.Text, sql.ForeignKey("audit_entries.id"), primary_key=True),
        sql.Column("outcome", sql.Text, nullable=False),
        *_bodies("message"),
    )
    refuse = f"BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
    if op.get_bind().dialect.name != "sqlite":
        refuse = "EXECUTE FUNCTION refuse_audit_change()"
        op.execute(
            "CREATE OR REPLACE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION {_REFUSAL}; END $$"
        )
    for table in ("audit_entries", "audit_outcomes"):
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
                f"FOR EACH ROW {refuse}"
            )


def _keys(*names: str) -> list[sql.Column[str]]:
    return [sql.Column(name, sql.Text, primary_key=True) for name in names]


def _texts(*names: str) -> list[sql.Column[str]]:
    return [sql.Column(name, sql.Text, nullable=False, server_default="") for name in names]


def _bodies(*names: str) -> list[sql.Column[bytes]]:
    return [sql.Column(name, sql.LargeBinary, nullable=False) for name in names]
