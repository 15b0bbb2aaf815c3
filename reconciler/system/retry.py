"""Tries a call again after pauses."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Result = TypeVar("_Result")
_Failure = TypeVar("_Failure", bound=Exception)


def backoff(first: float, longest: float) -> Iterator[float]:
    """Pauses without end, each twice as long as the last until they reach `longest`."""
    while True:
        yield first
        first = min(2 * first, longest)


def retry(
    call: Callable[[], _Result],
    failures: type[_Failure],
    pauses: Iterable[float],
    *,
    timeout: float = math.inf,
    wait: Callable[[_Failure, float], object] = lambda _, seconds: time.sleep(seconds),
) -> _Result:
    """Raises the last failure once the pauses or the time are used up.

    `wait` is given the failure and the length of the pause. It may raise to give up early.
    """
    deadline = time.monotonic() + timeout
    for pause in pauses:
        try:
            return call()
        except failures as failure:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            wait(failure, min(pause, left))
    return call()
