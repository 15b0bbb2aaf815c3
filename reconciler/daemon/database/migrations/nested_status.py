"""Groups the fields of each stack's status, and renames its column.

The new name of the column also keeps a replica of the older release from writing the flat form
over the new one. It cannot record an attempt, so it applies nothing.

The destroys that the pending plan holds become remembered holds, so that a commit which arrives
during the upgrade cannot release them.
"""

from __future__ import annotations

import hmac
import json

import sqlalchemy as sql
from alembic import op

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
_HOLDS_DESTROYS = ("default", "emptied", "max_destroy", "prevent_destroy", "rename")


def nest_statuses() -> None:
    op.alter_column("stacks", "memory", new_column_name="status")
    stacks = sql.table("stacks", sql.column("name"), sql.column("status", sql.LargeBinary))
    connection = op.get_bind()
    for name, flat in connection.execute(stacks.select()).all():
        status = _nested(flat, _held(connection, name))
        connection.execute(stacks.update().where(stacks.c.name == name), {"status": status})


def _held(connection: sql.Connection, name: str) -> dict[str, str]:
    """By the keys that `policy.releases.hold_keys` gives."""
    key = connection.scalar(sql.text("SELECT value FROM keys WHERE name = 'plans'"))
    stored = sql.text("SELECT body FROM stack_parts WHERE stack = :name AND part = 'plan'")
    if key is None or (plan := connection.scalar(stored, {"name": name})) is None:
        return {}
    key = bytes(key)
    return {
        hmac.digest(key, ascii((address, "")).encode(), "sha256").hex()[:16]: finding["cause"]
        for finding in json.loads(bytes(plan))["verdict"]["findings"]
        if finding["cause"] in _HOLDS_DESTROYS
        for address in finding["addresses"]
    }


def _nested(flat: bytes, held: dict[str, str]) -> bytes:
    status = json.loads(flat)
    status["holds"] = {"held": held if status.get("plan_id") else {}}
    status["phase"] = status.pop("status", "pending")
    for group, fields in _GROUPS.items():
        status[group] = {new: status.pop(old) for old, new in fields.items() if old in status}
    return json.dumps(status).encode()
