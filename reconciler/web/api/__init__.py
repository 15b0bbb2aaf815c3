"""`/api/v1`: one route for each view and each command of the daemon. Each module has a router."""

from __future__ import annotations

from fastapi import Response

from reconciler.web.api import (
    account,
    approvals,
    audit,
    change_events,
    operations,
    pauses,
    previews,
    runs,
    stacks,
)
from reconciler.web.api.routing import ApiRouter, answer
from reconciler.web.openapi import description

_own = ApiRouter()
ROUTERS = (
    stacks.router,
    approvals.router,
    pauses.router,
    operations.router,
    runs.router,
    previews.router,
    change_events.router,
    audit.router,
    account.router,
    _own,
)


@_own.get("/openapi.json", include_in_schema=False)
def openapi() -> Response:
    return answer(description([route for router in ROUTERS for route in router.routes]))
