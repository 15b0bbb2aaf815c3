"""The daemon plans a stack again once a command with `--stack` has applied something to it."""

from tests.simulation.checking.check import Check
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import environment_of

_NOTICE_SECONDS = 65
"""Two ticks of the daemon's main thread."""


class Shells(Check):
    def __init__(self, ledger):
        super().__init__(ledger)
        self._ended_at = {}

    def apply_began(self, run):
        if run.is_by_hand:
            run.worker.on_exit.append(self.ledger.outside_changed)
            run.worker.on_exit.append(lambda: self._ended_at.update({run.stack: kernel.now}))

    def job_began(self, run):
        if not run.is_by_hand:
            self._ended_at.pop(run.stack, None)

    def at_rest(self, run, shown):
        world = self.ledger.world
        is_hung = environment_of(run.stack) in world.checker.reports.has_hung
        if run.stack in self._ended_at and shown.status == "synced" and not is_hung:
            since = max(self._ended_at[run.stack], *(host.started for host in world.hosts))
            text = f"{run.stack} is not planned after a command."
            self.ledger.require(kernel.now < since + _NOTICE_SECONDS, "command", text)
