"""An apply starts only while a window is open, and a plan that waits goes on when one opens."""

from tests.simulation.checking.check import Check
from tests.simulation.kernel import EPOCH, kernel
from tests.simulation.monorepo import environment_of

WINDOW = {"kind": "allow", "cron": "*/3 * * * *", "duration": "60s"}
_PERIOD_SECONDS, _OPEN_SECONDS = 180, 60
_MESSAGE_SECONDS = 0.01
_QUEUE_SECONDS = 30


def _since_opening(moment):
    return (EPOCH + moment) % _PERIOD_SECONDS


class Windows(Check):
    def apply_began(self, run):
        is_change = any(step.action != "read" for step in run.plan.steps)
        if is_change and all(each.window for each in run.settings):
            is_open = _since_opening(kernel.now) < _OPEN_SECONDS + _MESSAGE_SECONDS
            self.ledger.require(is_open, "window", f"{run.stack} is applied outside its window.")

    def at_rest(self, run, shown):
        world = self.ledger.world
        if shown.status == "waiting" and "windows are closed" in shown.reason:
            since = max(run.started, *(host.started for host in world.hosts))
            opens = since - _since_opening(since) + _PERIOD_SECONDS
            is_missed = opens + _QUEUE_SECONDS < kernel.now
            is_hung = environment_of(run.stack) in world.checker.reports.has_hung
            self.ledger.require(
                is_hung or not is_missed, "window", f"{run.stack} has missed its window."
            )
