"""Which worker runs which stack.

Stacks share a few workers and stay with theirs, so that their engines stay warm. Threads in one
process do not protect each other, so a stack that does harm is kept apart:

- One that burns CPU is heavy from then on, and shares a worker only with other heavy ones. A
  thread cannot be moved, so at first it is the others that move out.
- When a worker dies or falls silent, each stack that was running in it is a suspect, and has its
  next run in a worker of its own. That shows which of them is at fault. Such workers are few, so
  many suspects share them at first.

A plan that merely waits for something is ended inside its worker, and disturbs no other stack.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import structlog

from reconciler.daemon.workers.handle import WorkerProcess
from reconciler.daemon.workers.messages import Job, WorkerCommand
from reconciler.daemon.workers.plugin_budget import PluginBudget
from reconciler.daemon.workers.session import WorkerSession

_HEAVY_CPU_SECONDS = 4.0
_SILENT_SECONDS = 10.0
_DEAD_SECONDS = 120.0
_GLANCE_SECONDS = 0.25
_MOST_FOR_SUSPECTS = 8
_log = structlog.get_logger()


class Pool:
    def __init__(self, size: int, cache_directory: Path, environment: Mapping[str, str]) -> None:
        """There are up to `size` workers for ordinary stacks, and as many for heavy ones."""
        self.environment = environment
        self.plugin_budget = PluginBudget(time.monotonic)
        self._size = size
        self._cache_directory = cache_directory
        self._lock = threading.RLock()
        self._workers: list[WorkerProcess] = []
        """Every process that may be alive. One that is in neither lane ends with its runs."""
        self._light_lane: list[WorkerProcess] = []
        self._heavy_lane: list[WorkerProcess] = []
        self._for_suspects: list[WorkerProcess] = []
        self._assigned: dict[str, WorkerProcess] = {}
        self._heavy: set[str] = set()
        self._suspects: set[str] = set()
        self._sessions: dict[str, WorkerSession] = {}
        self._losses = 0
        self._stopping = False

    def warm_up(self, stacks: int) -> None:
        with self._lock:
            while len(self._light_lane) < min(stacks, self._size):
                self._light_lane.append(self._spawn())

    @contextmanager
    def session(
        self, job: Job, is_push: bool, on_wait: Callable[[bool], None]
    ) -> Iterator[WorkerSession]:
        """`on_wait` is told when the run starts and stops waiting for memory for its plugins."""
        name = job.spec.name
        with self._lock:
            worker = self._worker_for(name)
            self.plugin_budget.begin(name, worker, is_push, on_wait)
            session = self._sessions[name] = WorkerSession(name, worker, job)
        try:
            yield session
        finally:
            if session.awaits_answer:
                session.send(WorkerCommand.DROP)
                session.receive(_SILENT_SECONDS)
            elif session.is_planning:
                self._abort_plan(session)
            self.plugin_budget.end(name)
            with self._lock:
                self._conclude(session)

    def send(self, name: str, command: WorkerCommand) -> None:
        if session := self._sessions.get(name):
            session.send(command)

    def end_plan(self, name: str) -> None:
        if session := self._sessions.get(name):
            session.abandon_plan()

    def abandon_plans(self) -> None:
        """The daemon is stopping."""
        with self._lock:
            self._stopping = True
            for session in self._sessions.values():
                session.abandon_plan()

    def forget(self, name: str) -> None:
        with self._lock:
            self._suspects.discard(name)
            self._heavy.discard(name)
            self.plugin_budget.forget(name)
            self._move_out(name)

    def supervise(self) -> None:
        """To be called about once a second."""
        self.plugin_budget.review()
        with self._lock:
            for worker in self._workers:
                used = worker.cpu_seconds
                heavy = [name for name in worker.inboxes if used.get(name, 0) > _HEAVY_CPU_SECONDS]
                self._heavy.update(heavy)
                if worker.silence > _DEAD_SECONDS:
                    worker.close()
                elif len(worker.stacks) < 2:
                    continue
                elif worker.silence > _SILENT_SECONDS:
                    _log.warning("a worker does not answer", stacks=sorted(worker.inboxes))
                    self._give_up(worker)
                elif heavy and worker in self._light_lane:
                    _log.info("moving other stacks away from a busy one", stack=heavy[0])
                    self._leave_to_heavy(worker)
            self._dismiss_spare()

    def close(self) -> None:
        with self._lock:
            workers, self._workers = self._workers, []
        for worker in workers:
            worker.close()
        for worker in workers:
            worker.join()

    def count(self) -> int:
        return sum(worker.alive for worker in self._workers)

    def resident_bytes(self) -> int:
        return sum(worker.resident_bytes() for worker in self._workers if worker.alive)

    def losses(self) -> int:
        return self._losses

    def _worker_for(self, name: str) -> WorkerProcess:
        self._dismiss_spare()
        if name in self._suspects:
            if len(self._for_suspects) < _MOST_FOR_SUSPECTS:
                self._for_suspects.append(self._spawn())
            return min(self._for_suspects, key=lambda worker: len(worker.inboxes))
        if name not in self._assigned:
            lane = self._heavy_lane if name in self._heavy else self._light_lane
            if len(lane) < self._size and all(worker.stacks for worker in lane):
                lane.append(self._spawn())
            self._assigned[name] = min(lane, key=lambda worker: len(worker.stacks))
            self._assigned[name].stacks.add(name)
        return self._assigned[name]

    def _abort_plan(self, session: WorkerSession) -> None:
        """Waits for its end, unless the worker is on its way out or the plan is computing."""
        name, worker = session.name, session.worker
        session.send(WorkerCommand.ABORT)
        deadline = time.monotonic() + _SILENT_SECONDS
        while session.is_planning and time.monotonic() < deadline:
            is_kept = name in worker.stacks or worker in self._for_suspects
            is_computing = worker.cpu_seconds.get(name, 0) > _HEAVY_CPU_SECONDS
            if self._stopping or is_computing or not is_kept:
                return
            session.receive(_GLANCE_SECONDS)

    def _conclude(self, session: WorkerSession) -> None:
        name, worker = session.name, session.worker
        if session.ended_well:
            self._suspects.discard(name)
        elif name in worker.stacks or worker in self._for_suspects:
            # The run may still be going on in there, and only the end of the process ends it.
            self._give_up(worker)
        del self._sessions[name]
        del worker.inboxes[name]
        worker.cpu_seconds.pop(name, None)
        if name not in worker.stacks:
            worker.send(name, WorkerCommand.FORGET)
        self._dismiss_spare()

    def _leave_to_heavy(self, worker: WorkerProcess) -> None:
        """Gives the worker to its heavy stacks. Other runs in it are only slow, and go on."""
        self._light_lane.remove(worker)
        has_room = len(self._heavy_lane) < self._size
        if has_room:
            self._heavy_lane.append(worker)
        for name in worker.stacks - self._heavy if has_room else worker.stacks.copy():
            self._move_out(name)

    def _give_up(self, worker: WorkerProcess) -> None:
        """Retires the worker. Its plans start again elsewhere, and its applies go on."""
        for lane in (self._light_lane, self._heavy_lane, self._for_suspects):
            if worker in lane:
                lane.remove(worker)
        self._suspects.update(worker.inboxes)
        for name in worker.stacks.copy():
            self._move_out(name)
        for name in worker.inboxes if worker.alive else ():
            self._sessions[name].abandon_plan()

    def _move_out(self, name: str) -> None:
        if worker := self._assigned.pop(name, None):
            worker.stacks.discard(name)
            if name not in worker.inboxes:
                worker.send(name, WorkerCommand.FORGET)

    def _dismiss_spare(self) -> None:
        for worker in self._workers[:]:
            if not worker.alive:
                self._workers.remove(worker)
                self._losses += worker.crashed
                self._give_up(worker)
            elif not (worker.stacks or worker.inboxes or worker in self._light_lane):
                self._give_up(worker)
                worker.close()

    def _spawn(self) -> WorkerProcess:
        self._workers.append(
            WorkerProcess(self._cache_directory, self.environment, self.plugin_budget)
        )
        return self._workers[-1]
