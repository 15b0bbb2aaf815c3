"""Which worker runs which stack.

Stacks share a few workers and stay with theirs, so that their engines stay warm. Threads in one
process do not protect each other, so a stack that does harm is given a worker to itself:

- One that burns CPU keeps its worker, and all the others move out.
- When a worker dies or falls silent, each stack that was running in it has its next run alone.
  That shows which of them is at fault, and those whose run ends well go back.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue

import structlog

from reconciler.daemon.workers.link import Link, Lost
from reconciler.daemon.workers.messages import Failed, Job, Order, Planned, Progress, Report

HOG_SECONDS = 3.0
"""A run that has used this much CPU, or kept its worker from speaking for twice as long."""
_DEAD_SECONDS = 120.0
_MAX_RESTING_PRIVATE = 4
_log = structlog.get_logger()


class Conversation:
    """One run's exchange with its worker."""

    def __init__(self, name: str, link: Link, job: Job) -> None:
        self.name, self.link = name, link
        self.inbox: SimpleQueue[Report | Lost] = link.begin(name, job)
        self.applying = False
        self.last: Report | Lost | None = None

    def send(self, order: Order) -> None:
        self.applying |= order is Order.APPLY
        self.link.send(self.name, order)

    def receive(self, timeout: float | None = None) -> Report | Lost | None:
        """None if the time runs out."""
        try:
            self.last = self.inbox.get(timeout=timeout)
        except Empty:
            return None
        return self.last

    @property
    def awaits_answer(self) -> bool:
        return isinstance(self.last, Planned) and self.last.awaits and not self.applying

    @property
    def ended_well(self) -> bool:
        """The worker has said its last word on this run."""
        if isinstance(self.last, Planned):
            return not self.last.awaits
        return not isinstance(self.last, Progress | Lost | None)


class Pool:
    def __init__(self, size: int, cache_directory: Path, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._size = size
        self._cache_directory = cache_directory
        self._lock = threading.RLock()
        self._links: list[Link] = []
        """Every process that may be alive. One that is neither shared nor private is leaving."""
        self._shared: list[Link] = []
        self._private: dict[str, Link] = {}
        self._homes: dict[str, Link] = {}
        self._suspects: set[str] = set()
        self._conversations: dict[str, Conversation] = {}
        self._losses = 0

    def warm_up(self, stacks: int) -> None:
        with self._lock:
            while len(self._shared) < min(stacks, self._size):
                self._shared.append(self._spawn())

    @contextmanager
    def converse(self, job: Job) -> Iterator[Conversation]:
        name = job.spec.name
        with self._lock:
            talk = self._conversations[name] = Conversation(name, self._home_of(name), job)
        try:
            yield talk
        finally:
            if talk.awaits_answer:
                talk.send(Order.DROP)
                talk.receive(2 * HOG_SECONDS)
            with self._lock:
                self._conclude(talk)

    def send(self, name: str, order: Order) -> None:
        if talk := self._conversations.get(name):
            talk.send(order)

    def forget(self, name: str) -> None:
        with self._lock:
            self._suspects.discard(name)
            self._move_out(name)

    def supervise(self) -> None:
        """To be called about once a second."""
        with self._lock:
            for link in [link for link in self._shared if link.inboxes and len(link.stacks) > 1]:
                used = {n: s for n, s in link.cpu_seconds.items() if n in link.inboxes}
                hog = max(used, key=used.__getitem__, default="")
                if used.get(hog, 0) > HOG_SECONDS:
                    _log.info("giving a busy stack a worker of its own", stack=hog)
                    self._evacuate(link, keeper=hog)
                elif link.silence > 2 * HOG_SECONDS:
                    _log.warning("a worker does not answer", stacks=sorted(link.inboxes))
                    self._evacuate(link, keeper=None)
            for link in self._links:
                if link.silence > _DEAD_SECONDS:
                    link.close()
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

    def _home_of(self, name: str) -> Link:
        self._dismiss_spare()
        if name not in self._homes:
            if name in self._suspects:
                link = self._private[name] = self._spawn()
            else:
                if len(self._shared) < self._size and all(link.stacks for link in self._shared):
                    self._shared.append(self._spawn())
                link = min(self._shared, key=lambda link: len(link.stacks))
            self._homes[name] = link
            link.stacks.add(name)
        elif name in self._private:
            self._private[name] = self._private.pop(name)  # Keeps them in the order of last use.
        return self._homes[name]

    def _conclude(self, talk: Conversation) -> None:
        name, link = talk.name, talk.link
        del self._conversations[name]
        del link.inboxes[name]
        link.cpu_seconds.pop(name, None)
        if talk.ended_well:
            if name in self._suspects and not isinstance(talk.last, Failed):
                self.forget(name)
        elif self._homes.get(name) is link:
            # The run may still be going on in there, and only the end of the process ends it.
            self._evacuate(link, keeper=None)
            self._suspects.add(name)
        self._dismiss_spare()

    def _evacuate(self, link: Link, keeper: str | None) -> None:
        """Applies go on where they are. Plans write nothing, so they start again elsewhere."""
        if link in self._shared:
            self._shared.remove(link)
        if keeper is None:
            self._suspects.update(link.inboxes)
        else:
            self._private[keeper] = link
        for name in link.stacks - {keeper}:
            talk = self._conversations.get(name)
            if talk and talk.link is link and (talk.applying or talk.awaits_answer):
                link.stacks.remove(name)
                del self._homes[name]
                continue
            if talk and talk.link is link:
                talk.inbox.put(Lost("Its worker was held up by another stack.", alone=False))
            self._move_out(name)

    def _move_out(self, name: str) -> None:
        self._private.pop(name, None)
        if link := self._homes.pop(name, None):
            link.stacks.discard(name)
            link.send(name, Order.FORGET)

    def _dismiss_spare(self) -> None:
        resting = [name for name in self._private if name not in self._conversations]
        for name in resting[:-_MAX_RESTING_PRIVATE]:
            self._move_out(name)
        for link in self._links[:]:
            if not link.alive:
                self._links.remove(link)
                self._losses += link.crashed
                self._evacuate(link, keeper=None)
            elif not (link.stacks or link.inboxes or link in self._shared):
                link.close()

    def _spawn(self) -> Link:
        self._links.append(Link(self._cache_directory, self.environment))
        return self._links[-1]
