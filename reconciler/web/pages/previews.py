"""The list of previews, one preview's page, and its buttons."""

from __future__ import annotations

from operator import attrgetter
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from reconciler.daemon.previews.model import (
    Approvers,
    PreviewState,
    PreviewSummary,
    can_be_approved,
    headline,
)
from reconciler.web.pages.listing import Listing
from reconciler.web.pages.lists import changes_of
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.pages.review import PLAN_ID, Review
from reconciler.web.requests import PRIVATE, Daemon, Form

router = page_router()


@router.get("/previews")
def previews_page(request: Request, daemon: Daemon) -> Response:
    found, state = daemon.previews(), attrgetter("state")
    query, head = request.query_params, attrgetter("head")
    listed = Listing("previews", query, found, text=_about, kind=state, size=100, commit=head)
    return page(request, "previews.html", {"previews": listed})


@router.get("/previews/{source}/{preview_id}")
def preview_page(request: Request, daemon: Daemon, source: str, preview_id: str) -> Response:
    """Shows the plan of one stack at a time. Like a plan, it is bound to what was first read."""
    detail, query = daemon.preview(source, preview_id), request.query_params
    preview = detail.preview
    approvers = {one.stack: detail.approvers.get(one.stack, Approvers()) for one in preview.stacks}
    by_name = {one.stack: one for one in preview.stacks}
    shown = by_name.get(query.get("stack", "")) or next(iter(preview.stacks), None)
    is_blank = preview.state is PreviewState.PLANNING and shown is None
    current = "" if is_blank else preview.head[:12] + (shown.digest[:20] if shown else "")
    read = query.get(PLAN_ID) or current
    if read != query.get(PLAN_ID, "") and "text/html" in request.headers.get("accept", ""):
        return RedirectResponse(f"?{urlencode({**query, PLAN_ID: read})}", 303, PRIVATE)
    is_operator = shown is not None and shown.stack in daemon.rights.operable
    is_answerable = preview.request is not None and preview.state.is_open
    values = {
        "preview": preview,
        "review": Review(read),
        "has_changed": read != current,
        "approvers": approvers,
        "headlines": {name: headline(one, approvers[name]) for name, one in by_name.items()},
        "shown": shown,
        "changes": shown and shown.plan and changes_of(shown.plan.changes, query),
        "can_approve": shown and is_operator and is_answerable and can_be_approved(shown),
    }
    return page(request, "preview.html", values)


@router.post("/previews/{source}/{preview_id}/allow")
def allow(daemon: Daemon, source: str, preview_id: str, form: Form) -> Response:
    daemon.allow_preview(source, preview_id, form.get("commit") or "none", form.get("reason", ""))
    return RedirectResponse(f"../{quote(preview_id)}", 303)


@router.post("/previews/{source}/{number}/{name}/approve")
def approve(daemon: Daemon, source: str, number: int, name: str, form: Form) -> Response:
    daemon.approve_preview(name, number, form.get("digest", ""), form.get("reason", ""), source)
    return RedirectResponse(f"../../{number}?{urlencode({'stack': name})}", 303)


def _about(preview: PreviewSummary) -> str:
    request = preview.request
    words = f"{request.title} {request.author.login}" if request else ""
    return f"{preview.source} {preview.id} {' '.join(preview.concerned)} {words}"
