"""Keeps the approvals of previews, and carries them over to the plan that follows a merge.

They are compared with the first plan that a stack holds after the request's merge, and are then
spent. If the changes are the same they become approvals of that plan, with their original times,
so the stack's run counts them like any others, and denials, pauses and windows apply as ever.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
import structlog

from reconciler.daemon.approvals import Approval, objection, tally
from reconciler.daemon.database.approvals import ApprovalTable
from reconciler.daemon.database.previews import ApprovedPlan, ApprovedPlanTable
from reconciler.daemon.metrics import table
from reconciler.daemon.notifications.forges.model import PullRequest
from reconciler.daemon.notifications.outbox import DeliveryError
from reconciler.daemon.previews.difference import difference, has_new_warning
from reconciler.daemon.previews.model import Approvers, PreviewDetail
from reconciler.daemon.previews.planning.model import StackPreview
from reconciler.daemon.previews.record import Record
from reconciler.daemon.rights import Caller, Operators
from reconciler.daemon.run.outcomes import RunSuperseded
from reconciler.daemon.run.request import Services
from reconciler.daemon.stack_status import StackStatus
from reconciler.daemon.status import Phase
from reconciler.daemon.views import PlanView
from reconciler.daemon.workers.describing import changes_digest
from reconciler.sources.base import Source

if TYPE_CHECKING:
    from reconciler.daemon.notifications.forges.base import ForgeClient

_log = structlog.get_logger()


class PreviewApprovals:
    """Any thread may call any method."""

    def __init__(self, services: Services, follow_command: Callable[[str], None]) -> None:
        self._services, self._follow_command = services, follow_command
        self._approvals = ApprovalTable(services.database)
        self.plans = ApprovedPlanTable(services.database)

    def add(self, record: Record, stack: StackPreview, caller: Caller, comment: str) -> str:
        """Stores the approval, or else says why it would not count."""
        preview, rule = record.preview, record.progress.rules.get(stack.stack)
        if rule and (why := objection(rule, caller, record.progress.authors)):
            return why
        approved = ApprovedPlan(stack.stack, preview.source, preview.id, stack.digest)
        now, origin = self._services.clock.now(), f"pull request {preview.id}"
        self.plans.add(approved, msgspec.json.encode(stack.plan), now)
        approval = Approval(by=caller, time=now, comment=comment.strip(), origin=origin)
        self._approvals.add(stack.stack, approved.key, approval)
        return ""

    def detail(
        self, record: Record, approved: Sequence[ApprovedPlan], operators: Operators
    ) -> PreviewDetail:
        """`approved` are the plans of this preview that have approvals."""
        keys, found = {(one.stack, one.digest): one.key for one in approved}, {}
        for stack in record.preview.stacks if record.preview.state.is_open else ():
            key = keys.get((stack.stack, stack.digest))
            given = self._approvals.read(stack.stack, key) if key else []
            rule, now = record.progress.rules.get(stack.stack), self._services.clock.now()
            count = tally(rule, given, record.progress.authors, now, operators.of(stack.stack))
            names = tuple(one.who for one in count.counted)
            found[stack.stack] = Approvers(names, rule.count if rule else 1)
        return PreviewDetail(preview=record.preview, approvers=found)

    def withdraw(self, approved: Iterable[ApprovedPlan]) -> None:
        for one in approved:
            self._approvals.withdraw(one.stack, one.key)
            self.plans.delete(one)

    def withdraw_if_reopened(self, forge: ForgeClient, source: str, number: int) -> None:
        """A request may be closed and reopened between two polls. Raises DeliveryError."""
        approved = self.plans.find(source=source, id=str(number), spent_on="")
        if approved and (reopened := max(forge.reopenings(number), default=None)):
            for one in approved:
                given = self._approvals.read(one.stack, one.key)
                if earlier := [each.by.name for each in given if each.time < reopened]:
                    self._approvals.withdraw_by(one.stack, one.key, earlier)
                    if len(earlier) == len(given):
                        self.plans.delete(one)

    def consult(self, status: StackStatus, view: bytes | None, source: Source) -> str:
        """For a run whose plan is held. `view` is None if a check has found the same plan again.

        Raises RunSuperseded if approvals have been carried over. Otherwise says why any were not.
        The forge is asked, since a push can arrive before the watcher has heard of its merge.
        """
        notifier, is_carried = self._services.notifier, False
        approved = self.plans.find(stack=status.name, source=status.source)
        if view and (forge := notifier.routes.forges.get(status.source)):
            for number in dict.fromkeys(int(one.id) for one in approved if not one.spent_on):
                with suppress(DeliveryError):  # The watcher catches up when the forge is back.
                    client = notifier.sender.client(forge)
                    if (request := client.request(number)) and request.merge_commit:
                        self.withdraw_if_reopened(client, status.source, number)
                        plan = msgspec.json.decode(view, type=PlanView)
                        is_carried |= self._carry(request, status, plan, source) is True
        if is_carried:
            self._follow_command(status.name)
            raise RunSuperseded
        spent = self.plans.find(stack=status.name, spent_on=status.plan.id) if approved else []
        return "\n".join(dict.fromkeys(one.difference.decode() for one in spent if one.difference))

    def carry_to_held(self, request: PullRequest, status: StackStatus, source: Source) -> None:
        """For a forge that told of the merge only after the stack had been planned."""
        stacks, name = self._services.stacks, status.name
        plan = stacks.plan(name) if status.phase is Phase.HELD else None
        is_pending = plan and plan.id == status.plan.id != stacks.requests(name)[name].rejected
        if plan and is_pending and self._carry(request, status, plan, source) is not None:
            self._follow_command(name)

    def _carry(
        self, request: PullRequest, status: StackStatus, plan: PlanView, source: Source
    ) -> bool | None:
        """Returns whether the changes are the same, or None if no approvals were spent.

        A stack that has been in sync since the merge has nothing of the request left to do.
        """
        commit, name, revision = request.merge_commit, status.name, status.revision
        unspent = self.plans.find(
            stack=name, source=status.source, id=str(request.number), spent_on=""
        )
        if not (unspent and revision and source.contains(revision.id, commit)):
            return None
        if source.contains(status.synced_revision, commit):
            self.withdraw(unspent)
            return None
        digest = changes_digest(plan)
        approved = next((one for one in unspent if one.digest == digest), unspent[0])
        given, shown = self._approvals.read(name, approved.key), self.plans.plan(approved)
        if not (given and shown):
            return None
        why = _objection(approved, msgspec.json.decode(shown, type=PlanView), plan)
        if not self.plans.spend(approved, plan.id, why):
            return None
        if not why:
            self._approvals.approve_plan(name, plan.id, given)
        outcome = "different" if why else "carried"
        self._services.metrics.count(table.PREVIEW_APPROVALS, status.source, outcome)
        _log.info("approval of a preview", stack=name, preview=approved.id, outcome=outcome)
        return not why


def _objection(approved: ApprovedPlan, shown: PlanView, merged: PlanView) -> str:
    start = f"The approval of pull request {approved.id} does not carry over"
    if approved.digest != changes_digest(merged):
        return f"{start}, as these changes differ from its preview:{difference(shown, merged)}"
    if has_new_warning(shown, merged):
        return f"{start}, as its preview did not show this reason to hold the plan."
    return ""
