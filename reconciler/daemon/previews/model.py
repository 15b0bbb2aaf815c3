"""A preview, as it is stored and shown. Whoever shows its text has to escape it."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from urllib.parse import quote

from msgspec import Struct

from reconciler.daemon.notifications.forges.model import PullRequest
from reconciler.daemon.previews.planning.model import PreviewOutcome, StackPreview
from reconciler.daemon.status import Phase
from reconciler.policy.model import Decision

SHORTEST_DIGEST = 20
"""So many of a digest's first characters are enough to name it."""


class PreviewState(StrEnum):
    PLANNING = "planning"
    WAITING = "waiting"
    """Some or all of it is planned only if someone allows that."""
    CONFLICT = "conflict"
    FAILED = "failed"
    PLANNED = "planned"
    MERGED = "merged"
    CLOSED = "closed"

    @property
    def is_open(self) -> bool:
        return self not in (PreviewState.MERGED, PreviewState.CLOSED)


class MergeResult(Struct, frozen=True, kw_only=True):
    """What has become of one stack since the request was merged."""

    stack: str
    status: Phase = Phase.PENDING
    reason: str = ""
    run: str = ""
    applied: str = ""
    """The summary of the plan that was applied, if one was."""
    approver: str = ""
    is_final: bool = False

    @property
    def outcome(self) -> str:
        if not self.is_final:
            return f"not applied yet, as it is {self.status}"
        return f"applied ({self.applied})" if self.applied else "nothing had to change"


class PreviewSummary(Struct, frozen=True, kw_only=True):
    source: str
    id: str
    """The number of the pull request. A preview of a commit has the commit and its stack here."""
    state: PreviewState = PreviewState.PLANNING
    updated: datetime
    head: str
    base: str = ""
    """The commit of the source's ref that `head` was merged with."""
    request: PullRequest | None = None
    concerned: tuple[str, ...] = ()
    """The stacks that this commit has been found to concern."""

    @property
    def page(self) -> str:
        """Its path among the pages, and in the API."""
        return f"previews/{quote(self.source)}/{quote(self.id)}"

    @property
    def allow_command(self) -> str:
        return f"reconciler preview {self.source} {self.id} --commit {self.head[:12]}"


class Preview(PreviewSummary, frozen=True, kw_only=True):
    reason: str = ""
    """Why it waits or has failed as a whole, or which of its new folders would get no stack."""
    conflicts: tuple[str, ...] = ()
    stacks: tuple[StackPreview, ...] = ()
    results: tuple[MergeResult, ...] = ()

    @property
    def is_empty(self) -> bool:
        return self.state is PreviewState.PLANNED and not self.stacks

    def approve_command(self, stack: StackPreview) -> str:
        digest = stack.digest[:SHORTEST_DIGEST]
        return f"reconciler approve {stack.stack} {digest} --pull-request {self.id}"


class Approvers(Struct, frozen=True):
    """Who has approved a stack's changes as they now are, and how many have to."""

    names: tuple[str, ...] = ()
    needed: int = 1

    @property
    def is_enough(self) -> bool:
        return len(self.names) >= self.needed


class PreviewDetail(Struct, frozen=True, kw_only=True):
    preview: Preview
    approvers: dict[str, Approvers] = {}
    """By stack."""


def can_be_approved(stack: StackPreview) -> bool:
    refused = (Decision.DENY, Decision.OBSERVE)
    return bool(stack.digest and stack.plan and stack.plan.verdict.decision not in refused)


def is_held(stack: StackPreview) -> bool:
    return stack.plan is not None and stack.plan.verdict.decision is Decision.HOLD


def headline(stack: StackPreview, approvers: Approvers) -> str:
    """One sentence on what the merge would bring. It holds no text of an author's."""
    if stack.outcome is not PreviewOutcome.PLANNED:
        return _NOT_PLANNED[stack.outcome]
    if stack.plan is None:
        return "No changes."
    verdict = _VERDICTS[stack.plan.verdict.decision]
    if is_held(stack) and approvers.is_enough:
        verdict = "It is approved, and would be applied"
    elif is_held(stack) and approvers.needed > 1:
        verdict += f", with {len(approvers.names)} of {approvers.needed} approvals"
    return f"{stack.plan.summary}. {verdict}."


_NOT_PLANNED = {
    PreviewOutcome.WAITING: "An operator has to allow the preview.",
    PreviewOutcome.FAILED: "The plan fails.",
    PreviewOutcome.REFUSED: "The daemon cannot plan it safely.",
}
_VERDICTS = {
    Decision.APPLY: "It would be applied",
    Decision.WAIT: "It would be applied when the policy's windows open",
    Decision.HOLD: "It would be held",
    Decision.DENY: "The policy denies it",
    Decision.OBSERVE: "The stack is in observe mode, so it would not be applied",
}
