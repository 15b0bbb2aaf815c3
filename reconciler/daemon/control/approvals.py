"""The commands that approve and reject a pending plan."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from reconciler.daemon.approvals import Approval, objection, tally
from reconciler.daemon.control.base import ControlBase
from reconciler.daemon.control.errors import RefusedError
from reconciler.daemon.database.approvals import ApprovalTable
from reconciler.daemon.run.approvals import authors_of
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.status import Phase
from reconciler.daemon.views import StackSummary
from reconciler.policy.model import ApprovalRule, Decision
from reconciler.sources.base import Author


class ApprovalCommands(ControlBase):
    def approve(self, name: str, plan_id: str, reason: str = "") -> StackSummary:
        """The reason is the approval's comment. The answer says how many more are needed."""
        with self._command("approve", name, reason, plan_id=plan_id):
            status = self._pending(name, plan_id)
            plan = self._services.stacks.plan(name)
            if plan and plan.verdict.decision in (Decision.DENY, Decision.OBSERVE):
                why = (
                    plan.verdict.explanation
                    or "The stack is in observe mode, so it applies nothing."
                )
                raise RefusedError(f"This plan cannot be applied even with an approval.\n{why}")
            rule, authors = self._rule_and_authors(status)
            if rule and (why := objection(rule, self.caller, authors)):
                raise RefusedError(f"This approval would not count.\n{why}")
            table, now = ApprovalTable(self._services.database), self._services.clock.now()
            approval = Approval(by=self.caller, time=now, comment=reason.strip())
            table.approve_plan(name, plan_id, [approval])
            # The run that follows may have used the approvals up before they are read again.
            given = table.read(name, plan_id) or [approval]
            count = tally(rule, given, authors, now, self._daemon.resolved.operators.of(name))
            summary = self._follow(name)
            return replace(summary, approvals=count.approvals, approvals_missing=count.missing)

    def reject(self, name: str, plan_id: str, reason: str = "") -> StackSummary:
        """The plan loses its approvals, and is not applied unless it is approved after all."""
        with self._command("reject", name, reason, plan_id=plan_id):
            self._pending(name, plan_id)
            ApprovalTable(self._services.database).withdraw(name, plan_id)
            summary = self._follow(name, rejected=plan_id, rejecter=self.caller.name, approved="")
            return replace(summary, approvals=())

    def _pending(self, name: str, plan_id: str) -> StackStatus:
        status = self._managed(name)
        if not status.plan.id or status.phase is Phase.APPLYING:
            raise RefusedError(f'The stack "{name}" has no pending plan: it is {status.phase}.')
        if plan_id != status.plan.id:
            raise RefusedError(
                f'"{plan_id}" is not the pending plan of "{name}", which is {status.plan.id}. '
                "Review that plan first."
            )
        return status

    def _rule_and_authors(
        self, status: StackStatus
    ) -> tuple[ApprovalRule | None, Sequence[Author] | None]:
        """This serves to answer at once. The stack's run counts again before it applies."""
        definition = self._daemon.snapshot.graph.definitions.get(status.name)
        rule = definition.spec.policy.approvals if definition else None
        poller = self._daemon.pollers.get(status.source)
        asked = self._requests(status.name).operations
        return rule, authors_of(rule, status, poller.source, asked) if poller else None
