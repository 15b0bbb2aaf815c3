"""The audit trail."""

from __future__ import annotations

from typing import Annotated

from fastapi import Query

from reconciler.daemon.audit import AuditEntry
from reconciler.daemon.control.history import MAX_PAGE
from reconciler.web.api.routing import ApiRouter
from reconciler.web.audit_export import AuditFilters, export_audit
from reconciler.web.requests import Daemon

router = ApiRouter()
router.add_api_route("/audit/export", export_audit, include_in_schema=False)


@router.view("/audit")
def list_audit_entries(
    daemon: Daemon,
    query: AuditFilters,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
    before: Annotated[str, Query(description="The last entry of the page before.")] = "",
) -> list[AuditEntry]:
    """Who did what, newest first. `/audit/export?format=jsonl` or `csv` gives all at once."""
    return daemon.audit(query, limit, before)
