"""A worker's end of the memory budget for plugins, which the main process keeps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from threading import Event

from reconciler.daemon.workers.messages import PluginsChanged, RoomWanted
from reconciler.providers.limiter import PluginLimiter, PluginStatus

_GLANCE_SECONDS = 0.1


class WorkerLimiter(PluginLimiter):
    def __init__(self, send: Callable[[str, PluginsChanged | RoomWanted], None]) -> None:
        self._send = send
        self._tickets = count()
        self._waiting: dict[int, Event] = {}

    def wait_for_room(self, stack: str, provider: str, cancelled: Event) -> None:
        ticket = next(self._tickets)
        granted = self._waiting[ticket] = Event()
        self._send(stack, RoomWanted(ticket, provider))
        while not (granted.wait(_GLANCE_SECONDS) or cancelled.is_set()):
            pass
        del self._waiting[ticket]

    def grant(self, ticket: int) -> None:
        if granted := self._waiting.get(ticket):
            granted.set()

    def report(self, plugins: Sequence[PluginStatus]) -> None:
        self._send("", PluginsChanged(tuple(plugins)))
