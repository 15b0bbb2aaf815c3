"""One stack's place in the fleet, and what it has to wait for."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec import Struct

from reconciler.daemon.dependencies import Dependencies
from reconciler.daemon.history.memory import Memory, Orders
from reconciler.daemon.settings.setup import Definition
from reconciler.daemon.status import Status
from reconciler.sources.base import Revision


class Slot(Struct, eq=False):
    memory: Memory
    orders: Orders
    definition: Definition | None = None
    """None for an orphan."""
    saved: Memory | None = None
    """What the database has."""
    behind: bool = False
    """A revision concerns it, and no run has taken that in yet."""
    taken: Revision | None = None
    """What its run, if one is under way, goes by."""
    changed_at: float | None = None
    blocked: bool = False
    check_seconds: float = 0.0


def blocker(
    name: str,
    folder_gone: bool,
    dependencies: Dependencies,
    slots: Mapping[str, Slot],
    memory_of: Callable[[str], Memory | None],
) -> str:
    """Stacks are built in the order of `depends_on`, and torn down in the opposite one."""

    def is_behind(other: str) -> bool:
        return other in slots and slots[other].behind

    if folder_gone:
        for other in sorted(dependencies.after.get(name, ())):
            memory = memory_of(other)
            if memory and memory.state.managed and (memory.folder_gone or is_behind(other)):
                return f"Waiting for {other}, which depends on this stack and goes first."
        return ""
    for other in sorted(dependencies.before.get(name, ())):
        memory = memory_of(other) if other in dependencies.direct else None
        if memory is None:
            return f"Waiting for {other}, but there is no such stack.\nCheck depends_on."
        is_failing = memory.status in (Status.FAILED, Status.STALLED)
        if not memory.folder_gone and (is_failing or is_behind(other) or not memory.settled_at):
            return (
                f"Waiting for {other}, which is not in sync.\n`reconciler status {other}` says why."
            )
    return ""
