"""The two pages that are searched: the history and the audit trail."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from urllib.parse import urlencode

from fastapi import Request, Response

from reconciler.daemon.audit import AUDIT_FILTER_HELP
from reconciler.daemon.control.errors import NotFoundError
from reconciler.daemon.history import CAUSES, FILTER_HELP, OUTCOMES, QueryError, RunQuery
from reconciler.web.audit_export import export_audit
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.requests import Daemon

_PAGE_SIZE = 50
router = page_router()
router.add_api_route("/audit/export", export_audit)


@router.get("/runs")
def history_page(request: Request, daemon: Daemon, before: str = "") -> Response:
    values = _search(request, FILTER_HELP, partial(daemon.history, before=before or None))
    return page(request, "history.html", {**values, "outcomes": OUTCOMES, "causes": CAUSES})


@router.get("/audit")
def audit_page(request: Request, daemon: Daemon, before: str = "") -> Response:
    values = _search(request, AUDIT_FILTER_HELP, partial(daemon.audit, before=before))
    return page(request, "audit.html", values)


def _search(
    request: Request, filters: Mapping[str, str], find: Callable[[RunQuery, int], Sequence[object]]
) -> dict[str, object]:
    """A filter that is wrong may only be half typed, so it is explained beside the form."""
    asked = {name: request.query_params.get(name, "") for name in filters}
    try:
        found, problem = find(RunQuery.of(asked), _PAGE_SIZE + 1), ""
    except (QueryError, NotFoundError) as refusal:
        found, problem = [], str(refusal)
    return {
        "asked": asked,
        "filters": urlencode({name: value for name, value in asked.items() if value}),
        "help": filters,
        "problem": problem,
        "found": found[:_PAGE_SIZE],
        "has_older": len(found) > _PAGE_SIZE,
        "has_newer": bool(request.query_params.get("before")),
    }
