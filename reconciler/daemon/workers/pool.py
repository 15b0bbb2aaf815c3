"""Which worker runs which stack.

Stacks share a few workers and stay with theirs, so that their engines stay warm. Threads in one
process do not protect each other, so a stack that does harm is kept apart:

- One that burns CPU is heavy from then on, and shares a worker only with other heavy ones. A
  thread cannot be moved, so at first it is the others that move out.
- When a worker dies or falls silent, each stack that was running in it is a suspect, and has its
  next run in a worker of its own. That shows which of them is at fault.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import structlog

from reconciler.daemon.workers.handle import WorkerProcess
from reconciler.daemon.workers.messages import Job, WorkerCommand
from reconciler.daemon.workers.session import WorkerSession

_HEAVY_CPU_SECONDS = 4.0
_SILENT_SECONDS = 10.0
_DEAD_SECONDS = 120.0
_log = structlog.get_logger()


class Pool:
    def __init__(self, size: int, cache_directory: Path, environment: Mapping[str, str]) -> None:
        """There are up to `size` workers for ordinary stacks, and as many for heavy ones."""
        self.environment = environment
        self._size = size
        self._cache_directory = cache_directory
        self._lock = threading.RLock()
        self._links: list[WorkerProcess] = []
        """Every process that may be alive. One that is in neither lane ends with its runs."""
        self._light_lane: list[WorkerProcess] = []
        self._heavy_lane: list[WorkerProcess] = []
        self._homes: dict[str, WorkerProcess] = {}
        self._heavy: set[str] = set()
        self._suspects: set[str] = set()
        self._conversations: dict[str, WorkerSession] = {}
        self._losses = 0

    def warm_up(self, stacks: int) -> None:
        with self._lock:
            while len(self._light_lane) < min(stacks, self._size):
                self._light_lane.append(self._spawn())

    @contextmanager
    def converse(self, job: Job) -> Iterator[WorkerSession]:
        name = job.spec.name
        with self._lock:
            talk = self._conversations[name] = WorkerSession(name, self._home_of(name), job)
        try:
            yield talk
        finally:
            if talk.awaits_answer:
                talk.send(WorkerCommand.DROP)
                talk.receive(_SILENT_SECONDS)
            with self._lock:
                self._conclude(talk)

    def send(self, name: str, order: WorkerCommand) -> None:
        if talk := self._conversations.get(name):
            talk.send(order)

    def abandon_plans(self) -> None:
        with self._lock:
            for talk in self._conversations.values():
                talk.abandon_plan()

    def forget(self, name: str) -> None:
        with self._lock:
            self._suspects.discard(name)
            self._heavy.discard(name)
            self._move_out(name)

    def supervise(self) -> None:
        """To be called about once a second."""
        with self._lock:
            for link in self._links:
                used = link.cpu_seconds
                heavy = [name for name in link.inboxes if used.get(name, 0) > _HEAVY_CPU_SECONDS]
                self._heavy.update(heavy)
                if link.silence > _DEAD_SECONDS:
                    link.close()
                elif len(link.stacks) < 2:
                    continue
                elif link.silence > _SILENT_SECONDS:
                    _log.warning("a worker does not answer", stacks=sorted(link.inboxes))
                    self._give_up(link)
                elif heavy and link in self._light_lane:
                    _log.info("moving other stacks away from a busy one", stack=heavy[0])
                    self._leave_to_heavy(link)
            self._dismiss_spare()

    def close(self) -> None:
        with self._lock:
            links, self._links = self._links, []
        for link in links:
            link.close()
        for link in links:
            link.join()

    def count(self) -> int:
        return sum(link.alive for link in self._links)

    def resident_bytes(self) -> int:
        return sum(link.resident_bytes() for link in self._links if link.alive)

    def losses(self) -> int:
        return self._losses

    def _home_of(self, name: str) -> WorkerProcess:
        self._dismiss_spare()
        if name in self._suspects:
            return self._spawn()
        if name not in self._homes:
            lane = self._heavy_lane if name in self._heavy else self._light_lane
            if len(lane) < self._size and all(link.stacks for link in lane):
                lane.append(self._spawn())
            self._homes[name] = min(lane, key=lambda link: len(link.stacks))
            self._homes[name].stacks.add(name)
        return self._homes[name]

    def _conclude(self, talk: WorkerSession) -> None:
        name, link = talk.name, talk.link
        if talk.ended_well:
            self._suspects.discard(name)
        elif name in link.stacks:
            # The run may still be going on in there, and only the end of the process ends it.
            self._give_up(link)
        del self._conversations[name]
        del link.inboxes[name]
        link.cpu_seconds.pop(name, None)
        if name not in link.stacks:
            link.send(name, WorkerCommand.FORGET)
        self._dismiss_spare()

    def _leave_to_heavy(self, link: WorkerProcess) -> None:
        """What runs there is only slowed down, so it goes on."""
        self._light_lane.remove(link)
        has_room = len(self._heavy_lane) < self._size
        if has_room:
            self._heavy_lane.append(link)
        for name in link.stacks - self._heavy if has_room else link.stacks.copy():
            self._move_out(name)

    def _give_up(self, link: WorkerProcess) -> None:
        """Plans write nothing, so they start again elsewhere. Applies go on if they can."""
        for lane in (self._light_lane, self._heavy_lane):
            if link in lane:
                lane.remove(link)
        self._suspects.update(link.inboxes)
        for name in link.stacks.copy():
            self._move_out(name)
        for name in link.inboxes if link.alive else ():
            self._conversations[name].abandon_plan()

    def _move_out(self, name: str) -> None:
        if link := self._homes.pop(name, None):
            link.stacks.discard(name)
            if name not in link.inboxes:
                link.send(name, WorkerCommand.FORGET)

    def _dismiss_spare(self) -> None:
        for link in self._links[:]:
            if not link.alive:
                self._links.remove(link)
                self._losses += link.crashed
                self._give_up(link)
            elif not (link.stacks or link.inboxes or link in self._light_lane):
                self._give_up(link)
                link.close()

    def _spawn(self) -> WorkerProcess:
        self._links.append(WorkerProcess(self._cache_directory, self.environment))
        return self._links[-1]
