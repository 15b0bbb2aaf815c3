"""Pauses become selections, in a table of their own."""

from __future__ import annotations

import sqlalchemy as sql
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    def owned_by(column: str) -> sql.ForeignKey:
        return sql.ForeignKey(column, ondelete="CASCADE")

    op.create_table(
        "pauses",
        sql.Column("selection", sql.Text, primary_key=True),
        sql.Column("stack", sql.Text, owned_by("stacks.name")),
        sql.Column("paused_by", sql.Text, nullable=False),
    )
    op.create_table(
        "pause_exemptions",
        sql.Column("selection", sql.Text, owned_by("pauses.selection"), primary_key=True),
        sql.Column("stack", sql.Text, owned_by("stacks.name"), primary_key=True),
    )
    op.execute("INSERT INTO pauses SELECT name, name, paused_by FROM stacks WHERE paused_by <> ''")
    # SQLite before 3.35 cannot drop a column. One that is left has a default, and does no harm.
    dialect = op.get_bind().dialect
    if dialect.name != "sqlite" or (dialect.server_version_info or ()) >= (3, 35):
        op.drop_column("stacks", "paused_by")
