"""The history, and one run."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Query

from reconciler.daemon.control.history import MAX_PAGE
from reconciler.daemon.history import FILTER_HELP, RunQuery
from reconciler.daemon.views import (
    RunDetail,
    RunSummary,
    Timeline,
)
from reconciler.web.api.routing import ApiRouter
from reconciler.web.requests import Daemon

router = ApiRouter()
Cursor = Annotated[int, Query(ge=0, lt=2**31, description="The cursor of the last answer.")]


def _filters(
    stack: Annotated[str, Query(description=FILTER_HELP["stack"])] = "",
    commit: Annotated[str, Query(description=FILTER_HELP["commit"])] = "",
    resource: Annotated[str, Query(description=FILTER_HELP["resource"])] = "",
    outcome: Annotated[str, Query(description=FILTER_HELP["outcome"])] = "",
    cause: Annotated[str, Query(description=FILTER_HELP["cause"])] = "",
    person: Annotated[str, Query(description=FILTER_HELP["person"])] = "",
    since: Annotated[str, Query(description=FILTER_HELP["since"])] = "",
    until: Annotated[str, Query(description=FILTER_HELP["until"])] = "",
) -> RunQuery:
    return RunQuery.of(locals())


@router.view("/runs")
def list_runs(
    daemon: Daemon,
    query: Annotated[RunQuery, Depends(_filters)],
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
    before: Annotated[str | None, Query(description="The last run of the page before.")] = None,
) -> list[RunSummary]:
    """The history, newest first. A run has to match every filter that is given."""
    return daemon.history(query, limit, before)


@router.view("/runs/{run_id}")
def get_run(daemon: Daemon, run_id: str) -> RunDetail:
    """Gives one run, with its plan, timeline and provisioner output."""
    return daemon.run(run_id)


@router.view("/runs/{run_id}/timeline")
def get_timeline(daemon: Daemon, run_id: str, after: Cursor = 0) -> Timeline:
    """To follow a run, ask again with each answer's cursor until it says `finished`."""
    return daemon.timeline(run_id, after)
