"""The comment on a pull request: what it would destroy, and then what it does to each stack."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

from msgspec import Struct

from reconciler.daemon.previews.markdown import block, folded, inline
from reconciler.daemon.previews.model import (
    Approvers,
    MergeResult,
    PreviewDetail,
    PreviewState,
    headline,
    is_held,
)
from reconciler.daemon.previews.planning.model import (
    PreviewError,
    PreviewOutcome,
    StackChange,
    StackPreview,
)
from reconciler.daemon.views import ChangeView, PlanView
from reconciler.policy.model import Finding
from reconciler.reports.lines import Line, LineKind, counted

_LEAST_ROOM = 256
_DESTROYING = ("delete", "replace")
_OWN_CAUSES = ("commit", "")
_WITHOUT_VALUES = ("mode", "window", "stack_rename")
_DIFF_SIGNS = {
    LineKind.ADD: "+",
    LineKind.REMOVE: "-",
    LineKind.CHANGE: "!",
    LineKind.REPLACE: "!",
}
_LABELS = {StackChange.NEW: " (new stack)", StackChange.DELETED: " (deleted stack)"}


class Audience(Struct, frozen=True, kw_only=True):
    shows_values: bool
    """If not, the comment has addresses and actions, and no message that could quote a value."""
    public_url: str
    most_bytes: int


def marker(source: str, public_url: str) -> str:
    """The comment's first line. Two daemons that preview one repository each have their own."""
    digest = hashlib.sha256(f"{source} {public_url}".encode()).hexdigest()
    return f"<!-- reconciler preview {digest[:12]} -->"


def comment(detail: PreviewDetail, audience: Audience) -> str:
    """Gives each block of code less and less room until all fits, and then leaves stacks out."""
    room, stacks = audience.most_bytes, max(len(detail.preview.stacks), len(detail.preview.results))
    while True:
        text = "\n\n".join(filter(None, _Writer(detail, audience, room, stacks).paragraphs()))
        if len(text.encode()) <= audience.most_bytes or not (room or stacks):
            return text
        if room > _LEAST_ROOM or not stacks:
            room = room * 2 // 3
        else:
            stacks = stacks * 3 // 4


