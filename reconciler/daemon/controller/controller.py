"""All the stacks that this process owns: what starts their runs, and what follows each one.

One lock guards the slots and the scheduler. While a stack runs, only that run changes its memory,
and whatever arrived in the meantime is looked at when it ends.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import structlog
from msgspec.structs import replace

from reconciler.daemon.controller.dependency_gate import DependencyGate
from reconciler.daemon.controller.managed_stack import ManagedStack
from reconciler.daemon.controller.scheduler import Scheduler
from reconciler.daemon.controller.status_store import StatusStore
from reconciler.daemon.database.connection import DatabaseError
from reconciler.daemon.database.runs import CUT_OFF
from reconciler.daemon.peers import Topic
from reconciler.daemon.run import transitions
from reconciler.daemon.run.request import RunRequest, RunResult, Services
from reconciler.daemon.run.run import Run
from reconciler.daemon.settings.resolved import StackDefinition
from reconciler.daemon.stack_status import OperatorRequests, StackStatus
from reconciler.daemon.stacks.dependencies import cycle_text
from reconciler.daemon.stacks.discovery import has_resources
from reconciler.daemon.stacks.impact import RevisionImpact, impact_of
from reconciler.daemon.stacks.poller import SourcePoller
from reconciler.daemon.status import Phase, Trigger
from reconciler.daemon.workers.messages import WorkerCommand
from reconciler.sources.base import Revision

_BEAT_SECONDS = 1.0
_AFTER_OUTAGE_SECONDS = 5.0
_AFTER_FAILURE_SECONDS = 60.0
"""Until a failed plan is tried again, where drift checks are off."""
_log = structlog.get_logger()


class StackController:
    def __init__(self, services: Services, concurrency: int) -> None:
        self.lock = threading.Condition()
        self.last_beat = time.monotonic()
        self.scheduler = Scheduler(time.monotonic, concurrency)
        self.on_teardown: Callable[[], None] = lambda: None
        """Called under the lock when a discovered stack that may be gone has nothing left."""
        self.others: dict[str, StackStatus] = {}
        """Other replicas' stacks, as they were when the roster was drawn up."""
        self._services = services
        self._peers = services.peers
        self._register = StatusStore(services, self.scheduler)
        self._slots = self._register.slots
        self._feeds: Mapping[str, SourcePoller] = {}
        self._threads = ThreadPoolExecutor(concurrency, "run")
        self._stopping = False

    def start(self) -> None:
        threading.Thread(target=self._dispatch, name="scheduler", daemon=True).start()

    def recall(self, names: Collection[str] | None = None) -> None:
        """Takes up what the database has of these stacks, or of all."""
        stacks = self._services.stacks
        with self.lock:
            owned, orders = stacks.memories(names), stacks.orders()
            self._services.runs.close_unfinished(owned, self._services.clock())
            for name, memory in owned.items():
                slot = self._slots[name] = ManagedStack(memory, orders[name], saved=memory)
                if memory.status is Phase.APPLYING:
                    self._register.set_status(slot, Phase.FAILED, CUT_OFF)

    def arrange(
        self, definitions: Mapping[str, StackDefinition], feeds: Mapping[str, SourcePoller]
    ) -> None:
        """Makes the fleet what the roster says, and starts what that calls for."""
        with self.lock:
            self._feeds = feeds
            self._register.ties = DependencyGate(definitions, feeds, self._slots)
            self.scheduler.before = self._ties.order.before
            for name, definition in definitions.items():
                if self._peers.owns(name):
                    self._define(name, definition)
            for feed in feeds.values():
                if any(slot.inherited for slot in self._slots_of(feed)):
                    feed.wake(partial(self._welcome, feed))
            for name in self._slots.keys() - definitions.keys():
                self._slots[name].definition = None
                self.scheduler.cancel(name)
            for slot in list(self._slots.values()):
                self._register.tend(slot)
            self.flush()  # A stack needs its row before its first run, and before any order.
            self.lock.notify_all()

    def take_in(self, feed: SourcePoller) -> None:
        """The source has a new revision, or its first fetch has ended."""
        with self.lock:
            is_first, feed.tried = not feed.tried, True
            for slot in self._slots_of(feed):
                if is_first:
                    self._start(slot)
                self._look_for_news(slot)
            self._welcome(feed)
            self.lock.notify_all()

    def obey(self, name: str) -> None:
        """Acts on the stack's orders as the database has them."""
        with self.lock:
            if (slot := self._slots.get(name)) is None or slot.definition is None:
                return
            before = slot.orders
            orders = slot.orders = self._services.stacks.orders(name)[name]
            if orders.paused_by:
                self.scheduler.cancel(name)
                self._services.pool.send(name, WorkerCommand.STOP)
            elif orders.sync != before.sync:
                then = partial(self._request, name, Trigger.SYNC)
                self._feeds[slot.definition.entry.source].wake(then)
            else:
                is_answer = orders.accept == before.accept and not before.paused_by
                is_answer &= bool(orders.approved or orders.rejected)
                self._request(name, Trigger.APPROVAL if is_answer else Trigger.RESUME)
            self._register.tend(slot)
            self.lock.notify_all()

    def review(self) -> None:
        """Finds the orders, and the ends of waits, that nobody has told of."""
        with self.lock:
            for name, orders in self._services.stacks.orders().items():
                if (slot := self._slots.get(name)) and orders.adds_to(slot.orders):
                    self.obey(name)
            self._unblock(self._slots)

    def hear_of(self, ran: Collection[str], new_outputs: Collection[str]) -> None:
        """These stacks' runs have ended, here or on another replica."""
        with self.lock:
            for reader in {other for name in new_outputs for other in self._ties.readers(name)}:
                self._request(reader, Trigger.DEPENDENCY)
            self._unblock(set(ran).union(*map(self._ties.related, ran)))

    def forget_orphan(self, name: str) -> None:
        with self.lock:
            self._register.forget_orphan(name)

    def disown(self, names: Iterable[str]) -> None:
        """Ends the runs of stacks that others may take any moment. It takes no lock."""
        for name in names:
            self._services.pool.send(name, WorkerCommand.ABORT)
            self._services.metrics.drop("stack", name)

    def let_go(self, names: Collection[str]) -> list[str]:
        """These start no more runs. Returns those that are not running, and so are gone."""
        with self.lock:
            for name in self._slots.keys() & names:
                self._slots[name].leaving = True
                self.scheduler.cancel(name)
            idle = [name for name in names if name not in self.scheduler.running]
            self._register.save(self._slots[name] for name in self._slots.keys() & idle)
            for name in idle:
                self._register.vacate(name)
            return idle

    def names(self) -> set[str]:
        return set(self._slots)

    def leaving(self) -> set[str]:
        return {name for name, slot in self._slots.items() if slot.leaving}

    @property
    def definitions(self) -> Mapping[str, StackDefinition]:
        return self._ties.definitions

    def flush(self, only_news: bool = False) -> None:
        """News is what other replicas show, or wait for."""
        with self.lock:
            self._register.save(
                s for s in self._slots.values() if not only_news or self._register.is_news(s)
            )

    def stop(self, order: WorkerCommand) -> None:
        with self.lock:
            self._stopping = True
            for name in self.scheduler.running:
                self._services.pool.send(name, order)
            self._services.pool.abandon_plans()
            self.lock.notify_all()

    def wait_for_runs(self, seconds: float) -> bool:
        with self.lock:
            return self.lock.wait_for(lambda: not self.scheduler.running, seconds)

    def memories(self) -> dict[str, StackStatus]:
        return {name: slot.memory for name, slot in self._slots.copy().items()}

    def memory(self, name: str) -> StackStatus | None:
        slot = self._slots.get(name)
        return slot.memory if slot else self._services.stacks.memory(name)

    def blocker(self, name: str, folder_gone: bool) -> str:
        with self.lock:
            return self._ties.blocker(name, folder_gone, self._services.stacks.memories)

    def predecessor(self, name: str, source_identity: str) -> StackStatus | None:
        place = source_identity, self._slots[name].memory.path
        orphans = [m for m in self.memories().values() if m.status is Phase.ORPHANED]
        # Another replica may not have read the settings that make its stack an orphan yet.
        orphans += [
            m for n, m in self.others.items() if n not in self.definitions and has_resources(m)
        ]
        return next((m for m in orphans if (m.source_identity, m.path) == place), None)

    def is_current(self, turn: RunRequest) -> bool:
        slot = self._slots[turn.memory.name]
        was, now = turn.orders, slot.orders
        is_vetoed = now.paused_by or now.rejected not in ("", was.rejected)
        is_vetoed = is_vetoed or not self._peers.owns(turn.memory.name)
        return not (self._stopping or is_vetoed) and slot.definition == turn.definition

    def publish(self, memory: StackStatus) -> None:
        self._register.show(self._slots[memory.name], memory)

    @property
    def _ties(self) -> DependencyGate:
        return self._register.ties

    def _define(self, name: str, definition: StackDefinition) -> None:
        if name not in self._slots:
            memory = StackStatus(name=name, source="", path="", since=self._services.clock())
            self._slots[name] = ManagedStack(memory, OperatorRequests())
        slot = self._slots[name]
        before, slot.definition = slot.definition, definition
        if before is None and self._peers.owned_since(name):
            slot.inherited = True
        elif before is None:
            self._request(name, Trigger.START)
        elif before != definition:
            self._request(name, Trigger.SETTINGS)
        elif slot.blocked:
            self._request(name, Trigger.DEPENDENCY)

    def _welcome(self, feed: SourcePoller) -> None:
        """Starts inherited stacks, once a fetch has ended that began after they came."""
        with self.lock, suppress(DatabaseError):  # The next review unblocks as well.
            for slot in self._slots_of(feed):
                if slot.inherited and feed.tried_from > self._peers.owned_since(slot.memory.name):
                    slot.inherited = False
                    self._start(slot)
                    self._look_for_news(slot)
            self._unblock(self._slots)

    def _slots_of(self, feed: SourcePoller) -> list[ManagedStack]:
        slots = self._slots.values()
        return [s for s in slots if s.definition and s.definition.entry.source == feed.name]

    def _start(self, slot: ManagedStack) -> None:
        is_sync = slot.orders.sync != slot.memory.sync_done
        self._request(slot.memory.name, Trigger.SYNC if is_sync else Trigger.START)

    def _revision_for(self, slot: ManagedStack, feed: SourcePoller) -> Revision | None:
        """Never one that may be older than what another replica has applied."""
        revision, seen = feed.revision, slot.memory.revision
        is_same = revision and seen and revision.id == seen.id
        is_fresh = feed.read_from >= self._peers.owned_since(slot.memory.name)
        return revision if is_same or is_fresh else None

    def _request(self, name: str, trigger: Trigger) -> None:
        """Before its source's first fetch has ended, a stack has nothing to run on."""
        with self.lock:
            slot = self._slots.get(name)
            definition = slot.definition if slot and self._may_run(slot) else None
            if definition and self._feeds[definition.entry.source].tried:
                self.scheduler.request(name, trigger)
                self.lock.notify_all()

    def _may_run(self, slot: ManagedStack) -> bool:
        is_held_back = slot.orders.paused_by or slot.inherited or slot.leaving
        return not is_held_back and self._peers.owns(slot.memory.name)

    def _look_for_news(self, slot: ManagedStack) -> None:
        assert slot.definition
        name, feed = slot.memory.name, self._feeds[slot.definition.entry.source]
        revision, seen = self._revision_for(slot, feed), slot.taken or slot.memory.revision
        if revision is None or (seen and seen.id == revision.id):
            return
        memory = replace(slot.memory, revision=seen)
        if (
            impact_of(memory, feed, revision, self._ties.folders[feed.name])
            is not RevisionImpact.NONE
        ):
            slot.behind, slot.changed_at = True, slot.changed_at or feed.arrived_at or None
            self._request(name, Trigger.REVISION if seen else Trigger.START)
        elif name not in self.scheduler.running:
            slot.behind = False
            self._register.show(slot, transitions.skip_revision(memory, revision))

    def _dispatch(self) -> None:
        with self.lock:
            while not self._stopping:
                self.last_beat = time.monotonic()
                if taken := self.scheduler.take():
                    name, trigger = taken
                    self._threads.submit(self._run, self._slots[name], trigger)
                else:
                    self.lock.wait(min(_BEAT_SECONDS, self.scheduler.until_next_alarm()))

    def _run(self, slot: ManagedStack, trigger: Trigger) -> None:
        before = slot.memory
        ending = RunResult(memory=before)
        try:
            if turn := self._turn_of(slot, trigger):
                trigger = turn.trigger
                ending = Run(turn, self._services, self).reconcile()
        except DatabaseError as problem:
            _log.error("cannot use the database", stack=before.name, detail=str(problem))
            ending = RunResult(memory=slot.memory, retry_in=_AFTER_OUTAGE_SECONDS)
        except Exception as fault:
            _log.exception("internal fault", stack=before.name)
            reason = f"Error: Internal fault ({type(fault).__name__})\nThe log has its place."
            failed = replace(slot.memory, status=Phase.FAILED, reason=reason)
            ending = RunResult(memory=failed, retry_in=_AFTER_FAILURE_SECONDS)
        with self.lock:
            self.scheduler.finish(before.name)
            self.lock.notify_all()
            try:
                self._follow(slot, trigger, before, ending)
            except DatabaseError as problem:
                _log.error("cannot use the database", stack=before.name, detail=str(problem))
            except Exception:
                _log.exception("cannot follow up a run", stack=before.name)

    def _turn_of(self, slot: ManagedStack, trigger: Trigger) -> RunRequest | None:
        with self.lock:
            definition, memory = slot.definition, slot.memory
            if definition is None or not self._may_run(slot) or self._stopping:
                return None
            feed = self._feeds[definition.entry.source]
            if not feed.tried:
                return None
            folders, changed_at = self._ties.folders[feed.name], slot.changed_at
            cycle = self._ties.order.cycles.get(memory.name)
            orders = slot.orders
            revision = slot.taken = self._revision_for(slot, feed)
            if slot.behind:  # What arrived since this run left the queue is part of it.
                trigger = self.scheduler.absorb(memory.name)
        if orders.approved or orders.rejected:  # The last run may have spent them.
            orders = self._services.stacks.orders(memory.name)[memory.name]
        news = impact_of(memory, feed, revision, folders) if revision else RevisionImpact.NONE
        if (
            news is not RevisionImpact.NONE
            and memory.revision
            and trigger in (Trigger.TIMER, Trigger.RETRY)
        ):
            trigger = Trigger.REVISION
        return RunRequest(
            definition=definition,
            trigger=trigger,
            memory=memory,
            orders=orders,
            feed=feed,
            revision=revision,
            news=news,
            changed_at=changed_at,
            cycle=cycle_text(cycle) if cycle else "",
        )

    def _follow(
        self, slot: ManagedStack, trigger: Trigger, before: StackStatus, ending: RunResult
    ) -> None:
        name, memory = before.name, ending.memory
        slot.memory, slot.blocked, slot.taken = memory, ending.blocked, None
        slot.saved = memory if ending.saved else slot.saved
        if not ending.again:
            slot.behind = False
            slot.changed_at = None if memory.settled_at else slot.changed_at
        if ending.replaced:
            slot.memory = replace(memory, state=replace(memory.state, managed=0), attempts=0)
        if slot.definition and self._may_run(slot):
            self._schedule(slot, trigger, ending)
        self._register.tend(slot)
        if slot.definition:
            self._look_for_news(slot)
        new_outputs = before.state.outputs not in ("", memory.state.outputs)
        if ending.saved or new_outputs:
            self._register.tell_of(name, Topic.OUTPUTS if new_outputs else Topic.MEMORY)
        self.hear_of([name], [name] if new_outputs else [])
        may_be_gone = memory.folder_gone or ending.replaced or memory.status is Phase.FAILED
        if may_be_gone and memory.entry and not has_resources(slot.memory):
            self.on_teardown()

    def _schedule(self, slot: ManagedStack, trigger: Trigger, ending: RunResult) -> None:
        assert slot.definition
        name, interval = slot.memory.name, slot.definition.entry.drift.interval
        if ending.again or ending.retry_in == 0:
            return self._request(name, trigger)
        if self._services.once:
            return None
        if trigger is Trigger.TIMER:
            slot.check_seconds = ending.plan_seconds
        alarms = [] if ending.retry_in is None else [(ending.retry_in, Trigger.RETRY)]
        if interval:
            until_check = self.scheduler.check_in(name, interval, slot.check_seconds)
            alarms.append((until_check, Trigger.TIMER))
        elif slot.memory.status is Phase.FAILED and not alarms:
            alarms.append((_AFTER_FAILURE_SECONDS, Trigger.RETRY))
        if alarms:
            seconds, trigger = min(alarms)
            self.scheduler.request_in(name, trigger, seconds)
        return None

    def _unblock(self, names: Iterable[str]) -> None:
        for slot in self._ties.released(names, self._services.stacks.memories):
            slot.blocked = False
            self._request(slot.memory.name, Trigger.DEPENDENCY)
