"""Threads, locks and a clock that run on one real thread, in an order that a seed decides.

A simulated thread is a greenlet. It runs until it has to wait, and the clock moves only when every
thread waits. So the daemon's own threads run unchanged, and an hour of waiting takes no time.
"""

import gc
import heapq
import math
import os
import random
import traceback
from collections import deque
from contextlib import suppress
from itertools import count
from queue import Empty

from greenlet import getcurrent, greenlet

EPOCH = 1_700_000_000
"""The wall clock at the start of a history. It is in the past, so every real file looks new."""
_MAX_SWITCHES = 20_000


class Killed(BaseException):
    """Unwinds a thread of a dead process. Meanwhile it can change nothing outside itself."""


class Process:
    def __init__(self, name, parent=None):
        self.name, self.parent = name, parent
        self.started, self.returncode = kernel.now, None
        self.children = []
        self.tasks = {}
        self.descriptors = {}
        self.exited = Event()
        self.on_exit = []
        if parent:
            parent.children.append(self)

    @property
    def alive(self):
        return self.returncode is None

    def end(self, returncode, with_children=False):
        if self.alive:
            self.returncode = returncode
            kernel.dying.append(self)
        for child in self.children if with_children else ():
            child.end(returncode)


class Task(greenlet):
    process = None
    ticket = 0
    """Counts the task's waits, so that a wake-up for an earlier wait is ignored."""


class Kernel:
    def reset(self, seed):
        self.now = 0.0
        self.order = random.Random(f"order {seed}")
        self.entropy = random.Random(f"entropy {seed}")
        self.faults = []
        """Exceptions that ended a thread, and other signs of a bug."""
        self.dying = []
        self.fuse = None
        """After so many more side effects, call this."""
        self._ready, self._timers, self._sequence = [], [], count()
        self._hub = getcurrent()

    @property
    def process(self):
        """None for the code that drives the history."""
        return getattr(getcurrent(), "process", None)

    def spawn(self, function, process=None):
        def run():
            try:
                function()
            except Killed:
                pass
            except Exception:
                if task.process.alive:
                    self.faults.append(traceback.format_exc())
            finally:
                task.process.tasks.pop(task, None)

        task = Task(run, self._hub)
        task.process = process or self.process
        if not task.process.alive:
            raise Killed
        task.process.tasks[task] = None
        self._ready.append(task)

    def side_effect(self):
        """Comes before anything that outlasts the process. A kill can strike at each of these."""
        if (process := self.process) is None:
            return
        if self.fuse and process.alive:
            left, strike = self.fuse
            self.fuse = (left - 1, strike) if left else None
            if not left:
                strike()
        if not process.alive:
            raise Killed

    def wait(self, waiters, timeout=None):
        """Suspends the current thread until `wake(waiters)`, or until the time is up."""
        task = getcurrent()
        if not task.process.alive:
            raise Killed
        waiters[:] = [entry for entry in waiters if entry[0].ticket == entry[1]]
        waiters.append((task, task.ticket))
        if timeout is not None and timeout != math.inf:
            # Time must pass, or a loop that waits for a rounding error would never end.
            due = self.now + max(timeout, 1e-6)
            heapq.heappush(self._timers, (due, next(self._sequence), task, task.ticket))
        self._hub.switch()

    def wait_for(self, predicate, waiters, timeout=None):
        deadline = math.inf if timeout is None else self.now + timeout
        while not (result := predicate()) and self.now < deadline:
            self.wait(waiters, deadline - self.now)
        return result

    def wake(self, waiters):
        for task, ticket in waiters:
            if task.ticket == ticket:
                task.ticket += 1
                self._ready.append(task)
        waiters.clear()

    def sleep(self, seconds):
        self.wait([], seconds)

    def run(self, seconds, until=lambda: False):
        """Lets the threads run for so long, or until the condition holds."""
        deadline, ready, timers = self.now + seconds, self._ready, self._timers
        for _ in range(_MAX_SWITCHES):
            while self.dying:
                self._reap(self.dying.pop(0))
            if self.faults or until():
                return
            if ready:
                task = ready.pop(self.order.randrange(len(ready)))
                if task.process.alive:
                    task.switch()
            elif timers and timers[0][0] <= deadline:
                due, _, task, ticket = heapq.heappop(timers)
                self.now = max(self.now, due)
                self.wake([(task, ticket)])
            else:
                self.now = deadline
                return
        self.faults.append("The threads never come to rest.")

    def _reap(self, process):
        for task in list(process.tasks):
            if task:
                task.throw(Killed)
        process.tasks.clear()
        if not self.dying:
            # Suspended coroutines run their `finally` clauses when they are collected.
            collector = Task(gc.collect, self._hub)
            collector.process = process
            collector.switch()
        for descriptor, status in list(process.descriptors.items()):
            with suppress(OSError):
                if os.path.samestat(status, os.fstat(descriptor)):
                    os.close(descriptor)
        for callback in process.on_exit:
            callback()
        process.exited.set()


