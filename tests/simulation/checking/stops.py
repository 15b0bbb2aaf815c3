"""Rule 5: nothing is applied to a stack that is paused, observing or denied."""

from tests.simulation.kernel import kernel

_MESSAGE_SECONDS = 0.01


class Stops:
    def __init__(self, ledger):
        self._ledger = ledger
        self.paused = {}
        """By stack, since when. `*` stands for all."""
        self.exempt_from_pause = set()
        self._approvals, self._rejections = {}, {}

    def approved(self, stack, plan, by):
        self._approvals.setdefault((stack, plan.id), set()).add(by)
        self._rejections.pop(stack, None)

    def approvers_of(self, run):
        return set(self._approvals.get((run.stack, run.plan.verdict.plan_id), ()))

    def rejected(self, stack, plan):
        self._rejections[stack] = plan.id, kernel.now

    def expire_answers(self, run):
        """An answer is to one plan, and does not come back to life if that plan does."""
        if run.job.heal_drift and not any(one.heal for one in self._ledger.settings_of(run.stack)):
            return  # The plan of a sync is thrown away if it meets newer drift.
        current = run.plan.verdict and run.plan.verdict.plan_id
        rejected, since = self._rejections.get(run.stack, (current, 0))
        if rejected != current and since < run.started:
            del self._rejections[run.stack]
        for stack, plan_id in list(self._approvals):
            if stack == run.stack and plan_id != current and plan_id == run.job.approved:
                del self._approvals[stack, plan_id]

    def paused_since(self, stack):
        everywhere = None if stack in self.exempt_from_pause else self.paused.get("*")
        return self.paused.get(stack, everywhere)

    def check_not_stopped(self, run):
        stack, actions = run.stack, {step.action for step in run.plan.steps}
        is_stopped = all(
            each.mode == "observe" or each.deny in actions or not each.listed
            for each in run.settings
        )
        self._ledger.require(not is_stopped, "rule 5", f"{stack} is applied against its policy.")
        plan_id, since = self._rejections.get(stack, ("", 0))
        is_rejected = plan_id == run.plan.verdict.plan_id and since < kernel.now
        self._ledger.require(
            not is_rejected, "rule 5", f"{stack} applies a plan that was rejected."
        )
        if actions - {"read"} and all(each.mode == "approve" for each in run.settings):
            self._ledger.require(
                run.approvers, "rule 5", f"{stack} is applied without an approval."
            )

    def begins(self, stack, label):
        """An operation that began before a pause may run to its end."""
        run, since = self._ledger.current_run(stack), self.paused_since(stack)
        is_late = (
            since is not None and since + _MESSAGE_SECONDS < kernel.now and label not in run.touched
        )
        self._ledger.require(not is_late, "rule 5", f"{stack} is paused, and changes {label}.")
        self._ledger.require(
            run.applied_at is not None, "rule 5", f"A plan of {stack} changes {label}."
        )
        run.touched.add(label)
