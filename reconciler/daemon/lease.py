"""The right to run one stack, and the times that keep two owners apart.

A replica lives for as long as its session holds its advisory lock. A stack's row in `owners` names
that lock and an epoch, which is new for each owner. Then:

- A write is one transaction with a check of the epoch, so none lands after a takeover.
- An operation starts only if the lock was seen held within `UNCONFIRMED_SECONDS`. After that long,
  or once the lock is seen free, the worker also ends the operations that are under way.
- A stack that was being applied is taken only `GRACE_SECONDS` after its lock was seen free. That
  leaves its old worker the time to notice, to end its plugins, and to record what they had done.

The first rule needs no clock. The others need only that clocks run at about the same rate.
"""

from __future__ import annotations

import time

from msgspec import Struct

LIFE_LOCKS, SERVICE_LOCKS, LAYOUT_LOCKS = range(0x7265_6301, 0x7265_6304)
"""First halves of advisory locks' keys. Terraform's `pg` backend uses keys that have no halves."""
IS_ALIVE = f"NOT pg_try_advisory_xact_lock_shared({LIFE_LOCKS}, replica)"
"""SQL for whether the replica that a row of `owners` names still holds its lock."""

BEAT_SECONDS = 1.0
UNCONFIRMED_SECONDS = 6.0
GRACE_SECONDS = 12.0
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> float:
    """A monotonic clock that also counts the time for which the machine is suspended."""
    return time.clock_gettime(_CLOCK)


class Lease(Struct, frozen=True, kw_only=True):
    database: dict[str, str]
    """libpq's parameters. They travel over the worker's socket, and are in no environment."""
    installation: str
    stack: str
    epoch: str = ""
    """Empty for a command that only reads."""

    def journal_token(self, journal: str) -> str:
        return f"{self.installation} {self.stack} {journal}"

    def __repr__(self) -> str:
        return f"Lease({self.stack})"
