"""One stack's page."""

from __future__ import annotations

from collections import Counter
from functools import partial
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from reconciler.daemon.history import RunQuery
from reconciler.daemon.status import Phase, RunOutcome, Stall
from reconciler.web.pages.graph import graph_of
from reconciler.web.pages.labels import block_marks, labels_of, object_marks
from reconciler.web.pages.layout import BOX_HEIGHT, lay_out
from reconciler.web.pages.listing import link
from reconciler.web.pages.lists import changes_of, drift_of, resources_of
from reconciler.web.pages.offers import remedies
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.pages.review import PLAN_ID, review_of
from reconciler.web.requests import PRIVATE, Daemon

_RECENT_RUNS = 8
router = page_router()


@router.get("/stacks/{name}")
def stack_page(request: Request, daemon: Daemon, name: str) -> Response:
    asked, detail = request.query_params, daemon.stack(name)
    review = review_of(daemon, detail, asked.get(PLAN_ID, ""))
    query = {**asked, PLAN_ID: review.plan_id}
    is_navigation = "text/html" in request.headers.get("accept", "")
    if is_navigation and review.plan_id != asked.get(PLAN_ID, ""):
        # Back and Reload ask for the address in the browser's history, so it has to name the plan.
        return RedirectResponse(f"?{urlencode(query)}", 303, PRIVATE)
    stack, plan, resources = detail.summary, review.plan, detail.resources
    runs = daemon.history(RunQuery(stack=name), _RECENT_RUNS + 1)
    has_failed = stack.status is Phase.FAILED or stack.stall is Stall.OUT_OF_ATTEMPTS
    # A resume or a check may have come after the run that the stack's error is from.
    failed = (
        daemon.history(RunQuery(stack=name, outcome=RunOutcome.FAILED), 1) if has_failed else []
    )
    graph = graph_of(resources, query.get("focus", ""))
    labels, marks = labels_of(graph, resources), object_marks(resources, detail.drift, plan)
    box_width = max((label.width for label in labels.values()), default=0)
    values = {
        "stack": stack,
        "detail": detail,
        "source": next((s for s in daemon.sources() if s.name == stack.source), None),
        "settings": daemon.settings(),
        "remedies": remedies(stack),
        "failed_run": failed[0] if failed else None,
        "review": review,
        "link": partial(link, query),
        "changes": plan and changes_of(plan.changes, query),
        "causes": Counter(change.cause for change in plan.changes if change.cause) if plan else {},
        "drift": drift_of(detail.drift, query),
        "resources": resources_of(resources, marks, query),
        "marks": marks,
        "block_marks": block_marks(resources, marks),
        "labels": labels,
        "graph": graph,
        "picture": lay_out(graph.needs, box_width) if graph.needs else None,
        "box": (box_width, BOX_HEIGHT),
        "runs": runs[:_RECENT_RUNS],
        "has_older_runs": len(runs) > _RECENT_RUNS,
    }
    return page(request, "stack.html", values)
