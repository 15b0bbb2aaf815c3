"""The one owner of all that the daemon knows about its stacks.

`handle` takes an event, and returns the effects that it calls for. It takes no lock, does no I/O
and reads only the clock that it was given, so one thread can drive it in real or in simulated time.

An event's handler changes some stacks, asks for runs, and marks those stacks as changed. The same
steps then follow every event, for the marked stacks alone: promote, share out reads, settle,
publish, unblock, save, start. While a stack runs, only that run changes its status, and what
arrives meanwhile waits for its end.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import TypeVar, assert_never

from msgspec.structs import replace
from rpds import HashTrieMap

from reconciler.daemon.clock import Clock
from reconciler.daemon.controller import effects, events
from reconciler.daemon.controller.checks import CheckTimer
from reconciler.daemon.controller.deadlines import Deadlines
from reconciler.daemon.controller.managed_stack import ManagedStack
from reconciler.daemon.controller.rename_watch import RenameWatch
from reconciler.daemon.controller.revisions import RevisionFollower
from reconciler.daemon.controller.saving import StatusSaver
from reconciler.daemon.controller.snapshot import Snapshot
from reconciler.daemon.controller.state import ControllerState
from reconciler.daemon.pauses import Pauses
from reconciler.daemon.peers import Topic
from reconciler.daemon.run.request import RunResult
from reconciler.daemon.settings.dependencies import cycle_text
from reconciler.daemon.stack_status import CUT_OFF, OperatorRequests, RetryStatus, StackStatus
from reconciler.daemon.stacks.discovery import has_resources
from reconciler.daemon.stacks.graph import StackGraph
from reconciler.daemon.status import Phase, Trigger
from reconciler.daemon.workers.messages import WorkerCommand

_Value = TypeVar("_Value")


class StackController:
    def __init__(
        self, clock: Clock, concurrency: int, *, once: bool = False, shared: bool = False
    ) -> None:
        """With `shared`, it is one of several replicas, and owns only the stacks that it adopts."""
        self._state = state = ControllerState(clock, concurrency, once, shared)
        self._revisions, self._checks = RevisionFollower(state), CheckTimer(state)
        self._saver, self._rename_watch = StatusSaver(state), RenameWatch()
        self._pauses, self._deadlines = Pauses(), Deadlines()
        self._has_definitions = False
        self._released: set[str] = set()

    @property
    def snapshot(self) -> Snapshot:
        return self._state.snapshot

    def handle(self, event: events.Event) -> list[effects.Effect]:
        state = self._state
        before = state.snapshot
        self._dispatch(event)
        self._follow_deadlines()
        self._follow_overruns()
        self._revisions.follow_promotions()
        self._checks.share_reads()
        changed, shown = state.changed, state.changed | state.skipping
        state.changed, state.skipping = {}, {}
        for name in changed:
            self._settle(name)
        self._publish(shown)
        self._unblock(changed)
        self._follow_renames(changed, before)
        self._saver.save(shown)
        self._start_runs()
        done, state.effects = state.effects, []
        return done

    def until_timer(self) -> float:
        """In how many seconds a `Timer` is due, unless another event comes first."""
        state = self._state
        left = max(
            0.0,
            min(self._saver.due_at, self._checks.budget.next_change()) - state.clock.monotonic(),
        )
        left = min(left, self._deadlines.seconds_left(state.clock.now()))
        return math.inf if state.stopping else min(left, state.scheduler.until_next_alarm())

    def _dispatch(self, event: events.Event) -> None:  # noqa: C901 (one case for each event)
        state = self._state
        match event:
            case events.StacksDefined(graph, closed):
                state.sources = {n: one for n, one in state.sources.items() if n not in closed}
                self._on_defined(graph)
            case events.BudgetChanged(reads_per_second):
                self._checks.budget.set_rate(reads_per_second)
            case events.Fetched():
                self._on_fetched(event)
            case events.Commanded(name, requests):
                self._on_command(name, requests)
            case events.StateChanged(name):
                self._on_state_changed(name)
            case events.ChangesReported():
                self._checks.on_changes_reported(event)
            case events.PausesChanged(pauses):
                self._on_pauses_changed(pauses)
            case events.OrphanForgotten(name):
                if (stack := state.change(name)) and stack.status.phase is Phase.ORPHANED:
                    self._forget(name)
            case events.RunProgressed(status):
                state.stacks[status.name].status = status
                state.scheduler.running[status.name].applying = True
                state.change(status.name)
            case events.RunWaiting(name, is_waiting):
                state.scheduler.running[name].set_waiting(is_waiting, state.clock.monotonic())
            case events.RunEnded(result):
                self._on_run_ended(result)
            case events.Adopted():
                self._on_adopted(event)
            case events.Released(names, lost):
                self._on_released(names, lost)
            case events.PeersChanged():
                self._on_peers_changed(event)
            case events.Stopping(abort):
                state.stopping = True
                command = WorkerCommand.ABORT if abort else WorkerCommand.STOP
                state.effects += [effects.SendCommand(name, command) for name in state.running]
            case events.Timer():
                pass
            case _:
                assert_never(event)

    def _on_defined(self, graph: StackGraph) -> None:
        state = self._state
        state.graph, self._has_definitions = graph, True
        state.scheduler.before = graph.order.before
        for name in graph.definitions:
            if not (state.shared or name in state.stacks or name in self._released):
                requests = OperatorRequests(pauses=self._pauses.for_new_stack(name))
                requests = requests.in_force(state.clock.now())
                state.stacks[name] = ManagedStack(name, self._blank(name), requests)
        self._define([*graph.definitions, *state.stacks])
        state.changed |= dict.fromkeys(sorted(state.snapshot.others))
        self._saver.due_at = -math.inf

    def _define(self, names: Iterable[str]) -> None:
        state = self._state
        waiting = set()
        for name in dict.fromkeys(names):
            if (stack := state.change(name)) is None:
                continue
            before, stack.definition = stack.definition, state.graph.definitions.get(name)
            if stack.definition is None:
                state.scheduler.cancel(name)
            elif stack.inherited:
                waiting.add(stack.definition.entry.source)
            elif before is None:
                self._request_first_run(stack)
            elif stack.is_affected_since(before):
                state.request(stack, Trigger.SETTINGS)
            elif stack.blocked:
                state.request(stack, Trigger.DEPENDENCY)
        state.effects += map(effects.WakeSource, sorted(waiting))

    def _on_fetched(self, event: events.Fetched) -> None:
        state = self._state
        is_first, began = event.source not in state.sources, event.state.tried_from
        state.sources = {**state.sources, event.source: event.state}
        if event.graph:
            self._on_defined(event.graph)
        for name in state.graph.by_source.get(event.source, ()):
            if (stack := state.stacks.get(name)) is None:
                continue
            if stack.inherited and began >= stack.owned_since:
                stack.inherited = False
                state.change(name)
                self._request_first_run(stack)
            elif is_first:
                self._request_first_run(stack)
            if stack.sync_asked_at is not None and began >= stack.sync_asked_at:
                stack.sync_asked_at = None
                state.request(stack, Trigger.SYNC)
            self._revisions.follow_source(stack)

    def _follow_deadlines(self) -> None:
        now = self._state.clock.now()
        for stack in filter(None, map(self._state.change, self._deadlines.take_due(now))):
            if (requests := stack.requests.in_force(now)) != stack.requests:
                self._on_command(stack.name, requests)

    def _on_state_changed(self, name: str) -> None:
        if stack := self._state.change(name):
            self._state.request(stack, Trigger.START)

    def _on_command(self, name: str, requests: OperatorRequests) -> None:
        state = self._state
        if (stack := state.change(name)) is None:
            return
        requests = requests.in_force(state.clock.now())
        before, stack.requests = stack.requests, requests
        if before.operations.pin != requests.operations.pin:
            self._revisions.follow_source(stack)
        if requests.paused_by:
            state.scheduler.cancel(name)
            state.effects.append(effects.SendCommand(name, WorkerCommand.STOP))
        elif requests.sync != before.sync and stack.definition:
            stack.sync_asked_at = state.clock.monotonic()
            state.effects.append(effects.WakeSource(stack.definition.entry.source))
        else:
            is_resumed = before.paused_by or requests.accept != before.accept
            is_answer = (requests.approved or requests.rejected) and not is_resumed
            trigger = Trigger.APPROVAL if is_answer else Trigger.RESUME
            is_operation = requests.operations != before.operations and not is_resumed
            state.request(stack, Trigger.OPERATOR if is_operation else trigger)

    def _on_pauses_changed(self, pauses: Pauses) -> None:
        self._pauses = pauses
        for name, stack in self._state.stacks.items():
            if (covering := pauses.covering(name)) != stack.requests.pauses:
                self._on_command(name, replace(stack.requests, pauses=covering))

    def _on_run_ended(self, result: RunResult) -> None:
        state = self._state
        name, status = result.status.name, result.status
        run, stack = state.running.pop(name), state.stacks[name]
        state.scheduler.finish(name, result.planned)
        state.change(name)
        self._checks.note_throttling(run.status, status)
        stack.times = stack.times.after(run.trigger, result)
        state.scheduler.usual_seconds[name] = stack.times.usual
        stack.status, stack.blocked = status, result.blocked
        stack.saved = status if result.saved else stack.saved
        stack.created_during = result.created_during or stack.created_during
        if not result.again:
            stack.behind = False
            stack.changed_at = None if status.settled_at else stack.changed_at
        if result.replaced:
            emptied = replace(status.state, managed=0, unsettled=0)
            stack.status = replace(status, state=emptied, state_is_stale=False, retry=RetryStatus())
        if run.trigger is Trigger.EVENT:
            self._checks.charge_event_check(result)
        if result.again:
            stack.add_events(run.events)
        self._checks.schedule_next(stack, run.trigger, result)
        self._checks.schedule_event_check(stack)
        self._revisions.follow_source(stack, tried=run.revision)
        self._follow_outputs(run.status, status)
        if result.saved:
            state.tell_peers(Topic.STATUS, name)
        may_be_gone = status.folder_gone or result.replaced or status.phase is Phase.FAILED
        if may_be_gone and status.entry and not has_resources(stack.status):
            state.effects.append(effects.Rediscover())

    def _follow_overruns(self) -> None:
        state = self._state
        for name in state.scheduler.find_overruns():
            state.change(name)
            if not state.running[name].trigger.is_check:
                # Its dependents leave the queue now, and their runs must see that it is not done.
                state.stacks[name].behind = True
        state.effects += map(effects.EndPlan, state.scheduler.plans_to_end())

    def _on_adopted(self, event: events.Adopted) -> None:
        state = self._state
        for name, requests in event.requests.items():
            saved = event.statuses.get(name)
            stack = ManagedStack(name, saved or self._blank(name), requests, saved)
            state.scheduler.usual_seconds[name] = stack.status.drift.check_seconds
            if stack.status.phase is Phase.APPLYING:
                stack.status = stack.status.in_phase(Phase.FAILED, CUT_OFF, state.clock.now())
            if state.shared:
                stack.inherited, stack.owned_since = True, state.clock.monotonic()
            state.stacks[name] = stack
            self._released.discard(name)
        self._define(event.requests)

    def _on_released(self, names: Collection[str], lost: bool) -> None:
        state = self._state
        for stack in filter(None, map(state.change, names)):
            stack.leaving = True
            state.scheduler.cancel(stack.name)
            if lost and not stack.lost and stack.name in state.running:
                abort = effects.SendCommand(stack.name, WorkerCommand.ABORT)
                state.effects += [abort, effects.UnloadStack(stack.name)]
            stack.lost |= lost

    def _on_peers_changed(self, event: events.PeersChanged) -> None:
        state = self._state
        others = state.snapshot.others
        for name, view in event.stacks.items():
            if name not in state.stacks and view != others.get(name):
                if view and name in others:
                    self._checks.note_throttling(others[name].status, view.status)
                    self._follow_outputs(others[name].status, view.status)
                others = _put(others, name, view)
                state.change(name)
            elif view and name not in state.stacks:  # It may have turned overdue meanwhile.
                self._checks.review_demand(name)
        state.snapshot = replace(state.snapshot, others=others)

    def _settle(self, name: str) -> None:
        """Brings a stack that is not running into line with its definition and its owner."""
        state = self._state
        stack = state.stacks.get(name)
        self._deadlines.set(name, stack.deadline if stack else None)
        if stack is None or name in state.running or not self._has_definitions:
            return
        if stack.leaving:
            self._saver.write([stack])
            self._released.add(name)
            self._remove(name)
            return
        if stack.definition:
            stack.follow_definition(state.graph.order.direct[name], state.clock.now())
        elif not (has_resources(stack.status) or stack.has_own_pause):
            self._forget(name)
            return
        elif stack.status.phase is not Phase.ORPHANED:
            stack.orphan(state.clock.now())
            state.effects += [effects.UnloadStack(name), effects.ReportOrphan(stack.status)]
            if stack.status.entry:  # It may have got its first objects while discovery ran.
                state.effects.append(effects.Rediscover())
        if notes := stack.drop_commands():
            state.effects.append(effects.RecordDropped(stack.status, tuple(notes)))
            self._saver.write([stack])

    def _publish(self, names: Iterable[str]) -> None:
        state = self._state
        owned, others = state.snapshot.owned, state.snapshot.others
        for name in names:
            view = None
            if stack := state.stacks.get(name):
                view = state.view(name)
                others = others.discard(name) if name in others else others
                if not stack.lost:
                    state.effects.append(effects.ShowStatus(stack.status))
            owned = _put(owned, name, view)
        state.snapshot = Snapshot(
            graph=state.graph, sources=state.sources, owned=owned, others=others
        )

    def _unblock(self, changed: Collection[str]) -> None:
        state = self._state
        related = set(changed).union(*map(state.graph.related, changed))
        blocked = [stack for stack in map(state.stacks.get, related) if stack and stack.blocked]
        for stack in sorted(blocked, key=lambda stack: stack.name):
            if not state.snapshot.blocker(stack.name, stack.status.folder_gone):
                stack.blocked = False
                state.request(stack, Trigger.DEPENDENCY)

    def _follow_renames(self, changed: Iterable[str], before: Snapshot) -> None:
        state = self._state
        for name in changed:
            now = state.snapshot
            partners = sorted(self._rename_watch.changed(name, before.view(name), now.view(name)))
            for stack in filter(None, map(state.stacks.get, partners)):
                state.request(stack, Trigger.DEPENDENCY)
            if partners and state.shared and name in state.stacks:
                state.effects.append(effects.TellPeers(Topic.STATUS, name))

    def _start_runs(self) -> None:
        state = self._state
        while not state.stopping and (taken := state.scheduler.take()):
            name, trigger = taken
            stack, cycle = state.stacks[name], state.graph.order.cycles.get(name)
            source = state.source_of(stack)  # It may have been closed while the stack was queued.
            if not (stack.definition and source) or stack.has_nothing_to_run:
                state.scheduler.finish(name)
                continue
            stack.blocked = False
            # A stack that has been unpinned stays at that commit until it is promoted.
            pin = stack.requests.operations.pin or (stack.status.pin if stack.is_withheld else None)
            revision = stack.status.revision if stack.is_withheld else stack.revision_from(source)
            state.running[name] = effects.StartRun(
                definition=stack.definition,
                trigger=trigger,
                status=stack.status,
                requests=stack.requests,
                revision=pin.revision if pin else revision,
                folders=state.graph.folders[stack.definition.entry.source],
                changed_at=None if pin or stack.is_withheld else stack.changed_at,
                pin=pin,
                is_withheld=stack.is_withheld,
                cycle=cycle_text(cycle) if cycle else "",
                events=stack.take_events(trigger),
            )
            state.effects.append(state.running[name])
        running = {name: run.revision for name, run in state.running.items()}
        idle = state.scheduler.idle and not (state.once and state.scheduler.has_alarms)
        state.snapshot = replace(
            state.snapshot, running=running, idle=idle, stopping=state.stopping
        )

    def _request_first_run(self, stack: ManagedStack) -> None:
        is_sync = stack.requests.sync != stack.status.handled.sync
        self._state.request(stack, Trigger.SYNC if is_sync else Trigger.START)

    def _follow_outputs(self, before: StackStatus, now: StackStatus) -> None:
        if before.state.outputs not in ("", now.state.outputs):
            for reader in filter(
                None, map(self._state.stacks.get, self._state.graph.readers(now.name))
            ):
                self._state.request(reader, Trigger.DEPENDENCY)

    def _blank(self, name: str) -> StackStatus:
        return StackStatus(name=name, source="", path="", since=self._state.clock.now())

    def _forget(self, name: str) -> None:
        self._state.effects.append(effects.ForgetStack(name))
        self._remove(name)

    def _remove(self, name: str) -> None:
        del self._state.stacks[name]
        self._state.scheduler.forget(name)
        self._state.effects.append(effects.UnloadStack(name))


def _put(
    known: HashTrieMap[str, _Value], name: str, value: _Value | None
) -> HashTrieMap[str, _Value]:
    return known.discard(name) if value is None else known.insert(name, value)
