"""A stack's row says who asked for its last sync and who last resumed it."""

from __future__ import annotations

import sqlalchemy as sql
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("synced_by", "resumed_by"):
        op.add_column("stacks", sql.Column(name, sql.Text, nullable=False, server_default=""))
