"""Tunes Python's collector of reference cycles. No other module uses `gc`.

Imports and plans allocate many objects and free few, so by default the collector runs often and
finds nothing. That would take a fifth of the time of a small plan.
"""

import gc

collect = gc.collect
pause = gc.disable


def keep_existing() -> None:
    """Leaves the objects that exist now out of later collections, and ends a pause."""
    gc.freeze()
    gc.enable()


def tune_for_command() -> None:
    """Collects very seldom, since nearly all that a command builds lives until it exits."""
    gc.set_threshold(200_000, 50, 100)


def tune_for_worker() -> None:
    """Collects seldom. The worker has to call `collect` now and then, to free finished plans."""
    keep_existing()
    gc.set_threshold(50_000)
