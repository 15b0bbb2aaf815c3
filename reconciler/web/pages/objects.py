"""The page of one object, or of a block with all of its instances."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter

from fastapi import HTTPException, Request, Response
from msgspec import Struct

from reconciler.daemon.history import RunQuery, is_address
from reconciler.daemon.views import ResourceView
from reconciler.web.pages.graph import direct_needs, reachable, users_of
from reconciler.web.pages.labels import block_marks, object_marks
from reconciler.web.pages.listing import Listing
from reconciler.web.pages.lists import changes_of, drift_of, resources_of
from reconciler.web.pages.rendering import page, page_router
from reconciler.web.pages.review import PLAN_ID, review_of
from reconciler.web.requests import Daemon

_RECENT_RUNS = 10
router = page_router()


class Neighbour(Struct, frozen=True, gc=False):
    block: str
    kind: str
    """`direct` or `indirect`."""


@router.get("/stacks/{name}/object")
def object_page(request: Request, daemon: Daemon, name: str, address: str) -> Response:
    """An object that is gone or only planned has a page too, for its history or its change."""
    query, detail = request.query_params, daemon.stack(name)
    review = review_of(daemon, detail, query.get(PLAN_ID, ""))
    address = address.partition(" (deposed ")[0]
    found = daemon.object_in(detail, review.plan, address)
    stored, changes = found.resources, found.changes
    runs = daemon.history(RunQuery(stack=name, resource=address), _RECENT_RUNS + 1)
    if not (stored or changes or (runs and is_address(address))):
        raise HTTPException(404, f'The stack "{name}" has no object "{address}".')
    current = next((one for one in stored if one.address == address and not one.deposed), None)
    marks = object_marks(detail.resources, detail.drift, review.plan)
    values = {
        "stack": detail.summary,
        "detail": detail,
        "review": review,
        "address": address,
        "current": current,
        "block": stored[0].block if stored else "",
        "body": found.body,
        "instances": resources_of([one for one in stored if one is not current], marks, query),
        "marks": marks,
        "block_marks": block_marks(detail.resources, marks),
        "sizes": Counter(one.block for one in detail.resources),
        "changes": changes_of(changes, query),
        "drift": drift_of(found.drift, query),
        "runs": runs[:_RECENT_RUNS],
        "has_older_runs": len(runs) > _RECENT_RUNS,
        **_neighbours(stored[0].block if stored else "", detail.resources, query),
    }
    return page(request, "object.html", values)


def _neighbours(
    block: str, resources: Sequence[ResourceView], query: Mapping[str, str]
) -> dict[str, Listing[Neighbour]]:
    """The state records dependencies between blocks, so all instances of one have the same."""
    needs = direct_needs(resources) if block else {}
    lists = {}
    for name, edges in (("dependencies", needs), ("dependents", users_of(needs))):
        direct = set(edges.get(block, ()))
        found = [Neighbour(other, "direct") for other in sorted(direct)]
        found += [
            Neighbour(other, "indirect") for other in sorted(reachable(block, edges) - direct)
        ]
        text, kind = attrgetter("block"), attrgetter("kind")
        lists[name] = Listing(name, query, found, text=text, kind=kind, size=30)
    return lists
