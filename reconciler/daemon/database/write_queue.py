"""Writes that must not be lost, and that their callers cannot wait for.

They are made in order, on a thread of their own, and are repeated for as long as the database
cannot be used. Whoever writes directly calls `flush` first, so nothing older can land afterwards.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import structlog

from reconciler.daemon.database.connection import DatabaseError, WriteRefusedError
from reconciler.daemon.database.stacks import StackTable
from reconciler.daemon.stack_status import StackStatus

Write = Callable[[], object]
"""Makes one transaction."""
_RETRY_SECONDS = 0.5
_log = structlog.get_logger()


class WriteQueue:
    def __init__(self, stacks: StackTable) -> None:
        self._stacks = stacks
        self._queue: deque[Write] = deque()
        self._batch: dict[str, StackStatus] | None = None
        """The statuses at the end of the queue, for as long as newer ones can replace them."""
        self._lock = threading.Condition()
        self._flushing = threading.Lock()
        self._outage: DatabaseError | None = None

    def start(self) -> None:
        threading.Thread(target=self._keep_flushing, name="database-writer", daemon=True).start()

    def add(self, write: Write) -> None:
        with self._lock:
            self._queue.append(write)
            self._batch = None
            self._lock.notify_all()

    def add_statuses(self, statuses: Iterable[StackStatus]) -> None:
        with self._lock:
            if (batch := self._batch) is None:
                batch = {}
                self.add(partial(self._put, batch))
            self._batch = batch
            batch.update({status.name: status for status in statuses})

    def write_or_add(self, write: Write) -> None:
        """Waits for the write, unless the database is known to be out of use."""
        self.add(write)
        if self._outage is None:
            with suppress(DatabaseError):
                self.flush()

    def flush(self) -> None:
        """Returns once all that was queued is written, or raises DatabaseError."""
        if not self._queue:
            return
        known = self._outage
        with self._flushing:
            if self._outage and self._outage is not known:  # The try that we waited for has failed.
                raise DatabaseError(*self._outage.diagnostics)
            try:
                for _ in range(len(self._queue)):
                    _attempt(self._queue[0])
                    self._queue.popleft()
                    self._outage = None
            except DatabaseError as problem:
                if self._outage is None:
                    _log.error("cannot write to the database; trying again", detail=str(problem))
                self._outage = problem
                raise

    def drain(self, seconds: float) -> None:
        """Waits before the process ends, but only for so long, even for a write that hangs."""
        with self._lock:
            if not self._lock.wait_for(lambda: not self._queue, seconds):
                _log.error("some statuses and runs were not recorded")

    def _keep_flushing(self) -> None:
        while True:
            with self._lock:
                self._lock.notify_all()
                self._lock.wait_for(lambda: self._queue)
            try:
                self.flush()
            except DatabaseError:
                time.sleep(_RETRY_SECONDS)

    def _put(self, batch: dict[str, StackStatus]) -> None:
        with self._lock:
            self._batch = None if self._batch is batch else self._batch
        try:
            self._stacks.put(batch.values())
        except WriteRefusedError:  # One stack that was taken over must not hold up the rest.
            for status in batch.values():
                _attempt(partial(self._stacks.put, [status]))


def _attempt(write: Write) -> None:
    """Raises only if another try may succeed."""
    try:
        write()
    except WriteRefusedError as refusal:
        _log.error("a write to the database was refused", detail=str(refusal))
    except DatabaseError:
        raise
    except Exception:
        _log.exception("internal fault")
