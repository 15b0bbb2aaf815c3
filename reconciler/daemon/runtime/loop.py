"""The thread that feeds the controller from one queue, and publishes its snapshots."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

import structlog

from reconciler.daemon.clock import Clock
from reconciler.daemon.controller.controller import StackController
from reconciler.daemon.controller.effects import Effect
from reconciler.daemon.controller.events import Event, Timer
from reconciler.daemon.controller.snapshot import Snapshot

_STUCK_SECONDS = 60.0
_LONGEST_WAIT_SECONDS = 3600.0
_log = structlog.get_logger()


class EventLoop:
    def __init__(self, controller: StackController, clock: Clock) -> None:
        self.snapshot = controller.snapshot
        """It is replaced before an event's effects are carried out."""
        self._controller, self._clock = controller, clock
        self._queue: SimpleQueue[tuple[Event, threading.Event | None]] = SimpleQueue()
        self._handled = threading.Condition()
        self._busy_since = math.inf

    def start(self, carry_out: Callable[[Effect], None]) -> None:
        """`carry_out` must not wait for anything that can be slow."""
        threading.Thread(target=self._run, args=[carry_out], name="controller", daemon=True).start()

    def post(self, event: Event) -> None:
        self._queue.put((event, None))

    def call(self, event: Event) -> None:
        """Returns once the event shows in the snapshot, and its effects have been set off."""
        done = threading.Event()
        self._queue.put((event, done))
        done.wait()

    def wait_until(
        self, condition: Callable[[Snapshot], bool], seconds: float | None = None
    ) -> bool:
        with self._handled:
            return self._handled.wait_for(lambda: condition(self.snapshot), seconds)

    @property
    def is_stuck(self) -> bool:
        return self._clock.monotonic() - self._busy_since > _STUCK_SECONDS

    def _run(self, carry_out: Callable[[Effect], None]) -> None:
        while True:
            try:
                timeout = min(self._controller.until_timer(), _LONGEST_WAIT_SECONDS)
                event, done = self._queue.get(timeout=timeout)
            except Empty:
                event, done = Timer(), None
            self._busy_since = self._clock.monotonic()
            with self._handled:
                self._handle(event, carry_out)
                self._handled.notify_all()
            self._busy_since = math.inf
            if done:
                done.set()

    def _handle(self, event: Event, carry_out: Callable[[Effect], None]) -> None:
        """A bug that one event or effect meets must not stop the other stacks."""
        try:
            effects = self._controller.handle(event)
        except Exception:
            _log.exception("internal fault", handling=type(event).__name__)
            return
        self.snapshot = self._controller.snapshot
        for effect in effects:
            try:
                carry_out(effect)
            except Exception:
                _log.exception("internal fault", handling=type(effect).__name__)
