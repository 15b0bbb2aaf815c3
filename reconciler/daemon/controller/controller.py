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
from reconciler.daemon.stack_status import OperatorRequests, RetryStatus, StackStatus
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
        self._store = StatusStore(services, self.scheduler)
        self._stacks = self._store.stacks
        self._pollers: Mapping[str, SourcePoller] = {}
        self._threads = ThreadPoolExecutor(concurrency, "run")
        self._stopping = False

    def start(self) -> None:
        threading.Thread(target=self._dispatch, name="scheduler", daemon=True).start()

    def recall(self, names: Collection[str] | None = None) -> None:
        """Takes up what the database has of these stacks, or of all."""
        stacks = self._services.stacks
        with self.lock:
            owned, requests = stacks.statuses(names), stacks.requests()
            self._services.runs.close_unfinished(owned, self._services.clock.now())
            for name, status in owned.items():
                stack = self._stacks[name] = ManagedStack(status, requests[name], saved=status)
                if status.phase is Phase.APPLYING:
                    self._store.set_phase(stack, Phase.FAILED, CUT_OFF)

    def arrange(
        self, definitions: Mapping[str, StackDefinition], pollers: Mapping[str, SourcePoller]
    ) -> None:
        """Makes the fleet what the roster says, and starts what that calls for."""
        with self.lock:
            self._pollers = pollers
            self._store.gate = DependencyGate(definitions, pollers, self._stacks)
            self.scheduler.before = self._gate.order.before
            for name, definition in definitions.items():
                if self._peers.owns(name):
                    self._define(name, definition)
            for poller in pollers.values():
                if any(stack.inherited for stack in self._stacks_of(poller)):
                    poller.wake(partial(self._welcome, poller))
            for name in self._stacks.keys() - definitions.keys():
                self._stacks[name].definition = None
                self.scheduler.cancel(name)
            for stack in list(self._stacks.values()):
                self._store.tend(stack)
            self.flush()  # A stack needs its row before its first run, and before any order.
            self.lock.notify_all()

    def take_in(self, poller: SourcePoller) -> None:
        """The source has a new revision, or its first fetch has ended."""
        with self.lock:
            is_first, poller.tried = not poller.tried, True
            for stack in self._stacks_of(poller):
                if is_first:
                    self._start(stack)
                self._look_for_news(stack)
            self._welcome(poller)
            self.lock.notify_all()

    def obey(self, name: str) -> None:
        """Acts on the stack's orders as the database has them."""
        with self.lock:
            if (stack := self._stacks.get(name)) is None or stack.definition is None:
                return
            before = stack.requests
            requests = stack.requests = self._services.stacks.requests(name)[name]
            if requests.paused_by:
                self.scheduler.cancel(name)
                self._services.pool.send(name, WorkerCommand.STOP)
            elif requests.sync != before.sync:
                then = partial(self._request, name, Trigger.SYNC)
                self._pollers[stack.definition.entry.source].wake(then)
            else:
                is_answer = requests.accept == before.accept and not before.paused_by
                is_answer &= bool(requests.approved or requests.rejected)
                self._request(name, Trigger.APPROVAL if is_answer else Trigger.RESUME)
            self._store.tend(stack)
            self.lock.notify_all()

    def review(self) -> None:
        """Finds the orders, and the ends of waits, that nobody has told of."""
        with self.lock:
            for name, requests in self._services.stacks.requests().items():
                if (stack := self._stacks.get(name)) and requests.adds_to(stack.requests):
                    self.obey(name)
            self._unblock(self._stacks)

    def hear_of(self, ran: Collection[str], new_outputs: Collection[str]) -> None:
        """These stacks' runs have ended, here or on another replica."""
        with self.lock:
            for reader in {other for name in new_outputs for other in self._gate.readers(name)}:
                self._request(reader, Trigger.DEPENDENCY)
            self._unblock(set(ran).union(*map(self._gate.related, ran)))

    def forget_orphan(self, name: str) -> None:
        with self.lock:
            self._store.forget_orphan(name)

    def disown(self, names: Iterable[str]) -> None:
        """Ends the runs of stacks that others may take any moment. It takes no lock."""
        for name in names:
            self._services.pool.send(name, WorkerCommand.ABORT)
            self._services.metrics.drop("stack", name)

    def let_go(self, names: Collection[str]) -> list[str]:
        """These start no more runs. Returns those that are not running, and so are gone."""
        with self.lock:
            for name in self._stacks.keys() & names:
                self._stacks[name].leaving = True
                self.scheduler.cancel(name)
            idle = [name for name in names if name not in self.scheduler.running]
            self._store.save(self._stacks[name] for name in self._stacks.keys() & idle)
            for name in idle:
                self._store.vacate(name)
            return idle

    def names(self) -> set[str]:
        return set(self._stacks)

    def leaving(self) -> set[str]:
        return {name for name, stack in self._stacks.items() if stack.leaving}

    @property
    def definitions(self) -> Mapping[str, StackDefinition]:
        return self._gate.definitions

    def flush(self, only_news: bool = False) -> None:
        """News is what other replicas show, or wait for."""
        with self.lock:
            self._store.save(
                s for s in self._stacks.values() if not only_news or self._store.is_notable(s)
            )

    def stop(self, command: WorkerCommand) -> None:
        with self.lock:
            self._stopping = True
            for name in self.scheduler.running:
                self._services.pool.send(name, command)
            self._services.pool.abandon_plans()
            self.lock.notify_all()

    def wait_for_runs(self, seconds: float) -> bool:
        with self.lock:
            return self.lock.wait_for(lambda: not self.scheduler.running, seconds)

    def statuses(self) -> dict[str, StackStatus]:
        return {name: stack.status for name, stack in self._stacks.copy().items()}

    def status(self, name: str) -> StackStatus | None:
        stack = self._stacks.get(name)
        return stack.status if stack else self._services.stacks.status(name)

    def blocker(self, name: str, folder_gone: bool) -> str:
        with self.lock:
            return self._gate.blocker(name, folder_gone, self._services.stacks.statuses)

    def predecessor(self, name: str, source_identity: str) -> StackStatus | None:
        place = source_identity, self._stacks[name].status.path
        orphans = [m for m in self.statuses().values() if m.phase is Phase.ORPHANED]
        # Another replica may not have read the settings that make its stack an orphan yet.
        orphans += [
            m for n, m in self.others.items() if n not in self.definitions and has_resources(m)
        ]
        return next((m for m in orphans if (m.source_identity, m.path) == place), None)

    def is_current(self, request: RunRequest) -> bool:
        stack = self._stacks[request.status.name]
        was, now = request.operator, stack.requests
        is_vetoed = now.paused_by or now.rejected not in ("", was.rejected)
        is_vetoed = is_vetoed or not self._peers.owns(request.status.name)
        return not (self._stopping or is_vetoed) and stack.definition == request.definition

    def publish(self, status: StackStatus) -> None:
        self._store.show(self._stacks[status.name], status)

    @property
    def _gate(self) -> DependencyGate:
        return self._store.gate

    def _define(self, name: str, definition: StackDefinition) -> None:
        if name not in self._stacks:
            status = StackStatus(name=name, source="", path="", since=self._services.clock.now())
            self._stacks[name] = ManagedStack(status, OperatorRequests())
        stack = self._stacks[name]
        before, stack.definition = stack.definition, definition
        if before is None and self._peers.owned_since(name):
            stack.inherited = True
        elif before is None:
            self._request(name, Trigger.START)
        elif before != definition:
            self._request(name, Trigger.SETTINGS)
        elif stack.blocked:
            self._request(name, Trigger.DEPENDENCY)

    def _welcome(self, poller: SourcePoller) -> None:
        """Starts inherited stacks, once a fetch has ended that began after they came."""
        with self.lock, suppress(DatabaseError):  # The next review unblocks as well.
            for stack in self._stacks_of(poller):
                if stack.inherited and poller.tried_from > self._peers.owned_since(
                    stack.status.name
                ):
                    stack.inherited = False
                    self._start(stack)
                    self._look_for_news(stack)
            self._unblock(self._stacks)

    def _stacks_of(self, poller: SourcePoller) -> list[ManagedStack]:
        stacks = self._stacks.values()
        return [s for s in stacks if s.definition and s.definition.entry.source == poller.name]

    def _start(self, stack: ManagedStack) -> None:
        is_sync = stack.requests.sync != stack.status.handled.sync
        self._request(stack.status.name, Trigger.SYNC if is_sync else Trigger.START)

    def _revision_for(self, stack: ManagedStack, poller: SourcePoller) -> Revision | None:
        """Never one that may be older than what another replica has applied."""
        revision, seen = poller.revision, stack.status.revision
        is_same = revision and seen and revision.id == seen.id
        is_fresh = poller.read_from >= self._peers.owned_since(stack.status.name)
        return revision if is_same or is_fresh else None

    def _request(self, name: str, trigger: Trigger) -> None:
        """Before its source's first fetch has ended, a stack has nothing to run on."""
        with self.lock:
            stack = self._stacks.get(name)
            definition = stack.definition if stack and self._may_run(stack) else None
            if definition and self._pollers[definition.entry.source].tried:
                self.scheduler.request(name, trigger)
                self.lock.notify_all()

    def _may_run(self, stack: ManagedStack) -> bool:
        is_held_back = stack.requests.paused_by or stack.inherited or stack.leaving
        return not is_held_back and self._peers.owns(stack.status.name)

    def _look_for_news(self, stack: ManagedStack) -> None:
        assert stack.definition
        name, poller = stack.status.name, self._pollers[stack.definition.entry.source]
        revision, seen = self._revision_for(stack, poller), stack.taken or stack.status.revision
        if revision is None or (seen and seen.id == revision.id):
            return
        status = replace(stack.status, revision=seen)
        if (
            impact_of(status, poller, revision, self._gate.folders[poller.name])
            is not RevisionImpact.NONE
        ):
            stack.behind, stack.changed_at = True, stack.changed_at or poller.arrived_at or None
            self._request(name, Trigger.REVISION if seen else Trigger.START)
        elif name not in self.scheduler.running:
            stack.behind = False
            self._store.show(stack, transitions.skip_revision(status, revision))

    def _dispatch(self) -> None:
        with self.lock:
            while not self._stopping:
                self.last_beat = time.monotonic()
                if taken := self.scheduler.take():
                    name, trigger = taken
                    self._threads.submit(self._run, self._stacks[name], trigger)
                else:
                    self.lock.wait(min(_BEAT_SECONDS, self.scheduler.until_next_alarm()))

    def _run(self, stack: ManagedStack, trigger: Trigger) -> None:
        before = stack.status
        result = RunResult(status=before)
        try:
            if request := self._request_for(stack, trigger):
                trigger = request.trigger
                result = Run(request, self._services, self).reconcile()
        except DatabaseError as problem:
            _log.error("cannot use the database", stack=before.name, detail=str(problem))
            result = RunResult(status=stack.status, retry_in=_AFTER_OUTAGE_SECONDS)
        except Exception as fault:
            _log.exception("internal fault", stack=before.name)
            reason = f"Error: Internal fault ({type(fault).__name__})\nThe log has its place."
            failed = replace(stack.status, phase=Phase.FAILED, reason=reason)
            result = RunResult(status=failed, retry_in=_AFTER_FAILURE_SECONDS)
        with self.lock:
            self.scheduler.finish(before.name)
            self.lock.notify_all()
            try:
                self._follow(stack, trigger, before, result)
            except DatabaseError as problem:
                _log.error("cannot use the database", stack=before.name, detail=str(problem))
            except Exception:
                _log.exception("cannot follow up a run", stack=before.name)

    def _request_for(self, stack: ManagedStack, trigger: Trigger) -> RunRequest | None:
        with self.lock:
            definition, status = stack.definition, stack.status
            if definition is None or not self._may_run(stack) or self._stopping:
                return None
            poller = self._pollers[definition.entry.source]
            if not poller.tried:
                return None
            folders, changed_at = self._gate.folders[poller.name], stack.changed_at
            cycle = self._gate.order.cycles.get(status.name)
            requests = stack.requests
            revision = stack.taken = self._revision_for(stack, poller)
            if stack.behind:  # What arrived since this run left the queue is part of it.
                trigger = self.scheduler.absorb(status.name)
        if requests.approved or requests.rejected:  # The last run may have spent them.
            requests = self._services.stacks.requests(status.name)[status.name]
        impact = impact_of(status, poller, revision, folders) if revision else RevisionImpact.NONE
        if (
            impact is not RevisionImpact.NONE
            and status.revision
            and trigger in (Trigger.TIMER, Trigger.RETRY)
        ):
            trigger = Trigger.REVISION
        return RunRequest(
            definition=definition,
            trigger=trigger,
            status=status,
            operator=requests,
            poller=poller,
            revision=revision,
            impact=impact,
            changed_at=changed_at,
            cycle=cycle_text(cycle) if cycle else "",
        )

    def _follow(
        self, stack: ManagedStack, trigger: Trigger, before: StackStatus, result: RunResult
    ) -> None:
        name, status = before.name, result.status
        stack.status, stack.blocked, stack.taken = status, result.blocked, None
        stack.saved = status if result.saved else stack.saved
        if not result.again:
            stack.behind = False
            stack.changed_at = None if status.settled_at else stack.changed_at
        if result.replaced:
            stack.status = replace(
                status, state=replace(status.state, managed=0), retry=RetryStatus()
            )
        if stack.definition and self._may_run(stack):
            self._schedule(stack, trigger, result)
        self._store.tend(stack)
        if stack.definition:
            self._look_for_news(stack)
        new_outputs = before.state.outputs not in ("", status.state.outputs)
        if result.saved or new_outputs:
            self._store.tell_of(name, Topic.OUTPUTS if new_outputs else Topic.STATUS)
        self.hear_of([name], [name] if new_outputs else [])
        may_be_gone = status.folder_gone or result.replaced or status.phase is Phase.FAILED
        if may_be_gone and status.entry and not has_resources(stack.status):
            self.on_teardown()

    def _schedule(self, stack: ManagedStack, trigger: Trigger, result: RunResult) -> None:
        assert stack.definition
        name, interval = stack.status.name, stack.definition.entry.drift.interval
        if result.again or result.retry_in == 0:
            return self._request(name, trigger)
        if self._services.once:
            return None
        if trigger is Trigger.TIMER:
            stack.check_seconds = result.plan_seconds
        alarms = [] if result.retry_in is None else [(result.retry_in, Trigger.RETRY)]
        if interval:
            until_check = self.scheduler.check_in(name, interval, stack.check_seconds)
            alarms.append((until_check, Trigger.TIMER))
        elif stack.status.phase is Phase.FAILED and not alarms:
            alarms.append((_AFTER_FAILURE_SECONDS, Trigger.RETRY))
        if alarms:
            seconds, trigger = min(alarms)
            self.scheduler.request_in(name, trigger, seconds)
        return None

    def _unblock(self, names: Iterable[str]) -> None:
        for stack in self._gate.released(names, self._services.stacks.statuses):
            stack.blocked = False
            self._request(stack.status.name, Trigger.DEPENDENCY)
