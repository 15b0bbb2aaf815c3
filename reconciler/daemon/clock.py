"""The time, behind an interface, so that tests and simulations can supply their own."""

from __future__ import annotations

import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        """For what is stored or shown."""
        return datetime.now(UTC)

    def monotonic(self) -> float:
        """For durations and deadlines, in seconds."""
        return time.monotonic()
