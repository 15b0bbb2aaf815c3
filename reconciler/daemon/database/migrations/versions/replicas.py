"""What replicas share: owners, states, journals and the files that follow a stack."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sql
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    def key(name: str, kind: Any = sql.Text) -> sql.Column[Any]:
        return sql.Column(name, kind, primary_key=True)

    def value(name: str, kind: Any = sql.Text, default: Any = None) -> sql.Column[Any]:
        return sql.Column(name, kind, nullable=False, server_default=default)

    op.create_table(
        "owners",
        key("stack"),
        value("replica", sql.Integer),
        value("epoch"),
        value("writer", default=""),
        value("wanted_by", sql.Integer, "0"),
        value("unfit", sql.Boolean, sql.false()),
    )
    op.create_table(
        "states",
        *map(key, ("stack", "workspace", "part")),
        value("tag"),
        value("data", sql.LargeBinary),
        value("written", sql.Double),
    )
    op.create_table(
        "journals",
        *map(key, ("stack", "name")),
        key("position", sql.Integer),
        value("body", sql.LargeBinary),
    )
    op.create_table(
        "homes",
        key("stack"),
        *map(value, ("source", "folder")),
        value("belongings", sql.LargeBinary),
    )
    op.create_index("homes_by_folder", "homes", ["source", "folder"])
