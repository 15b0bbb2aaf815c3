"""A bounded queue with its own thread, for one destination."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import TypeAlias

import structlog

from reconciler.system import limits
from reconciler.system.retry import retry

_PAUSES = (1.0, 4.0, 16.0)
_LONGEST_WAIT = 3600.0


class Delivery(Enum):
    SENT = auto()
    FAILED = auto()
    """It is worth sending again later."""
    REFUSED = auto()
    """Sending it again is of no use until something is put right, such as the token."""


Done: TypeAlias = Callable[[Delivery], None]
"""Is called when a message leaves the queue."""


class DeliveryError(Exception):
    """Its text holds no secret. `wait` is None if trying again is of no use."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


class Outbox:
    """The thread exists only while there is something to send."""

    def __init__(self, name: str, spacing: float = 0.0) -> None:
        self._log = structlog.get_logger().bind(receiver=name)
        self._spacing = spacing
        self._waiting: dict[Hashable, tuple[Callable[[], None], Done]] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._dropped = 0

    def put(self, key: Hashable, send: Callable[[], None], done: Done | None = None) -> None:
        """Takes the place of a waiting message with the same key, whose `done` is not called."""
        with self._lock:
            self._waiting[key] = send, done or (lambda _: None)
            if len(self._waiting) > limits.MAX_QUEUED_ANNOUNCEMENTS:
                _, dropped = self._waiting.pop(next(iter(self._waiting)))
                dropped(Delivery.FAILED)
                self._dropped += 1
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._drain, name="notifications", daemon=True
                )
                self._thread.start()

    def _drain(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._thread = None
                    return
                send, done = self._waiting.pop(next(iter(self._waiting)))
                dropped, self._dropped = self._dropped, 0
            if dropped:
                self._log.warning("messages dropped, as too many were waiting", count=dropped)
            done(self._deliver(send))
            self._closing.wait(self._spacing)

    def _deliver(self, send: Callable[[], None]) -> Delivery:
        try:
            retry(send, DeliveryError, _PAUSES, wait=self._wait)
        except Exception as failure:  # The text of any other may hold the URL, which is a secret.
            reason = str(failure) if isinstance(failure, DeliveryError) else type(failure).__name__
            self._log.warning("message not delivered", reason=reason)
            may_pass = isinstance(failure, DeliveryError) and failure.wait is not None
            return Delivery.FAILED if may_pass else Delivery.REFUSED
        return Delivery.SENT

    def _wait(self, failure: DeliveryError, pause: float) -> None:
        if failure.wait is None or self._closing.wait(min(max(failure.wait, pause), _LONGEST_WAIT)):
            raise failure

    def stop_waiting(self) -> None:
        self._closing.set()

    def join(self, deadline: float) -> None:
        if thread := self._thread:
            thread.join(max(0.0, deadline - time.monotonic()))
