"""Runs a graph of tasks on one thread, handing only blocking calls to others.

Tasks are coroutines, so all engine state belongs to one thread and needs no lock. A task starts
eagerly: one that never blocks costs no more than a function call. asyncio would cost more than the
work itself for in-process providers, and a third of a small plan's time just to import.
"""

from __future__ import annotations

import types
from collections import deque
from collections.abc import (
    Callable,
    Container,
    Coroutine,
    Generator,
    Hashable,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread
from time import monotonic
from typing import Any, TypeAlias, TypeVar

from reconciler.engine.parallelism import Parallelism
from reconciler.language.diagnostics import Diagnostic, DiagnosticError

T = TypeVar("T")
Task = TypeVar("Task", bound=Hashable)
Work: TypeAlias = Coroutine[Any, Any, None]
Resume: TypeAlias = Callable[[Any, BaseException | None], None]
"""Continues a suspended coroutine with a result or an exception."""
_Job: TypeAlias = tuple[Resume, Callable[..., Any], tuple[Any, ...]]
_Outcome: TypeAlias = tuple[Resume, Any, BaseException | None]
_WAIT_SECONDS = 1.0


class ReportedError(Exception):
    """The task did not succeed, and any diagnostic about that has been recorded already."""


@types.coroutine
def _suspend(park: Callable[[Resume], None]) -> Generator[Any, Any, Any]:
    return (yield park)


class Scheduler:
    def __init__(self, parallelism: int | None, stopping: Event) -> None:
        self.parallelism = Parallelism(parallelism)
        self.diagnostics: list[Diagnostic] = []
        self.interrupted = False
        """A stop request kept something from starting."""
        self.halted = False
        """Once this is set, no new operation starts."""
        self.while_waiting: Callable[[], None] = lambda: None
        """Called now and then while every task waits."""
        self._stopping = stopping
        self._ready: deque[_Outcome] = deque()
        self._wanting_slot: deque[Resume] = deque()
        self._batches: dict[Callable[[], None], list[Resume]] = {}
        self._wanting_thread: deque[_Job] = deque()
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._outcomes: SimpleQueue[_Outcome] = SimpleQueue()
        self._threads = self._running = self._slots_taken = 0
        self._fault: BaseException | None = None

    def walk(
        self,
        graph: Mapping[Task, Sequence[Task]],
        work: Callable[[Task], Work],
        cleanups: Container[Task] = (),
    ) -> None:
        """Runs each task once all that it needs has succeeded. Other branches go on regardless.

        A task among the `cleanups` also runs if what it needs has failed or was skipped.
        """
        waiting = {task: len(needs) for task, needs in graph.items()}
        dependents: dict[Task, list[Task]] = {}
        for task, needs in graph.items():
            for need in needs:
                dependents.setdefault(need, []).append(task)
        due = deque([task for task, count in waiting.items() if not count])
        skipped: set[Task] = set()

        def finish(task: Task, succeeded: bool) -> None:
            for dependent in dependents.get(task, ()):
                if not succeeded and dependent not in cleanups:
                    skipped.add(dependent)
                waiting[dependent] -= 1
                if not waiting[dependent]:
                    due.append(dependent)

        try:
            while due or self._advance():
                while due:
                    task = due.popleft()
                    if skipped and task in skipped:
                        finish(task, False)
                    else:
                        self._step(work(task), finish, task)
        finally:
            for _ in range(self._threads):
                self._jobs.put(None)
            self._threads = 0
        if self._fault is not None:
            raise self._fault

    async def each(self, works: Iterable[Work]) -> None:
        """Runs all the coroutines to their end, concurrently, and fails if any of them did."""
        unfinished, failed = 0, False
        waiter: list[Resume] = []

        def finish(_: None, succeeded: bool) -> None:
            nonlocal unfinished, failed
            unfinished -= 1
            failed = failed or not succeeded
            if waiter and not unfinished:
                self._ready.append((waiter.pop(), None, None))

        for work in works:
            unfinished += 1
            self._step(work, finish, None)
        if unfinished:
            await _suspend(waiter.append)
        if failed:
            raise ReportedError

    async def call(self, blocking: bool, function: Callable[..., T], *arguments: Any) -> T:
        if not blocking:
            return function(*arguments)
        result: T = await _suspend(lambda resume: self._submit((resume, function, arguments)))
        return result

    async def call_remote(self, kind: Hashable, function: Callable[..., T], *arguments: Any) -> T:
        """Makes a call to a service, whose time shows whether the service could take more."""

        def timed() -> tuple[T, float]:
            started = monotonic()
            return function(*arguments), monotonic() - started

        result, seconds = await self.call(True, timed)
        self.parallelism.observe(kind, seconds, bool(self._wanting_thread or self._wanting_slot))
        return result

    async def together(self, function: Callable[[], None]) -> None:
        """Calls the function once for all who wait, when nothing else can run: a group commit."""
        await _suspend(self._batches.setdefault(function, []).append)

    async def take_slot(self) -> None:
        if self._slots_taken < self.parallelism.limit and not self._wanting_slot:
            self._slots_taken += 1
        else:
            await _suspend(self._wanting_slot.append)

    def give_slot(self) -> None:
        self._slots_taken -= 1
        while self._wanting_slot and self._slots_taken < self.parallelism.limit:
            self._slots_taken += 1
            self._ready.append((self._wanting_slot.popleft(), None, None))

    def check_may_start(self) -> None:
        if self._stopping.is_set():
            self.interrupted = True
        if self.interrupted or self.halted or self._fault is not None:
            raise ReportedError

    def _step(
        self,
        work: Work,
        finish: Callable[[T, bool], None],
        task: T,
        result: Any = None,
        failure: BaseException | None = None,
    ) -> None:
        try:
            park = work.send(result) if failure is None else work.throw(failure)
        except StopIteration:
            finish(task, True)
        except Exception as raised:
            self.parallelism.reset()  # The cause may be a service that refuses so many calls.
            if isinstance(raised, DiagnosticError):
                self.diagnostics += raised.diagnostics
            elif isinstance(raised, RecursionError):
                self.diagnostics.append(Diagnostic("A value is nested too deeply", f"In {task}."))
            elif not isinstance(raised, ReportedError):
                # A fault of ours. Operations under way still have to end and be recorded.
                self._fault = self._fault or raised
            finish(task, False)
        else:
            park(lambda result, failure: self._step(work, finish, task, result, failure))

    def _advance(self) -> bool:
        """Resumes what can go on, waiting for it if need be. False when nothing is left."""
        idle = not self._ready and not self._batches
        while self._running and (idle or not self._outcomes.empty()):
            try:
                self._ready.append(self._outcomes.get(timeout=_WAIT_SECONDS))
            except Empty:
                with suppress(ReportedError):
                    self.while_waiting()
            else:
                self._running -= 1
                self._start_jobs()
                idle = False
        if not self._ready and self._batches:
            function, waiters = self._batches.popitem()
            _, _, failure = _attempt((waiters[0], function, ()))
            self._ready.extend([(resume, None, failure) for resume in waiters])
        progressed = bool(self._ready)
        while self._ready:
            resume, result, failure = self._ready.popleft()
            resume(result, failure)
        return progressed

    def _submit(self, job: _Job) -> None:
        self._wanting_thread.append(job)
        self._start_jobs()

    def _start_jobs(self) -> None:
        # An operation that began before the limit fell must not wait, or it might outlast a stop.
        limit = max(self.parallelism.limit, self._slots_taken)
        while self._wanting_thread and self._running < limit:
            self._running += 1
            self._jobs.put(self._wanting_thread.popleft())
            if self._threads < self._running:
                self._threads += 1
                Thread(target=self._serve, name="operation", daemon=True).start()

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            self._outcomes.put(_attempt(job))


def _attempt(job: _Job) -> _Outcome:
    resume, function, arguments = job
    try:
        return resume, function(*arguments), None
    except Exception as failure:
        return resume, None, failure


def ordered(graph: Mapping[Task, Sequence[Task]]) -> tuple[list[Task], list[Task]]:
    """Sorts the tasks topologically. The second result is a cycle, if there is one.

    Unlike `graphlib`, it keeps the given order, and only moves a task ahead of one that needs it.
    """
    order: list[Task] = []
    done: dict[Task, bool] = {}
    for start in graph:
        if start in done:
            continue
        path, unvisited = [start], [iter(graph[start])]
        done[start] = False
        while path:
            for need in unvisited[-1]:
                if need not in done:
                    done[need] = False
                    path.append(need)
                    unvisited.append(iter(graph[need]))
                    break
                if not done[need]:
                    return order, path[path.index(need) :]
            else:
                unvisited.pop()
                done[path[-1]] = True
                order.append(path.pop())
    return order, []