class _Writer:
    def __init__(self, detail: PreviewDetail, audience: Audience, room: int, stacks: int) -> None:
        self._preview, self._approvers = detail.preview, detail.approvers
        self._shows_values, self._url = audience.shows_values, audience.public_url
        self._room, self._most_stacks = room, stacks
        self._room_for_destroys = max(room, audience.most_bytes // 4) if stacks else room

    def paragraphs(self) -> Iterator[str]:
        preview = self._preview
        yield marker(preview.source, self._url)
        yield from self._opening()
        if preview.state is not PreviewState.CLOSED:
            stacks = sorted(preview.stacks, key=_urgency)
            for stack in stacks[: self._most_stacks]:
                yield from self._stack(stack)
            if left_out := len(stacks[self._most_stacks :]):
                yield f"_{counted(left_out, 'more stack')} left out to fit the size limit._"
        base = f", merged with {inline(preview.base[:12])}" if preview.base else ""
        link = f" [See the whole preview]({self._url}/{preview.page})." if self._url else ""
        hidden = "" if self._shows_values else " Values are left out, as the repository is public."
        yield f"Previewed by reconciler at {inline(preview.head[:12])}{base}.{hidden}{link}"

    def _opening(self) -> Iterator[str]:
        preview = self._preview
        match preview.state:
            case PreviewState.PLANNING:
                yield "### The newest commit is being planned"
            case PreviewState.CLOSED:
                yield "### Closed without a merge"
                yield "Nothing was applied, and approvals of this preview no longer count."
            case PreviewState.MERGED:
                yield from self._results()
            case PreviewState.CONFLICT:
                yield "### This conflicts with the base branch"
                yield "Nothing can be planned until the conflicts in these files are resolved:"
                yield block(preview.conflicts, self._room)
            case PreviewState.WAITING if not preview.stacks:
                yield "### The preview waits for an operator"
                yield block(preview.reason.split("\n"), self._room)
                yield from self._how_to_allow()
            case PreviewState.FAILED if not preview.stacks:
                yield "### The preview has failed"
                yield block(preview.reason.split("\n"), self._room) if self._shows_values else ""
            case _:
                yield from self._destroys()

    def _destroys(self) -> Iterator[str]:
        stacks = self._preview.stacks
        lines = [
            f"- {stack.stack}: {_action(change)}"
            for stack in stacks
            for change in _destroyed(stack)
        ]
        unknown = sum(stack.outcome is not PreviewOutcome.PLANNED for stack in stacks)
        if lines:
            yield f"### {counted(len(lines), 'object')} would be destroyed or replaced"
            yield block(lines, self._room_for_destroys, "diff")
        elif unknown:
            yield f"### {counted(unknown, 'stack')} could not be planned"
        else:
            yield "### Nothing would be destroyed" if stacks else "### No stack is affected"
        yield block(self._preview.reason.splitlines(), self._room)
        if self._preview.state is PreviewState.WAITING:
            yield from self._how_to_allow()

    def _how_to_allow(self) -> Iterator[str]:
        yield "A plan runs code with the preview's credentials. Read this commit, and then run:"
        yield block([self._preview.allow_command], _LEAST_ROOM * 2)

    def _results(self) -> Iterator[str]:
        preview, results = self._preview, self._preview.results
        is_applied = results and all(result.is_final for result in results)
        yield "### Merged and applied" if is_applied else "### Merged"
        if not preview.concerned:
            yield (
                "No stack is affected."
                if preview.base
                else "The request was merged before it had been previewed."
            )
        for result in results[: self._most_stacks]:
            yield from self._result(result)
        if preview.stacks:
            yield "This was the last preview:"

    def _result(self, result: MergeResult) -> Iterator[str]:
        text = result.outcome
        text += f", approved by {inline(result.approver)}" if result.approver else ""
        link = f" [See the run]({self._url}/runs/{result.run})." if self._url and result.run else ""
        yield f"Stack {inline(result.stack)}: {text}.{link}"
        if result.reason and self._shows_values and not result.is_final:
            yield block(result.reason.split("\n"), self._room)

    def _stack(self, stack: StackPreview) -> Iterator[str]:
        approvers = self._approvers.get(stack.stack, Approvers())
        yield f"#### {inline(stack.stack)}{_LABELS.get(stack.change, '')}"
        yield headline(stack, approvers)
        yield block(stack.reasons, self._room)
        yield block([line for one in stack.errors for line in self._error(one)], self._room)
        if stack.plan:
            yield from self._changes(stack.plan)
        if stack.teardowns:
            yield "These teardowns would run:"
            lines = [f"{one.address}: {', '.join(one.provisioners)}" for one in stack.teardowns]
            yield block(lines, self._room)
        if stack.plan and self._preview.state.is_open:
            yield from self._verdict(stack, stack.plan, approvers)
        if stack.notes and self._shows_values:
            lines = "\n".join(stack.notes).split("\n")
            yield folded(counted(len(stack.notes), "warning"), block(lines, self._room))

    def _changes(self, plan: PlanView) -> Iterator[str]:
        changes = sorted(plan.changes, key=lambda change: change.action not in _DESTROYING)
        own = [change for change in changes if change.cause in _OWN_CAUSES]
        others = [change for change in changes if change.cause not in _OWN_CAUSES]
        for group, origin in (own, "from"), (others, "that would be made even without"):
            if group:
                lines = [line for change in group for line in self._diff(change)]
                summary = f"{counted(len(group), 'change')} {origin} this request"
                yield folded(summary, block(lines, self._room, "diff"))
        if plan.outputs and self._shows_values:
            yield folded("Outputs", block([*map(_diff_line, plan.outputs)], self._room, "diff"))

    def _diff(self, change: ChangeView) -> list[str]:
        if not (self._shows_values and change.lines):
            return [f"# {_action(change)}"]
        return [*map(_diff_line, change.lines)]

    def _verdict(self, stack: StackPreview, plan: PlanView, approvers: Approvers) -> Iterator[str]:
        if approvers.names:
            yield f"Approved by {', '.join(map(inline, approvers.names[:10]))}."
        if is_held(stack) and approvers.is_enough:
            return
        lines = [line for one in plan.verdict.findings for line in self._finding(one).split("\n")]
        # Git takes an indented line for the continuation of another trailer.
        lines = [line.lstrip() if line.startswith("  Reconciler-") else line for line in lines]
        yield block(lines, self._room)
        if is_held(stack):
            yield "To approve these changes for the merge, use the preview's page, or run:"
            yield block([self._preview.approve_command(stack)], _LEAST_ROOM * 2)

    def _finding(self, finding: Finding) -> str:
        """A finding about objects is made of their addresses. Another may quote anything."""
        if self._shows_values or finding.addresses or finding.cause in _WITHOUT_VALUES:
            return str(finding)
        return f"The preview's page has a further reason ({finding.cause})."

    def _error(self, error: PreviewError) -> Sequence[str]:
        place = f"{error.file}:{error.line}" if error.line else error.file
        if not self._shows_values:
            return [f"{place}: error" if place else "An error that only the preview's page shows."]
        return [*([f"{place}:"] if place else []), *(error.text or error.summary).split("\n")]


def _destroyed(stack: StackPreview) -> list[ChangeView]:
    return [one for one in stack.plan.changes if one.action in _DESTROYING] if stack.plan else []


def _urgency(stack: StackPreview) -> tuple[bool, ...]:
    is_planned = stack.outcome is PreviewOutcome.PLANNED
    return not _destroyed(stack), is_planned, not is_held(stack), stack.plan is None


def _action(change: ChangeView) -> str:
    cause = f" (cause: {change.cause})" if change.cause else ""
    return f"{change.action} {change.address}{cause}"


def _diff_line(line: Line) -> str:
    """Forges colour a line by its first character."""
    sign = _DIFF_SIGNS.get(line.kind)
    if sign and line.text.lstrip().startswith(f"{sign} "):
        return sign + line.text.replace(sign, " ", 1).removeprefix(" ")
    return sign + line.text.removeprefix(" ") if sign else line.text
