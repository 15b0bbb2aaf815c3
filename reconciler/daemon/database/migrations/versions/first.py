"""Stacks, their claims and their runs."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sql
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    def required(name: str, kind: Any, *more: Any, **options: Any) -> sql.Column[Any]:
        return sql.Column(name, kind, *more, nullable=False, **options)

    def owned_by(column: str) -> sql.ForeignKey:
        return sql.ForeignKey(column, ondelete="CASCADE")

    orders = ("paused_by", "approved", "approver", "rejected", "rejecter", "sync", "accept")
    op.create_table(
        "keys", required("name", sql.Text, primary_key=True), required("value", sql.LargeBinary)
    )
    op.create_table(
        "stacks",
        required("name", sql.Text, primary_key=True),
        required("memory", sql.LargeBinary),
        *[required(order, sql.Text, server_default="") for order in orders],
    )
    op.create_table(
        "stack_parts",
        required("stack", sql.Text, owned_by("stacks.name"), primary_key=True),
        required("part", sql.Text, primary_key=True),
        required("body", sql.LargeBinary),
    )
    op.create_table(
        "claims",
        required("subject", sql.Text, primary_key=True),
        required("stack", sql.Text, owned_by("stacks.name")),
    )
    op.create_index("claims_by_stack", "claims", ["stack"])
    op.create_table(
        "runs",
        required("number", sql.BigInteger().with_variant(sql.Integer, "sqlite"), primary_key=True),
        required("id", sql.Text, unique=True),
        required("stack", sql.Text),
        required("started", sql.Double),
        required("finished", sql.Boolean),
        required("summary", sql.LargeBinary),
        sql.Column("plan", sql.LargeBinary),
    )
    op.create_index("runs_by_stack", "runs", ["stack", "number"])
    op.create_table(
        "timelines",
        required("run", sql.Text, owned_by("runs.id"), primary_key=True),
        required("position", sql.Integer, primary_key=True),
        required("entries", sql.LargeBinary),
    )
