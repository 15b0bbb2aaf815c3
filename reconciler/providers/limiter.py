"""How a pool of plugin processes takes part in a memory budget that others share."""

from __future__ import annotations

from collections.abc import Sequence
from threading import Event

from msgspec import Struct


class PluginStatus(Struct, frozen=True):
    pid: int
    provider: str
    stack: str
    """The stack that is using it, or that used it last."""
    idle: bool
    retired: bool
    active_at: float
    """When it started or last answered a call, by the monotonic clock."""


class PluginLimiter:
    """This one sets no limit, which suits a command."""

    def wait_for_room(self, stack: str, provider: str, cancelled: Event) -> None:
        """Returns once the stack may start a process, or once `cancelled` is set."""

    def report(self, plugins: Sequence[PluginStatus]) -> None:
        """Is told of all the pool's processes whenever they have changed."""
