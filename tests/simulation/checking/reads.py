"""A push may leave objects unread, but it never acts on stale knowledge.

This goes by the calls that reach the cloud, and not by what the daemon says that it has read.
"""

from tests.simulation.checking.check import Check
from tests.simulation.checking.ledger import CHECK_SECONDS, DESTROYS
from tests.simulation.kernel import kernel
from tests.simulation.monorepo import label_of


class Reads(Check):
    def __init__(self, ledger):
        super().__init__(ledger)
        self._stored, self._read_everything = {}, {}
        self._dropped = set()
        """The vanished objects that an apply may have taken out of the state."""

    def apply_began(self, run):
        self._dropped.update(entry for entry in run.read if entry.has_vanished)

    def job_began(self, run):
        objects = self.ledger.objects(run.stack, with_gone=True)
        self._stored[run] = [
            entry
            for entry, notes in objects
            if not (entry.is_disposable or notes.run or notes.may_be_lost or notes.is_deposed)
            if entry.gone_at is None or (entry.has_vanished and entry not in self._dropped)
        ]

    def called(self, run, operation, entry):
        if operation in ("read", "create"):
            run.read[entry] = kernel.now
        elif self.ledger.notes[entry].run is None:
            text = f"{run.stack} would {operation} {entry} without having read it."
            self.ledger.require(entry in run.read, "reads", text)

    def planned(self, run):
        stack, plan = run.stack, run.plan
        # A command with --stack may have deleted some while the run waited for the stack.
        stored = [
            each for each in self._stored.pop(run) if each.gone_at is None or each.has_vanished
        ]
        unread = [entry for entry in stored if entry not in run.read]
        if not plan.is_minimal:
            self.ledger.require(not unread, "reads", f"A full plan of {stack} skips an object.")
            self._read_everything[stack] = run.started, kernel.now
            return
        run.checked, ended = self._read_everything[stack]
        is_recent = run.started - ended < 2 * CHECK_SECONDS
        if not any(each.checks for each in self.ledger.settings_of(stack)):
            text = f"A push to {stack} relies on drift checks, which are off."
            self.ledger.require(run.job.events, "reads", text)
        elif not run.job.events:
            self.ledger.require(is_recent, "reads", f"{stack} relies on a check that is overdue.")
        losses = [s for s in plan.steps if s.action in DESTROYS and "cloud_" in s.address]
        is_held = plan.verdict and plan.verdict.decision == "hold"
        text = f"{stack} was judged on old knowledge."
        self.ledger.require(not (losses or is_held), "reads", text)
        for step in plan.steps:
            if step.action in ("create", "update", "replace"):
                self._check_references(run, label_of(stack, step.address), unread)

    def _check_references(self, run, label, unread):
        block = run.source.block(label)
        prefix = label.rpartition("/")[0].removesuffix(block.name)
        named = {
            prefix + value.split(":")[1] for value in (block.image, block.size) if ":" in value
        }
        for entry in unread:
            text = f"{run.stack} writes {label} from {entry}, which it has not read."
            self.ledger.require(entry.label.rpartition("/")[0] not in named, "reads", text)
