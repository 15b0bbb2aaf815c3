"""The pages about all stacks: their list, all that waits for a person, and all drift."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import attrgetter

from fastapi import Request, Response
from msgspec import Struct

from reconciler.daemon.control import Control
from reconciler.daemon.previews.model import PreviewState
from reconciler.daemon.status import Phase
from reconciler.daemon.views import DriftView, SourceView, StackDrift, StackSummary
from reconciler.web.pages.listing import Listing
from reconciler.web.pages.lists import drift_text
from reconciler.web.pages.offers import is_all_snoozed, remedies
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.requests import Daemon
from reconciler.web.wording import counted, gist, pending

_TROUBLE = (Phase.STALLED, Phase.FAILED, Phase.DENIED, Phase.HELD, Phase.DRIFTED, Phase.ORPHANED)
_LONGEST_REASON = 200
router = page_router()


class StackRow(Struct, frozen=True, gc=False):
    stack: StackSummary
    notes: list[str]
    """What its status does not tell."""

    @property
    def reason(self) -> str:
        text = gist(self.stack.reason)
        return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]}…"

    @property
    def text(self) -> str:
        stack = self.stack
        labels = [f"{name}={value}" for name, value in stack.labels.items()]
        subject = stack.revision.subject if stack.revision else ""
        return " ".join([stack.name, *labels, stack.status, self.reason, *self.notes, subject])


class DriftRow(Struct, frozen=True, gc=False):
    of: StackDrift
    drift: DriftView


@router.get("/")
def stacks_page(request: Request, daemon: Daemon) -> Response:
    stacks, sources = daemon.stacks(), daemon.sources()
    unread = {source.name for source in sources if source.error or source.is_being_read}
    synced = [stack for stack in stacks if stack.status is Phase.SYNCED]
    unverified = sum(stack.source in unread for stack in synced)
    values = {
        "stacks": _rows(stacks, sources, request.query_params, size=200),
        "waiting": sum(map(_waits_for_person, stacks)),
        "synced": len(synced) - unverified,
        "unverified": unverified,
        "paused": sum(bool(stack.pauses) for stack in stacks),
        **_problems(daemon, sources),
    }
    return page(request, "stacks.html", values)


@router.get("/attention")
def attention_page(request: Request, daemon: Daemon) -> Response:
    stacks, sources = list(filter(_waits_for_person, daemon.stacks())), daemon.sources()
    values = {
        "stacks": _rows(stacks, sources, request.query_params, size=50),
        "pauses": daemon.pauses(),
        "previews": [one for one in daemon.previews() if one.state is PreviewState.WAITING],
        "remedies": remedies,
        **_problems(daemon, sources),
    }
    return page(request, "attention.html", values)


@router.get("/drift")
def drift_page(request: Request, daemon: Daemon) -> Response:
    stacks = daemon.drift()
    rows = [DriftRow(one, drift) for one in stacks for drift in one.objects]

    def text(row: DriftRow) -> str:
        return f"{row.of.stack.name} {row.of.stack.status} {drift_text(row.drift)}"

    kind = attrgetter("drift.kind")
    values = {
        "drift": Listing("drift", request.query_params, rows, text=text, kind=kind, size=50),
        "drifted_stacks": sum(bool(one.objects) for one in stacks),
        "unchecked": [(one.stack.name, why) for one in stacks if (why := _unchecked(one.stack))],
    }
    return page(request, "drift.html", values)


def _waits_for_person(stack: StackSummary) -> bool:
    """A failed stack counts, though it is tried again. Pauses are listed by themselves."""
    is_snoozed = stack.status is Phase.DRIFTED and is_all_snoozed(stack)
    return (stack.status in _TROUBLE and not is_snoozed) or stack.pin is not None


def _unchecked(stack: StackSummary) -> str:
    """Why the stack may have drift that nobody has seen."""
    if stack.status in (Phase.PAUSED, Phase.ORPHANED):
        return stack.status
    if not stack.drift_interval:
        return "checks are off"
    return "overdue" if stack.checks_overdue else "" if stack.last_drift_check else "not yet"


def _problems(daemon: Control, sources: Sequence[SourceView]) -> dict[str, object]:
    settings = daemon.settings()
    count = sum(bool(one.error) + bool(one.unmanaged_folders) for one in sources)
    count += bool(settings.error) + bool(settings.needs_restart)
    return {"sources": sources, "settings": settings, "problems": count}


def _rows(
    stacks: Sequence[StackSummary],
    sources: Sequence[SourceView],
    query: Mapping[str, str],
    size: int,
) -> Listing[StackRow]:
    by_name = {source.name: source for source in sources}
    rows = [StackRow(stack, _notes(stack, by_name.get(stack.source))) for stack in stacks]
    return Listing(
        "stacks",
        query,
        rows,
        text=attrgetter("text"),
        kind=attrgetter("stack.status"),
        commit=lambda row: row.stack.revision.id if row.stack.revision else "",
        size=size,
    )


def _notes(stack: StackSummary, source: SourceView | None) -> list[str]:
    notes = []
    if source and (source.error or source.is_being_read):
        notes.append(f"its source {'cannot be read' if source.error else 'is still being read'}")
    if stack.failed_attempts and stack.status in (Phase.FAILED, Phase.APPLYING):
        notes.append(f"attempt {stack.failed_attempts}")
    if stack.status in (Phase.HELD, Phase.WAITING) and stack.pending_changes:
        notes.append(pending(stack.pending_changes))
    if stack.approvals and stack.approvals_missing:
        notes.append(f"needs {counted(stack.approvals_missing, 'more approval')}")
    if stack.pause_pending:
        notes.append("a pause is pending")
    if stack.pin:
        notes.append(f"pinned by {stack.pin.by}")
    newest = source.revision if source and stack.status is Phase.PAUSED else None
    if newest and stack.revision and newest.id != stack.revision.id:
        notes.append("newer revisions are waiting")
    return notes
