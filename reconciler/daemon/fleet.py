"""All the stacks that this process owns: what starts their runs, and what follows each one.

One lock guards the slots and the scheduler. While a stack runs, only that run changes its memory,
and whatever arrived in the meantime is looked at when it ends.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import structlog
from msgspec.structs import replace

from reconciler.daemon import transitions
from reconciler.daemon.dependencies import Dependencies, cycle_text
from reconciler.daemon.feed import Feed
from reconciler.daemon.history.memory import Memory, Orders
from reconciler.daemon.history.runs import CUT_OFF
from reconciler.daemon.loop import Run
from reconciler.daemon.news import News, news_for
from reconciler.daemon.roster import entry_key, has_remains
from reconciler.daemon.scheduler import Scheduler
from reconciler.daemon.settings.setup import Definition
from reconciler.daemon.slot import Slot, blocker
from reconciler.daemon.status import Status, Trigger
from reconciler.daemon.turn import Ending, Services, Turn
from reconciler.daemon.workers.messages import Order

_BEAT_SECONDS = 1.0
_AFTER_FAILURE_SECONDS = 60.0
"""Until a failed plan is tried again, where drift checks are off."""
_ORPHANED = (
    "It is no longer in the settings, and its objects are left alone.\n"
    "Put it back, or forget it with `reconciler resume --accept {}`."
)
_log = structlog.get_logger()


class Fleet:
    def __init__(self, services: Services, concurrency: int, owns: Callable[[str], bool]) -> None:
        self.lock = threading.Condition()
        self.last_beat = time.monotonic()
        self.scheduler = Scheduler(time.monotonic, concurrency)
        self.on_teardown: Callable[[], None] = lambda: None
        """Called under the lock when a discovered stack that may be gone has nothing left."""
        self._services = services
        self._owns = owns
        self._slots: dict[str, Slot] = {}
        self._feeds: Mapping[str, Feed] = {}
        self._folders: dict[str, set[str]] = {}
        self._dependencies = Dependencies({})
        self._threads = ThreadPoolExecutor(concurrency, "run")
        self._stopping = False

    def start(self) -> None:
        threading.Thread(target=self._dispatch, name="scheduler", daemon=True).start()

    def recall(self) -> None:
        """Takes up the stacks that the database has and that this process has come to own."""
        stacks, orders = self._services.stacks, self._services.stacks.orders()
        with self.lock:
            found = {n: m for n, m in stacks.memories().items() if n not in self._slots}
            owned = {name: memory for name, memory in found.items() if self._owns(name)}
            for name, memory in owned.items():
                slot = self._slots[name] = Slot(memory, orders[name], saved=memory)
                if memory.status is Status.APPLYING:
                    self._set_status(slot, Status.FAILED, CUT_OFF)
            self._services.runs.close_unfinished(owned, self._services.clock())

    def arrange(self, definitions: Mapping[str, Definition], feeds: Mapping[str, Feed]) -> None:
        """Makes the fleet what the roster says, and starts what that calls for."""
        with self.lock:
            self._feeds = feeds
            wanted = {name: found.entry.depends_on for name, found in definitions.items()}
            self._dependencies = Dependencies(wanted)
            self.scheduler.before = self._dependencies.before
            self._folders = {source: set() for source in feeds}
            for name, definition in definitions.items():
                self._folders[definition.entry.source].add(definition.spec.path)
                if self._owns(name):
                    self._define(name, definition)
            for name in self._slots.keys() - definitions.keys():
                self._slots[name].definition = None
                self.scheduler.cancel(name)
            for slot in list(self._slots.values()):
                self._tend(slot)
            self.flush()  # A stack needs its row before its first run, and before any order.
            self.lock.notify_all()

    def take_in(self, feed: Feed) -> None:
        """The source has a new revision, or its first fetch has ended."""
        with self.lock:
            is_first, feed.tried = not feed.tried, True
            for name, slot in list(self._slots.items()):
                if slot.definition and slot.definition.entry.source == feed.name:
                    if is_first:
                        is_sync = slot.orders.sync != slot.memory.sync_done
                        self._request(name, Trigger.SYNC if is_sync else Trigger.START)
                    self._look_for_news(slot)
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
                self._services.pool.send(name, Order.STOP)
            elif orders.sync != before.sync:
                then = partial(self._request, name, Trigger.SYNC)
                self._feeds[slot.definition.entry.source].wake(then)
            else:
                is_answer = orders.accept == before.accept and not before.paused_by
                is_answer &= bool(orders.approved or orders.rejected)
                self._request(name, Trigger.APPROVAL if is_answer else Trigger.RESUME)
            self._tend(slot)
            self.lock.notify_all()

    def forget(self, name: str) -> None:
        with self.lock:
            self._services.stacks.forget(name)
            self._slots.pop(name, None)
            self.scheduler.cancel(name)
            self._services.pool.forget(name)
            self._services.metrics.drop("stack", name)

    def flush(self) -> None:
        with self.lock:
            running = self.scheduler.running
            due = [
                s for n, s in self._slots.items() if s.memory is not s.saved and n not in running
            ]
            self._services.stacks.put([slot.memory for slot in due])
            for slot in due:
                slot.saved = slot.memory

    def stop(self, order: Order) -> None:
        with self.lock:
            self._stopping = True
            for name in self.scheduler.running:
                self._services.pool.send(name, order)
            self._services.pool.abandon_plans()
            self.lock.notify_all()

    def wait_for_runs(self, seconds: float) -> bool:
        with self.lock:
            return self.lock.wait_for(lambda: not self.scheduler.running, seconds)

    def memories(self) -> dict[str, Memory]:
        return {name: slot.memory for name, slot in self._slots.copy().items()}

    def memory(self, name: str) -> Memory | None:
        slot = self._slots.get(name)
        return slot.memory if slot else self._services.stacks.memory(name)

    def blocker(self, name: str, folder_gone: bool) -> str:
        with self.lock:
            return blocker(name, folder_gone, self._dependencies, self._slots, self.memory)

    def predecessor(self, name: str, source_identity: str) -> Memory | None:
        place = source_identity, self._slots[name].memory.path
        orphans = [m for m in self.memories().values() if m.status is Status.ORPHANED]
        return next((m for m in orphans if (m.source_identity, m.path) == place), None)

    def is_current(self, turn: Turn) -> bool:
        slot = self._slots[turn.memory.name]
        was, now = turn.orders, slot.orders
        is_vetoed = now.paused_by or now.rejected not in ("", was.rejected)
        return not (self._stopping or is_vetoed) and slot.definition == turn.definition

    def publish(self, memory: Memory) -> None:
        self._show(self._slots[memory.name], memory)

    def _define(self, name: str, definition: Definition) -> None:
        if name not in self._slots:
            memory = Memory(name=name, source="", path="", since=self._services.clock())
            self._slots[name] = Slot(memory, Orders())
        slot = self._slots[name]
        before, slot.definition = slot.definition, definition
        if before is None:
            self._request(name, Trigger.START)
        elif before != definition:
            self._request(name, Trigger.SETTINGS)
        elif slot.blocked:
            self._request(name, Trigger.DEPENDENCY)

    def _tend(self, slot: Slot) -> None:
        """Brings a stack that is not running into line with its definition and its orders."""
        memory, definition = slot.memory, slot.definition
        if memory.name in self.scheduler.running:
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
            depends_on=self._dependencies.direct[memory.name],
        )
        self._show(slot, memory if placed == memory else placed)
        if by := slot.orders.paused_by:
            way_on = f"`reconciler resume {memory.name}` lets it run again."
            self._set_status(slot, Status.PAUSED, f"Paused by {by}.\n{way_on}")
        elif memory.status in (Status.PAUSED, Status.ORPHANED):
            self._set_status(slot, Status.PENDING, "")
        return None

    def _orphan(self, slot: Slot) -> None:
        name = slot.memory.name
        if not has_remains(slot.memory):
            _log.info("stack removed", stack=name)
            return self.forget(name)
        if slot.memory.status is not Status.ORPHANED:
            _log.warning("orphaned", stack=name, detail=_ORPHANED.format(name))
            self._services.pool.forget(name)
            self._services.metrics.drop("stack", name)
        slot.memory = replace(slot.memory, plan_id="", pending={}, drift=())
        return self._set_status(slot, Status.ORPHANED, _ORPHANED.format(name))

    def _set_status(self, slot: Slot, status: Status, reason: str) -> None:
        since = slot.memory.since if slot.memory.status is status else self._services.clock()
        self._show(slot, replace(slot.memory, status=status, reason=reason, since=since))

    def _show(self, slot: Slot, memory: Memory) -> None:
        slot.memory = memory
        self._services.metrics.show(memory)

    def _request(self, name: str, trigger: Trigger) -> None:
        """Before its source's first fetch has ended, a stack has nothing to run on."""
        with self.lock:
            slot = self._slots.get(name)
            definition = slot.definition if slot and not slot.orders.paused_by else None
            if definition and self._feeds[definition.entry.source].tried:
                self.scheduler.request(name, trigger)
                self.lock.notify_all()

    def _look_for_news(self, slot: Slot) -> None:
        assert slot.definition
        name, feed = slot.memory.name, self._feeds[slot.definition.entry.source]
        revision, seen = feed.revision, slot.taken or slot.memory.revision
        if revision is None or (seen and seen.id == revision.id):
            return
        memory = replace(slot.memory, revision=seen)
        if news_for(memory, feed, revision, self._folders[feed.name]) is not News.NONE:
            slot.behind, slot.changed_at = True, slot.changed_at or feed.arrived_at or None
            self._request(name, Trigger.REVISION if seen else Trigger.START)
        elif name not in self.scheduler.running:
            slot.behind = False
            self._show(slot, transitions.passed_by(memory, revision))

    def _dispatch(self) -> None:
        with self.lock:
            while not self._stopping:
                self.last_beat = time.monotonic()
                if taken := self.scheduler.take():
                    name, trigger = taken
                    self._threads.submit(self._run, self._slots[name], trigger)
                else:
                    self.lock.wait(min(_BEAT_SECONDS, self.scheduler.until_next_alarm()))

    def _run(self, slot: Slot, trigger: Trigger) -> None:
        before = slot.memory
        ending = Ending(memory=before)
        try:
            if turn := self._turn_of(slot, trigger):
                trigger = turn.trigger
                ending = Run(turn, self._services, self).reconcile()
        except Exception as fault:
            _log.exception("internal fault", stack=before.name)
            reason = f"Error: Internal fault ({type(fault).__name__})\nThe log has its place."
            failed = replace(slot.memory, status=Status.FAILED, reason=reason)
            ending = Ending(memory=failed, retry_in=_AFTER_FAILURE_SECONDS)
        with self.lock:
            self.scheduler.finish(before.name)
            self.lock.notify_all()
            try:
                self._follow(slot, trigger, before, ending)
            except Exception:
                _log.exception("cannot follow up a run", stack=before.name)

    def _turn_of(self, slot: Slot, trigger: Trigger) -> Turn | None:
        with self.lock:
            definition, memory = slot.definition, slot.memory
            if definition is None or slot.orders.paused_by or self._stopping:
                return None
            feed = self._feeds[definition.entry.source]
            if not feed.tried:
                return None
            folders, changed_at = self._folders[feed.name], slot.changed_at
            cycle = self._dependencies.cycles.get(memory.name)
            orders = slot.orders
            revision = slot.taken = feed.revision
            if slot.behind:  # What arrived since this run left the queue is part of it.
                trigger = self.scheduler.absorb(memory.name)
        if orders.approved or orders.rejected:  # The last run may have spent them.
            orders = self._services.stacks.orders(memory.name)[memory.name]
        news = news_for(memory, feed, revision, folders) if revision else News.NONE
        if news is not News.NONE and memory.revision and trigger in (Trigger.TIMER, Trigger.RETRY):
            trigger = Trigger.REVISION
        return Turn(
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

    def _follow(self, slot: Slot, trigger: Trigger, before: Memory, ending: Ending) -> None:
        name, memory = before.name, ending.memory
        slot.memory, slot.blocked, slot.taken = memory, ending.blocked, None
        slot.saved = memory if ending.saved else slot.saved
        if not ending.again:
            slot.behind = False
            slot.changed_at = None if memory.settled_at else slot.changed_at
        if ending.replaced:
            slot.memory = replace(memory, state=replace(memory.state, managed=0), attempts=0)
        if slot.definition and not slot.orders.paused_by:
            self._schedule(slot, trigger, ending)
        self._tend(slot)
        if slot.definition:
            self._look_for_news(slot)
        if memory.state.outputs != before.state.outputs and before.state.outputs:
            for other in self._dependencies.after.get(name, ()):
                if name in self._dependencies.direct[other]:
                    self._request(other, Trigger.DEPENDENCY)
        self._unblock(name)
        may_be_gone = memory.folder_gone or ending.replaced or memory.status is Status.FAILED
        if may_be_gone and memory.entry and not has_remains(slot.memory):
            self.on_teardown()

    def _schedule(self, slot: Slot, trigger: Trigger, ending: Ending) -> None:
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
        elif slot.memory.status is Status.FAILED and not alarms:
            alarms.append((_AFTER_FAILURE_SECONDS, Trigger.RETRY))
        if alarms:
            seconds, trigger = min(alarms)
            self.scheduler.request_in(name, trigger, seconds)
        return None

    def _unblock(self, name: str) -> None:
        related = self._dependencies.before.get(name, frozenset())
        for other in related.union(self._dependencies.after.get(name, ()), [name]):
            slot = self._slots.get(other)
            if slot and slot.blocked and not self.blocker(other, slot.memory.folder_gone):
                slot.blocked = False
                self._request(other, Trigger.DEPENDENCY)
