"""Paces all waits for AWS, so that each is bounded and a stopping run can interrupt it."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from threading import Event

from reconciler.language.diagnostics import error

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 5.0


class Pacer:
    def __init__(self) -> None:
        self.interrupted = Event()

    def attempts(self, seconds: float) -> Iterator[int]:
        """Yields at once, then after growing pauses, and for the last time at the deadline."""
        deadline, attempt = time.monotonic() + seconds, 0
        while True:
            yield attempt
            if (left := deadline - time.monotonic()) <= 0:
                return
            self.pause(attempt, left)
            attempt += 1

    def pause(self, attempt: int, at_most: float = LONGEST_PAUSE) -> None:
        # The jitter keeps parallel operations from being throttled in step.
        length = min(FIRST_PAUSE * 2 ** min(attempt, 16), LONGEST_PAUSE) * random.uniform(0.5, 1)
        if self.interrupted.wait(min(length, at_most)):
            raise error("Interrupted", "The run was ended while it waited for AWS.")
