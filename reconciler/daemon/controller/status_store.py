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
from reconciler.daemon.stack_status import PendingPlan, StackStatus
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
        self.stacks: dict[str, ManagedStack] = {}
        self.gate = DependencyGate({}, {}, self.stacks)
        self._services, self._peers, self._scheduler = services, services.peers, scheduler

    def tend(self, stack: ManagedStack) -> None:
        """Brings a stack that is not running into line with its definition and its orders."""
        status, definition = stack.status, stack.definition
        if status.name in self._scheduler.running or not self._peers.owns(status.name):
            return None
        if definition is None:
            return self._orphan(stack)
        entry = definition.entry
        placed = replace(
            status,
            source=entry.source,
            path=definition.spec.path,
            entry=entry_key(entry),
            drift=replace(status.drift, interval=entry.drift.interval),
            depends_on=self.gate.order.direct[status.name],
        )
        self.show(stack, status if placed == status else placed)
        if by := stack.requests.paused_by:
            remedy = f"`reconciler resume {status.name}` lets it run again."
            self.set_phase(stack, Phase.PAUSED, f"Paused by {by}.\n{remedy}")
        elif status.phase in (Phase.PAUSED, Phase.ORPHANED):
            self.set_phase(stack, Phase.PENDING, "")
        return None

    def set_phase(self, stack: ManagedStack, phase: Phase, reason: str) -> None:
        since = stack.status.since if stack.status.phase is phase else self._services.clock.now()
        self.show(stack, replace(stack.status, phase=phase, reason=reason, since=since))

    def show(self, stack: ManagedStack, status: StackStatus) -> None:
        stack.status = status
        if self._peers.owns(status.name):
            self._services.metrics.show(status)

    def save(self, stacks: Iterable[ManagedStack]) -> None:
        idle = (stack for stack in stacks if stack.status.name not in self._scheduler.running)
        due = [s for s in idle if s.status is not s.saved and self._peers.owns(s.status.name)]
        self._services.stacks.put([stack.status for stack in due])
        for stack in due:
            if self.is_notable(stack):
                self.tell_of(stack.status.name, Topic.STATUS)
            stack.saved = stack.status

    def is_notable(self, stack: ManagedStack) -> bool:
        status, saved = stack.status, stack.saved
        if saved is None or status.phase is not saved.phase:
            return True
        return status.revision != saved.revision and bool(self.gate.related(status.name))

    def tell_of(self, name: str, topic: Topic) -> None:
        if self.gate.related(name):
            self._peers.tell(topic, name)

    def forget_orphan(self, name: str) -> None:
        if (stack := self.stacks.get(name)) and stack.definition is None:
            self._services.stacks.forget(name)
            self.vacate(name)

    def vacate(self, name: str) -> None:
        self.stacks.pop(name, None)
        self._scheduler.cancel(name)
        self._services.pool.forget(name)
        self._services.metrics.drop("stack", name)

    def _orphan(self, stack: ManagedStack) -> None:
        name = stack.status.name
        if not has_resources(stack.status):
            _log.info("stack removed", stack=name)
            return self.forget_orphan(name)
        if stack.status.phase is not Phase.ORPHANED:
            _log.warning("orphaned", stack=name, detail=_ORPHANED.format(name))
            self._services.pool.forget(name)
            self._services.metrics.drop("stack", name)
        stack.status = replace(
            stack.status, plan=PendingPlan(), drift=replace(stack.status.drift, objects=())
        )
        return self.set_phase(stack, Phase.ORPHANED, _ORPHANED.format(name))
