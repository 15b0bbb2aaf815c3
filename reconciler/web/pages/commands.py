"""The commands' buttons. Each leads to a page that says what will follow, and takes a reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from urllib.parse import quote, urlencode

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from msgspec import Struct
from msgspec.structs import replace

from reconciler.daemon.control import Control
from reconciler.daemon.control.base import WHOLE_DAEMON, Scope
from reconciler.daemon.control.errors import NotFoundError, RefusedError
from reconciler.daemon.history import RunQuery
from reconciler.daemon.pauses import ALL_STACKS
from reconciler.daemon.status import Phase, RunOutcome
from reconciler.daemon.views import PauseView
from reconciler.system.limits import MAX_REASON_LENGTH
from reconciler.web.pages.offers import OFFERS, STOP, Offer, lifting, stop_of, wide_pause
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.pages.review import PLAN_ID, review_of, was_just_applied
from reconciler.web.requests import Daemon, Form

router = page_router()


class Refused(Struct, frozen=True):
    """The form is shown again, with what was typed."""

    why: str
    typed: Mapping[str, str]


@router.get("/pause")
def wide_pause_page(request: Request, daemon: Daemon) -> Response:
    if not daemon.rights.operable:
        daemon.require_operator(WHOLE_DAEMON)
    return _form(request, wide_pause(request.query_params), None)


@router.post("/pause")
def pause_many(request: Request, daemon: Daemon, form: Form) -> Response:
    given = _given(request, form)
    selections = given.get("selection", "").replace(",", " ").split()
    try:
        daemon.pause_all(given.get("reason", ""), given.get("duration") or None, selections)
    except (RefusedError, NotFoundError) as refusal:
        return _form(request, wide_pause(given), Refused(str(refusal), given))
    return RedirectResponse("./attention?done=pause#pauses", 303)


@router.get("/resume")
def lifting_page(request: Request, daemon: Daemon, selection: str = ALL_STACKS) -> Response:
    daemon.require_operator(Scope((selection,)))
    return _form(request, lifting(_pause_in(daemon, request.query_params)), None)


@router.post("/resume")
def lift_pause(request: Request, daemon: Daemon, form: Form) -> Response:
    given = _given(request, form)
    selection = given.get("selection", ALL_STACKS)
    daemon.resume_all(given.get("reason", ""), [selection], given.get("by", ""))
    return RedirectResponse("./attention?done=resume", 303)


@router.get("/stacks/{name}/approve")
def approval_page(request: Request, daemon: Daemon, name: str, plan_id: str) -> Response:
    """Lists all that a plan destroys, and asks for the approval once more."""
    daemon.require_operator(Scope((name,)))
    detail = daemon.stack(name)
    values = {"stack": detail.summary, "review": review_of(daemon, detail, plan_id)}
    return page(request, "approval.html", values)


@router.post("/stacks/{name}/approve")
def approve(request: Request, daemon: Daemon, name: str, form: Form) -> Response:
    given, done = _given(request, form), "approve"
    try:
        if daemon.approve(name, given.get(PLAN_ID, ""), given.get("reason", "")).approvals_missing:
            done = "approved-in-part"
    except RefusedError:
        # The first click of a double click has started the apply.
        if not was_just_applied(daemon, name, given.get(PLAN_ID, "")):
            raise
        done = "approved-already"
    return _onward(quote(name), done, given)


@router.get("/stacks/{name}/{command}")
def command_page(request: Request, daemon: Daemon, name: str, command: str) -> Response:
    return _stack_form(request, daemon, name, command)


@router.post("/stacks/{name}/{command}")
def press(request: Request, daemon: Daemon, name: str, command: str, form: Form) -> Response:
    given = _given(request, form)
    try:
        _carry_out(daemon, name, command, given)
    except (RefusedError, NotFoundError) as refusal:
        return _stack_form(request, daemon, name, command, Refused(str(refusal), given))
    if command == "rename":
        return _onward(quote(given["new"]), command, {})
    if command == "accept" and given[STOP] == Phase.ORPHANED:
        return _onward("../", "forgotten", {})
    return _onward(quote(name), command, given)


def _carry_out(daemon: Control, name: str, command: str, form: Mapping[str, str]) -> None:
    given = defaultdict(str, form)
    reason = given["reason"]
    actions: dict[str, Callable[[], object]] = {
        "accept": lambda: _accept(daemon, name, given[STOP], reason),
        "pause": lambda: daemon.pause(name, reason, given["duration"] or None),
        "pin": lambda: daemon.pin(name, given["revision"], reason),
        "reject": lambda: daemon.reject(name, given[PLAN_ID], reason),
        "rename": lambda: daemon.rename(given["old"] or name, given["new"], reason),
        "replace": lambda: daemon.replace(name, given["address"], reason),
        "rerun": lambda: daemon.rerun(name, given["address"], reason),
        "resume": lambda: daemon.resume(name, reason=reason, paused_by=given["by"]),
        "snooze": lambda: daemon.snooze(name, given["addresses"], given["duration"], reason),
        "sync": lambda: daemon.sync(name, reason, now=bool(given["now"])),
        "unpin": lambda: daemon.unpin(name, reason),
        "unsnooze": lambda: daemon.unsnooze(name, given["addresses"], reason),
    }
    if command not in actions:
        raise HTTPException(404)
    actions[command]()


def _accept(daemon: Control, name: str, stop: str, reason: str) -> None:
    """An acceptance covers whatever stops the stack, so that has to be what the page showed."""
    if name in daemon.rights.operable and stop != stop_of(daemon.summary(name)):
        raise RefusedError(
            "The stack's status has changed since this page was loaded. Look at it again first."
        )
    daemon.resume(name, accept=True, reason=reason)


def _stack_form(
    request: Request, daemon: Control, name: str, command: str, refused: Refused | None = None
) -> Response:
    daemon.require_operator(Scope((name,)))
    if command not in OFFERS:
        raise HTTPException(404)
    detail = daemon.stack(name)
    offer = OFFERS[command](detail, request.query_params)
    if command == "pin":
        runs = daemon.history(RunQuery(stack=name, outcome=RunOutcome.APPLIED))
        applied = {run.revision.id[:12]: run.revision.subject for run in runs if run.revision}
        offer = replace(offer, fields=(replace(offer.fields[0], suggestions=applied),))
    return _form(request, offer, refused, command=command, stack=detail.summary, detail=detail)


def _form(request: Request, offer: Offer, refused: Refused | None, **about: object) -> Response:
    values = {
        "offer": offer,
        "stack": None,
        "plan_id": request.query_params.get(PLAN_ID, ""),
        "typed": refused.typed if refused else {},
        "refusal": refused.why if refused else "",
    }
    return page(request, "command.html", values | about, 409 if refused else 200)


def _pause_in(daemon: Control, given: Mapping[str, str]) -> PauseView | None:
    wanted = given.get("selection"), given.get("by")
    return next((v for v in daemon.pauses() if (v.pause.selection, v.pause.by) == wanted), None)


def _given(request: Request, form: Mapping[str, str]) -> dict[str, str]:
    """What the page was about is in its address, and what was typed is in the form."""
    given = {**request.query_params, **{n: v.strip() for n, v in form.items()}}
    if len(given.get("reason", "")) > MAX_REASON_LENGTH:
        raise HTTPException(400, f"A reason can have {MAX_REASON_LENGTH:,} characters at most.")
    return given


def _onward(path: str, done: str, given: Mapping[str, str]) -> Response:
    """The reader stays bound to the same plan."""
    query = {"done": done, PLAN_ID: given[PLAN_ID]} if given.get(PLAN_ID) else {"done": done}
    return RedirectResponse(f"../{path}?{urlencode(query)}", 303)
