"""Turns previews into text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reconciler.cli.output.remote_text import cut, facts, plain, table
from reconciler.daemon.previews.model import (
    Approvers,
    PreviewDetail,
    PreviewState,
    PreviewSummary,
    headline,
    is_held,
)
from reconciler.daemon.previews.planning.model import StackPreview
from reconciler.reports.lines import BLANK, Line, LineKind, printable
from reconciler.web.wording import ago, short


def previews_table(previews: Sequence[PreviewSummary]) -> list[Line]:
    rows = [
        (
            one.source,
            one.id,
            one.state,
            ago(one.updated),
            short(one.head),
            cut(",".join(one.concerned)),
            cut(one.request.title) if one.request else "",
        )
        for one in previews
    ]
    return table("SOURCE NUMBER STATE UPDATED COMMIT STACKS TITLE", rows, "No previews.")


def preview_lines(detail: PreviewDetail) -> list[Line]:
    preview, request = detail.preview, detail.preview.request
    lines = facts(
        f"Preview {preview.source} {preview.id}: {preview.state}",
        preview.reason,
        {
            "Request": f"{request.title} ({request.author.login})" if request else "",
            "Commit": short(preview.head),
            "Merged with": short(preview.base),
            "Conflicts": ", ".join(preview.conflicts),
            "Stacks": "none is affected" * preview.is_empty,
        },
    )
    for result in preview.results:
        lines += plain(f"  {result.stack}: {result.outcome}")
    for stack in preview.stacks:
        lines += _stack(detail, stack)
    if preview.state is PreviewState.WAITING:
        lines += plain(f"\nTo plan it, read the commit and run: {preview.allow_command}")
    return lines


def _stack(detail: PreviewDetail, stack: StackPreview) -> Iterator[Line]:
    preview, approvers = detail.preview, detail.approvers.get(stack.stack, Approvers())
    errors = [error.text or error.summary for error in stack.errors]
    if stack.plan:
        for change in stack.plan.changes:
            yield from (BLANK, *change.lines)
        yield from [BLANK, *stack.plan.outputs] if stack.plan.outputs else ()
    yield BLANK
    yield Line(LineKind.HEADING, printable(f"{stack.stack}: {headline(stack, approvers)}"))
    verdict = [stack.plan.verdict.explanation] if stack.plan else []
    yield from plain("\n".join([*stack.reasons, *errors, *stack.notes, *verdict]))
    if approvers.names:
        yield from plain(f"Approved by {', '.join(approvers.names)}.")
    if preview.request and preview.state.is_open and is_held(stack) and not approvers.is_enough:
        yield from plain(f"To approve it for the merge: {preview.approve_command(stack)}")
