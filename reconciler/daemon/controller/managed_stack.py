"""One stack's place in the fleet."""

from __future__ import annotations

from msgspec import Struct

from reconciler.daemon.settings.resolved import StackDefinition
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.sources.base import Revision


class ManagedStack(Struct, eq=False):
    status: StackStatus
    requests: OperatorRequests
    definition: StackDefinition | None = None
    """None for an orphan."""
    saved: StackStatus | None = None
    """What the database has."""
    behind: bool = False
    """A revision concerns it, and no run has taken that in yet."""
    taken: Revision | None = None
    """What its run, if one is under way, goes by."""
    changed_at: float | None = None
    blocked: bool = False
    check_seconds: float = 0.0
    inherited: bool = False
    """It may come from a replica that had a newer revision, and waits for a fetch."""
    leaving: bool = False
    """It goes to another replica once its run, if any, has ended."""
