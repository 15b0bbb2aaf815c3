"""In a directory, nothing is deleted until the files have been still for ten seconds."""

from tests.simulation.checking.check import Check
from tests.simulation.kernel import kernel


class Stillness(Check):
    def apply_began(self, run):
        directory = self.ledger.world.directory
        is_asked_for = run.is_by_hand and run.worker.command == "destroy"
        if directory and not is_asked_for and any(map(_is_loss, run.plan.steps)):
            still_for = kernel.now - directory.changed_at
            is_racing = still_for < 0.01  # The daemon may have looked just before the edit.
            text = f"{run.stack} deletes objects {still_for:.1f}s after an edit."
            self.ledger.require(still_for > 9.99 or is_racing, "stillness", text)


def _is_loss(step):
    return step.action == "delete" or (step.action == "replace" and "cloud_" in step.address)
