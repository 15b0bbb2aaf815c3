"""The route that takes change events."""

from __future__ import annotations

from fastapi import HTTPException
from msgspec import Struct

from reconciler.daemon.change_events.formats import InvalidEventError, ReportedChange
from reconciler.web.api.routing import ApiRouter
from reconciler.web.requests import Body, Daemon

router = ApiRouter()


class Receipt(Struct, frozen=True):
    """Counts the changes that were reported, whether or not a stack has such an object."""

    accepted: int


@router.command("/events", body=ReportedChange)
def report_changes(daemon: Daemon, body: Body) -> Receipt:
    """Has the named objects checked. Also takes a list, and CloudTrail or EventBridge events."""
    try:
        return Receipt(daemon.report_changes(body))
    except InvalidEventError as problem:
        forms = 'Send {"id": "..."}, a CloudTrail or EventBridge event, or a list of these.'
        raise HTTPException(400, f"{forms} {problem}.") from None
