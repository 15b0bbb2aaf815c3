"""One run's page."""

from __future__ import annotations

from datetime import UTC, datetime
from operator import attrgetter

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from reconciler.reports.lines import printable
from reconciler.web.pages.listing import Listing
from reconciler.web.pages.lists import changes_of
from reconciler.web.pages.output import OutputWindow
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.pages.steps import steps_of
from reconciler.web.pages.terminal import Terminal
from reconciler.web.requests import PRIVATE, Daemon

router = page_router()


@router.get("/runs/{run_id}")
def run_page(request: Request, daemon: Daemon, run_id: str) -> Response:
    query, detail = request.query_params, daemon.run(run_id)
    run = detail.summary
    elapsed = ((run.finished or datetime.now(UTC)) - run.started).total_seconds()
    steps = steps_of(detail.timeline.entries, elapsed, is_over=run.finished is not None)
    address, outcome = attrgetter("address"), attrgetter("outcome")
    values = {
        "run": run,
        "plan": detail.plan,
        "changes": detail.plan and changes_of(detail.plan.changes, query),
        "elapsed": elapsed,
        "span": max([elapsed, 0.001, *(step.start + step.seconds for step in steps)]),
        "steps": Listing("timeline", query, steps, text=address, kind=outcome, size=50),
        "failed_steps": [step for step in steps if step.outcome == "failure"],
        "output": OutputWindow(steps, query),
    }
    return page(request, "run.html", values)


@router.get("/runs/{run_id}/output")
def whole_output(daemon: Daemon, run_id: str) -> Response:
    steps, terminal = steps_of(daemon.timeline(run_id).entries, 0, is_over=True), Terminal()
    lines = sorted((line for step in steps for line in step.output), key=attrgetter("at"))
    text = "".join(f"{printable(one.address)}: {terminal.plain(one.text)}\n" for one in lines)
    return PlainTextResponse(text, headers=PRIVATE)
