"""Decides how many blocking calls run at once.

A number that the user gives is kept. Otherwise a walk starts at OpenTofu's default and works like
TCP's congestion control: a remote call that is answered as quickly as its kind usually is raises
the limit by one, and a slow answer lowers it by a quarter. A provider that is throttled retries,
so its calls are slow, and the limit stays at the default. Whatever gives no such warning before it
fails, as a database or an SSH server does, has to `reset` the limit before it is first used.
"""

from __future__ import annotations

from collections.abc import Hashable

DEFAULT_PARALLELISM = 10
MAX_PARALLELISM = 32
_SLOWDOWN = 2.0
"""A call is slow if it takes this many times as long as the quickest of its kind."""


class Parallelism:
    def __init__(self, fixed: int | None) -> None:
        self.limit = self._lowest = fixed or DEFAULT_PARALLELISM
        self._highest = fixed or MAX_PARALLELISM
        self._quickest: dict[Hashable, float] = {}

    def observe(self, kind: Hashable, seconds: float, is_saturated: bool) -> None:
        """Takes the time of a remote call. The limit only grows while work is waiting for it."""
        quickest = self._quickest.get(kind)
        self._quickest[kind] = seconds if quickest is None else min(quickest, seconds)
        if quickest is None:
            return
        if seconds > _SLOWDOWN * quickest:
            self.limit = max(self._lowest, self.limit * 3 // 4)
        elif is_saturated:
            self.limit = min(self._highest, self.limit + 1)

    def reset(self) -> None:
        """Goes back to the first limit for the rest of the walk."""
        self.limit = self._highest = self._lowest
