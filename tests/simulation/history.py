"""Plays a history, which is a list of lines that each name a step, and shrinks one that fails."""

import gc
import os
import tempfile
from itertools import count
from pathlib import Path

from tests.simulation import machine
from tests.simulation.checker import Violation
from tests.simulation.kernel import kernel
from tests.simulation.steps import STEPS
from tests.simulation.world import World

_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else tempfile.gettempdir()
_played = count(1)


def play(lines, seed, trace=None):
    """Returns the first violation, if there is one. `seed` orders the threads."""
    machine.install()
    world = World(Path(_MEMORY, f"reconciler-simulation-{os.getpid():07}"), seed, trace)
    checker = world.checker
    try:
        for line in lines:
            world.trace(line)
            name, *words = line.split()
            STEPS[name].perform(world, *words)
            checker.look()
            if checker.violations or kernel.faults:
                break
        kernel.fuse = None
        checker.audit(
            world.ask(lambda control: [control.run(r.id) for r in control.history(limit=999)])
        )
        return next(
            iter([*(Violation("fault", f) for f in kernel.faults), *checker.violations]), None
        )
    finally:
        world.close()
        _set_garbage_aside()


def _set_garbage_aside():
    """Keeps what the product's caches hold out of the collections that follow each kill."""
    if next(_played) % 200 == 0:
        gc.unfreeze()
        gc.collect()
    gc.freeze()


def shrink(lines, seed, rule):
    """Drops lines, and then words, for as long as the same rule is still broken."""
    while True:
        for shorter in _shorter(lines):
            if (violation := play(shorter, seed)) and violation.rule == rule:
                lines = shorter
                break
        else:
            return lines


def _shorter(lines):
    for size in (len(lines) // 2, len(lines) // 4, 3, 2, 1):
        for end in range(len(lines), size - 1, -max(1, size // 2)) if size else ():
            yield lines[: end - size] + lines[end:]
    for index, words in enumerate(line.split() for line in lines):
        optional = {"block": range(3, len(words)), "push": range(1, len(words))[-1:]}
        for position in optional.get(words[0], ()):
            yield [
                *lines[:index],
                " ".join(words[:position] + words[position + 1 :]),
                *lines[index + 1 :],
            ]


def read_history(path):
    """A file has comments, the line `seed N`, and the steps."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    return lines[1:], int(lines[0].removeprefix("seed "))
