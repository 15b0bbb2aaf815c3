"""What the daemon says is true: rules 4 and 8 for statuses, and 6 and 9 for the records."""

import re

from tests.simulation.checking.ledger import CHECK_SECONDS, DESTROYS, SECRET
from tests.simulation.checking.prediction import predict
from tests.simulation.kernel import EPOCH, kernel
from tests.simulation.monorepo import DEADLINE, environment_of, label_of


class Reports:
    def __init__(self, ledger):
        self._ledger = ledger
        self.has_hung = set()
        self._checked_from, self._read_everything_at = {}, {}

    def check_status(self, run, shown):
        stack = run.stack
        self._check_timeliness(run, shown)
        if shown.status == "synced" and self._ledger.outside_changed_at < run.checked:
            objects, outside = self._ledger.moment(stack, run.job)
            outside["deadline"] = run.moments[0][1]["deadline"]
            source = self._ledger.source(stack, shown.synced_revision, run.job)
            left = predict(source, objects, outside, certain=True)
            labels = sorted({*left.writes, *(entry.label for entry in left.destroys)})
            is_exact = outside["deadline"] == run.moments[-1][1]["deadline"]
            text = f"{stack} says synced, with {labels} to change."
            self._ledger.require(not (labels and is_exact), "rule 4", text)

    def _check_timeliness(self, run, shown):
        """Rule 8. A stack that has hung itself is checked less often for a while."""
        if shown.status in ("paused", "orphaned") or environment_of(run.stack) in self.has_hung:
            self._checked_from[run.stack] = kernel.now
        started = max(host.started for host in self._ledger.world.hosts)
        since = max(run.started, started, self._checked_from.get(run.stack, 0))
        is_exempt = not self._ledger.world.repository.is_reachable or not self.has_hung
        is_timely = kernel.now - since < 2 * CHECK_SECONDS
        self._ledger.require(is_timely or is_exempt, "rule 8", f"{run.stack} is no longer checked.")

    def note_reads(self, run):
        """A push may leave objects unread, but only between checks, and never to destroy data."""
        stack, plan = run.stack, run.plan
        if not plan.is_minimal:
            self._read_everything_at[stack] = run.started, kernel.now
            return
        run.checked, ended = self._read_everything_at[stack]
        losses = [s for s in plan.steps if s.action in DESTROYS and "cloud_" in s.address]
        is_held = plan.verdict and plan.verdict.decision == "hold"
        self._ledger.require(
            not (losses or is_held), "reads", f"{stack} was judged on old knowledge."
        )
        is_recent = run.started - ended < 2 * CHECK_SECONDS
        self._ledger.require(is_recent, "reads", f"{stack} relies on a check that is overdue.")

    def has_time_mattered(self, since):
        is_used = any(run.source.uses("deadline") for run in self._ledger.last_run.values())
        return is_used and since <= DEADLINE + 1 <= kernel.now

    def can_be_planned(self, stack):
        if (run := self._ledger.last_run.get(stack)) is None:
            return True
        shown = self._ledger.world.summaries().get(stack)
        if shown and "Cycle in the order of changes" in shown.reason:
            return False  # As in OpenTofu, some edits of create_before_destroy need two commits.
        source = self._ledger.source(stack, self._ledger.world.repository.tip.id, run.job)
        objects, outside = self._ledger.moment(stack, run.job)
        destroys = predict(source, objects, outside, certain=False).destroys
        return not (
            any(folder.is_broken for folder in source.folders.values())
            or (source.uses("upstream") and outside["upstream"] is None)
            or any((block := source.block(entry.label)) and block.protect for entry in destroys)
        )

    def audit(self, history):
        """Rules 6 and 9, and any sign of a bug. `history` has the details of each run."""
        for run in self._ledger.applies if history is not None else ():
            at = EPOCH + run.applied_at + 0.001
            same = [d for d in history if d.summary.plan_id == run.plan.verdict.plan_id]
            same = [d for d in same if d.summary.stack == run.stack]
            found = next((d for d in same if d.summary.started.timestamp() <= at), None)
            if run.touched:
                self._check_record(run, found)
        shown = repr([self._ledger.world.log, history, self._ledger.world.summaries()])
        self._ledger.require(SECRET not in shown, "rule 9", "A secret is shown.")
        fault = re.search("(?i)internal fault.{0,2000}", shown)
        self._ledger.require(not fault, "fault", fault and fault[0].replace("\\n", "\n"))

    def _check_record(self, run, record):
        if not (record and record.plan):
            return self._ledger.require(
                False, "rule 6", f"An apply of {run.stack} is not in the history."
            )
        caused = {label_of(run.stack, c.address.split()[0]) for c in record.plan.changes if c.cause}
        missing = sorted(run.touched - caused)
        self._ledger.require(not missing, "rule 6", f"The history has no cause for {missing}.")
        is_needed = run.plan.verdict.by_approval
        is_named = record.summary.approver in run.approvers
        return self._ledger.require(
            is_named or not is_needed, "rule 6", "The approver is not on record."
        )