kernel = Kernel()


class Lock:
    def __init__(self):
        self._owner, self._depth, self._waiters = None, 0, []

    def acquire(self, blocking=True, timeout=-1):
        if not self._is_free():
            limit = (None if timeout < 0 else timeout) if blocking else 0
            if not kernel.wait_for(self._is_free, self._waiters, limit):
                return False
        self._owner = getcurrent()
        self._depth += 1
        return True

    __enter__ = acquire

    def release(self, *_):
        self._depth = max(0, self._depth - 1)
        if self._waiters and not self._depth:
            kernel.wake(self._waiters)

    __exit__ = release

    def locked(self):
        return bool(self._depth)

    def _is_free(self):
        return not self._depth


class RLock(Lock):
    def _is_free(self):
        return not self._depth or self._owner is getcurrent()


class Condition(RLock):
    def __init__(self):
        super().__init__()
        self._sleepers = []

    def wait(self, timeout=None):
        depth, self._depth = self._depth, 1
        self.release()
        kernel.wait(self._sleepers, timeout)
        self.acquire()
        self._depth = depth

    def wait_for(self, predicate, timeout=None):
        deadline = math.inf if timeout is None else kernel.now + timeout
        while not (result := predicate()) and kernel.now < deadline:
            self.wait(deadline - kernel.now)
        return result

    def notify_all(self):
        kernel.wake(self._sleepers)


class Event:
    def __init__(self):
        self._is_set, self._waiters = False, []

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        kernel.wake(self._waiters)

    def clear(self):
        self._is_set = False

    def wait(self, timeout=None):
        return kernel.wait_for(self.is_set, self._waiters, timeout)


class SimpleQueue:
    def __init__(self):
        self._items, self._waiters = deque(), []

    def put(self, item):
        self._items.append(item)
        kernel.wake(self._waiters)

    def get(self, timeout=None):
        if not kernel.wait_for(self._items.__len__, self._waiters, timeout):
            raise Empty
        return self._items.popleft()

    def empty(self):
        return not self._items


class Thread:
    def __init__(self, target, args=(), name="", daemon=False):
        self._target, self._args, self._ended = target, args, Event()

    def start(self):
        kernel.spawn(self._run)

    def _run(self):
        try:
            self._target(*self._args)
        finally:
            self._ended.set()

    def is_alive(self):
        return not self._ended.is_set()

    def join(self, timeout=None):
        self._ended.wait(timeout)


class Timer(Thread):
    def __init__(self, interval, function):
        cancelled = Event()
        super().__init__(lambda: cancelled.wait(interval) or function())
        self.cancel = cancelled.set


class ThreadPoolExecutor:
    def __init__(self, max_workers, thread_name_prefix=""):
        self._free, self._waiters = max_workers, []

    def submit(self, function, *arguments):
        def run():
            kernel.wait_for(lambda: self._free, self._waiters)
            self._free -= 1
            try:
                function(*arguments)
            finally:
                self._free += 1
                kernel.wake(self._waiters)

        kernel.spawn(run)
