"""A bounded queue with its own thread, for one destination."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable

import structlog

from reconciler.system import limits

_ATTEMPTS = 4
_LONGEST_WAIT = 3600.0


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
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._dropped = 0

    def put(self, key: Hashable, send: Callable[[], None]) -> None:
        """Takes the place of a waiting message with the same key."""
        with self._lock:
            self._waiting[key] = send
            if len(self._waiting) > limits.MAX_QUEUED_ANNOUNCEMENTS:
                del self._waiting[next(iter(self._waiting))]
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
                send = self._waiting.pop(next(iter(self._waiting)))
                dropped, self._dropped = self._dropped, 0
            if dropped:
                self._log.warning("messages dropped, as too many were waiting", count=dropped)
            self._deliver(send)
            self._closing.wait(self._spacing)

    def _deliver(self, send: Callable[[], None]) -> None:
        for attempt in range(_ATTEMPTS):
            try:
                return send()
            except DeliveryError as failure:
                reason, wait = str(failure), failure.wait
            except Exception as failure:  # Its text may hold the URL, which is a secret.
                reason, wait = type(failure).__name__, None
            if wait is None or attempt == _ATTEMPTS - 1:
                break
            if self._closing.wait(min(max(wait, 4.0**attempt), _LONGEST_WAIT)):
                break
        self._log.warning("message not delivered", reason=reason)
        return None

    def stop_waiting(self) -> None:
        self._closing.set()

    def join(self, deadline: float) -> None:
        if thread := self._thread:
            thread.join(max(0.0, deadline - time.monotonic()))
