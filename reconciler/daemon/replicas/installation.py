"""Which database a data directory belongs with.

A daemon that looks for its state in the wrong place finds none, and creates everything again. So a
data directory that has been used with a database is marked, and works with that database alone.
"""

from __future__ import annotations

from contextlib import closing
from hashlib import sha256

from reconciler.daemon.data_directory import DataDirectory
from reconciler.daemon.database.connection import PLAN_KEY, Database
from reconciler.language.diagnostics import error

TOKEN_KEY, MOVING_KEY = "token", "moving"
MOVE_COMMAND = "`reconciler move-to-database`"


def installation_of(plan_key: bytes) -> str:
    return sha256(plan_key).hexdigest()[:16]


def require_single(data: DataDirectory) -> None:
    if data.installation():
        raise error(
            f"The state of {data.path} is in a database",
            "Without it everything would be created again. Set `database` in the settings. "
            f"If {MOVE_COMMAND} was interrupted, run it again.",
        )


def admit(data: DataDirectory, database: Database) -> str:
    """Returns the name of the database's installation, unless the two do not belong together."""
    if database.stored_key(MOVING_KEY):
        detail = f"Wait for {MOVE_COMMAND}, or run it again if it was interrupted."
        raise error("An installation is being moved into the database", detail)
    marked = data.installation()
    if not marked and _has_stacks(data):
        raise error(
            f"The stacks in {data.path} have not been moved into the database",
            f"Starting without them would create everything again. Run {MOVE_COMMAND} with these "
            "settings. If they are not wanted, choose another data directory.",
        )
    installation = installation_of(database.key(PLAN_KEY))
    if marked not in ("", installation):
        raise error(
            f"{data.path} was used with another database",
            "This one does not have its state, so everything would be created again. Check "
            "`database`, or restore the database. If it is right, choose a new data directory.",
        )
    return installation


def _has_stacks(data: DataDirectory) -> bool:
    if not data.database.exists():
        return False
    with closing(Database.read_only(data.database)) as old:
        return old.has_stacks()
