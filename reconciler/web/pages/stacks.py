"""The list of stacks, one stack's page, and its buttons."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from operator import attrgetter
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from reconciler.daemon.status import Phase
from reconciler.daemon.views import ChangeView, PlanView, ResourceView, StackDetail, StackSummary
from reconciler.policy.model import Decision
from reconciler.web.access import Visitor, operator_name, visitor
from reconciler.web.pages.graph import graph_of
from reconciler.web.pages.layout import BOX_HEIGHT, BOX_WIDTH, lay_out
from reconciler.web.pages.listing import Listing
from reconciler.web.pages.login import form_of
from reconciler.web.pages.rendering import page
from reconciler.web.requests import Body, Daemon
from reconciler.web.wording import ACTIONS

_TROUBLE = (Phase.STALLED, Phase.FAILED, Phase.DENIED, Phase.HELD, Phase.DRIFTED)
_RECENT_RUNS = 8
_RECEIPTS = {
    "approve": "Approved. The plan is applied if it is still the same.",
    "reject": "Rejected.",
    "sync": "Sync requested.",
    "pause": "Paused.",
    "resume": "Resumed.",
}
_address = attrgetter("address")
router = APIRouter(include_in_schema=False, dependencies=[Depends(visitor)])


@router.get("/")
def stacks_page(request: Request, daemon: Daemon) -> Response:
    stacks, status = daemon.stacks(), attrgetter("status")
    values = {
        "stacks": Listing(
            "stacks", request.query_params, stacks, text=_about, kind=status, size=500
        ),
        "troubled": sum(stack.status in _TROUBLE for stack in stacks),
        "synced": sum(stack.status is Phase.SYNCED for stack in stacks),
        "sources": daemon.sources(),
    }
    return page(request, "stacks.html", values)


@router.get("/stacks/{name}")
def stack_page(request: Request, daemon: Daemon, name: str) -> Response:
    query, detail = request.query_params, daemon.stack(name)
    stack, plan, resources = detail.summary, detail.plan, detail.resources
    runs = daemon.history(name, _RECENT_RUNS + 1)
    graph, marks = graph_of(resources, query.get("focus", "")), _marks(detail)

    def mark(resource: ResourceView) -> str:
        return marks.get(resource.address, "")

    values = {
        "stack": stack,
        "detail": detail,
        "source": next((s for s in daemon.sources() if s.name == stack.source), None),
        "receipt": _RECEIPTS.get(query.get("done", "")),
        "may_approve": plan and _may_approve(stack, plan),
        "may_reject": plan and stack.status in (Phase.HELD, Phase.WAITING),
        "changes": plan and changes_of(plan, query),
        "drift": Listing(
            "drift", query, detail.drift, text=_address, kind=attrgetter("kind"), size=25
        ),
        "resources": Listing("resources", query, resources, text=_address, kind=mark, size=25),
        "marks": marks,
        "block_marks": {item.block: mark(item) for item in resources if item.address in marks},
        "instances": Counter(item.block for item in resources),
        "graph": graph,
        "picture": lay_out(graph.needs) if graph.needs else None,
        "box": (BOX_WIDTH, BOX_HEIGHT),
        "runs": runs[:_RECENT_RUNS],
        "has_older_runs": len(runs) > _RECENT_RUNS,
    }
    return page(request, "stack.html", values)


@router.post("/stacks/{name}/{command}")
def press(daemon: Daemon, caller: Visitor, name: str, command: str, body: Body) -> Response:
    by = operator_name(caller)
    answers = {"approve": daemon.approve, "reject": daemon.reject}
    orders = {"sync": daemon.sync, "pause": daemon.pause}
    if command in answers:
        answers[command](name, form_of(body).get("plan_id", ""), by)
    elif command in orders:
        orders[command](name, by)
    elif command == "resume":
        daemon.resume(name, by)
    else:
        raise HTTPException(404)
    return RedirectResponse(f"../{quote(name)}?done={command}", 303)


def changes_of(plan: PlanView, query: Mapping[str, str]) -> Listing[ChangeView]:
    """Lists a plan's changes, destroys first, so that none is hidden on a later page."""
    changes = sorted(plan.changes, key=lambda change: ACTIONS.index(change.action))
    return Listing("plan", query, changes, text=_address, kind=attrgetter("action"), size=50)


def _may_approve(stack: StackSummary, plan: PlanView) -> bool:
    """A plan that a person rejected can be approved after all. One that policy denies cannot."""
    was_rejected = stack.status is Phase.DENIED and plan.verdict.decision is not Decision.DENY
    return stack.status is Phase.HELD or was_rejected


def _marks(detail: StackDetail) -> dict[str, str]:
    """Gives the most important label of each object, by its address."""
    changes = detail.plan.changes if detail.plan else ()
    return {
        **{change.address: change.action for change in changes},
        **{drift.address: "drifted" for drift in detail.drift},
        **{resource.address: "tainted" for resource in detail.resources if resource.tainted},
    }


def _about(stack: StackSummary) -> str:
    revision = stack.revision.id if stack.revision else ""
    return f"{stack.name} {stack.status} {stack.source} {stack.path} {revision}"
