"""How each stack stands between its runs: in memory, in the gauges and in the database."""

from __future__ import annotations

from collections.abc import Iterable

import structlog
from msgspec.structs import replace

from reconciler.daemon.controller.dependency_gate import DependencyGate
from reconciler.daemon.controller.managed_stack import ManagedStack
from reconciler.daemon.controller.scheduler import Scheduler
from reconciler.daemon.peers import Topic
from reconciler.daemon.run.request import Services
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.stacks.discovery import entry_key, has_resources
from reconciler.daemon.status import Phase

_ORPHANED = (
    "It is no longer in the settings, and its objects are left alone.\n"
    "Put it back, or forget it with `reconciler resume --accept {}`."
)
_log = structlog.get_logger()


class StatusStore:
    """It is used under the fleet's lock, but for a run that shows its own stack."""

    def __init__(self, services: Services, scheduler: Scheduler) -> None:
        self.slots: dict[str, ManagedStack] = {}
        self.ties = DependencyGate({}, {}, self.slots)
        self._services, self._peers, self._scheduler = services, services.peers, scheduler

    def tend(self, slot: ManagedStack) -> None:
        """Brings a stack that is not running into line with its definition and its orders."""
        memory, definition = slot.memory, slot.definition
        if memory.name in self._scheduler.running or not self._peers.owns(memory.name):
            return None
        if definition is None:
            return self._orphan(slot)
        entry = definition.entry
        placed = replace(
            memory,
            source=entry.source,
            path=definition.spec.path,
            entry=entry_key(entry),
            drift_interval=entry.drift.interval,
            depends_on=self.ties.order.direct[memory.name],
        )
        self.show(slot, memory if placed == memory else placed)
        if by := slot.orders.paused_by:
            way_on = f"`reconciler resume {memory.name}` lets it run again."
            self.set_status(slot, Phase.PAUSED, f"Paused by {by}.\n{way_on}")
        elif memory.status in (Phase.PAUSED, Phase.ORPHANED):
            self.set_status(slot, Phase.PENDING, "")
        return None

    def set_status(self, slot: ManagedStack, status: Phase, reason: str) -> None:
        since = slot.memory.since if slot.memory.status is status else self._services.clock()
        self.show(slot, replace(slot.memory, status=status, reason=reason, since=since))

    def show(self, slot: ManagedStack, memory: StackStatus) -> None:
        slot.memory = memory
        if self._peers.owns(memory.name):
            self._services.metrics.show(memory)

    def save(self, slots: Iterable[ManagedStack]) -> None:
        idle = (slot for slot in slots if slot.memory.name not in self._scheduler.running)
        due = [s for s in idle if s.memory is not s.saved and self._peers.owns(s.memory.name)]
        self._services.stacks.put([slot.memory for slot in due])
        for slot in due:
            if self.is_news(slot):
                self.tell_of(slot.memory.name, Topic.MEMORY)
            slot.saved = slot.memory

    def is_news(self, slot: ManagedStack) -> bool:
        memory, saved = slot.memory, slot.saved
        if saved is None or memory.status is not saved.status:
            return True
        return memory.revision != saved.revision and bool(self.ties.related(memory.name))

    def tell_of(self, name: str, topic: Topic) -> None:
        if self.ties.related(name):
            self._peers.tell(topic, name)

    def forget_orphan(self, name: str) -> None:
        if (slot := self.slots.get(name)) and slot.definition is None:
            self._services.stacks.forget(name)
            self.vacate(name)

    def vacate(self, name: str) -> None:
        self.slots.pop(name, None)
        self._scheduler.cancel(name)
        self._services.pool.forget(name)
        self._services.metrics.drop("stack", name)

    def _orphan(self, slot: ManagedStack) -> None:
        name = slot.memory.name
        if not has_resources(slot.memory):
            _log.info("stack removed", stack=name)
            return self.forget_orphan(name)
        if slot.memory.status is not Phase.ORPHANED:
            _log.warning("orphaned", stack=name, detail=_ORPHANED.format(name))
            self._services.pool.forget(name)
            self._services.metrics.drop("stack", name)
        slot.memory = replace(slot.memory, plan_id="", pending={}, drift=())
        return self.set_status(slot, Phase.ORPHANED, _ORPHANED.format(name))
