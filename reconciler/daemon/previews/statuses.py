"""The commit statuses of a preview: one for each stack, and one for the whole."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.daemon.notifications.model import CommitState, CommitStatus
from reconciler.daemon.previews.model import (
    Approvers,
    PreviewDetail,
    PreviewState,
    headline,
    is_held,
)
from reconciler.daemon.previews.planning.model import PreviewOutcome, StackPreview
from reconciler.policy.model import Decision
from reconciler.reports.lines import counted

_WHOLE = {
    PreviewState.PLANNING: (CommitState.RUNNING, "It is being planned."),
    PreviewState.WAITING: (CommitState.PENDING, "An operator has to allow the preview."),
    PreviewState.CONFLICT: (CommitState.FAILURE, "It conflicts with the base branch."),
    PreviewState.FAILED: (CommitState.FAILURE, "The preview has failed."),
}
_OPEN_STACKS = {CommitState.FAILURE: "would not be applied", CommitState.PENDING: "would be held"}


def wanted_statuses(
    detail: PreviewDetail, public_url: str, delivered: tuple[CommitStatus, ...]
) -> dict[tuple[str, str], CommitStatus]:
    """Also ends each delivered status that would otherwise stay pending, or wrong, for ever."""
    preview = detail.preview
    link = f"{public_url}/{preview.page}" if public_url else ""
    request = preview.request
    assert request
    # GitLab files a status under a ref, and a fork's branch may be named like one of ours.
    ref = request.branch if request.fork is None else request.head_ref
    wanted = {
        (name, preview.head): CommitStatus(
            commit=preview.head, stack=name, state=state, description=text, link=link, ref=ref
        )
        for name, state, text in (_current(detail) if preview.state.is_open else ())
    }
    for old in (old for old in delivered if old.key not in wanted):
        is_head = old.commit == preview.head
        if is_head and preview.state is PreviewState.PLANNED:
            ending = CommitState.SUCCESS, "This stack is no longer affected."
        elif old.state.is_final or (is_head and preview.state.is_open):
            continue
        elif is_head:
            ending = CommitState.CANCELED, f"The request was {preview.state} first."
        else:
            ending = CommitState.CANCELED, f"superseded by {preview.head[:7]}"
        wanted[old.key] = replace(old, state=ending[0], description=ending[1])
    return wanted


def _current(detail: PreviewDetail) -> Iterator[tuple[str, CommitState, str]]:
    preview, states = detail.preview, []
    for stack in preview.stacks:
        approvers = detail.approvers.get(stack.stack, Approvers())
        states.append(_state(stack, approvers))
        yield f"preview/{stack.stack}", states[-1], headline(stack, approvers)
    unsettled = [
        (state, f"{counted(states.count(state), 'stack')} {text}.")
        for state, text in _OPEN_STACKS.items()
        if state in states
    ]
    well = CommitState.SUCCESS, f"It concerns {counted(len(states), 'stack')}."
    yield "preview", *_WHOLE.get(preview.state, (*unsettled, well)[0])


def _state(stack: StackPreview, approvers: Approvers) -> CommitState:
    if stack.outcome is PreviewOutcome.WAITING or (is_held(stack) and not approvers.is_enough):
        return CommitState.PENDING
    is_denied = stack.plan and stack.plan.verdict.decision is Decision.DENY
    is_well = stack.outcome is PreviewOutcome.PLANNED and not is_denied
    return CommitState.SUCCESS if is_well else CommitState.FAILURE
