"""The commands that approve and reject a pending plan."""

from __future__ import annotations

from reconciler.daemon.views import (
    StackSummary,
)
from reconciler.web.api.routing import ApiRouter, Command, Reason
from reconciler.web.requests import Daemon

router = ApiRouter()


class Answer(Command, frozen=True):
    """Names the plan that was reviewed."""

    plan_id: str


class Approving(Answer, frozen=True):
    """Names the plan that was reviewed. `comment` is another name for `reason`."""

    comment: Reason = ""


@router.command("/stacks/{name}/approve")
def approve(daemon: Daemon, name: str, sent: Approving) -> StackSummary:
    """The daemon plans again, and applies if the plan is the same and has enough approvals."""
    comment = "\n".join(filter(None, [sent.comment, sent.reason]))
    return daemon.approve(name, sent.plan_id, comment)


@router.command("/stacks/{name}/reject")
def reject(daemon: Daemon, name: str, sent: Answer) -> StackSummary:
    """The plan is not applied unless someone approves it after all."""
    return daemon.reject(name, sent.plan_id, sent.reason)
