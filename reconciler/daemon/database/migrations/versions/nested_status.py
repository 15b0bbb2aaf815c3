"""Groups the fields of each stack's status, and renames its column.

The new name of the column also keeps a replica of the older release from writing the flat form
over the new one. It cannot record an attempt, so it applies nothing.
"""

from __future__ import annotations

import json

import sqlalchemy as sql
from alembic import op

revision = "0003"
down_revision = "0002"

_GROUPS = {
    "plan": {"plan_id": "id", "pending": "changes"},
    "retry": {"attempts": "attempts", "retry_at": "due_at", "failure": "failure"},
    "drift": {
        "drift_interval": "interval",
        "last_drift_check": "last_check",
        "drift": "objects",
        "unhealed": "unhealed",
        "healing": "heal_requested",
        "timer_changes": "timer_changes",
        "restless": "flapping",
    },
    "handled": {"sync_done": "sync", "accept_done": "accept"},
    "notified": {"told": "events", "posted": "commit_status"},
}


def upgrade() -> None:
    op.alter_column("stacks", "memory", new_column_name="status")
    stacks = sql.table("stacks", sql.column("name"), sql.column("status", sql.LargeBinary))
    connection = op.get_bind()
    for name, flat in connection.execute(stacks.select()).all():
        connection.execute(stacks.update().where(stacks.c.name == name), {"status": _nested(flat)})


def _nested(flat: bytes) -> bytes:
    status = json.loads(flat)
    status["phase"] = status.pop("status", "pending")
    for group, fields in _GROUPS.items():
        status[group] = {new: status.pop(old) for old, new in fields.items() if old in status}
    return json.dumps(status).encode()
