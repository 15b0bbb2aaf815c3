"""A run's timeline as the steps that it took, each with its start and its length."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from reconciler.daemon.views import TimelineEntry


class Step(Struct):
    address: str
    name: str
    start: float
    seconds: float
    outcome: str
    why: str = ""


def steps_of(entries: Iterable[TimelineEntry], elapsed: float, is_over: bool) -> list[Step]:
    """Groups the steps by object. A step that has not ended lasts until `elapsed`."""
    by_object: dict[str, list[Step]] = defaultdict(list)
    under_way: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for entry in entries:
        if entry.kind == "output":
            continue
        name = f"{entry.step} at {entry.when}" if entry.when else entry.step
        steps, waiting = by_object[entry.address], under_way[entry.address, name]
        if entry.kind == "started" or not waiting:
            outcome = "interrupted" if is_over else "running"
            steps.append(Step(entry.address, name, entry.at, max(elapsed - entry.at, 0), outcome))
            waiting.append(steps[-1])
        if entry.kind == "finished":
            step = waiting.pop()
            step.seconds, step.outcome, step.why = entry.seconds, entry.outcome, entry.text
    return [step for steps in by_object.values() for step in steps]
